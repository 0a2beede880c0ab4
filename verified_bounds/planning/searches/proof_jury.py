"""Picks the policy with the best bound on all runs, by a short proof of each."""

import math
from typing import NamedTuple

from verified_bounds.api.result import Result
from verified_bounds.errors import InputError
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.planning.aim import Aim
from verified_bounds.planning.contender import Contender
from verified_bounds.planning.policies.choices import Choices
from verified_bounds.planning.policies.planned_policy import planned_problem
from verified_bounds.planning.policies.rules import Rule
from verified_bounds.planning.searches.candidate import NOTABLE_GAIN, Candidate
from verified_bounds.search.budget import Budget
from verified_bounds.search.scheduler.claim_search import ClaimSearch
from verified_bounds.search.scheduler.start_facts import require_a_start

_WORTH_A_PROOF = 0.015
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

    @property
    def proof_seconds(self) -> float:
        return self._best().seconds

    def winner(self) -> Rule:
        """The policy with the best bound so far. Raises if all reach an undefined formula or a contradiction."""
        if not self._trials and self._objection is not None:
            raise InputError(f"every plan that was tried fails: {self._objection}")
        return max(self._trials, key=lambda rule: self._trials[rule].merit, default=self._latest)

    def hopeful(self) -> Rule | None:
        """Another policy, if its runs promise a bound well above what the winner's do."""
        rule = max(self._trials, key=lambda rule: self._trials[rule].hoped, default=None)
        if rule is None or not self._trials[rule].hoped.clearly_beats(self._best().hoped, _WORTH_A_PROOF):
            return None
        return rule

    def is_beaten_by(self, result: Result) -> bool:
        bound = self._aim.bound_in(result)
        return bound is not None and Score(True, bound) >= self._best().proved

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
