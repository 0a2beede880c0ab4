import tomllib
from dataclasses import replace
from fractions import Fraction

import pytest
from cases.formula_cases import (
    formulas,
    load_every_key,
    load_text,
    parsed,
    points,
    shared_problems,
    small,
    value_at,
)
from hypothesis import example, given, settings
from hypothesis import strategies as st

from verified_bounds.api.stating import load
from verified_bounds.arithmetic.ops import Op
from verified_bounds.errors import InputError
from verified_bounds.model.problem import Variable
from verified_bounds.model.stored.difference import first_difference
from verified_bounds.model.stored.problem_data import problem_from_data, problem_to_data
from verified_bounds.writers.problem_files import save_problem
from verified_bounds.writers.problem_text import formula_text, problem_text


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("written")


def saved(problem, folder):
    save_problem(problem, folder / "saved.toml")
    return load(folder / "saved.toml")


@pytest.mark.parametrize(
    "text",
    [
        *(
            "x - (y - 1)",
            "-x**2",
            "(-x)**2",
            "x**-2",
            "(x**2)**3",
            "x/(2*y)",
            "x*(1/3)",
            "x // y % 3",
            "x**y",
        ),
        *("clip(x, -1, y)", "wrap(x, -pi, pi)", "wrap(x, 1, 3)", "round(x)", "ceil(x)", "sign(x)", "(-2)**x"),
        *("x > 0 and y > 0 or x != y", "(x > 0 or y > 0) and x < y", "0 <= x < 2", "not (0 <= x < 2)"),
        *("2 if x > 0 else 3 if y > 0 else 4", "[1, 0, 0, x][step]", "[1, 2][x]", "argmax([x, y, step])"),
        *("interp(x, [0, 1, 3], [0, 2, 2])", "lookup(x, [0, 1, 2], [5, 6, y])", "atan2(y, x) + 1.5e-30"),
    ],
)
def test_formulas_are_shown_as_users_write_them(text):
    assert formula_text(*parsed(text), {}) == text


def test_labels_name_the_parts_but_never_a_number():
    graph, node = parsed("0.5*max(x, y) < min(max(x, y), 3)")
    labels = {"top": parsed("max(x, y)", graph)[1], "half": graph.constant(0.5), "all": node}
    assert formula_text(graph, node, labels) == "0.5*top < min(top, 3)"


def test_shared_and_deep_formulas_stay_short_and_load_again(tmp_path):
    problem = load_text(tmp_path, small())
    graph, node = problem.graph, problem.reward
    for _ in range(100):
        node = graph.add(Op.ADD, graph.add(Op.SIN, node), graph.add(Op.COS, node))
    assert len(formula_text(graph, node, {})) < 20_000
    for _ in range(3000):
        node = graph.add(Op.NEG, node)
    problem, size = replace(problem, reward=node), len(graph.nodes)
    assert first_difference(problem, saved(problem, tmp_path)) is None
    assert len(graph.nodes) == size


@settings(max_examples=300)
@given(formulas, formulas, points)
def test_saved_formulas_keep_their_values(folder, reward, terminal, point):
    problem = load_text(folder, small(f'terminal = "{terminal}"', reward=reward, start="x = 0\ny = 0"))
    again = saved(problem, folder)
    for key in ("reward", "terminal"):
        assert value_at(again.graph, getattr(again, key), point) == value_at(
            problem.graph, getattr(problem, key), point
        )


@given(st.floats(allow_nan=False, allow_infinity=False), st.fractions())
@example(5e-324, Fraction(2**4000 + 1, 3**1500))
@example(1.7976931348623157e308, Fraction(-(10**500)))
@example(0.1, Fraction(7, 10**900))
def test_saved_numbers_are_exact(folder, double, fraction):
    problem = load_text(folder, small())
    graph, start = problem.graph, problem.graph.constant(double)
    scaled = graph.add(Op.MUL, graph.variable("x"), graph.constant(fraction))
    problem = replace(problem, states=(Variable("x", start, start),), reward=graph.add(Op.SUB, scaled, start))
    again = saved(problem, folder)
    assert again.graph.value(again.states[0].low) == double
    assert first_difference(problem, again) is None


def test_whole_problems_load_again_from_another_folder(shared, tmp_path):
    (source := tmp_path / "runs [2]").mkdir()
    (target := tmp_path / "plans").mkdir()
    for problem in (*shared_problems(shared), load_every_key(source)):
        again = saved(problem, target)
        assert first_difference(problem, again) is None
        assert again.title == problem.title


def test_a_log_without_its_files_is_saved_beside_the_problem(tmp_path):
    problem = problem_from_data(*problem_to_data(load_every_key(tmp_path)))
    (tmp_path / "log.csv").unlink()
    assert first_difference(problem, saved(problem, tmp_path)) is None


def test_saving_never_hides_an_exclusion_or_invents_a_network(shared, tmp_path):
    for name, cause in (("folsom", "lost rows"), ("pendulum_sac", "came from a certificate")):
        problem = problem_from_data(*problem_to_data(load(shared / "problems" / f"{name}.toml")))
        with pytest.raises(InputError, match=cause):
            save_problem(problem, tmp_path / "saved.toml")


def test_the_text_shows_networks_as_the_graph_calls_them(shared):
    table = tomllib.loads(problem_text(load(shared / "problems" / "pendulum_sac.toml")))
    [(name, network)] = table["networks"].items()
    assert network["inputs"] == ["cos(theta)", "sin(theta)", "omega"]
    assert f"{name}[0]" in table["policy"]["torque"]
    assert table["next"]["theta"] == "wrap(theta + 0.05*next.omega, -pi, pi)"


def test_a_label_cannot_pass_for_a_variable(tmp_path):
    problem = load_text(tmp_path, small(reward="2*sin(x)"))
    sine = problem.graph.add(Op.SIN, problem.graph.variable("x"))
    for name in ("x", "pi", "step", "1 + 1"):
        assert 'reward = "2*sin(x)"' in problem_text(replace(problem, labels={name: sine}))
