"""What a plan may choose from at each step."""

import itertools
import math
from dataclasses import dataclass, replace

from verified_bounds.errors import InputError
from verified_bounds.knowledge.lipschitz.samples import lipschitz_rows
from verified_bounds.model.language.builders import index
from verified_bounds.model.problem import Problem, Variable

CHOICE = "#choice"
MOST_CHOICES = 10_000
MOST_LOGGED_CHOICES = 256


@dataclass(frozen=True, eq=False)
class Choices:
    """Choice number i sets each action to `values[action][i]`, a constant node."""

    problem: Problem
    values: dict[str, tuple[int, ...]]

    def __len__(self) -> int:
        return len(next(iter(self.values.values())))

    @property
    def number(self) -> Variable:
        """Stands for the choice, in a search."""
        graph = self.problem.graph
        return Variable(CHOICE, graph.constant(0), graph.constant(len(self) - 1), whole=True)

    @property
    def kept(self) -> dict[str, int]:
        """The formulas of the actions that have nothing to choose from."""
        return {action: node for action, node in self.problem.policy.items() if action not in self.values}

    def following(self, policy: dict[str, int]) -> Problem:
        return replace(self.problem, policy=policy | self.kept)

    def numbered_by(self, number: int) -> Problem:
        """The problem whose policy takes the choice with this node's value for its number."""
        graph = self.problem.graph
        return self.following(
            {a: index(graph, nodes, number, whole=True) for a, nodes in self.values.items()}
        )


def choices_of(problem: Problem) -> Choices:
    if not problem.actions:
        raise InputError(
            "there is nothing to plan: the problem has no actions. Add [choices], as in `push = [-1, 0, 1]`, "
            "and use that name in its formulas"
        )
    if actions_are_matched(problem) and not all(action in problem.choices for action in problem.actions):
        names, rows = _logged(problem)
    else:
        names, rows = _listed(problem)
    return Choices(problem, dict(zip(names, zip(*rows, strict=True), strict=True)))


def actions_are_matched(problem: Problem) -> bool:
    """Whether a logged row speaks only of its own action."""
    return problem.lipschitz is not None and problem.lipschitz.discrete_actions


def _listed(problem: Problem) -> tuple[list[str], list[tuple[int, ...]]]:
    if not problem.choices:
        raise InputError(
            "there is nothing to choose from: add a [choices] table that lists values for each action, "
            f"as in `{problem.actions[0]} = [-1, 0, 1]`"
        )
    if (count := math.prod(map(len, problem.choices.values()))) > MOST_CHOICES:
        raise InputError(
            f"[choices]: {count:,} combinations are past the limit of {MOST_CHOICES:,}; list fewer values, "
            "or give some actions a formula in [policy] and no choices"
        )
    return list(problem.choices), list(itertools.product(*problem.choices.values()))


def _logged(problem: Problem) -> tuple[list[str], list[tuple[int, ...]]]:
    """The log's distinct actions, as far as [choices] allows them."""
    log = lipschitz_rows(problem)
    rows = [tuple(map(problem.graph.constant, action)) for action in log.group_actions]
    for place, name in enumerate(log.actions):
        if name in problem.choices:
            rows = [row for row in rows if row[place] in problem.choices[name]]
    if not rows:
        raise InputError(
            "there is nothing to choose from: no logged row takes an action that [choices] allows. "
            "List logged values there, or remove the table"
        )
    if len(rows) > MOST_LOGGED_CHOICES:
        raise InputError(
            f"the log has {len(rows):,} distinct actions, past the limit of {MOST_LOGGED_CHOICES} for planning; "
            "list some in [choices], or remove `discrete_actions` if nearby actions have nearby effects"
        )
    return log.actions, rows
