"""Every run of a small System, in exact arithmetic."""

import functools
import itertools
import math
import operator
from fractions import Fraction

from verified_bounds.arithmetic.ops import Op

RULES = {
    Op.NEG: operator.neg,
    Op.ABS: abs,
    Op.FLOOR: lambda x: Fraction(math.floor(x)),
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.DIV: operator.truediv,
    Op.MOD: operator.mod,
    Op.POW: operator.pow,
    Op.POWI: operator.pow,
    Op.MIN: min,
    Op.MAX: max,
    Op.LT: lambda a, b: Fraction(a < b),
    Op.LE: lambda a, b: Fraction(a <= b),
    Op.EQ: lambda a, b: Fraction(a == b),
    Op.BOTTOM: lambda: -math.inf,
}


class Trouble(Exception):
    """A WITHIN node whose range is empty, or whose value nothing bounds."""


def evaluator(graph, inputs):
    @functools.cache
    def value(node):
        op, operands, payload = graph[node]
        if op is Op.CONST:
            return payload
        if op is Op.INPUT:
            return Fraction(inputs[payload])
        if op is Op.SELECT:
            assert value(operands[0]) in (0, 1)
            return value(operands[1] if value(operands[0]) else operands[2])
        if op is Op.WITHIN:
            low, high = map(value, operands[1:])
            if low > high or not math.isfinite(value(operands[0])):
                raise Trouble(node, value)
            assert low <= value(operands[0]) <= high
            return value(operands[0])
        return RULES[op](*map(value, operands))

    return value


def points(graph, variables, pieces):
    """Whole variables take every value, and others the ends of equal pieces."""
    axes = []
    for variable in variables:
        low, high = map(evaluator(graph, {}), (variable.low, variable.high))
        count = max(int(high - low), 1) if variable.whole else pieces
        axes.append(sorted({low + (high - low) * Fraction(i, count) for i in range(count + 1)}))
    return list(itertools.product(*axes))


def _steps(system, step, state, pieces, genuine=False):
    names = [variable.name for variable in system.states + system.disturbances]
    for chosen in points(system.graph, system.disturbances, pieces):
        value = evaluator(system.graph, dict(zip(names, state + chosen, strict=True), step=step))
        if value(system.allowed) and (not genuine or value(system.genuine)):
            last = step == system.horizon - 1 or value(system.terminal)
            yield chosen, value(system.reward), None if last else tuple(map(value, system.next))


def returns(system, pieces=1, genuine=False):
    @functools.cache
    def onward(step, state):
        if state is None:
            return {0}
        steps = {found[1:] for found in _steps(system, step, state, pieces, genuine)}
        return {now + system.discount * rest for now, after in steps for rest in onward(step + 1, after)}

    return set().union(*(onward(0, start) for start in points(system.graph, system.states, pieces)))


def worst_mean(system, pieces=1):
    @functools.cache
    def onward(step, state):
        if state is None:
            return 0
        worst = {}
        for chosen, now, after in _steps(system, step, state, pieces):
            total = now + system.discount * onward(step + 1, after)
            worst[chosen[-1]] = min(total, worst.get(chosen[-1], total))
        return system.chance * worst[0] + (1 - system.chance) * worst[1]

    return min(onward(0, start) for start in points(system.graph, system.states, pieces))
