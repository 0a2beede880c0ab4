import math

import numpy as np
import pytest

from verified_bounds.errors import InputError
from verified_bounds.planning.linear_mdp import Episodes, LinearMDP
from verified_bounds.planning.pessimism import pessimistic_bound

MDP = LinearMDP.random(states=10, actions=3, d=3, horizon=3)
LOG = MDP.simulate(3000)


def cycling(step, states):
    return (states + step) % 3


def constant(states):
    return np.ones((len(states), 1, 1))


@pytest.mark.parametrize(("deterministic", "noise_ranges"), [(True, (0, 1)), (False, (1, 2))])
def test_two_steps_by_hand(deterministic, noise_ranges):
    """The oldest 399 episodes fit the last step, and the others the first. Λ is 400, so u is 1/20."""
    rewards = np.repeat([[0, 0.75], [0.5, 0]], 399, axis=0)
    log = Episodes(np.zeros((798, 2)), np.zeros((798, 2)), rewards)
    noise = math.sqrt(2 * math.log(2 / 0.1) + math.log(400)) / 2
    last = 0.75 * 399 / 400 - (noise_ranges[0] * noise + 1) / 20
    first = (0.5 + last) * 399 / 400 - (noise_ranges[1] * noise + 2) / 20
    found = pessimistic_bound(log, constant, 0, confidence=0.9, deterministic_rewards=deterministic)
    assert found.expected_lower == pytest.approx(first, abs=1e-12)


@pytest.mark.parametrize("policy", [None, cycling])
def test_the_bound_rarely_fails(policy):
    failures = 0
    for seed in range(100):
        found = pessimistic_bound(MDP.simulate(3000, seed=seed), MDP.features, 0, policy, confidence=0.95)
        assert found.expected_lower > 0
        failures += found.expected_lower > MDP.values(found.policy)[0]
    assert failures <= 5


@pytest.mark.parametrize("for_each_state", [False, True])
def test_a_policy_that_explores_is_refused(for_each_state):
    random = np.random.default_rng(0)

    def exploring(step, states):
        return np.zeros(len(states)) + (random.random(len(states) if for_each_state else 1) < 0.02)

    with pytest.raises(InputError, match="at random"):
        pessimistic_bound(LOG, MDP.features, 0, exploring)


def test_noisy_rewards_rarely_fool_the_choice_of_policy():
    """Twenty fair coins: the best-looking one nearly always looks better than it is."""
    rng, failures = np.random.default_rng(0), 0
    for _ in range(40):
        log = Episodes(np.zeros((4000, 1)), rng.integers(20, size=(4000, 1)), rng.integers(2, size=(4000, 1)))
        found = pessimistic_bound(log, lambda states: np.tile(np.eye(20), (len(states), 1, 1)), 0)
        failures += found.expected_lower > 0.5
    assert failures == 0


def test_the_bound_tightens_as_the_log_grows():
    found = [pessimistic_bound(MDP.simulate(n), MDP.features, 0) for n in (2, 3_000, 30_000, 300_000)]
    bounds = [each.expected_lower for each in found]
    assert 0 == bounds[0] < bounds[1] < bounds[2] < bounds[3] <= MDP.values(found[3].policy)[0]
    assert bounds[3] > 0.9 * MDP.values()[0]


def test_the_chosen_policy_has_the_best_bound():
    chosen = pessimistic_bound(LOG, MDP.features, 0)
    assert chosen.expected_lower > pessimistic_bound(LOG, MDP.features, 0, cycling).expected_lower
    assert chosen.expected_lower == pessimistic_bound(LOG, MDP.features, 0, chosen.policy).expected_lower


def test_rewards_keep_their_units():
    moved = pessimistic_bound(
        LOG._replace(rewards=10 * LOG.rewards - 4), MDP.features, 0, reward_range=(-4, 6)
    )
    assert moved.expected_lower == pytest.approx(
        10 * pessimistic_bound(LOG, MDP.features, 0).expected_lower - 12
    )


def test_the_result_says_what_it_bounds_and_assumes():
    text = str(pessimistic_bound(LOG, MDP.features, 0))
    assert "mean return" in text
    assert "linear MDP" in text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"log": Episodes([], [], [])}, "log is empty"),
        ({"log": Episodes([[0], [0, 0]], [[0], [0, 0]], [[0], [0, 0]])}, "pad short episodes"),
        ({"log": LOG._replace(states=LOG.states[:, :2])}, "shape"),
        ({"log": LOG._replace(actions=LOG.actions - 1)}, "include -1"),
        ({"log": LOG._replace(rewards=LOG.rewards + 1)}, "episode 0, step 0"),
        ({"log": LOG._replace(rewards=LOG.rewards * np.nan)}, "paid nan"),
        ({"features": lambda states: 2 * MDP.features(states)}, "norm"),
        ({"features": lambda states: MDP.features(states)[:, 0]}, "shape"),
        ({"policy": lambda step, states: states * 0 + 3}, "policy's actions"),
        ({"confidence": 1}, "confidence"),
    ],
)
def test_bad_input_is_named(options, cause):
    with pytest.raises(InputError, match=cause):
        pessimistic_bound(**{"log": LOG, "features": MDP.features, "start": 0, **options})
