"""What each node is at one step: linear in others, a convex or concave atom, or only a range."""

import heapq
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from flint import arb

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.evaluation.exact import NoValue, Point
from verified_bounds.model.problem import STEP
from verified_bounds.proof.regions.closed_loop import ClosedLoop
from verified_bounds.proof.regions.shapes import Real, real

_ONE, _ZERO = arb(1), arb(0)
_SIGNS = {Op.ADD: (_ONE, _ONE), Op.SUB: (_ONE, -_ONE), Op.NEG: (-_ONE,)}


class Linear(NamedTuple):
    terms: Sequence[tuple[int, Real]]  # nodes and their weights
    constant: Real = _ZERO


class Atom(NamedTuple):
    """factor · shape(arguments), for one of the convex functions in `shapes`."""

    shape: str
    factor: Real
    arguments: Sequence[Linear]
    exponent: Fraction = Fraction(1)


class Between(NamedTuple):
    low: int
    high: int


class Carried(NamedTuple):
    """A state or a parameter."""

    name: str


Rule = Linear | Atom | Between | Carried | None


def _times(node: int, weight: Real = _ONE) -> Linear:
    return Linear([(node, weight)])


class Stage:
    """`low` and `high` are the nodes' ranges at the step. Stages may share `linear` if nothing reads the step."""

    def __init__(
        self, loop: ClosedLoop, step: int, low: Floats, high: Floats, linear: dict[int, Linear | None]
    ) -> None:
        self.loop, self.step, self.low, self.high = loop, step, low, high
        self._point, self._linear = Point(loop.graph, {STEP: step}), linear
        self._rules: dict[int, Rule] = {}

    def rule(self, node: int) -> Rule:
        if node not in self._rules:
            self._rules[node] = self.linear(node) or self._other(node)
        return self._rules[node]

    def linear(self, node: int) -> Linear | None:
        if node not in self._linear:
            self._linear[node] = self._as_linear(node)
        return self._linear[node]

    def terms(self, root: int) -> Linear:
        """The node as a sum of nodes that are not linear."""
        weights, waiting, constant, found = {root: _ONE}, [-root], _ZERO, []
        while waiting:
            node = -heapq.heappop(waiting)
            if (rule := self.linear(node)) is None:
                found.append((node, weights[node]))
                continue
            constant += weights[node] * rule.constant
            for child, weight in rule.terms:
                if child not in weights:
                    heapq.heappush(waiting, -child)
                weights[child] = weights.get(child, _ZERO) + weights[node] * weight
        return Linear(found[::-1], constant)

    def _op(self, node: int) -> Op:
        return self.loop.graph[self.loop.nodes[node]].op

    def _value(self, node: int) -> Real | None:
        if not self.loop.fixed[node]:
            return None
        try:
            low, high = self._point.enclose(self.loop.closed[node])
        except NoValue:
            return arb("nan")
        return real(low) if low == high else real(low).union(real(high))

    def _as_linear(self, node: int) -> Linear | None:
        op, children, fixed = self._op(node), self.loop.children[node], self.loop.fixed
        if fixed[node]:
            return Linear((), self._value(node))
        if op in _SIGNS:
            return Linear(list(zip(children, _SIGNS[op], strict=True)))
        if op is Op.INPUT and len(set(children)) == 1:
            return _times(children[0])
        if op in (Op.MUL, Op.DIV) and (right := self._value(children[1])) is not None:
            return _times(children[0], right if op is Op.MUL else 1 / right)
        if op in (Op.MUL, Op.SELECT) and (left := self._value(children[0])) is not None:
            if op is Op.MUL:
                return _times(children[1], left)
            return (
                _times(children[2 if left.is_zero() else 1]) if left.is_exact() and left.is_finite() else None
            )
        return None

    def _other(self, node: int) -> Rule:
        op, _, name = self.loop.graph[self.loop.nodes[node]]
        children = self.loop.children[node]
        match op:
            case Op.INPUT:
                return (
                    Between(*children) if children else Carried(name) if name in self.loop.carried else None
                )
            case Op.ABS:
                return Atom("max", _ONE, [_times(children[0]), _times(children[0], -_ONE)])
            case Op.MAX | Op.MIN:
                sign = _ONE if op is Op.MAX else -_ONE
                return Atom("max", sign, [_times(child, sign) for child in children])
            case Op.COSH:
                return Atom("cosh", _ONE, [_times(children[0])])
            case Op.LOG:
                return self._logsumexp(children[0]) or Atom("neglog", -_ONE, [_times(children[0])])
            case Op.DIV if (top := self._value(children[0])) is not None:
                atom = self._power(children[1], Fraction(-1), whole=True)
                return atom._replace(factor=top * atom.factor) if atom and (top > 0 or top < 0) else None
        if (exponent := self._exponent(node)) is not None and 0 < exponent < 1:
            return self._norm(children[0], exponent) or Atom("root", -_ONE, [_times(children[0])], exponent)
        return self._simple(node)

    def _exponent(self, node: int) -> Fraction | None:
        op, operands, _ = self.loop.graph[self.loop.nodes[node]]
        if op is Op.SQRT:
            return Fraction(1, 2)
        return self.loop.graph.value(operands[1]) if op in (Op.POW, Op.POWI) else None

    def _simple(self, node: int) -> Atom | None:
        """The atoms that a norm or a logsumexp may be made of."""
        op, children = self._op(node), self.loop.children[node]
        if op is Op.EXP:
            return Atom("exp", _ONE, [_times(children[0])])
        if op is Op.POW and (base := self._value(children[0])) is not None and base > 0:
            return Atom("exp", _ONE, [_times(children[1], base.log())])
        if (exponent := self._exponent(node)) is not None and not 0 <= exponent <= 1:
            return self._power(children[0], exponent, whole=op is Op.POWI)
        return self._product(*children) if op is Op.MUL else None

    def _power(self, base: int, exponent: Fraction, whole: bool) -> Atom | None:
        shape, even = "power" if exponent > 1 else "inverse", exponent % 2 == 0
        if not whole or self.low[base] >= 0 or (even and exponent > 1):
            return Atom(shape, _ONE, [_times(base)], exponent)
        if self.high[base] <= 0:
            return Atom(
                shape, _ONE if even else -_ONE, [_times(base, _ONE if exponent > 1 else -_ONE)], exponent
            )
        return None

    def _product(self, left: int, right: int) -> Atom | None:
        for one, other in ((left, right), (right, left)):
            if (scaled := self._multiple(other)) is None:
                continue
            base, weight = scaled
            for u, own in filter(None, [self._multiple(one), (one, _ONE)]):
                if u == base:
                    return Atom("power", own * weight, [_times(u)], Fraction(2))
                if self._op(base) is Op.LOG and self.loop.children[base] == (u,):
                    return Atom("entropy", own * weight, [_times(u)])
        return None

    def _multiple(self, node: int) -> tuple[int, Real] | None:
        terms, constant = self.terms(node)
        return terms[0] if len(terms) == 1 and constant.is_zero() else None

    def _parts(self, node: int, shape: str, exponent: Fraction) -> list[tuple[Real, Linear | None]]:
        """The positive weights and the arguments of a sum of like atoms, then its constant. Empty if it is none."""
        terms, constant = self.terms(node)
        parts: list[tuple[Real, Linear | None]] = []
        for term, weight in terms:
            atom = self._simple(term)
            if (
                atom is None
                or (atom.shape, atom.exponent) != (shape, exponent)
                or not weight * atom.factor > 0
            ):
                return []
            parts.append((weight * atom.factor, atom.arguments[0]))
        if constant.is_zero():
            return parts
        return [*parts, (constant, None)] if parts and constant > 0 else []

    def _logsumexp(self, node: int) -> Atom | None:
        arguments = [
            Linear(() if inner is None else inner.terms, weight.log())
            for weight, inner in self._parts(node, "exp", Fraction(1))
        ]
        return Atom("logsumexp", _ONE, arguments) if arguments else None

    def _norm(self, node: int, root: Fraction) -> Atom | None:
        arguments = []
        for weight, inner in self._parts(node, "power", 1 / root):
            size = weight ** real(root)
            arguments.append(
                Linear((), size) if inner is None else Linear([(u, w * size) for u, w in inner.terms])
            )
        return Atom("norm", _ONE, arguments, 1 / root) if arguments else None


def stages_of(loop: ClosedLoop, steps: Sequence[int], low: Floats, high: Floats) -> list[Stage]:
    """Given a box of the system's states for each step."""
    ranges = loop.ranges(steps, low, high)
    shared: dict[int, Linear | None] = {}
    return [
        Stage(loop, step, ranges.low[:, i], ranges.high[:, i], {} if loop.reads_step else shared)
        for i, step in enumerate(steps)
    ]
