from fractions import Fraction

import mpmath
import numpy as np
import pytest
from cases.logged_problems import SURE, WALK, noise, problem_of, range_at, steps

from verified_bounds.errors import InputError
from verified_bounds.knowledge.knowledge import Knowledge

LINE = 'features = ["x", 1]\nweight_limit = 2\n'


@pytest.fixture
def random():
    return np.random.default_rng(4)


def exact_range(log, x, sigma, reach, states=1):
    """The confidence band by its definition, for `LINE` at δ = 0.01, which the states share."""
    features = mpmath.matrix([[state, 1] for state in log["x"].tolist()])
    targets = mpmath.matrix(log["next_x"].tolist()) - mpmath.matrix(log["x"].tolist())
    ridge, point = (sigma / 2) ** 2, mpmath.matrix([x, 1])
    gram = features.T * features + ridge * mpmath.eye(2)
    beta = sigma * mpmath.sqrt(2 * mpmath.log(100 * states) + mpmath.log(mpmath.det(gram) / ridge**2)) + sigma
    centre = x + (point.T * gram**-1 * features.T * targets)[0]
    radius = beta * mpmath.sqrt((point.T * gram**-1 * point)[0]) + reach
    return centre - radius, centre + radius


@pytest.mark.parametrize("offset", [0, 1000])
@pytest.mark.parametrize("bounded", [False, True])
def test_the_band_holds_the_exact_one_tightly(random, offset, bounded):
    states = offset + random.uniform(-1, 1, 200)
    log = steps(states, 0.3 * states - 1 + random.uniform(-0.25, 0.25, 200))
    problem = problem_of(
        WALK + (noise(LINE + "bound = 0.25", None) if bounded else noise(LINE + "sigma = 0.25")), log
    )
    knowledge = Knowledge(problem)
    with mpmath.workprec(300):
        sigma = mpmath.mpf(1) / 4
        for x in (offset, offset + 1, -50):
            least, most = exact_range(
                log, x, sigma, sigma * (1 if bounded else mpmath.sqrt(2 * mpmath.log(20)))
            )
            ends = range_at(problem, knowledge.sources[0], x=x)
            low, high = (mpmath.mpf(end.numerator) / end.denominator for end in ends)
            assert low <= least and most <= high
            assert high - low < (most - least) * (1 + 1e-3)
    assert knowledge.probability(0) == (1 if bounded else Fraction(9, 10) ** 5)
    assert knowledge.confidence == Fraction(99, 100) and not knowledge.is_sure


def test_two_states_share_both_risks(random):
    log = steps(random.uniform(-1, 1, 200), random.uniform(-0.25, 0.25, 200))
    log |= {"y": log["x"], "next_y": log["next_x"]}
    problem = problem_of(WALK + "start.y = 0\n" + noise(LINE + 'sigma = 0.25\naround.y = "y"'), log)
    low, high = range_at(problem, Knowledge(problem).sources[0], x=1, y=1)
    with mpmath.workprec(300):
        sigma = mpmath.mpf(1) / 4
        least, most = exact_range(log, 1, sigma, sigma * mpmath.sqrt(2 * mpmath.log(40)), states=2)
        assert mpmath.mpf(low.numerator) / low.denominator <= least
        assert most <= mpmath.mpf(high.numerator) / high.denominator


def learn(keys, log, alpha=0.9):
    return Knowledge(problem_of(WALK + SURE + noise(keys, alpha), log))


def test_noise_larger_than_declared_is_refused(random):
    with pytest.raises(InputError, match=r"does not fit.*spread of 0\.[12]"):
        learn(LINE + "sigma = 0.1", steps(random.uniform(size=500), random.normal(0, 0.2, 500)))


def test_a_row_beyond_the_bound_is_refused(random):
    with pytest.raises(InputError, match="row 77"):
        learn(LINE + "bound = 0.1", steps(random.uniform(size=500), 0.5 * (np.arange(500) == 77)), None)


def test_noise_that_the_step_before_predicts_is_refused(random):
    with pytest.raises(InputError, match="step before"):
        learn(LINE + "sigma = 1", steps(random.uniform(size=500), np.sin(np.arange(500) / 5)))


def test_repeated_features_still_give_a_band(random):
    keys = 'features = ["x", "2*x", 0]\nweight_limit = 2\nsigma = 0.1'
    knowledge = learn(keys, steps(random.uniform(size=500), random.normal(0, 0.1, 500)))
    low, high = range_at(knowledge.problem, knowledge.sources[1], x=1)
    assert 0.6 < low < 1 < high < 1.4


def test_features_beyond_doubles_are_refused(random):
    with pytest.raises(InputError, match="too large"):
        learn('features = ["1e200*x"]\nweight_limit = 2\nsigma = 1', steps(random.uniform(size=50), 0))


def test_fewer_rows_than_features_learn_nothing():
    assert learn(LINE + "sigma = 1", steps([0], 0)).is_sure
