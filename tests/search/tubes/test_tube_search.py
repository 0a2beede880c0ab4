"""A first useful bound should take few rounds, and not wait for the worst run to be polished."""

import numpy as np
import pytest
from cases.random_hints import objective_of

import verified_bounds as vb
from verified_bounds.search.runs.worst_run import RunFinder
from verified_bounds.search.strategy import Aim
from verified_bounds.search.tubes.tube_search import TubeSearch


def pieces_after_one_split(horizon, start):
    problem = vb.Problem(horizon=horizon, start=start, next={"x": "0.9*sin(x)", "y": "y"}, reward="-(x*y)**2")
    objective = objective_of(problem)
    search, aim = TubeSearch(objective, RunFinder(objective)), Aim(0.0, True, None)
    pieces = []
    while len(pieces) < 2:
        pieces = np.stack(search.advance(aim).start_bounds.pieces[1:], axis=1)
    return pieces


@pytest.mark.parametrize(("horizon", "count"), [(5, 16), (5000, 2)])
def test_only_cheap_tubes_are_halved_several_times_in_a_round(horizon, count):
    pieces = pieces_after_one_split(horizon, {"x": (0, 1), "y": (1, 2)})
    assert len(pieces) == count
    assert np.prod(pieces[:, 1] - pieces[:, 0], axis=1).sum() == 1


def test_a_narrow_side_is_not_halved_past_its_doubles():
    pieces = pieces_after_one_split(5, {"x": 1, "y": (1, 1 + 2**-41)})
    assert np.all(pieces[:, 0, 1] < pieces[:, 1, 1])
