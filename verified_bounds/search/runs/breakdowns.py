"""Puts a broken run into words: an undefined formula, sources in conflict, or a state that nothing bounds."""

from dataclasses import replace

import numpy as np

from verified_bounds.arithmetic.forms.layout import CENTRE
from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.graph import Graph
from verified_bounds.model.requirements import TRUE
from verified_bounds.proof.objective import Objective
from verified_bounds.search.runs.simulation import BROKEN, UNBOUNDED, Runs, Simulator
from verified_bounds.search.runs.worst_run import Choices, RunFinder
from verified_bounds.step.interface import CONFLICT, UNDEFINED

_SYMBOLS = {
    Op.DIV: "a division",
    Op.MOD: "a remainder (% or wrap)",
    Op.POW: "a power",
    Op.POWI: "a power",
    Op.FLOW: "the solution of the rates",
}


def breakdown_in(finder: RunFinder, run: Choices) -> str | None:
    """What goes wrong in a run, where, and the remedy."""
    objective, system = finder.objective, finder.objective.system
    runs = finder.simulator.run(run.start[np.newaxis], run.noise[np.newaxis])
    if not runs.kinds[0] & BROKEN:
        return None
    kind, culprit, step = int(runs.kinds[0]), int(runs.culprits[0]), int(runs.lengths[0])
    values = zip(system.states + system.disturbances, [*runs.states[0], *run.noise[step]], strict=True)
    named = ", ".join(
        f"{variable.name} = {value:.6g}" for variable, value in values if variable.name.isidentifier()
    )
    where = f"at step {step}, where {named}"
    if kind == UNBOUNDED:
        if culprit == len(system.states):
            return f"the reward overflows {where}"
        if np.abs(runs.states).max() > 1e100 or _has_formula(objective, culprit):
            return f"next.{system.states[culprit].name} overflows {where}. Limit it with clip, or shorten the horizon"
        return (
            f"nothing bounds next.{system.states[culprit].name} {where}. "
            "Add an equation, an expert's range or logged rows that apply there"
        )
    node = finder.simulator.tape.node_of(culprit)
    if system.graph[node].op is Op.FLOW:
        return _lost_flow(finder, runs, run)
    if kind & CONFLICT and node in system.limits:
        return _conflict(objective, node, runs, run, where)
    return (
        f"{operation_name(objective, node)} {'is' if kind & UNDEFINED else 'may be'} undefined {where}. "
        "Guard it with `a if condition else b`, or narrow the ranges"
    )


def _lost_flow(finder: RunFinder, runs: Runs, run: Choices) -> str:
    """The step is taken again in this thread, whose memory then shows where it stopped."""
    objective, step, simulator = finder.objective, int(runs.lengths[0]), finder.simulator
    simulator.run(runs.states, run.noise[np.newaxis, step : step + 1], step)
    field, flow, problem = (
        objective.step.field,
        objective.step.flow_memory(simulator.tape, 0),
        objective.problem,
    )
    assert field is not None
    values = dict(zip(problem.rates, flow.path.rows[:, CENTRE].tolist(), strict=False))
    time = (step + float(flow.reached[0])) * float(problem.period or 1)
    listed = ", ".join(f"{name} = {value:.6g}" for name, value in values.items())
    begun = zip(objective.system.states, run.start, strict=True)
    start = ", ".join(f"{state.name} = {value:.6g}" for state, value in begun if state.name.isidentifier())
    where = f"at time {time:.6g}{listed and f', where {listed}'}, in the run from {start}"
    before = max(1.0, float(np.abs(runs.states).max(where=np.abs(runs.states) < float(TRUE), initial=0.0)))
    if (node := field.culprit(flow)) is None or max(map(abs, values.values()), default=0.0) > 1e6 * before:
        return f"the solution blows up, or changes too fast to follow, {where}. Check the rates, or shorten the horizon"
    return (
        f"{_name_of(field.graph, node)} reaches the edge of its domain {where}. "
        "Keep its argument inside, as in sqrt(max(x, 0)), or narrow the ranges"
    )


def _conflict(objective: Objective, node: int, runs: Runs, run: Choices, where: str) -> str:
    """Names the source with the highest floor and the one with the lowest ceiling."""
    system, step = objective.system, int(runs.lengths[0])
    graph, limits = system.graph, system.limits[node]
    far = graph.constant(10**300)
    ends = [graph.add(Op.SELECT, r.when, r.low, graph.add(Op.NEG, far)) for r in limits.ranges]
    ends += [graph.add(Op.SELECT, r.when, r.high, far) for r in limits.ranges]
    idle = replace(
        system,
        next=tuple(graph.variable(s.name) for s in system.states),
        terminal=graph.constant(0),
        reward=far,
    )
    probe = Simulator(Objective(objective.problem, idle), ends)
    trace = probe.run(runs.states, run.noise[np.newaxis, step : step + 1], step, trace=True).trace
    lows, highs = trace[0, 0, len(system.states) + 1 :].reshape(2, -1)
    floor, ceiling = limits.ranges[lows.argmax()], limits.ranges[highs.argmin()]
    return (
        f"{floor.source} puts next.{limits.state} at {lows.max():.6g} or more, but {ceiling.source} at "
        f"{highs.min():.6g} or less, {where}. Widen one of them, or restrict it with `when`"
    )


def _has_formula(objective: Objective, state: int) -> bool:
    low, high = objective.problem.equations.get(objective.system.states[state].name, (0, 1))
    return low == high


def operation_name(objective: Objective, node: int) -> str:
    return _name_of(objective.system.graph, node)


def _name_of(graph: Graph, node: int) -> str:
    op, _, payload = graph[node]
    return f"a formula ({payload})" if op is Op.UNDEFINED else _SYMBOLS.get(op, op.name.lower())
