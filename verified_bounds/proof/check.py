"""Checks a certificate: the proofs again, without any search."""

import os
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

import numpy as np

from verified_bounds.arithmetic.environment import require_safe_arithmetic
from verified_bounds.errors import InputError, UnreadableCertificate, UnsafeArithmetic
from verified_bounds.model.difference import first_difference
from verified_bounds.model.numerals import exact_number
from verified_bounds.model.problem import Problem
from verified_bounds.model.written import problem_text
from verified_bounds.proof.certificate import Certificate
from verified_bounds.proof.claims import SIGNS, Scope, Side, combined, shown
from verified_bounds.proof.cluster import Cluster
from verified_bounds.proof.cluster_tubes import tube_spreader
from verified_bounds.proof.findings import Findings, findings_of
from verified_bounds.proof.watch import Watch

Number = int | float | str | Decimal | Fraction


@dataclass(kw_only=True)
class Checked(Findings):
    """What a certificate proves. An invalid one proves nothing, and has only its `reason`."""

    valid: bool
    reason: str | None = None
    problem: str | None = None  # written out from the graph that was checked


def threshold_of(at_least: Number | None, at_most: Number | None) -> tuple[Side, Fraction] | None:
    if at_least is not None and at_most is not None:
        raise InputError("--at-least and --at-most ask different questions: give one at a time")
    for side, option, value in (("lower", "--at-least", at_least), ("upper", "--at-most", at_most)):
        if value is not None:
            try:
                exact = value if isinstance(value, Fraction) else exact_number(value)
            except (ValueError, ArithmeticError, TypeError):
                raise InputError(f"{option} needs a finite number such as -12.5, not {value!r}") from None
            return ("lower" if side == "lower" else "upper"), exact
    return None


def check(
    certificate: str | os.PathLike[str],
    problem: Problem | None = None,
    *,
    at_least: Number | None = None,
    at_most: Number | None = None,
    cluster: Cluster | None = None,
    watch: Watch | None = None,
) -> Checked:
    """Prove a certificate's claims again. Raises `UnreadableCertificate` for a file that is not one.

    With `problem`, it must also be about that problem; with `at_least` or `at_most`, it must prove that much.
    """
    read = read_matching(certificate, problem, at_least, at_most, watch)
    if isinstance(read, Checked):
        return read
    if reason := _flaw(read, cluster, watch):
        return Checked(valid=False, reason=reason)
    return Checked(valid=True, problem=problem_text(read.knowledge.problem), **findings_of(read))


def read_matching(
    certificate: str | os.PathLike[str],
    problem: Problem | None,
    at_least: Number | None,
    at_most: Number | None,
    watch: Watch | None,
) -> Certificate | Checked:
    """The certificate, not yet proved; or the verdict, if it could not be valid for what is asked."""
    require_safe_arithmetic()
    if problem is not None and not isinstance(problem, Problem):
        raise InputError(
            f"check takes a problem, not {type(problem).__name__}: read a file with vb.load(path)"
        )
    wanted = threshold_of(at_least, at_most)
    try:
        read = Certificate.read(certificate, watch)
    except (UnreadableCertificate, UnsafeArithmetic):
        raise
    except InputError as error:
        return Checked(valid=False, reason=f"its problem contradicts itself: {error}")
    reason = _mismatch(read, problem, wanted)
    return Checked(valid=False, reason=reason) if reason else read


def _mismatch(
    certificate: Certificate, problem: Problem | None, wanted: tuple[Side, Fraction] | None
) -> str | None:
    if problem is not None and (key := first_difference(certificate.knowledge.problem, problem)):
        return f"it is about another problem: {key} differs"
    if wanted is not None:
        side, threshold = wanted
        scope = Scope(side, certificate.claims[0].scope.excursions)
        bound = next((claim.bound for claim in certificate.claims if claim.scope == scope), None)
        if bound is None or SIGNS[side] * (bound - threshold) < 0:
            claimed = (
                f"no {side} bound" if bound is None else f"only the {side} bound {shown(bound, SIGNS[side])}"
            )
            return f"it claims {claimed}, which does not meet {Decimal(threshold.numerator) / threshold.denominator}"
    return None


def _flaw(certificate: Certificate, cluster: Cluster | None, watch: Watch | None) -> str | None:
    spread = tube_spreader(cluster, certificate.knowledge.problem)
    for claim in certificate.claims:
        objective = claim.scope.objective(certificate.knowledge, watch)
        assert objective is not None  # reading refuses a scope without one
        spread(claim.scope, objective)
        with np.errstate(all="ignore"):
            landscape = combined(objective, [hints.prove(objective) for hints in claim.proofs])
            if flaw := claim.flaw(landscape):
                return flaw
    return None
