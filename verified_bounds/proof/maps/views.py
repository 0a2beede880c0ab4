"""A problem's motion without its return, lowered with further passes that read it."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from verified_bounds.claims.lowering.chain import Pass, lower
from verified_bounds.claims.lowering.excursions import Budgeted
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.graph import Graph
from verified_bounds.model.problem import Problem
from verified_bounds.step.system import System


def unpaid(problem: Problem, graph: Graph, **changes: Any) -> Problem:
    """It has the same runs, and so needs no monitor. `graph` is a copy of its own, which may have grown."""
    kept = {entry.name: getattr(problem, entry.name) for entry in fields(Problem)}
    kept.update(graph=graph, reward=graph.constant(0), reward_rate=None, final_reward=None, combine="sum")
    kept.update(endless=False, stored_nodes=(), **changes)
    return Problem(**kept)


def view_of(
    problem: Problem, knowledge: Knowledge, excursions: int | None, ask: Pass, answer: Pass
) -> System:
    """With the sources of `Runs`. `ask` comes before the flow is made, and `answer` once the next states are known."""
    sources = [source for source in knowledge.sources if excursions is not None or source.alpha is None]
    lapses: Sequence[Pass] = [Budgeted(excursions)] if excursions and knowledge.alpha < 1 else []
    return lower(problem, sources, [*lapses, ask], pay=answer)
