"""A first useful bound should take few rounds."""

import numpy as np
import pytest
from cases.random_hints import objective_of

import verified_bounds as vb
from verified_bounds.search.runs.worst_run import RunFinder
from verified_bounds.search.strategy import Aim
from verified_bounds.search.tubes.tube_search import TubeSearch


@pytest.mark.parametrize(("horizon", "count"), [(5, 16), (5000, 2)])
def test_only_cheap_tubes_are_halved_several_times_in_a_round(horizon, count):
    start, dynamics = {"x": (0, 1), "y": (1, 2)}, {"x": "0.9*sin(x)", "y": "y"}
    objective = objective_of(vb.Problem(horizon=horizon, start=start, next=dynamics, reward="-(x*y)**2"))
    search, low = TubeSearch(objective, RunFinder(objective)), []
    while len(low) < 2:
        _, low, high = search.advance(Aim(0.0, True, None)).start_bounds.pieces
    assert len(low) == count
    assert np.prod(high - low, axis=1).sum() == 1
