"""Bands and replays: which rows they use, what they cost in risk, and when they are refused."""

from fractions import Fraction

import numpy as np
import pytest
from cases.logged_problems import problem_of
from scipy import stats

import verified_bounds as vb
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.knowledge.laws.bands import logged_band
from verified_bounds.knowledge.statistics.ranks import band_levels

TOP = "confidence = 0.9\nstart.x = 0\n"
INDEPENDENT = "independent_draws = true\n"
PAIR = 'next.x = 0\ndisturbance = { a = { learn = "steps" }, b = { learn = "steps" } }\n'


def column(law, horizon=1, reward="w"):
    return f'{TOP}horizon = {horizon}\nreward = "{reward}"\nnext.x = 0\ndisturbance.w = {{ {law} }}\n'


def uniform(*shape):
    return np.random.default_rng(1).uniform(size=shape)


@pytest.mark.parametrize("outside", [0, 3])
def test_both_ends_of_a_band_err_within_its_risk(outside):
    """Each draw is known to within a quarter, and its value is its rank less one."""
    draws, risk = np.random.default_rng(0).permutation(200), Fraction(1, 10)
    band = logged_band((draws - 0.25, draws + 0.25), 200, outside, risk, adaptive=False)
    below = stats.binom.cdf(band.floors[1:] + 0.25 + outside, 200, band.floor_levels[1:])
    above = stats.binom.cdf(199.25 - band.ceilings[:-1] + outside, 200, 1 - band.ceiling_levels[:-1])
    each = float(risk) / 2 / len(band_levels(200))
    assert (band.floors[1:] % 1 == 0.75).all() and (band.ceilings[:-1] % 1 == 0.25).all()
    assert each / 2 < below.max() <= each and each / 2 < above.max() <= each


def test_the_bands_share_the_confidence():
    (a, b), key = uniform(2, 300), np.arange(300) % 3
    text = f'{TOP}{INDEPENDENT}horizon = 3\nreward = "a + b"\n' + PAIR.replace("} }", ', by = "step" } }')
    chances = Knowledge(problem_of(text, {"a": a, "b": b + key, "run": np.arange(300) // 3})).chances
    spent = sum(bands.risk * len(bands.logged) for bands in chances.bands)
    assert [len(bands.logged) for bands in chances.bands] == [1, 3]
    assert spent + chances.sampling_risk == Fraction(1, 10)


@pytest.mark.parametrize("method", ["cells", "tubes"])
def test_each_regime_has_its_own_band_and_one_without_rows_the_stated_range(method):
    states = np.random.default_rng(2).integers(0, 2, 600)
    log = {"x": states, "w": uniform(600) + 4 * states, "next_x": states, "run": np.arange(600)}
    law = 'learn = "steps", by = "x", range = [-1, 6]'
    for start, (low, high) in enumerate([(0, 1), (4, 5), (-1, 6)]):
        text = f'confidence = 0.9\ninteger = ["x"]\nhorizon = 1\nreward = "w"\nstart.x = {start}\n'
        problem = problem_of(f"{text}next.x = [0, 2]\ndisturbance.w = {{ {law} }}", log)
        result = vb.certify(problem, mean=True, method=method, gap=0.1)
        assert low - 0.1 < result.expected_lower < (low + high) / 2 < result.expected_upper < high + 0.5
        assert (result.expected_lower <= -1) == (start == 2) == (result.confidence == 1)


def test_an_expert_narrows_the_band():
    log = {"w": uniform(100)}
    bands = [
        Knowledge(problem_of(column(f'learn = "steps"{more}'), log)).chances.bands[0].joined((), "w")
        for more in ("", ", range = [0, 1], percentiles = { 50 = 0.5 }")
    ]
    (alone, _), (low, high) = (band.between(np.array([0, 0.5, 1])) for band in bands)
    assert alone[0] == -np.inf and alone[1] < 0.45
    assert (low.tolist(), high.tolist()) == ([0, 0.5], [0.5, 1])


def test_a_replay_is_the_order_statistic_of_whole_episodes():
    draws = uniform(80, 1) + uniform(80, 4) + np.arange(4)
    log = {"w": draws.ravel(), "run": np.arange(320) // 4}
    result = vb.certify(
        problem_of(column('learn = "episodes"', 3, "w*(step + 1)"), log), probability=0.8, side="lower"
    )
    rank = int((stats.binom.cdf(np.arange(80), 80, 0.2) <= 0.1).sum())
    assert 0 <= np.sort(draws[:, :3] @ [1, 2, 3])[rank - 1] - result.lower < 1e-6


def test_coordinates_are_replayed_together_unless_the_user_calls_them_independent():
    """They share a shock that is too rare for any test to see. Bands would prove a mean of −0.002, and not −0.015."""
    shocks, levels = uniform(400) < 0.015, np.random.default_rng(5).uniform(size=(2, 400))
    log = dict(zip("ab", np.where(shocks, 1 - 0.015 * levels, 0.985 * levels), strict=True))
    text = f'{TOP}horizon = 1\nreward = "-(a > 0.985 and b > 0.985)"\n{PAIR}'
    result = vb.certify(problem_of(text, log), mean=True, side="lower")
    assert -0.06 < result.expected_lower <= -0.015
    assert any("independent_draws" in note for note in result.notes)
    assert Knowledge(problem_of(INDEPENDENT + text, log)).chances.learned == "bands"


@pytest.mark.parametrize("terminal", ["step > 5", "a > 2"])
def test_each_count_of_blocks_has_its_own_risk_if_the_noise_may_have_decided_it(terminal):
    text = f'{TOP}horizon = 2\nreward = "a + b"\nterminal = "{terminal}"\n{PAIR}'
    replay = Knowledge(problem_of(text, dict(zip("ab", uniform(2, 41), strict=True)))).chances.replay

    def risk(blocks):
        return Fraction(1, 10) / (1 if "step" in terminal else (blocks + 1) * (blocks + 2))

    needed = replay.trials_needed(Fraction(1, 10), replay.risk)
    assert replay.risk == risk(20)
    assert Fraction(9, 10) ** needed <= risk(needed) and Fraction(9, 10) ** (needed - 1) > risk(needed - 1)


def test_independence_is_part_of_the_problem(tmp_path):
    text, log = (
        f'{TOP}horizon = 1\nreward = "a*b > 0.3"\n{PAIR}',
        dict(zip("ab", uniform(2, 99), strict=True)),
    )
    stated, silent = problem_of(INDEPENDENT + text, log), problem_of(text, log)
    vb.certify(stated, mean=True, gap=1, output=tmp_path / "proof.vbc")
    checked = vb.check(tmp_path / "proof.vbc", stated)
    assert checked.valid and INDEPENDENT in checked.problem
    assert "independent_draws" in vb.check(tmp_path / "proof.vbc", silent).reason


def test_entries_for_one_state_need_no_independence():
    states = uniform(300) - 0.5
    entries = "".join(f'[[noise]]\nname = "{side}"\nwhen = "x {side} 0"\n' for side in ("<", ">="))
    log = {"x": states, "next_x": np.random.default_rng(3).normal(size=300)}
    assert len(Knowledge(problem_of(f'{TOP}horizon = 2\nreward = "x"\n{entries}', log)).chances.bands) == 2


@pytest.mark.parametrize("law", ['law = "normal", mean = 0, sd = 0.6', "percentiles = { 40 = -0.152 }"])
def test_a_rounded_column_fits_its_stated_law_and_is_said_to_be_unused(law):
    log = {"w": np.random.default_rng(0).normal(0, 0.6, 5000).round()}
    [note] = Knowledge(problem_of(column(law), log)).chances.notes
    assert "no bound rests on its column" in note


LINEAR = f'{TOP}horizon = 2\nreward = "x"\n[[noise]]\nname = "n"\nfeatures = ["x", 1]\nweight_limit = 1\nsigma = 0.2\n'


@pytest.mark.parametrize("seed", range(4))
def test_a_linear_means_residuals_may_tie_but_not_depend_on_the_state(seed):
    random = np.random.default_rng(seed)
    states, noise = random.uniform(-1, 1, 1000), random.choice([-0.2, 0, 0, 0.2], 1000)
    assert Knowledge(problem_of(LINEAR, {"x": states, "next_x": states / 2 + noise})).chances.bands
    with pytest.raises(vb.InputError, match="depend on `x`"):
        noise = random.normal(size=1000) * np.where(states > 0, 0.2, 0.07)
        assert Knowledge(problem_of(LINEAR, {"x": states, "next_x": states / 2 + noise})).chances


SUM = f'{TOP}horizon = 10\nreward = "a + b"\n{PAIR}'
TWINS = {"a": uniform(200), "b": uniform(200) ** 2}


@pytest.mark.parametrize(
    ("text", "log", "asked", "words"),
    [
        (INDEPENDENT + SUM, TWINS, {}, "the log refutes `independent_draws`: the draws of a and b"),
        (SUM.replace("} }", ', by = "step" } }'), TWINS, {}, "nothing says whether the draws of a and b"),
        (SUM, TWINS, {"side": "lower"}, "needs 45 of 10 rows, and the log has 20.*independent_draws"),
        (
            column('learn = "episodes"', 2),
            {"w": uniform(40), "run": np.arange(40) // 2},
            {"side": "lower"},
            "too few episodes.* needs 45, and the log has 20",
        ),
        (
            column('learn = "steps", percentiles = { 50 = [0.8, 0.9] }'),
            {"w": uniform(200)},
            {},
            "the log refutes percentile 50 of w",
        ),
        (
            column('learn = "steps"'),
            {"w": uniform(200)},
            {"mean": True},
            "the mean has no floor: nothing limits w",
        ),
        (column('law = "normal", mean = 0.8, sd = 0.3'), {"w": uniform(200)}, {}, "refutes the law of w"),
        (column("percentiles = { 50 = [0.8, 0.9] }"), {"w": uniform(200)}, {}, "refutes the law of w"),
        (column('law = "uniform", range = [0, 0.9]'), {"w": uniform(200)}, {}, "refutes the range"),
        (column('learn = "episodes"'), {"w": uniform(200)}, {}, "name it as `episode`"),
        (column('law = "uniform", low = 0, high = 1'), None, {}, "`range = "),
        (column("percentiles = { 50 = 0 }", reward="normal(0, 1)"), None, {}, "draws at random"),
        (column("percentiles = { 50 = 0 }"), None, {"cvar": True}, "0.05 is the worst 5%"),
        (column("percentiles = { 50 = 0 }"), None, {"cvar": 0.1}, "the CVaR has no floor"),
        (column("percentiles = { 10 = 2, 50 = 1 }"), None, {}, "out of order"),
        (column("values = [0, 1], probabilities = [[0, 0.4], 0.5]"), None, {}, "cannot sum to 1"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_bad_input_gets_a_clear_error(text, log, asked, words):
    with pytest.raises(vb.InputError, match=words):
        vb.certify(problem_of(text, log), gap=1, method="tubes", **asked)
