import functools
import itertools
import os
import re
import signal
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from cases.logged_problems import problem_of
from cases.random_problems import cases
from hypothesis import assume, given, settings
from oracles.brute_force import BruteForce

import verified_bounds as vb
from verified_bounds.model.stored.difference import first_difference
from verified_bounds.proof.watch import Halted

STOCK = """
horizon = {horizon}
discount = 0.99
integer = ["stock", "demand"]
reward = "5*sold - 2*order - (3 if order > 0 else 0) - 0.1*next.stock - 4*(demand - sold)"
start.stock = [0, 12]
disturbance.demand = [2, 7]
define.sold = "min(demand, stock + order)"
next.stock = "stock + order - sold"
choices.order = {orders}
"""
WALK = """
horizon = 4
reward = "-abs(next.x - 1)"
start.x = 0
choices.u = [-0.5, 0, 0.5]
"""


def stock_step(stock, order, demand):
    sold = min(demand, stock + order)
    left = stock + order - sold
    return 5 * sold - 2 * order - 3 * (order > 0) - Fraction(left, 10) - 4 * (demand - sold), left


def stock_optimum(horizon, options, nature):
    """By exact dynamic programming. `options(step)` lists the orders."""

    @functools.cache
    def value(step, stock):
        if step == horizon:
            return 0
        outcomes = ([stock_step(stock, order, demand) for demand in range(2, 8)] for order in options(step))
        return max(
            nature(paid + Fraction(99, 100) * value(step + 1, left) for paid, left in o) for o in outcomes
        )

    return nature(value(0, stock) for stock in range(13))


def planned(text, folder, **options):
    """Plans from a file into another folder, and checks the certificate against the new file."""
    source, target = folder / "problem.toml", folder / "plans" / "new.toml"
    source.write_text(text)
    target.parent.mkdir(exist_ok=True)
    result = vb.plan(vb.load(source), target, source=source, **options)
    result.save(folder / "new.vbc")
    checked = vb.check(folder / "new.vbc", vb.load(target))
    assert (checked.lower, checked.upper) == (result.lower, result.upper)
    assert checked.valid or checked.reason == "it claims no finite bound"
    return result


def rounds(count):
    """A `progress` that ends the search after so many rounds, however fast the machine is."""
    done = itertools.count(1)

    def progress(seconds, bounds):
        if "best plan" in bounds and next(done) == count:
            raise Halted("time")

    return progress


def actions(run, name="u"):
    return [step[name] for step in run["actions"]]


def test_feedback_equals_exact_max_min_dynamic_programming(tmp_path):
    result = planned(STOCK.format(horizon=6, orders=list(range(13))), tmp_path, feedback=True)
    exact = stock_optimum(6, lambda _: range(13), min)
    assert result.search_stopped == "optimal"
    assert exact - 1e-7 < result.lower <= exact


def test_optimistic_feedback_equals_exact_max_max_dynamic_programming(tmp_path):
    result = planned(STOCK.format(horizon=5, orders=[0, 3, 9]), tmp_path, feedback=True, optimistic=True)
    exact = stock_optimum(5, lambda _: (0, 3, 9), max)
    assert exact <= result.upper < exact + 1e-7


@pytest.mark.parametrize(("optimistic", "nature"), [(False, min), (True, max)])
def test_a_sequence_is_the_best_of_all_sequences(tmp_path, optimistic, nature):
    result = planned(STOCK.format(horizon=3, orders=[0, 3, 9]), tmp_path, optimistic=optimistic)
    exact = max(
        stock_optimum(3, lambda step, orders=orders: [orders[step]], nature)
        for orders in itertools.product((0, 3, 9), repeat=3)
    )
    assert (result.upper if optimistic else result.lower) == pytest.approx(float(exact), abs=1e-7)
    assert result.problem.graph.reads(result.problem.policy["order"]) <= {"step"}


@settings(max_examples=12)
@given(cases(finite=True))
def test_no_policy_beats_an_optimal_table(case):
    assume(not case.table.get("parameter"))
    given_policy = case.table["policy"]["u"]
    reads = [name for name in case.table.get("disturbance", {}) if re.search(rf"\b{name}\b", given_policy)]
    assume(not reads)
    case.table |= {"policy": {"u": f"clip({given_policy}, -1, 1)"}, "choices": {"u": [-1, 0, 1]}}
    result = vb.plan(case.load(), feedback=True, progress=rounds(4))
    assume(result.search_stopped == "optimal")
    assert result.lower >= BruteForce(case).least() - 1e-6


def test_the_beam_gives_up_early_rewards_for_a_far_prize():
    text = """
    horizon = 16
    reward = "100 if x > 11.5 and y > 1.5 else -0.1*x - 0.1*y"
    start = { x = 0, y = 0 }
    choices = { u = [-1, 0, 1], v = [-1, 0, 1] }
    next = { x = "max(x + u, 0)", y = "max(y + v, 0)" }
    """
    assert vb.plan(problem_of(text)).lower == pytest.approx(400 - 6.6 - 0.1)


def test_a_cautious_plan_avoids_the_gamble_that_an_optimist_takes():
    problem = problem_of("""
    horizon = 3
    reward = "next.x"
    start.x = 0
    choices.u = [0, 1]
    expert = [
        { name = "safe", when = "u == 0", next.x = [0.5, 0.75] },
        { name = "risky", when = "u == 1", next.x = [-1, 2] },
    ]
    """)
    cautious, optimistic = vb.plan(problem), vb.plan(problem, optimistic=True)
    assert (actions(cautious.worst), cautious.lower) == ([0, 0, 0], pytest.approx(1.5))
    assert (actions(optimistic.best), optimistic.upper) == ([1, 1, 1], pytest.approx(6))


def test_feedback_answers_noise_that_a_sequence_cannot(tmp_path):
    text = """
    horizon = 6
    reward = "-abs(x)"
    start.x = [-0.5, 0.5]
    disturbance.w = [-0.5, 0.5]
    choices.u = [-0.5, 0, 0.5]
    next.x = "x + u + w"
    """
    assert planned(text, tmp_path, progress=rounds(2)).lower == pytest.approx(-10.5, rel=0.01)
    # The best table, with edges at ±0.25, keeps |x| within 0.75.
    assert planned(text, tmp_path, feedback=True, progress=rounds(4)).lower > -4.6


def test_a_table_holds_an_unstable_system_that_runs_away_under_any_sequence():
    text = """
    horizon = 40
    reward = "-x**2"
    start.x = [-0.5, 0.5]
    disturbance.w = [-0.05, 0.05]
    choices.u = [-1, -0.5, -0.2, 0, 0.2, 0.5, 1]
    next.x = "2*x + u + w"
    """
    assert vb.plan(problem_of(text), feedback=True, gap=0.5, progress=rounds(3)).lower > -10


def write_walk_log(folder, moves):
    rows = [f"{x / 4},{u},{x / 4 + u}" for x in range(-8, 9) for u in moves]
    (folder / "log.csv").write_text("\n".join(["x,u,next", *rows]))
    return '[data]\nfiles = ["log.csv"]\ncolumns = { x = "x", u = "u", next.x = "next" }\n'


@pytest.mark.parametrize("feedback", [False, True])
@pytest.mark.parametrize("discrete", ["false", "true"])
def test_it_plans_from_a_lipschitz_log_and_the_path_still_holds(tmp_path, discrete, feedback):
    log = write_walk_log(tmp_path, [-0.5, 0, 0.5])
    rule = f'[lipschitz]\ntransition = 1\nnorm = "l2"\ndiscrete_actions = {discrete}\n'
    result = planned(WALK + log + rule, tmp_path, feedback=feedback, progress=rounds(2))
    assert actions(result.worst) == [0.5, 0.5, 0, 0]
    assert result.lower == pytest.approx(-0.5, abs=0.01)


def test_the_log_alone_names_discrete_actions_and_their_decimals_match(tmp_path):
    (tmp_path / "log.csv").write_text("x,u,next\n0,0.1,0.1\n0,0.3,0.3\n0,-0.7,-0.7\n")
    text = WALK.replace("choices.u = [-0.5, 0, 0.5]", "") + (
        'data = { files = ["log.csv"], columns = { x = "x", u = "u", next.x = "next" } }\n'
        'lipschitz = { transition = 0, norm = "l2", around.x = "x", discrete_actions = true }\n'
    )
    result = planned(text, tmp_path)
    assert actions(result.worst) == pytest.approx([0.3, 0.3, 0.3, 0.1])
    assert result.lower == pytest.approx(-1.2)


def test_a_choice_that_was_never_logged_is_avoided(tmp_path):
    log = write_walk_log(tmp_path, [-0.5, 0])
    rule = '[lipschitz]\ntransition = 1\nnorm = "l2"\ndiscrete_actions = true\n'
    assert actions(planned(WALK + log + rule, tmp_path).worst) == [0, 0, 0, 0]


def test_learned_noise_steers_the_plan_and_keeps_its_probability():
    random = np.random.default_rng(0)
    u = np.tile([0.0, 1.0], 200)
    log = {
        "x": np.zeros(400),
        "u": u,
        "next_x": np.where(u, random.uniform(-3, 9, 400), random.uniform(1, 2, 400)),
    }
    text = """
    horizon = 3
    reward = "next.x"
    start.x = 0
    choices.u = [0, 1]
    noise = [{ name = "gain", by = "u", around.x = "x", alpha = 0.9 }]
    """
    result = vb.plan(problem_of(text, log))
    assert actions(result.worst) == [0, 0, 0]
    assert 6 <= result.lower < 6.5
    assert (result.probability, result.confidence) == (pytest.approx(0.9**3), pytest.approx(0.99))


@pytest.mark.parametrize("feedback", [False, True])
@pytest.mark.parametrize(("combine", "best"), [("min", -1), ("max", 3)])
def test_least_and_greatest_returns(combine, best, feedback):
    text = f"""
    horizon = 3
    return = "{combine}"
    integer = ["x"]
    reward = "[0, -1, -5, 3, 0, 0, 0][x]"
    final_reward = "0 if x >= 4 else -9"
    start.x = 0
    choices.u = [0, 1, 2]
    next.x = "x + u"
    """
    assert vb.plan(problem_of(text), feedback=feedback).lower == best


def test_a_table_never_reads_a_parameter():
    text = """
    horizon = 3
    integer = ["x", "bias"]
    reward = "-abs(next.x)"
    start.x = [-2, 2]
    parameter.bias = { values = [-1, 1] }
    choices.u = [-2, -1, 0, 1, 2]
    next.x = "x + u + bias"
    """
    result = vb.plan(problem_of(text), feedback=True, progress=rounds(3))
    assert result.problem.graph.reads(result.problem.policy["u"]) - {"step"} == {"x"}
    assert result.lower == -3


@pytest.mark.parametrize("optimistic", [False, True])
def test_it_steers_clear_of_an_undefined_formula(optimistic):
    text = """
    horizon = 4
    reward = "sqrt(next.tank) + 3*u"
    start.tank = [2.25, 3]
    choices.u = [0, 1]
    next.tank = "tank - u"
    """
    result = vb.plan(problem_of(text), optimistic=optimistic)
    assert actions(result.worst) == [0, 0, 1, 1]


def test_starts_that_assume_excludes_do_not_count():
    text = WALK.replace("start.x = 0", 'start.x = [-9, 2]\nassume = "x >= 1.9"') + 'next.x = "x + u"'
    assert actions(vb.plan(problem_of(text)).worst) == [-0.5, -0.5, 0, 0]


def test_the_old_policy_is_ignored_except_where_there_are_no_choices(tmp_path):
    text = WALK + 'policy = { u = -7, brake = "u/2" }\nnext.x = "x + u - brake"'
    result = planned(text, tmp_path)
    assert result.worst["actions"] == [{"u": 0.5, "brake": 0.25}] * 4
    assert any("`brake` has no [choices]" in note for note in result.notes)


def test_a_plan_can_be_planned_again_and_irrational_choices_stay_exact(tmp_path):
    text = STOCK.format(horizon=3, orders=[0, 9]) + 'choices.tip = ["pi/4", "-1/3"]'
    first = planned(text.replace('reward = "', 'reward = "tip + '), tmp_path, feedback=True)
    assert "pi/4" in Path(first.file).read_text().replace(" ", "").partition("[policy]")[2]
    assert planned(Path(first.file).read_text(), tmp_path, feedback=True).lower == first.lower


def test_a_problem_from_no_file_is_written_too(tmp_path):
    problem = problem_of(STOCK.format(horizon=4, orders=[0, 3, 9]))
    unsaved, saved = (vb.plan(problem, output, feedback=True) for output in (None, tmp_path / "new.toml"))
    assert (unsaved.file, unsaved.lower) == (None, saved.lower)
    assert first_difference(saved.problem, vb.load(tmp_path / "new.toml")) is None
    assert problem.policy == {}


def test_ctrl_c_keeps_the_best_plan_so_far(tmp_path):
    seen = []

    def interrupt_once(seconds, bounds):
        seen.append(bounds)
        if len(seen) == 2:
            os.kill(os.getpid(), signal.SIGINT)

    result = planned(STOCK.format(horizon=12, orders=list(range(13))), tmp_path, progress=interrupt_once)
    assert result.search_stopped == "interrupted"
    assert result.lower >= seen[1]["best plan"] - 1e-6


def test_with_no_time_at_all_a_valid_file_is_still_written(tmp_path):
    result = planned(STOCK.format(horizon=500, orders=[0, 5]), tmp_path, feedback=True, time_limit=1e-4)
    assert result.search_stopped == "time"
    assert list(vb.load(result.file).policy) == ["order"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('horizon = 2\nreward = "x"\nstart.x = 0\nnext.x = "x"', "has no actions"),
        ('horizon = 2\nreward = "u"\nstart.x = 0\nnext.x = "x"\npolicy.u = 1', r"add a \[choices\] table"),
        (WALK + 'next.x = "sqrt(u - 1)"', "every plan that was tried fails: sqrt is undefined"),
        (WALK + 'next.x = "x"\n' + "".join(f"choices.a{i} = [0, 1]\n" for i in range(17)), "past the limit"),
    ],
)
def test_what_cannot_be_planned_is_refused(tmp_path, text, words):
    with pytest.raises(vb.InputError, match=words):
        vb.plan(problem_of(text), tmp_path / "new.toml")
    assert not (tmp_path / "new.toml").exists()


def test_choices_that_the_log_never_took_are_refused():
    log = {"x": [0.0], "u": [2.0], "v": [0.0], "next_x": [1.0]}
    with pytest.raises(vb.InputError, match="no logged row takes an action"):
        vb.plan(
            problem_of(WALK + 'lipschitz = { transition = 1, norm = "l2", discrete_actions = true }', log)
        )


def test_bad_arguments_are_refused():
    problem = problem_of(WALK + 'next.x = "x"')
    for argument, options, words in [
        ("walk.toml", {}, "vb.load"),
        (problem, {"time_limit": 0}, "--time-limit"),
        (problem, {"gap": -1}, "--gap"),
    ]:
        with pytest.raises(vb.InputError, match=words):
            vb.plan(argument, **options)


def test_the_puddle_is_crossed_from_its_log_alone(shared):
    problem = replace(vb.load(shared / "problems" / "puddle.toml"), policy={})
    assert -9.5 <= vb.plan(problem, progress=rounds(1)).lower <= -8.5076
