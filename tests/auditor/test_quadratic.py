"""Quadratic value functions and sums of terms: sound under the best hints that a search finds, and tight."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from auditor.kit.files import File
from auditor.kit.steps import HINTS, cells, claim, grid, least, start_bounds, system, trees, worst_return

from verified_bounds.auditor import Unreadable, audit
from verified_bounds.auditor.certificate.claims import ARITIES
from verified_bounds.auditor.certificate.exact import ends, exact
from verified_bounds.auditor.certificate.records import Proof, TubeHints
from verified_bounds.auditor.proofs.quadratic import QuadraticTubes
from verified_bounds.auditor.proofs.start_bounds import Task
from verified_bounds.auditor.proofs.terms import terms_of
from verified_bounds.auditor.proofs.tubes import TubeJob


def quadratic(named=(), operations=(), shape=None, leaves=(0,), multipliers=None):
    arrays = (
        {} if multipliers is None else {"leaves": np.int64(leaves), "multipliers": np.float32(multipliers)}
    )
    return Proof(
        "quadratic", trees(shape)[0], arrays, TubeHints(20, 1, 0, 0, named, ()), operations=operations
    )


def searched(of, sign, name_all=True):
    """The tube's own bound, and the best backup that a random search for multipliers finds."""
    nodes = of.problem.nodes
    curved = [i for i, x in enumerate(nodes) if x.op in ARITIES and nodes[x.operands[0]].op != "CONST"]
    proof = quadratic(curved if name_all else [], [(nodes[i].op, *nodes[i].operands) for i in curved])
    stated = claim(proof, sign=sign, hints=replace(HINTS, flatten=3))
    tubes, rng = QuadraticTubes(Task(of, stated, 0, math.inf, None, None)), np.random.default_rng(1)
    job = TubeJob(0, *(np.repeat(end[:, None], 300, axis=1) for end in (of.start.low, of.start.high)), 1, 0)
    shape = (300, of.horizon, tubes.symbols + len(tubes.facts.equation))
    tried, best = rng.normal(0.1, 1, shape) * rng.random((300, 1, 1)), -math.inf
    for _ in range(20):
        own, backups = tubes.bounds(job, tried)
        best, elite = max(best, backups.max()), tried[np.argsort(backups, kind="stable")[-30:]]
        a, b, c = (rng.choice(elite, 300) for _ in range(3))
        tried = a + 0.7 * (b - c)
    return own[0], float(best)


@pytest.mark.parametrize(
    ("reward", "sign", "share"),
    [
        ("x*(x + 1) - 2*x", 1, 0.95),
        ("(x + 3)/(x + 2) + 0.3*x", 1, 0.3),
        ("sqrt(x + 1.5) - 0.4*x", -1, 0.95),
        ("abs(x) - 0.25*x", 1, 0.95),
        ("max(x, -0.5) - 0.25*x", 1, 0.95),
        ("min(x, 0.25) - 0.5*x", -1, 0.95),
        ("(x < 0) + 0.5*x", 1, 0.95),
        ("le(x, 0.25) + 0.5*x", -1, 0.95),
        ("(x if x < 0 else 1 - x)", -1, 0.95),
        ("exp(x) - x", 1, 0.1),
        ("cos(x) - 0.1*x", -1, 0.1),
        ("x**4 - x", 1, 0.05),
        ("(x + 2)**0.5 - 0.3*x", -1, 0.1),
    ],
)
def test_the_best_multipliers_gain_but_never_pass_the_truth(reward, sign, share):
    """The share is how much of the tube's shortfall they must win back."""
    of = system({"x": (-1, 1)}, reward)
    points = [Fraction(i, 64) for i in range(-64, 65)] + [Fraction(-1, 10**9)]
    true = min(sign * end for x in points for end in ends(exact(of.problem, of.problem.reward, {"x": x})))
    own, best = searched(of, sign)
    assert own + share * (true - own) < best <= true
    assert searched(of, sign, name_all=False)[1] <= true


@pytest.mark.parametrize("name_all", [True, False])
@pytest.mark.parametrize("sign", [1, -1])
def test_no_run_does_worse_than_the_backup(sign, name_all):
    of = system(
        {"x": (-1, 1)}, "x*x", 3, {"x": "0.5*abs(x) - 0.25 + w"}, {"w": (-0.125, 0.125)}, discount="1/2"
    )
    starts = [{"x": Fraction(i, 4)} for i in range(-4, 5)]
    true = min(worst_return(of.problem, start, {"w": (-0.125, 0, 0.125)}, sign) for start in starts)
    assert true - 1 < searched(of, sign, name_all)[1] <= true


def cancelling(**more):
    """Every run returns 0, which a tube cannot see. The multipliers are for e, u and the square's fact."""
    of = system({"x": (-1, 1)}, "x*x*(1 - 2*step)", 2, {"x": "-x"}, **more)
    x, square = map(of.problem.nodes.parse, ("x", "x*x"))
    return of, {"named": [square], "operations": [("MUL", x, x)]}


EXACT = [[0, 0, -1], [0, 0, 1]]


def test_squares_cancel_across_steps():
    of, hints = cancelling()
    assert least(of, quadratic(**hints)) == pytest.approx(-1)
    assert -1e-12 < least(of, quadratic(**hints, multipliers=[EXACT])) <= 0
    assert least(of, quadratic(**hints, multipliers=np.full((1, 2, 3), 1e38))) == pytest.approx(-1)


def test_multipliers_belong_to_their_leaf():
    of, hints = cancelling()
    proof = quadratic(**hints, shape=grid([0]), leaves=[0, 2, 9], multipliers=[np.ones((2, 3)), EXACT, EXACT])
    assert start_bounds(of, proof).values.tolist() == pytest.approx([-0.25, 0], abs=1e-12)


@pytest.mark.parametrize("terminal", ["0.5 < x", "step < 1"])
def test_a_run_that_ends_early_earns_no_more(terminal):
    of, hints = cancelling(terminal=terminal)
    assert -2 < least(of, quadratic(**hints, multipliers=-np.array([EXACT])), sign=-1) <= -1


def test_a_run_that_may_end_gets_no_later_reward():
    of = system({"x": (0, 1)}, "1", 2, terminal="x < 0.5")
    assert least(of, quadratic(multipliers=np.zeros((1, 2, 1)))) == 1


def test_the_errors_of_a_next_state_are_paid_for():
    of = system({"x": (-1, 1)}, "x*step", 2, {"x": "x*x"})
    assert -1e-13 < least(of, quadratic(multipliers=np.zeros((1, 2, 1)))) <= 0


def test_a_fact_that_may_be_undefined_gives_no_bound():
    of, _ = cancelling()
    proof = quadratic(operations=[("SQRT", of.problem.nodes.parse("x"))], multipliers=np.zeros((1, 2, 2)))
    assert least(of, proof) == -math.inf


def test_a_choice_on_a_number_gives_no_fact():
    of = system({"x": (2, 3)}, "x + 0*1")
    names = map(of.problem.nodes.parse, ("x", "x", "0"))
    operations = [("SELECT", *names), ("POWI", 0, of.problem.nodes.parse("x")), ("ABS", None)]
    for size in (9, -9):
        assert least(of, quadratic(operations=operations, multipliers=[[[0] + [size] * 6]])) == 2


def terms(of, *parts):
    parse = of.problem.nodes.parse
    return Proof("terms", (), {}, parts=[(list(map(parse, names)), proof) for names, proof in parts])


def test_weights_that_meet_add_up():
    of = system({"x": (0, 1), "y": (0, 1)}, "-(x/4 - 3*(y*2 - x)) + x*y + 0*abs(y) + y/0")
    weights = {"x": Fraction(-13, 4), "y": 6, "x*y": 1, "abs(y)": 0, "y/0": 1}
    assert terms_of(of.problem) == {of.problem.nodes.parse(term): x for term, x in weights.items()}


@pytest.mark.parametrize(("sign", "true"), [(1, -6), (-1, -3)])
def test_each_term_counts_once(sign, true):
    of = system({"x": (0, 1), "y": (0, 1)}, "x - 2*y", 3)
    for parts in ([[], ["y"]], [["y"], ["y", "x"], ["x"]], [["1"], ["x"]], [[]]):
        assert least(of, terms(of, *((names, cells(of)) for names in parts)), sign=sign) == true


@pytest.mark.parametrize("more", [{"final_reward": "-x"}, {"combine": "max"}, {"assume": ["x < -1"]}])
def test_terms_need_a_plain_sum_and_a_run(more):
    of = system({"x": (0, 1)}, "x", 2, **more)
    assert least(of, terms(of, (["x"], cells(of)))) == -math.inf


def stored(bound="-1/1000000000", leaves=(0,), width=3, **keys):
    file = File({"x": (-1, 1)}, "x*x*(1 - 2*step)", 2, {"x": "-x"})
    proof = {"kind": "quadratic", "order": 9, "lean": 0, "named": [file.node("x*x")], "slopes": []}
    file.claim(bound, proofs=[proof | {"operations": [["MUL", file.node("x"), file.node("x")]]} | keys])
    file.arrays["claims.0.proofs.0.leaves"] = np.int64(leaves)
    file.arrays["claims.0.proofs.0.multipliers"] = np.float32([EXACT] * len(leaves))[:, :, :width]
    return file


def test_a_stored_proof_meets_true_claims_alone(tmp_path):
    assert audit(stored().write(tmp_path))["valid"]
    assert not audit(stored(f"1/{10**40}").write(tmp_path))["valid"]


@pytest.mark.parametrize(
    "change",
    [
        {"leaves": [0, 0]},
        {"leaves": [-1]},
        {"leaves": [1, -(2**63)]},
        {"width": 2},
        {"operations": [["MUL", 0]]},
        {"operations": [["ADD", 0, 0]]},
        {"slopes": [[0, -1]]},
        {"slopes": None},
        {"kind": "terms", "parts": []},
        {"kind": "terms", "parts": [{"terms": []}]},
    ],
)
def test_malformed_hints_are_unreadable(tmp_path, change):
    with pytest.raises(Unreadable):
        audit(stored(**change).write(tmp_path))
