"""A Stable-Baselines3 model is certified only as it was trained."""

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers

import verified_bounds as vb

sb3 = pytest.importorskip("stable_baselines3", reason="needs stable-baselines3 and torch, which are large")
vec_env = pytest.importorskip("stable_baselines3.common.vec_env")

NAME = "Pendulum-v1"


class Shaped(gymnasium.RewardWrapper):
    def reward(self, reward):
        return reward + 1


class Skipping(gymnasium.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


def vectorised(wrap=lambda env: env):
    return vec_env.DummyVecEnv([lambda: wrap(gymnasium.make(NAME))])


def trained(env, algorithm="A2C", seed=0, **options):
    if algorithm == "SAC":
        options |= {"buffer_size": 100, "learning_starts": 100}
    model = getattr(sb3, algorithm)("MlpPolicy", env, seed=seed, policy_kwargs={"net_arch": [4]}, **options)
    return model.learn(40)


def reloaded(model, folder, env=None):
    model.save(folder / "model.zip")
    return type(model).load(folder / "model.zip", env)


def problem(model, *arguments, **options):
    return vb.Problem(gymnasium=NAME, policy=vb.from_stable_baselines(model, *arguments, **options))


@pytest.mark.parametrize(
    ("wrap", "shows_when_loaded"),
    [
        (lambda env: wrappers.RescaleAction(env, -1, 1), True),
        (lambda env: wrappers.RescaleObservation(env, -1, 1), True),
        (wrappers.NormalizeObservation, True),
        (lambda env: wrappers.TransformObservation(env, lambda seen: seen / 2, None), True),
        (lambda env: wrappers.TransformAction(env, lambda action: -action, None), False),
        (Skipping, False),
    ],
)
def test_a_wrapper_that_the_problem_leaves_out_is_refused(wrap, shows_when_loaded, tmp_path):
    model = trained(vectorised(wrap))
    for own in [model, *[reloaded(model, tmp_path)] * shows_when_loaded]:
        with pytest.raises(vb.InputError, match="connects it directly"):
            problem(own)
    assert problem(model, verify=False).policy


def test_wrappers_in_other_processes_and_around_them_are_seen():
    env = vec_env.SubprocVecEnv([lambda: wrappers.TransformAction(gymnasium.make(NAME), abs, None)], "fork")
    try:
        with pytest.raises(vb.InputError, match="under TransformAction, which may change actions"):
            problem(trained(env))
    finally:
        env.close()
    with pytest.raises(vb.InputError, match="VecFrameStack"):
        problem(trained(vec_env.VecFrameStack(vectorised(), 1)))


def test_harmless_wrappers_are_accepted():
    env = vectorised(lambda env: Shaped(wrappers.FlattenObservation(wrappers.NormalizeReward(env))))
    assert problem(trained(vec_env.VecMonitor(vec_env.VecNormalize(env, norm_obs=False)))).policy


def test_a_stated_rescaling_bounds_the_real_agent():
    env = wrappers.RescaleAction(gymnasium.make(NAME), -1, 1)
    model = trained(env, learning_rate=0.1)
    networks = {"agent": {"file": vb.from_stable_baselines(model), "inputs": "observation"}}
    keywords = {"horizon": 10, "start": {"theta": (0.1, 0.2), "omega": 0}, "networks": networks}
    result = vb.certify(vb.Problem(gymnasium=NAME, policy={"action": "2*agent[0]"}, **keywords))
    played = vb.replay(result, env, lambda seen: model.predict(seen, deterministic=True)[0])
    assert result.lower <= played.total == pytest.approx(played.predicted, rel=1e-4)


@pytest.mark.parametrize("algorithm", ["A2C", "SAC"])
def test_only_the_statistics_of_training_are_accepted(algorithm, tmp_path):
    def saved(scaler):
        scaler.save(tmp_path / "statistics")
        return vec_env.VecNormalize.load(tmp_path / "statistics", vectorised())

    model, other = (trained(vec_env.VecNormalize(vectorised()), algorithm, seed) for seed in (0, 1))
    loaded, right, wrong = reloaded(model, tmp_path), saved(model.env), saved(other.env)
    fresh = vec_env.VecNormalize(vectorised())
    right.training = wrong.training = False
    assert problem(loaded, right).policy and problem(model).policy
    right.reset()
    assert problem(loaded, right).policy
    for statistics in (None, fresh, wrong, vec_env.VecNormalize(vectorised(), norm_obs=False)):
        with pytest.raises(vb.InputError, match="VecNormalize"):
            problem(loaded, statistics)
    with pytest.raises(vb.InputError, match="has seen 0 observations"):
        problem(reloaded(model, tmp_path, fresh))
    with pytest.raises(vb.InputError, match="normalize: "):
        problem(trained(vectorised(), algorithm), right)


@pytest.mark.parametrize("algorithm", ["A2C", "SAC"])
def test_statistics_that_were_fixed_before_training_are_accepted(algorithm):
    env = vec_env.VecNormalize(vectorised(), training=False)
    env.obs_rms.var = np.array([0.5, 0.5, 9])
    assert problem(trained(env, algorithm)).policy


def test_a_predict_of_ones_own_is_refused():
    class Shielded(sb3.A2C):
        def predict(self, observation, *arguments, **options):
            action, state = super().predict(observation, *arguments, **options)
            return action * (abs(observation[..., 2:] - 1) > 1e-6), state

    with pytest.raises(vb.InputError, match="`predict` of its own"):
        vb.from_stable_baselines(Shielded("MlpPolicy", NAME))


def test_masks_and_memory_are_refused():
    contrib = pytest.importorskip("sb3_contrib")
    with pytest.raises(vb.InputError, match="action masks"):
        vb.from_stable_baselines(contrib.MaskablePPO("MlpPolicy", "CartPole-v1"))
    with pytest.raises(vb.InputError, match="not supported"):
        vb.from_stable_baselines(contrib.RecurrentPPO("MlpLstmPolicy", NAME))
    assert problem(contrib.TRPO("MlpPolicy", NAME)).policy
