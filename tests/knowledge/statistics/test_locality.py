"""Premises that hold for most of a log, but not in its tails or where the runs go."""

import numpy as np
import pytest

import verified_bounds as vb

BOX = {"name": "w", "around": {"x": "x"}, "alpha": "0.95"}
SMOOTH = BOX | {"lipschitz": {"x": 0.001}, "cell": {"x": 2}}
LINEAR = BOX | {"features": [1], "weight_limit": 1, "sigma": 0.02}
SOFT = {"name": "usually", "alpha": "0.95", "next": {"x": ["x - 0.025", "x + 0.025"]}}


def wild(seed, low, high, rows=1500, spread=0.1, shift=0):
    random = np.random.default_rng(seed)
    x = random.uniform(0, 1, rows)
    inside = (low < x) & (x < high)
    return {"x": x, "next_x": x + random.normal(size=rows) * np.where(inside, spread, 0.01) + shift * inside}


def problem(data, start=0.99, horizon=1, **knowledge):
    return vb.Problem(horizon=horizon, start={"x": start}, reward="next.x - x", data=data, **knowledge)


def refusals(make, logs=10):
    return sum(bool(vb.inspect(make(seed)).contradictions) for seed in range(logs))


def test_a_wild_corner_where_the_run_starts_is_refused():
    assert refusals(lambda seed: problem(wild(seed, 0.98, 1, 600), noise=BOX), 20) >= 18
    with pytest.raises(vb.InputError, match=r"where the runs go: .* nearest to x = 0.99.*split the regime"):
        vb.certify(problem(wild(1, 0.98, 1, 600), noise=BOX))


@pytest.mark.parametrize("knowledge", [{"noise": SMOOTH}, {"noise": LINEAR}, {"expert": SOFT}])
def test_so_it_is_for_learned_means_and_soft_experts(knowledge):
    assert refusals(lambda seed: problem(wild(seed, 0.985, 1), **knowledge)) == 10


def test_a_shifted_corner_is_refused():
    assert refusals(lambda seed: problem(wild(seed, 0.99, 1, spread=0.01, shift=0.04), noise=BOX)) >= 9


def test_a_wild_strip_inside_the_start_region_is_refused():
    assert refusals(lambda seed: problem(wild(seed, 0.6, 0.612), (0.5, 0.7), noise=BOX)) >= 9


def test_a_wild_strip_that_the_run_only_passes_is_refused():
    def make(seed):
        data = wild(seed, 0.494, 0.506)
        data["next_x"] += 0.1
        return problem(data, 0.2, 7, noise=BOX | {"around": {"x": "x + 0.1"}})

    assert refusals(make) >= 9


def test_a_wild_patch_of_state_and_action_is_refused():
    def make(seed):
        x, u, w = np.random.default_rng(seed).uniform(-1, 1, (3, 4000))
        data = {"x": x, "u": u, "next_x": x + w * np.where(np.hypot(x - 0.3, u + 0.6) < 0.07, 10, 1)}
        return problem(data, 0.3, policy={"u": "-2*x"}, noise=BOX)

    assert refusals(make) >= 9


def test_a_wild_first_step_is_refused():
    def make(seed):
        x, w = np.random.default_rng(seed).normal(size=(2, 2000))
        steps = np.arange(2000)
        data = {"x": x, "next_x": x + w * np.where(steps % 100, 1, 10), "episode": steps // 100}
        return problem(data, 0, noise=BOX)

    assert refusals(make) == 10


@pytest.mark.parametrize("decimals", [2, 4])
def test_ties_that_the_log_rounded_apart_are_accepted(decimals):
    def make(seed):
        random, x = np.random.default_rng(seed), [0.0]
        for w in random.exponential(size=2000) * (random.random(2000) < 0.3):
            x.append(x[-1] / 2 + w)
        return problem({"x": np.round(x, decimals)}, 0, noise=BOX | {"around": {"x": "x/2"}})

    assert refusals(make, 4) == 0


def test_a_corner_with_its_own_regime_is_accepted():
    entries = [BOX | {"when": "x > 0.8"}, BOX | {"name": "calm", "when": "x <= 0.8"}]
    assert vb.certify(problem(wild(0, 0.8, 1), noise=entries)).lower < -0.16


@pytest.mark.parametrize(
    "knowledge", [{"noise": BOX}, {"noise": SMOOTH}, {"noise": LINEAR}, {"expert": SOFT}]
)
def test_one_law_everywhere_is_accepted(knowledge):
    assert refusals(lambda seed: problem(wild(seed, 0, 0, 600), (0, 1), **knowledge)) == 0


@pytest.mark.parametrize(("share", "jump"), [(0.01, 0.9), (0.0005, 1.5), (0.04, 0.45)])
def test_jumps_refute_a_linear_means_light_tails(share, jump):
    random = np.random.default_rng(0)
    x, w = random.uniform(-1, 1, 2000), random.normal(0, 0.03, 2000)
    w[random.choice(2000, round(2000 * share), replace=False)] = jump
    noise = {"name": "w", "features": ["x"], "weight_limit": 1, "sigma": 0.111, "alpha": "0.9999"}
    with pytest.raises(vb.InputError, match=r"lie as far from its mean .* Raise `sigma`"):
        vb.certify(problem({"x": x, "next_x": x / 2 + w}, 0, noise=noise))


def test_a_soft_expert_with_no_logged_rows_is_not_tested():
    experts = [SOFT | {"when": "x > 50"}, {"name": "always", "next": {"x": ["x - 2", "x + 2"]}}]
    assert vb.certify(problem(wild(0, 0, 0), expert=experts), side="lower").lower == -2
