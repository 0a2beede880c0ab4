"""Small problems whose reward is a Python function."""

import verified_bounds as vb
from verified_bounds.model.written import formula_text

BOX = {"x": (-3, 3), "y": (-3, 3)}


def problem_of(reward, **keywords):
    return vb.Problem(**{"horizon": 5, "start": BOX, "reward": reward, **keywords})


def traced(reward, **keywords):
    """The function as a formula. Building the problem has compared the two on sample points."""
    problem = problem_of(reward, **keywords)
    return formula_text(problem.graph, problem.reward, {})
