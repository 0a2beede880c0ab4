"""The problem with its choice drawn by lot, so that one random system holds the steps of all policies."""

from dataclasses import replace
from fractions import Fraction

from verified_bounds.claims.lowering.variables import index_of
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.laws import Finite
from verified_bounds.planning.policies.choices import CHOICE, Choices

LOT = index_of(CHOICE)  # the first of the system's disturbances, and of a step's draws


def by_lot(choices: Choices) -> Knowledge:
    graph, count = choices.problem.graph, len(choices)
    problem, chance = choices.numbered_by(graph.variable(CHOICE)), graph.constant(Fraction(1, count))
    lot = replace(choices.number, values=tuple(map(graph.constant, range(count))))
    drawn = replace(
        problem,
        disturbances=(lot, *problem.disturbances),
        laws={CHOICE: Finite(((chance, chance),) * count), **problem.laws},
    )
    return Knowledge(drawn)
