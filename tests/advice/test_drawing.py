import numpy as np
import pytest
from cases.logged_problems import WALK, noise, problem_of, steps
from scipy import stats

import verified_bounds as vb
from verified_bounds.report.summary import simulation_text

ONE_DRAW = 'horizon = 1\nreward = "w"\nstart.x = 0\nnext.x = "x"\ndisturbance.w = '
RUNS = 4000
CLOSE = 0.035  # a distribution function of so many draws strays further once in 10,000 times


def returns(text, log=None, runs=RUNS, seed=0):
    return np.array(vb.simulate(problem_of(text, log), runs, seed).returns)


@pytest.mark.parametrize(
    ("law", "truth"),
    [
        ('"normal", mean = 1, sd = 2', stats.norm(1, 2)),
        ('"normal", mean = 0, sd = 1, range = [-0.5, 2]', stats.truncnorm(-0.5, 2)),
        ('"student_t", df = 2', stats.t(2)),
        ('"poisson", mean = 3', stats.poisson(3)),
    ],
)
def test_a_named_law_is_drawn(law, truth):
    drawn, points = returns(f"{ONE_DRAW}{{ law = {law} }}"), truth.ppf(np.linspace(0.01, 0.99, 25))
    assert np.abs((drawn[:, None] <= points).mean(axis=0) - truth.cdf(points)).max() < CLOSE
    assert truth.support()[0] <= drawn.min() and drawn.max() <= truth.support()[1]


def test_the_seed_decides_the_runs():
    first, again, other = (
        returns(ONE_DRAW + '{ law = "exponential", mean = 1 }', runs=7, seed=s) for s in (1, 1, 2)
    )
    assert (first == again).all() and len({*first, *other}) == 14


@pytest.mark.parametrize("middle", ["0.1", '"0.1 + x"'])
def test_ranges_of_probabilities_give_a_law_that_they_allow(middle):
    drawn = returns(f"{ONE_DRAW}{{ values = [0, 1, 2], probabilities = [[0, 0.9], {middle}, [0, 0.9]] }}")
    assert np.bincount(drawn.astype(int)) / RUNS == pytest.approx([0.45, 0.1, 0.45], abs=CLOSE)


def test_probabilities_follow_the_state_and_must_sum_to_one():
    text = 'horizon = 2\nreward = "w"\nstart.x = 0.2\nnext.x = "0.9"\ndisturbance.w.values = [0, 1]\n'
    assert returns(text + 'disturbance.w.probabilities = ["1 - x", "x"]').mean() == pytest.approx(
        1.1, abs=CLOSE
    )
    with pytest.raises(vb.InputError, match="cannot sum to 1"):
        returns(text + 'disturbance.w.probabilities = ["0.8", "x"]')


def test_percentiles_without_a_range_are_met():
    drawn = returns(ONE_DRAW + "{ percentiles = { 10 = [3, 5], 50 = 9, 90 = [14, 17] } }")
    low, median, high = np.quantile(drawn, [0.1, 0.5, 0.9], method="nearest")
    assert 3 <= low <= 5 and 14 <= high <= 17 and median == pytest.approx(9, abs=0.5)
    assert np.isfinite(drawn).all()


def test_a_learned_column_is_drawn_from_the_rows_of_its_regime():
    random = np.random.default_rng(0)
    shift = random.integers(0, 2, 200)
    log = {"x": shift, "next_x": shift, "w": 10 * shift + random.random(200)}
    text = ONE_DRAW.replace("start.x = 0", 'integer = ["x"]\nstart.x = 1') + '{ learn = "steps", by = "x" }'
    assert set(returns(text, log).round(9)) == set(log["w"][shift == 1].round(9))


def test_a_noise_without_alpha_adds_logged_residuals():
    random = np.random.default_rng(0)
    residuals = random.choice([-1.0, 2.0], 300)
    [run] = vb.simulate(problem_of(WALK + noise(alpha=None), steps(random.random(300), residuals)), 1).runs
    assert set(np.diff([state["x"] for state in run["states"]]).round(9)) == {-1, 2}


def test_every_episode_is_replayed_whole_before_any_comes_again():
    log = {"run": np.arange(30).repeat(3), "w": np.random.default_rng(0).random(90)}
    drawn = returns(ONE_DRAW.replace("= 1", "= 3") + '{ learn = "episodes" }', log, runs=60)
    for part in drawn.reshape(2, 30):
        assert np.sort(part) == pytest.approx(np.sort(log["w"].reshape(30, 3).sum(axis=1)))


def test_the_summary_gives_percentiles_and_tells_of_runs_that_broke_down():
    problem = problem_of(ONE_DRAW.replace('"w"', '"sqrt(w)"') + '{ law = "normal", mean = 1, sd = 1 }')
    found = vb.simulate(problem, 100)
    text, median = (
        " ".join(simulation_text(found).split()),
        sorted(found.returns)[(len(found.returns) - 1) // 2],
    )
    assert "sqrt is undefined" in text and f", {median:.6g} and " in text
