import subprocess
import sys

import numpy as np
import pytest
from cases.logged_problems import problem_of
from cases.random_hints import objective_of
from drivers.certified import certified

import verified_bounds as vb
from verified_bounds.model.fields import Fields
from verified_bounds.proof.regions.infima import ConvexHints
from verified_bounds.search.paper.convex_search import ConvexSearch
from verified_bounds.search.paper.infimum_search import InfimumSearch, boxes
from verified_bounds.search.runs.witness import Witnesses
from verified_bounds.search.runs.worst_run import RunFinder
from verified_bounds.search.strategy import Aim

ANY = Aim(np.inf, True, None)
NAMES = "abcdef"
CONVEX = [
    "sqrt((a-0.2)**2 + 3*(b+c)**2) + 0.1*a",
    "sqrt(1 + (a-d)**2 + b*b)",
    "(abs(a)**3 + abs(b-0.5)**3)**(1/3)",
    "max(a+b, c-d, 0.5*e + 0.1, -f) - min(d, e, 0.2)",
    "log(exp(a) + 2*exp(b-c) + exp(-a-d) + 1) + 2**(b-c) + cosh(a+b)",
    "-log(3+a+b) - sqrt(2+c) + (a+2)*log(a+2)",
    "abs(a-0.1)**1.5 + (b+c)**4 + (d+2)**3 - (e-2)**3 + 1/(e+2) + (f+1.5)**-0.5 - 2/(a-3)",
    "exp(abs(a-b) + max(c-0.2, 0)**2) + 0.5*pi*a*a",
    "a*a + a*b + b*b + exp(a*a - 2*a*c + c*c + d) + e*(e + 0.1*f - 1) + f*f",
]


def ring(reward, horizon, bend=""):
    starts = "".join(f"start.{name} = [-1, 1]\n" for name in NAMES)
    moves = "".join(
        f'next.{name} = "0.8*{name} + 0.1*{bend}({NAMES[i - 1]}) + 0.05"\n' for i, name in enumerate(NAMES)
    )
    return problem_of(f'horizon = {horizon}\nreward = "{reward}"\n{starts}{moves}')


def assert_closes(problem, side="lower"):
    objective = objective_of(problem, side)
    finder = RunFinder(objective)
    search = ConvexSearch(objective, finder)
    proof, witness = search.advance(ANY), Witnesses(finder).best()
    bound, rng = proof.start_bounds.bound, np.random.default_rng(0)
    assert witness.confirmed and bound <= witness.high
    assert witness.total - bound < 1e-7 * max(1, abs(bound))
    assert search.advance(ANY) is None
    for size in (1e-6, 1e-2):
        hinted = proof.hints.multipliers.items()
        spoiled = {key: {i: x + size * rng.normal() for i, x in own.items()} for key, own in hinted}
        assert ConvexHints(spoiled, proof.hints.order).prove(objective).bound <= witness.high


@pytest.mark.parametrize("reward", CONVEX)
def test_the_bound_meets_the_solvers_run(reward):
    reward += " + (a+b-0.3)**2 + (c-d+e+0.2)**2 + abs(f-a+e)"
    assert_closes(ring(reward, 3))
    assert_closes(ring(f"-({reward})", 1), "upper")


def test_many_states_with_a_policy_ranges_parameters_and_a_final_reward():
    rng, count = np.random.default_rng(0), 24
    cost = " + ".join(f"(x{i} - {rng.normal():.2f})**2" for i in range(count))
    lines = [
        f'horizon = 4\ndiscount = 0.9\nreward = "{cost} + abs(u) + (next.x0 - p)**2"\nfinal_reward = "abs(x1 - p)"',
        'policy.u = "x1 - x2 + [0, 0.3, 0.1, 0][step]"\ndisturbance.w = [-0.1, 0.1]\nparameter.p = [2, 3]',
        'expert = [{ name = "slip", next.x0 = ["x0/2 - 0.1", "x0/2 + 0.3 + w"] }]',
        *(f"start.x{i} = [-1, 1]" for i in range(count)),
        *(f'next.x{i} = "0.7*x{i} - 0.2*x{i - 1} + 0.1*u + w + p/10"' for i in range(1, count)),
    ]
    assert_closes(problem_of("\n".join(lines)))


@pytest.mark.parametrize(
    ("reward", "bend"),
    [("-abs(a)", ""), ("a**3", ""), ("a*b + a*a", ""), ("(abs(a) - 1)**2", ""), ("a*a", "sin")],
)
def test_nothing_is_offered_for_a_return_that_is_not_convex(reward, bend):
    objective = objective_of(ring(reward, 2, bend))
    assert ConvexSearch(objective, RunFinder(objective)).advance(ANY) is None


def last_proof(problem):
    objective = objective_of(problem)
    search = InfimumSearch(objective, boxes)
    *_, proof = iter(lambda: search.advance(ANY), None)
    assert proof.hints.prove(objective).bound == proof.start_bounds.bound
    return proof


def test_each_steps_infimum_goes_to_the_solver_where_the_reward_is_convex():
    # Each step's box holds a point where both the square and the kink are 0.
    proof = last_proof(ring("1 + (a + b + c - 0.3)**2 + abs(d - e + f) + 0.5*(d - e + f)", 3, "sin"))
    assert proof.hints.infima.multipliers
    assert 3 - 1e-7 < proof.start_bounds.bound <= 3


def test_each_steps_infimum_goes_to_a_tree_otherwise():
    proof = last_proof(problem_of('horizon = 2\nreward = "x*x*x - 3*x"\nstart.x = [-1.5, 2]\nnext.x = "x"'))
    assert not proof.hints.infima.multipliers
    assert -4.002 < proof.start_bounds.bound <= -4


def test_certify_chooses_the_convex_proof(shared):
    result = certified(vb.load(shared / "problems" / "convex_cost.toml"), side="lower", gap=1e-6)
    assert (result.method, result.stopped) == (["convex"], "gap")
    assert 1.0412 <= result.lower <= 1.04129948


def test_the_solver_is_not_imported_for_an_easy_problem(tmp_path):
    (tmp_path / "easy.toml").write_text('horizon = 2\nreward = "x**2"\nstart.x = [1, 2]\nnext.x = "x/2"')
    code = "import sys, verified_bounds as vb; vb.certify(vb.load('easy.toml')); sys.exit('cvxpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 0


@pytest.mark.parametrize(
    ("keys", "values"),
    [([[0, 1, 0], [0, 1, 0]], [1, 2]), ([[0, -1, 0]], [1]), ([[0, 1, 0]], [np.nan]), ([[0, 1]], [1])],
)
def test_damaged_multipliers_are_unreadable(keys, values):
    fields = Fields({}, {"keys": np.array(keys), "multipliers": np.array(values, float)})
    with pytest.raises(vb.UnreadableCertificate):
        ConvexHints.from_data(fields, None)
