"""What is published from a file with the key `laws`."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from ...certificate.records import Claim, Facts, LawClaims, Samples, Tail
from ...laws.learned import sampling_risk
from ...learning.knowledge import Knowledge
from ...numbers.ranges import doubles_around
from ..published import Question, outward, publish
from .facts import Distribution

NAMES = {1: "lower", -1: "upper"}
THOUSANDTHS = (1, 2, 5, 10, 25, *range(50, 951, 50), 975, 990, 995, 998, 999)


def chance(value: Fraction) -> float | None:
    """Rounded down. Near 1, eleven digits would say too little."""
    if not 1 - Fraction(1, 10**6) < value < 1:
        return outward(value)
    units = math.floor(value * 10**15)
    return next(x for x in (units / 10**15, (units - 1) / 10**15) if x <= doubles_around(value)[0])


def _side(sign: int, claims: Sequence[Claim], laws: LawClaims, knowledge: Knowledge) -> Distribution:
    facts = [claim.facts for claim in laws.claims if claim.sign == sign]
    for claim in claims:
        if claim.sign == sign and claim.bound is not None and claim.mean:
            facts.append(Facts(mean=sign * claim.bound))
        elif claim.sign == sign and claim.bound is not None:
            facts.append(Facts(tails=[(sign * claim.bound, 1 - knowledge.probability(claim.excursions))]))
    return Distribution(facts)


def _turned(value: Fraction | None, sign: int) -> float | None:
    return None if value is None else outward(sign * value, sign)


def publish_laws(
    claims: Sequence[Claim], laws: LawClaims, knowledge: Knowledge, asked: Question | None
) -> dict[str, Any]:
    sides = {sign: _side(sign, claims, laws, knowledge) for sign in NAMES}
    sign, threshold, wanted = asked or Question(laws.signs[0], laws.threshold, laws.probability)
    q = 1 - (wanted or Fraction(1))
    found = publish(claims, knowledge, Question(1, None, None), False)
    tails: dict[int, Tail | None] = {}
    if threshold is None:
        tails = {side: sides[side].quantile(q / len(laws.signs)) for side in laws.signs}
    else:
        tails[sign] = tail = sides[sign].reaching(sign * threshold)
        proved = tail is not None and tail[1] <= q
        refuted = any(bound > -sign * threshold and miss < 1 - q for bound, miss in sides[-sign].tails)
        found["verdict"] = "proved" if proved else "refuted" if refuted else "undecided"
        found["at_least" if sign == 1 else "at_most"] = outward(threshold, sign)
        found["share"] = 1.0 if proved else None
    misses = [tail[1] for tail in tails.values() if tail]
    for side, name in NAMES.items():
        found[name] = _turned((tails.get(side) or (None,))[0], side)
        found[f"expected_{name}"] = _turned(sides[side].worst_mean(Fraction(1)), side)
        quantiles = dict.fromkeys(sides[side].quantile(Fraction(k, 1000)) for k in THOUSANDTHS)
        found["distribution"] += [
            {"side": name, "bound": _turned(bound, side), "probability": chance(1 - miss)}
            for bound, miss in filter(None, quantiles)
            if miss > 0
        ]
    if laws.cvar is not None:
        found |= {"cvar": float(laws.cvar), "cvar_lower": outward(sides[1].worst_mean(laws.cvar))}
    found["probability"] = found["probability_reached"] = (
        chance(1 - sum(misses, Fraction(0))) if misses else 0.0
    )

    problem, sampled = knowledge.problem, any(isinstance(claim.proof, Samples) for claim in laws.claims)
    confidence = problem.confidence if laws.learned else 1 - sampling_risk(problem) * sampled
    found |= {"confidence": outward(confidence), "excursions": None, "curve": []}
    found["probability_asked"] = None if wanted is None else float(wanted)
    bounded = found["lower"] is not None or found["upper"] is not None
    means = any(found[key] is not None for key in ("expected_lower", "expected_upper", "cvar_lower"))
    reason = None
    if not (bounded or means or found["distribution"]):
        reason = "it proves no finite bound"
    elif asked and not (bounded and found["verdict"] in (None, "proved")):
        reason = "its claims are proved, but they do not show what was asked"
    return found | {"valid": reason is None, "reason": reason}
