"""Facts about the start region: that it is not empty, and what `assume` leaves of it."""

import numpy as np

from verified_bounds.errors import InputError
from verified_bounds.proof.starts.paving import Paver
from verified_bounds.search.scheduler.claim_search import ClaimSearch

_MEASURING_SECONDS = 0.3


def require_a_start(claim_search: ClaimSearch) -> None:
    """A bound over no runs at all would be true and misleading."""
    if claim_search.objective.problem.assume and claim_search.start_bounds.values[0] == np.inf:
        raise InputError("no start meets every condition in `assume`: loosen them, or widen [start]")


def remarks_on_starts(claim_search: ClaimSearch, share: float | None, boxes: object) -> list[str]:
    if not claim_search.objective.problem.assume:
        return []
    if claim_search.finder.best is None and claim_search.finder.broken is None:
        return [
            "No start that meets `assume` was found. The bounds hold for all there are, but there may be none."
        ]
    start = claim_search.objective.start
    if share in (0, 1) and not boxes:
        watch = claim_search.objective.watch
        until = watch.work + _MEASURING_SECONDS
        paver = Paver(claim_search.objective, lambda: watch.work > until)
        paving = paver.pave(np.array([[start.low, start.high]]), 2**11, measured=True)
        if not paving.fractions[:, 0].any():
            return [
                "The starts that `assume` allows have no volume that could be measured, as under an equality. So there "
                "are no `boxes`, and the share is all or nothing. For more, compute one variable from the others."
            ]
    return []
