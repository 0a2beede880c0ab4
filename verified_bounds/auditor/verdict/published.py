"""What is published: the numbers that follow from proved claims, for one question."""

import math
from collections.abc import Sequence
from decimal import ROUND_FLOOR, Context, Decimal
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

from ..certificate.records import Claim
from ..control import tick
from ..learning.knowledge import Knowledge
from ..numbers.ranges import LARGEST

DIGITS = Context(prec=11, rounding=ROUND_FLOOR)
NUMBERS = """lower upper excursions verdict at_least at_most share probability probability_asked probability_reached
    confidence sure_lower sure_upper expected_lower expected_upper cvar cvar_lower"""


class Question(NamedTuple):
    sign: int
    threshold: Fraction | None
    probability: Fraction | None


def outward(value: Fraction | None, sign: int = 1) -> float | None:
    """A double for 11 digits. Both it and the digits are at most the value, or for the sign -1 at least."""
    if value is None or sign * value < -LARGEST:
        return None
    below = min(sign * value, Fraction(LARGEST))
    digits = DIGITS.divide(Decimal(below.numerator), Decimal(below.denominator))
    if float(digits) > below:
        digits = DIGITS.plus(Decimal(math.nextafter(float(digits), -math.inf)))
    return sign * float(digits) + 0.0 if math.isfinite(digits) else None


def unproved(reason: str) -> dict[str, Any]:
    return dict.fromkeys(NUMBERS.split()) | {
        "curve": [],
        "distribution": [],
        "valid": False,
        "reason": reason,
    }


def publish(claims: Sequence[Claim], knowledge: Knowledge, question: Question, asked: bool) -> dict[str, Any]:
    """`asked` says that the question is the caller's, who then needs it proved."""
    headline, runs = claims[0], [claim for claim in claims if not claim.mean]
    sign, threshold, wanted = question
    counts = sorted({claim.excursions for claim in runs if claim.excursions is not None})
    candidates: list[int | None] = [*counts, *{claim.excursions for claim in runs} - set(counts)]
    probability = cache(knowledge.probability)

    def best(side: int, among: Sequence[Claim]) -> Fraction | None:
        tick()
        bounds = [side * claim.bound for claim in among if claim.sign == side and claim.bound is not None]
        return side * max(bounds) if bounds else None

    def bound(side: int, scope: int | None) -> Fraction | None:
        wider = [c for c in runs if c.excursions is None or (scope is not None and c.excursions >= scope)]
        return best(side, wider)

    def bounded(scope: int | None) -> bool:
        return bound(1, scope) is not None or bound(-1, scope) is not None

    def likely_enough(scope: int | None) -> bool:
        if wanted is not None:
            return probability(scope) >= wanted
        return threshold is None or scope is None or probability(scope) == knowledge.confidence == 1

    def answers(scope: int | None) -> bool:
        if threshold is None:
            return bounded(scope)
        found = bound(sign, scope)
        return found is not None and sign * found >= sign * threshold

    def row(scope: int | None) -> dict[str, Any]:
        bounds = {"lower": outward(bound(1, scope)), "upper": outward(bound(-1, scope), -1)}
        return {"excursions": scope, **bounds, "probability": outward(probability(scope))}

    reached = [scope for scope in candidates if answers(scope)][-1:]
    proved = any(map(likely_enough, reached))
    if threshold is not None and reached and (proved or wanted is not None):
        shown = reached[0]
    elif wanted is not None:
        shown = next(filter(likely_enough, candidates), candidates[-1])
    elif threshold is not None and not bounded(headline.excursions):
        shown = [headline.excursions, *filter(bounded, candidates)][-1]
    else:
        shown = headline.excursions

    found = unproved("") | row(shown)
    if threshold is not None:
        found["verdict"] = "proved" if proved else "undecided"
        found["at_least" if sign == 1 else "at_most"] = outward(threshold, sign)
        same = (sign, threshold) == (headline.sign, headline.threshold)
        applies = likely_enough(headline.excursions) or not (asked or wanted is not None)
        found["share"] = 1.0 if proved else outward(headline.share) if same and applies else None
        if wanted is not None and not reached:
            found["probability"] = 0.0
    if any(claim.mean and claim.sign == 1 for claim in claims):
        found["expected_lower"] = outward(best(1, [claim for claim in claims if claim.excursions is None]))
    reason = None
    if found["lower"] is None and found["upper"] is None:
        reason = "it proves no finite bound"
    elif asked and not proved:
        reason = "its claims are proved, but they do not show what was asked"
    return found | {
        "probability_asked": None if wanted is None else float(wanted),
        "probability_reached": outward(probability(reached[0])) if reached else 0.0,
        "confidence": outward(knowledge.confidence) if counts or len(runs) < len(claims) else 1.0,
        "sure_lower": outward(bound(1, None)),
        "sure_upper": outward(bound(-1, None), -1),
        "curve": [row(scope) for scope in counts],
        "valid": reason is None,
        "reason": reason,
    }
