"""Runs the searches with ever more work, tries to prove what they offer, and keeps the best."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from verified_bounds.api.certify import Progress
from verified_bounds.api.result import Result
from verified_bounds.errors import InputError
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.planning.contender import Contender
from verified_bounds.planning.policies.choices import Choices
from verified_bounds.planning.policies.planned_policy import planned_problem
from verified_bounds.planning.policies.rules import Rule
from verified_bounds.planning.searches.candidate import Search
from verified_bounds.planning.searches.moves import Moves
from verified_bounds.planning.searches.sequence_search import SequenceSearch
from verified_bounds.planning.searches.table_search import TableSearch
from verified_bounds.search.budget import Budget
from verified_bounds.search.scheduler.claim_search import ClaimSearch
from verified_bounds.search.scheduler.start_facts import require_a_start

_EARLY_GROWTH, _GROWTH = 3.0, 2.0  # of the work, from round to round
_LEAST_GROWTH = 1.3  # for a last round, cut to fit the time
_PATIENCE = 2  # rounds
_NOTABLE_GAIN = 0.003
_WORTH_A_PROOF = 0.015
_TRIAL_GAP = 0.002
_LEAST_TRIAL_SECONDS = 0.15


class Score(NamedTuple):
    bounded: bool
    value: float

    def clearly_beats(self, other: "Score", margin: float = _NOTABLE_GAIN) -> bool:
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


@dataclass(eq=False)
class _Entrant:
    search: Search
    share: float  # of the time
    growth: float = 1.0
    seconds: float = 0.0  # of counted work
    is_cut: bool = False  # whether a round was made smaller to fit the time limit
    idle: int = 0  # rounds without a notable gain
    stopped: str | None = None


class Rounds:
    """`sign` is 1 for a cautious plan and −1 for an optimistic one."""

    def __init__(self, choices: Choices, sign: int, feedback: bool, budget: Budget) -> None:
        self._choices, self._sign, self._budget = choices, sign, budget
        sequences = SequenceSearch(Moves(choices, budget.watch), sign)
        self._entrants = [_Entrant(sequences, 1.0)]
        if feedback:
            # A sequence is a table too, and where there are too many states for a grid it is the better one.
            seen = [state.name for state in choices.problem.states]
            tables = TableSearch(Moves(choices, budget.watch, anywhere=True), sign, seen)
            self._entrants.append(_Entrant(tables, 4.0))
        self._trials: dict[Rule, _Trial] = {}
        self._latest = sequences.rule
        self._objection: InputError | None = None

    def run(self, progress: Progress | None) -> None:
        while waiting := [entrant for entrant in self._entrants if entrant.stopped is None]:
            entrant = min(waiting, key=lambda entrant: entrant.seconds / entrant.share)
            self._round(entrant)
            if progress is not None:
                progress(self._budget.elapsed(), {"best plan": self._best().proved.value})
            if entrant.stopped == "optimal":
                return

    @property
    def stopped(self) -> str:
        main = self._entrants[-1].stopped
        return main if main == "optimal" else self._budget.watch.reason or main or "time"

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
        bound = result.lower if self._sign > 0 else result.upper
        return bound is not None and Score(True, bound) >= self._best().proved

    def _best(self) -> _Trial:
        return max(self._trials.values(), key=lambda trial: trial.merit, default=_Trial())

    def _round(self, entrant: _Entrant) -> None:
        budget, best = self._budget, self._best()
        began, real_began = budget.watch.work, budget.elapsed()
        hoped = max((trial.hoped for trial in self._trials.values()), default=_NOTHING)
        candidate = entrant.search.advance(entrant.growth)
        self._latest = candidate.rule
        if candidate.rule not in self._trials:
            self._try(candidate.rule, max(_LEAST_TRIAL_SECONDS, (budget.watch.work - began) / 3))
        trial, seconds = self._trials.get(candidate.rule, _Trial()), budget.watch.work - began
        gained = trial.proved.clearly_beats(best.proved) or trial.hoped.clearly_beats(hoped)
        entrant.idle, entrant.seconds = 0 if gained else entrant.idle + 1, entrant.seconds + seconds
        # Only the limit reads real time. A round that it has cut down cannot show that the search has stalled.
        affordable = 0.8 * (budget.limit - budget.elapsed()) / (budget.elapsed() - real_began + 1e-9)
        was_cut, growth = entrant.is_cut, _GROWTH if candidate.thorough else _EARLY_GROWTH
        entrant.growth, entrant.is_cut = min(growth, affordable), was_cut or affordable < growth
        if candidate.optimal and trial.hoped != _NOTHING:
            self._trials, entrant.stopped = {candidate.rule: trial}, "optimal"
        elif candidate.exhausted or len(self._choices) == 1:
            entrant.stopped = "stalled"
        elif candidate.thorough and entrant.idle >= _PATIENCE:
            entrant.stopped = "time" if was_cut else "stalled"
        elif entrant.growth < _LEAST_GROWTH:
            entrant.stopped = "time"

    def _try(self, rule: Rule, seconds: float) -> None:
        contender = Contender(Knowledge(planned_problem(self._choices, rule)), self._budget, _TRIAL_GAP)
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
