"""The numbers that a certificate's claims stand for, as `certify` and `check` both publish them."""

import math
from dataclasses import dataclass, field, fields
from fractions import Fraction
from typing import Any

from verified_bounds.proof.certificate import Certificate
from verified_bounds.proof.claims import SIGNS, Scope, Side, shown


@dataclass(kw_only=True)
class Findings:
    """A bound that was not proved is None. Every number is rounded towards the safe side."""

    lower: float | None = None
    upper: float | None = None
    at_least: float | None = None  # the return that `share` of the starts are proved to reach
    at_most: float | None = None
    share: float | None = None
    probability: float | None = None
    confidence: float | None = None
    sure_lower: float | None = None  # from sure knowledge alone
    sure_upper: float | None = None
    expected_lower: float | None = None
    curve: list[dict[str, Any]] = field(default_factory=list)  # bounds and probability, by excursions
    assumptions: list[str] = field(default_factory=list)
    inputs: list[dict[str, Any]] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        public = (entry.name for entry in fields(self) if entry.metadata.get("json", True))
        return {name: _finite(getattr(self, name)) for name in public}


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def findings_of(certificate: Certificate) -> dict[str, Any]:
    """The fields of `Findings`, for claims that have been proved."""
    knowledge, headline = certificate.knowledge, certificate.claims[0]
    bounds = {claim.scope: claim.bound for claim in certificate.claims}

    def bound(side: Side, excursions: int | None, mean: bool = False) -> float | None:
        value = bounds.get(Scope(side, excursions, mean))
        return None if value is None else _finite(shown(value, SIGNS[side]))

    def at(excursions: int | None) -> dict[str, Any]:
        probability = shown(knowledge.probability(excursions))
        return {
            "lower": bound("lower", excursions),
            "upper": bound("upper", excursions),
            "probability": probability,
        }

    budgets = sorted({scope.excursions for scope in bounds if scope.excursions is not None})
    side, log = headline.scope.side, knowledge.problem.log
    learned = bool(budgets) or any(scope.mean for scope in bounds)
    found = at(headline.scope.excursions) | {
        "confidence": shown(knowledge.confidence if learned else Fraction(1)),
        "sure_lower": bound("lower", None),
        "sure_upper": bound("upper", None),
        "expected_lower": bound("lower", None, mean=True),
        "curve": [{"excursions": budget} | at(budget) for budget in budgets],
        "assumptions": certificate.assumptions,
        "inputs": [] if log is None else [dict(vars(entry)) for entry in log.inputs],
    }
    if headline.threshold is not None and headline.share is not None:
        found["at_least" if side == "lower" else "at_most"] = shown(headline.threshold, SIGNS[side])
        found["share"] = shown(headline.share)
    return found
