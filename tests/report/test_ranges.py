from fractions import Fraction

import numpy as np
import pytest
from drivers.commands import DRIFT, UNBOUNDED, WALK, certified

import verified_bounds as vb
from verified_bounds.report.start_map import start_map

BENT = """
horizon = 40
reward = "-x**2 - y**2"
start = { x = [-1, 1], y = { values = [-0.5, 0.25] } }
parameter = { k = [0.4, 0.5] }
disturbance = { w = [-0.1, 0.1] }
next = { x = "k*sin(x) + 0.3*y + w", y = "0.5*y if x > 0 else -0.4*x" }
"""


@pytest.mark.parametrize("method", ["cells", "tubes", "quadratic"])
def test_ranges_are_tight_where_they_are_known(tmp_path, method):
    ranges = vb.reachable_ranges(certified(tmp_path, WALK, method=method))
    for step, (low, high) in enumerate(zip(ranges.low["x"], ranges.high["x"], strict=True)):
        assert -1e-9 < low <= 0
        assert 1 + Fraction(step, 10) <= high < 1 + step / 10 + 1e-9


@pytest.mark.parametrize("method", ["cells", "tubes", "quadratic"])
def test_sampled_runs_keep_to_the_ranges_and_the_map(tmp_path, method):
    result = certified(tmp_path, BENT, method=method, side="lower", gap=0.3, time_limit=1)
    ranges, found = vb.reachable_ranges(result), start_map(result)
    assert np.isfinite(found.bounds).all() and found.bounds.min() >= result.lower
    for run in vb.simulate(result.problem, 100).runs:
        for name in "xy":
            path = [step[name] for step in run["states"]]
            assert (ranges.low[name] <= path).all() and (path <= ranges.high[name]).all()
        start = run["start"] | run["parameters"] | {"index of y": int(run["start"]["y"] > 0)}
        pixel = [
            np.searchsorted(edges, start[name]) - 1
            for name, edges in zip(found.names, found.edges, strict=True)
        ]
        assert found.bounds[tuple(pixel)] <= run["return"]


def test_counted_states_give_their_own_ranges(tmp_path):
    text = """
    horizon = 30
    reward = "-n"
    integer = ["n", "w"]
    start = { n = 3 }
    disturbance = { w = [0, 1] }
    next = { n = "(3*n + w) % 7 + (n*n) % 2" }
    """
    ranges, reached = vb.reachable_ranges(certified(tmp_path, text, method="states", side="lower")), {3}
    for low, high in zip(ranges.low["n"], ranges.high["n"], strict=True):
        assert (low, high) == (min(reached), max(reached))
        reached = {(3 * n + w) % 7 + n * n % 2 for n in reached for w in (0, 1)}


def test_ranges_cover_the_excursions_that_the_claim_does(tmp_path):
    high = vb.reachable_ranges(certified(tmp_path, DRIFT, excursions=1, side="lower")).high["x"]
    assert 12 <= high[-1] < 13


def test_steps_that_no_run_reaches_are_empty(tmp_path):
    ranges = vb.reachable_ranges(certified(tmp_path, 'terminal = "step == 1"' + WALK))
    assert (ranges.low["x"] <= ranges.high["x"]).tolist() == [True, True, False]


@pytest.mark.parametrize("method", ["cells", "tubes", "quadratic"])
@pytest.mark.parametrize(
    "text",
    [UNBOUNDED, WALK.replace('"x + w"', '"x + w if x < 0.5 else 5 + sqrt(sin(x)**2 + cos(x)**2 - 1)"')],
)
def test_runs_that_a_proof_loses_are_not_left_out(tmp_path, text, method):
    result = certified(tmp_path, text, method=method, side="lower", time_limit=0.3)
    assert vb.reachable_ranges(result).high["x"][2] >= 5


def test_the_map_of_an_upper_bound_is_above_and_has_detail(tmp_path):
    found = start_map(certified(tmp_path, WALK, side="upper"))
    best = -3 * found.edges[0][:-1]
    assert (best - 1e-15 <= found.bounds).all() and (found.bounds < best + 0.03).all()


def test_a_single_start_has_no_map(tmp_path):
    assert start_map(certified(tmp_path, DRIFT, side="lower")) is None


def test_the_map_of_a_failed_claim_shows_its_share(tmp_path):
    result = certified(tmp_path, WALK, at_least=-1.8, gap=0.5)
    assert result.share - 0.01 < np.mean(start_map(result).bounds >= -1.8) <= result.share + 1e-9
