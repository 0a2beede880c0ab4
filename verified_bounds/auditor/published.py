"""What claims that have been proved amount to, and whether they answer a question."""

import math
from collections.abc import Callable, Mapping
from decimal import ROUND_FLOOR, Context
from fractions import Fraction
from typing import Any, NamedTuple

SIGNS = {"lower": 1, "upper": -1}
KEYS = (
    *("lower", "upper", "excursions", "verdict", "at_least", "at_most", "share", "probability"),
    *("probability_asked", "probability_reached", "confidence", "sure_lower", "sure_upper", "expected_lower"),
)
_SURE = math.inf  # as a number of excursions: it comes after all others


class Scope(NamedTuple):
    side: str
    excursions: int | None  # None: from sure knowledge alone
    mean: bool = False


class Question(NamedTuple):
    side: str
    threshold: Fraction | None
    probability: Fraction | None


def shown(value: Fraction | None, sign: int = 1) -> float | None:
    """A double that is at most `value` (at least, for sign −1), both as a double and as it is printed."""
    if value is None or sign * value < -1e308:
        return None
    digits, low = Context(11, ROUND_FLOOR), min(sign * value, Fraction(1e308))
    low = low if abs(low) >= 1e-300 else Fraction(-1 if low < 0 else 0, 10**300)
    short = digits.divide(low.numerator, low.denominator)
    return sign * float(short if float(short) <= low else digits.next_minus(short)) + 0.0


def _budget(scope: Scope) -> float:
    return _SURE if scope.excursions is None else scope.excursions


class Published:
    """`claimed` has the headline first. `chance` gives the probability for a number of excursions."""

    def __init__(
        self,
        claimed: Mapping[Scope, Fraction | None],
        chance: Callable[[int], Fraction],
        confidence: Fraction,
    ) -> None:
        self._claimed, self._confidence, self._headline = claimed, confidence, _budget(next(iter(claimed)))
        budgets = sorted({_budget(scope) for scope in claimed if not scope.mean})
        self._chances = {m: Fraction(1) if m == _SURE else chance(int(m)) for m in budgets}

    def _bound(self, side: str, budget: float, mean: bool = False) -> Fraction | None:
        signed = [
            SIGNS[side] * bound
            for scope, bound in self._claimed.items()
            if bound is not None and scope.side == side and _budget(scope) >= budget and scope.mean <= mean
        ]
        return SIGNS[side] * max(signed) if signed else None

    def _answers(self, budget: float, side: str = "lower", threshold: Fraction | None = None) -> bool:
        if threshold is None:
            return any(self._bound(either, budget) is not None for either in SIGNS)
        bound = self._bound(side, budget)
        return bound is not None and SIGNS[side] * bound >= SIGNS[side] * threshold

    def _is_likely_enough(self, budget: float, question: Question) -> bool:
        if question.probability is not None:
            return self._chances[budget] >= question.probability
        return question.threshold is None or budget == _SURE or self._chances[budget] == self._confidence == 1

    def _reached(self, question: Question) -> float | None:
        return max(
            (m for m in self._chances if self._answers(m, question.side, question.threshold)), default=None
        )

    def proves(self, question: Question) -> bool:
        reached = self._reached(question)
        return reached is not None and self._is_likely_enough(reached, question)

    def headline_is_likely_enough(self, question: Question) -> bool:
        return self._is_likely_enough(self._headline, question)

    def _chosen(self, question: Question) -> float:
        reached = self._reached(question)
        if question.probability is not None:
            if question.threshold is not None and reached is not None:
                return reached
            likely = [m for m in self._chances if self._is_likely_enough(m, question)]
            return min(likely, default=max(self._chances))
        if question.threshold is None:
            return self._headline
        if reached is not None and self.proves(question):
            return reached
        bounded = list(filter(self._answers, self._chances))
        return self._headline if self._headline in bounded else max(bounded, default=self._headline)

    def _row(self, budget: float) -> dict[str, Any]:
        return {
            "excursions": None if budget == _SURE else budget,
            **{side: shown(self._bound(side, budget), sign) for side, sign in SIGNS.items()},
            "probability": shown(self._chances[budget]),
        }

    def numbers(self, question: Question, share: Fraction | None) -> dict[str, Any]:
        """`share` is published unless the question is proved."""
        reached, has_mean = self._reached(question), Scope("lower", None, True) in self._claimed
        is_sure = all(scope.excursions is None and not scope.mean for scope in self._claimed)
        found = self._row(self._chosen(question)) | {
            "probability_asked": question.probability and float(question.probability),
            "probability_reached": 0.0 if reached is None else shown(self._chances[reached]),
            "confidence": 1.0 if is_sure else shown(self._confidence),
            **{f"sure_{side}": shown(self._bound(side, _SURE), sign) for side, sign in SIGNS.items()},
            "expected_lower": shown(self._bound("lower", _SURE, mean=True)) if has_mean else None,
            "curve": [self._row(budget) for budget in self._chances if budget != _SURE],
        }
        if question.threshold is not None:
            proved, sign = self.proves(question), SIGNS[question.side]
            found["at_least" if sign > 0 else "at_most"] = shown(question.threshold, sign)
            found |= (
                {"verdict": "proved", "share": 1.0}
                if proved
                else {"verdict": "undecided", "share": shown(share)}
            )
            if question.probability is not None:
                found["probability"] = found["probability_reached"]
        return found
