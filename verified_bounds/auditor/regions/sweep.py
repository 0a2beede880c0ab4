"""The sweep: pass coefficients down the graph, by linear rules and by Fenchel's inequality f(z) ≥ λ·z − f*(λ)."""

from collections import defaultdict

from flint import arb, fmpq

from ..certificate.records import Proof
from ..control import tick
from .atoms import Atom, atom, squares
from .numbered import CONSTANT, FIRST, At, Linear, Numbered
from .reals import ONE, ZERO, Real, raised, real

Multipliers = dict[int, dict[int, Real]]  # node -> argument position -> λ


def multipliers_by_step(proof: Proof) -> dict[int, Multipliers]:
    found: dict[int, Multipliers] = defaultdict(lambda: defaultdict(dict))
    keys, values = proof.arrays["keys"].tolist(), proof.arrays["multipliers"].tolist()
    for (k, place, position), value in zip(keys, values, strict=True):
        tick()
        found[k][FIRST + place][position] = real(value)
    return found


def sweep(graph: Numbered, k: int, start: Linear, multipliers: Multipliers) -> tuple[Real, Linear]:
    """A total, and coefficients on states and parameters, whose sum is at most that of `start` at step k."""
    at = At(graph, k)
    kept = {variable.name for variable in graph.problem.states + graph.problem.parameters}

    def rule(node: int, c: Real) -> list[tuple[int, Real]] | None:
        op, operands, payload = graph.nodes[node]
        linear, found = at.linearly(node, c), None
        if node in multipliers:
            found = atom(at, node) if linear is None else squares(at, node)
        if found:
            if (passed := _fenchel(found, c, multipliers[node])) is not None:
                return passed
        elif linear is not None:
            return linear
        elif op == "INPUT" and payload in kept:
            return None
        elif op == "INPUT" and operands and (c > 0 or c < 0):
            return [(operands[0 if c > 0 else 1], c)]
        return [(CONSTANT, at.charge(node, c))]

    left = at.walk(start, rule)
    return left.pop(CONSTANT), left


def _fenchel(found: Atom, c: Real, given: dict[int, Real]) -> list[tuple[int, Real]] | None:
    weight = c * found.factor
    dual = conjugate(
        found.function, [given.get(i, ZERO) for i in range(len(found.arguments))], found.exponent
    )
    if dual is None or not weight > 0 or not arb(dual[1]).is_finite():
        return None
    passed = [(CONSTANT, -weight * dual[1])]
    for multiplier, argument in zip(dual[0], found.arguments, strict=True):
        passed += [(node, weight * multiplier * entry) for node, entry in argument.items()]
    return passed


def _x_log_x(x: fmpq) -> Real:
    return ZERO if x in (0, 1) else x * arb(x).log()


def conjugate(function: str, multipliers: list[fmpq], a: Real) -> tuple[list[Real], Real] | None:
    """The multipliers λ, once they are moved into the domain of f*, and f*(λ)."""
    x = multipliers[0]
    match function:
        case "max":
            x = min(max(x, ZERO), ONE)
            return [x, 1 - x], ZERO
        case "exp":
            x = max(x, ZERO)
            return [x], _x_log_x(x) - x
        case "logsumexp" if max(multipliers) > 0:
            total = sum(max(entry, ZERO) for entry in multipliers)
            shares = [max(entry, ZERO) / total for entry in multipliers]
            return shares, sum(map(_x_log_x, shares))
        case "neglog" if x < 0:
            return [x], -1 - arb(-x).log()
        case "entropy":
            return [x], arb(x - 1).exp()
        case "cosh":
            return [x], x * arb(x).asinh() - raised(1 + x * x, fmpq(1, 2))
        case "squares":
            return [ONE, *multipliers[1:]], sum(entry * entry for entry in multipliers[1:]) / 4
        case "norm":
            p = a / (a - 1)
            size = raised(sum(raised(abs(entry), p) for entry in multipliers), 1 / p)
            divisor = ONE if size <= 1 else size if size >= 1 else arb(size).max(arb(1))
            return [entry / divisor for entry in multipliers], ZERO
        case "power":
            return [x], (a - 1) * raised(abs(x) / a, a / (a - 1))
        case "inverse":
            x = min(x, ZERO)
            return [x], (a - 1) * raised(x / a, a / (a - 1))
        case "root" if x < 0:
            return [x], (1 - a) * raised(-x / a, a / (a - 1))
    return None
