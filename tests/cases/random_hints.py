"""Hints that no search would give. Whatever they are, the bounds must hold."""

from dataclasses import replace
from functools import reduce

import numpy as np
from oracles.exact_formulas import ends, evaluate, multiply
from oracles.exact_runs import COMBINE

from verified_bounds.claims.lowering.chain import BUDGET, EXTREME
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.proof.cells.per_step import CellHints, Plan
from verified_bounds.proof.cells.shared import SharedHints
from verified_bounds.proof.certificate.claim import Scope
from verified_bounds.proof.partition import LEAF, Partition
from verified_bounds.proof.tubes.products import CORNERS, products_of
from verified_bounds.proof.tubes.propagation import TubeHints


def objective_of(problem, side="lower", excursions=None, mean=False):
    return Scope(side, excursions, mean).objective(Knowledge(problem))


def state_at(objective, case, run, step):
    """A run's state as the system holds it, with the system's own helper states. The budget is the start's."""
    values = run.states[step] | run.parameters
    values[BUDGET] = next(
        (objective.system.graph.value(s.high) for s in objective.system.states if s.name == BUDGET), 0
    )
    for name, given in (case.table["start"] | case.table.get("parameter", {})).items():
        if isinstance(given, dict):
            options = [evaluate(option, {}) for option in given["values"]]
            chosen = step == 0 or name in run.parameters
            values[f"#index of {name}"] = options.index(values[name]) if chosen else 0
            values[name] = options[0] if step == 0 else values[name]
    discount = evaluate(case.table.get("discount", 1), {})
    paid = [multiply(discount**k, reward) for k, reward in enumerate(run.rewards[:step])]
    values[EXTREME] = reduce(COMBINE[case.table.get("return", "sum")], paid or [0])
    return [values[state.name] for state in objective.system.states]


def points_of(objective, runs, step=None):
    """Roughly where the runs are, by the system's states. Its own helper states get small whole numbers."""
    visited = [
        state | run.parameters for run in runs for k, state in enumerate(run.states) if step in (None, k)
    ]
    rows = [
        [np.clip(ends(values.get(state.name, i % 3))[0], -1e9, 1e9) for state in objective.system.states]
        for i, values in enumerate(visited or [{}])
    ]
    return np.array(rows, float)


def random_partition(rng, points, splits):
    """Cuts through the points, next to them, between them and far away, in any order."""
    axes, cuts, pending = [], [], [(rng.randint(0, splits), points)]
    while pending:
        count, inside = pending.pop()
        axis = rng.randrange(points.shape[1])
        at, other = rng.choices((inside if len(inside) else points)[:, axis], k=2)
        near = [np.nextafter(at, rng.choice([-np.inf, np.inf])), round(at * 4) / 4, at + rng.gauss(0, 0.1)]
        cut = rng.choice(
            [at, at, (at + other) / 2, (at + other) / 2, *near, rng.choice([-1e308, 0.0, 1e308])]
        )
        axes.append(axis if count else LEAF)
        cuts.append(cut)
        if count:
            left = rng.randrange(count)
            pending += [
                (count - 1 - left, inside[inside[:, axis] >= cut]),
                (left, inside[inside[:, axis] <= cut]),
            ]
    return Partition(np.array(axes), np.array(cuts, float))


def _levels(rng, objective, nodes):
    levels = np.zeros((nodes, len(objective.noise.low)), np.uint8)
    for node in range(nodes if levels.size else 0):
        for _ in range(rng.choice([0, 0, 1, 3])):
            levels[node, rng.randrange(levels.shape[1])] += 1
    return levels


def random_cells(rng, objective, runs):
    plans, sizes = [], rng.choice([[1], [0, 0.3, 1, 3], [0, 1, 1e-44, 1e9, 1e38]])
    for step in range(rng.choice([objective.horizon] * 4 + [1])):
        partition = random_partition(rng, points_of(objective, runs, step), rng.choice([0, 5, 40]))
        slopes = [
            [rng.uniform(-2, 2) * rng.choice(sizes) for _ in objective.start.low] for _ in partition.tree.cut
        ]
        plans.append(Plan(partition, _levels(rng, objective, len(partition)), np.array(slopes, np.float32)))
    return CellHints(tuple(plans))


def random_shared_cells(rng, objective, runs):
    points = points_of(objective, runs)
    hull, margin = (
        np.vstack([points, objective.start.low, objective.start.high]),
        rng.choice([0, 0.5, 10, 1e6]),
    )
    partition = random_partition(rng, points, 60)
    domain = np.array([hull.min(axis=0) - margin, hull.max(axis=0) + margin])
    return SharedHints(domain, partition, _levels(rng, objective, len(partition)))


def random_tubes(rng, objective, runs):
    partition = random_partition(rng, points_of(objective, runs, 0), 10)
    shape = (objective.horizon, len(products_of(objective.system)), CORNERS)
    multipliers = np.reshape(rng.choices([0, 0, 0.01, 0.3, 1, -1, 1e30], k=np.prod(shape)), shape)
    hints = TubeHints(partition, rng.choice([1, 1, 2, 3, 20]), rng.choice([1, 2, 3, 64]))
    changes = [{}, {"multipliers": multipliers.astype(np.float32)}] * 3 + [{"give_up": 0.0}]
    return replace(hints, **rng.choice(changes))


RANDOM_HINTS = [random_cells, random_shared_cells, random_tubes]
