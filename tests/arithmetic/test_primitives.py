"""Every primitive against every evaluator, each held to mpmath."""

import dataclasses
import functools
import itertools
import json
import math
import shutil
from fractions import Fraction
from pathlib import Path

import mpmath
import numba
import numpy as np
import pytest
import scipy.special
from cases.logged_problems import problem_of
from cases.random_hints import objective_of
from drivers.monotone import monotone_ranges
from flint import arb, ctx
from oracles.interval_truth import enclosure, true_value

from verified_bounds.arithmetic import primitives
from verified_bounds.arithmetic.batches.program import single_operation
from verified_bounds.arithmetic.compiled import jit
from verified_bounds.arithmetic.enclose import enclose
from verified_bounds.arithmetic.interval_array import Interval
from verified_bounds.arithmetic.ops import DEFINED, PERHAPS_UNDEFINED, Op
from verified_bounds.arithmetic.primitive import Primitive, unknown
from verified_bounds.arithmetic.registry import PRIMITIVES
from verified_bounds.model.evaluation.boxes import enclose_boxes
from verified_bounds.model.evaluation.exact import Point, Undecided, Undefined
from verified_bounds.model.evaluation.floating import Samples
from verified_bounds.model.graph import COMPARISONS, Graph
from verified_bounds.model.language.formula import parse_formula
from verified_bounds.model.stored.problem_data import problem_from_data, problem_to_data
from verified_bounds.model.whole import whole_nodes
from verified_bounds.proof.runs.reals import StepValues, ends
from verified_bounds.proof.tubes.propagation import plain_tube
from verified_bounds.writers.problem_text import formula_text

INF = math.inf
NOT_PRIMITIVES = "CONST INPUT UNDEFINED SELECT SLACK NETWORK OUTPUT ENVELOPE BOTTOM WITHIN"
NOT_PRIMITIVES += " FLOW MARGIN ALWAYS EVENTUALLY UNTIL"
# Their forms have rules of their own, which need no second derivative.
NOT_CURVES = "PI NEG ABS FLOOR ADD SUB MUL TIME DIV MOD ATAN2 MIN MAX LT LE EQ"
POINTS = (-2.75, -1.0, -0.375, 0.0, 0.625, 1.0, 2.25, 3.0)
EXPONENT = 3  # of a POWI, which is a constant

each_primitive = pytest.mark.parametrize("op", PRIMITIVES, ids=lambda op: op.name)


def arity(op):
    return len(PRIMITIVES[op].parameters)


def cases(op):
    """The operands, and the true value or None."""
    if op is Op.PI:
        with mpmath.workprec(200):
            return [((), +mpmath.pi)]
    axes = [POINTS, [float(EXPONENT)] if op is Op.POWI else POINTS][: arity(op)]
    return [(point, true_value(op, *point)) for point in itertools.product(*axes)]


def node_of(op, graph):
    operands = [graph.variable("x"), graph.constant(EXPONENT) if op is Op.POWI else graph.variable("y")]
    return graph.add(op, *operands[: arity(op)])


def inputs(point, convert=float):
    return dict(zip("xy", map(convert, point), strict=False))


def exact(value):
    if isinstance(value, mpmath.mpf):
        return int(mpmath.sign(value)) * abs(int(value.man)) * Fraction(2) ** int(value.exp)
    return Fraction(value)


def assert_tight(low, high, truth, width=1e-13):
    """The truth itself is good to 200 bits."""
    doubt = abs(exact(truth)) / 2**190
    assert exact(low) - doubt <= exact(truth) <= exact(high) + doubt
    assert high - low <= width * max(1, abs(float(truth)))


def test_every_operation_is_a_primitive_or_known_to_the_evaluators():
    assert {op.name for op in Op if op not in PRIMITIVES} == set(NOT_PRIMITIVES.split())
    assert {op.name for op in PRIMITIVES if PRIMITIVES[op].curvature is unknown} == set(NOT_CURVES.split())
    assert {op.name for op in PRIMITIVES if PRIMITIVES[op].slope is unknown} == set(NOT_CURVES.split()) - {
        "ABS"
    }


@each_primitive
def test_over_boxes(op):
    node = node_of(op, graph := Graph())
    for point, truth in cases(op):
        low, high, undefined = (
            x.item() for x in enclose_boxes(graph, [node], inputs(point, lambda x: (x, x)))
        )
        assert undefined == (truth is None)
        if truth is not None:
            assert_tight(low, high, truth)


@each_primitive
def test_on_intervals_by_each_of_its_ufuncs(op):
    for name, (point, truth) in itertools.product(PRIMITIVES[op].ufuncs, cases(op)):
        if truth is not None:
            found = (getattr(np, name, None) or getattr(scipy.special, name))(*map(Interval, point))
            low, high = (found, found) if op in COMPARISONS else (found.low, found.high)
            assert_tight(float(low), float(high), truth)


def test_another_ufunc_of_the_same_name_is_not_taken_for_it():
    @numba.vectorize(["float64(float64)"])
    def exp(x):
        return -x

    with pytest.raises(TypeError):
        exp.ufunc(Interval(1))


def paid_once(op):
    node = node_of(op, graph := Graph())
    reward = formula_text(graph, node, {})
    text = (
        f'horizon = 1\nreward = "{reward}"\nstart = {{x = [-3, 4], y = [-3, 4]}}\nnext = {{x = "x", y = "y"}}'
    )
    return objective_of(problem_of(text))


@each_primitive
def test_in_a_tube(op):
    objective = paid_once(op)
    for point, truth in cases(op):
        if truth is not None:
            low = np.array([[*point, 0.0, 0.0][:2]])
            found = plain_tube(8, 8).follow(objective, low, low)
            assert_tight(found.lowest[0], found.highest[0], truth, 1e-12)
            found = plain_tube(8, 8).follow(objective, low, low + 0.125)
            assert_tight(max(found.lowest[0], -1e9), min(found.highest[0], 1e9), truth, INF)


@pytest.mark.parametrize("op", [op for op in PRIMITIVES if arity(op)], ids=lambda op: op.name)
def test_its_difference_quotients(op):
    objective, unknowns = paid_once(op), {Op.ATAN2: (0, 1), Op.POW: (1,)}.get(op, ())
    for (point, truth), width in itertools.product(cases(op), (2.0**-30, 0.5, 2.5)):
        low = np.array([*point, 0.0][:2])
        # The small boxes are clear of every kink and jump.
        low[0] += 2.0**-5
        found, checked = (
            monotone_ranges(objective, low, low + width),
            range(1 if op is Op.POWI else arity(op)),
        )
        for axis, across, (begin, end) in itertools.product(
            checked, (0, 1), ((0, 1), (0, 0.125), (0.875, 1))
        ):
            left, right = (low + width * np.roll([t, across], axis) for t in (begin, end))
            values = [true_value(op, x, EXPONENT if op is Op.POWI else y) for x, y in (left, right)]
            if None not in values:
                quotient = (exact(values[1]) - exact(values[0])) / Fraction(width * (end - begin))
                least, most = found.quotients[axis].tolist()
                doubt = sum(abs(exact(value)) for value in values) / 2**150
                assert least <= quotient + doubt and quotient - doubt <= most
                if width < 0.5 and truth is not None and axis not in unknowns and op is not Op.MOD:
                    assert most - least <= 1e-5 * max(1, abs(quotient))


@pytest.mark.parametrize(
    "op", [op for op in PRIMITIVES if op.name not in NOT_CURVES.split()], ids=lambda op: op.name
)
def test_its_second_derivative(op):
    step, out, b = 2.0**-30, np.empty(4), float(EXPONENT) if op is Op.POWI else 1.625
    for x in (-2.75, -0.375, 0.625, 2.25):
        if enclose(op.value, x - step, x + step, b, b, out) == DEFINED:
            # A second difference is the second derivative at some point between.
            left, middle, right = (exact(true_value(op, x + k * step, b)) for k in (-1, 0, 1))
            assert_tight(out[2], out[3], (left - 2 * middle + right) / Fraction(step) ** 2, 1e-6)
        else:
            assert true_value(op, x, b) is None


@each_primitive
def test_in_rationals_and_in_balls(op):
    node = node_of(op, graph := Graph())
    for point, truth in cases(op):
        evaluator, run = Point(graph, inputs(point, Fraction)), StepValues(graph, 256)
        run.begin(inputs(point, Fraction))
        folded = PRIMITIVES[op].fold(*map(Fraction, point))
        if truth is None:
            assert folded is None
            for values in (evaluator, run):
                with pytest.raises(Undefined, match=r"\w"):
                    values[node]
            continue
        if folded is not None or isinstance(truth, Fraction):
            assert_tight(folded, folded, truth)
        assert_tight(*evaluator.enclose(node), truth, 1e-100)
        with ctx.workprec(256):
            assert_tight(*ends(run[node]), truth)
            assert_tight(*ends(arb(PRIMITIVES[op].ball(*map(arb, point)))), truth)


@each_primitive
def test_in_plain_floats(op):
    node = node_of(op, graph := Graph())
    for point, truth in cases(op):
        if truth is not None:
            assert Samples(graph, inputs(point), 1)[node][0] == pytest.approx(float(truth), 1e-14, 1e-300)
    if arity(op):
        assert np.isnan(Samples(graph, {"x": np.nan, "y": 0.0}, 1)[node]).all()


@each_primitive
def test_what_is_said_to_be_whole_is(op):
    node = node_of(op, graph := Graph())
    for point, truth in cases(op):
        whole = {name for name, value in inputs(point).items() if value.is_integer()}
        assert truth is None or node not in whole_nodes(graph, whole) or exact(truth).denominator == 1


@each_primitive
def test_it_is_written_and_stored_and_read_back(op):
    problem = problem_of('horizon = 1\nreward = "0"\nstart = {x = 1, y = 1}\nnext = {x = "x", y = "y"}')
    node = node_of(op, graph := problem.graph)
    if op not in (Op.POW, Op.TIME):  # `**` has more cases, and `time` reads `step`
        names = {name: graph.variable(name) for name in "xy"}
        assert parse_formula(graph, formula_text(graph, node, {}), names, "test") == node
    data, arrays = problem_to_data(dataclasses.replace(problem, reward=node))
    restored = problem_from_data(json.loads(json.dumps(data)), arrays)
    assert restored.reward == node_of(op, restored.graph)


def test_a_primitive_with_no_rules_has_no_value(monkeypatch):
    monkeypatch.setitem(PRIMITIVES, Op.EXP, Primitive(Op.EXP))
    graph = Graph()
    node = graph.add(Op.EXP, graph.constant(0))
    assert graph.value(node) is None
    assert np.isnan(Samples(graph, {}, 1)[node]).all()
    for values in (Point(graph), StepValues(graph, 256)):
        with pytest.raises(Undecided):
            values[node]


def test_an_operation_with_no_rules_is_unbounded():
    """Compiled code gives an unknown operation the very rules that a record has by default."""
    op, out, one = max(Op) + 1, np.empty(4), np.ones(1)
    assert enclosure(op, (1, 1)) == (-INF, INF, PERHAPS_UNDEFINED)
    assert [x.item() for x in single_operation(op, 1).run([(one, one)], 1)] == [-INF, INF, PERHAPS_UNDEFINED]
    assert enclose(Op.ABS.value, -1.0, 2.0, 0.0, 0.0, out) == DEFINED and out.tolist() == [0, 2, -INF, INF]


def test_cached_code_is_dropped_when_a_primitive_is_added_or_changed(tmp_path, monkeypatch):
    folder = Path(primitives.__file__).parent
    copy = tmp_path / "verified_bounds/arithmetic"
    shutil.copytree(folder.parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(jit, "_ROOT", tmp_path)

    def digests():
        monkeypatch.setattr(jit, "_fingerprint", functools.cache(jit._fingerprint.__wrapped__))
        return {
            jit._fingerprint(f"verified_bounds.arithmetic.{name}") for name in ("enclose", "batches.blocks")
        }

    seen = digests()
    for text in ("", "# changed"):
        (copy / "primitives/new.py").write_text(text)
        seen |= digests()
    assert len(seen) == 6
