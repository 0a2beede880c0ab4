import numpy as np
import pytest
from cases.logged_problems import problem_of
from cases.random_hints import objective_of

from verified_bounds.proof.partition import Partition
from verified_bounds.proof.tubes.products import CORNERS
from verified_bounds.proof.tubes.propagation import TubeHints
from verified_bounds.search.tubes.multipliers import with_products


@pytest.mark.parametrize("corner", range(CORNERS))
@pytest.mark.parametrize("multiplier", [-2, -0.5, 0.5, 2])
def test_no_multiplier_lifts_a_bound_past_a_corner(corner, multiplier):
    multipliers = np.zeros((2, 1, CORNERS), np.float32)
    multipliers[0, 0, corner] = multiplier
    for reward in ("x + y", "x - y", "y - x", "-x - y"):
        problem = problem_of(
            f'horizon = 2\nreward = "{reward} if step == 0 else 0"\n'
            'start = { x = [-1, 1], y = [-1, 1] }\nnext = { x = "x*y", y = "y" }'
        )
        objective = objective_of(problem)
        hints = with_products(TubeHints(Partition.whole(), 4, 1), objective, multipliers)
        assert -20 < hints.prove(objective).bound <= -2
