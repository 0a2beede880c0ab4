"""Saves certificates so that no work is lost: neither an earlier run's, nor a long run's own."""

import contextlib
import math
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction

import numpy as np

from verified_bounds.api.opening import Claimed, certificate_from, read_claimed, stored_problem
from verified_bounds.claims.scope import SIGNS
from verified_bounds.errors import InputError
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.problem import Problem
from verified_bounds.model.stored.difference import first_difference
from verified_bounds.proof.certificate.archive import read_archive
from verified_bounds.proof.certificate.check import proved_again
from verified_bounds.proof.certificate.claim import Claim, Hints, combined
from verified_bounds.proof.certificate.contents import MOST_PROOFS, Certificate, may_go_with_laws
from verified_bounds.proof.certificate.verdict import Bounds
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.start_bounds import StartBounds
from verified_bounds.proof.watch import Halted, Watch
from verified_bounds.search.budget import Budget, checking_seconds, obeying

Path = str | os.PathLike[str]

_CHECKPOINT_SECONDS = 60.0
_LEAST_CHECKING_SECONDS = 2.0


class Checkpoints:
    """Saves between rounds: before the next one would end more than a minute after the last save."""

    def __init__(self, path: Path | None, memory_limit: float | None) -> None:
        self._path, self._memory_limit, self._latest = path, memory_limit, time.monotonic()
        self._due = self._latest + _CHECKPOINT_SECONDS

    def save_if_due(self, certificate: Callable[[], Certificate]) -> None:
        now = time.monotonic()
        if self._path is not None and now + 2 * (now - self._latest) >= self._due:
            with contextlib.suppress(InputError):  # the last save will say so, if the disk is still full
                save_unless_worse(certificate(), self._path, True, 0.0, self._memory_limit)
            self._due = time.monotonic() + max(_CHECKPOINT_SECONDS, 10 * (time.monotonic() - now))
        self._latest = time.monotonic()


def save_unless_worse(
    new: Certificate, path: Path, unfinished: bool, seconds: float, memory_limit: float | None
) -> tuple[bool, str | None]:
    """Returns whether the file was written, and what a user should know.

    A certificate that proves nothing replaces none that claims something. An `unfinished` one keeps whatever an
    earlier, valid one of the same problem proves beyond it. `seconds` is the time that the run has taken.
    """
    is_empty = Claimed(new.claims, bool(new.law_claims)).is_empty and new.counterexample is None
    claimed = claims_at(path) if unfinished or is_empty else Claimed()
    if is_empty and not claimed.is_empty:
        return False, f"This run proved nothing, so {path} still holds the earlier certificate."
    may_exceed = claimed.has_law_claims or _exceeds(claimed.claims, new.claims)
    earlier = certificate_at(path, new.knowledge.problem) if may_exceed else None
    if earlier and _adds_to(earlier, new):
        merged = None
        if _adds_to(new, earlier) or (new.counterexample and not earlier.counterexample):
            with _limited(checking_seconds(path, exact=False), memory_limit) as watch:
                merged = _merged(new, earlier, watch)
        if merged is not None:
            merged.save(path)
            return True, f"{path} also keeps what the earlier certificate proved beyond this run."
        if not _answers_better(new, earlier) and seems_valid(earlier, seconds, memory_limit):
            return False, f"The earlier certificate proves more than this run did, so {path} still holds it."
    new.save(path)
    return True, None


def claims_at(path: Path) -> Claimed:
    """Nothing, if it is no certificate."""
    try:
        return read_claimed(path)
    except InputError:
        return Claimed()


def certificate_at(path: Path, problem: Problem) -> Certificate | None:
    """Not yet proved. None unless it is about this problem."""
    try:
        stored = read_archive(path)
        return None if first_difference(stored_problem(*stored), problem) else certificate_from(*stored)
    except InputError:
        return None


def seems_valid(certificate: Certificate, seconds: float, memory_limit: float | None = None) -> bool:
    """Whether it is not found invalid in a small part of the `seconds` that the run has taken."""
    with _limited(max(_LEAST_CHECKING_SECONDS, seconds / 4), memory_limit) as watch:
        return not isinstance(proved_again(certificate, watch), str)
    return True


@contextlib.contextmanager
def _limited(seconds: float, memory_limit: float | None) -> Iterator[Watch]:
    """Leaves the block at a limit, but not for the Ctrl-C that ended a sweep."""
    with obeying(Watch()), Budget(seconds, memory_limit) as budget, np.errstate(all="ignore"):
        budget.monitor()
        with contextlib.suppress(Halted, MemoryError):
            yield budget.watch


def _height(claim: Claim | None) -> Fraction | float:
    return -math.inf if claim is None or claim.bound is None else SIGNS[claim.scope.side] * claim.bound


def _says_more(claim: Claim, rival: Claim | None) -> bool:
    if _height(claim) > _height(rival):
        return True
    if claim.threshold is None or not claim.share:
        return False
    sign = SIGNS[claim.scope.side]
    if rival is not None and rival.threshold is not None and sign * rival.threshold >= sign * claim.threshold:
        return claim.share > (rival.share or 0) and _height(rival) < sign * claim.threshold
    return _height(rival) < sign * claim.threshold


def _exceeds(claims: tuple[Claim, ...], rivals: tuple[Claim, ...]) -> bool:
    by_scope = {rival.scope: rival for rival in rivals}
    return any(_says_more(claim, by_scope.get(claim.scope)) for claim in claims)


def _adds_to(one: Certificate, other: Certificate) -> bool:
    return _exceeds(one.claims, other.claims) or bool(one.laws and one.laws.beyond(other.law_claims))


def _answers_better(new: Certificate, earlier: Certificate) -> bool:
    """Whether a user who was told the new result would be misled by the earlier file."""
    if new.laws is not None:
        return bool(new.laws.beyond(earlier.law_claims))
    headline, ours, theirs = new.claims[0], Bounds(new), Bounds(earlier)
    if new.question.threshold is not None and (ours.proves(new.question) or theirs.proves(new.question)):
        return not theirs.proves(new.question)
    return _height(headline) > _height(replace(headline, bound=theirs[headline.scope]))


def _merged(new: Certificate, earlier: Certificate, watch: Watch) -> Certificate | None:
    """None if one file cannot hold both, or if the earlier hints prove less than they claim."""
    claims, laws = {claim.scope: claim for claim in new.claims}, new.laws
    if laws is None and earlier.law_claims:
        return None
    if laws is not None and not may_go_with_laws(earlier.claims, new.knowledge):
        return None
    if laws is not None and earlier.laws is not None:
        kept = earlier.laws.kept_for(laws).beyond(laws.claims)
        if replace(laws, claims=kept).flaw(new.knowledge, watch):
            return None
        laws = laws.joined(kept)
    for old in earlier.claims:
        if _says_more(old, claims.get(old.scope)):
            claims[old.scope] = _united(claims.get(old.scope, old), old, new.knowledge, watch)
            if _height(claims[old.scope]) < _height(old):
                return None
    return replace(new, claims=tuple(claims.values()), laws=laws)


def _united(claim: Claim, old: Claim, knowledge: Knowledge, watch: Watch) -> Claim:
    """With the proofs of both, in the order that gives the larger share."""
    objective = Objective.of(claim.scope, knowledge, watch)
    threshold = old.threshold if claim.threshold is None else claim.threshold
    theirs = [(hints, hints.prove(objective)) for hints in old.proofs]
    ours = (
        []
        if claim is old or threshold is None
        else [(hints, hints.prove(objective)) for hints in claim.proofs]
    )

    floor, tail = max(((own.floor(objective), own.tail) for own in (claim, old)), key=lambda pair: pair[0])

    def made_of(proofs: list[tuple[Hints, StartBounds]]) -> Claim:
        start_bounds = combined(objective, [start_bounds for _, start_bounds in proofs], floor)
        united = Claim(claim.scope, tuple(hints for hints, _ in proofs), threshold=threshold, tail=tail)
        united = united.established_by(objective, start_bounds).with_share(objective, start_bounds)
        # Rounding may fall short of a bound that was once a threshold.
        return (
            replace(united, bound=old.bound)
            if _height(united) < _height(old) <= start_bounds.bound
            else united
        )

    options = [made_of(proofs[:MOST_PROOFS]) for proofs in (theirs + ours, ours + theirs)]
    return max(options, key=lambda option: (option.share or 0, _height(option)))
