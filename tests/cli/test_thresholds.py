"""A threshold speaks of every run, or of the probability that is given, in `certify` and in both checkers."""

from dataclasses import replace
from fractions import Fraction
from itertools import chain, repeat
from math import comb

import numpy as np
import pytest
from cases.logged_problems import SURE, noise, problem_of
from cases.logged_problems import WALK as LOGGED_WALK
from drivers.audited import assert_both_accept, rewritten
from drivers.commands import UNBOUNDED, WALK, certified, run, written
from matplotlib.figure import Figure

import verified_bounds as vb

# Its worst returns with 0, 1 and 2 excursions are −6, −12 and −16. Surely it is −18.
DRIFT = """
horizon = 4
reward = "x"
start = { x = 0 }
expert = [
    { name = "always", next.x = ["x - 3", "x + 3"] },
    { name = "usually", alpha = 0.8, next.x = ["x - 1", "x + 1"] },
]
"""
both_ways = pytest.mark.parametrize("how", [[], ["--exact"]])
SHARED = ("verdict", "lower", "upper", "excursions", "probability", "probability_reached", "share", "boxes")


def chance(excursions):
    return sum(comb(3, k) * Fraction(1, 5) ** k * Fraction(4, 5) ** (3 - k) for k in range(excursions + 1))


def learned(sure=SURE):
    log = {"x": np.zeros(400), "next_x": np.random.default_rng(0).uniform(-1, 1, 400)}
    return problem_of(LOGGED_WALK + sure + noise(), log)


@pytest.mark.parametrize(
    ("threshold", "probability", "verdict", "reached"),
    [
        (-19, None, "proved", 1),
        (-17, None, "refuted", chance(2)),
        (-7, None, "refuted", chance(0)),
        (-5, None, "refuted", 0),
        (-13, 1, "refuted", chance(1)),
        (-13, 0.85, "proved", chance(1)),
        (-13, 0.95, "undecided", chance(1)),
        (-5, 0.95, "refuted", 0),
        (-5, 0.1, "refuted", 0),
    ],
)
def test_the_verdict_is_on_what_was_asked(tmp_path, threshold, probability, verdict, reached):
    asked = ["--at-least", threshold, *(["--probability", probability] if probability else [])]
    ran = run("certify", written(tmp_path, DRIFT), *asked, "--json")
    found = ran.json
    assert (ran.status, found["verdict"]) == (int(verdict != "proved"), verdict)
    assert found["probability_reached"] <= reached
    assert found["probability_reached"] >= reached - 1e-10
    assert found["probability"] == (found["probability_reached"] if probability else 1)
    assert verdict != "refuted" or (found["worst"]["confirmed"] and found["worst"]["return"] < threshold)
    for words, status in (([], 0), (asked, ran.status), ([*asked, "--exact"], ran.status)):
        checked = run("check", "walk.vbc", *words, "--json")
        assert checked.status == status and all(checked.json[key] == found[key] for key in SHARED)


@both_ways
def test_a_message_gives_the_probability_that_was_reached(tmp_path, how):
    problem = written(tmp_path, DRIFT)
    text = run("certify", problem, "--at-most", 13).text
    assert "Refuted: not every run returns at most 13" in text and "probability at least 0.895999" in text
    for words in ([], ["--probability", 0.95]):
        ran = run("check", "walk.vbc", "--at-most", 13, *words, *how)
        assert ran.status == 1 and "only with probability 0.89599" in ran.text
    assert run("check", "walk.vbc", "--at-most", 13, "--probability", 0.896, *how).status == 0


@pytest.mark.parametrize(("probability", "excursions"), [(0.5, 0), (0.6, 1), (0.95, 2), (1, None)])
def test_a_probability_picks_the_fewest_excursions(tmp_path, probability, excursions):
    result = certified(tmp_path, DRIFT, probability=probability, side="lower")
    worst = {0: -6, 1: -12, 2: -16, None: -18}[excursions]
    assert result.excursions == excursions and result.probability >= probability and result.lower <= worst
    assert result.lower >= 1.02 * worst
    result.save("a.vbc")
    assert assert_both_accept("a.vbc")["lower"] == result.lower
    assert vb.check("a.vbc", probability=1).lower == result.sure_lower


@pytest.mark.parametrize("probability", [0.9, "0.9", Fraction(9, 10)])
def test_a_probability_may_be_met_exactly(tmp_path, probability):
    text = DRIFT.replace("= 4", "= 2").replace("0.8", "0.9")
    result = certified(tmp_path, text, at_least=-1, probability=probability)
    result.save("a.vbc")
    assert (
        result.verdict == "proved"
        and vb.check("a.vbc", at_least=-1, probability=probability, exact=True).valid
    )
    assert not vb.check("a.vbc", at_least=-1, probability="0.90000000000000000001", exact=True).valid


def test_a_run_in_a_learned_set_refutes_every_run_but_no_probability():
    likely = vb.certify(learned(), side="lower").worst["return"] / 2
    assert vb.certify(learned(), at_least=likely).verdict == "refuted"
    assert vb.certify(learned(), at_least=likely, probability=0.5).verdict == "proved"


def test_a_sure_verdict_needs_no_confidence():
    result = vb.certify(learned(), at_least=-2000)
    assert (result.verdict, result.probability, result.confidence) == ("proved", 1, 1)


def test_without_a_sure_range_only_a_probability_is_reached():
    result = vb.certify(learned(sure=""), at_least=-1000)
    assert result.verdict == "undecided" and 0 < result.probability == result.probability_reached < 1
    result.save("a.vbc")
    assert assert_both_accept("a.vbc")["valid"] and not vb.check("a.vbc", at_least=-1000).valid
    result = vb.certify(learned(sure=""), probability=0.9999)
    assert result.lower is result.upper is None and "Proved only" in str(result)
    result.save("b.vbc")
    assert not assert_both_accept("b.vbc")["valid"]


@both_ways
def test_a_certificate_without_a_finite_bound_fails(tmp_path, how):
    run("certify", written(tmp_path, UNBOUNDED))
    ran = run("check", "walk.vbc", *how)
    assert ran.status == 1 and "no finite bound" in ran.text


@both_ways
def test_a_counterexample_is_replayed_and_not_believed(tmp_path, how):
    proof = certified(tmp_path, WALK, at_least=-2).proof
    harmless = proof.counterexample._replace(start=np.zeros(1))
    replace(proof, counterexample=harmless).save("a.vbc")
    assert run("check", "a.vbc", "--json", *how).json["verdict"] == "undecided"
    proof.save("a.vbc")
    assert run("check", "a.vbc", "--at-most", -1, "--json", *how).json["verdict"] == "undecided"


@both_ways
def test_a_share_is_not_published_with_a_probability_that_it_lacks(tmp_path, how):
    text = DRIFT.replace("x = 0", "x = [0, 1]")
    proof = certified(tmp_path, text, at_least=-4, probability=0.5).proof
    proof.save("a.vbc")
    assert run("check", "a.vbc", "--json", *how).json["share"] > 0.4
    replace(proof, probability=Fraction(99, 100)).save("b.vbc")
    found = run("check", "b.vbc", "--json", *how).json
    assert found["share"] is found["boxes"] is None


def test_a_refutation_is_worded_with_the_exact_threshold(tmp_path):
    denial = "not every run returns at least -17.99999999999999."
    assert denial in run("certify", written(tmp_path, DRIFT), "--at-least", "-17.99999999999999").text
    assert denial in run("check", "walk.vbc").text


def test_a_mean_beside_a_sure_verdict_names_its_confidence():
    vb.certify(learned(), side="lower", output="a.vbc")
    text = run("check", "a.vbc", "--at-least", -2000).text
    assert "at confidence" in text.split("Mean return")[1]


def test_a_resumed_bound_on_the_other_side_is_no_success(tmp_path):
    problem = written(tmp_path, WALK)
    run("certify", problem, "--side", "lower")
    ran = run("certify", problem, "--side", "upper", "--resume", "walk.vbc", "--time-limit", 1e-9, "--json")
    assert ran.json["lower"] is not None and (ran.status, ran.json["upper"]) == (1, None)


def test_plotted_ranges_say_which_runs_they_hold(tmp_path):
    result = certified(tmp_path, DRIFT, at_least=-7, probability=1)
    assert result.worst["states"][-1]["x"] < vb.reachable_ranges(result).low["x"][-1]
    assert "likely sets" in vb.plot_ranges(result, Figure()).legends[0].get_texts()[0].get_text()


@pytest.mark.parametrize(("condition", "is_doubted"), [("x < 0.3", True), ("x < 0.4", False)])
def test_check_says_if_there_may_be_no_start(tmp_path, condition, is_doubted):
    certified(tmp_path, f'assume = ["x > 0.3", "{condition}"]' + WALK, at_least=-9).save("a.vbc")
    assert ("Some start meets" in run("check", "a.vbc").text) == is_doubted


def test_a_share_that_was_measured_in_haste_is_accepted(tmp_path):
    text = 'horizon = 1\nreward = "x"\nstart = { x = [0, 1], y = [0, 1] }\nnext = { x = "x", y = "y" }\n'
    result = certified(tmp_path, text + 'assume = ["x*x + y*y < 1", "y > x*x"]', at_least=0.5, gap=0.1)
    claim, shares = result.proof.claims[0], []
    objective = claim.objective(result.proof.knowledge)
    for polls in (0, 5, 12, 20):
        is_late = chain([False] * polls, repeat(True)).__next__
        hasty = claim.with_share(objective, result.side_bounds["lower"], is_late)
        replace(result.proof, claims=(hasty,)).save("a.vbc")
        assert assert_both_accept("a.vbc")["valid"]
        shares.append(hasty.share)
    assert shares == sorted(shares) and shares[0] < shares[-1] <= claim.share


def test_a_bound_with_more_excursions_holds_with_fewer(tmp_path):
    certified(tmp_path, DRIFT, excursions=3).save("a.vbc")

    def loosen(description):
        for claim in description["claims"]:
            if claim["kind"] == "mean" or claim["excursions"] in (0, 3):
                claim["bound"] = "-1000" if claim["side"] == "lower" else None

    found = assert_both_accept(rewritten("a.vbc", "b.vbc", loosen))
    lower = [point["lower"] for point in found["curve"]]
    assert lower[0] == lower[1] > lower[2] > lower[3] == found["lower"] == found["sure_lower"]
    assert (
        found["expected_lower"] == found["sure_lower"] and found["upper"] == found["sure_upper"] is not None
    )


@pytest.mark.parametrize(
    ("words", "naming"),
    [(["--probability", p], "--probability") for p in (0, 95, "nan", "high")]
    + [(["--probability", 0.9, "--excursions", 1], "leave out --excursions")],
)
def test_a_senseless_probability_is_refused(tmp_path, words, naming):
    assert run("certify", written(tmp_path, DRIFT), *words).is_refusal(naming)


@both_ways
def test_check_gives_up_at_its_time_limit(tmp_path, monkeypatch, how):
    proof = certified(tmp_path, WALK, method="tubes", side="lower").proof
    hints = replace(proof.claims[0].proofs[0], order=4096, give_up=-1e300)
    replace(proof, claims=(replace(proof.claims[0], proofs=(hints,)),)).save("a.vbc")
    rewritten("a.vbc", "b.vbc", lambda description: description["problem"].update(horizon=10**6))
    assert run("check", "b.vbc", "--time-limit", 0.2, *how).is_refusal("no verdict", "--time-limit")
    assert run("check", "a.vbc", "--time-limit", 0, *how).is_refusal("more than 0")
    monkeypatch.setattr("verified_bounds.api.checking.checking_seconds", lambda *_: 0.2)
    assert run("check", "b.vbc", *how).is_refusal("no verdict", "--time-limit")
