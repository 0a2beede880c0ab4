"""One problem's bounds, refined a round at a time for as long as a decision needs it."""

from fractions import Fraction
from functools import cached_property

from verified_bounds.claims.question import Question
from verified_bounds.claims.scope import Runs, Side
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.proof.objective import Objective
from verified_bounds.search.budget import Budget
from verified_bounds.search.scheduler.agenda import excursions_for
from verified_bounds.search.scheduler.claim_search import ClaimSearch
from verified_bounds.search.scheduler.methods import strategies_for


class Contender:
    """Its bounds are on the runs that `certify`'s headline speaks of."""

    def __init__(self, knowledge: Knowledge, budget: Budget, gap: float, question: Question) -> None:
        self.knowledge, self._budget, self._gap = knowledge, budget, gap
        self.excursions = excursions_for(knowledge, question, 0)

    @cached_property
    def lower(self) -> ClaimSearch:
        return self._claim_search("lower")

    @cached_property
    def upper(self) -> ClaimSearch:
        return self._claim_search("upper")

    @cached_property
    def probability(self) -> Fraction:
        return self.knowledge.probability(self.excursions)

    @property
    def confidence(self) -> Fraction:
        return Fraction(1) if self.excursions is None else self.knowledge.confidence

    def _claim_search(self, side: Side) -> ClaimSearch:
        scope = Runs(side, self.excursions)
        objective = Objective.of(scope, self.knowledge, self._budget.watch)
        return ClaimSearch(scope, objective, strategies_for("auto", None), self._budget, self._gap)
