"""What a user asks of the bounds: a threshold, a probability, the mean, a CVaR, or none of them."""

from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

from verified_bounds.claims.scope import SIGNS, Side
from verified_bounds.errors import InputError
from verified_bounds.model.numerals import exact_number

Number = int | float | str | Decimal | Fraction


@dataclass(frozen=True)
class Question:
    """A threshold without a probability speaks of every run."""

    side: Side = "lower"  # of the threshold
    threshold: Fraction | None = None
    probability: Fraction | None = None
    mean: bool = False
    cvar: Fraction | None = None  # the share of worst runs whose mean is asked for

    @property
    def is_asked(self) -> bool:
        return self.threshold is not None or self.probability is not None

    @property
    def is_of_every_run(self) -> bool:
        return self.threshold is not None and self.probability is None

    def is_met_by(self, bound: Fraction | None) -> bool:
        return (
            bound is not None
            and self.threshold is not None
            and SIGNS[self.side] * (bound - self.threshold) >= 0
        )


def question_of(
    at_least: Number | None, at_most: Number | None, probability: Number | None, mean: bool = False,
    cvar: Number | None = None,
) -> Question:  # fmt: skip
    if at_least is not None and at_most is not None:
        raise InputError("--at-least and --at-most ask different questions: give one at a time")
    chance = _exact(probability, "--probability", "0.95")
    if chance is not None and not 0 < chance <= 1:
        raise InputError(f"--probability must be more than 0 and at most 1, not {probability}: 0.95 is 95%")
    if chance is not None and isinstance(probability, float):
        # So that 0.9 is met by an `alpha` of 0.9, whether that was a decimal or a double.
        chance = min(chance, Fraction(str(probability)))
    share = _exact(str(cvar) if isinstance(cvar, float) else cvar, "--cvar", "0.05")
    if isinstance(cvar, bool) or (share is not None and not 0 < share <= 1):
        raise InputError(
            f"--cvar must be more than 0 and at most 1, not {cvar}: 0.05 is the worst 5% of runs"
        )
    if (mean or share) and chance is None and (at_least, at_most) != (None, None):
        raise InputError(
            "a threshold speaks of runs, and not of --mean or --cvar: add --probability, or leave the threshold out"
        )
    if at_most is not None:
        return Question("upper", _exact(at_most, "--at-most", "-12.5"), chance, bool(mean), share)
    return Question("lower", _exact(at_least, "--at-least", "-12.5"), chance, bool(mean), share)


def _exact(value: Number | None, option: str, example: str) -> Fraction | None:
    try:
        return value if value is None or isinstance(value, Fraction) else exact_number(value)
    except (ValueError, ArithmeticError, TypeError):
        raise InputError(f"{option} needs a finite number such as {example}, not {value!r}") from None
