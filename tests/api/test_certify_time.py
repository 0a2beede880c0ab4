import math
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from drivers.commands import run, written

import verified_bounds as vb

SWING = {"period": 1, "horizon": 3, "start": {"x": (0, "0.1"), "v": 1}, "rate": lambda x, v: (v, -x)}
SHARED = Path(__file__).parents[3] / "shared" / "problems"


def test_what_holds_at_every_step_is_refuted_between_them(tmp_path):
    result = vb.certify(vb.Problem(**SWING, requirement="always(x <= 0.95)"), output=tmp_path / "swing.vbc")
    assert (result.verdict, result.stopped) == ("refuted", "settled")
    assert max(step["x"] for step in result.worst["states"]) < 0.95
    assert result.lower <= 0.95 - math.sqrt(1.01) and result.failure["time"] == pytest.approx(1.47, abs=0.11)
    assert vb.check(tmp_path / "swing.vbc").verdict == "refuted"
    assert not vb.check(tmp_path / "swing.vbc", at_least=0).valid


def test_a_gap_tightens_the_margin_and_a_share_counts_the_starts():
    margin = 2 - math.sqrt(1.01)
    tight = vb.certify(vb.Problem(**SWING, requirement="always(x <= 2)"), gap=1e-5)
    assert (tight.verdict, tight.stopped) == ("proved", "gap") and margin - 3e-5 < tight.lower <= margin
    refuted = vb.Problem(**SWING, requirement="always(x**2 + v**2 <= 1.0025, 0, 1)")
    assert 0.4 < vb.certify(refuted, share=True, gap=0.5).share <= 0.5


def test_the_exit_status_is_the_verdict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = 'horizon = 3\nrequirement = "always(x {} 3)"\n[start]\nx = 0\n[next]\nx = "x + 1"'
    assert [run("certify", written(tmp_path, text.format(sign))).status for sign in ("<=", "<")] == [0, 1]


def test_the_policy_answers_at_the_end_unless_it_goes_by_step():
    walk = {"horizon": 4, "start": {"x": 0}, "next": {"x": "x + u"}}
    requirement = "always(implies(x > 3.5, u < 0))"
    for rule, verdict in (("1 if x < 3.5 else -1", "proved"), ("[1, 1, 1, 1][step]", "refuted")):
        assert vb.certify(vb.Problem(**walk, policy={"u": rule}, requirement=requirement)).verdict == verdict


@pytest.mark.parametrize(
    ("rate", "words"),
    [
        ("x**2", "blows up, or changes too fast to follow, at time 1,"),
        ("-1 + 0*log(x)", "log reaches the edge of its domain at time 1,"),
    ],
)
def test_a_solution_that_ends_is_refused_with_its_time(rate, words):
    with pytest.raises(vb.InputError, match=words):
        vb.certify(vb.Problem(period=0.3, horizon=10, start={"x": 1}, rate={"x": rate}, reward="x"))


@pytest.mark.parametrize(("period", "meant"), [(0.3, Fraction(3, 10)), (1 / 60, Fraction(1, 60))])
def test_a_float_period_is_the_number_that_was_meant(period, meant):
    assert vb.Problem(**SWING | {"period": period}, reward="x").period == meant


def test_friction_holds_a_body_that_starts_at_rest():
    rate = {"x": "v", "v": "-x - 0.3*sign(v)"}
    problem = vb.Problem(
        period=1, horizon=2, start={"x": "0.1", "v": 0}, rate=rate, requirement="always(x >= 0.05)"
    )
    assert 0.03 <= vb.certify(problem).lower <= 0.05


@pytest.mark.parametrize("rate", ["-sqrt(max(x, 0))/8", "-sqrt(x)/8 if x > 0 else 0"])
def test_an_empty_tank_stays_empty(rate):
    problem = vb.Problem(period=1, horizon=2, start={"x": 0}, rate={"x": rate}, requirement="always(x >= -1)")
    assert 0.99 < vb.certify(problem).lower <= 1


def test_a_fast_reaction_leaves_its_slow_total_tight():
    problem = vb.Problem(
        period=1, horizon=2, start={"a": (1, "1.1"), "b": 0}, define={"joining": "1e4*(a**2 - b)"},
        rate={"a": "-joining", "b": "joining"}, requirement="always(0.99 <= a + b <= 1.11, 2, 2)",
    )  # fmt: skip
    result = vb.certify(problem)
    assert result.verdict == "proved" and result.lower <= 0.01


def test_a_log_is_held_against_the_rates_and_teaches_what_they_miss():
    random = np.random.default_rng(0)
    x, missed = random.uniform(-2, 2, 400), random.uniform(-0.05, 0.05, 400)
    data = {"x": x, "next_x": x * math.exp(-1) + missed}
    plant = {"period": 1, "horizon": 2, "start": {"x": 1}, "rate": {"x": "-x"}, "reward": "x", "data": data}
    with pytest.raises(vb.InputError, match=r"contradicts \[rate\]"):
        vb.certify(vb.Problem(**plant))
    result = vb.certify(
        vb.Problem(**plant, noise={"name": "rest", "around": {"x": "integrated.x"}, "alpha": "0.9"})
    )
    assert -0.051 < result.lower - 1 - math.exp(-1) < -0.04 and 0.04 < result.upper - 1 - math.exp(-1) < 0.051


def test_a_law_gives_the_chance_of_a_requirement():
    problem = vb.Problem(
        period=1, horizon=1, start={"x": 0}, disturbance={"w": {"law": "uniform", "range": [0, 1]}}, rate={"x": "w"},
        requirement="always(x <= 0.98)",
    )  # fmt: skip
    result = vb.certify(problem)
    assert result.verdict == "proved" and 0.95 <= result.probability <= 0.98


def test_a_plan_meets_a_requirement_between_steps():
    plant = {"period": 1, "start": {"x": 0}, "choices": {"u": [0, 1]}, "rate": {"x": "u"}}
    plan = vb.plan(
        vb.Problem(**plant, horizon=3, requirement="always(x <= 1.25) and always(x >= 0.25, 0.5, 3)")
    )
    assert plan.verdict == "proved" and 0.24 < plan.lower <= 0.25
    with pytest.raises(vb.InputError, match="number of steps"):
        vb.plan(vb.Problem(**plant, horizon="forever", requirement="always(x <= 1)"))


@pytest.mark.skipif(not SHARED.is_dir(), reason="it needs the reference problems")
@pytest.mark.parametrize(
    ("name", "verdict"), [("acc", "proved"), ("tora_between", "refuted"), ("unicycle", "proved")]
)
def test_published_benchmarks_get_their_verdicts(name, verdict):
    assert vb.certify(vb.load(SHARED / "flow" / f"{name}.toml")).verdict == verdict
