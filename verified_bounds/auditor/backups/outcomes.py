"""The draws of a step, or of the start, cut into parts and boxes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from flint import arb

from ..control import Unreadable, tick
from ..formulas.evaluation import constant_ranges
from ..laws.named import Truncated, enclosed
from ..laws.staircase import Staircase
from ..laws.system import Draw, Index, RandomSystem
from ..numbers.ranges import Range
from .axes import Axis, Boxes, stacked
from .functions import lowered, mean_of, or_else

CHANCES = Range(0.0, 1.0)


@dataclass(frozen=True, eq=False)
class Parts:
    """Of one draw, or of a variable that is not drawn."""

    variables: list[int]
    mass: Range
    part: np.ndarray  # of each box
    boxes: Boxes
    mean: Range | None = None  # if the coordinate is drawn: its mean in each part
    formulas: tuple[int, int] | None = None  # for masses that read an input: the ends for the part drawn


def spread(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For groups of these sizes: each member's group, and its place in it."""
    group = np.repeat(np.arange(len(counts)), counts)
    return group, np.arange(len(group)) - (np.cumsum(counts) - counts)[group]


def _covering(variables: list[int], axes: list[Axis], mass: Range, ranges: list[Range]) -> Parts:
    """Each part has a range for each variable, and the adversary picks among the cells that cover it."""
    covers = [axis.cover(x) for axis, x in zip(axes, ranges, strict=True)]
    part, place = spread(np.max([last - first + 1 for first, last in covers], axis=0))
    sides = []
    for axis, x, (first, last) in zip(axes, ranges, covers, strict=True):
        side = axis.cells(np.minimum(first[part] + place, last[part])).sides.cut(x[part])
        middle, radius = side.ball()
        sides.append(Boxes(side, middle, np.where(axis.sloped & (radius > 1e-300), 1 / radius, 0.0)))
    return Parts(variables, mass, part, stacked(sides, len(part)))


def _of_staircases(variables: list[int], axes: list[Axis], staircases: list[Staircase]) -> Parts:
    levels = reduce(np.union1d, [staircase.levels() for staircase in staircases])
    ranges = [staircase.between(levels[:-1], levels[1:]) for staircase in staircases]
    cells = np.vstack([axis.cover(x) for axis, x in zip(axes, ranges, strict=True)])
    levels = levels[np.concatenate([[True], np.diff(cells).any(axis=0), [True]])]
    ranges = [staircase.between(levels[:-1], levels[1:]) for staircase in staircases]
    return _covering(variables, axes, Range.of(levels[1:]) - levels[:-1], ranges)


def _of_precise(variable: int, axis: Axis, law: Truncated) -> Parts:
    masses, moments = law.stretches([arb(edge) for edge in axis.edges.tolist()])
    cells, mass = axis.cells(np.arange(axis.size)), enclosed(masses).cut(CHANCES)
    cells = cells._replace(sides=cells.sides.cut(law.range))
    low, high = cells.sides.low[0], cells.sides.high[0]
    kept = np.flatnonzero((mass.high > 0) & (low <= high if law.whole else low < high))
    mean = None
    if axis.sloped:
        inner = zip(moments, masses[1:-1], cells.middle[0, 1:-1].tolist(), strict=True)
        mean = enclosed([arb(0), *((m / p - middle) / axis.radius for m, p, middle in inner), arb(0)])[kept]
        mean = mean.cut(cells.take(kept).coordinates(cells.sides[:, kept], [0])[0])
    return Parts([variable], mass[kept], np.arange(len(kept)), cells.take(kept), mean)


def _of_index(system: RandomSystem, variable: int, law: Index) -> Parts:
    graph, values = system.graph, np.arange(len(law.lows))
    mass, formulas = Range(np.zeros(len(values)), np.ones(len(values))), None
    if law.moves:
        index = system.variables[variable]
        formulas = (
            graph.table(index, range(1, len(values)), law.lows),
            graph.table(index, range(1, len(values)), law.highs),
        )
    else:
        lows, highs = (
            constant_ranges(graph, [system.finish(x) for x in ends]) for ends in (law.lows, law.highs)
        )
        mass = mass.cut(Range(lows.low, highs.high))
    values = values[mass.high > 0]
    boxes = Boxes(Range.of(values[None]), np.zeros((1, len(values))), np.zeros((1, len(values))))
    return Parts([variable], mass[values], np.arange(len(values)), boxes, None, formulas)


def _of_draw(system: RandomSystem, draw: Draw, axes: list[Axis]) -> Parts:
    variables, law = draw
    if isinstance(law, Index):
        return _of_index(system, variables[0], law)
    if isinstance(law, Truncated) and law.precise:
        return _of_precise(variables[0], axes[0], law)
    if isinstance(law, Truncated):
        return _of_staircases(variables, axes, [law.staircase(axes[0].edges)])
    if isinstance(law, list):
        return _of_staircases(variables, axes, law)
    raise Unreadable("a proof by backups cannot be used with a replay")


class Outcomes:
    """Of the variables that `axes` has. Outcomes are numbered with the last draw fastest, and boxes are in their order.

    `drawn` and `picked` are the variables with a coordinate: a draw's, or the adversary's.
    """

    def __init__(
        self, system: RandomSystem, draws: Sequence[Draw], axes: dict[int, Axis], ranges: Range
    ) -> None:
        """`ranges` is for the variables that are not drawn."""
        self.draws = [_of_draw(system, draw, [axes[i] for i in draw.variables]) for draw in draws]
        settled = {i for draw in draws for i in draw.variables}
        everything = self.draws + [
            _covering([i], [axis], Range.of(np.ones(1)), [ranges[place : place + 1]])
            for place, (i, axis) in enumerate(axes.items())
            if i not in settled
        ]
        self.count, size = (
            math.prod(len(x.mass.low) for x in self.draws),
            math.prod(len(x.part) for x in everything),
        )
        if size > 2**40:
            raise MemoryError
        outcome, picks, stride = np.zeros(size, np.intp), [], size
        for parts in everything:
            tick()
            stride //= len(parts.part)
            picks.append(np.arange(size) // stride % len(parts.part))
            outcome = outcome * len(parts.mass.low) + parts.part[picks[-1]]
        order = np.argsort(outcome, kind="stable")
        boxes = stacked([x.boxes.take(pick[order]) for x, pick in zip(everything, picks, strict=True)], size)
        rows = np.argsort([i for parts in everything for i in parts.variables]).astype(np.intp)
        self.outcome, self.boxes = (
            outcome[order],
            Boxes(boxes.sides[rows], boxes.middle[rows], boxes.scale[rows]),
        )
        self.drawn = [parts.variables[0] for parts in self.draws if parts.mean is not None]
        self.picked = [
            i for i, scale in zip(axes, self.boxes.scale, strict=True) if scale.any() and i not in self.drawn
        ]

    def masses(self, found: Sequence[Range] = ()) -> list[Range]:
        """For each draw, as parts × sources × the parts of earlier draws. Constant ones have one of the last two.

        `found` has, for each draw with formulas, the hull of its mass over each outcome: sources × outcomes.
        """
        masses, hulls, earlier = [], iter(found), 1
        for parts in self.draws:
            mass, count = parts.mass[:, None, None], len(parts.mass.low)
            if parts.formulas:
                hull = next(hulls)
                low, high = (end.reshape(len(end), earlier, count, -1) for end in (hull.low, hull.high))
                mass = Range(low.min(axis=3).transpose(2, 0, 1), high.max(axis=3).transpose(2, 0, 1)).cut(
                    CHANCES
                )
            masses.append(mass)
            earlier *= count
        return masses

    def mean(self, f: np.ndarray, masses: list[Range]) -> np.ndarray:
        """From a function for each source and outcome, whose last slopes are for `drawn`, to one for each source."""
        sources = f.shape[1] // self.count
        for parts, mass in zip(self.draws[::-1], masses[::-1], strict=True):
            f = np.moveaxis(f.reshape(len(f), sources, -1, len(mass.low)), 3, 1)
            if parts.mean is not None:
                constant = lowered(f[0], f[-1:], parts.mean[None, :, None, None])
                f = or_else(np.concatenate([constant[None], f[1:-1]]), -np.inf)
            f = mean_of(f, mass)
        return f.reshape(len(f), sources)
