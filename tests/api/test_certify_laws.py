"""`certify` on questions about laws: its verdicts, its choice of proofs, and what it keeps of earlier work."""

from fractions import Fraction
from math import comb

import numpy as np
import pytest
from drivers.commands import COINS, certified, written

import verified_bounds as vb

# The return is normal, with a variance of 1 + 4 + 9.
WALK = """
horizon = 4
reward = "x"
start = { x = 0 }
disturbance = { w = { law = "normal", mean = 0, sd = 1 } }
next = { x = "x + w" }
"""
FIFTH_PERCENTILE = -1.6448536269514729 * 14**0.5
CLIPPED = WALK.replace('reward = "x"', 'reward = "-min(abs(x), 5)"')
SAMPLED = {"side": "lower", "probability": 0.95, "method": "tubes"}


def heads_at_least(count):
    return Fraction(sum(comb(10, k) for k in range(count, 11)), 1024)


@pytest.mark.parametrize(("probability", "verdict"), [(0.8, "proved"), (0.85, "refuted")])
def test_a_chance_is_proved_or_refuted_at_confidence_1(tmp_path, probability, verdict):
    result = certified(tmp_path, COINS, at_least=4, probability=probability, output="a.vbc")
    assert (result.verdict, result.confidence, result.stopped) == (verdict, 1, "settled")
    assert result.probability <= heads_at_least(4)
    assert result.probability > heads_at_least(4) - 1e-9
    assert vb.check("a.vbc").verdict == verdict


def test_a_law_alone_asks_for_the_usual_question(tmp_path):
    result = certified(tmp_path, COINS)
    assert (result.lower, result.upper, result.sure_lower, result.sure_upper) == (2, 8, 0, 10)
    assert result.probability >= 0.95 and result.expected_lower <= 5 <= result.expected_upper
    assert result.expected_upper - result.expected_lower < 1e-8


@pytest.mark.parametrize(("threshold", "verdict"), [(-15, "proved"), (-14, "undecided")])
def test_a_threshold_alone_speaks_of_every_run_of_an_endless_law(tmp_path, threshold, verdict):
    result = certified(tmp_path, CLIPPED, at_least=threshold, output="a.vbc")
    assert (result.verdict, result.probability, result.confidence) == (verdict, 1, 1)
    assert vb.check("a.vbc", at_least=threshold).valid == (verdict == "proved")


@pytest.mark.parametrize(("method", "kind"), [("cells", "backups"), ("tubes", "samples")])
def test_a_method_picks_the_proof(tmp_path, method, kind):
    result = certified(tmp_path, WALK, side="lower", probability=0.95, method=method, gap=0.05)
    assert result.method == [kind] and (result.confidence == 1) == (kind == "backups")
    assert result.lower <= FIFTH_PERCENTILE
    assert result.lower > 1.15 * FIFTH_PERCENTILE


def test_a_method_for_ranges_is_refused(tmp_path):
    with pytest.raises(vb.InputError, match="does not use laws"):
        certified(tmp_path, WALK, method="quadratic")


def test_resuming_adds_runs_to_those_that_were_saved(tmp_path):
    first = certified(tmp_path, WALK, gap=0.3, output="a.vbc", **SAMPLED)
    assert certified(tmp_path, WALK, gap=0.9, resume="a.vbc", **SAMPLED).lower >= first.lower
    second = certified(tmp_path, WALK, gap=0.03, resume="a.vbc", output="a.vbc", **SAMPLED)
    assert first.lower < second.lower <= FIFTH_PERCENTILE
    assert len(second.proof.law_claims) == 1 and vb.check("a.vbc").lower == second.lower


def test_a_run_that_is_cut_short_keeps_the_earlier_backups(tmp_path):
    mean = certified(tmp_path, CLIPPED, mean=True, output="a.vbc").expected_lower
    result = certified(tmp_path, CLIPPED, cvar=0.1, time_limit=1e-3, output="a.vbc")
    assert result.stopped == "time" and vb.check("a.vbc").expected_lower == mean


def test_a_finished_run_with_no_sure_bound_replaces_the_earlier_one(tmp_path):
    certified(tmp_path, WALK, gap=0.3, output="a.vbc", **SAMPLED)
    result = certified(tmp_path, WALK, at_least=-12, probability=0.99, output="a.vbc")
    assert result.certificate and vb.check("a.vbc").verdict == "proved"


def test_claims_about_laws_are_never_saved_with_learned_boxes(tmp_path):
    rows = np.random.default_rng(0).uniform(-1, 1, 600).round(4)
    (tmp_path / "steps.csv").write_text("x,y\n" + "".join(f"0,{row}\n" for row in rows))
    text = """
        horizon = 3
        reward = "x"
        start = { x = 0 }
        next = { x = ["x - 5", "x + 5"] }
        data = { files = ["steps.csv"], columns = { x = "x", "next.x" = "y" } }
        noise = [{ name = "n", around = { x = "x" }, alpha = 0.95 }]
    """
    certified(tmp_path, text, output="a.vbc")
    result = certified(tmp_path, text, mean=True, gap=0.2)
    result.stopped = "time"
    assert result.save("a.vbc") and vb.check("a.vbc").expected_lower == result.expected_lower


def test_a_replay_bounds_each_episode_as_well_as_the_worst(tmp_path):
    """Intervals are exact while the tank stays dry, and lose all else."""
    rain = np.random.default_rng(0).uniform(0.5, 1.5, (120, 30)) * (np.arange(120) >= 30)[:, None]
    lines = (f"{year},{amount:.3f}\n" for year, own in enumerate(rain) for amount in own + 1e-3 * year)
    (tmp_path / "rain.csv").write_text("year,rain\n" + "".join(lines))
    text = """
        horizon = 30
        reward = "used - 1"
        start = { water = [0, 0.5] }
        data = { files = ["rain.csv"], episode = "year", columns = { rain = "rain" } }
        disturbance = { rain = { learn = "episodes", range = [0, 9] } }
        policy = { used = "min(1, water + rain)" }
        next = { water = "water + rain - used" }
    """
    assert vb.certify(vb.load(written(tmp_path, text)), side="lower", probability=0.6).lower > -5


def test_a_quantile_that_cannot_exist_is_given_up(tmp_path):
    text = 'horizon = 1\nreward = "w"\nstart.x = 0\nnext.x = "x"\ndisturbance.w.percentiles = { 20 = -1, 80 = 1 }'
    result = certified(tmp_path, text, side="lower", probability=0.95, method="tubes")
    assert (result.lower, result.stopped) == (None, "stalled")
    assert max(point["probability"] for point in result.distribution) <= 0.8


def test_a_law_that_a_sure_range_rules_out_is_refused(tmp_path):
    text = WALK + 'expert = [{ name = "sure", next.x = ["x - REACH", "x + REACH"] }]'
    with pytest.raises(vb.InputError, match="which a sure range rules out"):
        certified(tmp_path, text.replace("REACH", "1"), mean=True)
    assert (
        certified(tmp_path, text.replace("REACH", "9"), mean=True, side="lower", gap=0.5).expected_lower <= 0
    )
