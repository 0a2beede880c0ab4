"""Sample runs, for looking at a model before proving anything about it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from verified_bounds.errors import InputError
from verified_bounds.knowledge.inspection import Inspection, inspect_problem
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.problem import Problem
from verified_bounds.proof.objective import Box, Objective
from verified_bounds.search.runs import Choices, RunFinder, fitted, placed
from verified_bounds.search.simulation import BROKEN
from verified_bounds.search.witness import Witness, Witnesses

MOST_VALUES = 20_000_000  # in all the runs together
_MOST_BATCHES = 100  # of starts that `assume` or a broken run may turn down


@dataclass(frozen=True)
class Simulation:
    title: str
    runs: list[dict[str, Any]] = field(repr=False)  # each like a result's `worst`, but never replayed
    notes: list[str]

    @property
    def returns(self) -> list[float]:
        return [run["return"] for run in self.runs]

    def to_json(self) -> dict[str, Any]:
        return {"runs": self.runs, "notes": self.notes}


def simulate(problem: Problem, runs: int = 5, seed: int = 0) -> Simulation:
    """Runs with uniformly random starts, parameters and disturbances, inside the likely sets. Nothing is proved."""
    _require_problem(problem, "simulate")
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
        notes = list(knowledge.notes)
        if trouble := witnesses.trouble():
            notes.append(f"Runs that could not go on are left out. In one, {trouble}.")
        elif len(complete) < runs:
            notes.append(
                f"Only {len(complete)} of the random starts met `assume`: narrow [start] to where it holds."
            )
        return Simulation(
            problem.title or problem.name, [_described(witnesses, run) for run in complete], notes
        )


def inspect(problem: Problem) -> Inspection:
    """What the log supports, before any solving. Contradictions are listed, not raised."""
    _require_problem(problem, "inspect")
    with np.errstate(all="ignore"):
        return inspect_problem(problem, None if problem.log is None else _typical_path(problem))


def _require_problem(problem: Problem, caller: str) -> None:
    if not isinstance(problem, Problem):
        raise InputError(
            f"{caller} takes a problem, not {type(problem).__name__}: read a file with vb.load(path)"
        )


def _witnesses(knowledge: Knowledge) -> Witnesses:
    system = knowledge.system(None if knowledge.is_sure else 0)
    return Witnesses(RunFinder(Objective(knowledge.problem, system)))


def _described(witnesses: Witnesses, run: Choices) -> dict[str, Any]:
    return witnesses.describe(Witness(run, run.total, np.inf, False))


def _uniform(box: Box, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """Rounding would give the ends of a whole range half their chance, so it is widened first."""
    position = random.random((*shape, len(box.low)))
    return fitted(
        box,
        np.where(box.whole, np.floor(box.low + position * (box.high - box.low + 1)), placed(box, position)),
    )


def _draw(finder: RunFinder, count: int, random: np.random.Generator) -> list[Choices]:
    objective, size = finder.objective, max(count, finder.batch)
    complete: list[Choices] = []
    for _ in range(_MOST_BATCHES):
        starts = _uniform(objective.start, (size,), random)
        noise = _uniform(objective.noise, (size, objective.horizon), random)
        runs = finder.attempt(starts, noise)
        kept = np.flatnonzero(runs.kinds & BROKEN == 0)[: count - len(complete)]
        complete += [Choices(starts[i], noise[i], float(runs.totals[i])) for i in kept]
        if len(complete) == count or finder.broken is not None:
            break
    return complete


def _typical_path(problem: Problem) -> list[dict[str, float]]:
    """The run through the middle of every range, as far as it goes, or a random one if that cannot start."""
    try:
        witnesses = _witnesses(Knowledge(problem))
    except InputError:  # a contradiction, which the inspection lists, or no policy to follow
        return []
    objective = witnesses.objective
    start = placed(objective.start, np.full(len(objective.start.low), 0.5))
    noise = placed(objective.noise, np.full((objective.horizon, len(objective.noise.low)), 0.5))
    run = _described(witnesses, Choices(start, noise, 0.0))
    if not run["states"] and (drawn := _draw(witnesses.finder, 1, np.random.default_rng(0))):
        run = _described(witnesses, drawn[0])
    return [states | actions for states, actions in zip(run["states"], run["actions"], strict=True)]
