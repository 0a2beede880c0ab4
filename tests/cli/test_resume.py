from dataclasses import replace
from fractions import Fraction

import pytest
from drivers.commands import DRIFT, WALK, run, written

from verified_bounds.api.opening import read_certificate
from verified_bounds.search.cells.shared_search import SharedSearch
from verified_bounds.search.paper.convex_search import ConvexSearch
from verified_bounds.search.paper.infimum_search import InfimumSearch, boxes
from verified_bounds.search.scheduler import methods

WAVE = """
horizon = {horizon}
reward = "x*x - x*sin(5*x)"
start = {{ x = [-1, 1] }}
disturbance = {{ w = [-0.01, 0.01] }}
next = {{ x = "0.5*x + 0.3*sin(2*x) + w" }}
"""
SHORT = WAVE.format(horizon=5)
BOWL = 'horizon = 4\nreward = "x*x + 1"\nstart.x = [-1, 1]\nnext.x = "0.5*x + 0.1"'
HALVING = """
horizon = 3
reward = "-abs(x)"
start.x = 1
policy.u = "-x/2"
data = { files = ["log.csv"], columns = { x = "x", u = "u", next.x = "to" } }
lipschitz = { transition = 1, reward = 1, policy = 0.5, norm = "l1" }
"""
STRATEGIES = {
    "shared cells": SharedSearch,
    "convex": ConvexSearch,
    "boxes": lambda objective, _: InfimumSearch(objective, boxes),
}
INSTANT = ("--time-limit", 1e-9)  # leaves only what was saved


def certify(problem, saved, *options):
    ran = run("certify", problem, "-o", saved, "--json", *options)
    assert ran.status in (0, 1), ran.err
    assert run("check", saved, "--problem", problem).status == 0
    return ran.json


@pytest.mark.parametrize("method", ["auto", "cells", "tubes", "grid"])
def test_it_starts_from_the_saved_bounds_and_tightens_them(tmp_path, method):
    problem, saved = written(tmp_path, SHORT), tmp_path / "a.vbc"
    coarse = ("--cells", 4) if method == "grid" else ("--gap", 0.5)
    first = certify(problem, saved, "--method", method, *coarse)
    kept = certify(problem, saved, "--resume", saved, *INSTANT)
    assert all(kept[key] == first[key] for key in ("lower", "upper", "method"))
    refined = certify(problem, saved, "--resume", saved, "--gap", 1e-3)
    assert first["lower"] < refined["lower"] <= refined["worst"]["return"] and refined["stopped"] == "gap"
    assert refined["upper"] <= first["upper"]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("shared cells", None),
        ("boxes", None),
        ("convex", None),
        ("ball", ("--method", "single-ball")),
        ("fonteneau", ("--method", "fonteneau")),
    ],
)
def test_every_other_kind_of_proof_is_kept(tmp_path, monkeypatch, kind, options):
    problem, saved = written(tmp_path, HALVING if options else BOWL), tmp_path / "a.vbc"
    (tmp_path / "log.csv").write_text("x,u,to\n1,-0.25,0.75\n0.5,-0.25,0.25\n0.25,0,0.25\n")
    with monkeypatch.context() as patch:
        if not options:
            patch.setattr(methods, "_auto", lambda *given: [(STRATEGIES[kind](*given), 1.0)])
        first = certify(problem, saved, "--side", "lower", "--gap", 0.5, *(options or ()))
    kept = certify(problem, saved, "--resume", saved, "--side", "lower", *INSTANT)
    assert kept["method"] == first["method"] == [kind] and kept["lower"] == first["lower"]
    assert (
        certify(problem, saved, "--resume", saved, "--side", "lower", "--gap", 0.3)["lower"] >= first["lower"]
    )


def test_it_keeps_a_bound_on_the_mean_and_the_whole_curve(tmp_path):
    problem, saved = written(tmp_path, DRIFT), tmp_path / "a.vbc"
    first = certify(problem, saved, "--excursions", 2)
    kept = certify(problem, saved, "--resume", saved, *INSTANT)
    assert first["expected_lower"] is not None and len(first["curve"]) == 3
    assert all(kept[key] == first[key] for key in ("curve", "expected_lower", "sure_lower", "sure_upper"))
    assert (
        kept["lower"] == first["curve"][0]["lower"]
        and kept["probability"] == first["curve"][0]["probability"]
    )


def test_another_side_is_added_and_the_saved_one_kept(tmp_path):
    problem, saved = written(tmp_path, SHORT), tmp_path / "a.vbc"
    first = certify(problem, saved, "--side", "lower")
    both = certify(problem, saved, "--resume", saved, "--side", "upper")
    assert first["upper"] is None and both["upper"] is not None and both["lower"] == first["lower"]


def test_the_threshold_may_change(tmp_path):
    problem, saved = written(tmp_path, WALK), tmp_path / "a.vbc"
    first = certify(problem, saved, "--at-least", -2)
    again = certify(problem, saved, "--resume", saved, "--at-least", -2, *INSTANT)
    assert first["verdict"] == "refuted" and again["share"] == first["share"] > 0.5
    harder = certify(problem, saved, "--resume", saved, "--at-least", -1)
    assert harder["at_least"] == -1 and 0.2 < harder["share"] <= Fraction(7, 30)
    assert certify(problem, saved, "--resume", saved, "--at-least", -4, *INSTANT)["verdict"] == "proved"
    turned = certify(problem, saved, "--resume", saved, "--at-most", 0.1)
    assert turned["verdict"] == "proved" and turned["lower"] >= first["lower"]


def test_saved_numbers_are_proved_again_and_not_believed(tmp_path):
    problem, saved = written(tmp_path, WALK), tmp_path / "a.vbc"
    first = certify(problem, saved, "--side", "lower")
    honest = read_certificate(saved)
    replace(honest, claims=(replace(honest.claims[0], bound=Fraction(0)),)).save(saved)
    assert certify(problem, saved, "--resume", saved, *INSTANT)["lower"] == first["lower"]


def test_another_problem_or_file_is_refused_and_nothing_is_written(tmp_path):
    problem, saved = written(tmp_path, WALK), tmp_path / "a.vbc"
    certify(problem, saved)
    before = saved.read_bytes()
    other = written(tmp_path, WALK.replace("horizon = 3", "horizon = 4"), "other")
    assert run("certify", other, "--resume", saved, "-o", saved).is_refusal("another problem", "horizon")
    for wrong in (problem, tmp_path / "absent.vbc"):
        assert run("certify", problem, "--resume", wrong, "-o", saved).is_refusal(wrong.name, ".vbc")
    assert saved.read_bytes() == before
