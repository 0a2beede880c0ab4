"""Proofs by cut tubes: sound for any stations, frames and slopes, and tight for good ones."""

import math
from fractions import Fraction

import numpy as np
import pytest
from auditor.kit.files import File
from auditor.kit.steps import claim, grid, least, start_bounds, system, trees, tubes, worst_return

from verified_bounds.auditor import Unreadable, audit
from verified_bounds.auditor.certificate.records import Proof
from verified_bounds.auditor.verdict.attempts import attempts


def cut_tubes(of, stations, shapes=(None,), shears=0.0, slopes=0.0, **hints):
    (built, leaves), d = trees(*shapes), len(of.states)
    arrays = {"stations": np.int64(stations), "levels": np.zeros((leaves, 0), np.uint8)}
    for name, given, shape in ("shears", shears, (len(stations), d, d)), ("slopes", slopes, (leaves, d)):
        arrays[name] = np.float32(given(size=shape) if callable(given) else np.broadcast_to(given, shape))
    return Proof("cut tubes", built, arrays, tubes(**hints).tubes)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("more", [{}, {"terminal": "x_ < -0.25"}, {"final_reward": "x - y*step"}])
def test_no_run_does_worse_than_its_piece(sign, more):
    following = {"x": "0.5*x + w + (0.25*y if x < y else -0.25)", "y": "0.5*y - 0.25*x*y + 0.5*abs(w)"}
    noise, rng, shape = {"w": (-0.125, 0.125)}, np.random.default_rng(1), grid([-0.5, 0, 0.5], [-0.25, 0.25])
    of = system({"x": (-1, 1), "y": (-1, 1)}, "x*y - x + w", 4, following, noise, discount="9/10", **more)
    points = rng.integers(-4, 5, (20, 2)) / 4
    starts = [dict(zip("xy", map(Fraction, point), strict=True)) for point in points]
    returns = [worst_return(of.problem, start, noise, sign) for start in starts]
    for proof in (
        cut_tubes(of, [0, 2], [shape] * 2, rng.normal, rng.normal),
        cut_tubes(of, [0, 1, 3], [shape] * 2, rng.normal, -1.0, order=1, pieces=1),
        cut_tubes(of, [0], [shape], rng.normal, rng.normal, order=2, pieces=2, join=1.0),
    ):
        bounds = start_bounds(of, proof, sign=sign)
        assert np.isfinite(bounds.values).all()
        for point, worst in zip(points, returns, strict=True):
            holding = ((point >= bounds.boxes.low.T) & (point <= bounds.boxes.high.T)).all(axis=1)
            assert float(bounds.values[holding].min()) <= worst


def test_a_frame_keeps_what_a_box_would_lose():
    # After one step the states lie on the line y = 2x, which is y = 0 in the frame.
    of = system({"x": (-1, 1), "y": (0, 0)}, "step*(y - 2*x)", 2, {"x": "x", "y": "2*x"})
    assert least(of, cut_tubes(of, [0, 1])) == pytest.approx(-4)
    for shear in [[9, 0], [2, 9]], [[0, 0.5], [0, 0]], [[0, 3], [2, 0]]:
        assert -1e-12 < least(of, cut_tubes(of, [0, 1], shears=shear)) <= 0


def test_slopes_carry_the_return_across_a_station():
    of = system({"x": (0, 1)}, "x", 6, {"x": "1 - x"})
    assert least(of, cut_tubes(of, [0, 3])) == pytest.approx(2)
    assert 3 - 1e-12 < least(of, cut_tubes(of, [0, 3], [None] * 2, slopes=[[0], [1]])) <= 3


def test_a_whole_state_is_its_own_coordinate():
    of = system({"n": (0, 1), "x": (1, 1)}, "-n*step", 2, whole="n")
    assert least(of, cut_tubes(of, [0, 1], [None, grid([0.5])], shears=0.25)) == -1


def test_a_leg_that_may_be_undefined_has_no_bound():
    of = system({"x": (0, 4)}, "0*sqrt(x - step)", 3)
    values = start_bounds(of, cut_tubes(of, [0, 1], [grid([3]), grid([2.5])])).values
    assert values.tolist() == [-math.inf, 0]


def test_trying_harder_proves_true_claims_and_never_false_ones():
    of = system({"x": (-1, 1)}, "x*x*x - x", 2)
    values = [bounds.values.min() / 2 for bounds in attempts(of, claim(cut_tubes(of, [0, 1])))]
    assert values == sorted(values) and values[0] < -0.7 < values[-1] < -2 / math.sqrt(27)


def stored(bound, axes=(-1,), **arrays):
    proof = {"kind": "cut tubes", "order": 4, "pieces": 1, "join": 0, "lean": 0, "products": "passed over"}
    file = File({"x": (1, 2)}, "x", 3).claim(bound, axes, proofs=[proof])
    usual = {"stations": np.int64([0, 2]), "shears": np.zeros((2, 1, 1), np.float32)}
    usual |= {"levels": np.zeros((len(axes), 0), np.uint8), "slopes": np.zeros((len(axes), 1), np.float32)}
    file.arrays |= {f"claims.0.proofs.0.{name}": array for name, array in (usual | arrays).items()}
    return file


def test_a_file_proves_its_bound_and_no_more(tmp_path):
    assert audit(stored("3").write(tmp_path))["valid"]
    assert not audit(stored(str(3 + Fraction(1, 10**30))).write(tmp_path))["valid"]


@pytest.mark.parametrize(
    "change",
    [
        *({"stations": np.int64(x)} for x in ([], [0], [1, 2], [0, 0], [0, 3], [0, -(2**63)])),
        *({"shears": np.zeros(x, np.float32)} for x in ((2, 2, 2), (2, 2, 1), (3, 1, 1), (2, 1))),
        {"levels": np.zeros((1, 1), np.uint8)},
        {"axes": (-1, -1, -1)},
    ],
)
def test_malformed_hints_are_unreadable(tmp_path, change):
    with pytest.raises(Unreadable):
        audit(stored("3", **change).write(tmp_path))
