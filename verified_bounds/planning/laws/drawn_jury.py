"""Picks the policy with the best mean, quantile or CVaR: by its drawn runs and, against an adversary, short proofs."""

import math
from dataclasses import replace

from verified_bounds.api.certify import certify
from verified_bounds.api.result import Result
from verified_bounds.errors import InputError
from verified_bounds.planning.aim import Aim
from verified_bounds.planning.laws.drawn_runs import Outing
from verified_bounds.planning.laws.gallery import Gallery
from verified_bounds.planning.laws.tables import rule_of
from verified_bounds.planning.policies.choices import Choices
from verified_bounds.planning.policies.planned_policy import planned_problem
from verified_bounds.planning.searches.candidate import NOTABLE_GAIN, WORTH_A_PROOF, Candidate, Verdict
from verified_bounds.search.budget import Budget, patiently

_TRIALS_SHARE, _TRIAL_GAP = 0.35, 0.005  # the share is of the time that the search leaves
_HURRIED_SECONDS = 2.0


class DrawnJury:
    """No trial sees the draws or the episodes of a published proof. At most two such proofs are made, and only of
    our own draws: each is of one side, and so spends half of the risk that it states."""

    def __init__(
        self, choices: Choices, aim: Aim, gallery: Gallery, budget: Budget, is_replayed: bool
    ) -> None:
        self._choices, self._aim, self._gallery, self._budget = choices, aim, gallery, budget
        self._is_replayed, self._heard, self.is_decided = is_replayed, -math.inf, False

    @property
    def best_value(self) -> float:
        return self._gallery.best.value

    def hear(self, candidate: Candidate, seconds: float) -> bool:
        before, self._heard, self.is_decided = self._heard, self.best_value, candidate.optimal
        if candidate.gained is not None:
            return candidate.gained
        return self._heard - before > NOTABLE_GAIN * self._gallery.scale

    def verdict(self, deadline: float) -> Verdict:
        gallery, budget = self._gallery, self._budget
        finalists = [gallery.latest] if self.is_decided else gallery.finalists()
        likeliest = max(finalists, key=lambda outing: outing.score)
        # The episodes to choose on are too few for a proof; and an optimist has no use for a loose one.
        if (
            len(finalists) == 1
            or self._is_replayed
            or self._aim.sign < 0
            or budget.watch.reason == "interrupted"
        ):
            return Verdict(rule_of(likeliest.tables), _HURRIED_SECONDS, budget.watch.reason == "interrupted")
        seconds = _TRIALS_SHARE * max(deadline - budget.elapsed(), 0.1) / len(finalists)
        winner, best, unfinished = finalists[0], -math.inf, list[Outing]()
        for outing in finalists:
            # No proof passes the runs against a simple adversary.
            if outing.value <= best or (trial := self._trial(outing, seconds)) is None:
                continue
            if (bound := self._aim.bound_in(trial)) is not None and bound > best:
                winner, best = outing, bound
            if trial.stopped == "interrupted":
                return Verdict(rule_of(winner.tables), _HURRIED_SECONDS, is_hurried=True)
            unfinished += [outing] * trial.is_cut_short
        hopeful = max(unfinished, key=lambda outing: outing.score, default=winner)
        verdict = Verdict(rule_of(winner.tables), seconds, is_hurried=False)
        if hopeful.value - winner.value <= WORTH_A_PROOF * gallery.scale:
            return verdict
        return verdict._replace(hopeful=rule_of(hopeful.tables), to_beat=best)

    def _trial(self, outing: Outing, seconds: float) -> Result | None:
        problem, question = planned_problem(self._choices, rule_of(outing.tables)), self._aim.question
        try:
            with patiently():
                # A proof's draws come from a hash of the problem, with its name.
                return certify(
                    replace(problem, name=f"{problem.name}/trial"), gap=_TRIAL_GAP, time_limit=seconds,
                    side=self._aim.side, probability=question.probability, mean=question.mean, cvar=question.cvar,
                )  # fmt: skip
        except InputError:
            return None
