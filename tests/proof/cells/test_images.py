from dataclasses import replace

import numpy as np
import pytest
from cases.logged import lipschitz_problem
from cases.random_hints import objective_of

from verified_bounds.arithmetic.forms.layout import HIGH, LOW
from verified_bounds.proof.cells.images import project
from verified_bounds.proof.objective import Objective


@pytest.mark.parametrize("branches", range(1, 7))
def test_the_pieces_of_a_position_leave_no_gap_however_few_forks_are_allowed(tmp_path, branches):
    """The reward forks in one piece, which leaves the policy fewer forks there, and so a wider range."""
    policy, top = {"u": "0 if x < 0.3 else (0.5 if x < 0.6 else 9)"}, {"reward": "next.x < -0.5"}
    problem = lipschitz_problem(tmp_path, [[0.5, 0.5, 0], [0.5, 9, 8]], policy=policy, top=top)
    usual = objective_of(problem)
    objective = Objective(problem, usual.system, hints=replace(usual.step.hints, branches=branches))
    parts = project(objective, 0, np.array([[0.0]]), np.array([[1.0]]), np.array([[1]], np.uint8))
    forms = np.concatenate([images.forms for images in parts])
    for x, centre, reach in ((0.25, 0, 0.75), (0.45, 0, 0.05), (0.95, 8, 0.45)):
        holding = forms[(forms[:, 2, LOW] <= x) & (x <= forms[:, 2, HIGH]), 0]
        for reached in centre + 0.99 * np.linspace(-reach, reach, 9):
            assert ((holding[:, LOW] <= reached) & (reached <= holding[:, HIGH])).any()
