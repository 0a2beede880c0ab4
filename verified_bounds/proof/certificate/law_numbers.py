"""The numbers that a certificate with `laws` publishes."""

from fractions import Fraction
from typing import Any

from verified_bounds.claims.question import Question
from verified_bounds.claims.scope import SIGNS, Mean, Runs, Side
from verified_bounds.model.figures import json_ready
from verified_bounds.proof.certificate.claim import shown, shown_chance
from verified_bounds.proof.certificate.contents import Certificate
from verified_bounds.proof.laws.facts import Distribution, Facts, Tail, Value

_OTHER: dict[Side, Side] = {"lower": "upper", "upper": "lower"}
_POINTS = (1, 2, 5, 10, 25, *range(50, 1000, 50), 975, 990, 995, 998, 999)  # thousandths


def distribution_of(certificate: Certificate, side: Side) -> Distribution:
    """From every claim of that side."""
    assert certificate.laws is not None
    facts = [claim.facts for claim in certificate.laws.claims if claim.side == side]
    for claim in certificate.claims:
        if claim.scope.side == side and claim.bound is not None:
            bound = SIGNS[side] * claim.bound
            if isinstance(claim.scope, Runs):
                facts.append(
                    Facts(tails=[Tail(bound, 1 - certificate.knowledge.probability(claim.scope.excursions))])
                )
            elif isinstance(claim.scope, Mean):
                facts.append(Facts(bound))
    return Distribution(facts)


def law_numbers(certificate: Certificate, asked: Question | None) -> dict[str, Any]:
    laws, both = certificate.laws, {side: distribution_of(certificate, side) for side in SIGNS}
    assert laws is not None
    question, cvar = asked or laws.question, laws.question.cvar

    def published(side: Side, value: Value | None) -> float | None:
        return None if value is None else json_ready(shown(SIGNS[side] * Fraction(value), SIGNS[side]))

    found: dict[str, Any] = {
        "confidence": shown(laws.confidence(certificate.knowledge)),
        "excursions": None,
        "curve": [],
        "cvar": cvar and float(cvar),
        "cvar_lower": cvar and published("lower", both["lower"].mean_of_worst(cvar)),
        "distribution": [],
    }
    for side, own in both.items():
        found[f"expected_{side}"] = published(side, own.mean_of_worst(Fraction(1)))
        for tail in dict.fromkeys(filter(None, (own.quantile(Fraction(k, 1000)) for k in _POINTS))):
            point = {
                "side": side,
                "bound": published(side, tail.bound),
                "probability": shown_chance(1 - tail.miss),
            }
            found["distribution"] += [point] * (tail.miss > 0)

    miss, tails = 1 - (question.probability or Fraction(1)), dict[Side, Tail | None]()
    if question.threshold is None:
        tails = {side: both[side].quantile(miss / len(laws.sides)) for side in laws.sides}
    else:
        side, threshold = question.side, SIGNS[question.side] * question.threshold
        reaching = both[side].reaching(threshold)
        # The other side's tails say how often a run surely falls short.
        against = next((tail for tail in both[_OTHER[side]].tails if tail.bound > -threshold), None)
        is_proved, is_refuted = reaching and reaching.miss <= miss, against and against.miss < 1 - miss
        found["verdict"] = "proved" if is_proved else "refuted" if is_refuted else "undecided"
        found["at_least" if side == "lower" else "at_most"] = shown(question.threshold, SIGNS[side])
        found["share"] = 1.0 if is_proved else None
        tails = {side: reaching}
    chance = 1 - sum(tail.miss for tail in tails.values() if tail) if any(tails.values()) else 0
    found |= {side: published(side, met.bound) if (met := tails.get(side)) else None for side in SIGNS}
    found["probability"] = found["probability_reached"] = shown_chance(chance)
    found["probability_asked"] = question.probability and float(question.probability)
    return found
