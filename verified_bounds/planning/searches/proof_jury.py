"""Picks the policy with the best bound on all runs, by a short proof of each."""

import math
from typing import NamedTuple

from verified_bounds.errors import InputError
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.planning.aim import Aim
from verified_bounds.planning.contender import Contender
from verified_bounds.planning.policies.choices import Choices
from verified_bounds.planning.policies.planned_policy import planned_problem
from verified_bounds.planning.policies.rules import Rule
from verified_bounds.planning.searches.candidate import NOTABLE_GAIN, WORTH_A_PROOF, Candidate, Verdict
from verified_bounds.search.budget import Budget
from verified_bounds.search.scheduler.claim_search import ClaimSearch
from verified_bounds.search.scheduler.start_facts import require_a_start

_PROOF_MARGIN = 3  # a full proof has both sides, and so takes longer than a trial
_TRIAL_GAP = 0.002
_LEAST_TRIAL_SECONDS = 0.15


class Score(NamedTuple):
    bounded: bool
    value: float

    def clearly_beats(self, other: "Score", margin: float = NOTABLE_GAIN) -> bool:
        return self._replace(value=self.value - margin * min(abs(self.value), 1e300)) > other


_NOTHING = Score(False, -math.inf)


class _Trial(NamedTuple):
    """What a short proof showed of a policy, and what a long one might."""

    proved: Score = _NOTHING
    hoped: Score = _NOTHING
    seconds: float = 0.0

    @property
    def merit(self) -> tuple[Score, Score]:
        return self.proved, self.hoped


class ProofJury:
    """`first` is the policy to fall back on."""

    def __init__(self, choices: Choices, aim: Aim, budget: Budget, first: Rule) -> None:
        self._choices, self._aim, self._sign, self._budget = choices, aim, aim.sign, budget
        self._trials: dict[Rule, _Trial] = {}
        self._latest, self.is_decided = first, False
        self._objection: InputError | None = None

    def hear(self, candidate: Candidate, seconds: float) -> bool:
        best, self._latest = self._best(), candidate.rule
        hoped = max((trial.hoped for trial in self._trials.values()), default=_NOTHING)
        if candidate.rule not in self._trials:
            self._try(candidate.rule, max(_LEAST_TRIAL_SECONDS, seconds / 3))
        trial = self._trials.get(candidate.rule, _Trial())
        if candidate.optimal and trial.hoped != _NOTHING:
            self._trials, self.is_decided = {candidate.rule: trial}, True
        return trial.proved.clearly_beats(best.proved) or trial.hoped.clearly_beats(hoped)

    @property
    def best_value(self) -> float:
        return self._best().proved.value

    def verdict(self, deadline: float) -> Verdict:
        """Raises if all policies reach an undefined formula or a contradiction."""
        trials, best = self._trials, self._best()
        if not trials and self._objection is not None:
            raise InputError(f"every plan that was tried fails: {self._objection}")
        winner = max(trials, key=lambda rule: trials[rule].merit, default=self._latest)
        verdict = Verdict(
            winner, _PROOF_MARGIN * (best.seconds + 0.2), self._budget.watch.reason == "interrupted"
        )
        rule = max(trials, key=lambda rule: trials[rule].hoped, default=None)
        if rule is None or not trials[rule].hoped.clearly_beats(best.hoped, WORTH_A_PROOF):
            return verdict
        return verdict._replace(hopeful=rule, to_beat=best.proved.value if best.proved.bounded else -math.inf)

    def _best(self) -> _Trial:
        return max(self._trials.values(), key=lambda trial: trial.merit, default=_Trial())

    def _try(self, rule: Rule, seconds: float) -> None:
        knowledge = Knowledge(planned_problem(self._choices, rule))
        contender = Contender(knowledge, self._budget, _TRIAL_GAP, self._aim.question)
        claim_search, to_beat = contender.lower if self._sign > 0 else contender.upper, self._best().proved
        try:
            while claim_search.stopped is None and claim_search.seconds < seconds:
                claim_search.advance()
                require_a_start(claim_search)
                self._trials[rule] = self._trial(claim_search)
                if self._sign > 0 and _NOTHING < self._trials[rule].hoped < to_beat:
                    break
        except InputError as error:
            self._trials.pop(rule, None)
            self._objection = error

    def _trial(self, claim_search: ClaimSearch) -> _Trial:
        """An optimist goes by the best run, to which the upper bound falls: a loose proof is no merit."""
        bound, run = claim_search.start_bounds.bound, claim_search.finder.best
        if run is None or (bound == -math.inf and claim_search.finder.broken):
            return _Trial(Score(bound > -math.inf, bound), seconds=claim_search.seconds)
        seen = self._sign * run.total
        proved = Score(True, bound if self._sign > 0 else seen) if bound > -math.inf else Score(False, seen)
        return _Trial(proved, Score(True, seen), claim_search.seconds)
