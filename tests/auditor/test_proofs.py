"""Cells, shared cells and tubes: sound for any hints, tight for good ones, and short of false claims."""

import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
from auditor.kit.steps import (
    cells,
    claim,
    grid,
    least,
    shared_cells,
    start_bounds,
    system,
    trees,
    tubes,
    worst_return,
)

from verified_bounds.auditor.numbers.ranges import Range
from verified_bounds.auditor.proofs import trees as trees_module
from verified_bounds.auditor.proofs import tubes as tubes_module
from verified_bounds.auditor.proofs.trees import Partition
from verified_bounds.auditor.verdict.attempts import attempts

EIGHTHS = np.arange(-7, 8) / 8


def switching(**more):
    following = {"x": "0.5*x + w + (0.25*y if x < y else -0.25)", "y": "0.5*y - 0.25*x*y + 0.5*abs(w)"}
    start = {"x": (-1, 1), "y": (-1, 1)}
    return system(start, "x*y - x + w", 4, following, {"w": (-0.125, 0.125)}, discount="9/10", **more)


def proofs(of):
    rng, shape = np.random.default_rng(1), grid(EIGHTHS[1::2], EIGHTHS[1::2])
    product = [tuple(map(of.problem.nodes.parse, "xy"))]
    return [
        cells(of, shape, 1, lambda size: rng.normal(size=size)),
        cells(of, shape, 2, -1.0),
        shared_cells(of, [[-1, -1], [1, 1]], grid(EIGHTHS, EIGHTHS), 1),
        tubes(shape),
        tubes(shape, order=1, pieces=1),
        tubes(shape, order=2, pieces=2, join=1.0),
        tubes(shape, products=product, multipliers=rng.normal(size=(4, 1, 4)).tolist()),
    ]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("more", [{}, {"terminal": "x_ < -0.25"}, {"final_reward": "x - y*step"}])
def test_no_run_does_worse_than_its_piece(sign, more):
    of, points = switching(**more), np.random.default_rng(2).integers(-4, 5, (25, 2)) / 4
    states = [dict(zip("xy", map(Fraction, point), strict=True)) for point in points]
    returns = [worst_return(of.problem, state, {"w": (-0.125, 0.125)}, sign) for state in states]
    for proof in proofs(of):
        bounds = start_bounds(of, proof, sign=sign)
        assert np.isfinite(bounds.values).all() != (proof.kind == "shared cells" and "final_reward" in more)
        for point, worst in zip(points, returns, strict=True):
            holding = ((point >= bounds.boxes.low.T) & (point <= bounds.boxes.high.T)).all(axis=1)
            assert float(bounds.values[holding].min()) <= worst


@pytest.mark.parametrize("sign", [1, -1])
def test_whole_problems_are_solved_exactly(sign):
    following = {"n": "min(max(n - d, 0) + (3 if n < 2 else 0), 6)"}
    of = system(
        {"n": (0, 6)},
        "3*min(n, d) - n",
        4,
        following,
        {"d": (0, 3)},
        "nd",
        terminal="5 < n + d",
        discount="1/2",
    )
    true = [worst_return(of.problem, {"n": Fraction(n)}, {"d": range(4)}, sign) for n in range(7)]
    shape = grid(np.arange(6) + 0.5)
    for proof in (cells(of, shape, 2), cells(of, shape, 3, 1.0), shared_cells(of, [[0], [6]], shape, 2)):
        assert start_bounds(of, proof, sign=sign).values.tolist() == true


def test_branches_that_are_not_kept_are_worked_out_again(monkeypatch):
    of = switching()
    kept = start_bounds(of, proofs(of)[0]).values
    monkeypatch.setattr("verified_bounds.auditor.proofs.cells.KEPT_BYTES", 0)
    assert np.array_equal(start_bounds(of, proofs(of)[0]).values, kept)


def test_next_cells_that_are_passed_over_would_lower_no_value(monkeypatch):
    of = switching()
    together = [start_bounds(of, proof).values for proof in proofs(of)[:2]]
    monkeypatch.setattr("verified_bounds.auditor.proofs.cells.CACHED", 200)
    for proof, values in zip(proofs(of), together, strict=False):
        assert start_bounds(of, proof).values == pytest.approx(values, abs=1e-12)


def test_the_example_of_the_specification():
    of = system({"x": (0, 1)}, "x", 2, {"x": "1 - x"})
    assert 1 - 1e-14 < least(of, cells(of, grid([0.5]), slopes=lambda _: np.array([[0], [0], [1], [1]]))) <= 1
    assert 1 - 1e-14 < least(of, tubes()) <= 1


def test_symbols_that_are_given_up_still_count():
    of = system({"x": (0, 0)}, "x", 30, {"x": "x + w"}, {"w": (-1, 1)})
    assert least(of, tubes(order=1)) == pytest.approx(-435)


@pytest.mark.parametrize("sign", [1, -1])
def test_joined_pieces_hold_every_branch(sign):
    following = {"x": "(x + w if w < 0 else 3 - x) if w < 0.5 else 2*w - 4", "y": "y"}
    of = system({"x": (0, 1), "y": (0, 0)}, "x*(2*step - 1)", 3, following, {"w": (-1, 1)})
    choices = {"w": (-1, -0.001, 0, 0.499, 0.5, 1)}
    true = min(worst_return(of.problem, {"x": Fraction(x), "y": Fraction(0)}, choices, sign) for x in (0, 1))
    assert least(of, tubes(pieces=1), sign=sign) <= least(of, tubes(pieces=9), sign=sign) <= true
    assert least(of, tubes(pieces=9), sign=sign) > true - 0.01


def test_multipliers_cancel_the_error_of_a_product():
    of = system({"x": (0, 1), "y": (0, 1)}, "x*y if step < 1 else 1 - x - y", 2)
    x, y, product = map(of.problem.nodes.parse, ("x", "y", "x*y"))
    assert least(of, tubes(named=[product])) < -0.4
    proof = tubes(named=[product], products=[(None, x), (x, y)], multipliers=[[[9] * 4, [0, 0, 0, 1]]] * 2)
    assert -1e-13 < least(of, proof) <= 0
    assert least(of, tubes(products=[(x, y)], multipliers=[[[-1, -1, -1, 0.01]]] * 2)) <= 0


def test_a_tube_that_gives_up_proves_nothing():
    of = system({"x": (0, 1)}, "-x", 5)
    assert start_bounds(of, tubes(grid([0.25]), give_up=-2)).values.tolist() == [-1.25, -math.inf]


def test_shared_cells_need_their_domain_and_no_clock():
    of = system({"x": (0, 1)}, "x", 3, {"x": "x + 1"})
    assert least(of, shared_cells(of, [[0], [4]], grid([1, 2, 3]))) == 3
    assert least(of, shared_cells(of, [[0], [2.5]], grid([1, 2]))) == -math.inf
    assert least(of, shared_cells(of, [[0.5], [9]], grid([1, 2, 3]))) == -math.inf
    of = system({"x": (0, 1)}, "-step", 3)
    assert least(of, shared_cells(of, [[0], [1]])) == -math.inf


def test_a_cover_misses_no_point(monkeypatch):
    monkeypatch.setattr(trees_module, "PAIRS", 7)
    rng = np.random.default_rng(3)
    shape = (0, 0.0, grid([-1, 2], [0.5]), grid([1], [-1, 0, 1.5]))
    partition = Partition(trees(shape)[0][0], np.array([False, True]))
    low = rng.integers(-3, 3, (2, 60)).astype(float)
    boxes = Range(low, low + rng.integers(0, 3, (2, 60)))
    box, _, parts = partition.parts(boxes)
    for i in range(60):
        for x in np.arange(boxes.low[0, i], boxes.high[0, i] + 0.25, 0.5):
            for y in np.arange(boxes.low[1, i], boxes.high[1, i] + 1):
                assert (((x, y) >= parts.low.T) & ((x, y) <= parts.high.T)).all(axis=1)[box == i].any()


def test_a_later_proof_raises_a_piece_to_the_least_that_covers_it():
    of = system({"x": (0, 4)}, "x")
    first = tubes(grid([2]), give_up=0)
    assert start_bounds(of, shared_cells(of, [[9], [9]], grid([2])), tubes(grid([1, 3]))).values.tolist() == [
        0,
        1,
    ]
    assert start_bounds(of, first, tubes(grid([1, 3]))).values.tolist() == [0, 2]


@pytest.mark.parametrize("kind", ["cells", "shared cells", "tubes"])
def test_trying_harder_proves_true_claims_and_never_false_ones(kind):
    of = system({"x": (-1, 1)}, "x*x*x - x")
    proof = {"cells": cells(of), "shared cells": shared_cells(of, [[-1], [1]]), "tubes": tubes()}[kind]
    values = [bounds.values.min() for bounds in attempts(of, claim(proof, bound="-0.3849"))]
    assert values == sorted(values) and values[0] < -0.7 < values[-1] < -2 / math.sqrt(27)


def test_a_claim_one_ulp_too_good_is_not_reached():
    of = system({"x": (0.1, 1)}, "x", 3, {"x": "x"})
    for proof in (cells(of, slopes=1.0), shared_cells(of, [[0.09], [1]], grid([0.1])), tubes()):
        assert all(
            float(b.values.min()) <= Fraction("0.3") for b in attempts(of, claim(proof, bound=0.1 + 0.2))
        )


def test_nothing_is_followed_if_nothing_is_claimed():
    assert least(system({"x": (0, 1)}, "x", 10**6), tubes(), bound=None) == -math.inf


def test_tubes_can_be_run_elsewhere(monkeypatch):
    monkeypatch.setattr(tubes_module, "JOB", 5)
    stated, sizes = claim(tubes(grid(EIGHTHS))), []

    def spread(jobs):
        sizes.extend(job.low.shape[1] for job in jobs)
        return [tubes_module.run_job(switching(), stated, job) for job in pickle.loads(pickle.dumps(jobs))]

    here, there = next(attempts(switching(), stated)), next(attempts(switching(), stated, spread))
    assert np.array_equal(here.values, there.values) and sizes == [4] * 4
