import math
from fractions import Fraction

import numpy as np
import pytest
from cases.law_cases import LAWS, walk
from cases.logged_problems import problem_of
from scipy import stats

import verified_bounds as vb
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.evaluation.floating import Samples
from verified_bounds.model.stored.difference import first_difference
from verified_bounds.readers.python.agreement.rough_runs import Runs


def walking(law, step=lambda x, w: x + w, **more):
    return vb.Problem(horizon=4, reward="x", start={"x": 0}, disturbance={"w": law}, next={"x": step}, **more)


@pytest.mark.parametrize(
    ("law", "text"),
    [
        (
            {"law": "normal", "mean": (0, 1), "sd": Fraction(1, 3), "range": (-np.inf, 2)},
            'law = "normal", mean = [0, 1], sd = "1/3", range = [-inf, 2]',
        ),
        (
            {"percentiles": {10: (3, 5), np.float64(50): 9, 99.9: 30, Fraction(100, 3): 7}, "by": None},
            'percentiles = { 10 = [3, 5], 50 = 9, 99.9 = 30, "100/3" = 7 }',
        ),
        (
            {"values": range(3), "probabilities": np.full(3, 1 / 3)},
            'values = [0, 1, 2], probabilities = ["1/3", "1/3", "1/3"]',
        ),
        (
            {"values": [0, 1], "probabilities": lambda x: [np.tanh(x) ** 2, 1 - np.tanh(x) ** 2]},
            'values = [0, 1], probabilities = ["tanh(x)**2", "1 - tanh(x)**2"]',
        ),
        (stats.norm(0.1, scale=2), 'law = "normal", mean = "double(0.1)", sd = 2'),
        (stats.uniform(0.1, 0.2), 'law = "uniform", range = ["double(0.1)", "double(0.1) + double(0.2)"]'),
        ({"law": stats.gamma(2), "range": (0, 9)}, 'law = "gamma", shape = 2, range = [0, 9]'),
    ],
)
def test_python_states_what_a_file_does(law, text):
    assert first_difference(walking(law), problem_of(walk(text))) is None


@pytest.mark.parametrize(
    "frozen",
    [
        stats.norm(),
        stats.norm(np.float32(0.3), np.int64(2)),
        stats.truncnorm(-1, 2, 3, 0.7),
        stats.truncnorm(a=6, b=np.inf, scale=2),
        stats.uniform(-1, 3),
        stats.triang(0.3, 1, 4),
        stats.lognorm(0.5),
        stats.lognorm(0.5, -1, 3),
        stats.expon(1, 0.3),
        stats.gamma(2.5, scale=3, loc=1),
        stats.beta(2, 0.5, -1, 4),
        stats.weibull_min(1.5, 2, 3),
        stats.t(3, 1, 2),
        stats.poisson(4.5),
        stats.binom(p=0.3, n=12),
    ],
    ids=lambda frozen: frozen.dist.name,
)
def test_a_scipy_law_keeps_its_distribution_function(tmp_path, frozen):
    problem, edges = walking(frozen), frozen.ppf([0.02, 0.3, 0.5, 0.9, 0.99])
    levels = Knowledge(problem).chances.stated["w"].levels_at(edges)
    assert levels == pytest.approx(np.column_stack([frozen.cdf(edges)] * 2), abs=1e-9)
    problem.save(tmp_path / "p.toml")
    assert first_difference(problem, vb.load(tmp_path / "p.toml")) is None


@pytest.mark.parametrize(
    ("law", "message"),
    [
        (stats.cauchy(), "expected a frozen SciPy law"),
        (stats.norm, "expected a frozen SciPy law"),
        (stats.multivariate_normal([0, 0]), "expected a frozen SciPy law"),
        (stats.rv_discrete(name="poisson", values=([0, 1], [0.5, 0.5]))(), "expected a frozen SciPy law"),
        (stats.norm([0, 1]), "`loc` of norm must be one number"),
        (stats.norm(np.nan), "must be one number"),
        (stats.t(np.inf), "must be finite"),
        (stats.uniform(1, -1), "`scale` of uniform must be above 0"),
        (stats.poisson(3, loc=1), "cannot have a `loc`"),
        ({"law": stats.uniform(), "range": (0, 2)}, "`range` cannot go with"),
        ({"law": stats.norm(), "sd": 2}, "`sd` cannot go with"),
        ({"values": {1, 2}, "probabilities": [0.25, 0.75]}, "in the order of the probabilities"),
        ({"percentiles": {50: 1, "50": 2}}, "given twice"),
    ],
)
def test_any_other_is_refused(law, message):
    with pytest.raises(vb.InputError, match=rf"\[disturbance\] w.*{message}"):
        walking(law)


@pytest.mark.parametrize("law", [*LAWS, 'law = "normal", mean = 0, sd = 1, range = [9, inf]'])
def test_rough_runs_draw_plausible_values(law):
    problem = problem_of(walk(law))
    [variable], drawn = problem.disturbances, Runs(problem, set(), np.random.default_rng(0)).steps()["w"]
    low, high = (Samples(problem.graph, {}, 1)[end][0] for end in (variable.low, variable.high))
    assert max(low - 1e-12, -50) <= drawn.min() < drawn.max() <= min(high + 1e-12, 50)


@pytest.mark.parametrize("law", [stats.norm(), stats.expon(), {"percentiles": {50: 1}}, {"learn": "steps"}])
def test_a_function_is_checked_where_an_endless_law_falls(law):
    more = {"data": {"w": np.random.default_rng(0).normal(size=30)}} if law == {"learn": "steps"} else {}
    walking(law, lambda x, w: np.sin(x) + np.exp(w) * math.pi, **more)

    def two_faced(x, w):
        return x + (isinstance(w, float) and 0.5 < w < 2)

    with pytest.raises(vb.InputError, match="w = "):
        walking(law, two_faced, **more)
