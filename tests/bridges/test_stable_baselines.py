import gymnasium
import numpy as np
import onnxruntime
import pytest

import verified_bounds as vb
from verified_bounds.model.evaluation.floating import Samples
from verified_bounds.model.stored.difference import first_difference

sb3 = pytest.importorskip("stable_baselines3", reason="needs stable-baselines3 and torch, which are large")
torch = pytest.importorskip("torch")
vec_env = pytest.importorskip("stable_baselines3.common.vec_env")

CASES = [
    ("PPO", "Pendulum-v1", {}, {}),
    ("PPO", "CartPole-v1", {}, {"activation_fn": torch.nn.LeakyReLU}),
    ("PPO", "Pendulum-v1", {"use_sde": True}, {"squash_output": True}),
    ("A2C", "MountainCarContinuous-v0", {}, {"activation_fn": torch.nn.ELU}),
    ("A2C", "Acrobot-v1", {}, {}),
    ("SAC", "Pendulum-v1", {"buffer_size": 10}, {}),
    ("SAC", "Pendulum-v1", {"buffer_size": 10, "use_sde": True}, {}),
    ("TD3", "Pendulum-v1", {"buffer_size": 10}, {}),
    ("DDPG", "MountainCarContinuous-v0", {"buffer_size": 10}, {}),
    ("DQN", "MountainCar-v0", {"buffer_size": 10}, {}),
]


def agent(algorithm="PPO", name="Pendulum-v1", options=None, network=None, normalized=False):
    """With large random weights, so that actions vary and meet their limits."""
    env = vec_env.DummyVecEnv([lambda: gymnasium.make(name)])
    if normalized:
        env = vec_env.VecNormalize(env, clip_obs=1.5)
        env.seed(0)
        env.reset()
        env.action_space.seed(0)
        for _ in range(60):
            env.step(np.array([env.action_space.sample()]))
    keywords = {"net_arch": [8, 8], **(network or {})}
    model = getattr(sb3, algorithm)("MlpPolicy", env, seed=0, policy_kwargs=keywords, **options or {})
    for weights in model.policy.parameters():
        torch.nn.init.normal_(weights, std=0.6)
    return model


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize(("algorithm", "name", "options", "network"), CASES)
def test_the_problems_policy_is_the_models_predict(algorithm, name, options, network, normalized, tmp_path):
    model = agent(algorithm, name, options, network, normalized)
    problem = vb.Problem(gymnasium=name, policy=vb.from_stable_baselines(model))
    env, scaler = gymnasium.make(name).unwrapped, model.get_vec_normalize_env()
    observation, _ = env.reset(seed=0)
    for _ in range(40):
        action, _ = model.predict(
            scaler.normalize_obs(observation) if scaler else observation, deterministic=True
        )
        state = dict(zip((state.name for state in problem.states), env.state, strict=True))
        assert Samples(problem.graph, state, 1)[problem.policy["action"]] == pytest.approx(
            action.item(), abs=1e-4
        )
        observation, _, ended, *_ = env.step(action)
        observation = env.reset()[0] if ended else observation
    problem.save(tmp_path / "saved.toml")
    assert first_difference(problem, vb.load(tmp_path / "saved.toml")) is None
    onnxruntime.InferenceSession(tmp_path / "saved.agent.onnx")


def test_the_bound_holds_the_real_agents_worst_run():
    model = agent("SAC", options={"buffer_size": 10}, normalized=True)
    start = {"theta": (0.1, 0.2), "omega": (0, 0.1)}
    problem = vb.Problem(
        gymnasium="Pendulum-v1", horizon=10, start=start, policy=vb.from_stable_baselines(model)
    )
    result, scale = vb.certify(problem), model.get_vec_normalize_env().normalize_obs
    played = vb.replay(result, "Pendulum-v1", lambda seen: model.predict(scale(seen), deterministic=True)[0])
    assert result.lower <= played.total <= result.upper
    assert played.total == pytest.approx(result.lower, rel=0.02)


@pytest.mark.parametrize(("algorithm", "options"), [("A2C", {}), ("SAC", {"buffer_size": 10})])
def test_a_loaded_model_takes_its_statistics_apart(algorithm, options, tmp_path):
    for normalized in (False, True):
        model = agent(algorithm, options=options, normalized=normalized).learn(5)
        model.save(tmp_path / "model.zip")
        loaded = type(model).load(tmp_path / "model.zip")
        assert vb.from_stable_baselines(loaded, model.get_vec_normalize_env()) == vb.from_stable_baselines(
            model
        )
    if algorithm == "A2C":
        with pytest.raises(vb.InputError, match="trained under VecNormalize"):
            vb.from_stable_baselines(loaded)


def test_what_cannot_be_converted_is_refused():
    altered = agent()
    altered.policy.action_net.register_forward_hook(lambda _, __, output: 0.9 * output)
    for model, message in [
        (altered, "where the model's `predict` gives"),
        (agent(network={"activation_fn": torch.nn.Softsign}), "the layer Softsign"),
        (agent(name="FrozenLake-v1"), "flat Box"),
        ("model.zip", "PPO.load"),
    ]:
        with pytest.raises(vb.InputError, match=message):
            vb.from_stable_baselines(model)
    with pytest.raises(vb.InputError, match="from_stable_baselines"):
        vb.Problem(gymnasium="Pendulum-v1", policy=altered)
