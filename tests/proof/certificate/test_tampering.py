"""A changed certificate is unreadable, or invalid, or leaves claims that brute force confirms."""

import copy
from decimal import Decimal
from fractions import Fraction
from functools import cache
from math import comb
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
from cases.logged_problems import SURE, WALK, noise, problem_of
from cases.random_hints import RANDOM_HINTS
from cases.random_problems import examples, randoms, small_case
from cases.tampering import change_array, change_description, write_unchecked
from hypothesis import given
from oracles.brute_force import BruteForce
from oracles.exact_runs import Case

import verified_bounds as vb
from verified_bounds.claims.scope import Runs
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.proof.certificate.archive import read_archive
from verified_bounds.proof.certificate.claim import Claim, combined
from verified_bounds.proof.certificate.contents import Certificate
from verified_bounds.proof.objective import Objective

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def walk(alpha="0.9", start=(0, 2), horizon=3, discount="0.5", weight=1.0):
    """A whole-number walk under a network, with a sure and a likely range."""
    experts = [
        {"name": "always", "next": {"x": ["x + u - 2", "x + u + 2"]}},
        {"name": "usually", "alpha": Decimal(alpha), "next": {"x": ["x + u - 1", "x + u"]}},
    ]
    table = {
        "horizon": horizon,
        "discount": Decimal(discount),
        "integer": ["x"],
        "reward": "next.x - abs(x - 1)",
    }
    table |= {"start": {"x": list(start)}, "policy": {"u": "[1, -1][argmax(net)]"}, "expert": experts}
    table["networks"] = {"net": {"file": "net.onnx", "inputs": ["x"]}}
    return Case(table, {"net": [([[-1.0], [weight]], [1.5, 0.25], "Relu")]})


def logged(rows):
    """One step from x = 0, 1 or 2, by a 1-Lipschitz function through the rows."""
    table = {"horizon": 1, "reward": "next.x", "start": {"x": {"values": [0, 1, 2]}}}
    table["data"] = {"files": ["log.csv"], "columns": {"x": "x", "next": {"x": "next_x"}}}
    table["lipschitz"] = {"transition": 1, "norm": "l1"}
    return Case(table, log="x,next_x\n" + "".join(f"{x},{y}\n" for x, y in rows))


@cache
def brute_force(case_number, sign, excursions, mean=False):
    return BruteForce(CASES[case_number], sign, excursions, mean)


CASES = [walk(), *(small_case(Random(seed), likely=seed > 3) for seed in range(6))]


def assert_true(checked, horizon, truth):
    """`truth(sign, excursions, mean)` is a BruteForce."""
    rows = [{"excursions": horizon, "lower": checked.sure_lower, "upper": checked.sure_upper}, *checked.curve]
    for row in rows:
        budget = min(row["excursions"], horizon)
        assert row["lower"] is None or row["lower"] <= truth(1, budget).least()
        assert row["upper"] is None or row["upper"] >= -truth(-1, budget).least()
    assert checked.expected_lower is None or checked.expected_lower <= truth(1, 0, True).least()
    headlines = [row for row in rows if row.get("probability", 1) == checked.probability]
    headlines = [row for row in headlines if (row["lower"], row["upper"]) == (checked.lower, checked.upper)]
    assert headlines
    for sign, goal in ((1, checked.at_least), (-1, checked.at_most)):
        if goal is not None:
            starts = truth(sign, min(horizon, *(row["excursions"] for row in headlines))).by_start()
            reached = [v >= sign * goal for _, v in starts if v is not None]
            assert checked.share <= Fraction(sum(reached), len(reached))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tampering") / "changed.vbc"


@pytest.fixture(scope="module")
def originals(path):
    """For each case: its number, its problem, and a certificate from the search and one with every kind of hint."""
    found = []
    for number, case in enumerate(CASES):
        problem, rng = case.load(), Random(number)
        goal = max(value for _, value in brute_force(number, 1, 1).by_start() if value is not None)
        searched = vb.certify(problem, at_least=goal, side="both", excursions=1, time_limit=1).proof
        scope = searched.claims[0].scope
        objective = Objective.of(scope, searched.knowledge)
        proofs = tuple(hints(rng, objective, case.runs(rng, 20)) for hints in RANDOM_HINTS)
        start_bounds = combined(objective, [hints.prove(objective) for hints in proofs])
        claim = (
            Claim(scope, proofs, threshold=goal)
            .established_by(objective, start_bounds)
            .with_share(objective, start_bounds)
        )
        for certificate in (searched, Certificate(searched.knowledge, (claim,))):
            certificate.save(path)
            assert vb.check(path, problem).valid
            found.append((number, problem, *read_archive(path)))
    return found


def verdict(path, description, arrays, problem=None):
    """What a valid certificate proves, or else None."""
    write_unchecked(path, description, arrays)
    try:
        checked = vb.check(path, problem)
    except vb.UnreadableCertificate:
        return None
    assert checked.valid or (checked.reason and checked.lower is checked.upper is None)
    return checked if checked.valid else None


def drawn(originals, rng):
    number, problem, description, arrays = rng.choice(originals)
    return number, problem, copy.deepcopy(description), dict(arrays)


@examples(300)
@given(randoms())
def test_a_changed_claim_or_hint_proves_nothing_false(originals, path, rng):
    number, _, description, arrays = drawn(originals, rng)
    for _ in range(rng.choice([1, 1, 2])):
        change_description(rng, description["claims"]) if rng.random() < 0.6 else change_array(
            rng, arrays, "claims"
        )
    if checked := verdict(path, description, arrays):
        assert_true(checked, CASES[number].table["horizon"], lambda *scope: brute_force(number, *scope))


@examples(150)
@given(randoms())
def test_no_hints_prove_a_barely_false_claim(originals, path, rng):
    number, _, description, arrays = drawn(originals, rng)
    claim, hair = description["claims"][0], Fraction(1, 10**40)
    horizon = CASES[number].table["horizon"]
    truth = brute_force(number, 1, horizon if claim["excursions"] is None else claim["excursions"])
    if rng.random() < 0.5:
        claim["bound"] = str(truth.least() + hair)
    else:
        reached = [v >= Fraction(claim["threshold"]) for _, v in truth.by_start() if v is not None]
        claim["share"] = str(Fraction(sum(reached), len(reached)) + hair)
    for _ in range(rng.randint(0, 3)):
        change_array(rng, arrays, "claims.0.")
    assert verdict(path, description, arrays) is None


@examples(200)
@given(randoms())
def test_a_changed_problem_is_noticed_or_harmless(originals, path, rng):
    number, problem, description, arrays = drawn(originals, rng)
    if number == 0 and rng.random() < 0.5:
        change_array(rng, arrays, "problem")
    else:
        change_description(rng, description["problem"])
    verdict(path, description, arrays)
    if checked := verdict(path, description, arrays, problem):
        assert_true(checked, CASES[number].table["horizon"], lambda *scope: brute_force(number, *scope))


def checked_against(case, claims, path):
    Certificate(Knowledge(case.load()), claims).save(path)
    return vb.check(path)


@pytest.mark.parametrize(
    ("change", "still_valid"),
    [
        ({"alpha": "0.99"}, None),
        ({"alpha": "0.5"}, False),
        ({"start": (-1, 2)}, False),
        ({"start": (1, 2)}, None),
        ({"horizon": 4}, False),
        ({"discount": "0.75"}, False),
        ({"weight": 8.0}, None),
        ({"weight": -1.0}, False),
    ],
)
def test_claims_moved_to_a_similar_problem_are_checked_against_it(change, still_valid, path):
    claims, other = vb.certify(walk().load(), excursions=1, gap=1e-6).proof.claims, walk(**change)
    checked = checked_against(other, claims, path)
    assert still_valid is None or not checked.valid
    for claim in claims:
        alone = checked_against(other, (Claim(Runs("upper", 7), ()), claim), path)
        if alone.valid:
            assert_true(alone, other.table["horizon"], lambda *scope: BruteForce(other, *scope))
            risk = 1 - Fraction(change.get("alpha", "0.9"))
            for row in alone.curve:
                steps = other.table["horizon"]
                counts = range(min(row["excursions"], steps) + 1)
                assert row["probability"] <= sum(
                    comb(steps, k) * risk**k * (1 - risk) ** (steps - k) for k in counts
                )


@examples(25)
@given(randoms())
def test_a_changed_row_proves_nothing_false(path, rng):
    rows = [[0.25, 1.0], [1.0, 1.5], [1.75, 1.0]]
    claims = vb.certify(logged(rows).load(), gap=1e-6).proof.claims
    rng.choice(rows)[rng.randrange(2)] += rng.choice([-2, -0.25, -(2.0**-10), 2.0**-10, 0.25, 2])
    Certificate(SimpleNamespace(problem=logged(rows).load()), claims).save(path)
    checked = vb.check(path)
    if checked.valid:
        assert all(abs(y - b) <= abs(x - a) for x, y in rows for a, b in rows)
        assert checked.lower <= min(max(y - abs(x - at) for x, y in rows) for at in range(3))
        assert checked.upper >= max(min(y + abs(x - at) for x, y in rows) for at in range(3))


@pytest.mark.parametrize("how", ["reversed", "no whole value", "assumed away"])
def test_an_empty_start_region_proves_nothing(originals, path, how):
    _, _, description, arrays = copy.deepcopy(originals[0])
    problem = description["problem"]
    state, nodes = problem["states"][0], problem["nodes"]
    if how == "reversed":
        state["low"], state["high"] = state["high"], state["low"]
    elif how == "no whole value":
        state["low"], state["high"] = len(nodes), len(nodes) + 1
        nodes += [["CONST", [], "1/4"], ["CONST", [], "3/4"]]
    else:
        problem["assume"] = [len(nodes) + 1]
        nodes += [["INPUT", [], "x"], ["LT", [len(nodes), state["low"]]]]
    assert verdict(path, description, arrays) is None


def test_bounds_that_rest_on_data_never_show_full_confidence(path):
    log = {"x": np.zeros(400), "next_x": np.random.default_rng(0).uniform(-1, 1, 400)}
    proof = vb.certify(problem_of(WALK + SURE + noise(), log), side="lower").proof
    sure_first = sorted(
        (c for c in proof.claims if isinstance(c.scope, Runs)), key=lambda c: c.scope.excursions is not None
    )
    Certificate(proof.knowledge, tuple(sure_first)).save(path)
    checked = vb.check(path)
    assert checked.curve and checked.confidence <= 0.99


def test_a_vast_claim_is_only_invalid(originals, path):
    _, _, description, arrays = copy.deepcopy(originals[0])
    description["claims"][0]["bound"] = str(-(10**350))
    write_unchecked(path, description, arrays)
    assert not vb.check(path, at_least=0).valid


@pytest.mark.parametrize(("method", "trusted"), [("fonteneau", 2), ("single-ball", 1), ("cells", 0)])
def test_constants_that_a_proof_trusts_are_always_shown(path, method, trusted):
    case = logged([[0.25, 1.0], [1.0, 1.5]])
    case.table |= {"horizon": 2, "reward": "x", "start": {"x": 0}}
    case.table["lipschitz"] |= {"reward": 3, "policy": 3}
    result = vb.certify(case.load(), method=method, side="lower")
    result.save(path)
    assert vb.check(path).assumptions == result.assumptions
    assert sum("Lipschitz constant 3" in sentence for sentence in result.assumptions) == trusted
