"""The bounds on every run, beside a question about laws. They are the floors that a mean needs."""

from fractions import Fraction

from verified_bounds.api.result import Result
from verified_bounds.api.wrap_up import wrap_up
from verified_bounds.claims.question import Question
from verified_bounds.claims.scope import SIGNS, Runs, Side
from verified_bounds.cluster.connection import Cluster
from verified_bounds.errors import InputError
from verified_bounds.model.rows import is_endless
from verified_bounds.proof.certificate.claim import Claim
from verified_bounds.proof.certificate.contents import Certificate, may_go_with_laws
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.tubes.propagation import plain_tube
from verified_bounds.search.budget import Budget
from verified_bounds.search.scheduler.agenda import Agenda
from verified_bounds.search.scheduler.methods import strategies_for


class SureBounds:
    """One tube for each side, and the usual search if all ranges have ends."""

    def __init__(
        self, saved: Certificate, probability: Fraction | None, sides: list[Side], method: str, gap: float,
        budget: Budget, cluster: Cluster | None,
    ) -> None:  # fmt: skip
        self._knowledge, self._budget = (knowledge := saved.knowledge), budget
        self.start_bounds, self._plain, tube = {}, list[Claim](), plain_tube(16, 4)
        for side in sides:
            objective = Objective.of(Runs(side), knowledge, budget.watch)
            bounds = self.start_bounds[side] = tube.prove(objective)
            self._plain.append(Claim(Runs(side), (tube,)).established_by(objective, bounds))
        self._agenda: Agenda | None = None
        if not is_endless(knowledge.problem):
            # Stated odds cost no confidence, so their likely sets may serve a probability too.
            is_stated = knowledge.confidence == 1
            each = 1 - (1 - probability) / len(sides) if probability and is_stated else Fraction(1)
            claims = tuple(claim for claim in saved.claims if may_go_with_laws([claim], knowledge))
            self._agenda = Agenda(
                Certificate(knowledge, claims), Question(probability=each), sides, 0, strategies_for(method, None),
                gap, budget, cluster, is_sure_only=not is_stated,
            )  # fmt: skip
        self.set_up_seconds = 0.0 if self._agenda is None else self._agenda.set_up_seconds
        self.seconds, self.is_done, self.notes = 0.0, self._agenda is None, list[str]()

    def advance(self, may_fail: bool) -> None:
        """With `may_fail`, a run that breaks down only ends this search: it may have no probability to speak of."""
        began = self._budget.watch.work
        try:
            self.is_done = self._agenda is None or not self._agenda.advance()
        except InputError as error:
            if not may_fail:
                raise
            self._agenda, self.is_done, self.notes = None, True, [f"No sure bound: {error}"]
        self.seconds += self._budget.watch.work - began

    def floors(self) -> dict[Side, float]:
        searched = [search.claim for search in self._agenda.searches_of(None)] if self._agenda else []
        best = self._best_of(searched)
        return {c.scope.side: float(SIGNS[c.scope.side] * c.bound) for c in best if c.bound is not None}

    def claims(self) -> tuple[Claim, ...]:
        return self._best_of(list(self._agenda.certificate().claims) if self._agenda else [])

    def result(self, steps: int) -> Result:
        """Its certificate is final, but its numbers are yet to be published."""
        if self._agenda is None:
            return Result(
                stopped="stalled", method=["tubes"], notes=[], progress=[], seconds=0.0,
                side_bounds=self.start_bounds, proof=Certificate(self._knowledge, tuple(self._plain)),
            )  # fmt: skip
        result = wrap_up(self._agenda, self._budget, steps, [])
        result.proof = Certificate(self._knowledge, self._best_of(list(result.proof.claims)))
        return result

    def _best_of(self, searched: list[Claim]) -> tuple[Claim, ...]:
        claims = {claim.scope: claim for claim in searched}
        for plain in self._plain:
            found = claims.setdefault(plain.scope, plain).bound
            if plain.bound is not None and (
                found is None or SIGNS[plain.scope.side] * (plain.bound - found) > 0
            ):
                claims[plain.scope] = plain
        return tuple(claims.values())
