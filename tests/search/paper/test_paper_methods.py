import itertools
import runpy
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from cases.logged import lipschitz_problem
from cases.logged_problems import problem_of
from cases.random_hints import objective_of
from drivers.certified import certified

import verified_bounds as vb
from verified_bounds.model.fields import Fields
from verified_bounds.proof.regions.balls import BallHints, FonteneauHints, Rows
from verified_bounds.proof.regions.infima import Infima
from verified_bounds.search.paper.row_search import RowSearch

# x' = x + u, and the policy halves x.
HALVING = [(1, -0.25, 0.75), (0.5, -0.25, 0.25), (0.25, 0, 0.25), (0.75, -0.5, 0.25)]


def halving(folder, top=None, **constants):
    top = {"reward": "-abs(x)", "start": {"x": 1}} | (top or {})
    problem = lipschitz_problem(folder, HALVING, policy={"u": "-x/2"}, top=top)
    constants = {"reward": Fraction(1), "policy": Fraction(1, 2)} | constants
    vars(problem.lipschitz).update(constants)  # the helper's `policy` is the formula, not its constant
    return problem


def plane(folder, norm, count=12, horizon=3, seed=0, reward="x - abs(y) + u", start=(0.5, 0.5), noise=0.01):
    """Two states that turn and shrink, logged with noise. Also gives the true system's return from a corner."""
    rng = np.random.default_rng(seed)
    x, y, u = rng.uniform(-1, 1, (3, count)).round(2)
    moved = np.array([0.5 * y + 0.25 * u, -0.25 * x]) + rng.choice([-noise, noise], (2, count))
    np.savetxt(
        folder / "log.csv", np.column_stack([x, y, u, *moved]), "%.4f", ",", header="x,y,u,a,b", comments=""
    )
    (folder / "plane.toml").write_text(
        f'horizon = {horizon}\ndiscount = 0.9\nreward = "{reward}"\nstart = {{ x = {list(start)}, y = 0.25 }}\n'
        'policy.u = "x/4"\ndata = { files = ["log.csv"], columns = { x = "x", y = "y", u = "u", next.x = "a", '
        f'next.y = "b" }} }}\nlipschitz = {{ transition = 1, reward = 3, policy = 0.25, norm = "{norm}", '
        f"noise = {noise}, scale.y = 2 }}"
    )
    x, y, total = Fraction(start[0]), Fraction(1, 4), 0
    for step in range(horizon):
        total += Fraction(9, 10) ** step * (x - abs(y) + x / 4)
        x, y = y / 2 + x / 16, -x / 4
    return vb.load(folder / "plane.toml"), total


def test_the_bounds_by_hand(tmp_path):
    # δ = 1/4, then 1/4 + 1/8 + (3/2)(1/4) = 3/4, then 1/8 + (3/2)(3/4) = 5/4.
    objective, rows = objective_of(halving(tmp_path)), np.array([0, 1, 2])
    assert FonteneauHints(rows).prove(objective).bound == -(1 + 0.5 + 0.25) - (0.25 + 0.75 + 1.25)
    assert BallHints(rows, Infima((), {}, ())).prove(objective).bound == -1 - (0.75 + 0.25) - (0.25 + 0.75)


@pytest.mark.parametrize("norm", ["l1", "l2", "linf"])
def test_any_rows_bound_the_true_return(tmp_path, norm):
    problem, total = plane(tmp_path, norm, count=40, start=(0.25, 0.75))
    for side, rows in itertools.product(
        ["lower", "upper"], np.random.default_rng(1).integers(40, size=(4, 3))
    ):
        objective = objective_of(problem, side)
        for hints in (FonteneauHints(rows), BallHints(rows, Infima((), {}, ()))):
            assert -100 < hints.prove(objective).bound <= objective.sign * total


@pytest.mark.parametrize(("norm", "side"), [("l1", "lower"), ("l2", "upper"), ("linf", "lower")])
def test_the_best_sequence_is_the_best_of_all(tmp_path, norm, side):
    problem, _ = plane(tmp_path, norm, count=60, seed=3)
    objective = objective_of(problem, side)
    search = RowSearch(objective, Rows(problem))
    chosen = search.best(np.zeros(3, np.int64))

    order = {"l1": 1, "l2": 2, "linf": np.inf}[norm]
    x, y, u, a, b = np.loadtxt(tmp_path / "log.csv", delimiter=",", skiprows=1).T
    rewards = objective.sign * (x - abs(y) + u)
    first = np.linalg.norm([x - 0.5, (y - 0.25) / 2], order, axis=0) + abs(u - 0.125)
    link = np.linalg.norm([x - a[:, None], (y - b[:, None]) / 2], order, axis=0) + abs(u - a[:, None] / 4)
    noise = np.linalg.norm([0.02, 0.01], order)
    i, j, k = np.indices((60, 60, 60))
    second = link[i, j] + 1.25 * (first[i] + noise)
    third = link[j, k] + 1.25 * (second + noise)
    bounds = rewards[i] - 3 * first[i] + 0.9 * (rewards[j] - 3 * second) + 0.81 * (rewards[k] - 3 * third)
    assert FonteneauHints(chosen).prove(objective).bound == pytest.approx(bounds.max(), rel=1e-12)
    assert search.best(search.nearest()).tolist() == chosen.tolist()


@pytest.mark.parametrize("method", ["fonteneau", "single-ball", "grid"])
def test_each_method_writes_a_valid_certificate(tmp_path, method):
    problem, total = plane(tmp_path, "l2", count=200)
    result = certified(problem, method=method)
    assert result.method == [{"single-ball": "ball", "grid": "cells"}.get(method, method)]
    assert result.lower <= total <= result.upper


@pytest.mark.parametrize(("norm", "dual"), [("l1", 2), ("l2", 5**0.5), ("linf", 3)])
def test_a_ball_has_its_own_infimum_not_its_boxs(tmp_path, norm, dual, monkeypatch):
    problem, _ = plane(tmp_path, norm, horizon=1, reward="exp(x + y)", start=(-1, 1))
    least = np.exp(0.25 - dual)
    assert least * 0.99 < certified(problem, method="single-ball", side="lower").lower <= least
    monkeypatch.setattr("verified_bounds.search.paper.infimum_search._ROUNDS_BEFORE_SOLVER", 1)
    assert least * (1 - 1e-7) < certified(problem, method="single-ball", side="lower").lower <= least


def test_the_constants_are_named_as_assumptions(tmp_path):
    problem, rows = halving(tmp_path), np.zeros(3, np.int64)
    reward, policy = FonteneauHints(rows).assumptions(problem)
    assert "reward" in reward and "constant 1 " in reward and "policy" in policy and "constant 0.5 " in policy
    assert BallHints(rows, Infima((), {}, ())).assumptions(problem) == [policy]


@pytest.mark.parametrize(
    ("top", "constants", "named"),
    [
        ({}, {"reward": None}, "add `reward` to"),
        ({}, {"reward": None, "policy": None}, "`reward` and `policy`"),
        ({}, {"reward": Fraction(9, 10)}, "reward = 0.9 is too small"),
        ({}, {"policy": Fraction(2, 5)}, "policy = 0.4 is too small"),
        ({"policy": {"u": "0 if x < 0.6 else -0.5"}}, {}, "policy = 0.5 is too small"),
        ({}, {"discrete_actions": True}, "reads the state"),
        ({"policy": {"u": "0.3"}}, {"discrete_actions": True}, "no logged row takes exactly"),
        ({"terminal": "x < 0"}, {}, "`terminal`"),
        ({"final_reward": "x"}, {}, "`final_reward`"),
        ({"return": "min"}, {}, 'return = "min"'),
        ({"reward": "next.x"}, {}, "reads `next`"),
        ({"disturbance": {"w": [0, 1]}, "reward": "x + w"}, {}, r"\[disturbance\]"),
    ],
)
def test_a_problem_that_the_method_cannot_take_is_refused(tmp_path, top, constants, named):
    with pytest.raises(vb.InputError, match=named):
        vb.certify(halving(tmp_path, top, **constants), method="fonteneau")


def test_a_row_with_another_discrete_action_proves_nothing(tmp_path):
    objective = objective_of(halving(tmp_path, {"policy": {"u": "-0.25"}}, discrete_actions=True))
    assert FonteneauHints(np.array([0, 1, 1])).prove(objective).bound == -2 - (0 + 0.25 + 0.5)
    assert FonteneauHints(np.array([0, 1, 2])).prove(objective).bound == -np.inf


@pytest.mark.parametrize("rows", [[0, 1], [0, 1, 4], [0, -1, 0]])
def test_damaged_rows_are_unreadable(tmp_path, rows):
    with pytest.raises(vb.UnreadableCertificate):
        FonteneauHints.from_data(Fields({}, {"rows": np.array(rows)}), objective_of(halving(tmp_path)))


def test_a_finer_grid_is_tighter_and_needs_no_log():
    problem = problem_of('horizon = 5\nreward = "x*x - x"\nstart.x = [-1, 1]\nnext.x = "-x"')
    coarse, fine = (certified(problem, method="grid", cells=n, side="lower", gap=0).lower for n in (4, 400))
    assert coarse < -0.1 < fine <= Fraction(-1, 20)
    with pytest.raises(vb.InputError, match="--cells must be"):
        vb.certify(problem, method="grid", cells=0)
    with pytest.raises(vb.InputError, match=r"add \[data\] and \[lipschitz\]"):
        vb.certify(problem, method="single-ball")


def test_the_example_reproduces_the_paper(tmp_path, capsys):
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "paper_experiments.py"))
    puddle, halfway = example["main"](tmp_path, quick=True)
    printed = capsys.readouterr().out
    assert printed.count(" matches -") == 3 and "does not match -81.74" in printed
    for bounds in (puddle[80_656], halfway[20]):
        assert bounds["fonteneau"] < bounds["single-ball"] < bounds["grid"] <= bounds["true return"]
        assert 1.05 * bounds["true return"] < bounds["auto"] <= bounds["true return"]
    assert (tmp_path / "puddle.png").stat().st_size and (tmp_path / "halfway.png").stat().st_size
