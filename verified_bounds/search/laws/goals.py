"""The numbers that a question asks of one side's distribution. Each is better when it is greater."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.proof.laws.facts import Distribution


@dataclass(frozen=True)
class Goal:
    """The mean of the worst `share` of runs, the quantile at it, or minus the chance of less than `threshold`."""

    kind: Literal["mean", "quantile", "chance"]
    share: Fraction = Fraction(1)  # for a chance: the most that settles the question
    threshold: Fraction = Fraction(0)
    is_aside: bool = False

    @property
    def is_whole_mean(self) -> bool:
        return self.kind == "mean" and self.share == 1

    def proved_by(self, distribution: Distribution) -> float:
        if self.kind == "chance":
            return -float(tail.miss) if (tail := distribution.reaching(self.threshold)) else -1.0
        if self.kind == "quantile":
            return float(tail.bound) if (tail := distribution.quantile(self.share)) else -math.inf
        return -math.inf if (mean := distribution.mean_of_worst(self.share)) is None else float(mean)

    def is_settled(self, score: float) -> bool:
        return self.kind == "chance" and -score * (1 + 1e-4) < self.share

    def estimate(self, values: Floats) -> float:
        """Its value for the law of these runs alone."""
        if self.kind == "chance":
            return -float(np.mean(values < float(self.threshold)))
        worst = np.sort(values)[: math.ceil(self.share * len(values))]
        return float(worst[-1] if self.kind == "quantile" else worst.mean())

    def cutoff(self, values: Floats, spare: float = 1.0) -> float:
        """Runs that return more than this do not matter to it, going by these and with `spare` times its share."""
        if self.kind == "chance":
            return float(self.threshold)
        rank = math.ceil(spare * self.share * len(values))
        return float(np.sort(values)[rank - 1]) if rank < len(values) else math.inf
