"""Saves certificates so that no work is lost: neither an earlier run's, nor a long run's own."""

import contextlib
import math
import os
import time
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

import numpy as np

from verified_bounds.errors import InputError
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.difference import first_difference
from verified_bounds.model.problem import Problem
from verified_bounds.proof.archive import read_archive
from verified_bounds.proof.certificate import MOST_PROOFS, Certificate, stored_problem
from verified_bounds.proof.check import proved_again
from verified_bounds.proof.claims import SIGNS, Claim, Hints, Scope, combined
from verified_bounds.proof.fields import Fields
from verified_bounds.proof.landscape import Landscape
from verified_bounds.proof.watch import Halted, Watch
from verified_bounds.search.budget import Budget, checking_seconds

Path = str | os.PathLike[str]

_CHECKPOINT_SECONDS = 60.0


class Checkpoints:
    """Saves between rounds: before the next one would end more than a minute after the last save."""

    def __init__(self, path: Path | None) -> None:
        self._path, self._latest = path, time.monotonic()
        self._due = self._latest + _CHECKPOINT_SECONDS

    def save_if_due(self, certificate: Callable[[], Certificate]) -> None:
        now = time.monotonic()
        if self._path is not None and now + 2 * (now - self._latest) >= self._due:
            with contextlib.suppress(InputError):  # the last save will say so, if the disk is still full
                save_unless_worse(certificate(), self._path, unfinished=True)
            self._due = time.monotonic() + max(_CHECKPOINT_SECONDS, 10 * (time.monotonic() - now))
        self._latest = time.monotonic()


def save_unless_worse(new: Certificate, path: Path, unfinished: bool) -> tuple[bool, str | None]:
    """Returns whether the file was written, and what a user should know.

    A certificate that proves nothing replaces none that claims something. An `unfinished` one keeps whatever an
    earlier, valid one of the same problem proves beyond it.
    """
    claimed = claims_at(path) if unfinished or not _proves_something(new.claims) else ()
    if _proves_something(claimed) and not _proves_something(new.claims):
        return False, f"This run proved nothing, so {path} still holds the earlier certificate."
    note = None
    if _exceeds(claimed, new.claims) and (earlier := valid_at(path, new.knowledge.problem)):
        gains = _exceeds(new.claims, earlier.claims) or (new.counterexample and not earlier.counterexample)
        merged = _merged(new, earlier) if gains else None
        if merged is None:
            return False, f"The earlier certificate proves more than this run did, so {path} still holds it."
        new, note = merged, f"{path} also keeps what the earlier certificate proved beyond this run."
    new.save(path)
    return True, note


def claims_at(path: Path) -> tuple[Claim, ...]:
    """The numbers of the certificate at a path, unproved and without their hints. None, if it is no certificate."""
    try:
        return tuple(
            Claim(
                Scope(
                    entry.choice("side", list(SIGNS)),
                    entry.value("excursions", int, True),
                    entry.value("mean", bool),
                ),
                (),
                *map(entry.rational, ("bound", "threshold", "share")),
            )
            for entry in Fields(read_archive(path)[0], {}).objects("claims", 10**6)
        )
    except InputError:
        return ()


def valid_at(path: Path, problem: Problem, but_for_policy: bool = False) -> Certificate | None:
    """The certificate at a path, if it is about this problem and not found invalid within the limits of `check`."""
    try:
        stored = read_archive(path)
        theirs = stored_problem(*stored)
        pair = [replace(p, policy={}) for p in (theirs, problem)] if but_for_policy else [theirs, problem]
        if first_difference(*pair):
            return None
        earlier = Certificate.from_data(*stored)
    except InputError:
        return None
    with Budget(checking_seconds(path, exact=False)) as budget, np.errstate(all="ignore"):
        budget.monitor()
        with contextlib.suppress(Halted, MemoryError):
            if isinstance(proved_again(earlier, None, budget.watch), str):
                return None
    return earlier


def _proves_something(claims: tuple[Claim, ...]) -> bool:
    return any(claim.bound is not None or claim.share for claim in claims)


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


def _merged(new: Certificate, earlier: Certificate) -> Certificate | None:
    """None if the earlier hints do less for the new problem, as when its variables come in another order."""
    claims = {claim.scope: claim for claim in new.claims}
    with Budget(math.inf) as budget, np.errstate(all="ignore"):
        budget.monitor()
        for old in earlier.claims:
            if _says_more(old, claims.get(old.scope)):
                try:
                    claims[old.scope] = _united(claims.get(old.scope, old), old, new.knowledge, budget.watch)
                except (Halted, MemoryError):
                    return None
                if _height(claims[old.scope]) < _height(old):
                    return None
    return replace(new, claims=tuple(claims.values()), counterexample=new.counterexample)


def _united(claim: Claim, old: Claim, knowledge: Knowledge, watch: Watch) -> Claim:
    """With the proofs of both, in the order that gives the larger share."""
    objective = claim.scope.objective(knowledge, watch)
    assert objective is not None  # the claim was proved on it
    threshold = old.threshold if claim.threshold is None else claim.threshold
    theirs = [(hints, hints.prove(objective)) for hints in old.proofs]
    ours = (
        []
        if claim is old or threshold is None
        else [(hints, hints.prove(objective)) for hints in claim.proofs]
    )

    def made_of(proofs: list[tuple[Hints, Landscape]]) -> Claim:
        landscape = combined(objective, [landscape for _, landscape in proofs])
        united = Claim(claim.scope, tuple(hints for hints, _ in proofs), threshold=threshold)
        united = united.established_by(landscape).with_share(objective, landscape)
        # Rounding may fall short of a bound that was once a threshold.
        return (
            replace(united, bound=old.bound) if _height(united) < _height(old) <= landscape.bound else united
        )

    options = [made_of(proofs[:MOST_PROOFS]) for proofs in (theirs + ours, ours + theirs)]
    return max(options, key=lambda option: (option.share or 0, _height(option)))
