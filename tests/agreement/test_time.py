"""Flows, requirements and endless horizons: the auditor proves what `certify` claims, and nothing false."""

import itertools
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from drivers.audited import assert_both_accept, claiming, description_of

import verified_bounds as vb
from verified_bounds.auditor import audit, entry
from verified_bounds.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
FIXTURES = Path(__file__).parents[1] / "fixtures/version-2"


def one_step(rate, start, **keys):
    """It pays x at the end of the step."""
    plain = {"period": 1, "horizon": 1, "reward": "next.x"}
    return plain | {"start": {"x": start}, "rate": {"x": rate}} | keys


def logged():
    """Rows of x' = -x, each off by at most 0.01."""
    x, noise = np.random.default_rng(0).uniform((0.5, -0.01), (2, 0.01), (60, 2)).T
    return {"x": x, "next_x": x / math.e + noise}


# Each problem, and the return of one of its runs, from a closed form.
PROBLEMS = {
    "smooth": (one_step("-x*x", (1, 1.1)), 0.5),
    "stiff": (one_step("1000*(1 - x)", (0, 2)), 1),
    "a fast shared reaction": (
        {
            "period": 1,
            "horizon": 1,
            "start": {"x": (1, 1.1), "y": 0},
            "define": {"joining": "1e4*(x**2 - y)"},
            "rate": {"x": "-joining", "y": "joining"},
            "reward": "next.x + next.y",
        },
        1,
    ),
    "sliding": (one_step("-sign(x)/8", (0, 1), reward="1 + next.x"), 1),
    "a guarded root": (one_step("-sqrt(x)/4 if x > 0 else 0", (0.01, 1), reward="1 + next.x"), 1),
    "not held": (
        one_step("w - x", 0, disturbance={"w": {"range": (-1, 1), "held": False}}),
        math.exp(-1) - 1,
    ),
    "a reward rate": (one_step("-x", (1, 2), horizon=2, reward=0, reward_rate="x"), 1 - math.exp(-2)),
    "a requirement along a flow": (
        {
            "period": 1,
            "horizon": 2,
            "start": {"x": (0.9, 1), "v": 0},
            "rate": {"x": "v", "v": "-4*x"},
            "requirement": "always(x >= -1.5)",
        },
        0.5,
    ),
    "a nested requirement": (
        {
            "horizon": 3,
            "start": {"x": (1, 2)},
            "policy": {"u": "-x/2"},
            "next": {"x": "x + u"},
            "requirement": "always(eventually(u >= -0.25, 0, 1), 2, 2)",
        },
        0.125,  # from the action at the run's end
    ),
    "a learned noise": (
        one_step(
            "-x",
            (1, 2),
            data=logged(),
            noise={"name": "wobble", "around": {"x": "integrated.x"}, "alpha": "0.8"},
        ),
        math.exp(-1),
    ),
    "anchored tubes": (
        {
            "horizon": "forever",
            "start": {"x": (0, 1)},
            "disturbance": {"w": (0, 1)},
            "next": {"x": "x/2 + w"},
            "requirement": "always(x <= 3)",
        },
        1,
    ),
    "closed cells": (
        {
            "horizon": "forever",
            "discount": "1/2",
            "integer": ["x"],
            "start": {"x": 0},
            "next": {"x": "(x + 1) % 3"},
            "reward": "x",
        },
        8 / 7,
    ),
}
METHODS = {"anchored tubes": "tubes", "closed cells": "cells"}
SLOW_TO_RETRY = {"a fast shared reaction", "sliding", "a guarded root", "not held"}


def certified(name, path):
    problem = vb.Problem(**PROBLEMS[name][0])
    if name in METHODS:
        problem = replace(problem, horizon=8)  # the steps before the tail
    vb.certify(problem, side="lower", gap=0.3, method=METHODS.get(name, "tubes"), time_limit=20).save(path)
    return path


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_auditor_accepts_the_claim_and_refuses_a_false_one(name, tmp_path, monkeypatch):
    path, truth = certified(name, tmp_path / "proof.vbc"), PROBLEMS[name][1]
    assert truth - 0.4 < assert_both_accept(path)["lower"] <= truth
    if name in METHODS:
        assert description_of(path)["claims"][0]["tail"]["kind"] == name
    if name in SLOW_TO_RETRY:
        attempts = entry.attempts
        monkeypatch.setattr(entry, "attempts", lambda *arguments: itertools.islice(attempts(*arguments), 1))
    assert not audit(claiming(path, path, bound=truth + 1e-9))["valid"]


def test_an_exact_check_speaks_of_the_requirement_and_the_horizon(capsys):
    assert main(["check", "--exact", str(FIXTURES / "anchored-tubes.vbc")]) == 0
    assert "Proved: every run meets the requirement for ever." in capsys.readouterr().out
