"""What one `[[noise]]` entry learns from the log."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from verified_bounds.errors import InputError
from verified_bounds.knowledge.sources import Source
from verified_bounds.knowledge.statistics.locality import Tails
from verified_bounds.model.figures import counted
from verified_bounds.model.problem import Measured, Noise
from verified_bounds.model.rows import Ends, Rows

_MOST_SHOWN = 3


@dataclass(frozen=True)
class Regime:
    """Rows that share one law of noise."""

    name: str
    count: int  # of steps or of episodes, whichever is independent
    needed: int
    box: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # empty with too few rows
    rank: int = 0  # each face of the box is this many rows in from the extreme
    settled: Mapping[str, float] = field(default_factory=dict)  # roughly its widths, given endless data
    outside: int = 0  # further samples, which were excluded by their outcome


@dataclass(frozen=True)
class Learned:
    noise: Noise
    alpha: Fraction
    risk: Fraction  # each regime's share of δ
    regimes: Mapping[tuple[int, ...], Regime]  # by the values of `keys`
    keys: tuple[int, ...] = ()
    source: Source | None = None  # None if no regime has rows enough
    objection: str | None = None  # why the log shows that the entry's premises are false
    adaptive: bool = False  # whether the noise may have decided the regimes' counts
    tails: Tails | None = None

    @property
    def unit(self) -> str:
        return "episode" if self.noise.independent == "episodes" else "row"

    def shortfalls(self) -> list[str]:
        """A sentence for each of the first few regimes that have too few rows for a box."""
        short = [regime for regime in self.regimes.values() if not regime.box]
        sentences = [self._shortfall(regime) for regime in short[:_MOST_SHOWN]]
        if rest := short[_MOST_SHOWN:]:
            sentences.append(f"{name_of(self.noise)} has too few in {counted(len(rest), 'more regime')}")
        return sentences

    def _shortfall(self, regime: Regime) -> str:
        sentence = f"{regime.name} has {counted(regime.count, self.unit)} and needs {regime.needed:,}"
        if not regime.outside:
            return sentence
        lost = f"{counted(regime.outside, self.unit)} excluded by outcome"
        cause = f"{sentence}, to make up for {lost}" if regime.needed else f"{regime.name} has {lost}"
        return f"{cause} (keep those, or add a sure [[expert]] range that shows them impossible)"


def name_of(noise: Noise) -> str:
    return noise.name if isinstance(noise, Measured) else f'the noise "{noise.name}"'


def enclose_finitely(rows: Rows, nodes: list[int], noise: Noise) -> list[Ends]:
    found = rows.enclose(nodes)
    for low, high in found:
        if len(unbounded := np.flatnonzero(~(np.isfinite(low) & np.isfinite(high)))):
            raise InputError(
                f"{rows.where(unbounded[0])}: a formula of {name_of(noise)} has no finite value in this row. "
                "Narrow its `when`, or list the row under `exclude` in [data]."
            )
    return found
