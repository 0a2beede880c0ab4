"""What the log says of the equations and the experts' ranges."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from verified_bounds.arithmetic.ops import Op
from verified_bounds.knowledge.binomial import refutes, supported_alpha
from verified_bounds.knowledge.rows import Rows
from verified_bounds.knowledge.sources import Source
from verified_bounds.knowledge.wording import counted, rounded_down, rounded_up
from verified_bounds.model.functions import any_of
from verified_bounds.model.numerals import numeral
from verified_bounds.model.problem import next_of

# A log that obeys an equation exactly ties with it in every row, and exact arithmetic is slow. A tie left
# open counts neither against a source nor for it.
_MOST_TIES = 2000


@dataclass(frozen=True)
class Support:
    """How a soft expert's ranges fared in the log."""

    source: str
    declared: Fraction
    rows: int
    outside: int
    supported: Fraction  # Clopper–Pearson, at the problem's confidence
    refuted: bool

    def sentence(self) -> str:
        return (
            f"{self.outside:,} of {counted(self.rows, 'logged step')} leave the ranges of {self.source}, "
            f"which supports alpha = {rounded_down(self.supported, 6)}; it declares {numeral(self.declared)}."
        )

    def objection(self) -> str:
        return (
            f"the log refutes an `alpha`: {self.sentence()} Lower its `alpha` to what the log supports, "
            "or widen its ranges."
        )


def _leaves(rows: Rows, low: int, high: int, state: str) -> int:
    graph = rows.problem.graph
    reached = graph.variable(next_of(state))
    return any_of(graph, [graph.add(Op.LT, reached, low), graph.add(Op.LT, high, reached)])


def contradiction(rows: Rows, source: Source) -> str | None:
    """A message, if some row provably lies outside ranges that always hold."""
    rows = rows.take(rows.holds(source.when)[0])
    for state, (low, high) in source.ranges.items():
        outside = rows.take(rows.holds(_leaves(rows, low, high, state), _MOST_TIES)[0])
        if len(outside):
            return _describe(outside, len(rows), source, state)
    return None


def _describe(outside: Rows, among: int, source: Source, state: str) -> str:
    (low, _), (_, high) = outside.enclose(source.ranges[state])
    least, most = outside.column(next_of(state))
    below, above = low - least, most - high
    worst = int(np.argmax(np.maximum(below, above)))
    gaps = {"down": below.max(), "up": above.max()}
    moves = [f"{rounded_up(gap, 4)} further {way}" for way, gap in gaps.items() if gap > 0]
    others = "; ".join(outside.where(row) for row in range(min(len(outside), 4)) if row != worst)
    return (
        f"{outside.where(worst)}: {next_of(state)} = {least[worst]:.10g} contradicts {source.name}, which "
        f"allows only [{low[worst]:.10g}, {high[worst]:.10g}] there. Rows outside it: {len(outside):,} of "
        f"{among:,}{f' (also {others})' if others else ''}. To hold them all, its range must reach "
        f"{' and '.join(moves) or 'a rounding error further'}. Widen it, correct the log, or list bad rows "
        "under `exclude` in [data]."
    )


def support(rows: Rows, source: Source, false_alarm: Fraction) -> Support:
    graph, declared = rows.problem.graph, 1 - source.risk
    surely, possibly = rows.holds(source.when)
    leaves = any_of(graph, [_leaves(rows, *ends, state) for state, ends in source.ranges.items()])
    left, perhaps_left = rows.take(possibly).holds(leaves, _MOST_TIES)
    count, outside = int(surely.sum()), int(perhaps_left.sum())
    supported = supported_alpha(count, outside, 1 - rows.problem.confidence)
    refuted = refutes(len(left), int((left & surely[possibly]).sum()), declared, false_alarm)
    return Support(source.name, declared, count, min(outside, count), supported, refuted)
