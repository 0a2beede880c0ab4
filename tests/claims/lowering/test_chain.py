import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from cases.logged_problems import problem_of
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles.system_runs import Trouble, evaluator, returns

from verified_bounds.claims.scope import Runs
from verified_bounds.errors import InputError
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.stored.problem_data import problem_from_data, problem_to_data
from verified_bounds.proof.cells.shared import SharedHints
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.partition import Partition
from verified_bounds.proof.tubes.products import Products
from verified_bounds.proof.tubes.propagation import plain_tube


def system_of(text, excursions=None):
    return Runs("lower", excursions).system(Knowledge(problem_of(text)))


def brute_force(case, excursions):
    """Every return of the problem in the test below, from its meaning alone."""
    combine = {"sum": sum, "min": min, "max": max}[case["return"]]
    discount = Fraction(case["discount"])

    def runs(step, x, gain, budget, paid):
        for push in (-1, 1):
            u = gain * (x < 1)
            low, high = x + u - Fraction(5, 2), x + u + 2
            if x >= case["edge"]:
                high = min(high, x + u + Fraction(1, 2))
            for after in range(math.ceil(low), math.floor(high) + 1):
                left = budget - (abs(after - x - u) > 1)
                if left < 0:
                    continue
                rewards = [*paid, discount**step * (after * push - abs(x))]
                if step == case["horizon"] - 1 or x <= case["stop"]:
                    final = [discount ** (step + 1) * (after + step + 1)] if case["final"] else []
                    yield combine(rewards + final)
                else:
                    yield from runs(step + 1, after, gain, left, rewards)

    starts = [(x, gain) for x in (-2, 0, 3) for gain in (1, 2) if x + gain != 2]
    budget = math.inf if excursions is None else excursions
    return {total for x, gain in starts for total in runs(0, x, gain, budget, [])}


CASES = st.fixed_dictionaries(
    {
        "horizon": st.integers(1, 3),
        "return": st.sampled_from(["sum", "min", "max"]),
        "discount": st.sampled_from(["1", "0.5"]),
        "final": st.booleans(),
        "edge": st.integers(-2, 3),
        "stop": st.integers(-4, 0),
    }
)


@settings(max_examples=30)
@given(CASES, st.sampled_from([None, 0, 1, 2]))
def test_returns_are_exactly_those_of_brute_force(case, excursions):
    text = f"""
        horizon = {case["horizon"]}
        return = "{case["return"]}"
        discount = {case["discount"]}
        integer = ["x", "gain"]
        reward = "next.x*push - abs(x)"
        terminal = "x <= {case["stop"]}"
        {'final_reward = "x + step"' * case["final"]}
        assume = "x + gain != 2"
        start.x = {{ values = [3, -2, 0] }}
        parameter.gain = [1, 2]
        disturbance.push = {{ values = [-1, 1] }}
        policy = {{ u = "gain * low", low = "x < 1" }}
        [[expert]]
        name = "edge"
        when = "x >= {case["edge"]}"
        next.x = [-99, "x + u + 0.5"]
        [[expert]]
        name = "always"
        next.x = ["x + u - 2.5", "x + u + 2"]
        [[expert]]
        name = "usually"
        alpha = 0.9
        next.x = ["x + u - 1", "x + u + 1"]
    """
    assert returns(system_of(text, excursions), pieces=4) == brute_force(case, excursions)


TWO_STEPS = 'horizon = 2\nreward = "x"\nstart.x = 0\n'


def expert(name, ends, when="1"):
    return f'[[expert]]\nname = "{name}"\nwhen = "{when}"\nnext.x = {ends}\n'


def test_an_equation_alone_is_just_its_formula():
    system = system_of(TWO_STEPS + 'next.x = "x + 1"')
    assert (system.disturbances, system.limits, system.genuine) == ((), {}, None)
    assert returns(system) == {1}


def test_a_range_may_read_another_next_state():
    text = 'horizon = 2\nreward = "y"\nstart = { y = 0, x = 0 }\n'
    text += 'next.y = ["next.x", "2*next.x"]\nnext.x = [1, 3]'
    assert returns(system_of(text)) == {1, 2, 3, 6}


def test_a_range_need_only_be_defined_where_it_applies():
    assert returns(system_of(TWO_STEPS + "next.x = [0, 1]\n" + expert("e", '["1/x", 9]', "x > 0"))) == {0, 1}


@pytest.mark.parametrize(
    "equation", ['next.x = "x + 1"', "next.x = [0, 1]", 'next.x = "-2*w + 1"\ndisturbance.w = [0, 1]']
)
def test_conflicting_sources_can_be_named(equation):
    system = system_of(
        TWO_STEPS + equation + "\n" + expert("far", "[5, 6]") + expert("idle", "[-9, -8]", "x > 3")
    )
    with pytest.raises(Trouble) as breakdown:
        returns(system)
    node, value = breakdown.value.args
    applying = [found for found in system.limits[node].ranges if value(found.when)]
    assert system.limits[node].state == "x"
    assert max(applying, key=lambda found: value(found.low)).source == 'the expert "far"'
    assert min(applying, key=lambda found: value(found.high)).source == "[next]"


def test_a_state_that_nothing_bounds_can_be_named():
    system = system_of(TWO_STEPS + expert("elsewhere", "[0, 1]", "x > 3"))
    with pytest.raises(Trouble) as breakdown:
        returns(system)
    node, value = breakdown.value.args
    assert not any(value(found.when) for found in system.limits[node].ranges)


@pytest.mark.parametrize("formula", ["x + w", "w**3/9", "w*abs(w)/3"])
def test_an_expert_narrows_an_equations_disturbance_without_contradiction(formula):
    system = system_of(f'{TWO_STEPS}disturbance.w = [-3, 3]\nnext.x = "{formula}"\n' + expert("e", "[-1, 2]"))
    assert (min(returns(system, 6)), max(returns(system, 6))) == (-1, 2)


def test_runs_that_were_clipped_are_told_apart():
    system = system_of(TWO_STEPS + "next.x = [-1, 3]\n" + expert("set", "{ values = [-5, 0, 2] }"))
    assert returns(system) == {-1, 0, 2}
    assert returns(system, genuine=True) == {0, 2}


def test_shown_gives_the_users_own_values():
    system = system_of(
        'horizon = 2\nreturn = "min"\nreward = "x + u"\nstart.x = { values = [4, 7] }\n'
        'parameter.m = { values = [2, 5] }\npolicy.u = "m*x"\nnext.x = "x"'
    )
    value = evaluator(system.graph, {state.name: 1 for state in system.states} | {"step": 0})
    shown = {name: value(node) for group in system.shown.values() for name, node in group.items()}
    assert shown == {"x": 7, "m": 5, "u": 35, "reward": 42}
    assert not any(state.name.isidentifier() for state in system.states if state.name != "x")


def test_the_system_does_not_depend_on_how_the_problem_was_numbered():
    problem = problem_of(
        TWO_STEPS + 'define.a = "sin(x)"\npolicy.u = "x/2"\n' + expert("e", '["u - 1", "a + 2"]')
    )
    first, second = (
        Runs("lower", 0).system(Knowledge(p)) for p in (problem, problem_from_data(*problem_to_data(problem)))
    )
    assert first.graph.nodes == second.graph.nodes


def test_a_long_formula_needs_no_recursion():
    system = system_of(TWO_STEPS + f'next.x = "{" + ".join(["x"] * 3000)}"')
    assert len(system.graph.nodes) > 2900


def test_an_action_without_a_formula_is_refused_only_when_a_system_is_wanted():
    knowledge = Knowledge(problem_of(TWO_STEPS + 'choices.u = [0, 1]\nnext.x = "u"'))
    with pytest.raises(InputError, match="`u`"):
        Runs("lower", None).system(knowledge)


@pytest.mark.parametrize("whole", [False, True])
def test_a_likely_range_that_moves_rules_out_no_disturbance_at_the_last_step(whole):
    """That transition is not counted, and w = 10 may well come up with probability 0.1."""
    problem = problem_of(
        f'horizon = 1\nreward = "-100 if w > 9 else 0"\ninteger = {["x", "w"] * whole}\n'
        'start.x = 0\ndisturbance.w = [0, 10]\nnext.x = "w"\n'
        '[[expert]]\nname = "e"\nalpha = 0.9\nnext.x = ["3*w - 10", "3*w + 10"]'
    )
    objective, after = Objective.of(Runs("lower", 0), Knowledge(problem)), ("next", "x")
    for hints in (
        SharedHints(np.array([[-10.0], [20.0]]), Partition.whole(), np.array([[4]], np.uint8)),
        replace(plain_tube(5, 4), products=Products(((after, after),), np.zeros((1, 1, 4), np.float32))),
    ):
        assert -101 < hints.prove(objective).bound <= -100


def test_nor_does_a_likely_range_through_another_states_sure_one():
    problem = problem_of(
        'horizon = 1\nreward = "-w"\nstart = { x = 0, y = 0 }\ndisturbance.w = [0, 3]\npolicy.u = "w"\n'
        'next = { x = "w", y = "u" }\n[[expert]]\nname = "a"\nalpha = 0.25\nnext.x = [0, 1]\n'
        '[[expert]]\nname = "b"\nnext.y = "next.x"'
    )
    hints = SharedHints(np.array([[-9.0, -9.0], [9.0, 9.0]]), Partition.whole(), np.array([[4]], np.uint8))
    assert -3.01 < hints.prove(Objective.of(Runs("lower", 0), Knowledge(problem))).bound <= -3
