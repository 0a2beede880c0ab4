"""The flow of a system: from the problem's rates to nodes for their results."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..certificate.records import Problem
from ..step.formulas import Graph


class Watch(NamedTuple):
    """Asks for the least of a formula for θ from `start` to `end`, cut to [0, 1]. If that is empty, it is 0."""

    formula: int
    start: int  # this and the next two are evaluated before the flow, and may read any variable of the system
    end: int
    bar: int | None = None  # no effort is spent on values above it. The result is sound whatever it is


class Results(NamedTuple):
    integrated: dict[str, int]  # for each state in `rates`
    integral: int  # of `reward_rate` over the step, or the constant 0
    least: list[int]  # for each watch


def moves(graph: Graph, problem: Problem, inputs: Mapping[str, int], formula: int) -> bool:
    """Whether a formula, with its names not yet put in, reads a state in `rates`, one in `varying`, or `TIME`."""
    moving = {inputs[name] for name in (*problem.rates, *problem.varying)}
    return any(x in moving or graph.nodes[x].op == "TIME" for x in graph.reached([formula]))


def flow(
    graph: Graph,
    problem: Problem,
    stored: Sequence[int],
    inputs: Mapping[str, int],
    watches: Sequence[Watch] = (),
) -> Results:
    """Add the system's one flow to its graph, from the problem's `rates`, `reward_rate`, `period` and `varying`.

    `stored` has the graph's node for each of the problem's, and `inputs` the `NAME` of each input. Watches and
    results are formulas on those names, like `stored`, and are resolved and lowered like any other. `TIME` is made as
    it is stored: `Graph.remake` turns it into a product, so a watched formula must not have been through that.
    The flow takes the whole range of what varies freely, so it reads no disturbance for a rate with two ends.
    """
    raise NotImplementedError
