"""A table costs what is read of it."""

from fractions import Fraction

import pytest

import verified_bounds as vb
from verified_bounds.model.evaluation.exact import Point, Undefined

ROWS = 70_000


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    (folder / "t.csv").write_text("at,price\n" + "".join(f"{2 * k},{k}.5\n" for k in range(ROWS)))
    (folder / "log.csv").write_text("x\n" + "0\n" * 300)
    return folder


def load(folder, reward, more=""):
    (folder / "p.toml").write_text(
        f'horizon = 3\nreward = "{reward}"\nstart.x = 0\nnext.x = "x"\nparameter.day = [100, 102]\n'
        f'tables.t.file = "t.csv"\n{more}'
    )
    return vb.load(folder / "p.toml")


def value(problem, node, **inputs):
    return Point(problem.graph, {"x": 7, "day": 102, "step": 2} | inputs).enclose(node)[0]


@pytest.mark.parametrize(
    ("reward", "expected"),
    [
        ("t.price[step]", 2.5),
        ("t.price[69999]", 69999.5),
        ("t.price[24*day + step]", 2450.5),
        ("t.price[clip(x, 0, 167)]", 7.5),
        ("(t.at if x < 0 else t.price)[step]", 2.5),
        ("[t.at, t.price][0*x][step]", 4),
        ("interp(1001 + step, t.at, t.price)", 502),
        ("interp(1e6 + step, t.at, t.price)", 69999.5),
        ("lookup(1001 + step, t.at, t.price)", 501.5),
        ("max(t.price) - min(t.price) + argmax(t.at)", 2 * 69999),
        ("sum(t.price)", ROWS**2 / 2),
    ],
)
def test_only_the_rows_in_reach_enter_the_graph(folder, reward, expected):
    problem = load(folder, reward)
    assert value(problem, problem.reward) == Fraction(expected)
    assert len(problem.graph.nodes) < 2000


@pytest.mark.parametrize("reward", ["t.price[step]", "interp(step, t.at, t.price)"])
def test_a_row_out_of_reach_has_no_value_rather_than_a_wrong_one(folder, reward):
    problem = load(folder, reward)
    with pytest.raises(Undefined):
        value(problem, problem.reward, step=5000)


@pytest.mark.parametrize("reward", ["t.price[x]", "interp(x, t.at, t.price)", "lookup(x, t.at, t.price)"])
def test_a_lookup_across_the_whole_table_is_refused(folder, reward):
    with pytest.raises(vb.InputError, match=r"reward: it may reach 70,000 items"):
        load(folder, reward)


def test_a_formula_over_the_log_reaches_past_the_horizon(folder):
    more = 'define.p = "t.price[step % 500]"\ndata = { files = "log.csv", columns.x = "x" }\n'
    problem = load(folder, "x", more + '[[noise]]\nname = "w"\nalpha = 0.9\naround.x = "p"')
    assert value(problem, problem.noises[0].around["x"], step=298) == 298.5


def test_a_saved_problem_keeps_the_rows_in_reach(folder):
    load(folder, "t.price[24*day + step]").save(folder / "saved.toml")
    problem = vb.load(folder / "saved.toml")
    assert value(problem, problem.reward) == 2450.5


def test_a_function_is_told_to_read_a_huge_column_through_a_formula(folder):
    keys = {"horizon": 3, "start": {"x": 0}, "next": {"x": "x"}, "tables": {"t": folder / "t.csv"}}
    with pytest.raises(vb.InputError, match="pick its item in a formula"):
        vb.Problem(reward=lambda t, step: t.price[step], **keys)
    problem = vb.Problem(reward=lambda price: -price, define={"price": "t.price[step]"}, **keys)
    assert value(problem, problem.reward) == -2.5
