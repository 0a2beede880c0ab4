"""One policy's part in a comparison: two bounds that can be refined, and what limits them."""

import math
from dataclasses import dataclass
from fractions import Fraction

from verified_bounds.cluster.connection import Cluster
from verified_bounds.cluster.tube_jobs import tube_spreader
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.planning.contender import Contender
from verified_bounds.planning.laws.bracket import BracketEnd
from verified_bounds.proof.certificate.claim import shown
from verified_bounds.search.budget import Budget
from verified_bounds.search.laws.goals import Goal
from verified_bounds.search.scheduler.claim_search import ClaimSearch
from verified_bounds.search.scheduler.start_facts import require_a_start


@dataclass
class Standing:
    """One policy's bounds, only as tight as the ranking needed, and the returns of the runs found."""

    name: str
    lower: float | None
    upper: float | None
    worst: float | None
    best: float | None
    probability: float
    confidence: float
    assumptions: list[str]


class RunsRival:
    """Its worst case lies between `lower` and `worst_at_most`."""

    def __init__(self, name: str, contender: Contender, cluster: Cluster | None) -> None:
        self.name, self.contender = name, contender
        self.below, self.above = contender.lower, contender.upper
        self.probability, self.confidence = contender.probability, contender.confidence
        spread = tube_spreader(cluster, contender.knowledge.problem)
        for claim_search in (self.below, self.above):
            spread(claim_search.scope, claim_search.objective)

    @property
    def lower(self) -> Fraction | float:
        return -math.inf if self.below.claim.bound is None else self.below.claim.bound

    @property
    def upper(self) -> Fraction | float:
        return math.inf if self.above.claim.bound is None else self.above.claim.bound

    @property
    def worst_at_most(self) -> float:
        return self.below.at_most(self.below.witnesses.best())

    @property
    def worst(self) -> float:
        """The least return seen, proved or not. No lower bound can rise past it."""
        return math.inf if self.below.finder.best is None else self.below.finder.best.total

    @property
    def best(self) -> float:
        return -math.inf if self.above.finder.best is None else -self.above.finder.best.total

    def standing(self) -> Standing:
        require_a_start(self.below)
        lower, upper = self.below.claim.bound, self.above.claim.bound
        return Standing(
            self.name,
            lower=None if lower is None else shown(lower),
            upper=None if upper is None else shown(upper, -1),
            worst=_found(self.below),
            best=_found(self.above),
            probability=shown(self.probability),
            confidence=shown(self.confidence),
            assumptions=self.contender.knowledge.assumptions,
        )


class LawRival:
    """Its mean, CVaR or quantile lies between `lower` and `upper`, whatever the adversary does."""

    probability, worst_at_most = Fraction(1), math.inf

    def __init__(
        self, name: str, knowledge: Knowledge, goal: Goal, gap: float, budget: Budget, cluster: Cluster | None
    ) -> None:
        self.name, self.knowledge, self._goal = name, knowledge, goal
        self.below = BracketEnd(knowledge, goal, "lower", gap, budget, cluster)
        self.above = BracketEnd(knowledge, goal, "upper", gap, budget, cluster)
        self.confidence = Fraction(1)  # of the whole comparison, once that has ended
        self.notes: list[str] = []

    @property
    def lower(self) -> Fraction | float:
        return -math.inf if self.below.bound is None else self.below.bound

    @property
    def upper(self) -> Fraction | float:
        return math.inf if self.above.bound is None else self.above.bound

    # Neither bound can pass the other.
    worst, best = upper, lower

    def standing(self) -> Standing:
        result, lower, upper = self.below.job.result(1, []), self.below.bound, self.above.bound
        self.notes = result.notes
        return Standing(
            self.name,
            lower=None if lower is None else shown(lower),
            upper=None if upper is None else shown(upper, -1),
            worst=None,
            best=None,
            probability=shown(1 - self._goal.share) if self._goal.kind == "quantile" else 1.0,
            confidence=shown(self.confidence),
            assumptions=list(dict.fromkeys([*result.assumptions, *self.above.job.certificate().assumptions])),
        )


def _found(claim_search: ClaimSearch) -> float | None:
    """The return of the search's run: over the real numbers, where a replay could tell."""
    run = claim_search.witnesses.best() or claim_search.finder.best
    return None if run is None else claim_search.objective.sign * run.total + 0.0
