"""Whatever the hints, each fact about a small random MDP is true. Where states are counted, it is exact."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from cases.random_mdps import counting_grid, problem_of, random_backup, random_enclosing, random_mdp
from cases.random_problems import examples, randoms
from hypothesis import given
from oracles.exact_chances import ExactChances

from verified_bounds.claims.lowering.utilities import Utility
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.proof.laws.facts import Distribution, Facts
from verified_bounds.proof.laws.grids.axes import Axis
from verified_bounds.proof.laws.grids.sweep import Grid
from verified_bounds.proof.laws.hints import BackupHints, SampleHints, Setting
from verified_bounds.proof.laws.order_statistics import Statement
from verified_bounds.proof.laws.sampled_runs import Enclosing

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

RISK = Fraction(1, 10**9)


def side_of(rng, table):
    sign = rng.choice([1, -1])
    return Setting(Knowledge(problem_of(table)), sign), ExactChances(table, sign)


def assert_true(facts, truth):
    assert facts.mean is None or facts.mean <= truth.mean()
    assert facts.shortfall is None or facts.shortfall.mean <= truth.shortfall(facts.shortfall.threshold)
    for tail in facts.tails:
        assert truth.miss(tail.bound) <= tail.miss


@examples(60)
@given(randoms())
def test_no_grid_proves_anything_false(rng):
    setting, truth = side_of(rng, random_mdp(rng, is_whole=rng.random() < 0.4))
    thresholds = [x + hair for x in sorted(truth.returns) for hair in (0, Fraction(1, 10**30))]
    for _ in range(5):
        assert_true(random_backup(rng, setting, thresholds).prove(setting), truth)


@examples(40)
@given(randoms())
def test_counted_states_give_the_exact_mean_tails_and_shortfall(rng):
    table = random_mdp(rng, is_whole=True, is_exact=True, has_ranges=rng.random() < 0.6)
    while sum(len(table[part]) for part in ("start", "start", "parameter", "disturbance")) > 5:
        table = random_mdp(rng, is_whole=True, is_exact=True)
    if table["return"] != "sum" or rng.random() < 0.6:
        table.pop("discount", None)
    setting, truth = side_of(rng, table)
    widest = max(math.ceil(truth.widest), 3)

    def proved(utility=None, spacing=None):
        facts = BackupHints(counting_grid(setting.game(utility), widest), utility, spacing).prove(setting)
        assert_true(facts, truth)
        return facts

    assert proved().mean > truth.mean() - 1e-10
    if "discount" not in table and widest < 60:
        threshold, lanes = rng.choice(sorted(truth.returns)), Distribution([proved(spacing=Fraction(1))])
        assert proved(Utility("miss", setting.sign, threshold)).tails[0].miss < truth.miss(threshold) + 1e-10
        shortfall = proved(Utility("shortfall", setting.sign, threshold)).shortfall
        assert shortfall.mean > truth.shortfall(threshold) - 1e-10
        for x in truth.returns:
            assert truth.miss(x) == 1 or lanes.reaching(x).miss < truth.miss(x) + 1e-10


def test_an_experts_percentiles_give_the_exact_mean_of_a_whole_draw():
    table = {
        "horizon": 2,
        "reward": "-abs(next.x)",
        "integer": ["x", "w"],
        "start": {"x": 0},
        "next": {"x": "x + w"},
    }
    table["disturbance"] = {"w": {"range": [-2, 3], "percentiles": {"10": ["-1.5", 0], "70": [1, "2.5"]}}}
    for sign in (1, -1):
        setting = Setting(Knowledge(problem_of(table)), sign)
        mean = BackupHints(counting_grid(setting.game(None), 9)).prove(setting).mean
        assert 0 <= ExactChances(table, sign).mean() - Fraction(mean) < 1e-10


@examples(30)
@given(randoms())
def test_sampled_runs_prove_nothing_false(rng):
    setting, truth = side_of(rng, random_mdp(rng, is_whole=rng.random() < 0.5))
    asked = rng.choice([{"miss": Fraction(1, 4)}, {"threshold": rng.choice(sorted(truth.returns))}])
    hints = SampleHints(random_enclosing(rng, setting.sampler), 768, Statement(RISK, RISK, **asked))
    assert_true(hints.prove(setting), truth)


COIN = {"values": [0, 1], "probabilities": ["1/2", "1/2"]}
TRAPS = {
    "a discounted sum": {"discount": "1/2", "reward": "w"},
    "vague chances that read the state": {
        "reward": "w",
        "disturbance": {"w": {"values": [0, 1], "probabilities": [["x/4", "0.9"], ["0.1", "1"]]}},
    },
    "a run that may end": {"reward": "1", "terminal": "d > 0", "disturbance": {"w": COIN, "d": [0, 1]}},
    "an atom on an edge": {"reward": "x == 0", "next": {"x": "w"}},
    "an atom at the start": {"reward": "x == 0", "start": {"x": [0, 1]}},
    "a bent move": {"reward": "x", "start": {"x": [0, 1]}, "next": {"x": "(x - 3/7)*(x - 3/7)*w"}},
    "a move across an edge": {
        "reward": "x > 1.05",
        "next": {"x": "x + d*w"},
        "disturbance": {"w": COIN, "d": ["-0.1", "0.1"]},
    },
    "a reward off the lattice": {"reward": "0.3*w"},
}


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("name", TRAPS)
def test_grids_and_runs_that_fit_a_trap_prove_something_and_nothing_false(name, sign):
    table = {"horizon": 2, "start": {"x": 1}, "next": {"x": "x"}, "disturbance": {"w": COIN}} | TRAPS[name]
    setting, truth = Setting(Knowledge(problem_of(table)), sign), ExactChances(table, sign)
    proofs = [SampleHints(Enclosing(1), 1024, Statement(RISK))]
    for utility, exponent in itertools.product(
        [None, Utility("shortfall", sign, max(truth.returns))], (0, -2)
    ):
        system, axis = setting.game(utility).system, Axis(-3 << -exponent, 6 << -exponent, exponent)
        grid = Grid(*((axis,) * len(own) for own in (system.states, system.states, system.disturbances)))
        proofs += [BackupHints(grid, utility), *[BackupHints(grid, None, Fraction(1, 4))] * (utility is None)]
    for hints in proofs:
        assert_true(facts := hints.prove(setting), truth)
        assert facts != Facts() and facts != Facts(tails=[])


def is_precise(table):
    laws = [given for part in ("start", "parameter", "disturbance") for given in table[part].values()]
    laws = [given for given in laws if isinstance(given, dict)]
    return not any("percentiles" in law or isinstance(law.get("probabilities", [0])[0], list) for law in laws)


@examples(12)
@given(randoms())
def test_without_an_adversary_sampled_runs_follow_the_exact_law(rng):
    while not is_precise(table := random_mdp(rng, is_whole=True, is_exact=True, has_ranges=False)):
        pass
    setting, truth = side_of(rng, table)
    enclosing = random_enclosing(rng, setting.sampler)
    edges = dict.fromkeys(enclosing.edges, np.arange(3.0))
    bounds = setting.sampler.bounds(Enclosing(enclosing.seed, edges, enclosing.tubes[-1:]), range(4096))
    for x in truth.returns:
        assert abs((bounds < x - 1e-9).mean() - truth.miss(x)) < 0.05
