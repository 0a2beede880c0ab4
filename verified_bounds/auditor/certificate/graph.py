"""Facts about the stored formulas. Operands come before their nodes, so each takes one pass and no recursion."""

from collections.abc import Iterable

from ..control import tick
from .records import Finite, Law, Named, Node, Problem

COMPARISONS = ("LT", "LE", "EQ")
TEMPORAL = {"ALWAYS": 1, "EVENTUALLY": 1, "UNTIL": 2}  # so many operands come before the window
KEEP_WHOLE = ("NEG", "ABS", "ADD", "SUB", "MUL", "MOD", "MIN", "MAX")


def below(nodes: list[Node], roots: Iterable[int]) -> list[int]:
    """The roots and all that they are made of, in rising order."""
    found = set(roots)
    stack = list(found)
    while stack:
        tick()
        fresh = set(nodes[stack.pop()].operands) - found
        found |= fresh
        stack += fresh
    return sorted(found)


def reads(problem: Problem, *roots: int | None) -> set[str]:
    """The inputs that these formulas name. An action's formula is not looked into."""
    parts = (problem.nodes[i] for i in below(problem.nodes, [root for root in roots if root is not None]))
    return {node.payload for node in parts if node.op == "INPUT"}


def uses(problem: Problem, op: str, *roots: int) -> bool:
    return any(problem.nodes[i].op == op for i in below(problem.nodes, roots))


def conditions(nodes: list[Node]) -> list[bool]:
    """Whether each node is a condition."""
    found: list[bool] = []
    for op, operands, payload in nodes:
        tick()
        if op == "SELECT":
            found.append(all(found[operand] for operand in operands))
        else:
            found.append(
                op in (*COMPARISONS, *TEMPORAL, "UNDEFINED") or (op == "CONST" and payload in (0, 1))
            )
    return found


def is_whole(nodes: list[Node], root: int, whole_inputs: set[str]) -> bool:
    """Whether a formula is whole by its form, wherever it is defined."""
    found: dict[int, bool] = {}
    for i in below(nodes, [root]):
        tick()
        op, operands, payload = nodes[i]
        if op in ("CONST", "INPUT"):
            found[i] = payload.denominator == 1 if op == "CONST" else payload in whole_inputs
        elif op in (*KEEP_WHOLE, "SELECT") or (op == "POWI" and nodes[operands[1]].payload >= 0):
            found[i] = all(found[operand] for operand in operands)
        else:
            found[i] = op in (*COMPARISONS, "FLOOR", "UNDEFINED")
    return found[root]


def law_formulas(law: Law) -> list[int]:
    if isinstance(law, Named):
        return [end for pair in law.constants.values() for end in pair]
    if isinstance(law, Finite):
        return [end for pair in law.probabilities for end in pair]
    return [end for _, pair in law.percentiles for end in pair] + ([] if law.by is None else [law.by])


def rate_formulas(problem: Problem) -> list[int]:
    ends = [end for pair in problem.rates.values() for end in pair]
    return ends if problem.reward_rate is None else [*ends, problem.reward_rate]


def formulas(problem: Problem) -> list[int]:
    """Every formula that the problem states."""
    roots = [
        problem.reward,
        problem.terminal,
        problem.final_reward,
        *problem.assume,
        *problem.policy.values(),
        *rate_formulas(problem),
    ]
    for variable in problem.states + problem.parameters + problem.disturbances:
        roots += variable.values or (variable.low, variable.high)
    for law in problem.laws.values():
        roots += law_formulas(law)
    for several in *problem.choices.values(), *problem.equations.values():
        roots += several
    for expert in problem.experts:
        roots += [expert.when, *(end for pair in expert.ranges.values() for end in pair)]
    for noise in problem.noises:
        roots += [
            noise.when,
            noise.by,
            *noise.around.values(),
            *(noise.linear.features if noise.linear else ()),
        ]
    if problem.lipschitz:
        roots += problem.lipschitz.around.values()
    return [root for root in roots if root is not None]
