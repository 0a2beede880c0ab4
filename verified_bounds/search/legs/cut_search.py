"""The search for cut tubes: courses with legs of several lengths race, each with sloped cells at its stations."""

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.forms.layout import FIRST
from verified_bounds.claims.lowering.returns import EXTREME
from verified_bounds.proof.cells.per_step import CellHints, Plan, Planner, SlopeAdviser
from verified_bounds.proof.certificate.claim import Hints
from verified_bounds.proof.legs.course import Course
from verified_bounds.proof.legs.cut_tubes import CutHints
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.partition import Partition
from verified_bounds.proof.tubes.propagation import plain_tube
from verified_bounds.search.cells.cell_search import CellSearch
from verified_bounds.search.legs.blocks import blocks_of, spreads_of
from verified_bounds.search.legs.blow_up import blow_up_step
from verified_bounds.search.legs.descent import follow_stations
from verified_bounds.search.legs.frames import coordinates, fitted_shears
from verified_bounds.search.legs.grids import probing_planner
from verified_bounds.search.runs.worst_run import RunFinder
from verified_bounds.search.strategy import Aim, Proof, is_noisy

_LONGEST = 5000  # steps: the frames are fitted to whole runs
_SHORTEST = 4  # steps that a tube must last. If a switch bursts it sooner, legs gain nothing over cells
_MOST_STATES = 32
_PIECES = 4
_FIRST_DOUBLINGS = 4  # a station begins with 2**this cells
_MOST_UNIFORM = 200_000  # cells over all stations
_MOST_BYTES = 150e6  # of one station's images. A round may make them four times as many
_FAR = 40  # times the runs' spread
_HEATS = 2  # rounds that every course gets
_SHARES = (2, 4, 8)  # a leg is such a part of the steps that a tube lasts


def may_pay(objective: Objective) -> bool:
    """Without disturbances, splitting the start region does as much. With few states, plain cells do."""
    return (
        is_noisy(objective)
        and 3 <= len(objective.start.low) <= _MOST_STATES
        and _SHORTEST < objective.horizon <= _LONGEST
    )


class _CourseSearch(CellSearch):
    """Sloped cells at the stations of one course."""

    def __init__(self, course: Course, finder: RunFinder, visits: Floats | None = None) -> None:
        super().__init__(course.by_legs(finder.objective), finder)
        self.course, self._visits, self._doublings = course, visits, _FIRST_DOUBLINGS
        self.work, self.bounds = 0.0, list[float]()  # the best bound after each round

    def advance(self, aim: Aim) -> Proof | None:
        began = self.objective.watch.work
        proof = super().advance(aim)
        self.work += self.objective.watch.work - began
        return proof

    def _prove(self, planner: Planner, adviser: SlopeAdviser | None) -> Proof:
        start_bounds = super()._prove(planner, adviser).start_bounds
        self.bounds.append(self._best)
        return Proof(CutHints(self.course, tuple(layer.plan for layer in self.layers)), start_bounds)

    def has_slowed(self) -> bool:
        """Whether its last round left more than half of the gap."""
        run = self.finder.best
        return run is None or not 2 * (run.total - self.bounds[-1]) < run.total - min(self.bounds[-2:])

    def standing(self) -> tuple[float, int]:
        """Its bound and, for where there is none, the step up to which its cells stay near the runs."""
        if self._visits is None:
            return self._best, 0
        held = 0
        for layer in self.layers:
            spreads = spreads_of(self._visits[:, layer.step])
            if ((layer.high.max(axis=0) - layer.low.min(axis=0) > _FAR * spreads) & (spreads > 0)).any():
                break
            held = int(self.course.stations[layer.step])
        return self._best, held

    def _next_planner(self, aim: Aim) -> Planner | None:
        """Grids while the bound is wild: the losses mean little until the tubes hold together."""
        if self._image_bytes() > _MOST_BYTES:
            return None
        if self._visits is None:
            return self._refined(aim)
        self._doublings += 2 * bool(self.layers)
        if not self.layers or (
            self._is_wild() and self.objective.horizon << self._doublings <= _MOST_UNIFORM
        ):
            return probing_planner(self.objective, self._visits, self._doublings)
        self._visits = None
        return self._apart_at_target(aim) or self._refined(aim)

    def _apart_at_target(self, aim: Aim) -> Planner | None:
        """If the return is an extreme, keep the runs whose extreme has passed the target in cells of their own.

        Merged with the others, they would lower every later cell alike, and hide the leg that loses the bound.
        """
        names = [state.name for state in self.objective.system.states]
        if EXTREME not in names or aim.target == np.inf or self._is_wild():
            return None
        side, at = names.index(EXTREME), self.objective.sign * aim.target
        plans = [layer.plan for layer in self.layers]
        for station, (axis, cut, _) in list(enumerate(plan.partition.tree for plan in plans))[1:]:
            doubled = Partition(np.hstack([side, axis, axis]), np.hstack([at, cut, cut]))
            plans[station] = Plan.flat(self.objective, doubled)
        return CellHints(tuple(plans)).plan_for(self.objective)

    def _image_bytes(self) -> int:
        """Of the largest station, at one branch for each cell."""
        rows = 2 * len(self.objective.start.low) + 1
        cells = max((len(layer.reached) for layer in self.layers), default=0)
        return 8 * cells * rows * (FIRST + rows + self.course.order)

    def _is_wild(self) -> bool:
        run, bound = self.finder.best, self.layers[0].cells.floor[0]
        return bound == -np.inf or (run is not None and run.total - bound > abs(run.total))

    def _look_for_runs(self) -> None:
        cells = sum(len(layer.reached) for layer in self.layers) // len(self.layers)
        follow_stations(self.finder, self.course, self.layers, int(np.clip(cells // 128, 1, 64)))


class CutSearch:
    def __init__(self, objective: Objective, finder: RunFinder) -> None:
        self.seconds_per_step = 2e-3 * max(1.0, len(objective.start.low) / 4) ** 3.5
        self.objective, self.finder = objective, finder
        self._rivals: list[_CourseSearch] | None = None
        self._best: Proof | None = None

    def advance(self, aim: Aim) -> Proof | None:
        if self._rivals is None:
            self._rivals = self._entrants(aim)
        for rival in self._due(self._rivals):
            if (proof := rival.advance(aim)) is None:
                self._rivals.remove(rival)
            elif self._best is None or proof.start_bounds.bound >= self._best.start_bounds.bound:
                self._best = proof
        return self._best if self._rivals else None

    def _due(self, rivals: list[_CourseSearch]) -> list[_CourseSearch]:
        """All at first, then the leader. No cut removes what is lost within a leg, so if it slows, shorter legs try."""
        if all(len(rival.bounds) < _HEATS for rival in rivals):
            return list(rivals)
        leader = max(rivals, key=_CourseSearch.standing)
        shorter = [rival for rival in rivals[rivals.index(leader) + 1 :] if 2 * rival.work < leader.work]
        return shorter[:1] if shorter and leader.has_slowed() else [leader]

    def resume(self, hints: Hints) -> Proof | None:
        if not isinstance(hints, CutHints):
            return None
        self._rivals = [_CourseSearch(hints.course, self.finder)]
        self._best = self._rivals[0].resume(CellHints(hints.plans))
        return self._best

    def _entrants(self, aim: Aim) -> list[_CourseSearch]:
        """The longest legs first. None at all, unless a tube from a tiny box of starts blows up."""
        objective, finder = self.objective, self.finder
        states, disturbances = len(objective.start.low), len(objective.noise.low)
        lasts = blow_up_step(finder, plain_tube(4 * states + 16 * disturbances, 2 * _PIECES), aim.target)
        if lasts is None or lasts < _SHORTEST:
            return []
        starts = finder.random_starts(64 + 32 * states)
        objective.watch.require_room(24 * len(starts) * objective.horizon * (states + 1))
        trace = finder.simulator.run(starts, finder.random_noise(len(starts)), trace=True).trace
        paths, entrants = np.concatenate([starts[:, np.newaxis], trace[:, :-1, :states]], axis=1), []
        for length in sorted({max(1, round(lasts / share)) for share in _SHARES}, reverse=True):
            count = -(-objective.horizon // length)
            stations = np.arange(count) * objective.horizon // count
            objective.watch.charge(1e-3 * count)
            visits = paths[:, stations]
            course = Course(
                stations,
                fitted_shears(objective, visits, blocks_of(finder, stations, visits)),
                3 * states + 4 * disturbances,
                _PIECES,
            )
            for station, shear in enumerate(course.counted_shears(objective)):
                visits[:, station] = coordinates(visits[:, station], shear)
            entrants.append(_CourseSearch(course, finder, visits))
        return entrants
