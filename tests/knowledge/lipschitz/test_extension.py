import numpy as np
import pytest
from cases.logged import lipschitz_problem

from verified_bounds.knowledge.lipschitz.extension import fits_one_function, nearest_allowed

PLANE = ("x", "y")


def fits(problem, points, outcomes):
    return fits_one_function(problem, points, points, outcomes, outcomes)


def test_a_run_inside_the_envelope_may_fit_no_one_function(tmp_path):
    problem = lipschitz_problem(tmp_path, [(0, 0)])
    assert fits(problem, [[1]], [[1]])
    assert fits(problem, [[1]], [[-1]])
    assert not fits(problem, [[1], [1]], [[1], [-1]])
    assert not fits(problem, [[1]], [[np.nextafter(1, 2)]])
    assert not fits_one_function(problem, [[0.9]], [[1]], [[0.5]], [[0.95]])


def test_noise_counts_in_the_row_and_in_the_run(tmp_path):
    problem = lipschitz_problem(tmp_path, [(0, 0)], noise=0.25)
    assert fits(problem, [[1], [1]], [[1.5], [1]])
    assert not fits(problem, [[1], [1]], [[1.5], [0.875]])


def test_only_steps_and_rows_with_one_discrete_action_are_compared(tmp_path):
    problem = lipschitz_problem(
        tmp_path, [(0, "0.1", 0), (0, 1, 9)], policy={"u": "1"}, discrete_actions=True
    )
    assert fits(problem, [[1, 1], [1, 2]], [[8], [100]])
    assert not fits_one_function(problem, [[1, np.nextafter(0.1, 0)]], [[1, 0.1]], [[8]], [[8]])
    assert nearest_allowed(problem, [1, 0.1], [8]) == pytest.approx([1])
    assert nearest_allowed(problem, [1, 2], [100]) == [100]


@pytest.mark.parametrize(
    ("norm", "states", "policy", "extends"),
    [
        ("linf", "xyz", {"u": "0"}, True),
        ("l2", "xyz", {}, True),
        ("l1", "xy", {"u": "0"}, True),
        ("l2", "xy", {"u": "0"}, False),
        ("l1", "xyz", {}, False),
    ],
)
def test_nothing_is_confirmed_without_an_extension_theorem(tmp_path, norm, states, policy, extends):
    width = len(states) + len(policy)
    problem = lipschitz_problem(tmp_path, [[0] * (width + len(states))], tuple(states), policy, norm=norm)
    assert fits(problem, [[1] * width], [[0] * len(states)]) == extends


@pytest.mark.parametrize(("norm", "nearest"), [("l2", [0.6, 0.8]), ("l1", [0, 1]), ("linf", [1, 1])])
def test_a_corner_of_the_box_moves_onto_the_ball(tmp_path, norm, nearest):
    problem = lipschitz_problem(tmp_path, [(0, 0, 0, 0)], PLANE, norm=norm)
    assert nearest_allowed(problem, [1, 0], [3, 4]) == pytest.approx(nearest, abs=1e-12)
    assert nearest_allowed(problem, [1, 0], [0.1, 0.2]).tolist() == [0.1, 0.2]


def test_balls_that_meet_in_one_point_lead_to_it(tmp_path):
    problem = lipschitz_problem(tmp_path, [(i, j, i + 1, j) for i in range(20) for j in range(20)], PLANE)
    assert nearest_allowed(problem, [7.3, 9.1], [0, 50]) == pytest.approx([8.3, 9.1], abs=1e-9)


@pytest.mark.parametrize("norm", ["l1", "l2", "linf"])
def test_a_run_steered_with_a_margin_is_confirmed(tmp_path, norm):
    draw = np.random.default_rng(0)
    points = draw.uniform(-1, 1, (200, 2))
    problem = lipschitz_problem(tmp_path, np.hstack([points, np.sin(points) / 2]).tolist(), PLANE, norm=norm)
    run, point = [], np.array([0.7, -0.4])
    for _ in range(8):
        run.append((point, nearest_allowed(problem, point, 3 * draw.normal(size=2), run, margin=1e-6)))
        point = run[-1][1]
    assert fits(problem, *zip(*run, strict=True))
