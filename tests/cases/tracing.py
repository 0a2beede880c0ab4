"""Small problems whose reward is a Python function."""

import numpy as np

import verified_bounds as vb
from verified_bounds.model.evaluation.floating import Samples
from verified_bounds.writers.problem_text import formula_text

BOX = {"x": (-3, 3), "y": (-3, 3)}
XS, YS = np.array([(x, y) for x in (-2.5, -1, -0.4, 0.3, 1, 1.5) for y in (-1.7, 0.6, 1, 2)]).T


def problem_of(reward, **keywords):
    return vb.Problem(**{"horizon": 5, "start": BOX, "reward": reward, **keywords})


def traced(reward, **keywords):
    """The function as a formula. Building the problem has compared the two on sample points."""
    problem = problem_of(reward, **keywords)
    return formula_text(problem.graph, problem.reward, {})


def assert_same(function, reference):
    problem = problem_of(function)
    ours = Samples(problem.graph, {"x": XS, "y": YS}, len(XS))[problem.reward]
    with np.errstate(all="ignore"):
        theirs = np.array([reference(x, y) for x, y in zip(XS, YS, strict=True)], dtype=float).ravel()
    defined = np.isfinite(theirs)
    assert defined.any()
    np.testing.assert_allclose(ours[defined], theirs[defined], rtol=1e-12, atol=1e-14)
    return problem
