"""Completes the squares in a sum of products, so that a definite quadratic form becomes one convex atom."""

from collections import defaultdict
from itertools import product

from flint import arb

from verified_bounds.arithmetic.ops import Op
from verified_bounds.proof.regions.atoms import Atom, Linear, Stage
from verified_bounds.proof.regions.shapes import Real

Matrix = dict[int, dict[int, Real]]  # symmetric, by node


def factors_of(stage: Stage, node: int) -> tuple[Linear, Linear] | None:
    """The terms of both factors, if the node is a product or a square of linear formulas of inputs."""
    loop = stage.loop
    op, operands, _ = loop.graph[loop.nodes[node]]
    is_square = op is Op.POWI and loop.graph.value(operands[1]) == 2
    if not (is_square or op is Op.MUL):
        return None
    left, right = (stage.terms(loop.children[node][i]) for i in (0, 0 if is_square else 1))
    are_inputs = all(loop.graph[loop.nodes[u]].op is Op.INPUT for u, _ in (*left.terms, *right.terms))
    return (left, right) if are_inputs else None


def completed_squares(stage: Stage, node: int) -> Atom | None:
    """If the products among the node's terms add up to a semidefinite form: ±node ≥ z₀ + z₁² + z₂² + …"""
    terms, constant = stage.terms(node)
    form: Matrix = defaultdict(lambda: defaultdict(arb))
    rest: list[tuple[int, Real]] = []
    for term, weight in terms:
        if (factors := factors_of(stage, term)) is None:
            rest.append((term, weight))
            continue
        left, right = factors
        for (u, a), (v, b) in product(left.terms, right.terms):
            half = weight * a * b / 2
            form[u][v] += half
            form[v][u] += half
        rest += [
            (u, weight * a * other.constant) for own, other in (factors, factors[::-1]) for u, a in own.terms
        ]
        constant += weight * left.constant * right.constant
    ridge, price = _ridge(stage, form)
    for sign in (arb(1), arb(-1)) if form else ():
        if (squares := _cholesky(form, sign, ridge)) is not None:
            first = Linear([(u, sign * weight) for u, weight in rest], sign * constant - price)
            return Atom("squares", sign, [first, *squares])
    return None


def _ridge(stage: Stage, form: Matrix) -> tuple[Real, Real]:
    """What is added to the diagonal, so that no pivot of a singular form is in doubt, and the most that it adds."""
    if stage.step == stage.loop.objective.horizon:  # a final reward's inputs have no ranges
        return arb(0), arb(0)
    ridge = sum((abs(form[u][u]) for u in form), arb(0)) / 2**100
    return ridge, ridge * sum(arb(float(max(-stage.low[u], stage.high[u]))) ** 2 for u in form)


def _cholesky(form: Matrix, sign: Real, ridge: Real) -> list[Linear] | None:
    """One linear formula for each input, whose squares add up to sign · form + ridge."""
    inputs = sorted(form)
    rows = [[sign * form[u][v] + ridge * int(u == v) for v in inputs] for u in inputs]
    squares = []
    for i, row in enumerate(rows):
        if all(entry.is_zero() for entry in row[i:]):
            squares.append(Linear(()))
            continue
        if not row[i] > 0:
            return None
        root = row[i].sqrt()
        squares.append(Linear([(u, entry / root) for u, entry in zip(inputs[i:], row[i:], strict=True)]))
        for j in range(i + 1, len(rows)):
            share = row[j] / row[i]
            rows[j][j:] = [own - share * entry for own, entry in zip(rows[j][j:], row[j:], strict=True)]
    return squares
