"""Numbers as they are shown: in messages, rounded so that the sentence stays true, and in JSON."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from fractions import Fraction
from typing import Any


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


def json_ready(value: Any) -> Any:
    """With None for each number that JSON lacks."""
    if isinstance(value, dict):
        return {key: json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
