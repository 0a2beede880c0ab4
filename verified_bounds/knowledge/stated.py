"""What the log says of the equations and the experts' ranges."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from verified_bounds.knowledge.sources import EQUATIONS, Source
from verified_bounds.knowledge.statistics.binomial import part, refutes, supported_alpha
from verified_bounds.knowledge.statistics.locality import Tails
from verified_bounds.model.figures import counted, interval, rounded_down, rounded_up
from verified_bounds.model.numerals import numeral
from verified_bounds.model.problem import Variable, next_of
from verified_bounds.model.regimes import is_adaptive
from verified_bounds.model.rows import Rows, range_of


@dataclass(frozen=True)
class Support:
    """How a soft expert's ranges fared in the log."""

    source: str
    declared: Fraction
    rows: int
    outside: int
    supported: Fraction  # Clopper–Pearson, at the problem's confidence
    refuted: bool
    tails: Tails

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


def contradiction(rows: Rows, source: Source) -> str | None:
    """A message, if some row provably lies outside ranges that always hold."""
    rows = rows.take(rows.holds(source.when)[0])
    for state, ends in source.ranges.items():
        outside = rows.take(rows.leave({state: ends})[0])
        if len(outside):
            return _describe(outside, len(rows), source, state)
    return None


def _describe(outside: Rows, among: int, source: Source, state: str) -> str:
    (low, _), (_, high) = outside.enclose(source.ranges[state])
    least, most = outside.column(next_of(state))
    name = "[rate]" if source.name == EQUATIONS and state not in outside.problem.jumps else source.name
    below, above = low - least, most - high
    worst = int(np.argmax(np.maximum(below, above)))
    gaps = {"down": below.max(), "up": above.max()}
    moves = [f"{rounded_up(gap, 4)} further {way}" for way, gap in gaps.items() if gap > 0]
    others = "; ".join(outside.where(row) for row in range(min(len(outside), 4)) if row != worst)
    return (
        f"{outside.where(worst)}: {next_of(state)} = {least[worst]:.10g} contradicts {name}, which "
        f"allows only [{low[worst]:.10g}, {high[worst]:.10g}] there. Rows outside it: {len(outside):,} of "
        f"{among:,}{f' (also {others})' if others else ''}. To hold them all, its range must reach "
        f"{' and '.join(moves) or 'a rounding error further'}. Widen it, correct the log, or list bad rows "
        "under `exclude` in [data]."
    )


def support(rows: Rows, source: Source, false_alarm: Fraction) -> Support:
    declared, adaptive = 1 - source.risk, is_adaptive(rows.problem, [source.when])
    surely, possibly = rows.holds(source.when)
    surely &= rows.counted
    left, perhaps_left = rows.take(possibly).leave(source.ranges)
    lost = sum(entry.outside for entry in rows.log.exclusions)
    count, outside = int(surely.sum()) + lost, int(perhaps_left.sum()) + lost
    supported = supported_alpha(count, outside, (1 - rows.problem.confidence) * part(outside + 1, adaptive))
    left &= surely[possibly]
    misses = int(left.sum())
    refuted = refutes(len(left), misses, declared, false_alarm * part(max(misses, 1), adaptive))
    rarity = np.where(left, float(source.risk), 1.0)
    tails = Tails(source.name, rows.take(possibly), rarity, "Narrow its `when`, or widen its ranges there.")
    return Support(source.name, declared, count, min(outside, count), supported, refuted, tails)


def impossible_row(rows: Rows, variable: Variable) -> str | None:
    """A message, if a logged value of a learned variable is one that it cannot take."""
    (low, high), (least, most) = rows.column(variable.name), range_of(rows.problem, variable)
    if len(outside := np.flatnonzero((high < least) | (low > most))):
        return (
            f"the log refutes the range {interval(least, most)} of {variable.name}: "
            f"{counted(len(outside), 'row')} outside it, first {rows.where(outside[0])} with "
            f"{low[outside[0]]:.7g}. Widen the range or, if they are faults, list them under `exclude` in [data]."
        )
    if variable.whole and len(broken := np.flatnonzero(np.ceil(low) > high)):
        return f"{rows.where(broken[0])}: {variable.name} is not whole in this row. Remove it from `integer`."
    return None
