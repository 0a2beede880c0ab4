"""The formula language read straight from its text, in fractions and Arb's balls.

It shares no code with the product, so it can serve as the truth that the product is tested against.
"""

import ast
import math
import operator
from fractions import Fraction
from functools import cache, reduce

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
        result = Fraction(function(a, b))
        if max(result.numerator.bit_length(), result.denominator.bit_length()) > _LONGEST_FRACTION:
            with ctx.workprec(_BITS):
                return ball(result)
        return result

    return apply


add, subtract, multiply = map(_mixed, (operator.add, operator.sub, operator.mul))
least = _mixed(lambda a, b: a.min(b) if isinstance(a, arb) else min(a, b))
greatest = _mixed(lambda a, b: a.max(b) if isinstance(a, arb) else max(a, b))


def sign(x):
    low, high = ends(x)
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
    return tree


def evaluate(formula, names):
    """A one-line formula's value. `names` gives a number or a list for each name, `next.x` included."""
    return _value(_parsed(str(formula)), names)


def _value(node, names):
    match node:
        case ast.Constant(number):
            return number
        case ast.Name("pi"):
            return multiply(4, FUNCTIONS["atan"](1))
        case ast.Name(name):
            return names[name]
        case ast.Attribute(attr=state):
            return names[f"next.{state}"]
        case ast.List(items):
            return [_value(item, names) for item in items]
        case ast.UnaryOp(op, operand):
            x = _value(operand, names)
            return subtract(0, x) if isinstance(op, ast.USub) else int(not sign(x))
        case ast.BinOp(left, op, right):
            return _OPERATORS[type(op)](_value(left, names), _value(right, names))
        case ast.Call(ast.Name(name), arguments):
            return FUNCTIONS[name](*(_value(argument, names) for argument in arguments))
        case ast.IfExp(test, yes, no):
            return _value(yes if sign(_value(test, names)) else no, names)
        case ast.BoolOp(op, operands):
            for operand in operands[:-1]:
                if bool(sign(x := _value(operand, names))) == isinstance(op, ast.Or):
                    return x
            return _value(operands[-1], names)
        case ast.Compare(left, ops, rights):
            links = zip([left, *rights], ops, rights, strict=False)
            return int(
                all(
                    sign(subtract(_value(a, names), _value(b, names))) in _SIGNS[type(op)]
                    for a, op, b in links
                )
            )
        case ast.Subscript(items, index):
            return _item(items, _value(index, names), names)
    raise ValueError(ast.unparse(node))


def _item(items, index, names):
    lazy = isinstance(items, ast.List)
    choices, place = items.elts if lazy else _value(items, names), floor(index)
    _require(not sign(subtract(index, place)) and 0 <= place < len(choices))
    return _value(choices[place], names) if lazy else choices[place]
