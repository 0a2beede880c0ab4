"""What each node is at one step: linear in others, or a multiple of a convex function of them."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from flint import arb

from .forms import ONE, ZERO
from .graph import Node
from .ranges import Range, ball

_SIGNS = {"ADD": (ONE, ONE), "SUB": (ONE, -ONE), "NEG": (-ONE,)}


class Linear(NamedTuple):
    terms: Sequence[tuple[int, arb]]  # nodes and their weights
    constant: arb = ZERO


def times(node: int, weight: arb = ONE) -> Linear:
    return Linear([(node, weight)])


def combination(parts: Sequence[tuple[arb, Linear]], constant: arb = ZERO) -> Linear:
    terms = [(node, factor * weight) for factor, part in parts for node, weight in part.terms]
    return Linear(terms, sum((factor * part.constant for factor, part in parts), constant))


class Atom(NamedTuple):
    """factor · shape(arguments)"""

    shape: str
    factor: arb
    arguments: Sequence[Linear]
    exponent: Fraction = Fraction(1)

    def plane(self, given: Sequence[arb]) -> Linear | None:
        """factor·(λ·z − f*(λ)), by Fenchel's inequality, with the multipliers moved into the conjugate's domain."""
        first, a = given[0], self.exponent
        match self.shape:
            case "max":
                slopes, conjugate = [first.max(0).min(1), 1 - first.max(0).min(1)], ZERO
            case "exp":
                slopes, conjugate = [first.max(0)], _x_log_x(first.max(0)) - first.max(0)
            case "logsumexp" if (total := sum(x.max(0) for x in given)) > 0:
                slopes = [x.max(0) / total for x in given]
                conjugate = sum(map(_x_log_x, slopes), ZERO)
            case "neglog" if first < 0:
                slopes, conjugate = [first], -1 - (-first).log()
            case "entropy":
                slopes, conjugate = [first], (first - 1).exp()
            case "cosh":
                slopes, conjugate = [first], first * first.asinh() - (1 + first * first).sqrt()
            case "squares":
                slopes, conjugate = [ONE, *given[1:]], sum((x * x for x in given[1:]), ZERO) / 4
            case "norm":
                length = _raised(sum((_raised(abs(x), a / (a - 1)) for x in given), ZERO), (a - 1) / a)
                slopes, conjugate = [x / length.max(1) for x in given], ZERO
            case "power" | "inverse" | "root" if self.shape != "root" or first < 0:
                slopes = [first.min(0) if self.shape == "inverse" else first]
                conjugate = ball(1 - a if self.shape == "root" else a - 1) * _raised(
                    abs(slopes[0] / ball(a)), a / (a - 1)
                )
            case _:
                return None
        parts = [(self.factor * slope, z) for slope, z in zip(slopes, self.arguments, strict=True)]
        return combination(parts, -self.factor * conjugate)


def _raised(base: arb, exponent: Fraction) -> arb:
    return base if base.is_zero() else base ** ball(exponent)


def _x_log_x(x: arb) -> arb:
    return x if x.is_zero() else x * x.log()


class Stage(NamedTuple):
    """The numbered nodes, whose operands are their children, with what is known of them at one step."""

    nodes: Sequence[Node]
    fixed: dict[int, arb]
    ranges: Sequence[Range]

    def linear(self, node: int) -> Linear | None:
        (op, children, _), fixed = self.nodes[node], self.fixed
        if node in fixed:
            return Linear((), fixed[node])
        if op in _SIGNS:
            return Linear(list(zip(children, _SIGNS[op], strict=True)))
        if op == "INPUT" and len(set(children)) == 1:
            return times(children[0])
        if op in ("MUL", "DIV") and children[1] in fixed:
            return times(children[0], fixed[children[1]] if op == "MUL" else 1 / fixed[children[1]])
        if op == "MUL" and children[0] in fixed:
            return times(children[1], fixed[children[0]])
        if op == "SELECT" and children[0] in fixed and (fixed[children[0]] == 0 or fixed[children[0]] == 1):
            return times(children[1 if fixed[children[0]] == 1 else 2])
        return None

    def terms(self, root: int) -> Linear:
        """The node as a sum of nodes that are not linear, by rising number."""
        weights, waiting, constant, found = {root: ONE}, [-root], ZERO, []
        while waiting:
            node = -heapq.heappop(waiting)
            if (rule := self.linear(node)) is None:
                found.append((node, weights[node]))
                continue
            constant += weights[node] * rule.constant
            for child, weight in rule.terms:
                if child not in weights:
                    heapq.heappush(waiting, -child)
                weights[child] = weights.get(child, ZERO) + weights[node] * weight
        return Linear(found[::-1], constant)

    def atom(self, node: int) -> Atom | None:
        if self.linear(node):
            return self._squares(node)
        op, children, _ = self.nodes[node]
        match op:
            case "ABS":
                return Atom("max", ONE, [times(children[0]), times(children[0], -ONE)])
            case "MAX" | "MIN":
                sign = ONE if op == "MAX" else -ONE
                return Atom("max", sign, [times(child, sign) for child in children])
            case "COSH":
                return Atom("cosh", ONE, [times(children[0])])
            case "LOG":
                parts = self._like_atoms(children[0], "exp", Fraction(1))
                logs = [Linear(z.terms if z else (), weight.log()) for weight, z in parts]
                return Atom("logsumexp", ONE, logs) if parts else Atom("neglog", -ONE, [times(children[0])])
            case "DIV" if children[0] in self.fixed:
                atom = self._power(children[1], Fraction(-1), whole=True)
                return atom and atom._replace(factor=self.fixed[children[0]] * atom.factor)
        if (a := self._exponent(node)) is not None and 0 < a < 1:
            parts = self._like_atoms(children[0], "power", 1 / a)
            roots = [combination([(weight ** ball(a), z or Linear((), ONE))]) for weight, z in parts]
            return Atom("norm", ONE, roots, 1 / a) if parts else Atom("root", -ONE, [times(children[0])], a)
        return self._simple(node)

    def _exponent(self, node: int) -> Fraction | None:
        op, children, _ = self.nodes[node]
        if op in ("POW", "POWI") and self.nodes[children[1]].op == "CONST":
            return self.nodes[children[1]].payload
        return Fraction(1, 2) if op == "SQRT" else None

    def _simple(self, node: int) -> Atom | None:
        """The atoms that a norm or a logsumexp may be made of."""
        op, children, _ = self.nodes[node]
        if op == "EXP":
            return Atom("exp", ONE, [times(children[0])])
        if op == "POW" and self.fixed.get(children[0], ZERO) > 0:
            return Atom("exp", ONE, [times(children[1], self.fixed[children[0]].log())])
        if (a := self._exponent(node)) is not None and not 0 <= a <= 1:
            return self._power(children[0], a, whole=op == "POWI")
        for one, other in (children, children[::-1]) if op == "MUL" else ():
            for (base, weight), (u, own) in itertools.product(
                self._multiple(other), [*self._multiple(one), (one, ONE)]
            ):
                if u == base:
                    return Atom("power", own * weight, [times(u)], Fraction(2))
                if self.nodes[base][:2] == ("LOG", (u,)):
                    return Atom("entropy", own * weight, [times(u)])
        return None

    def _multiple(self, node: int) -> Sequence[tuple[int, arb]]:
        terms, constant = self.terms(node)
        return terms if len(terms) == 1 and constant.is_zero() else []

    def _power(self, base: int, a: Fraction, whole: bool) -> Atom | None:
        shape, even, (low, high) = "power" if a > 1 else "inverse", a % 2 == 0, self.ranges[base]
        if not whole or low >= 0 or (even and a > 1):
            return Atom(shape, ONE, [times(base)], a)
        return (
            Atom(shape, ONE if even else -ONE, [times(base, ONE if a > 1 else -ONE)], a)
            if high <= 0
            else None
        )

    def _like_atoms(self, node: int, shape: str, exponent: Fraction) -> list[tuple[arb, Linear | None]]:
        """The positive weights and the arguments of a sum of such atoms, then its constant. Empty if it is none."""
        (terms, constant), parts = self.terms(node), list[tuple[arb, Linear | None]]()
        for term, weight in terms:
            atom = self._simple(term)
            if (
                atom is None
                or (atom.shape, atom.exponent) != (shape, exponent)
                or not weight * atom.factor > 0
            ):
                return []
            parts.append((weight * atom.factor, atom.arguments[0]))
        return parts if constant.is_zero() else [*parts, (constant, None)] if parts and constant > 0 else []

    def _factors(self, node: int) -> list[Linear]:
        """Both factors, if the node is a product or a square of linear formulas of inputs."""
        op, children, _ = self.nodes[node]
        pair = (
            children
            if op == "MUL"
            else children[:1] * 2
            if op == "POWI" and self._exponent(node) == 2
            else ()
        )
        factors = list(map(self.terms, pair))
        return (
            factors if all(self.nodes[u].op == "INPUT" for factor in factors for u, _ in factor.terms) else []
        )

    def _squares(self, node: int) -> Atom | None:
        """The node as ±(z₀ + z₁² + z₂² + …), if the products among its terms add up to a semidefinite form."""
        (terms, constant), rest = self.terms(node), list[tuple[arb, Linear]]()
        form: dict[tuple[int, int], arb] = defaultdict(arb)
        for term, weight in terms:
            if not (factors := self._factors(term)):
                rest.append((weight, times(term)))
                continue
            left, right = factors
            for (u, a), (v, b) in itertools.product(left.terms, right.terms):
                form[u, v] += weight * a * b / 2
                form[v, u] += weight * a * b / 2
            rest += [(weight * right.constant, left), (weight * left.constant, Linear(right.terms))]
        inputs = sorted({u for u, _ in form})
        for sign in (ONE, -ONE) if inputs else ():
            if squares := _cholesky(inputs, [[sign * form[u, v] for v in inputs] for u in inputs]):
                return Atom("squares", sign, [combination([(sign, combination(rest, constant))]), *squares])
        return None


def _cholesky(inputs: Sequence[int], rows: list[list[arb]]) -> list[Linear] | None:
    """One linear formula for each input, whose squares add up to the quadratic form."""
    squares = []
    for i, row in enumerate(rows):
        if all(entry.is_zero() for entry in row[i:]):
            squares.append(Linear(()))
            continue
        if not row[i] > 0:
            return None
        squares.append(
            Linear([(u, entry / row[i].sqrt()) for u, entry in zip(inputs[i:], row[i:], strict=True)])
        )
        for j in range(i + 1, len(rows)):
            rows[j][j:] = [
                own - row[j] / row[i] * entry for own, entry in zip(rows[j][j:], row[j:], strict=True)
            ]
    return squares
