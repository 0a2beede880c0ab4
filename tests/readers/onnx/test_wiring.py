"""An agent that a problem connects otherwise than it was trained."""

import gymnasium
import numpy as np
import onnx
import pytest
from cases.formula_cases import load_text

import verified_bounds as vb
from verified_bounds.readers.environments import READY_MODELS
from verified_bounds.readers.onnx.training import ACTIONS, EITHER, OBSERVATIONS, Training
from verified_bounds.readers.onnx.writer import dense_model

RAW = '"observation"'


def agent(training, width=3):
    model = dense_model([(np.ones((1, width)), np.zeros(1), "tanh")], "")
    if training:
        training.attach(model)
    return model


def pendulum(folder, model, action="agent[0]", inputs=RAW, more=""):
    onnx.save(model, folder / "agent.onnx")
    text = f'gymnasium = "Pendulum-v1"\nnetworks.agent = {{ file = "agent.onnx", inputs = {inputs} }}\n'
    return load_text(folder, f'{text}policy.action = "{action}"\ndisturbance.e = [0, 0.1]\n{more}')


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize("name", READY_MODELS)
def test_the_ready_models_spaces_are_the_environments(name):
    env = gymnasium.make(name)
    seen, sent = env.observation_space, env.action_space
    actions = [(0, int(sent.n) - 1)] if hasattr(sent, "n") else [(sent.low.item(), sent.high.item())]
    observations = list(zip(seen.low.tolist(), seen.high.tolist(), strict=True))
    assert vb.Problem(gymnasium=name, policy=agent(Training(observations, actions), len(observations))).policy
    with pytest.raises(vb.InputError, match="its actions lie in"):
        vb.Problem(gymnasium=name, policy=agent(Training(observations, [(0, 7)]), len(observations)))


@pytest.mark.parametrize(
    "training",
    [Training(actions=[(-1, 1)]), *(Training(wrappers={"Odd": side}) for side in (ACTIONS, EITHER))],
)
def test_a_change_of_actions_must_be_stated(training, tmp_path):
    for action in ("agent[0]", "clip(agent[0], -2, 2) + e", "agent[0] if omega > 0 else 0"):
        with pytest.raises(vb.InputError, match=r"\[networks\] agent: .* connects it directly"):
            pendulum(tmp_path, agent(training), action)
    for action in ("2*agent[0]", "clip(agent[0] - 1, -2, 2)"):
        assert pendulum(tmp_path, agent(training), action).policy


@pytest.mark.parametrize(
    "training",
    [
        Training(observations=[(-1, 1)] * 3),
        Training(off_circle=[0]),
        Training(wrappers={"Odd": OBSERVATIONS}),
    ],
)
def test_a_change_of_observations_must_be_stated(training, tmp_path):
    for inputs in (RAW, '["cos(theta + e)", "sin(theta + e)", "omega + e"]'):
        with pytest.raises(vb.InputError, match="connects it directly"):
            pendulum(tmp_path, agent(training), "2*agent[0]", inputs)
    for inputs in ('["cos(theta)", "sin(theta)", "omega/8"]', '["cos(theta)", "sin(theta)", "omega/8 + e"]'):
        assert pendulum(tmp_path, agent(training), inputs=inputs).policy


def test_a_space_may_follow_the_default_constants_or_the_stated_ones(tmp_path):
    for limit in (1, 2):
        assert pendulum(
            tmp_path, agent(Training(actions=[(-limit, limit)])), more="define.max_torque = 1"
        ).policy


def test_a_wrapper_counts_with_dynamics_of_ones_own():
    policy = {"u": agent(Training(wrappers={"RescaleAction": ACTIONS}), 1)}
    with pytest.raises(vb.InputError, match="trained under RescaleAction"):
        vb.Problem(horizon=1, start={"x": 0}, policy=policy, next={"x": "x + u"}, reward="x")


def test_a_squashed_actor_that_torch_exported_still_needs_rescaling(tmp_path):
    model = agent(None)
    assert pendulum(tmp_path, model).policy
    model.graph.node[0].input[1] = model.graph.initializer[0].name = "policy.actor.mu.weight"
    with pytest.raises(vb.InputError, match=r"\[-1, 1\] and the environment's in \[-2, 2\]"):
        pendulum(tmp_path, model)
    assert pendulum(tmp_path, model, "2*agent[0]").policy


def test_damaged_metadata_is_refused(tmp_path):
    model = agent(Training())
    model.metadata_props[0].value = "[]"
    with pytest.raises(vb.InputError, match="damaged"):
        pendulum(tmp_path, model)
