import json
import re
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import pytest
from cases.formula_cases import load_every_key, load_text, small, value_at

from verified_bounds.api.stating import load
from verified_bounds.arithmetic.ops import Op
from verified_bounds.errors import InputError
from verified_bounds.model.language.vocabulary import FUNCTIONS
from verified_bounds.model.rules.validation import require_policy, validate
from verified_bounds.readers.section import TOP_KEYS


def test_every_key_is_read(tmp_path):
    problem = load_every_key(tmp_path)
    graph = problem.graph
    assert (problem.horizon, problem.discount, problem.combine) == (12, Fraction(19, 20), "min")
    assert problem.confidence == Fraction(9, 10)
    level, count = problem.states
    assert graph.value(level.low) == Fraction(1, 3)
    assert count.whole
    assert [graph.value(node) for node in (count.low, *count.values, count.high)] == [0, 0, 2, 4, 4]
    assert problem.actions == ("spill", "flow")
    assert list(problem.policy) == ["flow", "spill"]
    assert [graph.value(node) for node in problem.choices["flow"]] == [0, 0.5, 1]
    assert value_at(graph, problem.labels["price"], {"step": 4}) == 0.25
    assert value_at(graph, problem.reward, {"step": 0, "level": 7, "flow": 1}) == Fraction(-21, 10)
    assert [value_at(graph, node, {"level": 5, "count": 2, "leak": 0}) for node in problem.assume] == [0, 1]
    assert problem.experts[0].alpha == Fraction(99, 100)
    assert problem.lipschitz.scale == {"level": 1, "count": 1, "flow": 10, "spill": 1}
    assert problem.lipschitz.noise == {"level": 0.5, "count": 0}
    assert graph.value(problem.lipschitz.around["count"]) == 0
    assert problem.log.exact("next.level", 1) == Fraction(23, 10)


def test_the_traps_load_unless_their_ends_are_reversed(shared, tmp_path):
    for trap in map(json.loads, (shared / "vectors" / "traps.jsonl").read_text().splitlines()):
        if trap["name"] == "reversed":
            with pytest.raises(InputError, match=trap["refused_naming"]):
                load_text(tmp_path, trap["problem"])
        else:
            assert load_text(tmp_path, trap["problem"]).states[0].name == "x"


def test_the_manual_has_a_working_example_and_every_key_and_function(tmp_path):
    manual = (Path(__file__).parents[3] / "docs" / "problem-file.md").read_text(encoding="utf-8")
    assert load_text(tmp_path, manual.split("```")[1].removeprefix("toml")).actions == ("torque",)
    quoted = " ".join(re.findall(r"`([^`\n]+)`", manual))
    assert {*FUNCTIONS, *TOP_KEYS} <= set(re.findall(r"\w+", quoted))


def test_a_file_saved_on_windows(tmp_path):
    problem = load_text(tmp_path, "\ufeff" + small(reward='""x +\n  1""').replace("\n", "\r\n"))
    assert value_at(problem.graph, problem.reward, {"x": 1}) == 2


def test_a_long_chain_of_definitions_in_any_order(tmp_path):
    chain = "\n".join(f'd{k} = "d{k + 1} + 1"' for k in range(3000))
    problem = load_text(tmp_path, small(reward="d0", tables=f'[define]\n{chain}\nd3000 = "x"'))
    assert value_at(problem.graph, problem.reward, {"x": 1}) == 3001


def test_lists_can_be_defined_and_names_can_be_those_of_functions(tmp_path):
    tables = '[define]\ngains = [[1, 2], [3, "floor"]]\nfloor = "floor(x) + 0.5"'
    problem = load_text(tmp_path, small(reward="gains[step][1]", tables=tables))
    assert value_at(problem.graph, problem.reward, {"x": 1, "step": 1}) == 1.5


def test_a_finite_set_of_next_states_is_picked_by_a_disturbance(tmp_path):
    problem = load_text(tmp_path, small('integer = ["x"]', '[next]\nx = { values = ["x - 1", "x + 5"] }'))
    [pick] = problem.disturbances
    low, high = problem.equations["x"]
    assert (low, pick.whole, problem.graph.value(pick.high)) == (high, True, 1)
    assert [value_at(problem.graph, low, {"x": 1, pick.name: k}) for k in (0, 1)] == [0, 6]


def test_a_choice_among_networks_calls_only_the_chosen_one(shared, tmp_path):
    path = (shared / "policies" / "double_integrator.onnx").as_posix()
    networks = f"""
        [networks]
        near = {{ file = "{path}", inputs = ["x", 0], arithmetic = "real" }}
        far = {{ file = "{path}", inputs = ["seen"] }}
        [define]
        seen = "[x, 1]"
    """
    problem = load_text(tmp_path, small(reward="[near, far][step][0]", tables=networks))
    graph = problem.graph
    for step, arithmetic in enumerate((["real"], ["float32"], [])):
        chosen = graph.substitute([problem.reward], {graph.variable("step"): graph.constant(step)})
        calls = [graph[node].payload for node in graph.ancestors(chosen) if graph[node].op is Op.NETWORK]
        assert [network.arithmetic for network in calls] == arithmetic


def test_choices_supply_actions_for_planning_only(tmp_path):
    problem = load_text(tmp_path, small('integer = "x"', '[choices]\na = [1, 2]\n[next]\nx = "x + a"'))
    assert problem.actions == ("a",)
    with pytest.raises(InputError, match="no formula for `a`"):
        require_policy(problem)


def test_a_log_with_discrete_actions_supplies_actions(tmp_path):
    (tmp_path / "log.csv").write_text("x,a\n0,1\n1,0\n")
    data = '[data]\nfiles = "log.csv"\ncolumns = { x = "x", a = "a" }'
    lipschitz = '[lipschitz]\ntransition = 1\nnorm = "l1"\ndiscrete_actions = true'
    assert load_text(tmp_path, small(reward="x - a", tables=f"{data}\n{lipschitz}")).actions == ("a",)


def test_a_range_for_a_whole_state_need_not_have_whole_ends(tmp_path):
    assert load_text(tmp_path, small('integer = ["x"]', '[next]\nx = ["x/2", "x + 0.5"]')).states[0].whole


_EXPERT = '[[expert]]\nname = "e"\n'
_MISTAKES = [
    (small(start="x = [2, 1]"), "[start] x: the ends are reversed"),
    (small(start='x = ["pi", 3.14159265358979323846]'), "[start] x: the ends are reversed"),
    (small(start='x = ["sqrt(2)**2", 2]'), "[start] x: two numbers are too close"),
    (small(start="x = [nan, 1]"), "[start] x: `NaN` is not a finite number"),
    (small(start="x = [0, inf]"), "[start] x: `Infinity` is not a finite number"),
    (small(start="x = [0, 1e400]"), "[start] x: past the limit"),
    (small(start='x = "sqrt(-1)"'), "[start] x: the formula is undefined (sqrt"),
    (small(start="x = [0, 1, 2]"), "{ values = [...] }"),
    (small(start='x = "0,5"'), "stray comma"),
    (small(start="x = 2024-01-01"), "[start] x: expected a number"),
    (small(start="x = { value = [1] }"), "did you mean `values`"),
    (small(start="x = { values = [] }"), "[start] x: the set is empty"),
    (small(start='x = { values = [1, "step"] }'), "[start] x: must be constant"),
    (small(start='x = 0\ny = [0, "x"]'), "[start] y: must be constant, but reads `x`"),
    (small(start="", reward="1"), "[start] is missing or empty"),
    (small(start="x = 0\nstep = 0"), "`step` is reserved"),
    (small(start="x = 0\nlambda = 0"), "`lambda` is reserved"),
    (small(start='x = 0\n"my y" = 0'), "`my y` cannot appear in a formula"),
    (small(start='x = 0\n"\N{MICRO SIGN}" = 0'), "spell it so"),
    (small(start="x = 0\nx = 1"), "give each key and table once"),
    (small(start="x = 0\ndiscount = 0.9"), "`discount` is inside [start]"),
    (small(tables='[define]\nterminal = "x > 1"'), "`terminal` is inside [define]"),
    (small(tables='[next]\nterminal = "x > 1"'), "move it above the first table"),
    ('horizon = 1\n[start]\nx = 0\nreward = "x"', "`reward` is inside [start]"),
    ("horizon = 1\n[start]\nx = 0", "reward is missing"),
    (small("discout = 0.9"), "did you mean `discount`"),
    (small("discount = 0"), "discount: must be above 0"),
    (small("discount = true"), "discount: expected a plain number"),
    (small("confidence = 95"), "confidence: must be above 0 and below 1"),
    (small('return = "mean"'), "return: unknown value"),
    (small("title = 3"), "title: expected text"),
    (small("policy = 3"), "[policy]: expected a table"),
    (small('assume = "1 > 2"'), "no run is left"),
    (small('assume = "step > 0"'), "assume: reads `step`"),
    (small('final_reward = "next.x"'), "final_reward: reads `next.x`"),
    (small('integer = ["xx"]'), "did you mean `x`"),
    (small('integer = ["x"]', start="x = [0.2, 0.8]"), "[start] x: the range holds no whole number"),
    (small('integer = ["x"]', start="x = { values = [0, 0.5] }"), "[start] x: a value is not whole"),
    (small('integer = ["x"]', '[next]\nx = "x/2"'), "[next] x: `x` is in `integer`"),
    (
        small('integer = ["x"]', '[policy]\na = 1\n[choices]\na = [0.5]\n[next]\nx = "a"'),
        "not provably whole",
    ),
    (small().replace("= 3", "= 0"), "horizon: must be a whole number"),
    (small().replace("= 3", "= 2.5"), "horizon: must be a whole number"),
    (small().replace("= 3", "= 1000001"), "limit of 1,000,000"),
    (small(start="\n".join(f"x{k} = 0" for k in range(1001))), "limit of 1,000"),
    (small("# " + "-" * 2**24), "limit of 16 MB"),
    (small(start="x = 1e-401"), "±400"),
    (small(start="x = 1e99999999999999999999999"), "±400"),
    (small(start="x = " + "9" * 5000), "±400"),
    (small(start="x = " + "[" * 300 + "]" * 300), "nesting limit"),
    (small(start="x = " + "[" * 5000 + "]" * 5000), "nesting limit"),
    (
        small(tables="[define]\nd0 = 1\n" + "\n".join(f'd{k + 1} = "[d{k}, d{k}]"' for k in range(60))),
        "5,000,000 items",
    ),
    (small(tables="[define]\nd = " + "[" * 450 + "]" * 450), "nesting limit"),
    (small(start='x = "0-10"'), "write a range as [0, 10]"),
    (small(reward="min(x, 1,200)"), "one number or two"),
    (small(reward="[1,000, 5][step]"), "thousands without a comma"),
    (small(reward="x*5% + 1"), "write 5% as 0.05"),
    ('horizon = 1.000\nreward = "x"\nstart.x = 0', "without a point"),
    (small(start="x = 2*pi"), "line 5"),
    (small(tables="[define]\nx = 1"), "`x` is declared in both [start] and [define]"),
    (small(tables='[define]\na = "b"\nb = "a"'), "cycle: `a` needs `b` needs `a`"),
    (small(tables='[define]\nd = "a"\n[policy]\na = "d"'), "cycle"),
    (small(tables='[define]\nd = "next.x"\n[next]\nx = "d"'), "cycle: `next.x` needs `next.x`"),
    (small(tables=_EXPERT + 'when = "next.x > 0"\nnext.x = [0, 1]'), "cycle"),
    (small(tables='[define]\nd = "next.x"\n[policy]\na = "d"'), "[policy] a: reads `next.x`"),
    (small(tables='[choices]\na = ["x"]'), "[choices] a: must be constant"),
    (small(tables='[next]\nxx = "x"'), "did you mean `x`"),
    (small(tables='[next]\nx = "next.y"'), "[next] x: unknown name `next.y`; did you mean `next.x`"),
    (small(tables='[define]\ntwo = [0, 1]\n[next]\nx = "two"'), "[next] x: `two` is a list"),
    (small(tables=_EXPERT + "next.x = [1, 0]"), '[[expert]] "e" next.x: the ends are reversed'),
    (small(tables=_EXPERT + "next.x = [0, 1]\nalpha = 95"), '[[expert]] "e" alpha'),
    (small(tables=_EXPERT), "says nothing"),
    (small(tables=(_EXPERT + "next.x = [0, 1]\n") * 2), "two are named `e`"),
    (small(tables="[[expert]]\nnext.x = [0, 1]"), "name is missing"),
    (small(tables='[lipschitz]\ntransition = 1\nnorm = "l2"'), "needs a log"),
    (small(tables="[lipschitz]\ntransition = 1"), "norm is missing; choose from `l1`, `l2`, `linf`"),
    (small(tables='[networks]\nn = { file = "n.onnx", input = ["x"] }'), "did you mean `inputs`"),
    (small(tables='[networks]\nn = { file = "n.onnx", inputs = ["n[0]"] }'), "cycle"),
    (small(tables='[tables]\nt = { file = "absent.csv" }'), "[tables] t: "),
]


@pytest.mark.parametrize(("text", "message"), _MISTAKES, ids=[message for _, message in _MISTAKES])
def test_mistakes_name_the_file_and_the_key(tmp_path, text, message):
    with pytest.raises(InputError, match=r"problem\.toml: ") as refusal:
        load_text(tmp_path, text)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tariff.price", "tariff.prize", "did you mean `tariff.price`"),
        ("transition = 2", "transition = -2", "transition: must not be negative"),
        ("flow = 10", "flow = 0", "scale.flow: must be above 0"),
        ("flow = 10", "flo = 10", "did you mean `flow`"),
        (', spill = "flow"', "", "[lipschitz] needs `spill` in each logged row"),
        ('{ level = "level" }', '{ level = "level - leak" }', "[lipschitz] needs `leak` in each logged row"),
        ('"level + flow" }', '"next.count" }', '"rain" around: reads `next.count`'),
        ('by = "count"', 'by = "level"', '"rain" by: not provably whole'),
    ],
)
def test_mistakes_about_logs_and_tables(tmp_path, old, new, message):
    with pytest.raises(InputError) as refusal:
        load_every_key(tmp_path, old, new)
    assert message in str(refusal.value)


def test_unreadable_files(tmp_path):
    (tmp_path / "wide.toml").write_text(small(), encoding="utf-16")
    for name, message in (
        ("wide.toml", "save it as UTF-8"),
        ("absent.toml", "cannot read"),
        ("", "cannot read"),
    ):
        with pytest.raises(InputError, match=message):
            load(tmp_path / name)


def test_problems_built_in_python_meet_the_same_rules(tmp_path):
    problem = load_every_key(tmp_path)
    for change, message in (
        ({"reward": problem.graph.variable("ghost")}, "reward: unknown name `ghost`"),
        ({"terminal": problem.reward}, "terminal: must be a condition"),
        ({"policy": dict(reversed(problem.policy.items()))}, "reads a later action"),
        ({"actions": ("idle",)}, "`idle` has no formula"),
    ):
        with pytest.raises(InputError, match=message):
            validate(replace(problem, **change))
