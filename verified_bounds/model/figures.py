"""Numbers as messages show them: short, and rounded so that the sentence stays true."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from fractions import Fraction


def rounded_down(value: Fraction | float, digits: int = 7) -> str:
    return _rounded(value, Context(prec=digits, rounding=ROUND_FLOOR))


def rounded_up(value: Fraction | float, digits: int = 7) -> str:
    return _rounded(value, Context(prec=digits, rounding=ROUND_CEILING))


def _rounded(value: Fraction | float, context: Context) -> str:
    if abs(value) == math.inf:
        return str(value)
    number = context.divide(*Fraction(value).as_integer_ratio()).normalize(context)
    return format(number, "f" if -7 < number.adjusted() < 16 else "e")


def interval(low: Fraction | float, high: Fraction | float) -> str:
    return f"[{rounded_down(low)}, {rounded_up(high)}]"


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"
