"""Facts about the start region: that it is not empty, and what `assume` leaves of it."""

import numpy as np

from verified_bounds.errors import InputError
from verified_bounds.proof.paving import Paver
from verified_bounds.search.pursuit import Pursuit

_MEASURING_SECONDS = 0.3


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
    if share in (0, 1) and not boxes:
        until = pursuit.budget.elapsed() + _MEASURING_SECONDS
        paver = Paver(pursuit.objective, lambda: pursuit.budget.elapsed() > until)
        paving = paver.pave(np.array([[start.low, start.high]]), 2**11, measured=True)
        if not paving.fractions[:, 0].any():
            return [
                "The starts that `assume` allows have no volume that could be measured, as under an equality. So there "
                "are no `boxes`, and the share is all or nothing. For more, compute one variable from the others."
            ]
    return []
