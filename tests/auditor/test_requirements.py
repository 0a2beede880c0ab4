"""Requirements: the monitor against a plain one, its floors along flows, and the rules for the problem."""

import random
from fractions import Fraction

import pytest
from auditor.kit import steps
from auditor.kit.files import File
from auditor.kit.monitors import lookahead, margin, random_requirement, text

from verified_bounds.auditor import Unreadable, audit
from verified_bounds.auditor.certificate.exact import apply
from verified_bounds.auditor.certificate.read import read
from verified_bounds.auditor.formulas.graph import fold
from verified_bounds.auditor.learning.knowledge import Knowledge
from verified_bounds.auditor.step.system import System


def required(requirement, horizon=4, following=None, start=0, **keys):
    return File(
        {"x": (start, start)}, f"margin({requirement})", horizon, following, **{"combine": "min"} | keys
    )


def flowing(requirement, horizon=2, rate="1", following="integrated.x"):
    file = required(requirement, horizon, {"x": following}, period="1")
    file.problem["rates"] = file.ranges({"x": rate})
    return file


def system_of(file, folder):
    certificate = read(file.write(folder))
    return System(certificate.problem, Knowledge(certificate.problem).scope(certificate.claims[0]))


def exact_return(system):
    """The system's own formulas, in rationals, from its one start."""
    graph, values = system.graph, {}

    def value(node):
        def combine(node, x):
            op, _, payload = graph.nodes[node]
            if op == "SELECT":
                return x[1] if x[0] else x[2]
            return payload if op == "CONST" else Fraction(k) if op == "STEP" else apply(op, *x)

        return fold(system.resolve(node), graph.operands, combine, values)

    states = [Fraction(x) for x in system.start.low]
    for k in range(system.horizon):
        values = dict(zip(system.variables, states, strict=True))
        _, ends, reward, *states = map(value, system.stated)
        if ends or k == system.horizon - 1:
            return reward


def test_the_monitor_gives_the_margin_exactly(tmp_path):
    rng, tested = random.Random(0), 0
    while tested < 100:
        formula, start, stop = random_requirement(rng, 3), rng.randrange(7), rng.randrange(14)
        horizon = max(1, lookahead(formula) + rng.randrange(4))
        file = required(text(formula), horizon, {"x": "(3*x + u + step) % 7"}, start, actions=["u", "v"])
        policy = [["u", file.node("(x + 2) % 5")], ["v", file.node("(u + step) % 5")]]
        file.problem |= {"policy": policy, "terminal": file.node(f"x == {stop}")}
        run, x = [], start
        while len(run) < horizon and not (run and run[-1]["x"] == stop):
            run.append({"x": x, "u": (x + 2) % 5, "v": (x + 2 + len(run)) % 5, "step": len(run)})
            x = (3 * x + run[-1]["u"] + run[-1]["step"]) % 7
        run.append(run[-1] | {"x": x, "u": (x + 2) % 5, "step": len(run)})
        assert exact_return(system_of(file, tmp_path)) == margin(formula, run, horizon), text(formula)
        tested += 1


@pytest.mark.parametrize(
    ("requirement", "truth", "loss"),
    [
        ("always(0.25 <= abs(x - 1.3), 0)", -0.25, 0.01),
        ("always(x <= 1, 0.2, 1.3)", -0.3, 0.01),
        ("eventually(x <= 1, 1.3, 2)", -0.3, 0.01),
        ("always(eventually(1 <= x, 0.25, 0.5), 0.25, 1)", -0.25, 0.08),
        ("eventually(always(x <= 1, 0, 0.5), 0.25, 1)", 0.25, 0.08),
        ("until(x <= 1.03, 1 <= x, 0, 2)", 0.015, 0.08),
        ("not until(x <= 1, always(0.5 <= x, 0), 0.5, 1)", -0.25, 0.08),
        ("always(until(x <= 2, 1 <= x, 0.5, 1), 0, 0.5)", 0, 0.08),
    ],
)
def test_the_margin_along_a_flow_is_enclosed(tmp_path, requirement, truth, loss):
    system = system_of(flowing(requirement), tmp_path)
    low, high = (sign * steps.least(system, steps.tubes(), sign=sign) for sign in (1, -1))
    assert truth - loss <= low <= truth <= high <= truth + loss


def test_a_guard_counts_only_before_the_body(tmp_path):
    """Both jump at time 1/2, where the body holds, and the guard no longer has to."""
    jump = "floor(2*time(step, 1))"
    system = system_of(flowing(f"until({jump} <= 0.5, 0.5 <= {jump}, 0, 1)", 1), tmp_path)
    assert -steps.least(system, steps.tubes(), sign=-1) >= 0.5


def test_a_flow_counts_just_before_a_jump(tmp_path):
    file = flowing("always(x <= 0.75, 0)", 1, following="integrated.x - 1")
    assert not audit(file.claim("0").write(tmp_path))["valid"]
    file.claims[0]["bound"] = "-13/50"
    result = audit(file.write(tmp_path))
    assert result["valid"]
    assert 'requirement = "always(x <= 0.75, 0)"' in result["problem"]
    assert '[rate]\nx = "1"' in result["problem"]


@pytest.mark.parametrize(
    ("requirement", "keys", "cause"),
    [
        ("always(x < 1, 0, 5)", {}, "steps ahead"),
        ("always(eventually(x < 1, 3), 2)", {}, "steps ahead"),
        ("always(x < 1, 2, 1)", {}, "must rise"),
        ("always(x < 1, -1, 1)", {}, "must rise"),
        ("always(x < 1, 0, x)", {}, "constant"),
        ("always(x < 1, 0, 1)", {"period": "2"}, "whole steps"),
        ("always(x, 0)", {}, "condition"),
        ("always(next.x < 1, 0)", {}, "no outcome"),
        ("always(x < 1, 0) < 1", {}, "cannot read a requirement"),
        ("always(x < 1, 0)", {"combine": "sum"}, "`min`"),
        ("always(x < 1, 0)", {"discount": "1/2"}, "`min`"),
        ("always(" * 6 + "x < 1" + ", 0)" * 6, {}, "too many"),
        ("x < 1", {"varying": ["x"]}, "needs rates"),
        ("x < 1", {"period": "0"}, "period"),
        ("x < 1", {"rates": [["x", [0, 0]]]}, "need a `period`"),
        ("x < 1", {"rates": [["x", [0, 0]]], "period": "1"}, "no effect"),
    ],
)
def test_a_problem_that_breaks_a_rule_is_refused(tmp_path, requirement, keys, cause):
    with pytest.raises(Unreadable, match=cause):
        read(required(requirement, **keys).write(tmp_path))


def test_the_last_transition_counts_for_the_probability(tmp_path):
    file = required("always(x <= 1, 0)", 1, {"x": (0, 2)})
    file.expert({"x": (0, 1)}, alpha="1/2")
    assert audit(file.claim("0", excursions=0).write(tmp_path))["probability"] == 0.5


@pytest.mark.parametrize(("name", "alpha"), [("x", "3/4"), ("integrated.x", "1/2")])
def test_sources_that_a_flow_tells_apart_may_both_apply(tmp_path, name, alpha):
    file = flowing("always(x <= 9, 0)", rate=(0, 1))
    for when in f"{name} < 0.5", f"0.5 <= {name}":
        file.expert({"x": (0, 1)}, when=when, alpha="3/4")
    assert Knowledge(read(file.write(tmp_path)).problem).alpha == Fraction(alpha)


def test_a_noise_may_be_around_a_flow_and_lipschitz_knowledge_may_not(tmp_path):
    file = flowing("always(x <= 9, 0)")
    file.log({"x": [0, 1], "next.x": [1, 2]})
    file.noise({"x": "integrated.x"})
    read(file.claim("0").write(tmp_path))
    file.problem["lipschitz"] = {
        "around": [["x", file.node("integrated.x")]],
        "transition": "1",
        "norm": "l2",
        "discrete_actions": False,
        "reward": None,
        "policy": None,
        "noise": [["x", "0"]],
        "scale": [["x", "1"]],
    }
    with pytest.raises(Unreadable, match="`lipschitz` cannot read"):
        read(file.write(tmp_path))


def test_only_the_requirement_speaks_of_a_whole_run(tmp_path):
    file = required("always(x < 1, 0)")
    file.problem["terminal"] = file.node("always(x < 1, 0)")
    with pytest.raises(Unreadable, match="whole run"):
        read(file.write(tmp_path))
