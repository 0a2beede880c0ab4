"""A grid's shape as a few knobs, each of which doubles the work, roughly, when it is turned."""

import math
from collections import Counter
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from verified_bounds.claims.lowering.draws import Masses
from verified_bounds.knowledge.laws.named import NamedLaw
from verified_bounds.knowledge.laws.staircase import Staircase
from verified_bounds.model.evaluation.exact import as_ball
from verified_bounds.proof.laws.grids.axes import MOST_EXPONENT, MOST_INDEX, Axis
from verified_bounds.proof.laws.grids.game import Game
from verified_bounds.proof.laws.grids.sweep import Grid
from verified_bounds.search.laws.edges import central_range

Knob: TypeAlias = tuple[str, int]  # a "state", a "disturbance", the "domain" or the "lattice", and which
Turns: TypeAlias = Counter[Knob]
Range: TypeAlias = tuple[float, float]

DOMAIN, LATTICE = ("domain", 0), ("lattice", 0)
_FIRST_CELLS, _FIRST_PARTS, _MOST_SMOOTHED_CELLS = 16, 4, 64
_MOST_COUNTED = 2e5  # links, for counting states from the first round on
_MARGIN, _GROWTH = 0.12, 1.45
_FIRST_TAIL = 1e-5
_HEAVY = 8.0  # how many interquartile ranges of a law are cut into parts, at first


def _axis(ends: Range, exponent: int, is_whole: bool, spare: int = 0) -> Axis:
    """`spare` more cells at either end. Whole cells take over at a width of 1."""
    low, high = ends
    if not -math.inf < low <= high < math.inf:
        return Axis()
    if is_whole and exponent <= 0 and max(-low, high) < MOST_INDEX:
        return Axis(math.floor(low), math.ceil(high) - math.floor(low) + 1, 0, True)
    exponent = max(exponent, math.frexp(max(-low, high, 1e-300))[1] - 38, -MOST_EXPONENT)
    if exponent > MOST_EXPONENT:
        return Axis()
    first, stop = math.floor(math.ldexp(low, -exponent)), math.ceil(math.ldexp(high, -exponent))
    return Axis(first - spare, max(stop - first, 1) + 2 * spare, exponent)


def _exponent(width: float) -> int:
    return math.frexp(width)[1] - 1 if 0 < width < math.inf else 0


class Shapes:
    def __init__(self, game: Game, reach: list[Range], may_smooth: bool) -> None:
        """`reach` is where each state was seen."""
        self._game, self._reach, self._extents = game, reach, dict[tuple[str, int], Range]()
        system, objective = game.system, game.objective
        self._added = {added.state: added for added in game.added * may_smooth}
        self._state_of = {added.disturbance: added.state for added in self._added.values()}
        self._noise = [self._law_range(j, False, 0) for j in range(len(system.disturbances))]
        # Most of a law's range is tail, so a few parts say nothing.
        cut = [
            j for j, v in enumerate(system.disturbances) if v.name in game.read and j not in self._state_of
        ]
        parts = _FIRST_PARTS * max(4 // max(len(cut), 1), 1)
        self._parts = [
            _exponent((high - low) / (parts if variable.name in game.marginals else _FIRST_PARTS))
            for variable, (low, high) in zip(system.disturbances, self._noise, strict=True)
        ]
        counted = [j for j, variable in enumerate(system.disturbances) if variable.whole]
        for j in counted:
            self._parts[j] = 0 if self._noise[j][1] - self._noise[j][0] < 256 else self._parts[j]
        self._cells = [self._first_exponent(i) for i in range(len(system.states))]
        whole = [i for i, is_whole in enumerate(game.whole_states) if is_whole]
        links = math.prod(self._domain(i, 0)[1] - self._domain(i, 0)[0] + 3 for i in whole)
        links *= math.prod((self._noise[j][1] - self._noise[j][0]) / 2 ** self._parts[j] + 1 for j in counted)
        for i in whole if links <= _MOST_COUNTED else ():
            self._cells[i] = 0
        self._is_free = (objective.noise.inner_low < objective.noise.inner_high).tolist()

    def grid(self, turns: Turns) -> Grid:
        game, growth, system = self._game, turns[DOMAIN], self._game.system
        states, starts, noises = list[Axis](), list[Axis](), list[Axis]()
        for i, is_whole in enumerate(game.whole_states):
            exponent, (low, high) = self._cells[i] - turns["state", i], self._domain(i, growth)
            is_point = not is_whole and i not in self._added and np.ptp(game.hull[i]) <= 1e-12 * abs(low)
            is_still = system.next[i] == system.graph.variable(system.states[i].name)
            states.append(Axis() if is_point else _axis((low, high), exponent, is_whole, not is_still))
            low, high = self._law_range(i, True, growth)
            if is_point and high > low:
                exponent = _exponent((high - low) / _FIRST_PARTS) - turns["state", i]
            is_listed = isinstance(game.marginals.get(system.states[i].name), Masses)
            starts.append(_axis((low, high), exponent, is_whole) if high - low > 1e-12 * abs(low) else Axis())
            starts[-1] = Axis() if is_listed else starts[-1]
        for j, variable in enumerate(system.disturbances):
            if j in self._state_of:
                noises.append(self._taps(j, states[self._state_of[j]].exponent, growth))
            elif (
                variable.name not in game.read
                or not self._is_free[j]
                or isinstance(game.marginals.get(variable.name), Masses)
            ):
                noises.append(Axis())
            else:
                exponent = self._parts[j] - turns["disturbance", j]
                noises.append(_axis(self._law_range(j, False, growth), exponent, variable.whole))
        is_smoothed = bool(self._added) and all(states[i].is_sloped for i in self._added)
        return Grid(tuple(states), tuple(starts), tuple(noises), is_smoothed)

    def knobs(self, turns: Turns) -> list[Knob]:
        """Those that change the grid."""
        system, now = self._game.system, self.grid(turns)
        every = [("state", i) for i in range(len(system.states))]
        every += [("disturbance", j) for j in range(len(system.disturbances))]
        return [knob for knob in [DOMAIN, *every] if self.grid(turns + Counter([knob])) != now]

    def spacing(self, turns: Turns, spread: float) -> Fraction:
        """Of lanes, for returns that spread so far."""
        rough, denominator = (
            Fraction(2) ** (_exponent(spread / 1024) - turns[LATTICE]),
            self._game.denominator,
        )
        return Fraction(1, denominator) if denominator and rough * denominator <= 16 else rough

    def links(self, grid: Grid) -> float:
        """Roughly, for each step."""
        parts = 1.0
        for j, (variable, axis) in enumerate(
            zip(self._game.system.disturbances, grid.disturbances, strict=True)
        ):
            law = self._game.marginals.get(variable.name)
            if isinstance(law, Masses):
                parts *= len(law.ends)
            elif j not in self._state_of:
                parts *= max(axis.count, 1) * (1 if law is None or getattr(law, "is_precise", False) else 3)
        return parts * max(math.prod(float(axis.size) for axis in axes) for axes in grid[:2])

    def _first_exponent(self, state: int) -> int:
        low, high = self._domain(state, 0)
        width = (high - low) / _FIRST_CELLS
        if state in self._added:
            least, most = self._added_range(self._added[state].disturbance, 0)
            width = max(min(width, (most - least) / 6), (high - low) / _MOST_SMOOTHED_CELLS)
        return _exponent(width)

    def _domain(self, state: int, growth: int) -> Range:
        (low, high), (least, most) = self._reach[state], self._game.hull[state]
        if not low <= high:
            low, high = (least, most) if most - least < math.inf else (0.0, 0.0)
        is_whole = self._game.whole_states[state]
        if most - least <= (max(2 * (high - low), 64) if is_whole else 1.3 * (high - low)):
            return least, most
        half = (high - low) / 2 or (2.0 if is_whole else min(most - least, abs(low) or 1.0) / 8)
        margin = half * ((1 + _MARGIN) * _GROWTH**growth - 1) + (low == high) * half
        return min(max(low - margin, least), most), max(min(high + margin, most), least)

    def _law_range(self, index: int, is_start: bool, growth: int) -> Range:
        system, objective = self._game.system, self._game.objective
        variables, box = (
            (system.states, objective.start) if is_start else (system.disturbances, objective.noise)
        )
        name, ends = variables[index].name, (float(box.low[index]), float(box.high[index]))
        if not isinstance(law := self._game.marginals.get(name), NamedLaw | Staircase):
            return ends
        if (name, growth) not in self._extents:
            low, high = central_range(law, max(_FIRST_TAIL ** (_GROWTH ** (2 * growth)), 1e-50))
            first, third = central_range(law, 0.25)
            reach = _HEAVY * _GROWTH**growth * max(third - first, variables[index].whole)
            low, high = (max(low, first - reach), min(high, third + reach)) if reach > 0 else (low, high)
            is_near = ends[1] - ends[0] <= (max(1.3 * (high - low), 64 * variables[index].whole))
            self._extents[name, growth] = ends if is_near and ends[1] - ends[0] < math.inf else (low, high)
        return self._extents[name, growth]

    def _added_range(self, disturbance: int, growth: int) -> Range:
        factor = float(as_ball(self._added[self._state_of[disturbance]].factor))
        low, high = sorted(factor * end for end in self._law_range(disturbance, False, growth))
        return low, high

    def _taps(self, disturbance: int, exponent: int, growth: int) -> Axis:
        """What lies beyond them counts as the worst on the line, so they reach further than parts would."""
        low, high = self._added_range(disturbance, growth + 1)
        first = math.floor(math.ldexp(low, -exponent))
        return Axis(first, max(math.ceil(math.ldexp(high, -exponent)) - first, 1), exponent)
