"""Cuts what is drawn into parts, and what an adversary picks into boxes."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.claims.lowering.draws import Draw, Masses
from verified_bounds.knowledge.laws.named import NamedLaw
from verified_bounds.knowledge.laws.staircase import Staircase
from verified_bounds.model.graph import Graph
from verified_bounds.model.problem import Variable
from verified_bounds.proof.laws.grids.axes import Axis, Boxes, product
from verified_bounds.proof.objective import Box
from verified_bounds.proof.watch import Watch
from verified_bounds.step.assembly import enclose_constants


class Odds(NamedTuple):
    """By draw. An outcome is a part of each, and the last draw's varies fastest."""

    parts: Ints
    masses: Floats  # [draw, part, end]
    means: Floats  # likewise, of the draw's coordinate given the part
    coordinate: Ints  # its place among the sloped variables, or −1 if an adversary places it within a part
    varying: Ints  # its place among the draws whose masses read the state, or −1


class Outcomes(NamedTuple):
    boxes: Boxes
    first: Ints  # outcome i has the boxes from first[i] up to first[i + 1]
    sloped: Ints  # the variables that have a coordinate
    odds: Odds


class _Factor(NamedTuple):
    names: Sequence[str]
    boxes: Boxes
    part: Ints  # of each box
    masses: Floats
    means: Floats | None = None


def is_varying(graph: Graph, marginal: object) -> bool:
    return isinstance(marginal, Masses) and bool(
        graph.reads(*(end for ends in marginal.ends for end in ends))
    )


def outcomes_of(
    graph: Graph, variables: Sequence[Variable], box: Box, axes: Sequence[Axis], draws: Sequence[Draw], watch: Watch
) -> Outcomes:  # fmt: skip
    names = [variable.name for variable in variables]
    axis_of = dict(zip(names, axes, strict=True))
    drawn = [_parts(graph, draw, axis_of, watch) for draw in draws]
    picked = [
        _levelled({name: Staircase.of(low, high)}, axis_of, watch)
        for name, low, high in zip(names, box.low, box.high, strict=True)
        if not any(name in draw for draw in draws)
    ]
    drawn = drawn or [_Factor((), product([]), np.zeros(1, np.int64), np.ones((1, 2)))]
    factors, parts = drawn + picked, [len(factor.masses) for factor in drawn]
    sizes = [len(factor.part) for factor in factors]
    watch.require_room(math.prod(sizes) * (len(names) + 1) * 100)
    outcome = np.zeros(1, np.int64)
    for factor in factors:
        outcome = (outcome[:, np.newaxis] * len(factor.masses) + factor.part).ravel()
    order, given = np.argsort(outcome, kind="stable"), [name for factor in factors for name in factor.names]
    columns = np.array([given.index(name) for name in names], np.int64)
    boxes = product([factor.boxes for factor in factors]).take(order)
    sloped = [name for name in names if axis_of[name].is_sloped]

    masses, means = np.zeros((2, len(drawn), max(parts), 2))
    coordinate, varying = np.full((2, len(drawn)), -1)
    for j, factor in enumerate(drawn):
        masses[j, : parts[j]] = factor.masses
        if factor.means is not None:
            means[j, : parts[j]], coordinate[j] = factor.means, sloped.index(factor.names[0])
    reading = [j for j, draw in enumerate(draws) if is_varying(graph, *list(draw.values())[:1])]
    varying[reading] = range(len(reading))
    return Outcomes(
        Boxes._make(np.ascontiguousarray(column[:, columns]) for column in boxes),
        outcome[order].searchsorted(np.arange(math.prod(parts) + 1)),
        np.array([names.index(name) for name in sloped], np.int64),
        Odds(np.array(parts), masses, means, coordinate, varying),
    )


def _parts(graph: Graph, draw: Draw, axis_of: Mapping[str, Axis], watch: Watch) -> _Factor:
    (name, marginal), *_ = draw.items()
    if isinstance(marginal, Masses):
        index, masses = np.arange(len(marginal.ends)), np.tile([0.0, 1.0], (len(marginal.ends), 1))
        if not is_varying(graph, marginal):
            for end, nodes in enumerate(zip(*marginal.ends, strict=True)):
                masses[:, end] = enclose_constants(graph, nodes)[:, end]
        points = index[:, np.newaxis].astype(np.float64)
        return _Factor([name], Boxes.around(points, points), index, masses)
    if isinstance(marginal, NamedLaw) and marginal.is_precise:
        return _precise(marginal, axis_of[name])
    if isinstance(marginal, NamedLaw):
        return _levelled({name: marginal.staircase(axis_of[name].edges[1:-1])}, axis_of, watch)
    return _levelled({key: band for key, band in draw.items() if isinstance(band, Staircase)}, axis_of, watch)


def _precise(law: NamedLaw, axis: Axis) -> _Factor:
    (mass, moment, _), (low, high) = law.parts(axis.edges), axis.cells()
    low, high = np.maximum(low, law.low), np.minimum(high, law.high)
    kept = np.flatnonzero(low <= high if law.is_whole else low < high)
    boxes, means = Boxes.within(axis, low, high).take(kept), None
    if axis.is_sloped:
        ratios = moment[kept, :, np.newaxis] / mass[kept, np.newaxis, :]
        means = np.column_stack([ratios.min(axis=(1, 2)) - 2.0**-50, ratios.max(axis=(1, 2)) + 2.0**-50])
        means = np.where(np.isfinite(means).all(axis=1, keepdims=True), np.clip(means, -1, 1), [-1.0, 1.0])
    return _Factor([law.name], boxes, np.arange(len(kept)), mass[kept], means)


def _levelled(bands: Mapping[str, Staircase], axis_of: Mapping[str, Axis], watch: Watch) -> _Factor:
    """Neighbouring levels form one part while their ends stay in the same cells. Its boxes are those cells."""
    levels = np.unique(np.concatenate([band.levels for band in bands.values()]))
    ends = [(axis_of[name], *band.between(levels)) for name, band in bands.items()]
    places = np.array([place for axis, low, high in ends for place in axis.places(low, high)])
    begins = np.flatnonzero(np.append(True, (places[:, 1:] != places[:, :-1]).any(axis=0)))
    stops = np.append(begins[1:], len(levels) - 1)
    first, last = places[0::2, begins], places[1::2, begins]
    counts = (last - first).max(axis=0) + 1
    watch.require_room(100 * len(bands) * int(counts.sum()))
    part = np.repeat(np.arange(len(begins)), counts)
    offset = np.arange(len(part)) - (np.cumsum(counts) - counts)[part]
    lows, highs = [], []
    # A step reads only one of the variables, so their boxes go side by side and not in every combination.
    for (axis, low, high), own_first, own_last in zip(ends, first, last, strict=True):
        cell, (cell_low, cell_high) = np.minimum(own_first[part] + offset, own_last[part]), axis.cells()
        lows.append(np.maximum(cell_low[cell], low[begins][part]))
        highs.append(np.minimum(cell_high[cell], high[stops - 1][part]))
    mass = levels[stops] - levels[begins]
    masses = np.column_stack([mass * (1 - 2.0**-51), np.minimum(mass * (1 + 2.0**-51), 1.0)])
    return _Factor(list(bands), Boxes.around(np.column_stack(lows), np.column_stack(highs)), part, masses)
