import re
import runpy
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from cases.formula_cases import load_text

import verified_bounds as vb
from verified_bounds.readers.environments import READY_MODELS

ROOT = Path(__file__).parents[2]


def steady(observation):
    return -10 * observation[1:2] - observation[2:]


@pytest.fixture(scope="module")
def result():
    start, mass = {"theta": (0.05, 0.1), "omega": 0}, {"m": (0.9, 1.3)}
    keywords = {"horizon": 15, "discount": 0.9, "start": start, "parameter": mass, "define": {"g": 9}}
    return vb.certify(vb.Problem(gymnasium="Pendulum-v1", policy=steady, **keywords))


@pytest.mark.parametrize("policy", [None, steady])
@pytest.mark.parametrize("run", ["worst", "best"])
def test_the_real_environment_pays_what_the_model_predicts(result, policy, run):
    played = vb.replay(result, "Pendulum-v1", policy, run)
    assert played.predicted == getattr(result, run)["return"]
    assert played.total == pytest.approx(played.predicted, rel=1e-5)
    assert len(played.states) == len(played.actions) == 15


def test_another_policy_shows_as_a_difference(result):
    assert vb.replay(result, gymnasium.make("Pendulum-v1"), lambda _: np.zeros(1)).total < result.lower


def test_a_replay_ends_where_the_environment_does():
    start = {"x": 0, "x_dot": 0, "theta_dot": 0}
    problem = vb.Problem(gymnasium="CartPole-v1", policy=1, horizon=30, start=start, define={"masscart": 4})
    result = vb.certify(problem, side="lower")
    played = vb.replay(result, "CartPole-v1")
    assert played.terminated
    assert result.lower <= played.total == played.predicted
    with pytest.raises(vb.InputError, match=r"one of \[0, 1\]"):
        vb.replay(result, "CartPole-v1", lambda _: 0.5)


def test_a_policy_acts_through_the_wrappers(result):
    wrappers, made = gymnasium.wrappers, gymnasium.make("Pendulum-v1")
    env = wrappers.TransformObservation(wrappers.RescaleAction(made, -1, 1), lambda seen: -seen, None)
    env = wrappers.RecordEpisodeStatistics(wrappers.TransformReward(env, abs))
    played = vb.replay(result, env, lambda seen: steady(-seen) / 2)
    assert played.total == pytest.approx(played.predicted, rel=1e-5)
    assert vb.replay(result, env, steady).total < result.lower
    with pytest.raises(vb.InputError, match="pass the real agent"):
        vb.replay(result, env)
    with pytest.raises(vb.InputError, match="MaxAndSkipObservation may change"):
        vb.replay(result, wrappers.MaxAndSkipObservation(made), steady)


def test_an_environment_keeps_its_own_constants(result):
    env = gymnasium.make("Pendulum-v1", g=9)
    vb.replay(result, env)
    assert (env.unwrapped.g, env.unwrapped.m) == (9, 1)
    with pytest.raises(vb.InputError, match="has g = 3, but the problem has 9"):
        vb.replay(result, gymnasium.make("Pendulum-v1", g=3))


def test_another_environment_is_refused(result):
    with pytest.raises(vb.InputError, match="not about this environment"):
        vb.replay(result, "CartPole-v1")


def test_the_manuals_code_runs(tmp_path):
    manual, names = (ROOT / "docs" / "gymnasium.md").read_text(encoding="utf-8"), {}
    [file], [code] = (re.findall(rf"```{kind}\n(.*?)```", manual, re.DOTALL) for kind in ("toml", "python"))
    exec(code, names)
    assert names["played"].total == pytest.approx(names["result"].lower, rel=0.02)
    assert load_text(tmp_path, file).horizon == 200
    assert all(
        f"`{name}`" in manual for key, model in READY_MODELS.items() for name in (key, *model.constants)
    )


def test_the_examples_worst_run_is_real():
    names = runpy.run_path(str(ROOT / "examples" / "swing_up" / "replay.py"))
    result, played = names["result"], names["played"]
    assert result.gap <= 0.02
    assert result.lower <= played.total == pytest.approx(played.predicted, rel=1e-5)
