"""A requirement as a tree whose negations have gone down to its atoms, and the rules for it. Times are in steps."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import count
from typing import NamedTuple

from .fields import require
from .graph import TEMPORAL, below, formulas, reads
from .records import Node, Problem

SWAPPED = {"MIN": "MAX", "MAX": "MIN"}
ZERO, ONE = Node("CONST", (), 0), Node("CONST", (), 1)


class Atom(NamedTuple):
    node: int
    holds: bool  # false for the condition's negation


@dataclass(frozen=True, eq=False)
class Junction:
    join: str  # "MIN" for `and`, "MAX" for `or`
    parts: tuple["Part", ...]


@dataclass(frozen=True, eq=False)
class Operator:
    join: str  # "MIN" for `always` and `release`, "MAX" for `eventually` and `until`
    body: "Part"
    guard: "Part | None"
    a: Fraction
    b: Fraction | None
    reach: Fraction  # the lookahead of its operands

    @property
    def paid(self) -> bool:
        """Whether, as a conjunct, it gives a value at each step."""
        return self.join == "MIN" and self.guard is None and not self.futures

    @property
    def futures(self) -> list["Operator"]:
        """The operators inside it whose windows have no end, inner ones first."""
        return [x for x in operators(self)[:-1] if x.b is None]

    @property
    def grid(self) -> int:
        return math.lcm(*(end.denominator for x in operators(self) for end in (x.a, x.b or x.a)))


Part = Atom | Junction | Operator


def operators(part: Part | None) -> list[Operator]:
    """Each after those in its body, and then those in its guard."""
    if isinstance(part, Junction):
        return [x for each in part.parts for x in operators(each)]
    return [*operators(part.body), *operators(part.guard), part] if isinstance(part, Operator) else []


def lookahead(part: Part | None) -> Fraction:
    if isinstance(part, Junction):
        return max(map(lookahead, part.parts))
    if isinstance(part, Operator):
        return part.reach + (part.a if part.b is None else part.b)
    return Fraction(0)


def cases(nodes: list[Node], select: Atom) -> list[list[Atom]]:
    """A `SELECT` as an `or` of `and`s, or its negation as an `and` of `or`s."""
    (condition, *sides), holds, found = nodes[select.node].operands, select.holds, []
    for side, other, test in zip(sides, sides[::-1], (holds, not holds), strict=True):
        if nodes[side] == ONE:
            found.append([Atom(condition, test)])
        elif nodes[side] != ZERO:
            found.append([Atom(condition, test)] * (nodes[other] != ONE) + [Atom(side, holds)])
    return found or [[Atom(sides[0], holds)]]


def conjuncts(problem: Problem) -> list[Part]:
    """Of a problem with a requirement. Each is made of outermost operators, and holds no atom outside them."""
    nodes, temporal, parts = problem.nodes, _temporal(problem), count(1)

    def joined(join: str, several: list[Part]) -> Part:
        return several[0] if len(several) == 1 else Junction(join, tuple(several))

    def tree(x: Atom, depth: int) -> Part:
        while x.node in temporal and nodes[x.node].op == "SELECT" and list(map(len, cases(nodes, x))) == [1]:
            x = cases(nodes, x)[0][0]  # a `not` is no part
        require(next(parts) <= 1000 and depth <= 100, "the requirement has too many parts, or is too deep")
        if x.node not in temporal:
            return x
        op, operands, _ = nodes[x.node]
        join = "MAX" if (op != "ALWAYS") == x.holds else "MIN"
        if op == "SELECT":
            each = [[tree(part, depth + 1) for part in case] for case in cases(nodes, x)]
            return joined(join, [joined(SWAPPED[join], case) for case in each])
        inside = [tree(Atom(node, x.holds), depth + 1) for node in operands[: TEMPORAL[op]]]
        ends = [nodes[end].payload / (problem.period or 1) for end in operands[TEMPORAL[op] :]]
        require(0 <= ends[0] <= ends[-1], "a window must rise from 0")
        guard, b = inside[0] if op == "UNTIL" else None, ends[1] if ends[1:] else None
        return Operator(join, inside[-1], guard, ends[0], b, max(map(lookahead, inside)))

    def outermost(x: Part) -> Part:
        if isinstance(x, Junction):
            return Junction(x.join, tuple(map(outermost, x.parts)))
        if isinstance(x, Atom):
            return Operator("MIN", x, None, Fraction(0), Fraction(0), Fraction(0))
        most = problem.horizon - problem.endless
        require(lookahead(x) <= most, f"the requirement cannot look more than {most:,} steps ahead")
        require(problem.rates or x.grid == 1, "without rates, a window's ends must be whole steps")
        simple = x.guard is None and isinstance(x.body, Atom)
        fits = (simple or x.grid <= 64) and x.grid * x.reach <= 500 and len(x.futures) <= 4
        require(fits, "the windows of the requirement are too fine, too long or too many")
        return x if x.b is not None or problem.endless else replace(x, b=problem.horizon - x.reach)

    def taken_apart(x: Part) -> Iterator[Part]:
        if isinstance(x, Junction) and x.join == "MIN":
            yield from (conjunct for part in x.parts for conjunct in taken_apart(part))
        else:
            bounded = all(each.b is not None for each in operators(x))
            fits = not problem.endless or bounded or (isinstance(x, Operator) and x.paid)
            require(fits, "in an endless problem, only an outermost `always` can lack an end")
            yield x

    return list(taken_apart(outermost(tree(Atom(nodes[problem.reward].operands[0], True), 0))))


def _temporal(problem: Problem) -> set[int]:
    """The nodes that hold a temporal operator or a `MARGIN`, each of which must be in its place."""
    nodes, found = problem.nodes, set[int]()
    for i in below(nodes, formulas(problem)):
        op, operands, _ = nodes[i]
        if op in TEMPORAL:
            require(
                all(nodes[end].op == "CONST" for end in operands[TEMPORAL[op] :]), "a window must be constant"
            )
        if op in (*TEMPORAL, "MARGIN") or found.intersection(operands):
            fits = op in (*TEMPORAL, "SELECT", "MARGIN") and all(nodes[x].op != "MARGIN" for x in operands)
            require(fits, f"node {i} cannot read a requirement")
            found.add(i)
    stated = [root for root in formulas(problem) if root in found]
    require(
        stated == [problem.reward] * problem.has_requirement, "only a requirement can speak of a whole run"
    )
    return found


def require_requirement(problem: Problem) -> None:
    if not problem.has_requirement:
        _temporal(problem)
        return
    read = reads(problem, problem.reward)
    require(read and not any("." in name for name in read), "a requirement reads some input, and no outcome")
    plain = (problem.combine, problem.discount, problem.final_reward, problem.reward_rate)
    require(plain == ("min", 1, None, None), "a requirement needs the return `min`, and pays nothing else")
    conjuncts(problem)
