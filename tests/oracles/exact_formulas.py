"""The formula language read straight from its text, in fractions and Arb's balls.

It shares no code with the product, so it can serve as the truth that the product is tested against.
"""

import ast
import itertools
import math
import operator
from fractions import Fraction
from functools import cache, partial, reduce

from flint import arb, ctx, fmpq

_BITS = 400
_LONGEST_FRACTION = 5000


class Undefined(ArithmeticError):
    """The formula has no value here."""


class TooClose(ArithmeticError):
    """Finite precision cannot tell which way the formula goes."""


def ball(x):
    return x if isinstance(x, arb) else arb(fmpq(x.numerator, x.denominator))


def ends(x):
    """Two fractions around the number, equal if it is known exactly."""
    if not isinstance(x, arb):
        return x, x
    parts = [tuple(map(int, part.man_exp())) for part in (x.mid(), x.rad())] if x.is_finite() else None
    if parts is None or any(abs(exponent) > 100_000 for _, exponent in parts):
        raise TooClose
    middle, radius = (mantissa * Fraction(2) ** exponent for mantissa, exponent in parts)
    return middle - radius, middle + radius


def within(low, x, high):
    """False only if the number is provably outside. The ends may be floats, infinite or None."""
    least, most = ends(x)
    return (low is None or low <= most) and (high is None or least <= high)


def _mixed(function):
    def apply(a, b):
        if isinstance(a, arb) or isinstance(b, arb):
            with ctx.workprec(_BITS):
                return function(ball(a), ball(b))
        result = function(a, b)
        if type(result) is not Fraction:
            result = Fraction(result)
        above, below = result.as_integer_ratio()
        if above.bit_length() > _LONGEST_FRACTION or below.bit_length() > _LONGEST_FRACTION:
            with ctx.workprec(_BITS):
                return ball(result)
        return result

    return apply


add, subtract, multiply = map(_mixed, (operator.add, operator.sub, operator.mul))
least = _mixed(lambda a, b: a.min(b) if isinstance(a, arb) else min(a, b))
greatest = _mixed(lambda a, b: a.max(b) if isinstance(a, arb) else max(a, b))


def sign(x):
    low, high = ends(x.numerator if type(x) is Fraction else x)  # whole numbers compare faster
    if low <= 0 <= high and low != high:
        raise TooClose
    return (low > 0) - (high < 0)


def _require(holds):
    if not holds:
        raise Undefined


def divide(a, b):
    _require(sign(b))
    return _mixed(operator.truediv)(a, b)


def floor(x):
    low, high = map(math.floor, ends(x))
    if low != high:
        raise TooClose
    return low


def ceil(x):
    return -floor(subtract(0, x))


def _modulo(a, b):
    return subtract(a, multiply(b, floor(divide(a, b))))


def _power(a, b):
    low, high = ends(b)
    if low == high == int(low):
        if abs(low) > 5000:
            raise TooClose
        product = reduce(multiply, [a] * abs(int(low)), 1)
        return product if low >= 0 else divide(1, product)
    if sign(a) > 0:
        return _analytic("exp")(multiply(b, _analytic("log")(a)))
    _require(sign(a) == 0 and sign(b) > 0)
    return 0


def _analytic(name, domain=lambda x: True):
    def apply(*operands):
        _require(domain(*operands))
        with ctx.workprec(_BITS):
            return getattr(arb, name)(*map(ball, operands))

    return apply


def _round(x):
    nearest = floor(add(x, Fraction(1, 2)))
    return nearest - (nearest % 2 and not sign(subtract(x, nearest - Fraction(1, 2))))


def _argmax(items):
    return reduce(lambda a, b: b if sign(subtract(items[b], items[a])) > 0 else a, range(len(items)))


def _interp(x, xs, ys):
    total = ys[0]
    for left, right, before, after in zip(xs, xs[1:], ys, ys[1:], strict=False):
        share = divide(subtract(least(greatest(x, left), right), left), subtract(right, left))
        total = add(total, multiply(share, subtract(after, before)))
    return total


def _lookup(x, edges, values):
    band = sum(sign(subtract(x, edge)) >= 0 for edge in edges)
    return values[band]  # for one value more than there are edges


def _of_items(function):
    return lambda *items: function(items[0] if len(items) == 1 else items)


def _in_unit(x):
    return sign(subtract(x, 1)) <= 0 <= sign(add(x, 1))


FUNCTIONS = {
    **{name: _analytic(name) for name in ("exp", "sin", "cos", "tan", "atan", "sinh", "cosh", "tanh")},
    "sqrt": _analytic("sqrt", lambda x: sign(x) >= 0),
    "log": _analytic("log", lambda x: sign(x) > 0),
    "asin": _analytic("asin", _in_unit),
    "acos": _analytic("acos", _in_unit),
    "atan2": _analytic("atan2", lambda y, x: sign(y) or sign(x)),
    "sigmoid": lambda x: divide(1, add(1, _analytic("exp")(subtract(0, x)))),
    "erf": _analytic("erf"),
    "silu": lambda x: multiply(x, FUNCTIONS["sigmoid"](x)),
    "abs": lambda x: greatest(x, subtract(0, x)),
    "sign": sign,
    "floor": floor,
    "ceil": ceil,
    "round": _round,
    "clip": lambda x, low, high: least(greatest(x, low), high),
    "wrap": lambda x, low, high: add(low, _modulo(subtract(x, low), subtract(high, low))),
    "min": _of_items(lambda items: reduce(least, items)),
    "max": _of_items(lambda items: reduce(greatest, items)),
    "sum": _of_items(lambda items: reduce(add, items)),
    "argmax": _of_items(_argmax),
    "argmin": _of_items(lambda items: _argmax([subtract(0, item) for item in items])),
    "interp": _interp,
    "lookup": _lookup,
}
_OPERATORS = {
    ast.Add: add,
    ast.Sub: subtract,
    ast.Mult: multiply,
    ast.Div: divide,
    ast.FloorDiv: lambda a, b: floor(divide(a, b)),
    ast.Mod: _modulo,
    ast.Pow: _power,
}
_SIGNS = {ast.Lt: (-1,), ast.LtE: (-1, 0), ast.Gt: (1,), ast.GtE: (0, 1), ast.Eq: (0,), ast.NotEq: (-1, 1)}


@cache
def _parsed(text):
    tree = ast.parse(text, mode="eval").body
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant):
            node.value = Fraction(text[node.col_offset : node.end_col_offset])
    return _meaning(tree)


def evaluate(formula, names):
    """A one-line formula's value. `names` gives a number or a list for each name, `next.x` included."""
    return _parsed(str(formula))(names)


def _meaning(node):
    """The function from names to the node's value. A formula is evaluated many times, and taken apart once."""
    match node:
        case ast.Constant(number):
            return lambda names: number
        case ast.Name("pi"):
            return lambda names: multiply(4, FUNCTIONS["atan"](1))
        case ast.Name(name):
            return operator.itemgetter(name)
        case ast.Attribute(attr=state):
            return operator.itemgetter(f"next.{state}")
        case ast.List(items):
            parts = [*map(_meaning, items)]
            return lambda names: [part(names) for part in parts]
        case ast.UnaryOp(ast.USub(), ast.Constant(number)):
            negative = subtract(0, number)
            return lambda names: negative
        case ast.UnaryOp(ast.USub(), operand):
            x = _meaning(operand)
            return lambda names: subtract(0, x(names))
        case ast.UnaryOp(_, operand):
            x = _meaning(operand)
            return lambda names: int(not sign(x(names)))
        case ast.BinOp(left, op, right):
            apply, a, b = _OPERATORS[type(op)], _meaning(left), _meaning(right)
            return lambda names: apply(a(names), b(names))
        case ast.Call(ast.Name(name), arguments):
            parts = [*map(_meaning, arguments)]
            return lambda names: FUNCTIONS[name](*[part(names) for part in parts])
        case ast.IfExp(test, yes, no):
            test, yes, no = map(_meaning, (test, yes, no))
            return lambda names: (yes if sign(test(names)) else no)(names)
        case ast.BoolOp(op, operands):
            return partial(_deciding, isinstance(op, ast.Or), [*map(_meaning, operands)])
        case ast.Compare(left, ops, rights):
            sides = itertools.pairwise(map(_meaning, [left, *rights]))
            links = [(a, _SIGNS[type(op)], b) for op, (a, b) in zip(ops, sides, strict=True)]
            return lambda names: int(
                all(sign(subtract(a(names), b(names))) in signs for a, signs, b in links)
            )
        case ast.Subscript(ast.List(items), index):
            parts, index = [*map(_meaning, items)], _meaning(index)
            return lambda names: _item(index(names), parts)(names)  # the others need have no value
        case ast.Subscript(items, index):
            items, index = _meaning(items), _meaning(index)
            return lambda names: _item(index(names), items(names))
    raise ValueError(ast.unparse(node))


def _deciding(truth, operands, names):
    """The first operand with this truth, or else the last."""
    for operand in operands[:-1]:
        if bool(sign(x := operand(names))) == truth:
            return x
    return operands[-1](names)


def _item(index, choices):
    place = floor(index)
    _require(not sign(subtract(index, place)) and 0 <= place < len(choices))
    return choices[place]
