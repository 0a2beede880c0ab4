"""What a problem wants of its log, which decides how the rows are read."""

from collections.abc import Collection
from typing import NamedTuple

from verified_bounds.model.laws import learned_names
from verified_bounds.model.problem import Measured, Problem
from verified_bounds.model.regimes import learned_entries
from verified_bounds.model.rules.dependencies import settling_order


class Use(NamedTuple):
    beforehand: Collection[str]  # the variables that are settled before anything that is learned is drawn
    has_draws: bool  # a variable is learned from its own column
    is_replayed: bool  # and by episodes, so that the order of rows counts even if none is paired
    needs_next: bool  # otherwise each row stands alone
    kept: Collection[str]  # the columns that go into the log


def use_of(problem: Problem, logged: Collection[str]) -> Use:
    """`logged` lists the variables that `[data] columns` names."""
    measured = [entry for entry in learned_entries(problem) if isinstance(entry, Measured)]
    keys = problem.graph.reads(*(entry.by for entry in measured if entry.by is not None))
    own = learned_names(problem.laws) | keys
    others = {state.name for state in problem.states} - own
    needs_next = not measured or not others.isdisjoint(logged) or bool(problem.noises or problem.lipschitz)
    return Use(
        _beforehand(problem),
        bool(measured),
        any(entry.independent == "episodes" for entry in measured),
        needs_next,
        problem.input_names - (set() if needs_next else others),
    )


def _beforehand(problem: Problem) -> list[str]:
    later = learned_names(problem.laws)
    if not later <= {variable.name for variable in problem.disturbances}:
        return []  # all of a run may depend on its start and its parameters
    for name in settling_order(problem) if later else ():
        if name in problem.policy and not later.isdisjoint(problem.graph.reads(problem.policy[name])):
            later.add(name)
    return [
        name for name in (*(state.name for state in problem.states), *problem.actions) if name not in later
    ]
