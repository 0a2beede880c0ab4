"""`integrated.X` at the rows of a log."""

from dataclasses import replace

import numpy as np

from ..certificate.graph import below
from ..certificate.log import Log
from ..certificate.records import Problem
from ..formulas.graph import Graph, fold
from ..numbers.ranges import Range
from . import blocks
from .enclosures import Formulas
from .field import flow


def integrated(problem: Problem, log: Log) -> dict[str, Range]:
    """The flow from each row's columns, for each state in `rates`. It is NaN where there is no bound."""
    graph, stored = Graph(), [0] * len(problem.nodes)
    order = below(problem.nodes, [x for ends in problem.rates.values() for x in ends])
    read = [problem.nodes[i].payload for i in order if problem.nodes[i].op == "INPUT"]
    names = list(dict.fromkeys([*problem.rates, *read]))
    inputs = {name: graph.add("VARIABLE", payload=(i, False)) for i, name in enumerate(names)}
    for i in order:
        op, operands, payload = problem.nodes[i]
        payload = problem.networks[payload] if op == "NETWORK" else payload
        below_it = (stored[x] for x in operands)
        stored[i] = inputs[payload] if op == "INPUT" else graph.make(op, *below_it, payload=payload)
    results = flow(graph, replace(problem, reward_rate=None, varying=()), stored, inputs).integrated
    ends = Formulas(graph, [fold(x, graph.operands, graph.lowered, {}) for x in results.values()], 0)
    columns = [log.columns[name] for name in names]
    rows = blocks.flat(Range(np.array([x.low for x in columns]), np.array([x.high for x in columns])), 0)
    found = ends.hull(rows, rows[:, :0])
    return {f"integrated.{name}": found[i] for i, name in enumerate(results)}
