from fractions import Fraction

import numpy as np

from verified_bounds.model.evaluation.exact import enclose
from verified_bounds.model.graph import Graph
from verified_bounds.model.language.formula import parse_formula
from verified_bounds.planning.policies.rules import by_cell, by_step, rule_node, rule_text, translated

TABLE = by_cell(["x", "y"], [[0.1, 2.0], [-1e-9]], np.array([[0, 1], [0, 1], [2, 2]]))


def test_equal_neighbours_merge():
    assert rule_text(by_step([TABLE, TABLE, 3]), str) == (
        "lookup(step, [2], [lookup(x, [2], [lookup(y, [-1e-9], [0, 1]), 2]), 3])"
    )
    assert rule_text(translated(TABLE, [5, 5, 7]), str) == "lookup(x, [2], [5, 7])"


def test_the_text_is_the_very_formula_that_was_tried():
    graph = Graph()
    names = {name: graph.variable(name) for name in ("step", "x", "y")}
    rule = by_step([TABLE, by_cell(["x"], [[0.1]], np.array([4, 5]))])
    node = rule_node(graph, rule, graph.constant)
    assert parse_formula(graph, rule_text(rule, str), names, "rule") == node
    assert enclose(graph, node, {"step": 1, "x": Fraction(1, 10), "y": 0}) == (5, 5)
