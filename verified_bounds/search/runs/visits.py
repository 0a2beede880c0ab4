"""Where runs go, roughly, so that the log's premises can be tested there."""

import numpy as np

from verified_bounds.claims.scope import Runs
from verified_bounds.errors import InputError
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.knowledge.odds import transitions
from verified_bounds.knowledge.statistics.locality import Points
from verified_bounds.model.problem import STEP
from verified_bounds.proof.objective import Objective
from verified_bounds.search.runs.simulation import Simulator
from verified_bounds.search.runs.worst_run import placed

_RUNS = 96
_MOST_WORK = 400_000  # interpreted instructions: about 10 ms
_FEWEST_RUNS = 6


def require_premises_along_runs(knowledge: Knowledge) -> None:
    if objections := knowledge.evidence.objections_along(visited_points(knowledge)):
        raise InputError(objections[0])


def visited_points(knowledge: Knowledge) -> Points:
    """The states and actions of runs inside the likely sets, the central run's first."""
    if not knowledge.evidence.tails:
        return {}
    system = Runs("lower", 0).system(knowledge)
    shown = {**system.shown["states"], **system.shown["actions"]}
    objective = Objective(knowledge.problem, system)
    simulator, random = Simulator(objective, list(shown.values())), np.random.default_rng(0)
    steps = min(
        transitions(knowledge.problem), max(10 * _MOST_WORK // (_FEWEST_RUNS * simulator.step_cost), 1)
    )
    count = int(np.clip(_MOST_WORK // (max(steps, 1) * simulator.step_cost), _FEWEST_RUNS, _RUNS))
    # By turns: in the middle of every range, held at a corner, and anywhere.
    starts = random.random((count, len(objective.start.low)))
    noise = random.random((count, steps, len(objective.noise.low)))
    starts[0], noise[0::3] = 0.5, 0.5
    starts[1::3], noise[1::3] = np.round(starts[1::3]), np.round(noise[1::3, :1])
    trace = simulator.run(placed(objective.start, starts), placed(objective.noise, noise), trace=True).trace
    points = {name: trace[..., k].ravel() for k, name in enumerate(shown, -len(shown))}
    return points | {STEP: np.tile(np.arange(steps, dtype=float), count)}
