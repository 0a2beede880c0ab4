from fractions import Fraction

import pytest
from cases.formula_cases import parsed, value_of

from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.graph import Graph


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("(0.7 - 0.6353 - 0.0647) * 1e20", 0),
        ("2**1000 - 2**999", 2**999),
        ("sqrt(0.04) + cos(0) + log(1)", Fraction(6, 5)),
        ("-7 % 3 + -7 // 2", -2),
        ("0**0", 1),
        ("5 if 1 < 2 else sqrt(x)", 5),
    ],
)
def test_constants_fold_exactly(text, value):
    graph, node = parsed(text)
    assert graph.value(node) == value


@pytest.mark.parametrize("text", ["9**9**9", "9**9**9**9", "0.1**-100000", "sqrt(2)", "1e400**400"])
def test_vast_and_irrational_constants_stay_formulas(text):
    graph, node = parsed(text)
    assert graph.value(node) is None


@pytest.mark.parametrize(
    "text",
    [
        *("0*sqrt(x)", "sqrt(x)*0", "sqrt(x) - sqrt(x)", "sqrt(x)**0", "1**sqrt(x)", "sqrt(x) == sqrt(x)"),
        *("2 if sqrt(x) > 1 else 2", "sqrt(x) < 1 or 1", "sqrt(x) < 1 and 0", "argmax([sqrt(x)])"),
        *("[3, 3][sqrt(x)]", "interp(sqrt(x), [1], [2])", "0*(1/0)", "0*(1 % 0)", "0**-1", "0*sqrt(-4)"),
    ],
)
def test_nothing_undefined_is_folded_away(text):
    assert value_of(text, x=-1) is None


def test_a_product_with_itself_is_a_square():
    graph, node = parsed("(x + 1)*(x + 1)")
    assert graph[node].op is Op.POWI
    assert node == parsed("(x + 1)**2", graph)[1]


def test_a_condition_substituted_for_a_flag_is_tested_directly():
    graph, choice = parsed("2 if y else 3")
    [substituted] = graph.substitute([choice], {graph.variable("y"): parsed("x < 1", graph)[1]})
    assert substituted == parsed("2 if x < 1 else 3", graph)[1]


def test_a_copy_grows_apart():
    graph = Graph()
    x = graph.variable("x")
    twin = graph.copy()
    twin.add(Op.SIN, x)
    assert graph.add(Op.COS, x) == 1
    assert graph.add(Op.SIN, x) == 2
