from decimal import Decimal

import pytest
from cases.random_hints import objective_of
from cases.random_problems import examples, randoms, small_case
from drivers.certified import certified
from hypothesis import given
from oracles.brute_force import BruteForce
from oracles.exact_runs import Case

import verified_bounds as vb
from verified_bounds.search.runs.worst_run import RunFinder
from verified_bounds.search.states import descent
from verified_bounds.search.states.state_search import StateSearch
from verified_bounds.search.strategy import Aim

# Only one sequence of the 8¹² opens it, so no sample finds the worst run.
LOCK = {
    "horizon": 13,
    "integer": ["x", "w"],
    "start": {"x": 0},
    "disturbance": {"w": [0, 7]},
    "next": {"x": "x + 1 if w == (5*x*x + x + 3) % 8 else 0"},
    "reward": "-(x == 12)",
}


def searched(objective):
    """Every round's proof, and the finder."""
    search = StateSearch(objective, finder := RunFinder(objective))
    return list(iter(lambda: search.advance(None), None)), finder


@examples(40)
@given(randoms())
def test_the_run_from_the_values_is_the_worst(rng):
    case = small_case(rng, likely=(likely := rng.random() < 0.3))
    case.table["horizon"] = min(case.table["horizon"], 3)
    objective = objective_of(case.load(), rng.choice(["lower", "upper"]), 1 if likely else None)
    proofs, finder = searched(objective)
    exact = BruteForce(case, objective.sign, int(likely)).least()
    assert all(proof.start_bounds.bound <= exact for proof in proofs)
    if proofs:
        assert [proofs[-1].start_bounds.bound, finder.best.total] == pytest.approx([float(exact)] * 2)


@pytest.mark.parametrize("kept", [0, 10**6])
def test_a_lock_is_opened_however_many_values_are_kept(kept, monkeypatch):
    monkeypatch.setattr(descent, "_MOST_KEPT", kept)
    proofs, finder = searched(objective_of(Case(LOCK).load()))
    assert proofs[-1].start_bounds.bound == finder.best.total == -1


def test_each_start_has_its_own_bound():
    case = Case(LOCK | {"horizon": 4, "start": {"x": [0, 11]}})
    result = certified(case.load(), at_least=0, method="states")
    assert result.verdict == "refuted"
    assert 0.7499 < result.share <= 0.75


@pytest.mark.parametrize(
    ("changes", "exact"),
    [
        ({"reward": "w*w - w + x"}, -0.75),
        ({"reward": "m*m - m + x", "parameter": {"m": [0, 1]}}, -0.75),
        ({"next": {"x": "x + (w < 0.3) - (w < 0.6)"}, "reward": "-x"}, 0),
    ],
)
def test_real_ranges_are_cut_until_the_gap_is_met(changes, exact):
    table = {
        "horizon": 3,
        "integer": ["x"],
        "start": {"x": 0},
        "disturbance": {"w": [0, 1]},
        "next": {"x": "x + (w > 0.9)"},
    }
    result = certified(Case(table | changes).load(), side="lower", method="states")
    assert exact - 0.02 <= result.lower <= exact


def test_a_network_chooses_among_counted_moves():
    table = LOCK | {
        "networks": {"net": {"file": "net.onnx", "inputs": ["x"]}},
        "policy": {"u": "[7, 0][argmax(net)]"},
        "next": {"x": "x + u - w"},
        "reward": "-abs(x)",
    }
    case = Case(table, {"net": [([[-1], [1]], [0.5, 0], "Identity")]})
    result = certified(case.load(), side="lower", method="states")
    assert result.lower == BruteForce(case).least() == result.worst["return"]


@pytest.mark.parametrize(
    "changes",
    [
        {"integer": ["w"], "next": {"x": "0.9*x + w"}},
        {"integer": [], "next": {"x": "x + w"}},
        {"integer": ["w"], "start": {"x": [0, Decimal("0.5")]}},
        {"start": {"x": [0, 10**8]}},
        {"horizon": 50, "next": {"x": "(8*x + w) % 10**12"}},
    ],
)
def test_it_gives_up_at_once_where_counting_is_hopeless(changes):
    objective = objective_of(Case(LOCK | changes).load())
    assert searched(objective)[0] == []
    assert objective.watch.work < 0.1


def test_exact_values_end_the_search_for_a_share():
    problem = vb.Problem(
        horizon=40,
        start={"a": (0, 9), "b": 0},
        disturbance={"w": (0, 3)},
        integer=["a", "b", "w"],
        next={"a": "min(max(a + w - 2, 0), 12)", "b": "(b + a) % 5"},
        reward="-a - b",
    )
    finder = RunFinder(objective_of(problem))
    search = StateSearch(finder.objective, finder)
    while search.advance(Aim(0.0, False, None)):
        pass
    assert search.is_exact
