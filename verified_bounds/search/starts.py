"""Facts about the start region: that it is not empty, and what `assume` leaves of it."""

import numpy as np

from verified_bounds.errors import InputError
from verified_bounds.proof.paving import Paver
from verified_bounds.search.pursuit import Pursuit


def require_a_start(pursuit: Pursuit) -> None:
    """A bound over no runs at all would be true and misleading."""
    if pursuit.objective.problem.assume and pursuit.landscape.values[0] == np.inf:
        raise InputError("no start meets every condition in `assume`: loosen them, or widen [start]")


def remarks_on_starts(pursuit: Pursuit, share: float | None, boxes: object) -> list[str]:
    if not pursuit.objective.problem.assume:
        return []
    if pursuit.finder.best is None and pursuit.finder.broken is None:
        return [
            "No start that meets `assume` was found. The bounds hold for all there are, but there may be none."
        ]
    start = pursuit.objective.start
    if (
        share is not None
        and not boxes
        and not len(Paver(pursuit.objective).pave(np.array([[start.low, start.high]]), 2**14).inside)
    ):
        return [
            "No box of starts was found that `assume` allows throughout, as with an equality. So there are no `boxes`, "
            "and the share is all or nothing. To measure it, compute one variable from the others."
        ]
    return []
