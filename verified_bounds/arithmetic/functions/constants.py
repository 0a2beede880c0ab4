"""π, log 2 and arctangents, summed in whole numbers to more bits than any double can ask for."""

from fractions import Fraction

BITS = 1400


def _odd_series(ratio: Fraction, sign: int, bits: int) -> Fraction:
    """atan (sign −1) or atanh (sign 1) of a ratio ≤ ½, within bits·2^(1−bits)."""
    top, bottom = ratio.as_integer_ratio()
    power, total, term = (top << bits) // bottom, 0, 0
    while power:
        total += sign**term * (power // (2 * term + 1))
        power, term = power * top**2 // bottom**2, term + 1
    return Fraction(total, 1 << bits)


PI = 16 * _odd_series(Fraction(1, 5), -1, BITS) - 4 * _odd_series(Fraction(1, 239), -1, BITS)
LOG_2 = 2 * _odd_series(Fraction(1, 3), 1, 200)


def arctangent(ratio: Fraction) -> Fraction:
    """For a ratio in [0, 1], within 2⁻¹⁹⁰."""
    if 2 * ratio > 1:
        return PI / 4 - arctangent((1 - ratio) / (1 + ratio))
    return _odd_series(ratio, -1, 200)


def as_doubles(value: Fraction, count: int) -> tuple[float, ...]:
    """Doubles that sum to nearly `value`, each the nearest to what the others before it leave."""
    head = float(value)
    return (head, *as_doubles(value - Fraction(head), count - 1)) if count > 1 else (head,)
