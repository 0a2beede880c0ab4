import runpy
import tomllib
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import verified_bounds as vb
from verified_bounds.api.stating import load
from verified_bounds.errors import InputError
from verified_bounds.model.evaluation.exact import enclose
from verified_bounds.planning.formula_features import FormulaFeatures
from verified_bounds.planning.linear_mdp import Episodes
from verified_bounds.planning.lsvi import LSVIUCB
from verified_bounds.planning.lsvi_export import export_policy
from verified_bounds.planning.pessimism import pessimistic_bound

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "learn_then_certify.py"))
TANK = EXAMPLE["TANK"]
FEATURES = FormulaFeatures(["cos(level)/2", "level - 0.5", "1/2"], ["level"], choices=3)
INFLOWS = [0, 0.1, 0.2]


@pytest.fixture(scope="module")
def optimistic():
    learner = LSVIUCB(EXAMPLE["Tank"](), FEATURES, horizon=8, bonus=3, actions=INFLOWS)
    learner.learn(100)
    return learner.policy()


@pytest.fixture(scope="module")
def cautious():
    rng = np.random.default_rng(0)
    levels, actions = rng.uniform(size=(800, 8)), rng.integers(3, size=(800, 8))
    log = Episodes(levels, actions, 1 - abs(levels - actions / 2))
    return pessimistic_bound(log, FEATURES, 0.5, deterministic_rewards=True).policy


@pytest.mark.parametrize("kind", ["optimistic", "cautious"])
def test_the_file_computes_the_policys_values_and_actions(kind, request, tmp_path):
    policy = request.getfixturevalue(kind)
    export_policy(policy, TANK, tmp_path / "new.toml", {"inflow": INFLOWS})
    problem, taken = load(tmp_path / "new.toml"), set()
    for step in range(8):
        for level in np.linspace(0, 1, 7):
            inputs = {"step": step, "level": Fraction(level)}
            nodes = [problem.labels[f"learned_value_{choice}"] for choice in range(3)]
            values = [float(enclose(problem.graph, node, inputs)[0]) for node in nodes]
            assert values == pytest.approx(policy.decide(step, [level])[0][0], abs=1e-11)
            inflow = enclose(problem.graph, problem.policy["inflow"], inputs)[0]
            assert inflow == INFLOWS[policy(step, [level])[0]]
            taken.add(inflow)
    assert len(taken) > 1


def test_the_policy_settles_ties_and_near_ties_as_the_file_does(tmp_path):
    features = FormulaFeatures(["(1 - level)**2", "2*level*(1 - level)", "level**2"], ["level"], choices=3)
    untrained = LSVIUCB(EXAMPLE["Tank"](), features, horizon=8, actions=INFLOWS).policy()
    levels = np.linspace(0, 1, 101)
    assert not untrained(0, levels).any()
    weights = np.tile([0.1, 0.2, 0.3], (8, 3))
    weights[:, 3], weights[:, 8] = np.nextafter(0.1, 1), np.nextafter(0.3, 1)
    close = replace(untrained, weights=weights, bonuses=np.zeros(8))
    export_policy(close, TANK, tmp_path / "new.toml")
    problem = load(tmp_path / "new.toml")
    choice = problem.labels["learned_choice"]
    expected = [enclose(problem.graph, choice, {"step": 0, "level": Fraction(x)})[0] for x in levels]
    assert close(0, levels).tolist() == expected and set(expected) == {1, 2}


def test_weights_are_written_exactly(optimistic, tmp_path):
    greedy = replace(
        optimistic, features=FormulaFeatures(["1/2", "0", "0"], ["level"], 3), bonuses=np.zeros(8)
    )
    export_policy(greedy, TANK, tmp_path / "new.toml")
    problem = load(tmp_path / "new.toml")
    value = enclose(problem.graph, problem.labels["learned_value_0"], {"step": 7})
    assert value == (Fraction(greedy.weights[7, 0]) / 2,) * 2


def test_a_copy_in_another_folder_still_finds_its_files(optimistic, tmp_path):
    (tmp_path / "prices.csv").write_text("price\n1\n2\n")
    (tmp_path / "tank.toml").write_text(TANK.read_text() + '[tables]\nprices = { file = "prices.csv" }\n')
    (tmp_path / "out").mkdir()
    export_policy(optimistic, tmp_path / "tank.toml", tmp_path / "out" / "new.toml")
    assert (
        tomllib.loads((tmp_path / "out" / "new.toml").read_text())["tables"]["prices"]["file"]
        == "../prices.csv"
    )
    assert load(tmp_path / "out" / "new.toml").horizon == 8
    with pytest.raises(InputError, match="the problem itself"):
        export_policy(optimistic, tmp_path / "tank.toml", tmp_path / "tank.toml")


@pytest.mark.parametrize(
    ("changes", "actions", "cause"),
    [
        ({"features": np.ones}, None, "FormulaFeatures"),
        ({"features": FormulaFeatures(["x", "0", "0"], ["x"], 3)}, None, "`x`"),
        ({"weights": np.zeros((5, 9))}, None, "horizon"),
        ({"actions": np.zeros((3, 2))}, None, "2 parts"),
        ({}, {"outflow": INFLOWS}, "outflow"),
        ({}, {"inflow": [0, 1]}, "2 values"),
    ],
)
def test_a_policy_that_does_not_fit_writes_nothing(optimistic, tmp_path, changes, actions, cause):
    with pytest.raises(InputError, match=cause):
        export_policy(replace(optimistic, **changes), TANK, tmp_path / "new.toml", actions)
    assert not (tmp_path / "new.toml").exists()


def test_the_example_ends_in_a_valid_certificate(tmp_path):
    EXAMPLE["main"](tmp_path)
    checked = vb.check(tmp_path / "tank_learned.vbc")
    assert checked.valid
    assert checked.lower > vb.certify(vb.load(TANK)).worst["return"]
