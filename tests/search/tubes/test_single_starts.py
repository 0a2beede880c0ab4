"""A float32 network's rounding is noise, which tubes of few symbols wrap until they blow up."""

import numpy as np
import pytest
from drivers.certified import certified

import verified_bounds as vb
from verified_bounds.claims.scope import Runs
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.tubes.propagation import TubeHints
from verified_bounds.search.runs.worst_run import RunFinder
from verified_bounds.search.trees import grid
from verified_bounds.search.tubes.single_starts import rescuing

SPINNING = vb.Problem(
    horizon=999,
    start={"x": (0.3, 0.6), "y": 0},
    networks={
        "actor": {
            "layers": [
                (np.float32([[1e-4]]), np.float32([0]), "tanh"),
                (np.float32([[-10]]), np.float32([0])),
            ],
            "inputs": ["y"],
        }
    },
    next={"x": "0.96*x + 0.28*y", "y": "0.96*y - 0.28*sin(x) + actor[0]"},
    reward="-(x**2 + y**2)",
)
THRESHOLD = -150  # the worst run returns about −119


def test_a_threshold_is_proved_where_no_splitting_alone_would():
    result = certified(SPINNING, at_least=THRESHOLD, method="tubes", time_limit=20)
    assert result.verdict == "proved"


@pytest.mark.parametrize(
    ("order", "target", "is_rescued"),
    [(8, THRESHOLD, True), (128, THRESHOLD, False), (8, -1.0, False), (8, np.inf, False)],
    ids=["wrapped", "rich enough", "the runs themselves fail", "no target"],
)
def test_hints_get_richer_only_where_that_rescues_a_start(order, target, is_rescued):
    objective = Objective.of(Runs("lower"), Knowledge(SPINNING))
    start = objective.start
    hints = TubeHints(grid(start.low, start.high, start.whole, np.array([32, 1])), order, 8)
    starts = np.array([[0.58, 0.0], [0.59, 0.0]])
    richer = rescuing(hints, RunFinder(objective), starts, starts, target)
    assert (richer is not None) == is_rescued
    if is_rescued:
        before, after = (tubes.follow(objective, starts, starts).lowest for tubes in (hints, richer))
        assert before.max() < target <= after.min()
