"""Bounds a reward that is a sum part by part, so that each part's cells need only cut the few states that it reads."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce
from typing import ClassVar

from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.primitive import FOLDED_BITS, bits
from verified_bounds.arithmetic.rounding import INF, float_down
from verified_bounds.model.fields import Fields, Stored
from verified_bounds.model.stored.problem_data import node_numbers
from verified_bounds.proof.cells.per_step import CellHints
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.start_bounds import StartBounds
from verified_bounds.proof.stored_hints import read_names
from verified_bounds.step.hints import MOST_NAMED, Name

MOST_PARTS = 64


@dataclass(frozen=True, eq=False)
class TermHints:
    kind: ClassVar[str] = "terms"

    terms: tuple[tuple[Name, ...], ...]  # by part. The first part also takes those that are not listed
    cells: tuple[CellHints, ...]

    def prove(self, objective: Objective) -> StartBounds:
        if len(self.cells) != len(self.terms):
            raise ValueError("expected cells for each part")
        parts = parts_of(objective, self.terms)
        return summed(
            objective, [hints.prove(part).bound for hints, part in zip(self.cells, parts, strict=False)]
        )

    def to_data(self) -> Stored:
        stored = [hints.to_data()[1] for hints in self.cells]
        arrays = {f"parts.{i}.{name}": array for i, own in enumerate(stored) for name, array in own.items()}
        return {"parts": [{"terms": list(terms)} for terms in self.terms]}, arrays

    @classmethod
    def from_data(cls, fields: Fields, objective: Objective) -> "TermHints":
        parts = fields.objects("parts", MOST_PARTS)
        fields.require(parts, "parts", "expected at least one")
        terms = tuple(read_names(part, "terms", MOST_NAMED, objective.problem) for part in parts)
        return cls(terms, tuple(CellHints.from_data(part, objective) for part in parts))


def summed(objective: Objective, bounds: Sequence[float]) -> StartBounds:
    total = float_down(sum(map(Fraction, bounds))) if bounds and min(bounds) > -INF else -INF
    return StartBounds.flat(objective.start, total)


def terms_of(objective: Objective) -> dict[Name, Fraction]:
    """The weight of each of the reward's terms. Empty if the return is no plain sum of rewards."""
    problem, graph = objective.problem, objective.problem.graph
    if problem.combine != "sum" or problem.final_reward is not None or problem.reward_rate is not None:
        return {}
    weights: dict[int, Fraction] = defaultdict(Fraction, {problem.reward: Fraction(1)})
    for node in reversed(graph.ancestors([problem.reward])):
        op, operands, _ = graph[node]
        values = [graph.value(operand) for operand in operands]
        match op, values:
            case Op.NEG | Op.ADD | Op.SUB, _:
                factors = {Op.NEG: [-1], Op.ADD: [1, 1], Op.SUB: [1, -1]}[op]
                shares = list(zip(operands, map(Fraction, factors), strict=True))
            case Op.MUL, [Fraction() as factor, _]:
                shares = [(operands[1], factor)]
            case Op.MUL, [_, Fraction() as factor]:
                shares = [(operands[0], factor)]
            case Op.DIV, [_, Fraction() as divisor] if divisor:
                shares = [(operands[0], 1 / divisor)]
            case _:
                continue
        if (weight := weights.pop(node, None)) is not None:
            for operand, factor in shares:
                weights[operand] += weight * factor
                if bits(weights[operand]) > FOLDED_BITS:
                    return {}
    numbers = node_numbers(problem)
    return {numbers[node]: weights[node] for node in sorted(weights, key=numbers.__getitem__)}


def parts_of(objective: Objective, terms: Sequence[Sequence[Name]]) -> list[Objective]:
    """Objectives whose rewards add up to this one's. None, if it has no terms."""
    graph, step, weights = objective.system.graph, objective.step, terms_of(objective)
    owner = {name: part for part, names in reversed(list(enumerate(terms))) for name in names}
    parts = []
    for part in range(len(terms) if weights else 0):
        own = (name for name in weights if owner.get(name, 0) == part)
        weighted = (graph.add(Op.MUL, graph.constant(weights[name]), step.nodes[name]) for name in own)
        reward = reduce(lambda total, term: graph.add(Op.ADD, total, term), weighted, graph.constant(0))
        system = replace(objective.system, reward=reward)
        parts.append(Objective(objective.problem, system, objective.sign, objective.watch, step.hints))
    return parts
