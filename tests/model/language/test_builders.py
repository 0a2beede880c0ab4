import itertools
import random
from fractions import Fraction

import pytest
from cases.formula_cases import parsed, value_at, value_of

from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.graph import Graph
from verified_bounds.model.language import builders


def test_halves_round_to_even():
    for x in (Fraction(quarters, 4) for quarters in range(-20, 21)):
        assert value_of("round(x)", x=x) == round(x)


def test_wrap_includes_only_its_low_end():
    assert [value_of("wrap(x, -1, 1)", x=x) for x in (-3, -1, 1, Fraction(3, 2))] == [-1, -1, -1, -0.5]


@pytest.mark.parametrize(
    ("x", "y", "value"),
    [(-2, 3, -8), (-2, -2, 0.25), (0, 0, 1), (0, 2, 0), (0, -1, None), (-4, Fraction(1, 2), None), (3, 2, 9)],
)
def test_powers_with_a_variable_exponent(x, y, value):
    assert value_of("x**y", x=x, y=y) == value


@pytest.mark.parametrize(
    ("text", "op"), [("x**0.5", Op.SQRT), ("x**-3", Op.POWI), ("2**x", Op.POW), ("x**1.5", Op.POW)]
)
def test_plain_powers_are_one_primitive(text, op):
    graph, node = parsed(text)
    assert graph[node].op is op


@pytest.mark.parametrize("position", [-1, 3, Fraction(1, 2), Fraction(5, 2)])
def test_a_bad_index_is_undefined(position):
    assert value_of("[4, 4, 5][x]", x=position) is None
    assert value_of(f"[4, 4, 5][{position}]") is None


def test_a_whole_index_is_not_tested_again():
    graph, node = parsed("[4, 5, 6][step]")
    assert Op.EQ not in {graph[part].op for part in graph.ancestors([node])}


def test_a_long_list_is_a_shallow_tree():
    graph, node = parsed(f"{list(range(2, 1026))}[step]")
    depth = {}
    for part in graph.ancestors([node]):
        depth[part] = 1 + max((depth[operand] for operand in graph[part].operands), default=0)
    assert depth[node] <= 14
    assert [value_at(graph, node, {"step": k}) for k in range(1025)] == [*range(2, 1026), None]


def _argmax_of(count):
    graph = Graph()
    items = [graph.variable(str(k)) for k in range(count)]
    return graph, items, builders.argmax(graph, items)


def test_argmax_gives_every_tie_to_the_first_and_compares_only_items():
    graph, items, node = _argmax_of(4)
    for values in itertools.product(range(3), repeat=4):
        assert value_at(graph, node, dict(zip("0123", values, strict=True))) == values.index(max(values))
    assert all(set(graph[n].operands) <= set(items) for n in graph.ancestors([node]) if graph[n].op is Op.LT)


def test_argmax_of_many_items_grows_linearly():
    graph, _, node = _argmax_of(200)
    assert len(graph.nodes) <= 5 * 200
    generator = random.Random(0)
    for _ in range(10):
        values = [generator.randrange(50) for _ in range(200)]
        assert value_at(graph, node, {str(k): v for k, v in enumerate(values)}) == values.index(max(values))


@pytest.mark.parametrize(
    ("values", "expected"),
    [("[5, 6, 7, 8]", [5, 6, 7, 8, 8]), ("[6, 7, 8]", [None, 6, 7, 8, 8]), ("[6, 7]", [None, 6, 7, 7, None])],
)
def test_lookup_bands(values, expected):
    assert [value_of(f"lookup(x, [0, 1, 2], {values})", x=x) for x in range(-1, 4)] == expected
