"""Chooses the multipliers of proof/tubes/products.py from the worst run."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.problem import Variable
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.tubes.products import CORNERS, Products, product_rows
from verified_bounds.proof.tubes.propagation import TubeHints
from verified_bounds.search.runs.simulation import Simulator
from verified_bounds.search.runs.worst_run import Choices, RunFinder
from verified_bounds.step.system import System

_MOST = 8


def products_of(system: System) -> list[int]:
    """The first products of two variable quantities in the next states, outside any `if`.

    They are in the order in which a depth-first walk, from left to right, finishes them.
    """
    graph = system.graph
    seen = {node for node in graph.ancestors(system.next) if graph[node].op is Op.SELECT}
    variable, found = set(seen), []
    for root in system.next:
        for node in graph.depth_first(root, seen):
            op, operands, _ = graph[node]
            seen.add(node)
            if op is Op.INPUT or variable.intersection(operands):
                variable.add(node)
            if op is Op.MUL and variable.issuperset(operands):
                found.append(node)
    return found[:_MOST]


def with_products(hints: TubeHints, objective: Objective, multipliers: NDArray[np.float32]) -> TubeHints:
    """With these multipliers for the `products_of` its system."""
    step, graph = objective.step, objective.system.graph
    operands = (graph[product].operands for product in products_of(objective.system))
    factors = tuple((step.names.get(a), step.names.get(b)) for a, b in operands)
    named = step.worth_naming(product_rows(step, graph, factors), hints.slopes)
    return replace(hints, named=named, products=Products(factors, multipliers))


def multipliers_for(finder: RunFinder, run: Choices) -> NDArray[np.float32] | None:
    """As large as the return's gradient in each product, at the corner nearest to the run's own factors."""
    objective, graph = finder.objective, finder.objective.system.graph
    products = products_of(objective.system)
    if not products or not len(objective.noise.low):
        return None
    factors = Simulator(objective, [factor for product in products for factor in graph[product].operands])
    noise = np.concatenate([run.noise[np.newaxis], finder.random_noise(32)])
    traces = factors.run(np.tile(run.start, (len(noise), 1)), noise, trace=True).trace[
        ..., len(run.start) + 1 :
    ]
    low, high = np.fmin.reduce(traces), np.fmax.reduce(traces)
    position = np.nan_to_num((2 * traces[0] - low - high) / (high - low))
    gradient = _gradient(objective, products, run)
    # A positive gradient needs a floor under the product, from equal ends; a negative one, from opposite ends.
    a_high = position[:, 0::2] + np.sign(gradient) * position[:, 1::2] > 0
    corner = 2 * a_high + (a_high == (gradient > 0))
    return (np.minimum(np.abs(gradient), 1e30)[..., np.newaxis] * np.eye(CORNERS)[corner]).astype(np.float32)


def _gradient(objective: Objective, products: list[int], run: Choices) -> NDArray[np.float64]:
    """[step, product], from a system in which a disturbance is added to each product."""
    system, graph = objective.system, objective.system.graph
    nudges = [Variable(f"#nudge {i}", graph.constant(-1), graph.constant(1)) for i in range(len(products))]
    nudged: dict[int, int] = {}
    for product, nudge in zip(products, nudges, strict=True):
        nudged[product] = graph.add(Op.ADD, *graph.substitute([product], nudged), graph.variable(nudge.name))
    system = replace(
        system,
        disturbances=(*system.disturbances, *nudges),
        next=tuple(graph.substitute(system.next, nudged)),
    )
    finder = RunFinder(Objective(objective.problem, system, objective.sign, objective.watch))
    padded = replace(run, noise=np.pad(run.noise, ((0, 0), (0, len(products)))))
    return finder.gradient(padded)[1][:, -len(products) :]
