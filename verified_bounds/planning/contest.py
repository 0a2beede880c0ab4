"""Runs the searches with ever more work, tries to prove what they offer, and keeps the best."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from verified_bounds.errors import InputError
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.planning.choices import Choices
from verified_bounds.planning.contender import Contender
from verified_bounds.planning.moves import Moves
from verified_bounds.planning.offer import Search
from verified_bounds.planning.planned_policy import planned_problem
from verified_bounds.planning.rules import Rule
from verified_bounds.planning.sequence_search import SequenceSearch
from verified_bounds.planning.table_search import TableSearch
from verified_bounds.search.budget import Budget
from verified_bounds.search.certify import Progress
from verified_bounds.search.pursuit import Pursuit

_GROWTH = 3.0
_LEAST_GROWTH = 1.3  # for a last round, cut to fit the time
_PATIENCE = 2  # rounds
_NOTABLE_GAIN = 0.003
_TRIAL_GAP = 0.002
_LEAST_TRIAL_SECONDS = 0.15


class Score(NamedTuple):
    bounded: bool
    value: float

    def clearly_beats(self, other: "Score") -> bool:
        return self._replace(value=self.value - _NOTABLE_GAIN * min(abs(self.value), 1e300)) > other


_NOTHING = Score(False, -math.inf)


@dataclass(eq=False)
class _Entrant:
    search: Search
    share: float  # of the time
    growth: float = 1.0
    seconds: float = 0.0
    score: Score = _NOTHING
    idle: int = 0  # rounds without a notable gain
    stopped: str | None = None


class Contest:
    """`sign` is 1 for a cautious plan and −1 for an optimistic one."""

    def __init__(self, choices: Choices, sign: int, feedback: bool, budget: Budget) -> None:
        self._choices, self._sign, self._budget = choices, sign, budget
        self._entrants = [_Entrant(SequenceSearch(Moves(choices, budget.watch), sign), 1.0)]
        if feedback:
            # A sequence is a table too, and where there are too many states for a grid it is the better one.
            seen = [state.name for state in choices.problem.states]
            self._entrants.insert(
                0, _Entrant(TableSearch(Moves(choices, budget.watch, True), sign, seen), 4.0)
            )
        self._rule: Rule = 0
        self._score: Score | None = None
        self._scores: dict[Rule, Score] = {}
        self._objection: InputError | None = None
        self.proof_seconds = 0.0  # spent on the best policy so far

    def run(self, progress: Progress | None) -> None:
        while waiting := [entrant for entrant in self._entrants if entrant.stopped is None]:
            entrant = min(waiting, key=lambda entrant: entrant.seconds / entrant.share)
            self._round(entrant)
            if progress is not None and self._score is not None:
                progress(self._budget.elapsed(), {"best plan": self._score.value})
            if entrant.stopped == "optimal":
                return

    @property
    def stopped(self) -> str:
        main = self._entrants[0].stopped
        return main if main == "optimal" else self._budget.watch.reason or main or "time"

    def winner(self) -> Rule:
        """Raises if every policy that was tried reaches an undefined formula or a contradiction."""
        if self._score is None and self._objection is not None:
            raise InputError(f"found no plan that avoids this: {self._objection}")
        return self._rule

    def _round(self, entrant: _Entrant) -> None:
        budget = self._budget
        began = budget.elapsed()
        offer = entrant.search.advance(entrant.growth)
        if self._score is None:
            self._rule = offer.rule
        if offer.rule not in self._scores:
            self._try(offer.rule, max(_LEAST_TRIAL_SECONDS, (budget.elapsed() - began) / 2))
        score, seconds = self._scores[offer.rule], budget.elapsed() - began
        gained = score.clearly_beats(entrant.score) and (entrant is self._entrants[0] or score == self._score)
        entrant.idle = 0 if gained else entrant.idle + 1
        entrant.score, entrant.seconds = max(entrant.score, score), entrant.seconds + seconds
        entrant.growth = min(_GROWTH, 0.8 * (budget.limit - budget.elapsed()) / (seconds + 1e-9))
        if offer.optimal and score != _NOTHING:
            self._rule, entrant.stopped = offer.rule, "optimal"
        elif offer.exhausted or len(self._choices) == 1 or (offer.thorough and entrant.idle >= _PATIENCE):
            entrant.stopped = "stalled"
        elif entrant.growth < _LEAST_GROWTH:
            entrant.stopped = "time"

    def _try(self, rule: Rule, seconds: float) -> None:
        contender = Contender(Knowledge(planned_problem(self._choices, rule)), self._budget, _TRIAL_GAP)
        pursuit = contender.lower if self._sign > 0 else contender.upper
        self._scores[rule] = _NOTHING
        try:
            while pursuit.stopped is None and pursuit.seconds < seconds and not self._has_lost(pursuit):
                pursuit.advance()
        except InputError as error:
            self._objection = error
            return
        score = self._scores[rule] = self._score_of(pursuit)
        if self._score is None or score >= self._score:
            self._rule, self._score, self.proof_seconds = rule, score, pursuit.seconds

    def _has_lost(self, pursuit: Pursuit) -> bool:
        run = pursuit.finder.best
        return self._sign > 0 and run is not None and Score(True, run.total) < (self._score or _NOTHING)

    def _score_of(self, pursuit: Pursuit) -> Score:
        """An optimist goes by the best run, to which the upper bound falls: a loose proof is no merit."""
        bound, run = pursuit.landscape.bound, pursuit.finder.best
        if bound > -math.inf and self._sign > 0:
            return Score(True, bound)
        if run is None or (bound == -math.inf and pursuit.finder.broken):
            return _NOTHING
        return Score(bound > -math.inf, self._sign * run.total)
