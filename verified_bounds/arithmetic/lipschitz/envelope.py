"""What logged rows and a Lipschitz constant say of an unknown function over a box.

Row r, at the point zᵣ with the residual yᵣ, puts output i within

    yᵣᵢ ± (scaleᵢ·L·(‖s − sᵣ‖ + ‖a − aᵣ‖) + 2·noiseᵢ)

where the distances are scaled, and taken to the farthest point of the box. The envelope is the best of these
over all rows. A search in plain floats picks the row, and only that row's bound is rounded outward: any row
is sound, so the search can only cost tightness.
"""

import functools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, inlined, kernel, routine
from verified_bounds.arithmetic.lipschitz.kd_tree import CHILD, START, STOP, Tree, grow_tree
from verified_bounds.arithmetic.rounding import INF, add_up, float_up, mul_up, sqrt_up

L1, L2, LINF = 0, 1, 2
NORMS = {"l1": L1, "l2": L2, "linf": LINF}
SPARE = 256  # slots that `bound_envelope` may use after its results
_NEAR_TIE = 2.0**-45  # tight constants make ties, which no search could tell apart


class EnvelopeArrays(NamedTuple):
    low: Floats  # row × coordinate: states, then actions unless they are discrete
    high: Floats
    faces: Floats  # row × face, as in `Tree`
    tree: Tree
    weights: Floats  # 1/scale by coordinate; like the next two, rounded up
    gains: Floats  # scale·L by state
    slack: Floats  # 2·noise by state
    norm: int
    groups: int
    grouped: bool  # a box ends with a range of group numbers, in place of actions


class Envelope:
    """Built from finite enclosures, row by row, of the points and of the residuals."""

    def __init__(
        self,
        points: tuple[Floats, Floats],
        residuals: tuple[Floats, Floats],
        constant: Fraction,
        scale: Sequence[Fraction],
        noise: Sequence[Fraction],
        norm: str,
        group: Ints | None = None,
    ) -> None:
        low, high = (np.ascontiguousarray(end, np.float64) for end in points)
        faces = np.empty((len(low), 2 * len(noise)))
        faces[:, 0::2], faces[:, 1::2] = -residuals[0], residuals[1]
        weights = np.array([float_up(1 / Fraction(unit)) for unit in scale])
        numbers = np.zeros(len(low), np.int64) if group is None else group
        groups = int(numbers.max(initial=-1)) + 1
        tree, order = grow_tree(low, faces, weights, numbers, groups)
        self.order = order  # each row's place among those given
        self.outputs = faces.shape[1]
        self.arrays = EnvelopeArrays(
            low[order],
            high[order],
            faces[order],
            tree,
            weights,
            np.array([float_up(unit * constant) for unit in scale[: len(noise)]]),
            np.array([float_up(2 * bound) for bound in noise]),
            NORMS[norm],
            groups,
            group is not None,
        )

    def bound(self, low: Sequence[float] | Floats, high: Sequence[float] | Floats) -> tuple[Floats, Floats]:
        """The floors and the ceilings over one box."""
        out = np.empty(self.outputs + SPARE)
        bound_envelope(self.arrays, np.array(low, np.float64), np.array(high, np.float64), out)
        return out[0 : self.outputs : 2], out[1 : self.outputs : 2]


@functools.cache
def empty_envelope_arrays() -> EnvelopeArrays:
    """No rows and no outputs, with the type of every envelope's arrays."""
    line, table = np.empty(0), np.empty((0, 0))
    tree = Tree(np.empty((0, 3), np.int64), table, table, table, table, np.empty((0, 0, 0)))
    return EnvelopeArrays(table, table, table, tree, line, line, line, L2, 0, False)


@kernel
def bound_envelope(arrays: EnvelopeArrays, low: Floats, high: Floats, out: Floats) -> int:
    """Write a floor under output i to out[2i], and a ceiling to out[2i + 1]. 1 if any row applies."""
    width = len(arrays.weights)
    first, last = (low[width], high[width]) if arrays.grouped else (0.0, 0.0)
    covered = -1.0 < first <= last < arrays.groups and np.ceil(first) <= last
    for face in range(arrays.faces.shape[1]):
        reach = INF
        if covered:
            reach = -INF
            for group in range(math.ceil(first), math.floor(last) + 1):
                row = _best_row(arrays, group, face, low, high, out)
                reach = max(reach, _reach(arrays, row, face, low, high) if row >= 0 else INF)
        out[face] = reach if face & 1 else 0.0 - reach
    return int(covered)


@inlined
def grow_norm(norm: int, total: float, term: float) -> float:
    return total + term * term if norm == L2 else total + term if norm == L1 else max(total, term)


@inlined
def close_norm(norm: int, total: float) -> float:
    return math.sqrt(total) if norm == L2 else total


@routine
def grow_norm_up(norm: int, total: float, term: float) -> float:
    return max(total, term) if norm == LINF else add_up(total, mul_up(term, term) if norm == L2 else term)


@routine
def _reach(arrays: EnvelopeArrays, row: int, face: int, low: Floats, high: Floats) -> float:
    """One row's bound on one face, rounded up."""
    distance = total = 0.0
    for j in range(len(arrays.weights)):
        far = max(add_up(high[j], -arrays.low[row, j]), add_up(arrays.high[row, j], -low[j]))
        total = grow_norm_up(arrays.norm, total, mul_up(far, arrays.weights[j]))
        if j + 1 == len(arrays.gains) or j + 1 == len(arrays.weights):
            distance, total = add_up(distance, sqrt_up(total) if arrays.norm == L2 else total), 0.0
    radius = add_up(mul_up(arrays.gains[face >> 1], distance), arrays.slack[face >> 1])
    return add_up(arrays.faces[row, face], radius)


@routine
def _best_row(arrays: EnvelopeArrays, root: int, face: int, low: Floats, high: Floats, out: Floats) -> int:
    """Branch and bound, the more promising child first. −1 if no row gives a finite bound."""
    links, gain = arrays.tree.links, arrays.gains[face >> 1]
    magnitude = 0.0
    for j in range(len(arrays.weights)):
        magnitude += max(-low[j], high[j]) * arrays.weights[j]
    if gain == 0.0:
        return _least_row(arrays, root, face)
    best, chosen = INF, -1
    bottom = top = arrays.faces.shape[1]
    out[top], out[top + 1] = root, -INF
    while top >= bottom:
        node, promise = int(out[top]), out[top + 1] + _NEAR_TIE * gain * magnitude
        top -= 2
        if not promise < best:
            continue
        if links[node, CHILD] == 0:
            for row in range(links[node, START], links[node, STOP]):
                value = arrays.faces[row, face] + gain * _farthest(arrays, row, low, high)
                if value < best:
                    best, chosen = value, row
            continue
        for child in range(links[node, CHILD], links[node, CHILD] + 2):
            top += 2
            out[top], out[top + 1] = child, _promise(arrays, child, face, low, high)
        if out[top - 1] < out[top + 1]:
            out[top - 2], out[top] = out[top], out[top - 2]
            out[top - 1], out[top + 1] = out[top + 1], out[top - 1]
    return chosen


@inlined
def _least_row(arrays: EnvelopeArrays, node: int, face: int) -> int:
    """With a constant of 0 distance is free, even an infinite one."""
    links, least = arrays.tree.links, arrays.tree.least
    while links[node, CHILD]:
        node = links[node, CHILD] + (least[links[node, CHILD], face] > least[node, face])
    for row in range(links[node, START], links[node, STOP]):
        if arrays.faces[row, face] == least[node, face]:
            return row
    return -1


@inlined
def _farthest(arrays: EnvelopeArrays, row: int, low: Floats, high: Floats) -> float:
    states = actions = 0.0
    for j in range(len(arrays.weights)):
        far = max(high[j] - arrays.low[row, j], arrays.high[row, j] - low[j]) * arrays.weights[j]
        if j < len(arrays.gains):
            states = grow_norm(arrays.norm, states, far)
        else:
            actions = grow_norm(arrays.norm, actions, far)
    return close_norm(arrays.norm, states) + close_norm(arrays.norm, actions)


@inlined
def _promise(arrays: EnvelopeArrays, node: int, face: int, low: Floats, high: Floats) -> float:
    """No row of the node gives less than this, near-ties apart.

    The least residual plus the least distance errs by the node's width, which is too much where the residual
    falls as fast as the distance grows. So also put planes under both: the node's own under the residual, and
    under each norm its tangent at a guess of the best point.
    """
    tree, norm, i = arrays.tree, arrays.norm, face >> 1
    gain, sign = arrays.gains[i], 1.0 if face & 1 else -1.0
    distance, sloped = 0.0, tree.offset[node, face]
    start, stop = 0, len(arrays.gains)
    while start < stop:
        nearest = guess = 0.0
        for j in range(start, stop):
            near = min(max(0.5 * low[j] + 0.5 * high[j], tree.low[node, j]), tree.high[node, j])
            nearest = grow_norm(norm, nearest, max(high[j] - near, near - low[j]) * arrays.weights[j])
            guess = grow_norm(norm, guess, _guess(arrays, node, i, j, sign, low[j], high[j]))
        distance += close_norm(norm, nearest)
        guess, unspent = close_norm(norm, guess), 1.0
        for j in range(start, stop):
            far = _guess(arrays, node, i, j, sign, low[j], high[j])
            share = 1.0 if norm == L1 else 0.0 if guess == 0.0 else far / guess
            if norm == LINF:
                share = unspent if far == guess else 0.0
                unspent -= share
            rate, slope = gain * share * arrays.weights[j], sign * tree.slope[node, i, j]
            point = _downhill(tree, node, j, slope, rate, low[j], high[j])
            sloped += slope * (point - tree.low[node, j]) + rate * max(high[j] - point, point - low[j])
        start, stop = stop, len(arrays.weights)
    flat = tree.least[node, face] + gain * distance
    return (sloped if sloped > flat else flat) + _NEAR_TIE * (abs(tree.least[node, face]) + gain * distance)


@inlined
def _guess(arrays: EnvelopeArrays, node: int, i: int, j: int, sign: float, low: float, high: float) -> float:
    """The distance along j to where the node's best row may be."""
    rate = 0.5 * arrays.gains[i] * arrays.weights[j]
    point = _downhill(arrays.tree, node, j, sign * arrays.tree.slope[node, i, j], rate, low, high)
    return max(high - point, point - low) * arrays.weights[j]


@inlined
def _downhill(tree: Tree, node: int, j: int, slope: float, rate: float, low: float, high: float) -> float:
    """Where in the node slope·x + rate·(the farthest distance from x to [low, high]) is least."""
    point = -INF if slope > rate else INF if slope < -rate else 0.5 * low + 0.5 * high
    return min(max(point, tree.low[node, j]), tree.high[node, j])
