import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles.interval_truth import BINARY, EDGES, LARGEST, UNARY, enclosure

from verified_bounds.arithmetic.ops import DEFINED, Op
from verified_bounds.errors import InputError
from verified_bounds.model.evaluation.boxes import BoxEvaluator, enclose_boxes
from verified_bounds.model.graph import Graph
from verified_bounds.model.language.formula import parse_formula

INF = math.inf


@pytest.fixture
def graph():
    return Graph()


def formula(graph, text):
    return parse_formula(graph, text, {name: graph.variable(name) for name in "xyz"}, "test")


def over(graph, node, **inputs):
    """(low, high, undefined) for each box."""
    return list(zip(*(part[0].tolist() for part in enclose_boxes(graph, [node], inputs)), strict=True))


def awkward_ranges(seed, count=1500):
    random = np.random.default_rng(seed)
    pool = np.concatenate([EDGES, random.normal(0, 3, 300), [0.0, -0.0] * 10])
    low, high = np.sort(random.choice(pool, (2, count)), axis=0)
    high[::3] = low[::3]
    low[::17], high[::19] = -INF, INF
    return low, high


@pytest.mark.parametrize("op", UNARY + BINARY, ids=lambda op: op.name)
def test_vector_loops_equal_the_scalar_kernel(graph, op):
    x, y = awkward_ranges(1), awkward_ranges(2)
    if op is Op.POWI:
        y = (np.arange(len(x[0])) % 9 - 4.0,) * 2
    node = graph.add(op, *map(graph.variable, "x" if op in UNARY else "xy"))
    scalar = [enclosure(op, box[:2], box[2:]) for box in zip(*x, *y, strict=True)]
    assert over(graph, node, x=x, y=y) == [(low, high, status != DEFINED) for low, high, status in scalar]


@pytest.mark.parametrize("factor", ["0", "3", "-3", "0.1", "-0.1", "(pi - pi)"])
def test_a_constant_factor_is_an_ordinary_product(graph, factor):
    x, constant = awkward_ranges(3), formula(graph, factor)
    ((*ends, _),) = over(graph, constant)
    expected = [(*enclosure(Op.MUL, box, ends)[:2], False) for box in zip(*x, strict=True)]
    assert over(graph, graph.add(Op.MUL, constant, graph.variable("x")), x=x) == expected


def test_a_node_times_itself_is_a_square(graph):
    assert over(graph, formula(graph, "x*x + x**2"), x=(-1, 2)) == [(0, 8, False)]


@given(st.lists(st.tuples(st.sampled_from(BINARY[:4]), st.integers(0, 99), st.integers(0, 99)), max_size=12))
def test_shared_nodes_and_reused_registers(steps):
    graph, points = Graph(), [Fraction(k, 4) for k in (-7, 1, 5)]
    nodes = [graph.variable("x"), graph.constant(Fraction(1, 3)), graph.constant(-2)]
    values = [np.array(points), np.full(3, Fraction(1, 3)), np.full(3, Fraction(-2))]
    for op, *operands in steps:
        a, b = (operand % len(nodes) for operand in operands)
        if op is not Op.DIV or all(values[b]):
            nodes.append(graph.add(op, nodes[a], nodes[b]))
            ufunc = {Op.ADD: np.add, Op.SUB: np.subtract, Op.MUL: np.multiply, Op.DIV: np.divide}[op]
            values.append(ufunc(values[a], values[b]))
    for kept in (slice(None, None, -1), slice(-1, None)):
        low, high, _ = enclose_boxes(graph, nodes[kept], {"x": (points, points)})
        assert (low <= values[kept]).all() and (values[kept] <= high).all()
        assert np.allclose(low, high)


def test_only_the_branch_taken_must_be_defined(graph):
    node = formula(graph, "sqrt(x) if x > 0 else 5")
    found = over(graph, node, x=([-4, 1, -1], [-1, 4, 4]))
    assert found == [(5, 5, False), (1, 2, False), (0, 5, True)]
    assert over(graph, formula(graph, "1 if sqrt(x) < 9 else 2"), x=(-1, 1)) == [(1, 1, True)]
    found = over(graph, formula(graph, "[3, 4][x]"), x=([1, 2], [1, 2]))
    assert found == [(4, 4, False), (-INF, INF, True)]


def test_an_undefined_constant_taints_what_reads_it(graph):
    bad = graph.add(Op.LOG, graph.constant(-1))
    assert over(graph, graph.add(Op.MUL, graph.variable("x"), bad), x=(0, 0)) == [(0, 0, True)]


def test_slack_within_and_bottom(graph):
    x, y, z = map(graph.variable, "xyz")
    bottom = graph.add(Op.BOTTOM)
    assert over(graph, bottom) == [(-INF, -LARGEST, False)]
    assert over(graph, graph.add(Op.SLACK, x, y), x=(1, 2), y=(0, 0.5)) == [(0.5, 2.5, False)]
    assert over(graph, graph.add(Op.WITHIN, x, bottom, z), x=(1, 9), z=(2, 3)) == [(1, 3, False)]
    found = over(graph, graph.add(Op.WITHIN, x, y, z), x=([0, 7], 9), y=(1, 2), z=(3, 4))
    assert found == [(1, 4, False), (7, 9, False)]


@pytest.mark.parametrize("count", [0, 1, 255, 257, 100_003])
def test_any_number_of_strided_boxes_on_several_threads(graph, count, monkeypatch):
    monkeypatch.setenv("VERIFIED_BOUNDS_THREADS", "3")
    x = np.arange(2.0 * count)[::2]
    x.flags.writeable = False
    evaluate = BoxEvaluator(graph, [formula(graph, "2*x + y"), graph.constant(7)])
    for y in (1, 5):
        low, high, undefined = evaluate({"x": (x, x + 1), "y": (y, y)})
        assert np.array_equal(low, [2 * x + y, np.full(count, 7)])
        assert np.array_equal(high[0], 2 * x + 2 + y) and not undefined.any()


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"y": (0, 1)}, "`x` has no value"),
        ({"x": (2, 1)}, "`x` has a range that holds no number"),
        ({"x": ([0, math.nan], 1)}, "`x` has a range that holds no number"),
        ({"x": ([0, 0], [1, 1, 1])}, "one length"),
        ({"x": (np.zeros((2, 2)), 1)}, "flat arrays"),
    ],
)
def test_bad_boxes_are_refused(graph, inputs, cause):
    with pytest.raises(InputError, match=cause):
        enclose_boxes(graph, [formula(graph, "x + 1")], inputs)


@pytest.mark.parametrize("op", [Op.NETWORK, Op.ENVELOPE])
def test_calls_are_refused(graph, op):
    with pytest.raises(InputError, match="network"):
        BoxEvaluator(graph, [graph.add(Op.OUTPUT, graph.add(op, graph.variable("x")), payload=0)])
