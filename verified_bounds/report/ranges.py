"""The proved ranges of a result's states, within a time that suits a picture."""

import numpy as np

from verified_bounds.arithmetic.environment import require_safe_arithmetic
from verified_bounds.proof.maps.reach import Ranges, proved_ranges
from verified_bounds.search.budget import Budget
from verified_bounds.search.solution import Solution

_LEAST_SECONDS = 5.0


def reachable_ranges(result: Solution) -> Ranges:
    """For the runs that the result's bounds cover. A proof that takes too long is passed over."""
    require_safe_arithmetic()
    with Budget(max(_LEAST_SECONDS, 2 * result.seconds)) as budget, np.errstate(all="ignore"):
        budget.enforce()
        return proved_ranges(result.proof, result.excursions, budget.watch)
