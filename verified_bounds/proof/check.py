"""Checks a certificate: the proofs again, without any search."""

import os
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from verified_bounds.arithmetic.environment import require_safe_arithmetic
from verified_bounds.errors import InputError, UnreadableCertificate, UnsafeArithmetic
from verified_bounds.model.difference import first_difference
from verified_bounds.model.problem import Problem
from verified_bounds.model.written import problem_text
from verified_bounds.proof.certificate import Certificate
from verified_bounds.proof.cluster import Cluster
from verified_bounds.proof.cluster_tubes import tube_spreader
from verified_bounds.proof.findings import Findings, findings_of
from verified_bounds.proof.landscape import Landscape
from verified_bounds.proof.question import Question
from verified_bounds.proof.verdict import Bounds
from verified_bounds.proof.watch import Watch


@dataclass(kw_only=True)
class Checked(Findings):
    """What a certificate proves. One with a claim that fails proves nothing, and has only its `reason`."""

    valid: bool
    reason: str | None = None
    problem: str | None = None  # written out from the graph that was checked


def check(certificate: Certificate, asked: Question | None, cluster: Cluster | None, watch: Watch) -> Checked:
    landscape = proved_again(certificate, cluster, watch)
    if isinstance(landscape, str):
        return Checked(valid=False, reason=landscape)
    if certificate.lacks_share:
        headline, *others = certificate.claims
        objective = headline.scope.runs_objective(certificate.knowledge, watch)
        certificate = replace(certificate, claims=(headline.with_share(objective, landscape), *others))
    found = findings_of(certificate, landscape, asked, watch)
    is_met = asked is None or Bounds(certificate).proves(asked)
    is_bounded = found["lower"] is not None or found["upper"] is not None
    return concluded(is_met and is_bounded, found, certificate, asked)


def concluded(
    valid: bool, found: dict[str, Any], certificate: Certificate, asked: Question | None
) -> Checked:
    """For a certificate whose claims all hold."""
    checked = Checked(valid=valid, problem=problem_text(certificate.knowledge.problem), **found)
    return checked if valid else replace(checked, reason=_shortfall(checked, asked or Question()))


def _shortfall(found: Findings, asked: Question) -> str:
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
        read = Certificate.read(path, watch)
    except (UnreadableCertificate, UnsafeArithmetic):
        raise
    except InputError as error:
        return Checked(valid=False, reason=f"its problem contradicts itself: {error}")
    if problem is not None and (key := first_difference(read.knowledge.problem, problem)):
        return Checked(valid=False, reason=f"it is about another problem: {key} differs")
    return read


def proved_again(certificate: Certificate, cluster: Cluster | None, watch: Watch) -> Landscape | str:
    """The headline's landscape if every claim is proved, and otherwise why one is not."""
    spread, landscapes = tube_spreader(cluster, certificate.knowledge.problem), list[Landscape]()
    for claim in certificate.claims:
        watch.check()
        objective = claim.scope.objective(certificate.knowledge, watch)
        assert objective is not None  # reading refuses a scope without one
        spread(claim.scope, objective)
        landscape = claim.landscape(objective)
        if flaw := claim.flaw(objective, landscape):
            return flaw
        landscapes = landscapes or [landscape]
    return landscapes[0]
