"""The auditor accepts all that the product proves, and nothing that an exactly computed run refutes."""

import copy
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from cases.logged_problems import problem_of
from cases.random_hints import (
    RANDOM_HINTS,
    random_multipliers,
    random_order,
    random_partition,
    random_quadratic,
)
from cases.random_problems import any_cases, cases, examples, randoms
from drivers.audited import assert_both_accept, claiming, rewritten, rows_after_a_change, save_claim
from hypothesis import given
from hypothesis import strategies as st
from oracles.brute_force import BruteForce
from oracles.exact_formulas import ends
from oracles.exact_runs import Case

import verified_bounds as vb
from verified_bounds.auditor import audit
from verified_bounds.claims.scope import SIGNS, Runs
from verified_bounds.proof.certificate.archive import read_archive
from verified_bounds.proof.partition import Partition
from verified_bounds.proof.regions.infima import BoxHints, ConvexHints, Infima
from verified_bounds.proof.tubes.propagation import TubeHints
from verified_bounds.search.tubes.multipliers import products_of, with_products

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
HAIR = Fraction(1, 10**40)
WALK = 'horizon = 2\nreward = "x"\nstart.x = [0, 1]\nnext.x = "x + 0.1"\n'


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("audit") / "proof.vbc"


def slipping():
    experts = [
        {"name": "always", "next": {"x": ["x - 2", "x + 2"]}},
        {"name": "usually", "alpha": Decimal("0.9"), "next": {"x": ["x - 1", "x"]}},
    ]
    table = {"horizon": 2, "discount": Decimal("0.9"), "integer": ["x"], "reward": "next.x - abs(x - 1)"}
    return Case(table | {"start": {"x": [0, 2]}, "expert": experts})


def random_regions(rng, objective, runs):
    order = random_order(rng, objective)
    multipliers = random_multipliers(rng, objective, len(order))
    tree = random_partition(rng, np.array([objective.start.low, objective.start.high]), 6)
    return rng.choice([ConvexHints(multipliers, order), BoxHints(Infima((tree,), multipliers, order))])


def random_products(rng, objective, runs):
    shape = (objective.horizon, len(products_of(objective.system)), 4)
    multipliers = np.random.default_rng(rng.getrandbits(32)).uniform(-1, 0.5, shape).astype(np.float32)
    return with_products(TubeHints(Partition.whole(), 4, 2), objective, multipliers)


def save_random_claim(path, case, rng):
    """Returns the claim, and runs that it covers."""
    likely = any("alpha" in expert for expert in case.table.get("expert", []))
    scope = Runs(rng.choice(list(SIGNS)), rng.choice([0, 1]) if likely else None)
    runs = case.runs(rng, 6, scope.excursions or 0)
    kinds = rng.choices([*RANDOM_HINTS, random_regions, random_products], k=rng.choice([1, 1, 2]))
    threshold = Fraction(rng.randint(-8, 8), 4) if rng.random() < 0.3 else None
    return save_claim(path, case.load(), scope, lambda o: [k(rng, o, runs) for k in kinds], threshold), runs


@examples(80)
@given(st.one_of(any_cases(), cases(likely=True)), randoms())
def test_whatever_the_hints_it_proves_as_much_as_the_product(path, case, rng):
    save_random_claim(path, case, rng)
    assert_both_accept(path)


@examples(25)
@given(any_cases(), randoms())
def test_it_reaches_the_backups_that_the_solver_finds(path, case, rng):
    """The multipliers fit the product's own forms alone."""
    runs = case.runs(rng, 6, 0)
    save_claim(path, case.load(), Runs(rng.choice(list(SIGNS))), lambda o: [random_quadratic(rng, o, runs)])
    assert_both_accept(path)


@examples(15)
@given(st.one_of(any_cases(), cases(likely=True)), randoms())
def test_whatever_the_hints_a_run_refutes_a_bound_past_it(path, case, rng):
    claim, runs = save_random_claim(path, case, rng)
    totals = [Fraction(end) for run in runs for end in ends(run.total)]
    past = min(totals[1::2]) + HAIR if claim.scope.side == "lower" else max(totals[::2]) - HAIR
    verdict = audit(claiming(path, path, bound=past))
    assert not verdict["valid"] and "is not proved" in verdict["reason"]
    assert verdict["lower"] is verdict["upper"] is verdict["probability"] is None


@examples(15)
@given(st.one_of(any_cases(), cases(finite=True, likely=True)), randoms())
def test_it_accepts_what_certify_writes(path, case, rng):
    method = rng.choice(["auto", "cells", "tubes"])
    vb.certify(case.load(), method=method, gap=0.3, time_limit=0.005).proof.save(path)
    assert_both_accept(path)


def test_a_barely_false_share_or_mean_is_rejected(path):
    case = slipping()
    starts = [value for _, value in BruteForce(case, 1, 0).by_start()]
    goal = max(value for value in starts if value is not None)
    vb.certify(case.load(), at_least=goal, method="cells").save(path)
    assert_both_accept(path)
    share = Fraction(sum(value is None or value >= goal for value in starts), len(starts))
    assert "share" in audit(claiming(path, path.with_name("share.vbc"), share=share + HAIR))["reason"]

    def raise_mean(description):
        [mean] = [claim for claim in description["claims"] if claim["kind"] == "mean"]
        mean["bound"] = str(BruteForce(case, 1, 0, True).least() + HAIR)

    assert not audit(rewritten(path, path, raise_mean))["valid"]


def test_a_tube_that_falls_short_is_halved(path):
    problem = problem_of('horizon = 1\nreward = "x*x*x - x"\nstart.x = [0, 1]\nnext.x = "x"')
    claim = save_claim(path, problem, Runs("lower"), lambda _: [TubeHints(Partition.whole(), 4, 4)])
    assert claim.bound < -0.6  # and the truth is −0.38490…
    assert audit(claiming(path, path, bound=-0.386))["valid"]
    assert not audit(claiming(path, path, bound=-0.3849))["valid"]


@pytest.mark.parametrize("reward", ["1 + exp(-200 - x)", "exp(x/1e60)", "1 + (1 - tanh(60 + x))"])
def test_a_vanishing_term_does_not_spoil_an_exact_bound(path, reward):
    vb.certify(problem_of(WALK.replace('"x"', f'"{reward}"')), side="lower").save(path)
    assert audit(claiming(path, path, bound=2))["valid"]


@pytest.mark.parametrize("reward", ["sqrt(x - 0.5)", "1/x", "log(x)", "tan(2*x)", "[1][floor(x + 0.5)]"])
def test_an_undefined_reward_has_no_bound(path, reward):
    problem = problem_of(WALK.replace('"x"', f'"0*({reward})"'))
    save_claim(path, problem, Runs("lower"), lambda _: [TubeHints(Partition.whole(), 4, 4)])
    assert not audit(claiming(path, path, bound=-(10**9)))["valid"]


def test_a_start_that_is_assumed_away_proves_nothing(path):
    def exclude_all(description):
        problem = description["problem"]
        problem["assume"] = [len(problem["nodes"]) + 1]
        problem["nodes"] += [["INPUT", [], "x"], ["LT", [len(problem["nodes"]), problem["states"][0]["low"]]]]

    vb.certify(problem_of(WALK)).save(path)
    assert not audit(rewritten(path, path, exclude_all))["valid"]


@pytest.fixture(scope="module")
def original(path):
    vb.certify(slipping().load(), excursions=1).save(path)
    truth = {
        (sign, budget): BruteForce(slipping(), sign, budget).least()
        for sign in (1, -1)
        for budget in range(3)
    }
    return truth, *read_archive(path)


@examples(80)
@given(randoms())
def test_a_changed_file_is_unreadable_or_invalid_or_true(original, path, rng):
    truth, description, arrays = original[0], copy.deepcopy(original[1]), dict(original[2])
    for row in rows_after_a_change(path, rng, description, arrays, "claims", "curve"):
        budget = min(row["excursions"], 2)
        assert row["lower"] is None or row["lower"] <= truth[1, budget]
        assert row["upper"] is None or row["upper"] >= -truth[-1, budget]
