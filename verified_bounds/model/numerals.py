"""Decimal numerals to exact rationals, and back."""

from decimal import Context, Decimal, Inexact, InvalidOperation
from fractions import Fraction

from verified_bounds.errors import InputError
from verified_bounds.model import limits
from verified_bounds.model.spelling import quoted

_READABLE_DIGITS = 20


def exact_number(numeral: str | int | float | Decimal) -> Fraction:
    """The numeral's exact value, if it is finite and within the limits."""
    try:
        number = Decimal(numeral)
    except InvalidOperation:
        number = None
    if number is not None and not number.is_finite():
        raise InputError(f"{quoted(numeral)} is not a finite number; give one")
    if number is None or abs(number.adjusted()) > limits.DECIMAL_EXPONENT:
        raise InputError(
            f"{quoted(numeral if number is None else number)} is past the limit of "
            f"±{limits.DECIMAL_EXPONENT} on a decimal exponent; use other units"
        )
    if len(number.as_tuple().digits) > limits.DECIMAL_DIGITS:
        raise InputError(
            f"{quoted(number)} is past the limit of {limits.DECIMAL_DIGITS:,} digits; shorten it"
        )
    return Fraction(number)


def as_decimal(value: Fraction) -> Decimal | None:
    """The decimal that `exact_number` reads as this value, if there is one."""
    context = Context(prec=limits.DECIMAL_DIGITS, traps=[Inexact])
    try:
        number = context.divide(value.numerator, value.denominator).normalize(context)
    except Inexact:
        return None
    return number if abs(number.adjusted()) <= limits.DECIMAL_EXPONENT else None


def double_numeral(value: Fraction) -> str | None:
    """`double(0.1)`, for a float whose exact decimal is too long to read."""
    if value.denominator == 1 or abs(value) > 2**53 or Fraction(nearest := float(value)) != value:
        return None
    if len(Decimal(nearest).as_tuple().digits) <= _READABLE_DIGITS:
        return None
    return f"{'-' if value < 0 else ''}double({abs(nearest)!r})"


def numeral(value: Fraction) -> str:
    """A formula with exactly this value: a double or a decimal where there is one, or else a quotient."""
    if short := double_numeral(value):
        return short
    number = as_decimal(value)
    if number is not None:
        plain = -7 < number.adjusted() < 16 or number.as_tuple().exponent == 0
        return format(number, "f" if plain else "e").replace("e+", "e")
    if value.denominator == 1:
        exponent = Decimal(value.numerator).adjusted()
        leading = as_decimal(value / 10**exponent)
        return str(value) if leading is None else f"{leading}*10**{exponent}"
    above, below = (numeral(Fraction(part)) for part in value.as_integer_ratio())
    return f"{above}/({below})" if "*" in below else f"{above}/{below}"
