"""The states, actions and rewards of one run, where a tube shows that they are those of the real numbers."""

from dataclasses import replace

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.networks.packing import REAL
from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.language.builders import select
from verified_bounds.model.problem import STEP, Variable
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.runs.point_tube import admissible, point_tube
from verified_bounds.step.interface import DOUBTFUL
from verified_bounds.step.system import System

SHARP = 1e-6  # the widest enclosure that stands for one number, relative to its column's largest
_NEGLIGIBLE = 1e-6  # a column is taken to be at least this large, relative to the largest


def listed_by_tube(objective: Objective, start: Floats, choices: Floats) -> Floats | None:
    """[step, node, end] for the nodes of `System.shown`, for as many steps as `choices[step, disturbance, end]` has.

    None if the tube is too wide to tell one run: it may then hold branches that only rounding takes.
    """
    system, graph, steps = objective.system, objective.system.graph, len(choices)
    shown = [node for group in system.shown.values() for node in group.values()]
    given = [graph.variable(variable.name) for variable in system.states + system.disturbances]
    recorded = sorted(set(shown) - set(given))
    recording = Objective(objective.problem, _recording(objective, recorded, steps), 1, objective.watch)
    low, high = admissible(recording.start, np.append(start, np.zeros(len(recorded) + 1)))
    reach = np.tile([np.inf, -np.inf], (steps + 1, len(low), 1))
    found = point_tube(recording).follow_here(
        recording, low[None], high[None], noise=choices, mode=REAL, reach=reach
    )
    over = reach[:, -1]
    length = int((over[:, 1] > 0).argmax())
    if found.kinds[0] & DOUBTFUL or not over[length, 0] == over[length, 1] == 1:
        return None
    columns = np.hstack(
        [reach[:length, : len(start)], choices[:length], reach[1 : length + 1, len(start) : -1]]
    )
    places = {node: place for place, node in enumerate(given + recorded)}
    listed = columns[:, [places[node] for node in shown]]
    scales = np.abs(listed).max(axis=(0, 2))
    tolerances = SHARP * np.maximum(scales, _NEGLIGIBLE * scales.max())
    return listed if np.isfinite(scales).all() and (np.ptp(listed, axis=2) <= tolerances).all() else None


def _recording(objective: Objective, recorded: list[int], steps: int) -> System:
    """With further states that hold the nodes' values of the step before, and last whether the run is over."""
    system, graph = objective.system, objective.system.graph
    zero, one = graph.constant(0), graph.constant(1)
    out_of_time = graph.add(Op.LE, graph.constant(steps - 1), graph.variable(STEP))
    ending = select(graph, out_of_time, one, system.terminal)
    records = [Variable(f"#record {j}", zero, zero) for j in range(len(recorded))]
    return replace(
        system,
        horizon=steps + 1,
        states=(*system.states, *records, Variable("#over", zero, zero, whole=True)),
        next=(*(select(graph, ending, zero, node) for node in system.next), *recorded, ending),
        reward=zero,
        terminal=graph.add(Op.LT, zero, graph.variable("#over")),
        allowed=one,
    )


def plainest(listed: Floats) -> Floats:
    """A number in each enclosure: a short decimal where it holds one."""
    low, high = listed[..., 0], listed[..., 1]
    middle = np.clip(low / 2 + high / 2, low, high)
    short = np.round(middle, 10) + 0.0
    return np.where((low <= short) & (short <= high), short, middle)
