"""Nodes that are φ·f(z), for a convex f and arguments z that are linear in other nodes."""

from typing import NamedTuple

from flint import arb, fmpq

from ..control import tick
from .numbered import CONSTANT, At, Linear
from .reals import ONE, ZERO, Real, raised, real, short

TWO = fmpq(2)


class Atom(NamedTuple):
    factor: Real  # φ
    function: str
    arguments: list[Linear]
    exponent: Real = None  # a, or the q of a norm


def scaled(linear: Linear, weight: Real) -> Linear:
    return {node: weight * entry for node, entry in linear.items()}


def atom(at: At, node: int) -> Atom | None:
    op, x, _ = at.nodes[node]
    match op:
        case "ABS":
            return Atom(ONE, "max", [{x[0]: ONE}, {x[0]: -ONE}])
        case "MAX" | "MIN":
            sign = ONE if op == "MAX" else -ONE
            return Atom(sign, "max", [{x[0]: sign}, {x[1]: sign}])
        case "COSH":
            return Atom(ONE, "cosh", [{x[0]: ONE}])
        case "LOG":
            return _logsumexp(at, x[0]) or Atom(-ONE, "neglog", [{x[0]: ONE}])
        case "DIV":
            top, inverse = at.value(x[0]), _inverse(at, x[1], -ONE, whole=True)
            return inverse._replace(factor=top * inverse.factor) if top is not None and inverse else None
    found, a = _simple(at, node), _exponent(at, node)
    if found or a is None:
        return found
    if 0 < a < 1:
        return _norm(at, x[0], a) or Atom(-ONE, "root", [{x[0]: ONE}], a)
    return _inverse(at, x[0], a, whole=op == "POWI") if a < 0 else None


def _exponent(at: At, node: int) -> fmpq | None:
    op, x, _ = at.nodes[node]
    if op in ("POW", "POWI") and at.nodes[x[1]].op == "CONST":
        return real(at.nodes[x[1]].payload)
    return fmpq(1, 2) if op == "SQRT" else None


def _simple(at: At, node: int) -> Atom | None:
    """The atoms that may be terms of a logsumexp or a norm."""
    op, x, _ = at.nodes[node]
    if op == "EXP":
        return Atom(ONE, "exp", [{x[0]: ONE}])
    if op == "POW" and (base := at.value(x[0])) is not None and base > 0:
        return Atom(ONE, "exp", [{x[1]: arb(base).log()}])
    if op == "MUL":
        return _product(at, *x)
    if (a := _exponent(at, node)) is not None and a > 1:
        if op == "POW" or a.p % 2 == 0 or at.ends(x[0])[0] >= 0:
            return Atom(ONE, "power", [{x[0]: ONE}], a)
        if at.ends(x[0])[1] <= 0:
            return Atom(-ONE, "power", [{x[0]: ONE}], a)
    return None


def _inverse(at: At, u: int, a: fmpq, whole: bool) -> Atom | None:
    if not whole or at.ends(u)[0] >= 0:
        return Atom(ONE, "inverse", [{u: ONE}], a)
    return Atom(-ONE if a.p % 2 else ONE, "inverse", [{u: -ONE}], a) if at.ends(u)[1] <= 0 else None


def _multiple(at: At, node: int) -> tuple[int | None, Real]:
    """u and w, if the node's terms are w·u alone."""
    terms, constant = at.terms(node)
    return next(iter(terms.items())) if len(terms) == 1 and constant == 0 else (None, ZERO)


def _product(at: At, left: int, right: int) -> Atom | None:
    a, b = _multiple(at, left), _multiple(at, right)
    if a[0] is not None and a[0] == b[0]:
        return Atom(a[1] * b[1], "power", [{a[0]: ONE}], TWO)
    for (log, outer), *others in (a, b, (right, ONE)), (b, a, (left, ONE)):
        for u, weight in others:
            if log is not None and u is not None and at.nodes[log][:2] == ("LOG", (u,)):
                return Atom(outer * weight, "entropy", [{u: ONE}])
    return None


def _sum_of(at: At, u: int, function: str, exponent: Real) -> tuple[list[tuple[Real, Linear]], Real] | None:
    """u as Σ wᵢ·f(zᵢ) + w: each wᵢ > 0 with its zᵢ, and then w, which is 0 or surely positive."""
    terms, constant = at.terms(u)
    parts = []
    for node, weight in terms.items():
        term = _simple(at, node)
        if not (term and (term.function, term.exponent) == (function, exponent) and weight * term.factor > 0):
            return None
        parts.append((weight * term.factor, term.arguments[0]))
    return (parts, constant) if parts and (constant == 0 or constant > 0) else None


def _logsumexp(at: At, u: int) -> Atom | None:
    if not (found := _sum_of(at, u, "exp", None)):
        return None
    parts, constant = found
    parts += [(constant, {})] if constant > 0 else []
    return Atom(ONE, "logsumexp", [z | {CONSTANT: arb(weight).log()} for weight, z in parts])


def _norm(at: At, u: int, a: fmpq) -> Atom | None:
    if not (found := _sum_of(at, u, "power", 1 / a)):
        return None
    parts, constant = found
    parts += [(constant, {CONSTANT: ONE})] if constant > 0 else []
    return Atom(ONE, "norm", [scaled(z, raised(weight, a)) for weight, z in parts], 1 / a)


def squares(at: At, node: int) -> Atom | None:
    """Complete the squares, so that φ·node ≥ squares(z)."""
    quadratic, rest = _multiplied_out(at, node)
    inputs = sorted({i for pair in quadratic for i in pair})
    matrix = [
        [(quadratic.get((i, j), ZERO) + quadratic.get((j, i), ZERO)) / 2 for j in inputs] for i in inputs
    ]
    size = sum((abs(row[i]) for i, row in enumerate(matrix)), ZERO)
    epsilon = ZERO if at.k == at.graph.problem.horizon else size / 2**100
    for sign in (ONE, -ONE) if inputs else ():
        shifted = [
            [sign * q + epsilon * int(i == j) for j, q in enumerate(row)] for i, row in enumerate(matrix)
        ]
        if (factor := _cholesky(shifted)) is not None:
            first = scaled(rest, sign)
            for i in () if epsilon == 0 else inputs:
                first[CONSTANT] -= epsilon * real(max(map(abs, at.ends(i)))) ** 2
            return Atom(sign, "squares", [first, *(dict(zip(inputs, row, strict=True)) for row in factor)])
    return None


def _multiplied_out(at: At, node: int) -> tuple[dict[tuple[int, int], Real], Linear]:
    """The node as weights on products of two inputs, and the rest."""
    terms, constant = at.terms(node)
    quadratic: dict[tuple[int, int], Real] = {}
    rest = [(CONSTANT, constant)]
    for term, weight in terms.items():
        op, x, _ = at.nodes[term]
        factors = x if op == "MUL" else (x[0], x[0]) if op == "POWI" and _exponent(at, term) == 2 else ()
        sides = [at.terms(factor) for factor in factors]
        if not sides or any(at.nodes[i].op != "INPUT" for side, _ in sides for i in side):
            rest.append((term, weight))
            continue
        (a, a_constant), (b, b_constant) = sides
        for i, entry in a.items():
            tick()
            for j, other in b.items():
                quadratic[i, j] = quadratic.get((i, j), ZERO) + weight * entry * other
        rest += [*scaled(a, weight * b_constant).items(), *scaled(b, weight * a_constant).items()]
        rest.append((CONSTANT, weight * a_constant * b_constant))
    gathered: Linear = {}
    for term, weight in rest:
        gathered[term] = gathered.get(term, ZERO) + weight
    return quadratic, gathered


def _cholesky(matrix: list[list[Real]]) -> list[list[Real]] | None:
    """R, with RᵀR the matrix, which is overwritten."""
    factor = []
    for i, row in enumerate(matrix):
        if all(entry == 0 for entry in row[i:]):
            factor.append([ZERO] * len(row))
            continue
        if not row[i] > 0:
            return None
        for j in range(i + 1, len(row)):
            tick()
            ratio = row[j] / row[i]
            matrix[j][j:] = [
                short(entry - ratio * above) for entry, above in zip(matrix[j][j:], row[j:], strict=True)
            ]
        root = raised(row[i], fmpq(1, 2))
        factor.append([ZERO] * i + [entry / root for entry in row[i:]])
    return factor
