from fractions import Fraction

import numpy as np
import pytest
from cases.logged import lipschitz_problem
from cases.logged_problems import problem_of
from cases.random_hints import objective_of
from drivers.certified import certified

import verified_bounds as vb
from verified_bounds.proof.runs.allowed_runs import Confirmer
from verified_bounds.search.runs.witness import Witnesses
from verified_bounds.search.runs.worst_run import RunFinder


def witnesses_after(problem, start, noise, goal=None):
    finder = RunFinder(objective_of(problem))
    finder.attempt(np.array([start], float), np.array([noise], float))
    return Witnesses(finder, goal)


def disc(folder, norm, **top):
    """From (1, 0), the one row allows the unit ball around the origin."""
    top = {"horizon": 2, "reward": "step * (x + y)", "start": {"x": 1, "y": 0}} | top
    return lipschitz_problem(folder, [(0, 0, 0, 0)], ("x", "y"), top=top, norm=norm)


@pytest.mark.parametrize(
    ("norm", "order", "least"), [("l1", 1, -1), ("l2", 2, -(2**0.5)), ("linf", np.inf, -2)]
)
@pytest.mark.parametrize("top", [{}, {"horizon": 1, "reward": "next.x + next.y"}])
def test_a_corner_is_moved_into_the_ball(tmp_path, norm, order, least, top):
    problem = disc(tmp_path, norm, **top)
    witness = witnesses_after(problem, [1, 0], np.zeros((problem.horizon, 2))).best()
    assert witness.confirmed and least <= witness.high < least + 1e-6
    assert np.linalg.norm(2 * witness.choices.noise[0] - 1, order) <= 1


def test_the_run_also_keeps_to_an_experts_range(tmp_path):
    problem = disc(
        tmp_path, "l2", expert=[{"name": "wall", "when": "x > 0.5", "next": {"x": ["-1", "-0.8"]}}]
    )
    witnesses = witnesses_after(problem, [1, 0], np.zeros((2, 2)))
    reached = witnesses.describe(witnesses.best())["states"][1]
    assert witnesses.best().confirmed and np.hypot(reached["x"], reached["y"]) <= 1
    assert reached == pytest.approx({"x": -0.8, "y": -0.6}, abs=0.02) and reached["x"] <= -0.8 + 1e-12


def test_a_run_that_fits_no_one_function_is_shown_but_cannot_refute(tmp_path):
    # With g(0) = 0, the run 1, 1, −1 is allowed at each step, but g(1) is one number. The true worst is −2/3.
    problem = lipschitz_problem(tmp_path, [(0, 0)], top={"reward": "[0, -1, 1][step] * x", "start": {"x": 1}})
    zigzag = [[1], [0], [0]]
    allowed = witnesses_after(problem, [1], zigzag).best()
    assert allowed.total == pytest.approx(-2) and not allowed.confirmed
    refuting = witnesses_after(problem, [1], zigzag, goal=0.1).best()
    assert refuting.confirmed and Fraction(-2, 3) <= refuting.high < 0.1
    assert vb.certify(problem, at_least=-1, time_limit=0.3).verdict == "undecided"


def test_a_pinned_step_is_checked_against_later_ones(tmp_path):
    problem = lipschitz_problem(tmp_path, [(0, 0)], top={"reward": "[0, -1, 1][step] * x", "start": {"x": 1}})
    confirmer, noise = Confirmer(objective_of(problem)), np.array([[1.0], [0.0], [0.0]])
    assert not confirmer.replay(np.ones(1), noise, np.array([True, False, False])).exists
    free = confirmer.replay(np.ones(1), noise, np.ones(3, bool))
    assert free.exists and free.high >= 2


def test_rows_that_leave_no_room_still_confirm_a_run(tmp_path):
    # Between the rows, only g(x) = x − 0.1 fits. Above them there is room.
    top = {"horizon": 6, "reward": "x", "start": {"x": "0.75"}}
    result = certified(lipschitz_problem(tmp_path, [(-1, -1.1), (0.6, 0.5)], top=top), at_least=2)
    assert result.verdict == "refuted"
    assert result.worst["return"] == pytest.approx(0.75 + 0.35 + 0.25 + 0.15 + 0.05 - 0.05, abs=1e-5)


@pytest.mark.parametrize(("name", "threshold"), [("halfway", -2.03), ("tclab", -355)])
def test_logs_can_refute(shared, name, threshold):
    result = vb.certify(vb.load(shared / "problems" / f"{name}.toml"), at_least=threshold, time_limit=1)
    assert result.verdict == "refuted" and result.worst["confirmed"] and result.worst["return"] < threshold


@pytest.mark.parametrize(("edge", "is_reached"), [(1.5, False), (1.2, True)])
def test_only_an_allowed_run_raises_a_contradiction(tmp_path, edge, is_reached):
    # The box reaches x + y = 2, and the ball √2.
    expert = {"name": "far", "when": f"x + y > {edge}", "next": {"x": [50, 60]}}
    witnesses = witnesses_after(disc(tmp_path, "l2", horizon=3, expert=[expert]), [1, 0], np.ones((3, 2)))
    assert witnesses.finder.broken is not None
    if is_reached:
        with pytest.raises(vb.InputError, match=r'"far".*\[lipschitz\].*x = 0.707'):
            witnesses.refuse_broken()
    else:
        witnesses.refuse_broken()


def test_a_clipped_run_gets_genuine_disturbances():
    problem = problem_of(
        'horizon = 3\nreward = "x"\nstart.x = 0\ndisturbance.w = [-3, 3]\nnext.x = "x + w"\n'
        'expert = [{ name = "slow", next.x = ["x - 1", "x + 1"] }]'
    )
    witnesses = witnesses_after(problem, [0], np.full((3, 1), -3.0))
    run = witnesses.describe(witnesses.best())
    assert run["confirmed"] and run["return"] == pytest.approx(-3, abs=1e-5)
    assert all(-1 <= step["w"] <= 1 for step in run["disturbances"])


@pytest.mark.parametrize(
    ("halted", "goal", "is_replayed"), [(False, None, True), (True, None, False), (True, 9.0, True)]
)
def test_past_a_limit_a_costly_flow_is_replayed_only_to_refute(monkeypatch, halted, goal, is_replayed):
    monkeypatch.setattr("verified_bounds.search.runs.witness._FLOW_REPLAY", 1e12)
    objective = objective_of(vb.Problem(period=1, horizon=2, start={"x": 1}, rate={"x": "-x"}, reward="x"))
    (finder := RunFinder(objective)).sample(4)
    if halted:
        objective.watch.halt("time")
        objective.watch.resume()
    witnesses = Witnesses(finder, goal)
    run = witnesses.describe(witnesses.best())
    assert run["confirmed"] == is_replayed and run["return"] == pytest.approx(1.36788, abs=1e-4)
