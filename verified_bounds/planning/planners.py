"""For each kind of aim: the searches, and the jury that picks from what they find."""

from verified_bounds.planning.aim import Aim
from verified_bounds.planning.laws.drawn_jury import DrawnJury
from verified_bounds.planning.laws.drawn_runs import DrawnRuns
from verified_bounds.planning.laws.drawn_sequences import DrawnSequenceSearch
from verified_bounds.planning.laws.gallery import Gallery
from verified_bounds.planning.laws.grid_search import GridSearch
from verified_bounds.planning.laws.lottery import by_lot
from verified_bounds.planning.policies.choices import Choices
from verified_bounds.planning.searches.moves import Moves
from verified_bounds.planning.searches.proof_jury import ProofJury
from verified_bounds.planning.searches.rounds import Entrant, Rounds
from verified_bounds.planning.searches.sequence_search import SequenceSearch
from verified_bounds.planning.searches.table_search import TableSearch
from verified_bounds.proof.laws.hints import Setting
from verified_bounds.search.budget import Budget
from verified_bounds.search.laws.goals import Goal

_TABLE_SHARE = 4.0  # of the time, beside 1 for sequences


def worst_case_rounds(choices: Choices, aim: Aim, feedback: bool, budget: Budget) -> Rounds:
    sequences = SequenceSearch(Moves.of(choices, budget.watch), aim.sign)
    entrants = [Entrant(sequences, 1.0)]
    if feedback:
        # A sequence is a table too, and where there are too many states for a grid it is the better one.
        seen = [state.name for state in choices.problem.states]
        tables = TableSearch(Moves.of(choices, budget.watch, anywhere=True), aim.sign, seen)
        entrants.append(Entrant(tables, _TABLE_SHARE))
    return Rounds(entrants, ProofJury(choices, aim, budget, sequences.rule), budget, len(choices) > 1)


def law_rounds(choices: Choices, aim: Aim, goal: Goal, feedback: bool, budget: Budget) -> Rounds:
    setting = Setting(by_lot(choices), aim.sign, budget.watch)
    runs = DrawnRuns(setting, goal)
    gallery = Gallery(runs)
    entrants = [Entrant(DrawnSequenceSearch(runs, gallery), 1.0)]
    if feedback:
        entrants.append(Entrant(GridSearch(setting, runs, gallery, for_tail=False), _TABLE_SHARE))
    if feedback and not goal.is_whole_mean:  # it begins from the table for the mean
        entrants.append(Entrant(GridSearch(setting, runs, gallery, for_tail=True), _TABLE_SHARE))
    jury = DrawnJury(choices, aim, gallery, budget, is_replayed=setting.knowledge.chances.replay is not None)
    return Rounds(entrants, jury, budget, len(choices) > 1)
