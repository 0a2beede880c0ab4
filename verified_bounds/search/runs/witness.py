"""Turns the search's best choices into a run that can be shown, and its broken runs into messages."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.errors import InputError
from verified_bounds.model.requirements import TRUE
from verified_bounds.proof.runs.allowed_runs import Confirmer
from verified_bounds.proof.runs.point_tube import replay
from verified_bounds.proof.runs.run_steps import plainest, sharpness
from verified_bounds.search.runs.breakdowns import breakdown_in
from verified_bounds.search.runs.simulation import Simulator
from verified_bounds.search.runs.steering import Steering
from verified_bounds.search.runs.traces import showing
from verified_bounds.search.runs.worst_run import Choices, RunFinder, fitted
from verified_bounds.step.interface import CONFLICT, DOUBTFUL, UNDEFINED

# A confirmed run may score this much more, relative to the scale, than one that is only allowed.
_AS_GOOD = 1e-3
_SHORT = 300  # steps
_SECONDS_PER_STEP = 5e-4  # of steering, roughly
_SETTLING_SECONDS = 0.25  # for runs that doubles cannot settle, besides a tenth of the search's time
_LISTING_SECONDS = 2.0
_FLOW_REPLAY = 20  # the simulations that replaying a flow costs, roughly
_NUDGES = 10.0 ** np.repeat([-10, -8, -6, -4, -2], 4)  # relative to each range


@dataclass(frozen=True, eq=False)
class Witness:
    """A run that the knowledge allows. Over the real numbers, its objective is proved to be at most `high`.

    If `confirmed`, that objective is `total`, to within rounding.
    """

    choices: Choices
    total: float
    high: float
    confirmed: bool
    pinned: np.ndarray = field(default_factory=lambda: np.zeros(0, np.bool_))
    listed: Floats | None = None  # if the replay gave its steps too


class Witnesses:
    """Given a `goal`, a confirmed run below it is preferred to a worse run that is not confirmed."""

    def __init__(self, finder: RunFinder, goal: float | None = None) -> None:
        self.finder, self.objective, self.goal = finder, finder.objective, goal
        self._steering, self._confirmer = Steering(self.objective), Confirmer(self.objective)
        self._began, self._spent = self.objective.watch.work, 0.0
        self._examined: Choices | None = None
        self._least: Witness | None = None
        self.least_confirmed: Witness | None = None
        self._scale: tuple[Choices, float] | None = None
        self._excused: Choices | None = None
        self._settling = self._simulating = 0.0  # seconds
        self.misled = False  # whether the finder's best run owes its total to rounding

    @cached_property
    def _showing(self) -> Simulator:
        return showing(self.objective)

    def best(self) -> Witness | None:
        run = self.finder.best
        if run is not None and run is not self._examined and self._can_afford():
            began = self.objective.watch.work
            self._examine(run)
            self._examined, self._spent = run, self._spent + self.objective.watch.work - began
        least, confirmed = self._least, self.least_confirmed
        if least is None or confirmed is None:
            return least
        refutes = self.goal is not None and confirmed.high < self.goal
        return confirmed if refutes or confirmed.total - least.total <= _AS_GOOD * self.scale() else least

    def _can_afford(self) -> bool:
        """A long run is steered only while that leaves most of the time to the proofs."""
        horizon = self.objective.horizon
        if horizon <= _SHORT or not self._steering.is_needed:
            return True
        elapsed = self.objective.watch.work - self._began
        return not self.objective.watch.reason and 5 * self._spent + horizon * _SECONDS_PER_STEP < elapsed

    def _is_too_late(self, total: float) -> bool:
        """A stiff flow's replay can take longer than the search, so past a limit only a refutation gets one."""
        if not (self.objective.problem.flows and self.objective.watch.reason):
            return False
        self.scale()  # it times a simulation
        may_refute = self.goal is not None and total < self.goal
        return not may_refute and _FLOW_REPLAY * self._simulating > max(self._patience(), _SETTLING_SECONDS)

    def _examine(self, run: Choices) -> None:
        if not self._steering.is_needed and self._is_too_late(run.total):
            self._keep(Witness(run, run.total, np.inf, False))
            return
        logged = self.objective.problem.lipschitz is not None
        if not logged:
            witness = self._replayed(run, np.zeros(len(run.noise), np.bool_))
            self.misled = witness.confirmed and abs(witness.total - run.total) > self._sharp_width()
            if witness.high < np.inf or not self._steering.is_needed:
                self._keep(witness)
                if self.misled or not witness.confirmed:
                    self._keep(self._nearby(run))
                return
        self._keep(self._steered(run, one_function=False))
        if (
            logged
            and len(run.noise) <= _SHORT
            and not (self._least is not None and self._least.high < np.inf)
        ):
            self._keep(self._steered(run, one_function=True))

    def _keep(self, witness: Witness | None) -> None:
        if witness is None:
            return
        if self._least is None or witness.choices.total <= self._least.choices.total:
            self._least = witness
        if witness.high < np.inf and (
            self.least_confirmed is None or witness.high <= self.least_confirmed.high
        ):
            self.least_confirmed = witness

    def _steered(self, run: Choices, one_function: bool) -> Witness | None:
        steered = self._steering.allowed(run.start, run.noise, one_function)
        if steered is None:
            return None
        total = float(self.finder.simulator.run(run.start[np.newaxis], steered.noise[np.newaxis]).totals[0])
        return (
            self._replayed(Choices(run.start, steered.noise, total), steered.pinned)
            if total < np.inf
            else None
        )

    def _nearby(self, run: Choices) -> Witness | None:
        """A run that sits on a tie often has neighbours that do as badly without the help of rounding."""
        if self._patience() <= 0 or len(run.noise) > _SHORT or self._steering.is_needed:
            return None
        began, random, moved = self.objective.watch.work, np.random.default_rng(0), []
        for box, point in ((self.objective.start, run.start), (self.objective.noise, run.noise)):
            steps = random.normal(size=(len(_NUDGES), *point.shape)) * np.minimum(box.high - box.low, 1e300)
            moved.append(fitted(box, point + _NUDGES.reshape(-1, *[1] * point.ndim) * steps))
        totals = self.finder.simulator.run(moved[0], moved[1]).totals
        same = (moved[0] == run.start).all(axis=1) & (moved[1] == run.noise).all(axis=(1, 2))
        best = int(np.where(same, np.inf, totals).argmin())
        if same[best] or totals[best] == np.inf:
            return None
        self._settling += self.objective.watch.work - began
        nudged = Choices(moved[0][best], moved[1][best], float(totals[best]))
        return self._replayed(nudged, np.zeros(len(run.noise), np.bool_))

    def _patience(self) -> float:
        return _SETTLING_SECONDS + (self.objective.watch.work - self._began) / 10 - self._settling

    def _replayed(self, run: Choices, pinned: np.ndarray) -> Witness:
        tube, listed = self._confirmer.replay(run.start, run.noise, pinned), None
        low, high = (tube.low, tube.high) if tube.exists else (-np.inf, np.inf)
        if high - low > self._sharp_width() and self._patience() > 0:
            began = self.objective.watch.work
            if real := self._confirmer.exactly(run.start, run.noise, self._patience()):
                low, high, listed = real
            self._settling += self.objective.watch.work - began
        total = min(max(run.total, low), high)
        confirmed = listed is not None or high - low <= self._sharp_width()
        return Witness(Choices(run.start, run.noise, total), total, high, confirmed, pinned, listed)

    def _sharp_width(self) -> float:
        """The widest enclosure of a return that stands for one number."""
        return sharpness(self.objective) * self.scale()

    def scale(self) -> float:
        """The largest magnitude among the best run's return and rewards."""
        run = self.finder.best
        if run is not None and (self._scale is None or self._scale[0] is not run):
            began = self.objective.watch.work
            rewards, self._simulating = self._simulated(run)[:, -1], self.objective.watch.work - began
            rewards = (
                rewards[np.abs(rewards) < float(TRUE)]
                if self.objective.problem.requirement is not None
                else rewards
            )
            self._scale = run, float(np.abs(rewards).max(initial=abs(run.total)))
        return 0.0 if self._scale is None else self._scale[1]

    def _simulated(self, run: Choices) -> Floats:
        """[step, node], for the nodes of `System.shown`."""
        runs = self._showing.run(run.start[np.newaxis], run.noise[np.newaxis], trace=True)
        return runs.trace[0, : runs.lengths[0], len(self.objective.system.states) + 1 :]

    def _listed(self, witness: Witness, steps: int | None) -> tuple[float, Floats] | None:
        """The run's objective and its steps over the real numbers, if they can be told."""
        start, noise, listed = witness.choices.start, witness.choices.noise, witness.listed
        if listed is None and witness.confirmed and not self._is_too_late(witness.total):
            listed = self._confirmer.listed(start, noise[:steps], witness.pinned[:steps])
        if listed is not None:
            return witness.total, plainest(listed[:steps])
        if witness.high < np.inf and (real := self._confirmer.exactly(start, noise, _LISTING_SECONDS)):
            return min(max(witness.total, real.low), real.high), plainest(real.shown[:steps])
        return None

    def describe(self, witness: Witness, steps: int | None = None) -> dict[str, Any]:
        """With `steps`, only the first so many are listed."""
        real, run = self._listed(witness, steps), witness.choices
        total, table = real or (
            witness.total,
            self._simulated(Choices(run.start, run.noise[:steps], run.total)),
        )
        lists = iter(table.T.tolist())
        columns = {
            group: {name: next(lists) for name in nodes}
            for group, nodes in self.objective.system.shown.items()
        }

        def by_step(group: str) -> list[dict[str, float]]:
            named = columns[group].items()
            return [{name: values[step] for name, values in named} for step in range(len(table))]

        return {
            "return": self.objective.sign * total + 0.0,
            "start": {name: values[0] for name, values in columns["states"].items() if values},
            "parameters": {name: values[0] for name, values in columns["parameters"].items() if values},
            **{group: by_step(group) for group in ("states", "actions", "disturbances")},
            "rewards": columns["rewards"]["reward"],
            "confirmed": real is not None,
        }

    def refuse_broken(self) -> None:
        """Raise if an allowed run surely reaches an undefined formula, or sources that contradict each other."""
        run = self.finder.broken
        if run is None or run is self._excused:
            return
        self._excused = run
        if self._steering.is_needed:
            steered = self._steering.allowed(run.start, run.noise)
            if steered is None:
                return
            run = Choices(run.start, steered.noise, np.inf)
        # That a solution ends cannot be proved. It is enough that the validated one from a single point is lost too.
        surely = UNDEFINED | CONFLICT | (DOUBTFUL if self.objective.problem.flows else 0)
        if replay(self.objective, run.start, run.noise).kinds & surely and (
            message := breakdown_in(self.finder, run)
        ):
            raise InputError(message)

    def breakdown(self) -> str | None:
        """What went wrong in the latest broken run, where, and the remedy."""
        return None if self.finder.broken is None else breakdown_in(self.finder, self.finder.broken)
