"""Backups cover all of a Lipschitz range, however its position is cut."""

import pytest
from cases.logged_problems import problem_of

import verified_bounds as vb
from verified_bounds.step.hints import MOST_BRANCHES

TEXT = """horizon = 1
reward = "coin + lookup(next.x, {edges}, {values}) - 100*max(0, 1 - 1000*abs(next.x - 10.52))"
start.x = 0
disturbance = {{ d = [0, 1], coin = {{ values = [0, 1], probabilities = [0.5, 0.5] }} }}
policy.u = "0 if d < 0.3 else (1 if d < 0.3000001 else 2)"
lipschitz = {{ transition = 10, norm = "l1", noise = 0.5 }}
"""


@pytest.mark.parametrize("count", [10, 2 * MOST_BRANCHES])
def test_a_crowd_of_branches_in_one_box_leaves_no_gap_beside_the_next(count, tmp_path):
    """The forks near 0.52 use up one box's branches, so that it alone cannot tell u = 1 from u = 2."""
    text = TEXT.format(
        edges=[(520_000 + k) / 10**6 for k in range(count)], values=[k % 2 for k in range(count + 1)]
    )
    problem = problem_of(text, {"x": [0, 0, 0], "u": [0, 1, 2], "next_x": [0, 10, 20]})
    result = vb.certify(problem, mean=True, side="lower", method="cells", output=tmp_path / "proof.vbc")
    assert result.expected_lower <= -99.5
    assert result.expected_lower > -101
    assert vb.check(tmp_path / "proof.vbc", exact=True).valid
