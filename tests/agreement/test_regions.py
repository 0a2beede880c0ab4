"""The proofs over one region per step."""

import numpy as np
import pytest
from cases.logged_problems import problem_of
from drivers.audited import assert_both_accept, claiming, save_claim

import verified_bounds as vb
from verified_bounds.auditor import audit
from verified_bounds.claims.scope import Runs
from verified_bounds.search.paper.convex_search import ConvexSearch
from verified_bounds.search.runs.worst_run import RunFinder
from verified_bounds.search.strategy import Aim

MOVES = """
horizon = 2
discount = 0.9
final_reward = "abs(a - p)"
parameter.p = [0, 0.5]
start = { a = [-1, 1], b = [-1, 1], c = [-1, 1] }
next = { a = "cos(0.3)*a + 0.1*b", b = ["0.5*b - 0.1", "0.5*b + 0.1"], c = "0.5*c + p/10" }
"""


@pytest.mark.parametrize(
    "reward",
    [
        "sqrt(1 + (a-0.2)**2 + 3*(b+c)**2) + (abs(a)**3 + abs(b-0.5)**3)**(1/3) + 0.1*a",
        "max(a+b, c, 0.1) - min(b, 0.2) + log(exp(a) + 2*exp(b-c) + 1) + 2**(b-c) + cosh(a+b)",
        "-log(3+a+b) - sqrt(2+c) + (a+2)*log(a+2) + (c+2)**3 - (b-2)**3 + (c+1.5)**-0.5 - 2/(a-3)",
        "a*a + a*b + b*b + c*(c + 0.1*a - 1) + [1, -1][step]*b",
    ],
)
def test_a_convex_bound_is_proved_to_the_solvers_accuracy_and_no_further(tmp_path, reward):
    def solved(objective):
        return [ConvexSearch(objective, RunFinder(objective)).advance(Aim(np.inf, True, None)).hints]

    path = tmp_path / "proof.vbc"
    claim = save_claim(path, problem_of(f'reward = "{reward}"{MOVES}'), Runs("lower"), solved)
    assert_both_accept(path)
    assert not audit(claiming(path, path, bound=float(claim.bound) + 1e-8))["valid"]


@pytest.mark.parametrize("method", ["single-ball", "fonteneau"])
@pytest.mark.parametrize(("norm", "discrete"), [("l1", False), ("l2", False), ("linf", False), ("l2", True)])
def test_a_chain_of_balls_is_proved_as_the_product_proves_it(tmp_path, method, norm, discrete):
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 20)).round(2)
    u = np.resize([0.0, 0.5], 20)
    log = {"x": x, "y": y, "u": u, "next_x": 0.5 * y + 0.25 * u, "next_y": -0.25 * x}
    text = f"""
        horizon = 3
        discount = 0.9
        reward = "x - abs(y) + u"
        start = {{ x = [0.4, 0.5], y = 0.1 }}
        policy.u = "{"0.5*(step == 1)" if discrete else "x/4"}"
        [lipschitz]
        transition = 1
        reward = 3
        policy = 0.25
        norm = "{norm}"
        noise = 0.01
        scale.y = 2
        discrete_actions = {str(discrete).lower()}
    """
    path, result = (
        tmp_path / "proof.vbc",
        vb.certify(problem_of(text, log), method=method, gap=0.3, time_limit=0.5),
    )
    result.save(path)
    assert_both_accept(path)
    # Further effort may tighten the floors over a ball, but not Fonteneau's sum.
    raised = result.lower + 1e-8 if method == "fonteneau" else result.upper
    assert not audit(claiming(path, path, bound=raised))["valid"]
