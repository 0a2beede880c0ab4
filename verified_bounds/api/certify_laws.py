"""`certify` for a question about the law of the return."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from verified_bounds.advice.law_notes import notes_on_laws, require_enough_runs, require_floors
from verified_bounds.api.result import Result
from verified_bounds.api.sure_bounds import SureBounds
from verified_bounds.api.wrap_up import BY_GRAVITY
from verified_bounds.claims.question import Question
from verified_bounds.claims.scope import SIGNS, Side
from verified_bounds.cluster.connection import Cluster
from verified_bounds.cluster.sample_jobs import sample_spreader
from verified_bounds.errors import InputError
from verified_bounds.proof.certificate.claim import Claim
from verified_bounds.proof.certificate.contents import Certificate
from verified_bounds.proof.certificate.law_claims import Laws
from verified_bounds.proof.certificate.published import published_by
from verified_bounds.search.budget import Budget
from verified_bounds.search.laws.agenda import LawAgenda

_FIRST_SECONDS, _FLOOR_SECONDS = 0.1, 3.0  # for the sure bounds: in any case, and while a floor is wanted
_SURE_SHARE, _SURE_GAP = 0.1, 0.01


class LawJob:
    """It has the methods of an `Agenda` that `certify` calls."""

    def __init__(
        self, saved: Certificate, question: Question, sides: list[Side], is_mean_aside: bool, method: str, gap: float,
        budget: Budget, cluster: Cluster | None,
    ) -> None:  # fmt: skip
        self.knowledge = knowledge = saved.knowledge
        self._question, self._sides, self._budget, problem = question, sides, budget, knowledge.problem
        is_random = problem.laws or problem.noises or not knowledge.is_sure
        if is_random and method not in ("auto", "cells", "tubes"):
            raise InputError(f"--method {method} does not use laws: choose auto, cells or tubes")
        sure_way = ("auto", max(gap, _SURE_GAP)) if is_random else (method, gap)
        self._sure = SureBounds(saved, question.probability, sides, *sure_way, budget, cluster)
        self.set_up_seconds, self.share_seconds = self._sure.set_up_seconds, 0.0
        self._laws: LawAgenda | None = None
        if is_random and (question.mean or question.cvar or (question.probability or 1) < 1):
            spread = sample_spreader(cluster, problem)
            self._laws = LawAgenda(
                knowledge, question, sides, is_mean_aside, method, gap, budget.watch, spread
            )
            require_enough_runs(self._laws, knowledge)
            if saved.laws is not None:
                self._laws.resume(saved.laws.kept_for(Laws(question, sides)).claims)

    def advance(self) -> bool:
        laws, floors = self._laws, self._sure.floors()
        if laws is not None:
            laws.take_floors(floors)
        if self._sure.is_done or self._sure.seconds > self._sure_allowance():
            return laws is not None and laws.advance()
        self._sure.advance(may_fail=laws is not None and not laws.meets_breakdowns)
        return True

    def _sure_allowance(self) -> float:
        if (laws := self._laws) is None:
            return math.inf
        seconds = (_FLOOR_SECONDS if laws.wants_a_floor else _FIRST_SECONDS) + _SURE_SHARE * laws.seconds
        # An expert's likely sets may be all that bounds a state.
        return 10 * seconds if not self.knowledge.is_sure and self.knowledge.confidence == 1 else seconds

    def bounds_so_far(self) -> dict[str, float]:
        searches = self._laws.sides.items() if self._laws else ()
        scores = {side: s.score(s.goals[0]) for side, s in searches if s.goals[0].kind != "chance"}
        return {str(side): SIGNS[side] * score for side, score in (scores or self._sure.floors()).items()}

    def certificate(self) -> Certificate:
        return self._beside(self._sure.claims())

    def _beside(self, sure: tuple[Claim, ...]) -> Certificate:
        if self._question.is_of_every_run:
            headline = replace(sure[0], threshold=self._question.threshold, share=Fraction(0))
            return Certificate(self.knowledge, (headline, *sure[1:]))
        laws = Laws(self._question, self._sides, self._laws.claims() if self._laws else ())
        return Certificate(self.knowledge, sure, laws=laws)

    def result(self, steps: int, notes: Sequence[str]) -> Result:
        sure, laws, halted = self._sure.result(steps), self._laws, self._budget.watch.reason
        certificate = self._beside(sure.proof.claims)
        found = published_by(certificate, self._sure.start_bounds[self._sides[0]])
        result = replace(sure, **found, proof=certificate)
        if laws is not None:
            require_floors(result, laws, halted)
            result.stopped = max(
                (state or halted or "stalled" for state in laws.states()), key=BY_GRAVITY.index
            )
            result.gap, result.upper_gap = (laws.sides[s].left() if s in laws.sides else None for s in SIGNS)
            result.method = list(dict.fromkeys(claim.hints.kind for claim in certificate.law_claims))
            result.notes, result.progress = [], []
        if result.verdict in ("proved", "refuted") and not (self._question.mean or self._question.cvar):
            result.stopped = "settled"
        result.notes += [*notes_on_laws(result, laws), *self._sure.notes, *notes]
        result.seconds = self._budget.elapsed()
        return result
