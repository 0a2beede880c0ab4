"""For each kind of aim: the searches, their jury, and how the winner gets its proof."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import replace

from verified_bounds.api.certify import certify
from verified_bounds.api.result import Result
from verified_bounds.errors import InputError
from verified_bounds.planning.aim import Aim
from verified_bounds.planning.laws.drawn_runs import DrawnRuns, Outing
from verified_bounds.planning.laws.drawn_sequences import DrawnSequenceSearch
from verified_bounds.planning.laws.gallery import Gallery
from verified_bounds.planning.laws.grid_search import GridSearch
from verified_bounds.planning.laws.lottery import by_lot
from verified_bounds.planning.laws.tables import rule_of
from verified_bounds.planning.policies.choices import Choices
from verified_bounds.planning.policies.planned_policy import planned_problem
from verified_bounds.planning.policies.rules import Rule
from verified_bounds.planning.searches.moves import Moves
from verified_bounds.planning.searches.proof_jury import ProofJury
from verified_bounds.planning.searches.rounds import Entrant, Rounds
from verified_bounds.planning.searches.sequence_search import SequenceSearch
from verified_bounds.planning.searches.table_search import TableSearch
from verified_bounds.proof.laws.hints import Setting
from verified_bounds.search.budget import Budget, patiently
from verified_bounds.search.laws.goals import Goal

Prove = Callable[[Rule, float], Result]  # for publication, until a deadline

_PROOF_MARGIN = 3  # a full proof has both sides, and so takes longer than a trial
_TABLE_SHARE = 4.0  # of the time, beside 1 for sequences
_TRIALS_SHARE, _TRIAL_GAP = 0.4, 0.003  # the share is of the time that the search leaves
_HURRIED_SECONDS = 2.0


class WorstCasePlanner:
    def __init__(self, choices: Choices, aim: Aim, feedback: bool, budget: Budget) -> None:
        sequences = SequenceSearch(Moves.of(choices, budget.watch), aim.sign)
        entrants = [Entrant(sequences, 1.0)]
        if feedback:
            # A sequence is a table too, and where there are too many states for a grid it is the better one.
            seen = [state.name for state in choices.problem.states]
            tables = TableSearch(Moves.of(choices, budget.watch, anywhere=True), aim.sign, seen)
            entrants.append(Entrant(tables, _TABLE_SHARE))
        self._jury, self._budget = ProofJury(choices, aim, budget, sequences.rule), budget
        self.rounds = Rounds(entrants, self._jury, budget, len(choices) > 1)

    def finish(self, prove: Prove, deadline: float) -> Result:
        """A policy with better runs than the best so far may lack only a longer proof. It gets the first chance."""
        jury, budget = self._jury, self._budget
        needed = _PROOF_MARGIN * (jury.proof_seconds + 0.2)
        hurried, hopeful = budget.watch.reason == "interrupted", jury.hopeful()
        if hopeful is not None and not hurried and deadline - budget.elapsed() > 2 * needed:
            with contextlib.suppress(InputError):
                result = prove(hopeful, deadline - needed)
                if jury.is_beaten_by(result):
                    return result
                hurried = result.stopped == "interrupted"
        return _proved(prove, jury.winner(), deadline, budget.elapsed() + needed if hurried else None)


class LawPlanner:
    """Only the winner is proved for publication: the best of several sampled proofs would overstate its confidence."""

    def __init__(self, choices: Choices, aim: Aim, goal: Goal, feedback: bool, budget: Budget) -> None:
        self._choices, self._aim, self._budget = choices, aim, budget
        setting = Setting(by_lot(choices), aim.sign, budget.watch)
        runs = DrawnRuns(setting, goal)
        self._gallery, self._is_replayed = Gallery(runs), setting.knowledge.chances.replay is not None
        entrants = [Entrant(DrawnSequenceSearch(runs, self._gallery), 1.0)]
        # The best table for the mean is where the search for a tail begins.
        for for_tail in [False, True][: feedback * (2 - goal.is_whole_mean)]:
            entrants.append(Entrant(GridSearch(setting, runs, self._gallery, for_tail), _TABLE_SHARE))
        self.rounds = Rounds(entrants, self._gallery, budget, len(choices) > 1)

    def finish(self, prove: Prove, deadline: float) -> Result:
        budget, finalists = self._budget, self._gallery.finalists()
        hurried = budget.watch.reason == "interrupted"
        if self._is_replayed or hurried:  # the episodes to choose on are too few for a proof
            finalists = [max(finalists, key=lambda outing: outing.score)]
        winner, best = finalists[0], -math.inf
        seconds = _TRIALS_SHARE * max(deadline - budget.elapsed(), 0.1) / len(finalists)
        for outing in finalists if len(finalists) > 1 else ():
            # No proof passes the runs against a simple adversary, unless it is an optimist's.
            if not hurried and (outing.value > best or self._aim.sign < 0):
                bound, hurried = self._trial(outing, seconds)
                winner, best = (outing, bound) if bound > best else (winner, best)
        return _proved(
            prove, rule_of(winner.tables), deadline, budget.elapsed() + _HURRIED_SECONDS if hurried else None
        )

    def _trial(self, outing: Outing, seconds: float) -> tuple[float, bool]:
        """The bound, and whether its proof was interrupted. Another name gives other draws than the last proof's."""
        problem, question = planned_problem(self._choices, rule_of(outing.tables)), self._aim.question
        try:
            with patiently():
                result = certify(
                    replace(problem, name=f"{problem.name}/trial"), gap=_TRIAL_GAP, time_limit=seconds,
                    side=self._aim.side, probability=question.probability, mean=question.mean, cvar=question.cvar,
                )  # fmt: skip
        except InputError:
            return -math.inf, False
        bound = self._aim.bound_in(result)
        if bound is not None and self._aim.sign < 0 and result.is_cut_short:
            bound = outing.value  # a loose proof is no merit
        return -math.inf if bound is None else bound, result.stopped == "interrupted"


def _proved(prove: Prove, rule: Rule, deadline: float, hurried_deadline: float | None) -> Result:
    result = prove(rule, deadline if hurried_deadline is None else min(deadline, hurried_deadline))
    if hurried_deadline is not None and result.stopped == "time":
        result.stopped = "interrupted"
    return result
