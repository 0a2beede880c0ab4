"""Checks a certificate: the proofs again, without any search."""

from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from typing import Any

from verified_bounds.claims.question import Question
from verified_bounds.claims.scope import Scope
from verified_bounds.proof.certificate.contents import Certificate
from verified_bounds.proof.certificate.published import Checked, Published, published_by, speaks_of_laws
from verified_bounds.proof.certificate.verdict import Bounds
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.start_bounds import StartBounds
from verified_bounds.proof.watch import Watch
from verified_bounds.writers.problem_text import problem_text

Spread = Callable[[Scope, Objective], None]  # lets an objective share its tubes with other machines


def check(
    certificate: Certificate, asked: Question | None, watch: Watch, spread: Spread | None = None,
    spread_samples: Callable[[Any], None] | None = None, seed: int | None = None,
) -> Checked:  # fmt: skip
    """With a `seed`, sampled claims give way to what its draws prove."""
    start_bounds = proved_again(certificate, watch, spread, spread_samples)
    if isinstance(start_bounds, str):
        return Checked(valid=False, reason=start_bounds)
    if seed is not None and certificate.laws is not None:
        laws = certificate.laws.redrawn(seed, certificate.knowledge, watch, spread_samples)
        certificate = replace(certificate, laws=laws)
    found = published_by(certificate, start_bounds, asked, watch)
    checked = Checked(valid=True, problem=problem_text(certificate.knowledge.problem), **found)
    if not speaks_of_laws(certificate, asked):
        is_met = asked is None or Bounds(certificate).proves(asked)
        is_met = is_met and (checked.lower, checked.upper) != (None, None)
    elif asked is None:
        is_met = checked.has_a_bound
    else:
        is_met = checked.verdict in (None, "proved") and (checked.lower, checked.upper) != (None, None)
    if is_met:
        return checked
    return replace(checked, valid=False, reason=shortfall(checked, asked or Question()))


def shortfall(found: Published, asked: Question) -> str:
    odds = "" if asked.probability is None else f" with probability {found.probability_asked}"
    reached = f"only with probability {found.probability_reached}"
    if asked.threshold is None:
        if found.probability_reached:
            return f"it claims no finite bound{odds or ' in its headline'}: it proves one {reached}"
        return f"it claims no finite bound{odds * bool(found.distribution)}"
    threshold = Decimal(asked.threshold.numerator) / asked.threshold.denominator
    if found.probability_reached:
        basis = " in the data" * bool(found.curve)  # under laws, it may be in the sampling
        trust = "" if found.confidence == 1 else f", at confidence {found.confidence}{basis}"
        return f"it does not meet {threshold}{odds or ' for every run'}: it proves that {reached}{trust}"
    if any(point["side"] == asked.side for point in found.distribution):
        return f"none of its {asked.side} bounds meets {threshold}: the probability reached is 0"
    bound = getattr(found, asked.side)
    proved = f"no {asked.side} bound" if bound is None else f"only the {asked.side} bound {bound}"
    return f"it claims {proved}, which does not meet {threshold}{odds}: the probability reached is 0"


def proved_again(
    certificate: Certificate, watch: Watch, spread: Spread | None = None,
    spread_samples: Callable[[Any], None] | None = None,
) -> StartBounds | str:  # fmt: skip
    """The headline's start bounds if every claim is proved, and otherwise why one is not."""
    proved: list[StartBounds] = []
    for claim in certificate.claims:
        watch.check()
        objective = claim.objective(certificate.knowledge, watch)
        if spread is not None:
            spread(claim.scope, objective)
        start_bounds = claim.start_bounds(objective)
        if flaw := claim.flaw(objective, start_bounds):
            return flaw
        proved = proved or [start_bounds]
    laws = certificate.laws
    return (laws and laws.flaw(certificate.knowledge, watch, spread_samples)) or proved[0]
