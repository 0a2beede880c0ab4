"""The proof by cells: cover what each step can reach, then back the bounds up from the horizon."""

from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

from flint import arb

from .archive import Arrays
from .forms import ZERO, Empty, Form, symbols_where
from .objective import Objective
from .ranges import INF, Box, Range, Undefined, add_down, add_up, ball, down, meet, middle
from .step import Branch
from .trees import Landscape, Tree, by_step, common, read_trees
from .workers import Report, in_parallel

_BATCH = 32  # cells that share one list of hulls


class Cell(NamedTuple):
    """From any x in the box, the return still to come is at least `floor`, and at least offset + slope·(x − centre)."""

    box: Box
    floor: float
    offset: float
    slope: list[float]
    centre: list[float]


class _Layer:
    """One step's cells, by leaf, and the least floor below each node."""

    def __init__(self, tree: Tree, cells: dict[int, Cell]) -> None:
        self.tree, self.cells, self.floors = tree, cells, [INF] * len(tree.nodes)
        for node in reversed(range(len(tree.nodes))):
            if node in tree.right:
                self.floors[node] = min(self.floors[node + 1], self.floors[tree.right[node]])
            elif node in cells:
                self.floors[node] = cells[node].floor


class CellProof:
    def __init__(self, objective: Objective, _: Any, arrays: Arrays) -> None:
        self.objective, states = objective, objective.states
        self.trees = by_step(read_trees(arrays, states, objective.horizon), states)
        leaves = [(step, leaf) for step, tree in self.trees.items() for leaf in tree.regions]
        self.levels = dict(zip(leaves, objective.read_levels(arrays, len(leaves)), strict=True))
        self.slopes = dict(
            zip(leaves, arrays.get("slopes", "float32", len(leaves), len(states)), strict=True)
        )

    def prove(self, effort: int, goal: float, report: Report) -> Landscape:
        horizon = self.objective.horizon
        reached = [self.trees[0].cover(self.objective.start)]
        for step in range(horizon - 1):
            boxes, hulls = list(reached[step].items()), dict[int, Box]()
            batches = [boxes[k : k + _BATCH] for k in range(0, len(boxes), _BATCH)]
            for found in in_parallel(partial(self._spread, step, effort), batches):
                _grow(hulls, found)
            reached.append(dict(sorted(hulls.items())))
            report(0.4 * (step + 1) / horizon)
        after = _Layer(self.trees[horizon], {})
        for step in reversed(range(horizon)):
            cells = in_parallel(
                partial(self._back_up, step, effort, after),
                list(reached[step].items()),
                lambda done, step=step: report(1 - 0.6 * (step + 1 - done) / horizon),  # type: ignore[misc]
            )
            after = _Layer(self.trees[step], dict(zip(reached[step], cells, strict=True)))
        floors = {leaf: cell.floor for leaf, cell in after.cells.items()}
        return Landscape(self.trees[0], self.objective.start, reached[0], floors)

    def _images(self, step: int, effort: int, leaf: int, box: Box) -> list[tuple[bool, Branch]]:
        levels = self.levels.get((step, leaf), [0] * len(self.objective.disturbances))
        return list(self.objective.images(box, levels, step, effort))

    def _spread(self, step: int, effort: int, cells: Sequence[tuple[int, Box]]) -> dict[int, Box]:
        """For each leaf of the next step, the hull of what arrives in it."""
        hulls: dict[int, Box] = {}
        for leaf, box in cells:
            with suppress(Undefined):  # the backup then gives this cell no bound
                for _, branch in self._images(step, effort, leaf, box):
                    if branch.next:
                        _grow(hulls, self.trees[step + 1].cover(tuple(form.range for form in branch.next)))
        return hulls

    def _back_up(self, step: int, effort: int, after: _Layer, cell: tuple[int, Box]) -> Cell:
        leaf, box = cell
        level = [0.0] * len(box)
        slope = self.slopes.get((step, leaf), level)
        centre = [low / 2 + high / 2 if high - low < INF else 0.0 for low, high in box]
        try:
            images = self._images(step, effort, leaf, box)
        except Undefined:
            return Cell(box, -INF, -INF, level, centre)
        slopes = [level, slope] if any(slope) else [level]
        likely = least = [INF] * len(slopes)
        for rare in (False, True):
            likely = least
            for branch in (branch for unlikely, branch in images if unlikely == rare):
                least = _scan(branch, slopes, centre, after, least)
        offsets = [_mixture(*pair, self.objective.system.chance) for pair in zip(likely, least, strict=True)]
        implied = down(offsets[-1] + _least_rise(slope, centre, box))
        return Cell(box, max(offsets[0], implied), offsets[-1], slope, centre)


def _grow(hulls: dict[int, Box], parts: dict[int, Box]) -> None:
    for leaf, part in parts.items():
        if (known := hulls.setdefault(leaf, part)) != part:
            hulls[leaf] = tuple(
                [(min(a[0], b[0]), max(a[1], b[1])) for a, b in zip(known, part, strict=False)]
            )


def _mixture(likely: float, least: float, chance: Fraction | None) -> float:
    """The least mean, if the likely branches have at least this weight."""
    if chance is None or not -INF < least < likely < INF:
        return least
    return max(least, down(least + ball(chance) * (arb(likely) - least)))


def _least_rise(slope: Sequence[float], centre: Sequence[float], box: Sequence[Range]) -> arb:
    """The least of slope·(x − centre) over a box."""
    return sum(
        ((arb(side[s < 0]) - c) * s for s, c, side in zip(slope, centre, box, strict=False) if s), ZERO
    )


def symbols_into(image: Sequence[Form], box: Box) -> dict[int, Range]:
    """The symbols' parts that can lead into a box, where they are less than all. Raises `Empty` if none can."""
    parts: dict[int, Range] = {}
    for form, (low, high) in zip(image, box, strict=False):
        for sign, limit in ((1, high), (-1, -low)):
            for symbol, part in symbols_where(form, sign, limit).items():
                parts[symbol] = part = meet(parts.get(symbol, part), part)
                if part[0] > part[1]:
                    raise Empty
    return parts


class _Linear(NamedTuple):
    """A lower bound on some quantity: base + Σ terms[s]·εₛ."""

    base: arb
    terms: dict[int, arb]

    def plus(self, slope: Sequence[float], centre: Sequence[float], point: Sequence[Form]) -> "_Linear":
        """Add slope·(point − centre)."""
        base, terms = self.base, dict(self.terms)
        for factor, shift, form in zip(map(arb, slope), centre, point, strict=False):
            if not factor.is_zero():
                base += factor * (form.centre - shift) - abs(factor) * form.error
                for symbol, term in form.terms.items():
                    terms[symbol] = terms.get(symbol, ZERO) + factor * term
        return _Linear(base, terms)

    def least(self, parts: dict[int, tuple[arb, arb]]) -> arb:
        """With each symbol in its part m ± r, or else in [−1, 1]."""
        total = self.base
        for symbol, term in self.terms.items():
            if symbol in parts:
                midpoint, radius = parts[symbol]
                total += term * midpoint - abs(term) * radius
            else:
                total -= abs(term)
        return total


def _scan(
    branch: Branch, slopes: list[list[float]], centre: list[float], after: _Layer, least: list[float]
) -> list[float]:
    """For each slope, lower `least` to the branch's least reward + V(next) − slope·(x − centre)."""
    (reward, *state), least = branch.rest, list(least)
    tilts, lowest = [], []
    for slope in slopes:
        against = [-s for s in slope]
        tilts.append(_Linear(reward.centre - reward.error, reward.terms).plus(against, centre, state))
        by_ranges = reward.range[0] + _least_rise(against, centre, [form.range for form in state])
        lowest.append(max(down(by_ranges), down(tilts[-1].least({}))))
    if branch.ends:
        least = list(map(min, least, lowest))
    image, stack, floors = tuple(form.range for form in branch.next), [0] if branch.next else [], after.floors
    # A next cell whose floor is this high cannot lower the bound.
    cutoffs = [
        add_up(bound, -low) if bound > -INF else -INF for bound, low in zip(least, lowest, strict=True)
    ]
    while stack:
        if floors[node := stack.pop()] >= max(cutoffs):
            continue
        if node in after.tree.right:
            stack += sorted(after.tree.children(node, image), key=floors.__getitem__, reverse=True)
            continue
        cell = after.cells[node]
        if not (arrival := common(image, cell.box)):
            continue
        with suppress(Empty):
            parts = {symbol: middle(part) for symbol, part in symbols_into(branch.next, cell.box).items()}
            future = max(cell.floor, down(cell.offset + _least_rise(cell.slope, cell.centre, arrival)))
            for k, tilt in enumerate(tilts):
                if future < cutoffs[k]:
                    apart = add_down(max(lowest[k], down(tilt.least(parts))), future)
                    joint = down(tilt.plus(cell.slope, cell.centre, branch.next).least(parts) + cell.offset)
                    if (value := max(apart, joint)) < least[k]:
                        least[k], cutoffs[k] = value, add_up(value, -lowest[k]) if value > -INF else -INF
    return least
