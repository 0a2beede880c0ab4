"""Turns the search's best choices into a run that can be shown, and its broken runs into messages."""

import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from verified_bounds.errors import InputError
from verified_bounds.model.branches import CONFLICT, UNDEFINED
from verified_bounds.proof.allowed_runs import Confirmer
from verified_bounds.proof.replay import replay
from verified_bounds.search.runs import Choices, RunFinder
from verified_bounds.search.simulation import Runs, Simulator
from verified_bounds.search.steering import Steering
from verified_bounds.search.trouble import trouble_in

# A confirmed run may score this much more, relative to the scale, than one that is only allowed.
_AS_GOOD = 1e-3
_SHORT = 300  # steps
_SECONDS_PER_STEP = 5e-4  # of steering, roughly


@dataclass(frozen=True, eq=False)
class Witness:
    """A run that the knowledge allows. If `confirmed`, its objective is proved to be at most `high`."""

    choices: Choices
    total: float
    high: float
    confirmed: bool


class Witnesses:
    """Given a `goal`, a confirmed run below it is preferred to a worse run that is not confirmed."""

    def __init__(self, finder: RunFinder, goal: float | None = None) -> None:
        self.finder, self.objective, self.goal = finder, finder.objective, goal
        self._steering, self._confirmer = Steering(self.objective), Confirmer(self.objective)
        self._began, self._spent = time.perf_counter(), 0.0
        self._examined: Choices | None = None
        self._least: Witness | None = None
        self._least_confirmed: Witness | None = None
        self._scale: tuple[Choices, float] | None = None
        self._excused: Choices | None = None

    @cached_property
    def _showing(self) -> Simulator:
        shown = self.objective.system.shown
        return Simulator(self.objective, [node for group in shown.values() for node in group.values()])

    def best(self) -> Witness | None:
        run = self.finder.best
        if run is not None and run is not self._examined and self._can_afford():
            began = time.perf_counter()
            self._examine(run)
            self._examined, self._spent = run, self._spent + time.perf_counter() - began
        least, confirmed = self._least, self._least_confirmed
        if least is None or confirmed is None:
            return least
        refutes = self.goal is not None and confirmed.high < self.goal
        return confirmed if refutes or confirmed.total - least.total <= _AS_GOOD * self.scale() else least

    def _can_afford(self) -> bool:
        """A long run is steered only while that leaves most of the time to the proofs."""
        horizon = self.objective.horizon
        if horizon <= _SHORT or not self._steering.is_needed:
            return True
        elapsed = time.perf_counter() - self._began
        return not self.objective.watch.reason and 5 * self._spent + horizon * _SECONDS_PER_STEP < elapsed

    def _examine(self, run: Choices) -> None:
        logged = self.objective.problem.lipschitz is not None
        if not logged:
            witness = self._replayed(run, np.zeros(len(run.noise), np.bool_))
            if witness.confirmed or not self._steering.is_needed:
                self._keep(witness)
                return
        self._keep(self._steered(run, one_function=False))
        if logged and len(run.noise) <= _SHORT and not (self._least is not None and self._least.confirmed):
            self._keep(self._steered(run, one_function=True))

    def _keep(self, witness: Witness | None) -> None:
        if witness is None:
            return
        if self._least is None or witness.choices.total <= self._least.choices.total:
            self._least = witness
        if witness.confirmed and (
            self._least_confirmed is None or witness.total <= self._least_confirmed.total
        ):
            self._least_confirmed = witness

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

    def _replayed(self, run: Choices, pinned: np.ndarray) -> Witness:
        replayed = self._confirmer.replay(run.start, run.noise, pinned)
        total = min(max(run.total, replayed.low), replayed.high) if replayed.exists else run.total
        return Witness(run, total, replayed.high, replayed.exists)

    def scale(self) -> float:
        """The largest magnitude among the best run's return and rewards."""
        run = self.finder.best
        if run is not None and (self._scale is None or self._scale[0] is not run):
            rewards = self._columns(self._trace(run))["rewards"]["reward"]
            self._scale = run, float(np.abs(rewards).max(initial=abs(run.total)))
        return 0.0 if self._scale is None else self._scale[1]

    def _trace(self, run: Choices) -> Runs:
        return self._showing.run(run.start[np.newaxis], run.noise[np.newaxis], trace=True)

    def _columns(self, runs: Runs) -> dict[str, dict[str, np.ndarray]]:
        system = self.objective.system
        columns = iter(runs.trace[0, : runs.lengths[0], len(system.states) + 1 :].T)
        return {group: {name: next(columns) for name in nodes} for group, nodes in system.shown.items()}

    def describe(self, witness: Witness, steps: int | None = None) -> dict[str, Any]:
        """With `steps`, only the first so many are listed."""
        runs = self._trace(Choices(witness.choices.start, witness.choices.noise[:steps], witness.total))
        columns = {
            group: {name: values.tolist() for name, values in named.items()}
            for group, named in self._columns(runs).items()
        }

        def by_step(group: str) -> list[dict[str, float]]:
            named = columns[group].items()
            return [{name: values[step] for name, values in named} for step in range(runs.lengths[0])]

        return {
            "return": self.objective.sign * witness.total + 0.0,
            "start": {name: values[0] for name, values in columns["states"].items() if values},
            "parameters": {name: values[0] for name, values in columns["parameters"].items() if values},
            **{group: by_step(group) for group in ("states", "actions", "disturbances")},
            "rewards": columns["rewards"]["reward"],
            "confirmed": witness.confirmed,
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
        if replay(self.objective, run.start, run.noise).kinds & (UNDEFINED | CONFLICT) and (
            message := trouble_in(self.finder, run)
        ):
            raise InputError(message)

    def trouble(self) -> str | None:
        """What went wrong in the latest broken run, where, and the remedy."""
        return None if self.finder.broken is None else trouble_in(self.finder, self.finder.broken)
