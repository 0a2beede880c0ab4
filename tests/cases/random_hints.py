"""Hints that no search would give. Whatever they are, the bounds must hold."""

from dataclasses import replace
from functools import reduce

import numpy as np
from oracles.exact_formulas import ends, evaluate, multiply
from oracles.exact_runs import COMBINE

from verified_bounds.claims.lowering.excursions import BUDGET
from verified_bounds.claims.lowering.returns import EXTREME
from verified_bounds.claims.scope import Mean, Runs
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.proof.cells.per_step import CellHints, Plan
from verified_bounds.proof.cells.shared import SharedHints
from verified_bounds.proof.cells.terms import TermHints, terms_of
from verified_bounds.proof.legs.course import Course
from verified_bounds.proof.legs.cut_tubes import CutHints
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.partition import LEAF, Partition
from verified_bounds.proof.quadratic import planes
from verified_bounds.proof.quadratic.facts import SIZES, Operation
from verified_bounds.proof.regions.closed_loop import ClosedLoop
from verified_bounds.proof.start_bounds import occupied
from verified_bounds.proof.states.counted import StateHints
from verified_bounds.proof.states.multiples import MOST_DENOMINATOR
from verified_bounds.proof.tubes.monotone import MOST_OVERHANG, OVERHANG
from verified_bounds.proof.tubes.products import CORNERS, Products
from verified_bounds.proof.tubes.propagation import MOST_ORDER, TubeHints
from verified_bounds.search.legs.frames import coordinates
from verified_bounds.search.quadratic.leaf_solver import LeafSolver, Wanted
from verified_bounds.search.quadratic.operations import first_hints
from verified_bounds.search.quadratic.watching import watched_rounds
from verified_bounds.search.runs.worst_run import RunFinder
from verified_bounds.search.states.probes import countable
from verified_bounds.search.tubes.multipliers import products_of, with_products
from verified_bounds.search.tubes.nonlinear import nonlinear_nodes
from verified_bounds.search.tubes.tuning import Tuner
from verified_bounds.step.hints import MOST_BRANCHES, MOST_DEPTH, MOST_FLATTEN, MOST_TRACED, StepHints


def objective_of(problem, side="lower", excursions=None, mean=False):
    return Objective.of(Mean(side) if mean else Runs(side, excursions), Knowledge(problem))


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


def random_monotone(rng):
    """The fields that tubes and quadratic value functions share."""
    return {
        "monotone": rng.random() < 0.4,
        "overhang": rng.choice([0, 1.17, OVERHANG, OVERHANG, MOST_OVERHANG]),
    }


def random_tubes(rng, objective, runs):
    partition = random_partition(rng, points_of(objective, runs, 0), 10)
    hints = TubeHints(partition, rng.choice([1, 1, 2, 3, 20]), rng.choice([1, 2, 3, 64]))
    hints = replace(hints, **random_monotone(rng))
    if rng.random() < 0.5:
        hints = replace(hints, join=rng.choice([0, 0.3, 1]), lean=rng.choice([0, 0.1, 1]))
    if rng.random() < 0.2:
        hints = replace(hints, named=random_names(rng, objective))
    if rng.random() < 0.5:
        hints = replace(hints, slopes=random_slopes(rng, objective))
    match rng.randrange(7):
        case 0:
            return replace(hints, give_up=0.0)
        case 1 | 2:
            return with_products(
                hints, objective, _multipliers(rng, objective, len(products_of(objective.system)))
            )
        case 3:
            factors = tuple(zip(random_names(rng, objective), random_names(rng, objective), strict=False))[:3]
            return replace(hints, products=Products(factors, _multipliers(rng, objective, len(factors))))
    return hints


def random_cut_tubes(rng, objective, runs):
    """The cuts go through the runs' own coordinates. Entries that count as 0 are filled like any other."""
    states, later = len(objective.start.low), range(1, objective.horizon)
    stations = np.array([0, *sorted(rng.sample(later, rng.randint(0, len(later))))])
    sizes = rng.choice([[0], [1], [0, 0.3, 1, 3], [0, 0.3, 1, 3], [0, 1, 1e-44, 1e9, 1e38]])
    entries = [rng.uniform(-2, 2) * rng.choice(sizes) for _ in range(len(stations) * states**2)]
    shears = np.array(entries, np.float32).reshape(-1, states, states)
    course = Course(stations, shears, rng.choice([1, 1, 2, 3, 20]), rng.choice([1, 2, 3, 64]))
    if rng.random() < 0.5:
        course = replace(course, join=rng.choice([0, 0.3, 1]), lean=rng.choice([0, 0.1, 1]))
    plans, frames = [], zip(stations, course.counted_shears(objective), strict=True)
    sizes = rng.choice([[1], [0, 0.3, 1, 3], [0, 1, 1e-44, 1e9, 1e38]])
    for step, shear in list(frames)[: rng.choice([len(stations)] * 4 + [1])]:
        points = np.nan_to_num(coordinates(points_of(objective, runs, step), shear)).clip(-1e300, 1e300)
        partition = random_partition(rng, points, rng.choice([0, 5, 40]))
        slopes = [[rng.uniform(-2, 2) * rng.choice(sizes) for _ in range(states)] for _ in partition.tree.cut]
        plans.append(Plan(partition, np.zeros((len(partition), 0), np.uint8), np.array(slopes, np.float32)))
    return CutHints(course, tuple(plans))


def random_states(rng, objective, runs):
    """Denominators that are right, absent or false; cuts inside the ranges, on their ends and far away."""
    denominators, noise = countable(objective), objective.noise
    if denominators is None or rng.random() < 0.3:
        denominators = np.array(rng.choices([0, 0, 0, 0, 1, 3, 20, 2**30], k=len(objective.start.low)))
    sides = rng.choices(range(len(noise.low)), k=rng.choice([0, 1, 4])) if len(noise.low) else []
    ranges = [(noise.low[side], noise.high[side]) for side in sides]
    edges = [rng.choice([rng.uniform(*ends), sum(ends) / 2, *ends, 0.0, -1e308]) for ends in ranges]
    partition = random_partition(rng, points_of(objective, runs, 0), 10)
    most = rng.choice([0, 20, 3000, 3000, 3000, 3000])
    return StateHints(partition, denominators, np.array(sides, np.int64), np.array(edges, float), most)


def random_slopes(rng, objective):
    """Mostly on the kinks and comparisons, where they count."""
    names = [objective.step.names[node] for node in nonlinear_nodes(objective) if rng.random() < 0.8]
    slopes = rng.choice([[1e300], [0, 1e-300, 0.1, 0.5, 1, 3, 1e9, 1e300]])
    return tuple((name, rng.choice(slopes)) for name in [*names, *random_names(rng, objective)[:3]])


def solved_quadratic(objective, partition=None, slopes=None, **others):
    """With the solver's multipliers, which leave a false fact or row the least room to hide."""
    if slopes is None:
        slopes = tuple((name, 1e300) for name in Tuner(RunFinder(objective)).comparisons)
    hints = replace(first_hints(objective, 20, slopes), partition=partition or Partition.whole(), **others)
    solver, wanted = LeafSolver(objective, hints), Wanted(np.inf, 1e-5, relaxed=True)
    for leaf, low, high in zip(*occupied(hints.partition, objective.start), strict=True):
        found = solver.solve(low, high, wanted)
        if found.multipliers is not None:
            hints.multipliers[int(leaf)] = found.multipliers
        if found.planes is not None:
            hints.planes[int(leaf)] = found.planes
    return hints


def random_watched(rng, objective):
    """Half the time nothing. Otherwise the search's rounds, any values, or both; some rounds are empty."""
    if rng.random() < 0.5:
        return {}
    graph, names = objective.system.graph, objective.step.names
    pairs = [
        tuple(names.get(operand) for operand in rng.sample(graph[node].operands, 2))
        for node in names
        if len(graph[node].operands) == 2
    ]
    singles = [(name,) for name in [*objective.step.nodes, *random_names(rng, objective)[:3]]]
    values = [*singles, *pairs, *(rng.choice(singles) + rng.choice(singles) for _ in range(3))]
    made_up = tuple(tuple(rng.choices(values, k=k)) for k in (rng.choice([0, 3]), rng.choice([1, 8])))
    own = watched_rounds(objective)
    rounds = rng.choice([own, own + made_up, made_up + own, made_up]) or made_up
    return {"watched": rounds, "window": rng.choice([0, 1, 2, objective.horizon, 40])}


def random_planes(rng, objective, hints, sizes=(0.1, 1, 1, 3)):
    """Most entries are in range and in order, so that they count."""
    facts, ends = sum(SIZES[op][1] for op, _ in hints.operations), 2 * sum(map(len, hints.watched))
    per_step, listed = planes.CORNERS * facts, []
    for step in range(objective.horizon):
        for _ in range(ends):
            count = rng.choice([0, 1, 1, 3])
            listed.append(
                sorted(rng.randint(0, (min(step, hints.window) + 1) * per_step) for _ in range(count))
            )
    numbers = np.array([number for own in listed for number in own], np.int32)
    weights = np.array([rng.uniform(-0.3, 1) * rng.choice(sizes) for _ in numbers], np.float32)
    return planes.Planes(hints.window, np.cumsum([0, *map(len, listed)]), numbers, weights)


def spoiled_planes(rng, own):
    """A few entries are for another corner, fact or step, or for none."""
    numbers, limits = own.numbers.copy(), np.iinfo(np.int32)
    for _ in range(rng.choice([0, 1, 3]) if len(numbers) else 0):
        old = int(numbers[place := rng.randrange(len(numbers))])
        numbers[place] = rng.choice(
            [old ^ 1, old ^ 2, old ^ 3, old ^ 4, old // 2, -1, limits.min, limits.max]
        )
    return own._replace(numbers=numbers, weights=_spoiled(rng, own.weights))


def random_quadratic(rng, objective, runs):
    partition, slopes = random_partition(rng, points_of(objective, runs, 0), 2), random_slopes(rng, objective)
    others = random_monotone(rng) | random_watched(rng, objective)
    if rng.random() < 0.6:
        return solved_quadratic(objective, partition, slopes, **others)
    hints = replace(first_hints(objective, rng.choice([1, 2, 20]), slopes), partition=partition, **others)
    names = [*objective.step.nodes, None]
    made_up = [
        Operation(op, tuple(rng.choices(names, k=SIZES[op][0]))) for op in rng.sample(sorted(SIZES), 2)
    ]
    hints = replace(hints, operations=hints.operations + tuple(made_up[: rng.randrange(3)]))
    if rng.random() < 0.3:
        hints = replace(hints, named=random_names(rng, objective))
    shape, sizes = (
        (objective.horizon, hints.width(objective)),
        rng.choice([[0, 0.1, 1], [0, 1, -1, 1e-44, 1e38]]),
    )
    for node in range(len(partition)):
        table = [rng.random() * rng.choice(sizes) for _ in range(shape[0] * shape[1])]
        hints.multipliers[node] = np.array(table, np.float32).reshape(shape)
        if hints.watched and rng.random() < 0.8:
            hints.planes[node] = random_planes(rng, objective, hints, sizes)
    return hints


def random_terms(rng, objective, runs):
    """Terms may be listed twice, or not at all."""
    names, parts = [*terms_of(objective), None], range(rng.randint(1, 3))
    terms = tuple(tuple(rng.choices(names, k=rng.randint(0, 2))) for _ in parts)
    return TermHints(terms, tuple(random_cells(rng, objective, runs) for _ in parts))


def _spoiled(rng, table):
    """A few entries are changed a little, in sign, or to the ends of their type."""
    table, limits = table.copy(), np.finfo(table.dtype)
    for _ in range(rng.choice([1, 3, table.size]) if table.size else 0):
        old = table.flat[place := rng.randrange(table.size)]
        near = [0, -old, old * rng.uniform(0.5, 1), rng.choice([-1e-3, 1e-3])]
        table.flat[place] = rng.choice([*near, *near, limits.smallest_subnormal, limits.max, limits.min])
    return table


def _extreme_tube(rng, hints):
    slopes = tuple((name, rng.choice([slope, 5e-324, 1e300])) for name, slope in hints.slopes)
    hints = replace(hints, slopes=slopes, order=rng.choice([1, MOST_ORDER]), lean=rng.choice([0, 1]))
    return replace(hints, monotone=True, overhang=rng.choice([0, 5e-324, 1, MOST_OVERHANG]))


def hostile_tubes(rng, objective, runs):
    hints = _extreme_tube(rng, random_tubes(rng, objective, runs))
    return with_products(
        hints, objective, _spoiled(rng, _multipliers(rng, objective, len(products_of(objective.system))))
    )


def hostile_quadratic(rng, objective, runs):
    """Multipliers near the solver's give a bound that beats the tube's, so a fault in it shows."""
    others = random_monotone(rng) | random_watched(rng, objective)
    hints = solved_quadratic(objective, None, random_slopes(rng, objective), **others)
    if hints.watched:
        own = hints.planes.get(0)
        if own is None or not len(own.numbers):
            own = random_planes(rng, objective, hints)
        window = rng.choice([hints.window, hints.window, 0, planes.MOST_WINDOW])
        hints = replace(hints, planes={0: spoiled_planes(rng, own)}, window=window)
    spoiled = {leaf: _spoiled(rng, table) for leaf, table in hints.multipliers.items()}
    return replace(_extreme_tube(rng, hints) if rng.random() < 0.3 else hints, multipliers=spoiled)


def hostile_cut_tubes(rng, objective, runs):
    hints = random_cut_tubes(rng, objective, runs)
    plans = tuple(Plan(plan.partition, plan.levels, _spoiled(rng, plan.slopes)) for plan in hints.plans)
    return CutHints(replace(hints.course, shears=_spoiled(rng, hints.course.shears)), plans)


def hostile_states(rng, objective, runs):
    """Denominators that are a factor off, and cuts that are repeated or one double apart."""
    hints = random_states(rng, objective, runs)
    denominators = [
        min(rng.choice([d, d, d // 2, d // 5, 3 * d, d + 1]), MOST_DENOMINATOR) for d in hints.denominators
    ]
    edges = [hints.edges, np.nextafter(hints.edges, np.inf), _spoiled(rng, hints.edges)]
    return StateHints(
        hints.partition, np.array(denominators), np.tile(hints.sides, 3), np.concatenate(edges), 3000
    )


def hostile_terms(rng, objective, runs):
    """Parts also list nodes that are no terms, such as the sums that hold them."""
    hints = random_terms(rng, objective, runs)
    return replace(hints, terms=tuple(own + random_names(rng, objective) for own in hints.terms))


def _multipliers(rng, objective, products):
    shape = (objective.horizon, products, CORNERS)
    return np.reshape(rng.choices([0, 0, 0.01, 0.3, 1, -1, 1e30], k=np.prod(shape)), shape).astype(np.float32)


def random_names(rng, objective):
    """With repeats, and names of nothing."""
    names = list(objective.step.nodes)
    odd = [None, ("next", "nothing"), ("inverse", rng.choice(names)), ("difference", 0, 1)]
    return tuple(rng.choices(names + odd, k=rng.choice([0, 1, 5, 40])))


def with_random_step(rng, objective):
    """Half the time, the same objective under other hints for its step."""
    if rng.random() < 0.5:
        return objective
    limits = rng.choice([0, 1, 3, MOST_DEPTH]), rng.choice([1, 2, 5, MOST_BRANCHES])
    step = StepHints(random_names(rng, objective), rng.choice([0, 0.5, 1, 3, MOST_FLATTEN]), *limits)
    step = replace(step, traced=rng.choice([0, 3, MOST_TRACED]))
    return Objective(objective.problem, objective.system, objective.sign, hints=step)


def random_order(rng, objective):
    """Each node after its children, but otherwise shuffled."""
    loop = ClosedLoop(objective, linked=True)
    ranks = []
    for children in loop.children:
        ranks.append(max((ranks[child] for child in children), default=0) + 0.001 + rng.random())
    return tuple(name for _, name in sorted(zip(ranks, loop.order, strict=True), key=lambda pair: pair[0]))


def random_multipliers(rng, objective, nodes):
    return {
        (step, node): {i: rng.choice([0.0, 1.0, rng.gauss(0, 1)]) for i in range(3)}
        for step in range(objective.horizon + 1)
        for node in range(nodes)
        if rng.random() < 0.8
    }


HOSTILE_HINTS = [hostile_tubes, hostile_quadratic, hostile_cut_tubes, hostile_states, hostile_terms]
RANDOM_HINTS = [
    random_cells,
    random_shared_cells,
    random_tubes,
    random_cut_tubes,
    random_states,
    random_quadratic,
    random_terms,
]
