"""Ends on the fraction of each box of starts that `assume` allows."""

import math
from collections.abc import Iterator

import numpy as np

from ..certificate.records import Node
from ..control import tick
from ..numbers.forms import Form, subtract
from ..numbers.ranges import TINY, UNIT, Range, where
from ..step.step import enclosure
from ..step.system import System

SLOPES = 10  # at most so many enter F, which has a term for each subset of them


class Allowed:
    def __init__(self, system: System, smooth: np.ndarray) -> None:
        """`smooth` marks the sides that have a width and are not whole."""
        nodes = system.problem.nodes
        self.smooth = smooth
        self.conditions = [
            enclosure(system, [condition, *_compared(nodes, condition)])
            for condition in _taken_apart(nodes, system.problem.assume)
        ]

    def __call__(self, boxes: Range) -> Range:
        excluded, high = Range.of(0), np.ones(boxes.low.shape[1])
        for enclose in self.conditions:
            tick()
            (truth, *sides), undefined = enclose(boxes)
            holds = Range((truth.low > 0) & ~undefined, (truth.high > 0) | undefined)
            doubt = np.flatnonzero((holds.low < holds.high) & ~undefined)
            if sides and len(doubt):
                margin = subtract(sides[1].take(doubt), sides[0].take(doubt))
                better = positive_part(margin, boxes[:, doubt], self.smooth)
                holds.low[doubt], holds.high[doubt] = better.low, better.high
            excluded, high = excluded + (1 - holds), np.minimum(high, holds.high)
        return Range(np.maximum((1 - excluded).low, 0.0), high)


def _is_constant(node: Node, value: int) -> bool:
    return node.op == "CONST" and node.payload == value


def _taken_apart(nodes: list[Node], conditions: tuple[int, ...]) -> Iterator[int]:
    stack, seen = list(conditions), set()
    while stack:
        tick()
        if (condition := stack.pop()) not in seen:
            seen.add(condition)
            op, operands, _ = nodes[condition]
            if op == "SELECT" and _is_constant(nodes[operands[2]], 0):
                stack += operands[:2]
            else:
                yield condition


def _compared(nodes: list[Node], condition: int) -> tuple[int, ...]:
    """Nodes a and b, if the condition holds where b - a is positive and fails where that is negative."""
    op, operands, _ = nodes[condition]
    order = 1
    while op == "SELECT" and _is_constant(nodes[operands[1]], 0) and _is_constant(nodes[operands[2]], 1):
        (op, operands, _), order = nodes[operands[0]], -order
    return operands[::order] if op in ("LT", "LE") else ()


def positive_part(margin: Form, boxes: Range, smooth: np.ndarray) -> Range:
    """Ends on the fraction of each box where the margin is positive. Symbol i is side i, as `Range.ball` scales it."""
    middle, radius = boxes.ball()
    sizes = abs(margin.slopes[: len(smooth)])
    usable = smooth[:, None] & (boxes.low < boxes.high) & np.isfinite(sizes)
    # Symbol i stays within `drift` of 2u - 1, where u is uniform on [0, 1].
    first, last = ((Range.of(end) - middle) / radius for end in (boxes.low, boxes.high))
    drift = np.where(usable, np.maximum((first + 1).magnitude(), (last - 1).magnitude()), 1.0)
    rest = Range.of(margin.error)
    for term in *(Range.of(sizes) * drift).high, *abs(margin.slopes[len(smooth) :]):
        rest += term
    ranked = -np.sort(-np.where(usable, sizes, 0.0), axis=0)
    counts = _useful_slopes(ranked, rest.high)
    found = Range(np.zeros(len(counts)), np.ones(len(counts)))
    for k in np.unique(counts[(counts > 0) & np.isfinite(margin.centre + rest.high)]):
        these = np.flatnonzero((counts == k) & np.isfinite(margin.centre + rest.high))
        # The margin is s - Σ wᵢuᵢ with wᵢ = 2|aᵢ|, if each uᵢ is reflected to suit its slope's sign.
        s = margin.centre[these] + Range(-rest.high[these], rest.high[these])
        for i, size in enumerate(ranked[:, these]):
            s += Range(size if i < k else -size, size)
        # F is the same if s and w are scaled alike. A power of two does that exactly, and averts overflow.
        scale = np.ldexp(1.0, np.frexp(ranked[0, these])[1])
        widths, s = ranked[:k, these] / scale * 2, s / scale
        found.low[these], found.high[these] = uniform_sum(s.low, widths).low, uniform_sum(s.high, widths).high
    return found


def _useful_slopes(ranked: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """A choice of k. A slope that is left out widens s, and a small one that is kept makes F's terms cancel."""
    total = ranked.sum(axis=0)
    kept = ranked[:SLOPES]
    cancelling = 100 * UNIT * np.cumprod(total / kept / np.arange(1, len(kept) + 1)[:, None], axis=0)
    loss = (total - np.cumsum(kept, axis=0) + rest) / total + cancelling
    loss[np.isnan(loss) | (kept < 2.0**-40 * kept[0])] = np.inf
    best = loss.min(axis=0)
    usable = (best < np.inf) & (total > 1e-200) & (total < 1e200)
    return np.where(usable, 1 + (loss <= 1.01 * best).argmax(axis=0), 0)


def uniform_sum(s: np.ndarray, widths: np.ndarray) -> Range:
    """F(s): the probability that Σ wᵢuᵢ ≤ s. There is a row for each wᵢ, and they lie between 2⁻⁴¹ and 2."""
    k = len(widths)
    whole = sum(map(Range.of, widths), Range.of(0))
    left, sign = np.clip(s, 0.0, whole.high)[None], np.ones(1)
    volume = Range.of(math.factorial(k))
    for width in widths:
        left, sign = np.concatenate([left, left - width]), np.concatenate([sign, -sign])
        volume *= width
    # Each s - Σ wᵢ is at most Σ wᵢ in size, and was rounded k times; the pad rounds once more.
    pad = (k + 2) * UNIT * whole.high
    bases = np.maximum([left - pad, left + pad], 0.0)
    terms = bases.copy()
    for _ in range(k - 1):
        tick()
        terms *= bases
    # Each of these sums of positive terms has a relative error below that of k + 2ᵏ roundings.
    error = (k + 2**k) * 2 * UNIT
    even, odd = (
        Range(*terms[:, sign == side].sum(axis=1)) * Range(1 - error, 1 + error) + Range(-TINY, TINY)
        for side in (1, -1)
    )
    found = ((even - odd) / volume).cut(Range(0.0, 1.0))
    return where(s <= 0, Range.of(0), where(s >= whole.high, Range.of(1), found))
