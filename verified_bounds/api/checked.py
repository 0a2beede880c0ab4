"""Checks a certificate: the proofs again, without any search."""

import os
from dataclasses import replace
from decimal import Decimal
from typing import Any

from verified_bounds.api.migration import read_certificate
from verified_bounds.arithmetic.environment import require_safe_arithmetic
from verified_bounds.claims.question import Question
from verified_bounds.cluster.connection import Cluster
from verified_bounds.cluster.tube_jobs import tube_spreader
from verified_bounds.errors import InputError, UnreadableCertificate, UnsafeArithmetic
from verified_bounds.model.problem import Problem
from verified_bounds.model.stored.difference import first_difference
from verified_bounds.proof.certificate.contents import Certificate
from verified_bounds.proof.certificate.published import Checked, Published, published_by
from verified_bounds.proof.certificate.verdict import Bounds
from verified_bounds.proof.start_bounds import StartBounds
from verified_bounds.proof.watch import Watch
from verified_bounds.writers.problem_text import problem_text


def check(certificate: Certificate, asked: Question | None, cluster: Cluster | None, watch: Watch) -> Checked:
    start_bounds = proved_again(certificate, cluster, watch)
    if isinstance(start_bounds, str):
        return Checked(valid=False, reason=start_bounds)
    found = published_by(certificate, start_bounds, asked, watch)
    is_met = asked is None or Bounds(certificate).proves(asked)
    is_bounded = found["lower"] is not None or found["upper"] is not None
    return concluded(is_met and is_bounded, found, certificate, asked)


def concluded(
    valid: bool, found: dict[str, Any], certificate: Certificate, asked: Question | None
) -> Checked:
    """For a certificate whose claims all hold."""
    checked = Checked(valid=valid, problem=problem_text(certificate.knowledge.problem), **found)
    return checked if valid else replace(checked, reason=_shortfall(checked, asked or Question()))


def _shortfall(found: Published, asked: Question) -> str:
    odds = "" if asked.probability is None else f" with probability {found.probability_asked}"
    reached = f"only with probability {found.probability_reached}"
    if asked.threshold is None:
        if found.probability_reached:
            return f"it claims no finite bound{odds or ' in its headline'}: it proves one {reached}"
        return "it claims no finite bound"
    threshold = Decimal(asked.threshold.numerator) / asked.threshold.denominator
    if found.probability_reached:
        trust = "" if found.confidence == 1 else f", at confidence {found.confidence} in the data"
        return f"it does not meet {threshold}{odds or ' for every run'}: it proves that {reached}{trust}"
    bound = getattr(found, asked.side)
    proved = f"no {asked.side} bound" if bound is None else f"only the {asked.side} bound {bound}"
    return f"it claims {proved}, which does not meet {threshold}{odds}: the probability reached is 0"


def read_matching(
    path: str | os.PathLike[str], problem: Problem | None, watch: Watch
) -> Certificate | Checked:
    """The certificate, not yet proved; or the verdict, if it could not be valid for this problem."""
    require_safe_arithmetic()
    if problem is not None and not isinstance(problem, Problem):
        raise InputError(
            f"check takes a problem, not {type(problem).__name__}: read a file with vb.load(path)"
        )
    try:
        read = read_certificate(path, watch)
    except (UnreadableCertificate, UnsafeArithmetic):
        raise
    except InputError as error:
        return Checked(valid=False, reason=f"its problem contradicts itself: {error}")
    if problem is not None and (key := first_difference(read.knowledge.problem, problem)):
        return Checked(valid=False, reason=f"it is about another problem: {key} differs")
    return read


def proved_again(certificate: Certificate, cluster: Cluster | None, watch: Watch) -> StartBounds | str:
    """The headline's start bounds if every claim is proved, and otherwise why one is not."""
    spread, proved = tube_spreader(cluster, certificate.knowledge.problem), list[StartBounds]()
    for claim in certificate.claims:
        watch.check()
        objective = claim.objective(certificate.knowledge, watch)
        spread(claim.scope, objective)
        start_bounds = claim.start_bounds(objective)
        if flaw := claim.flaw(objective, start_bounds):
            return flaw
        proved = proved or [start_bounds]
    return proved[0]
