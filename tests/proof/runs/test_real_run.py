"""A confirmed run is the one that the real numbers take."""

from fractions import Fraction

import numpy as np
import pytest
from cases.logged_problems import problem_of
from cases.random_hints import objective_of
from cases.random_problems import any_cases, examples, randoms
from drivers.certified import certified
from flint import ctx
from hypothesis import given
from oracles.exact_runs import Case

import verified_bounds as vb
from verified_bounds.arithmetic.network_boxes import bound_boxes
from verified_bounds.arithmetic.network_layer import ACTIVATIONS, Layer
from verified_bounds.model.network import Network
from verified_bounds.proof.runs.point_tube import replay
from verified_bounds.proof.runs.real_run import real_run
from verified_bounds.proof.runs.reals import ends, through
from verified_bounds.search.runs.worst_run import RunFinder

STOCK = """
horizon = 12
reward = "{reward}"
start.s = 0.3
policy.buy = "0.3 if s <= 0 else 0"
next.s = "s + buy - 0.1"
"""


@pytest.mark.parametrize(("reward", "total"), [("-10 if s < 0 else 0", 0), ("1", 12), ("-buy", -0.9)])
def test_a_tie_between_decimals_goes_as_the_decimals_do(reward, total):
    result = certified(problem_of(STOCK.format(reward=reward)))
    for run in (result.worst, result.best):
        assert run["confirmed"] and run["return"] == pytest.approx(total, abs=1e-12)
        assert [step["s"] for step in run["states"]] == [0.3, 0.2, 0.1] + [0, 0.2, 0.1] * 3
        assert [step["buy"] for step in run["actions"]] == [0, 0, 0] + [0.3, 0, 0] * 3


def test_a_run_of_floating_point_refutes_nothing_and_a_real_one_does():
    problem = problem_of(STOCK.format(reward="-10 if s < 0 else 0"))
    assert certified(problem, at_least=-5, method="tubes").verdict == "undecided"
    assert certified(problem, at_least=-5).verdict == "proved"
    result = certified(problem_of(STOCK.format(reward="-10 if s == 0 else 0")), at_least=-5)
    assert result.verdict == "refuted" and result.worst["return"] == -30


def test_a_run_ends_where_the_real_one_does():
    text = 'horizon = 20\nreward = "1"\nterminal = "x >= 1"\nstart.x = 0\nnext.x = "x + 0.1"'
    run = certified(problem_of(text)).best
    assert run["confirmed"] and run["return"] == len(run["states"]) == 11


def test_a_tie_between_irrational_numbers_is_not_confirmed():
    text = 'horizon = 1\nreward = "-10 if sin(x)**2 + cos(x)**2 < 1 else 0"\nstart.x = 3\nnext.x = "x"'
    result = certified(problem_of(text), at_least=-5)
    assert result.verdict == "undecided" and not result.worst["confirmed"]


def test_a_chaotic_run_is_followed_to_its_end():
    text = 'horizon = 150\nreward = "x"\nstart.x = 0.1\nnext.x = "3*x % 1"'
    run = certified(problem_of(text), side="lower", time_limit=0.3).worst
    assert run["confirmed"] and [step["x"] for step in run["states"]][-4:] == [0.9, 0.7, 0.1, 0.3]


def test_a_tie_is_settled_beside_a_network():
    table = {"horizon": 4, "reward": "net[0] - (10 if s < 0 else 0)", "start": {"s": "0.3"}}
    table |= {"next": {"s": "s - 0.1"}, "networks": {"net": {"file": "net.onnx", "inputs": ["s"]}}}
    run = vb.certify(Case(table, {"net": [([[2.0]], [0.25], "Tanh")]}).load(), time_limit=1).worst
    assert run["confirmed"] and run["rewards"] == pytest.approx(np.tanh([0.85, 0.65, 0.45, 0.25]), abs=1e-12)


@pytest.mark.parametrize(("activation", "count"), ACTIVATIONS.items())
def test_each_activation_agrees_with_the_kernel(activation, count):
    layer = Layer(
        [[1.5], [-0.75], [0.1], [-2]], [[0.25] * 4, [-0.5] * 4], activation, (0.5, 1.25)[:count], passed=1
    )
    network = Network([layer], "real")
    low, high = (np.ravel(end) for end in bound_boxes(network, [[1.25]], [[1.25]]))
    with ctx.workprec(256):
        found = np.array([ends(value) for value in through(network, [Fraction(1.25)])])
    assert (low <= found[:, 1]).all() and (found[:, 0] <= high).all() and (high - low < 1e-6).all()


@examples(60)
@given(any_cases(), randoms())
def test_a_real_run_lies_in_its_tube(case, rng):
    finder = RunFinder(objective := objective_of(case.load()))
    finder.random = np.random.default_rng(rng.getrandbits(32))
    with np.errstate(all="ignore"):
        start, noise = finder.random_starts(1)[0], finder.random_noise(5)[rng.randrange(5)]
        tube, real = replay(objective, start, noise), real_run(objective, start, noise)
    if tube.exists and tube.high - tube.low < 1e-9 and objective.problem.lipschitz is None:
        assert real is not None
    if real is not None:
        assert tube.low <= real.high and real.low <= tube.high
