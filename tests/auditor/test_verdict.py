"""Whole audits: bounds, shares, what is published, and the statement."""

import itertools
import math
import tomllib
from fractions import Fraction

import numpy as np
import pytest
from auditor.kit.files import File

from verified_bounds.auditor import audit
from verified_bounds.auditor.verdict import share
from verified_bounds.auditor.verdict.allowed import uniform_sum
from verified_bounds.auditor.verdict.published import outward

HAIR = Fraction(1, 10**30)
UNIT = (0, 1)


@pytest.mark.parametrize("side, bound, wrong", [("lower", 1, 1 + HAIR), ("upper", 2, 2 - HAIR)])
def test_there_is_no_tolerance(tmp_path, side, bound, wrong):
    assert audit(File({"x": (1, 2)}, "x").claim(str(bound), side=side).write(tmp_path))[side] == bound
    found = audit(File({"x": (1, 2)}, "x").claim(str(wrong), side=side).write(tmp_path))
    assert not found["valid"] and found["reason"] and found[side] is None and found["curve"] == []


def test_nothing_is_proved_of_no_run(tmp_path):
    found = audit(File({"x": UNIT}, "x", assume=["2 < x"]).claim("5").write(tmp_path))
    assert "no run" in found["reason"]
    assert any("Some start meets" in sentence for sentence in found["assumptions"])


def test_a_claim_on_the_mean_needs_a_risk(tmp_path):
    assert not audit(File({"x": UNIT}).claim("0").claim("0", kind="mean").write(tmp_path))["valid"]


def proves_share(folder, claimed, start, assume, cut, threshold=None, integer=()):
    file = File(start, "x", assume=assume, integer=integer)
    file.claim(None, [0, -1, -1], [cut], threshold=str(Fraction(threshold or cut)), share=str(claimed))
    return audit(file.claim("-9", excursions=0).write(folder))["valid"]


@pytest.mark.parametrize(
    "start, assume, cut, integer, truth, loose",
    [
        ({"x": UNIT, "c": (0.1, 0.1)}, [], 0.25, [], Fraction(3, 4), 0),
        ({"x": (0, 1.1)}, [], 0.25, [], Fraction(85, 110), 1e-14),
        ({"x": (0, 9)}, [], 6.5, ["x"], Fraction(3, 10), 0),
        ({"x": UNIT, "y": UNIT}, ["x + y < 1"], 0.5, [], Fraction(1, 4), 1e-12),
        ({"x": UNIT, "y": UNIT}, ["not x < y and y <= 0.5"], 0.5, [], Fraction(2, 3), 1e-12),
        ({"x": (0, 9), "y": (0, 9)}, ["x + y <= 9"], 3.5, ["x", "y"], Fraction(21, 55), 0),
        ({"x": UNIT, "y": UNIT}, ["y < x**2"], 0.5, [], Fraction(7, 8), 1e-4),
        ({"x": UNIT, "y": UNIT}, ["x < 0.25 or y < 0.25"], 0.5, [], Fraction(2, 7), 1e-2),
    ],
)
def test_shares_are_sound_and_close(tmp_path, monkeypatch, start, assume, cut, integer, truth, loose):
    monkeypatch.setattr(share, "CUTS", 500)
    assert proves_share(tmp_path, truth - Fraction(loose), start, assume, cut, integer=integer)
    assert not proves_share(tmp_path, truth + HAIR, start, assume, cut, integer=integer)


def test_a_threshold_is_exact(tmp_path):
    assert not proves_share(tmp_path, Fraction(1, 2), {"x": UNIT}, [], 0.5, Fraction(1, 2) + HAIR)


@pytest.mark.parametrize("assume", [[], ["0 <= x"]])
def test_a_piece_that_doubles_cannot_enclose_is_not_of_no_volume(tmp_path, assume):
    start = {"x": (0, "1/(pi - 314159265358979323846/10**20)")}
    file = File(start, "1 if x < 2 else 0", assume=assume)
    assert not audit(file.claim("0", [0, -1, -1], [1], threshold="1", share="1/2").write(tmp_path))["valid"]


def test_a_value_in_two_leaves_counts_once(tmp_path):
    for claimed, valid in ("1/2", True), ("51/100", False):
        file = File({"x": (0, 3)}, "x", integer=["x"], assume=["x < 9"])
        file.claim("0", [0, -1, 0, -1, -1], [1.5, 2], threshold="2", share=claimed)
        assert audit(file.write(tmp_path))["valid"] == valid


def test_the_law_of_a_uniform_sum_is_enclosed():
    chance = np.random.default_rng(4)
    for k in 1, 2, 3, 6:
        widths = chance.uniform(0.01, 2, (k, 30))
        s = chance.uniform(-0.1, 1.1, 30) * widths.sum(axis=0)
        found = uniform_sum(s, widths)
        for i in range(30):
            w = [Fraction(x) for x in widths[:, i]]
            subsets = (part for size in range(k + 1) for part in itertools.combinations(w, size))
            total = sum((-1) ** len(part) * max(0, Fraction(s[i]) - sum(part)) ** k for part in subsets)
            assert (
                Fraction(found.low[i]) <= total / math.factorial(k) / math.prod(w) <= Fraction(found.high[i])
            )
        assert np.median(found.high - found.low) < 1e-11


def test_numbers_are_rounded_outward():
    assert [outward(Fraction(x)) for x in ("0.9", "0.99", "-1/3", 0)] == [
        0.89999999999,
        0.99,
        -0.33333333334,
        0,
    ]
    for value, sign in itertools.product(["1/3", "-0.1", "1e-400", "-1e-400", "-7e-324", "1e400"], (1, -1)):
        found = outward(Fraction(value), sign)
        assert found is None or max(sign * Fraction(found), sign * Fraction(repr(found))) <= sign * Fraction(
            value
        )


@pytest.fixture
def drift(tmp_path):
    file = File({"x": (0, 0)}, "x", 3, {})
    file.expert({"x": ("x - 3", "x + 3")})
    file.expert({"x": ("x - 1", "x + 1")}, alpha="3/4")
    return file.claim("-8", excursions=1).claim("-4", excursions=0).claim("-10").write(tmp_path)


@pytest.mark.parametrize(
    "question, wanted",
    [
        ({}, (True, -8, 1, 0.9375, 1, None)),
        ({"probability": "0.5625"}, (True, -4, 0, 0.5625, 1, None)),
        ({"probability": "0.95"}, (True, -10, None, 1, 1, None)),
        ({"at_least": -10}, (True, -10, None, 1, 1, "proved")),
        ({"at_least": -8}, (False, -8, 1, 0.9375, 0.9375, "undecided")),
        ({"at_least": "-7.9", "probability": Fraction(1, 2)}, (True, -4, 0, 0.5625, 0.5625, "proved")),
        (
            {"at_least": -8, "probability": Fraction(15, 16) + HAIR},
            (False, -8, 1, 0.9375, 0.9375, "undecided"),
        ),
        ({"at_most": 100, "probability": "0.5"}, (False, -4, 0, 0, 0, "undecided")),
    ],
)
def test_questions(drift, question, wanted):
    found = audit(drift, **question)
    keys = "valid", "lower", "excursions", "probability", "probability_reached", "verdict"
    assert tuple(found[key] for key in keys) == wanted
    assert [row["lower"] for row in found["curve"]] == [-4, -8] and found["sure_lower"] == -10


def test_a_sure_claim_cannot_use_a_soft_expert(tmp_path):
    file = File({"x": (0, 0)}, "x", 2, {"x": ("x - 3", "x + 3")})
    file.expert({"x": ("x - 1", "x + 1")}, alpha="3/4")
    assert not audit(file.claim("-2").write(tmp_path))["valid"]


@pytest.mark.parametrize(
    "formula",
    [
        "x - (x - 1) - x*(2/x)/(-3)",
        "(-x)**2 + -(x + 1)**(-2) + (x**2)**x",
        "(x < 1) < 2",
        "(1 if x < 1 else 2) if x < 2 or x < 3 and not (x == 4) else 3 if x < 5 else (x + 1) % 0.1",
    ],
)
def test_formulas_keep_their_brackets(tmp_path, formula):
    assert tomllib.loads(audit(File({"x": (1, 2)}, formula).write(tmp_path))["problem"])["reward"] == formula


def test_the_text_is_linear_in_a_deep_shared_graph(tmp_path):
    file = File({"x": UNIT})
    node = file.node("x")
    for _ in range(3000):
        file.nodes.append(["MAX", [node, node]])
        node = len(file.nodes) - 1
    file.problem["reward"] = node
    assert len(audit(file.claim("0").write(tmp_path))["problem"]) < 100_000


def test_text_from_the_file_forges_nothing(tmp_path):
    nasty = 'a"\nhorizon = 9\x1b[2J\u202e\\\ud800'
    file = File({"x": UNIT, "\u0445": UNIT}, "abs(x) + sin(\u0445) + cos(x)", title=nasty)
    file.expert({"x": "x"}, name=nasty)
    file.problem["labels"] = [[name, file.node(f)] for name, f in {"x": "abs(x)", "1 + 1": "cos(x)"}.items()]
    file.log({"x": [1]}, exclusions=[{"when": nasty, "why": nasty, "count": 0, "outside": 0}])
    file.problem["log"]["inputs"][0]["file"] = nasty
    found = audit(file.write(tmp_path))
    for line in *found["problem"].split("\n"), *found["assumptions"], found["inputs"][0]["file"]:
        assert line.isascii() and line.isprintable()
    stated = tomllib.loads(found["problem"])
    assert (stated["horizon"], stated["title"][:-1]) == (1, nasty[:-1])
    assert stated["reward"] == "abs(x) + sin(\u0445) + cos(x)"


def test_equal_slacks_cancel_only_by_a_stated_assumption(tmp_path):
    file = File({"x": UNIT}, "slack(x, 1) - slack(x + 0, 1)").claim("-1/1000")
    file.claims[0]["step"]["named"] = [file.node("slack(x, 1)")]
    found = audit(file.write(tmp_path))
    assert found["valid"] and "equal arguments have one value" in " ".join(found["assumptions"])


def test_uncounted_rows_move_a_fit_only_against_a_stated_assumption(tmp_path):
    file = File({"x": (0, 0)}, "next.x", 1, {})
    mean = {"features": [file.node(1)], "weight_limit": "2", "sigma": "1", "bounded": True}
    file.noise({"x": 0}, alpha="1", mean={"LinearMean": mean})
    file.log({"x": [0] * 400, "next.x": [1, -1] * 200}, counted=np.arange(400) % 2 == 0)
    found = audit(file.claim("-1/2", excursions=0).write(tmp_path))
    assert found["valid"] and "None was left uncounted" in " ".join(found["assumptions"])
