"""Sample runs, for looking at a model before proving anything about it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from verified_bounds.advice.coverage import notes_on
from verified_bounds.advice.inspection import Inspection, inspect_problem
from verified_bounds.advice.more_data import Trajectory
from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.claims.scope import Runs
from verified_bounds.errors import InputError
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.knowledge.statistics.locality import Points
from verified_bounds.model.problem import Problem
from verified_bounds.model.rules.validation import require_problem
from verified_bounds.proof.objective import Box, Objective
from verified_bounds.search.runs.listing import Listing, json_pieces, plain
from verified_bounds.search.runs.simulation import BROKEN, EXCLUDED
from verified_bounds.search.runs.traces import VALUES_AT_ONCE, Traces, showing
from verified_bounds.search.runs.visits import visited_points
from verified_bounds.search.runs.witness import Witnesses
from verified_bounds.search.runs.worst_run import RunFinder, fitted, placed

MOST_VALUES = 20_000_000  # in all the runs together
_MOST_IN_LISTS = 250_000  # values. A dict for each step takes about 30 times the room of an array
_MOST_BATCHES = 100  # of starts that `assume` or a broken run may turn down


@dataclass(frozen=True)
class Simulation:
    title: str
    runs: Sequence[dict[str, Any]] = field(repr=False)  # each like a result's `worst`, but never replayed
    notes: list[str]
    returns: list[float] = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        return {"runs": plain(self.runs), "notes": self.notes}

    def json_pieces(self) -> Iterator[str]:
        """The text of `to_json`, without ever holding it all."""
        return json_pieces({"runs": self.runs, "notes": self.notes})


def simulate(problem: Problem, runs: int = 5, seed: int = 0) -> Simulation:
    """Runs with uniformly random starts, parameters and disturbances, inside the likely sets. Nothing is proved."""
    require_problem(problem, "simulate")
    most = max(1, MOST_VALUES // (problem.horizon * (len(problem.variables) + len(problem.actions) + 1)))
    if not isinstance(runs, int) or not 1 <= runs <= most:
        raise InputError(f"--runs must be a whole number from 1 to {most:,} for this problem, not {runs}")
    if not isinstance(seed, int) or seed < 0:
        raise InputError(f"--seed must be a whole number, 0 or more, not {seed}")
    with np.errstate(all="ignore"):
        knowledge = Knowledge(problem)
        witnesses = _witnesses(knowledge)
        complete = _draw(witnesses.finder, runs, np.random.default_rng(seed))
        witnesses.refuse_broken()
        notes = notes_on(knowledge.evidence, problem)
        if breakdown := witnesses.breakdown():
            notes.append(f"Runs that could not go on are left out. In one, {breakdown}.")
        elif len(complete) < runs:
            notes.append(
                f"Only {len(complete)} of the random starts met `assume`: narrow [start] to where it holds."
            )
        is_short = runs * problem.horizon * complete.width <= _MOST_IN_LISTS
        listed = plain(complete.runs()) if is_short else complete.runs()
        return Simulation(problem.title or problem.name, listed, notes, complete.returns())


def inspect(problem: Problem) -> Inspection:
    """What the log supports, before any solving. Contradictions are listed, not raised."""
    require_problem(problem, "inspect")
    with np.errstate(all="ignore"):
        return inspect_problem(problem) if problem.log is None else inspect_problem(problem, *_runs(problem))


def _witnesses(knowledge: Knowledge) -> Witnesses:
    system = Runs("lower", None if knowledge.is_sure else 0).system(knowledge)
    return Witnesses(RunFinder(Objective(knowledge.problem, system)))


def _uniform(box: Box, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """Rounding would give the ends of a whole range half their chance, so it is widened first."""
    points = random.random((*shape, len(box.low)))
    rows, stride = points.reshape(math.prod(shape), len(box.low)), VALUES_AT_ONCE // (1 + len(box.low))
    for first in range(0, len(rows), stride):
        position = rows[first : first + stride]
        whole = np.floor(box.low + position * (box.high - box.low + 1))
        position[:] = fitted(box, np.where(box.whole, whole, placed(box, position)))
    return points


def _attempts(
    finder: RunFinder, count: int, random: np.random.Generator
) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Tries so many random runs, a few at a time, and gives the starts, noise and returns of the complete ones."""
    objective, sides = finder.objective, len(finder.objective.noise.low)
    every_start = _uniform(objective.start, (count,), random)
    size = 1 + VALUES_AT_ONCE // (objective.horizon * (1 + sides))
    for starts in np.split(every_start, range(size, count, size)):
        if (finder.simulator.run(starts, np.zeros((len(starts), 1, sides))).kinds == EXCLUDED).all():
            random.bit_generator.advance(len(starts) * objective.horizon * sides)  # type: ignore[attr-defined]
            continue
        noise = _uniform(objective.noise, (len(starts), objective.horizon), random)
        runs = finder.attempt(starts, noise)
        kept = runs.kinds & BROKEN == 0
        yield (starts, noise, runs.totals) if kept.all() else (starts[kept], noise[kept], runs.totals[kept])


def _draw(finder: RunFinder, count: int, random: np.random.Generator) -> Traces:
    complete, simulator = Traces(finder.objective), showing(finder.objective)
    for _ in range(_MOST_BATCHES):
        for found in _attempts(finder, max(count, finder.batch), random):
            if wanted := min(count - len(complete), len(found[0])):
                complete.follow(simulator, *(part[:wanted] for part in found))
            if len(complete) == count:
                return complete
        if finder.broken is not None:
            break
    return complete


def _runs(problem: Problem) -> tuple[Trajectory, Points]:
    try:
        knowledge = Knowledge(problem)
        return _typical_path(_witnesses(knowledge).finder), visited_points(knowledge)
    except InputError:  # a contradiction, which the inspection lists, or no policy to follow
        return [], {}


def _typical_path(finder: RunFinder) -> Sequence[dict[str, float]]:
    """The run through the middle of every range, as far as it goes, or a random one if that cannot start."""
    objective, middle = finder.objective, Traces(finder.objective)
    start, noise = (
        placed(box, np.full((1, len(box.low)), 0.5)) for box in (objective.start, objective.noise)
    )
    middle.follow(
        showing(objective), start, np.broadcast_to(noise, (1, objective.horizon, noise.size)), np.zeros(1)
    )
    [run] = middle.runs()
    if not run["states"]:
        run = next(iter(_draw(finder, 1, np.random.default_rng(0)).runs()), run)
    return Listing(lambda step: run["states"][step] | run["actions"][step], range(len(run["states"])))
