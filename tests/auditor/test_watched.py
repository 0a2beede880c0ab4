"""Watched values: planes give the ranges that hand calculation does, and no entries give more than the truth."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from auditor.kit.files import File
from auditor.kit.steps import HINTS, least, start_bounds, system, trees, worst_return

from verified_bounds.auditor import Unreadable, audit
from verified_bounds.auditor.certificate.records import Proof, TubeHints
from verified_bounds.auditor.numbers.ranges import Range
from verified_bounds.auditor.numbers.symbols import variables
from verified_bounds.auditor.step.step import Step

PREFIX = "claims.0.proofs.0."


def arrays(entries, horizon, values):
    """For one leaf, from {(step, value, end): [(number, weight), ...]}."""
    counts = np.zeros((1, horizon, values, 2), np.int16)
    for place, listed in entries.items():
        counts[0][place] = len(listed)
    numbers, weights = ([x[i] for place in sorted(entries) for x in entries[place]] for i in (0, 1))
    return {
        "narrowed": np.int64([0]),
        "counts": counts,
        "planes": np.int32(numbers),
        "weights": np.float32(weights),
    }


def proof(of, named, operations, values, entries, window=4):
    parse = of.problem.nodes.parse
    return Proof(
        "quadratic",
        trees(None)[0],
        arrays(entries, of.horizon, len(values)),
        TubeHints(20, 1, 0, 0, list(map(parse, named)), ()),
        operations=[(op, *map(parse, names)) for op, *names in operations],
        watched=[[list(map(parse, names))] for names in values],
        window=window,
    )


def kink(entries, reward="max(x, 0) - 0.25*x"):
    """With r = max(x, 0), fact 1 is r - x ≥ 0 and fact 2 is r ≥ 0. A quarter and three quarters make r - x/4."""
    of = system({"x": (-1, 1)}, reward)
    return least(
        of, proof(of, ["max(x, 0)"], [("MAX", "x", "0")], [["max(x, 0)", "0.25*x"]], {(0, 0, 0): entries})
    )


EXACT = [(5, 0.25), (9, 0.75)]


def test_planes_give_the_least_value_at_a_kink():
    assert kink([]) == pytest.approx(-0.25)
    assert -1e-13 < kink(EXACT) <= 0


def test_a_limit_cuts_the_opposite_difference_and_decides_comparisons():
    assert -1e-13 < kink(EXACT, "-(0.25*x - max(x, 0))") <= 0
    of = system({"x": (-1, 1)}, "min(max(x, 0), 0.25*x - 0.125) - 0.25*x - (max(x, 0) < 0.25*x - 0.125)")
    hints = ["max(x, 0)"], [("MAX", "x", "0")], [["max(x, 0)", "0.25*x - 0.125"]]
    assert least(of, proof(of, *hints, {})) < -1
    assert -0.125 - 1e-13 < least(of, proof(of, *hints, {(0, 0, 0): EXACT})) <= -0.125


@pytest.mark.parametrize(
    "idle", [(5, -1), (9, 0), (9, math.nan), (-3, 1), (12, 1), (2**31 - 1, 1), (-(2**31), 1), (4, 1), (11, 1)]
)
def test_entries_that_count_as_nothing(idle):
    assert -1e-13 < kink([*EXACT, idle]) <= 0


@pytest.mark.parametrize("weight", [1e-45, 3e38, math.inf])
def test_extreme_weights_prove_nothing_false(weight):
    for number in range(12):
        assert -0.26 < kink([*EXACT, (number, weight)]) <= 0


@pytest.mark.parametrize(("window", "bound"), [(0, -0.25), (1, 0), (512, 0)])
def test_planes_of_an_earlier_step_narrow_a_state(window, bound):
    of = system({"x": (-1, 1)}, "x*step", 2, {"x": "max(x, 0) - 0.25*x"})
    entries = {(1, 0, 0): [(12 + number, weight) for number, weight in EXACT]}
    found = least(of, proof(of, ["max(x, 0)"], [("MAX", "x", "0")], [["x"]], entries, window))
    assert found == pytest.approx(bound, abs=1e-12) and found <= 0


@pytest.mark.parametrize("named", [[], ["x*w"], ["x*w", "abs(x)", "exp(x)", "x < 0"]])
@pytest.mark.parametrize("sign", [1, -1])
def test_no_entries_pass_the_truth(sign, named):
    following = {"x": "0.5*abs(x) + x*w - 0.25*exp(x) + 0.125*(x < 0)"}
    of = system({"x": (-1, 1)}, "x*(1 < step)", 3, following, {"w": (-0.25, 0.5)})
    starts = [{"x": Fraction(i, 4)} for i in range(-4, 5)]

    def after(x, w):
        return 0.5 * abs(x) + x * w - 0.25 * math.exp(x) + 0.125 * (x < 0)

    ends = (-0.25, 0.5)
    true = min(sign * after(after(float(s["x"]), v), w) for s in starts for v in ends for w in ends)
    operations = [("MUL", "x", "w"), ("ABS", "x"), ("EXP", "x"), ("LT", "x", "0")]
    rng = np.random.default_rng(1)
    for _ in range(12):
        entries = {
            place: list(zip(rng.integers(-4, 140, 6), rng.normal(0.1, 0.2, 6), strict=True))
            for place in np.ndindex(3, 1, 2)
        }
        assert -2 < least(of, proof(of, named, operations, [["x"]], entries), sign=sign) <= true


def test_the_errors_of_rows_are_paid_for():
    of = system({"x": (-1, 1)}, "x*step", 2, {"x": "max(x, 0) - 0.25*x"})
    true = worst_return(of.problem, {"x": Fraction(0)}, {})
    for weight in (0, 0.125, 0.5):
        entries = {(1, 0, 0): [(17, weight), (21, weight)]}
        assert -0.26 < least(of, proof(of, [], [("MAX", "x", "0")], [["x"]], entries)) <= true
    of = system({"x": (-1, 1)}, "-x*step", 2, {"x": "-(x*x)"})
    assert -1e-13 < least(of, proof(of, [], [], [["x"]], {(1, 0, 1): [(0, 1)]})) <= 0


def test_a_leaf_may_have_entries_or_multipliers_or_neither():
    of = system({"x": (-1, 1)}, "max(x, 0) - 0.25*x")
    own = proof(of, ["max(x, 0)"], [("MAX", "x", "0")], [["max(x, 0)", "0.25*x"]], {(0, 0, 0): EXACT})
    idle = {"leaves": np.int64([0]), "multipliers": np.zeros((1, 1, 5), np.float32)}
    assert -1e-13 < least(of, replace(own, arrays=own.arrays | idle)) <= 0
    for others in ({}, idle, own.arrays | {"narrowed": np.int64([7])}):
        assert least(of, replace(own, arrays=others)) == pytest.approx(-0.25)


@pytest.mark.parametrize(
    ("ends", "low"),
    [((0.5, 0.625), 0), ((9, -9), 0), ((-0.125, 0.5), -0.125), ((-9, 9), -0.25)],
)
def test_stored_ends_only_widen_a_limit(ends, low):
    of = system({"x": (-1, 1)}, "max(x, 0) - 0.25*x")
    value = ["max(x, 0)", "0.25*x"]
    for end, names, limit in ((0, value, ends), (1, value[::-1], (-ends[1], -ends[0]))):
        own = proof(of, ["max(x, 0)"], [("MAX", "x", "0")], [["0"], names], {(0, 1, end): EXACT})
        own.arrays["limits"] = np.float64([[[(-9, 9), limit]]])
        assert low - 1e-13 < least(of, own) <= low


def test_each_leaf_and_step_has_its_own_stored_ends():
    of = system({"x": (-1, 1), "y": (0, 3)}, "max(x, 0) - 0.25*x", 2, {"x": "x", "y": "y"})
    entries = {(k, 0, 0): EXACT for k in (0, 1)}
    own = proof(of, ["max(x, 0)"], [("MAX", "x", "0")], [["max(x, 0)", "0.25*x"]], entries)
    both = {key: np.concatenate([x, x]) for key, x in own.arrays.items()} | {"narrowed": np.int64([1, 4])}
    both["limits"] = np.float64([[[(-0.01, 9)], [(-0.02, 9)]], [[(-0.04, 9)], [(-0.08, 9)]]])
    own = replace(own, arrays=both, trees=trees((1, 1.0, None, (1, 2.0, None, None)))[0])
    assert start_bounds(of, own).values == pytest.approx([-0.03, -0.5, -0.12])


def test_nothing_is_watched_under_lipschitz():
    log = {"x": [0], "next.x": [0]}
    of = system({"x": (-1, 1)}, "max(x, 0) - 0.25*x", log=log, lipschitz={"transition": Fraction(1)})
    own = proof(of, ["max(x, 0)"], [("MAX", "x", "0")], [["max(x, 0)", "0.25*x"]], {(0, 0, 0): EXACT})
    assert least(of, own) == pytest.approx(-0.25)


@pytest.mark.parametrize("slopes", [[], ["x < 0"]])
@pytest.mark.parametrize("condition", ["x < 0", "0 <= x", "(y < 0 if x < 0 else 0)", "(0 if x < 0 else 1)"])
@pytest.mark.parametrize("ranges", [[(0.25, 0.75)], [(0.5, 0.5), (0, 1)], [(0, 1), (0.25, 0.75), (1, 1)]])
def test_a_condition_cut_to_no_whole_value_harms_no_other_member(slopes, condition, ranges):
    of = system({"x": (-1, 1), "y": (-1, 1)}, f"(x + 2 if {condition} else y*y) + (x < 0)")
    parse = of.problem.nodes.parse
    step = Step(of, replace(HINTS, depth=0), [], slopes=[(parse(x), 1.0) for x in slopes])

    def rewards(node, ends):
        box = np.ones((2, len(ends)))
        limits = {node: np.float64(ends).T * [[-1], [1]]}
        image = step.take(0, variables(Range(-box, box), 2), 2, True, limits=limits)
        return dict(zip(image.origin, image.reward.T, strict=True))

    for node in (of.finish(of.formula(parse(x))) for x in (condition, "x < 0")):
        together = rewards(node, ranges)
        for member, ends in enumerate(ranges):
            if ends[1] == 1:
                assert together[member] == pytest.approx(rewards(node, [ends])[0])


def stored(bound="-1/1000000000", without=(), **changes):
    file = File({"x": (-1, 1)}, "max(x, 0) - 0.25*x")
    keys = {"kind": "quadratic", "order": 9, "lean": 0, "named": [file.node("max(x, 0)")], "slopes": []}
    keys |= {"operations": [["MAX", file.node("x"), file.node("0")]], "window": 0}
    keys |= {"watched": [[], [[file.problem["reward"]], [None, ["inverse", 0]]]]}
    keys |= arrays({(0, 0, 0): EXACT}, 1, 2) | changes
    keys = {key: x for key, x in keys.items() if key not in without}
    file.claim(bound, proofs=[{key: x for key, x in keys.items() if not isinstance(x, np.ndarray)}])
    file.arrays |= {PREFIX + key: x for key, x in keys.items() if isinstance(x, np.ndarray)}
    return file


def test_a_stored_proof_meets_true_claims_alone(tmp_path):
    assert audit(stored().write(tmp_path))["valid"]
    assert not audit(stored(f"1/{10**40}").write(tmp_path))["valid"]


def test_stored_ends_do_not_prove_a_false_claim(tmp_path):
    limits = np.float64([[[(0.5, 0.75), (0, 0)]]])
    assert audit(stored(limits=limits).write(tmp_path))["valid"]
    assert not audit(stored("1/4", limits=limits).write(tmp_path))["valid"]


@pytest.mark.parametrize(
    "change",
    [
        *({"without": [key]} for key in ("watched", "window", "counts", "planes", "weights")),
        *({"window": window} for window in (-1, 513, 1.5)),
        *({"watched": [[[0], names]]} for names in ([], [0, 0, 0], 0)),
        {"watched": [[[0]] * 129] * 2, "without": ["narrowed"]},
        {"watched": [[[0]]]},
        {"narrowed": np.int64([-1])},
        {"narrowed": np.int64([0, 1])},
        {"counts": np.int16([[[[3, -1], [0, 0]]]])},
        {"counts": np.int32([[[[2, 0], [0, 0]]]])},
        {"planes": np.int32([5])},
        {"weights": np.float32([1, 1, 1])},
        {"weights": np.float32([1, math.nan])},
        *({"limits": np.zeros(shape)} for shape in ((1, 1, 4), (2, 1, 2, 2), (1, 2, 2, 2), (1, 1, 1, 2))),
        *({"limits": np.full((1, 1, 2, 2), x)} for x in (np.float32(0), math.nan, math.inf)),
        {"limits": np.zeros((1, 1, 2, 2)), "without": ["narrowed"]},
    ],
)
def test_malformed_entries_are_unreadable(tmp_path, change):
    with pytest.raises(Unreadable):
        audit(stored(**change).write(tmp_path))
