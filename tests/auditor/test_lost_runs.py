"""Odd files on which rounding, or the way that work is shared out, could lose a run."""

from fractions import Fraction

import numpy as np
import pytest
from auditor.kit.files import File

from verified_bounds.auditor import audit
from verified_bounds.auditor.step.step import Step


def test_an_angle_just_below_the_cut_keeps_its_branch(tmp_path):
    for bound, valid in ("0", False), ("-4", True):
        file = File({"x": (0, 1)}, "atan2(-(2**-1074), -1) if x < 0.5 else 0")
        assert audit(file.claim(bound).write(tmp_path))["valid"] == valid


def test_a_multiplier_that_underflows_gains_nothing(tmp_path):
    file = File({"x": (0, 1)}, "-x/2**100 if step < 1 else 0", 2).claim(str(-Fraction(1, 2**110)))
    file.claims[0]["proofs"][0]["products"] = [[file.node("-(2**-1000)"), file.node("2**1000*x")]]
    file.arrays["claims.0.proofs.0.multipliers"] = np.float32([[[2.0**-100, 0, 0, 0]], [[0] * 4]])
    assert not audit(file.write(tmp_path))["valid"]


def by_cells(file, bound, levels, rows, noise):
    states = [state["name"] for state in file.problem["states"]]
    file.problem["lipschitz"] = {
        "transition": "1",
        "norm": "l1",
        "around": [[x, file.node(0)] for x in states],
        "scale": [[x, "1"] for x in states + file.problem["actions"]],
        "noise": [[x, noise] for x in states],
        "discrete_actions": False,
        "reward": None,
        "policy": None,
    }
    file.log(rows)
    file.claim(bound, proofs=[{"kind": "cells"}], step={"named": [], "flatten": 1, "depth": 0, "branches": 1})
    file.arrays["claims.0.proofs.0.levels"] = np.uint8([levels])
    file.arrays["claims.0.proofs.0.slopes"] = np.zeros((1, len(states)), np.float32)
    return file


def test_the_pieces_of_a_position_share_one_lipschitz_range(tmp_path, monkeypatch):
    # A short batch decides the policy's comparison and a long one does not, so their ranges differ widely.
    monkeypatch.setattr(Step, "batch", lambda *_: 5)
    file = File({"x": ("1/1024", "1/1024")}, "abs(next.x)", 1, {}, actions=["u"])
    file.problem["policy"] = [["u", file.node("0 if sin(x) <= 9007197823085295/2**63 else 100")]]
    rows = {"x": [1 / 1024] * 2, "u": [0, 100], "next.x": [0, -100]}
    assert not audit(by_cells(file, "1/5", [3], rows, "1/2").write(tmp_path))["valid"]


@pytest.mark.parametrize("a, b", [(-0.97, -0.45), (-0.3, 0.9), (0.1, -0.6), (0.98, 0.4)])
def test_positions_are_cut_as_their_levels_say_and_lose_no_piece(tmp_path, a, b):
    reward = f"(next.x - {a})*(next.x - {a} + 0*x) + (next.y - {b})*(next.y - {b} + 0*x)"
    rows = {name: [0] for name in ("x", "y", "next.x", "next.y")}
    for bound, levels, valid in (
        ("-1/20", [3, 4], True),
        ("-1/20", [0, 0], False),
        ("1/1000000", [3, 4], False),
    ):
        file = File({"x": (0, 0), "y": (0, 0)}, reward, 1, {})
        assert audit(by_cells(file, bound, levels, rows, "1/2").write(tmp_path))["valid"] == valid


@pytest.mark.parametrize("through_another_state", [False, True])
def test_a_likely_set_rules_out_no_disturbance_at_the_last_step(tmp_path, through_another_state):
    for bound, valid in ("-2", False), ("-3", True):
        following = {"x": "w", "y": "u"} if through_another_state else {"x": "0", "y": "0"}
        file = File({"x": (0, 0), "y": (0, 0)}, "-w", 1, following, actions=["u"])
        file.problem |= {"disturbances": [file.variable("w", (0, 3))], "policy": [["u", file.node("w")]]}
        if through_another_state:
            file.expert({"x": ("0", "1")}, alpha="1/4")
            file.expert({"y": "next.x"})
        else:
            file.expert({"x": ("w - 1", "w + 1")}, alpha="1/4")
        file.claim(bound, excursions=0, proofs=[{"kind": "shared cells"}])
        file.arrays["claims.0.proofs.0.levels"] = np.uint8([[3]])
        file.arrays["claims.0.proofs.0.domain"] = np.zeros((2, 2))
        assert audit(file.write(tmp_path))["valid"] == valid
