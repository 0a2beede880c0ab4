"""Proofs by counted states: exact where the states are few, and sound for any hints."""

import math
from fractions import Fraction

import numpy as np
import pytest
from auditor.kit.files import File
from auditor.kit.steps import grid, least, start_bounds, system, trees, worst_return

from verified_bounds.auditor import Unreadable, audit
from verified_bounds.auditor.certificate.records import Proof
from verified_bounds.auditor.proofs.states import Counting


def states(of, shape=None, denominators=None, edges=(), most=10**4):
    arrays = {"denominators": np.int64(denominators or [0] * len(of.states))}
    arrays |= {"sides": np.zeros(len(edges), np.int16), "edges": np.array(edges, float)}
    return Proof("states", trees(shape)[0], arrays, most=most)


def just_below(found, true):
    return true - Fraction(1, 10**12) < float(found) <= true


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("more", [{}, {"terminal": "6 < n + d"}, {"final_reward": "n*step"}])
@pytest.mark.parametrize("clock", ["0", "step % 2", "step/2"])
def test_whole_problems_are_solved_exactly(sign, more, clock, monkeypatch):
    monkeypatch.setattr("verified_bounds.auditor.step.splits.BATCH", 8)
    monkeypatch.setattr("verified_bounds.auditor.proofs.states.LINKS", 16)
    following = {"n": f"min(max(n - d, 0) + (3 if n < 2 + {clock} else 0), 6)"}
    of = system({"n": (0, 6)}, "3*min(n, d) - n", 4, following, {"d": (0, 2)}, "nd", discount="1/2", **more)
    true = [worst_return(of.problem, {"n": Fraction(n)}, {"d": range(3)}, sign) for n in range(7)]
    assert start_bounds(of, states(of, grid([1.5, 4])), sign=sign).values.tolist() == [
        min(true[:2]),
        min(true[2:5]),
        min(true[4:]),
    ]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    "reward",
    ["floor(10*x)", "floor(x/0.3)", "x % 0.3"]
    + [f"2 if {tie} else x" for tie in ("x < 0.3", "x <= 0.3", "x == 0.3", "x*x < 0.09")],
)
def test_denominators_decide_ties(sign, reward):
    of = system({"x": ("0.1", "0.1")}, reward, 5, {"x": "x + d/10"}, {"d": (1, 2)}, "d")
    true = worst_return(of.problem, {"x": Fraction("0.1")}, {"d": (1, 2)}, sign)
    assert just_below(least(of, states(of, denominators=[10], most=9), sign=sign), true)
    assert least(of, states(of), sign=sign) <= true


@pytest.mark.parametrize(
    ("start", "following"),
    [
        ((0, 1), "x"),
        (("0.25", "0.25"), "x"),
        *(((1, 1), x) for x in ("x/3", "x*x", "x**2", "x + 0.25", "sqrt(x)")),
    ],
)
def test_a_false_denominator_proves_nothing(start, following):
    of = system({"x": start}, "x", 3, {"x": following})
    assert least(of, states(of, denominators=[2])) == -math.inf < least(of, states(of))


def test_every_value_of_a_floor_is_followed_and_pieces_narrow_a_disturbance():
    for value in range(8):
        of = system({"n": (0, 0)}, f"-1 if n == {value} else 0", 2, {"n": "floor(w)"}, {"w": (0, 7)}, "n")
        assert least(of, states(of)) == (-2 if value == 0 else -1)
    of = system({"n": (0, 0)}, "w if 0 < w else -w", 1, noise={"w": (-1, 2)})
    assert [least(of, states(of, edges=edges)) for edges in ([], [1, 5], [0.25, 0, -1])] == [-2, -1, -0.25]
    assert least(of, states(of, edges=[0, 1]), sign=-1) == -2


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("combine", [min, max])
@pytest.mark.parametrize("final", [-40, 40])
def test_a_least_or_greatest_reward(sign, combine, final):
    more = {"combine": combine.__name__, "discount": "1/2", "final_reward": f"{final}*n"}
    of = system({"n": (1, 1)}, "n", 3, {"n": "n*d"}, {"d": (-3, 2)}, "nd", **more)
    ways = range(-3, 3)
    runs = [(1, a / 2, a * b / 4, final * a * b * c / 8) for a in ways for b in ways for c in ways]
    assert least(of, states(of), sign=sign) == min(sign * combine(run) for run in runs)


@pytest.mark.parametrize("combine", ["sum", "min", "max"])
def test_only_what_a_run_needs_must_be_defined(combine):
    def bound(reward, following="n - 1", horizon=3, **more):
        of = system({"n": (2, 3)}, reward, horizon, {"n": following}, whole="n", combine=combine, **more)
        return least(of, states(of))

    assert bound("1/n") == bound("1", "floor(2/n) - 1") == bound("1", terminal="1/(n - 1) < 0") == -math.inf
    assert bound("1/n if 0 < n else 1") > 0 and bound("1/n", assume=["2 < n"]) > 0
    assert bound("1/n", terminal="n < 2") > 0 and bound("1", "floor(2/n) - 1", 2) > 0


def test_a_mean_weighs_the_excursions():
    experts = [("1", {"n": ("n", "n")}, "3/4")]
    scope = {"mean": True, "alpha": Fraction(3, 4)}
    of = system({"n": (0, 0)}, "n", 3, {"n": ("n - 2", "n")}, whole="n", experts=experts, scope=scope)
    assert least(of, states(of)) == -1.5


def test_it_gives_up_on_too_many_boxes_or_transitions():
    for of in (
        system({"n": (0, 10**9)}, "1", whole="n"),
        system({"n": (2**53, 2**53 + 4)}, "1", whole="n"),
        system({"n": (0, 0)}, "1", noise={"d": (0, 10**9)}, whole="nd"),
        system({"n": (0, 0)}, "floor(w)*floor(w + 0.5)", noise={"w": (0, 1000)}),
        system({"n": (0, 0)}, "1", 40, {"n": "2*n + d"}, {"d": (0, 1)}, "nd"),
    ):
        assert least(of, states(of, most=100)) == -math.inf


def test_transitions_are_worked_out_once_for_each_phase(monkeypatch):
    expand, steps = Counting.expand, []
    monkeypatch.setattr(Counting, "expand", lambda self, k, boxes: steps.append(k) or expand(self, k, boxes))
    of = system({"n": (1, 1)}, "n if step % 3 < 1 else 0", 30, {"n": "n"}, whole="n")
    assert least(of, states(of)) == 10 and steps == [0, 1, 29]


def stored(bound, most=100, **arrays):
    file = File({"n": (0, 3)}, "n + w", 2, integer="n")
    file.problem["disturbances"] = [file.variable("w", (1, 2))]
    file.claim(bound, proofs=[{"kind": "states", "most": most}])
    arrays = {"denominators": np.int64([0]), "sides": np.int16([0]), "edges": np.array([1.5])} | arrays
    file.arrays |= {f"claims.0.proofs.0.{name}": array for name, array in arrays.items()}
    return file


def test_a_file_proves_its_bound_and_no_more(tmp_path):
    assert audit(stored("2").write(tmp_path))["valid"]
    assert not audit(stored(str(2 + Fraction(1, 10**30))).write(tmp_path))["valid"]


@pytest.mark.parametrize(
    "change",
    [
        *({"most": x} for x in (None, -1, 2**30 + 1, 1.5)),
        *({"denominators": np.int64(x)} for x in ([], [-1], [2**30 + 1], [1, 1])),
        *({"sides": np.int16(x)} for x in ([], [-1], [1])),
        {"edges": np.array([np.nan])},
    ],
)
def test_malformed_hints_are_unreadable(tmp_path, change):
    with pytest.raises(Unreadable):
        audit(stored("2", **change).write(tmp_path))
