"""What the pictures of a flow or a requirement show: the proved tube and the worst run, on a time axis."""

from dataclasses import dataclass

import numpy as np

from verified_bounds.advice.signals import Signals
from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.environment import require_safe_arithmetic
from verified_bounds.model.problem import Problem
from verified_bounds.proof.maps.between import proved_tube
from verified_bounds.proof.maps.reach import Ranges
from verified_bounds.report.regions import Region, regions_of
from verified_bounds.report.runs import shown_run
from verified_bounds.search.budget import Budget
from verified_bounds.search.solution import Solution

MOST_STATES = 12

_LEAST_SECONDS, _MOST_SECONDS = 3.0, 10.0
_MOST_PARTS, _STRETCHES, _MOST_NOTES = 16, 400, 100
_CURVE_POINTS = 600


@dataclass(frozen=True, eq=False)
class Motion:
    """With rates, range i holds up to the next edge. Otherwise, and for the last, it holds at `edges[i]`."""

    names: list[str]
    edges: Floats
    ranges: Ranges
    times: Floats
    path: dict[str, Floats]  # of the run, at those times
    regions: list[Region]


def has_motion(problem: Problem) -> bool:
    return bool(problem.states) and (
        problem.period is not None or problem.flows or problem.requirement is not None
    )


def motion_of(result: Solution) -> Motion:
    require_safe_arithmetic()
    problem, regions = result.problem, regions_of(result.problem)
    telling = telling_states(result, regions)[:MOST_STATES]
    names = [state.name for state in problem.states if state.name in telling]
    parts, moving = _MOST_PARTS if problem.rates else 1, len(problem.rates.keys() & names)
    while parts > 1 and (parts * problem.horizon > _STRETCHES or 2 * parts * moving > _MOST_NOTES):
        parts //= 2
    with np.errstate(all="ignore"):
        with Budget(min(max(_LEAST_SECONDS, result.seconds), _MOST_SECONDS)) as budget:
            budget.enforce()
            tube = proved_tube(result.proof, result.excursions, names, parts, budget.watch)
        times, path = _curve(result, names)
    unit = float(problem.period or 1)
    edges = np.arange(problem.horizon * parts + 1) / parts * unit
    ranges = tube.instants
    if problem.rates:  # the end follows the last jump, and so lies in no stretch
        pairs = (tube.stretches.low, ranges.low), (tube.stretches.high, ranges.high)
        ranges = Ranges(*({n: np.append(inner[n], at[n][-1]) for n in names} for inner, at in pairs))
    return Motion(names, edges, ranges, times * unit, path, regions)


def _curve(result: Solution, names: list[str]) -> tuple[Floats, dict[str, Floats]]:
    """In steps, up to the run's end."""
    problem, run, side = result.problem, shown_run(result)[1], result.proof.claims[0].scope.side
    if not run or not run["states"] or side not in result.unlisted:
        return np.zeros(0), {name: np.zeros(0) for name in names}
    steps, graph = len(run["states"]), problem.graph.copy()
    count = max(1, _CURVE_POINTS // steps) if problem.rates else 1
    times = np.arange(steps * count + 1) / count
    if problem.rates:  # so that a jump is drawn upright
        times = np.union1d(times, np.arange(1, steps + 1) - 1e-6)
    nodes = {name: graph.variable(name) for name in names}
    signals = Signals(result.proof.knowledge, run, result.unlisted[side], graph, list(nodes.values()))
    return times, {name: signals.at(node, times) for name, node in nodes.items()}


def telling_states(result: Solution, regions: list[Region]) -> list[str]:
    """First those of the failure, of the requirement's boxes and of the reward, then what drives the first of them."""
    problem = result.problem
    states = [state.name for state in problem.states]

    def read(*roots: int) -> list[str]:
        names = problem.graph.reads(*roots)
        return [name for name in states if name in names]

    obstacles_first = sorted(regions, key=lambda region: region.kind != "avoid")
    found = [
        *(result.failure["values"] if result.failure else ()),
        *(name for region in obstacles_first for name in region.sides),
        *read(problem.reward, *filter(None, [problem.reward_rate])),
    ]
    first = next((name for name in found if name in states), states[0])
    drivers = read(*problem.rates.get(first, problem.equations.get(first, ())))
    # A mode or a counter makes a poor axis.
    whole = {state.name for state in problem.states if state.whole}
    others = sorted([first, *drivers, *states], key=lambda name: name in whole)
    return [name for name in dict.fromkeys([*found, *others]) if name in states]
