"""The numbers that a certificate's claims stand for, as `certify` and `check` both publish them."""

from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from typing import Any

from verified_bounds.claims.question import Question
from verified_bounds.claims.scope import SIGNS, Mean, Runs, Scope
from verified_bounds.model.figures import json_ready
from verified_bounds.proof.certificate.claim import shown
from verified_bounds.proof.certificate.contents import Certificate
from verified_bounds.proof.certificate.verdict import Bounds, Excursions, is_likely_enough, is_refuted
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.start_bounds import StartBounds
from verified_bounds.proof.starts.share import Named, proved_boxes, surely_has_a_start
from verified_bounds.proof.watch import Watch


@dataclass(kw_only=True)
class Published:
    """A bound that was not proved is None. Every number is rounded towards the safe side."""

    lower: float | None = None
    upper: float | None = None
    excursions: int | None = None  # that a run may take under these bounds; None if they are sure
    verdict: str | None = None  # on the threshold: "proved", "refuted" or "undecided"
    at_least: float | None = None
    at_most: float | None = None
    share: float | None = None  # of the allowed starts, for which the threshold is proved
    boxes: list[Named] | None = field(default=None, repr=False)  # of those starts
    probability: float | None = None
    probability_asked: float | None = None
    probability_reached: float | None = None  # with which the threshold, or else some bound, is proved
    confidence: float | None = None
    sure_lower: float | None = None  # from sure knowledge alone
    sure_upper: float | None = None
    expected_lower: float | None = None
    expected_upper: float | None = None
    cvar: float | None = None  # the share of worst runs whose mean is at least `cvar_lower`
    cvar_lower: float | None = None
    distribution: list[dict[str, Any]] = field(default_factory=list, repr=False)  # bounds by probability
    curve: list[dict[str, Any]] = field(default_factory=list)  # bounds and probability, by excursions
    assumptions: list[str] = field(default_factory=list)
    inputs: list[dict[str, Any]] = field(default_factory=list)
    trusted: list[str] = field(default_factory=list)  # other machines, whose answers nobody checked
    question: Question = field(default=Question(), repr=False, metadata={"json": False})  # unrounded

    @property
    def has_a_bound(self) -> bool:
        ends = self.lower, self.upper, self.expected_lower, self.expected_upper, self.cvar_lower
        return any(end is not None for end in ends) or bool(self.distribution)

    def to_json(self) -> dict[str, Any]:
        public = (entry.name for entry in fields(self) if entry.metadata.get("json", True))
        return {name: json_ready(getattr(self, name)) for name in public}


@dataclass(kw_only=True)
class Checked(Published):
    """What a certificate proves. One with a claim that fails proves nothing, and has only its `reason`."""

    valid: bool
    reason: str | None = None
    problem: str | None = None  # written out from the graph that was checked


def published_by(
    certificate: Certificate,
    start_bounds: StartBounds,
    asked: Question | None = None,
    watch: Watch | None = None,
) -> dict[str, Any]:
    """The fields of `Published`, for claims that have been proved. `start_bounds` are the headline's."""
    certificate = certificate if speaks_of_laws(certificate, asked) else replace(certificate, laws=None)
    found = numbers_of(certificate, asked)
    found["assumptions"], knowledge = certificate.assumptions, certificate.knowledge
    if knowledge.problem.assume and not surely_has_a_start(
        Objective.of(certificate.headline, knowledge, watch)
    ):
        found["assumptions"].append(
            "Some start meets `assume`. If none does, the bounds speak of no run at all."
        )
    return found | illustrated(found, certificate, start_bounds, asked or certificate.question, watch)


def speaks_of_laws(certificate: Certificate, asked: Question | None) -> bool:
    """A claim on every run does not come with a confidence that only other claims need."""
    return certificate.laws is not None and not (asked is not None and asked.is_of_every_run)


def numbers_of(certificate: Certificate, asked: Question | None) -> dict[str, Any]:
    if speaks_of_laws(certificate, asked):
        from verified_bounds.proof.certificate.law_numbers import law_numbers

        return numbers_of(replace(certificate, laws=None), Question()) | law_numbers(certificate, asked)
    knowledge, bounds, question = certificate.knowledge, Bounds(certificate), asked or certificate.question

    def bound(scope: Scope) -> float | None:
        value = bounds[scope]
        return None if value is None else json_ready(shown(value, SIGNS[scope.side]))

    def at(excursions: Excursions) -> dict[str, Any]:
        return {
            "excursions": excursions,
            "lower": bound(Runs("lower", excursions)),
            "upper": bound(Runs("upper", excursions)),
            "probability": shown(bounds.probability(excursions)),
        }

    curve, log = [at(m) for m in bounds.candidates if m is not None], knowledge.problem.log
    learned = bool(curve) or any(isinstance(claim.scope, Mean) for claim in certificate.claims)
    found = at(bounds.published(question)) | {
        "confidence": shown(knowledge.confidence if learned else Fraction(1)),
        "sure_lower": bound(Runs("lower")),
        "sure_upper": bound(Runs("upper")),
        "expected_lower": bound(Mean("lower")),
        "curve": curve,
        "inputs": [] if log is None else [dict(vars(entry)) for entry in log.inputs],
    }
    answering = bounds.answering(question)
    found["probability_reached"] = shown(bounds.probability(answering[-1])) if answering else 0.0
    if question.probability is not None:
        found["probability_asked"] = float(question.probability)
    if question.threshold is not None:
        proved, side = bounds.proves(question), question.side
        found["verdict"] = "proved" if proved else "undecided"
        found["at_least" if side == "lower" else "at_most"] = shown(question.threshold, SIGNS[side])
        found["share"] = 1.0 if proved else _headline_share(certificate, asked)
        if question.probability is not None:
            found["probability"] = found["probability_reached"]
    return found


def _headline_share(certificate: Certificate, asked: Question | None) -> float | None:
    headline, question = certificate.claims[0], asked or certificate.question
    # A file's own threshold without a probability is published with that of its headline.
    applies = (asked is None and question.probability is None) or (
        (question.side, question.threshold) == (headline.scope.side, headline.threshold)
        and is_likely_enough(certificate.knowledge, question, certificate.headline.excursions)
    )
    return shown(headline.share) if applies and headline.share is not None else None


def illustrated(
    numbers: dict[str, Any],
    certificate: Certificate,
    start_bounds: StartBounds,
    question: Question,
    watch: Watch | None,
) -> dict[str, Any]:
    """What goes with the numbers, whichever checker gave them: the boxes and a refutation."""
    knowledge, scope = certificate.knowledge, certificate.claims[0].scope
    found: dict[str, Any] = {"question": question}
    if numbers.get("verdict") == "undecided" and is_refuted(certificate, question, watch):
        found["verdict"] = "refuted"
    if question.threshold is not None and numbers["share"] is not None:
        objective = Objective.of(scope, knowledge, watch)
        threshold = SIGNS[question.side] * question.threshold
        if numbers["verdict"] == "proved":
            start_bounds, threshold = StartBounds.flat(objective.start, 0.0), Fraction(0)
        found["boxes"] = proved_boxes(objective, start_bounds, threshold)
    return found
