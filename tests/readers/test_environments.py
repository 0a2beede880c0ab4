import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from cases.formula_cases import load_text

import verified_bounds as vb
from verified_bounds.model.evaluation.floating import Samples
from verified_bounds.model.stored.difference import first_difference
from verified_bounds.readers.environments import READY_MODELS

pytestmark = pytest.mark.filterwarnings("ignore:.*CartPole-v0 is out of date")

STEPS = 1500
# States from which steps meet every wall, speed limit, wrap and goal.
REACH = {
    "Pendulum": ([-10, -8], [10, 8]),
    "MountainCar": ([-1.2, -0.07], [0.6, 0.07]),
    "MountainCarContinuous": ([-1.2, -0.07], [0.6, 0.07]),
    "CartPole": ([-2.5, -3, -0.25, -3], [2.5, 3, 0.25, 3]),
    "Acrobot": ([-3.1, -3.1, -12, -28], [3.1, 3.1, 12, 28]),
}


def real_steps(env, states, actions):
    for state, action in zip(states, actions, strict=True):
        env.reset(seed=0)
        env.state = state.copy()
        observation, reward, terminated, *_ = env.step(action)
        yield np.array(env.state, dtype=float), observation, reward, terminated


def assert_steps_agree(name, problem, env):
    model, random = READY_MODELS[name], np.random.default_rng(0)
    states = random.uniform(*REACH[name.partition("-")[0]], (STEPS, len(model.start)))
    actions = random.choice(model.choices, STEPS) if model.choices else random.uniform(-3, 3, (STEPS, 1))
    reached, seen, rewards, ended = map(np.array, zip(*real_steps(env, states, actions), strict=True))
    ours = Samples(
        problem.graph, dict(zip(model.start, states.T, strict=True), action=actions.ravel()), STEPS
    )
    for state in model.next:
        ours.inputs[f"next.{state}"] = ours[problem.equations[state][0]]
    after = {state: ours.inputs[f"next.{state}"] for state in model.start}
    error = np.array([*after.values()]).T - reached
    if name == "Pendulum-v1":
        error[:, 0] = np.sin(error[:, 0] / 2)  # whole turns apart
    assert abs(error).max() < (1e-7 if "Continuous" in name else 1e-8 if "Acrobot" in name else 1e-13)
    np.testing.assert_allclose(ours[problem.reward], rewards, atol=1e-12)
    assert ours[problem.terminal].tolist() == ended.tolist()
    assert ended.any() == (name != "Pendulum-v1")
    for k, column in enumerate(seen.T):
        observed = vb.Problem(gymnasium=name, policy=0, reward=f"observation[{k}]")
        np.testing.assert_allclose(Samples(observed.graph, after, STEPS)[observed.reward], column, 1e-7, 1e-7)


@pytest.mark.parametrize("name", READY_MODELS)
def test_each_step_is_the_real_environments(name):
    assert_steps_agree(name, vb.Problem(gymnasium=name, policy=0), gymnasium.make(name).unwrapped)


@pytest.mark.parametrize("name", READY_MODELS)
def test_each_constant_is_the_real_environments_attribute(name):
    model, env = READY_MODELS[name], gymnasium.make(name).unwrapped
    attributes = {own: own if hasattr(env, own) else own.upper() for own in model.constants}
    changed = {own: getattr(env, attributes[own]) * (0.99 - k / 200) for k, own in enumerate(attributes)}
    for own, value in changed.items():
        setattr(env, attributes[own], value)
    if name.startswith("CartPole"):
        env.total_mass, env.polemass_length = env.masspole + env.masscart, env.masspole * env.length
    assert_steps_agree(name, vb.Problem(gymnasium=name, policy=0, define=changed), env)


@pytest.mark.parametrize("name", READY_MODELS)
def test_the_start_and_horizon_are_the_real_environments(name):
    problem, env = vb.Problem(gymnasium=name, policy=0), gymnasium.make(name)
    assert problem.horizon == env.spec.max_episode_steps
    assert len(problem.choices.get("action", ())) == getattr(env.action_space, "n", 0)
    starts = np.array([env.reset(seed=seed) and env.unwrapped.state for seed in range(300)])
    constants = Samples(problem.graph, {}, 1)
    for state, drawn in zip(problem.states, starts.T, strict=True):
        low, high = constants[state.low][0], constants[state.high][0]
        assert low <= drawn.min() <= drawn.max() <= high
        assert np.ptp(drawn) >= 0.95 * (high - low)


def test_a_file_and_python_state_the_same_changes(tmp_path):
    text = """gymnasium = "Pendulum-v1"
        horizon = 9
        start.omega = 0
        parameter.m = [1, 2]
        policy.action = "-observation[1]"
        """
    built = vb.Problem(
        gymnasium="Pendulum-v1",
        horizon=9,
        start={"omega": 0},
        parameter={"m": (1, 2)},
        policy=lambda observation: -observation[1:2],
    )
    assert first_difference(load_text(tmp_path, text), built) is None
    assert "m" in built.graph.reads(built.equations["omega"][0])
    built.save(tmp_path / "saved.toml")
    assert first_difference(vb.load(tmp_path / "saved.toml"), built) is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('gymnasium = "Pendulum"', "did you mean `Pendulum-v1`"),
        ("gymnasium = 1", "expected an id"),
        ('gymnasium = "Pendulum-v1"', "no formula for `action`"),
        ('gymnasium = "Pendulum-v1"\npolicy.torque = 1', "Its action is called `action`"),
        ('gymnasium = "CartPole-v1"\ndefine.thrust = 1', "defines `thrust` itself"),
        ('gymnasium = "CartPole-v1"\n[policy]\naction = 1\nhorizon = 5', "move it above"),
        ('gymnasium = "CartPole-v1"\n[policy]\npush = 1', "no formula for `action`"),
        ('[policy]\naction = 1\ngymnasium = "CartPole-v1"', "move it above"),
    ],
)
def test_mistakes_are_refused(tmp_path, text, message):
    with pytest.raises(vb.InputError, match=message):
        load_text(tmp_path, text)


def test_gymnasium_is_not_needed():
    code = "import sys, verified_bounds as vb; sys.modules['gymnasium'] = None; "
    subprocess.run([sys.executable, "-c", code + "vb.Problem(gymnasium='Acrobot-v1', policy=1)"], check=True)
