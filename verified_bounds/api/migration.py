"""Gives a certificate of format version 1 the hints that its rules fixed.

Nothing here is trusted: today's rules prove the claims again, on the problem that `check` then prints.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from verified_bounds.claims.lowering.excursions import EXCURSION
from verified_bounds.claims.lowering.variables import position_of
from verified_bounds.errors import UnreadableCertificate
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.fields import Arrays, Fields
from verified_bounds.model.logs.log import log_from_version_1
from verified_bounds.proof.certificate.claim import Claim, Hints
from verified_bounds.proof.certificate.contents import (
    MOST_CLAIMS,
    MOST_PROOFS,
    Certificate,
    read_claim,
    read_numbers,
    require_headline,
)
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.regions.balls import BallHints
from verified_bounds.proof.regions.infima import BoxHints, ConvexHints, return_loop, reward_loop
from verified_bounds.proof.tubes.propagation import TubeHints
from verified_bounds.proof.watch import Watch
from verified_bounds.search.tubes.multipliers import products_of, with_products
from verified_bounds.step.hints import Name

_RESTATED = (
    "The certificate is of version 1, whose rules were less cautious. These are the figures that its proofs give "
    "under today's; certify again for tighter ones."
)


def lay_out_problem(data: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """Version 1's log counted every row, and did not tell exclusions apart."""
    if data.get("log") is None:
        return data, arrays
    counted = np.ones_like(arrays.get("log.intact"))
    return data | {"log": log_from_version_1(data["log"])}, {"log.counted": counted} | arrays


def lay_out_claims(description: dict[str, Any], arrays: Arrays) -> list[Fields]:
    """Give each claim its `kind`."""
    entries = Fields(description, arrays).objects("claims", MOST_CLAIMS)
    for entry, data in zip(entries, description["claims"], strict=True):
        data["kind"] = "mean" if entry.value("mean", bool) else "runs"
    return entries


def from_version_1(
    description: dict[str, Any], arrays: Arrays, knowledge: Knowledge, watch: Watch | None
) -> Certificate:
    relearned, claims, changed = knowledge.evidence.pays_for_selection, [], False
    for i, entry in enumerate(lay_out_claims(description, arrays)):
        try:
            if not (scope := read_numbers(entry).scope).applies(knowledge):
                entry.refuse("mean", "this problem has no such bound")
            usual = Objective.of(scope, knowledge, watch)
            step = replace(usual.step.hints, traced=0)  # version 1 had no such hint
            objective = Objective(usual.problem, usual.system, usual.sign, watch, step)
            reordered = _lay_out(entry, description["claims"][i], arrays, f"claims.{i}.", objective)
            old = read_claim(entry, knowledge, watch)
        except UnreadableCertificate:
            if not relearned:
                raise
            changed = True  # it was about likely sets that are no longer learned
            continue
        claim = replace(
            old, step=objective.step.hints, proofs=tuple(_named(hints, objective) for hints in old.proofs)
        )
        may_fall_short = relearned or reordered or any(None in names for names in _lists_of_names(claim))
        # Some clipped runs used to be lost.
        may_fall_short |= objective.system.genuine is not None and not knowledge.is_sure
        claims.append(_restated(claim, objective, may_fall_short))
        changed |= (claims[-1].bound, claims[-1].share) != (old.bound, old.share)
    require_headline(claims, Fields(description, arrays))
    return Certificate(knowledge, tuple(claims), is_migrated=True, amendments=(_RESTATED,) * changed)


def _lay_out(entry: Fields, data: dict[str, Any], arrays: Arrays, prefix: str, objective: Objective) -> bool:
    """Give a claim today's keys, with no names yet, and say whether its disturbances moved."""
    system = objective.system
    # The positions came as the next states were made, and only where a range had two ends.
    names = [variable.name for variable in system.disturbances]
    met = _ends_met(objective)
    positions = [position_of(limits.state) for limits in system.limits.values() if limits.state not in met]
    used = [name for name in positions if name in system.graph.reads(*system.next)]
    own = len(objective.problem.disturbances)
    earlier = [*names[:own], *used, *(name for name in names[own:] if name == EXCURSION)]
    data["step"] = {"named": [], "flatten": 1, "depth": 0, "branches": 1}
    for j, proof in enumerate(entry.objects("proofs", MOST_PROOFS)):
        data["proofs"][j] |= {"join": 0, "lean": 0, "nodes": []}
        if proof.has_array("multipliers") and proof.value("kind", str) == TubeHints.kind:
            products = proof.array("multipliers", np.float32, None, None, None).shape[1]
            if not met or products == len(products_of(system)):  # else a new position adds one
                data["proofs"][j]["products"] = [[None, None]] * len(products_of(system))
        if proof.has_array("levels"):
            levels = proof.array("levels", np.uint8, None, len(earlier))
            moved = arrays[f"{prefix}proofs.{j}.levels"] = np.zeros((len(levels), len(names)), np.uint8)
            moved[:, [names.index(name) for name in earlier]] = levels
    return earlier != names


def _ends_met(objective: Objective) -> set[str]:
    """The states whose two ends in `[next]` are one under the policy. Version 1 took them for a formula."""
    origins = objective.system.origins
    assert origins is not None
    return {
        state
        for state, (low, high) in objective.problem.equations.items()
        if low != high and origins.copies[low] == origins.copies[high]
    }


def _named(hints: Hints, objective: Objective) -> Hints:
    """With the choices that the search would make, which are those that version 1 fixed."""
    match hints:
        case TubeHints():
            tubes = replace(hints, join=TubeHints.join, lean=TubeHints.lean)
            return (
                tubes
                if hints.products is None
                else with_products(tubes, objective, hints.products.multipliers)
            )
        case ConvexHints() if loop := return_loop(objective):
            return replace(hints, order=loop.order)
        case BoxHints() | BallHints() if loop := reward_loop(objective):
            return replace(hints, infima=replace(hints.infima, order=loop.order))
    return hints


def _lists_of_names(claim: Claim) -> Iterator[Sequence[Name]]:
    yield claim.step.named
    for hints in claim.proofs:
        if isinstance(hints, TubeHints) and hints.products is not None:
            yield from (hints.named or (), *hints.products.factors)


def _restated(claim: Claim, objective: Objective, may_fall_short: bool) -> Claim:
    """Version 1's share also counted the starts that `assume` excludes."""
    is_remeasured = claim.threshold is not None and bool(objective.problem.assume)
    if not (may_fall_short or is_remeasured):
        return claim
    start_bounds = claim.start_bounds(objective)
    if may_fall_short and claim.bound is not None and not objective.sign * claim.bound <= start_bounds.bound:
        claim = replace(claim, bound=claim.established_by(objective, start_bounds).bound)
    return (
        claim.with_share(objective, start_bounds)
        if is_remeasured or claim.flaw(objective, start_bounds)
        else claim
    )
