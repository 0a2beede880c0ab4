"""Sample runs, for looking at a model before proving anything about it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from verified_bounds.advice.coverage import notes_on
from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.claims.law_question import has_laws
from verified_bounds.claims.scope import Runs
from verified_bounds.errors import InputError
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.figures import counted
from verified_bounds.model.laws import Banded
from verified_bounds.model.problem import Problem
from verified_bounds.model.rules.validation import require_problem
from verified_bounds.proof.objective import Box, Objective
from verified_bounds.search.runs.listing import Listing, json_pieces, plain
from verified_bounds.search.runs.simulation import BROKEN, EXCLUDED
from verified_bounds.search.runs.traces import VALUES_AT_ONCE, Traces, showing
from verified_bounds.search.runs.witness import Witnesses
from verified_bounds.search.runs.worst_run import RunFinder, fitted, placed

MOST_VALUES = 20_000_000  # in all the runs together
_MOST_IN_LISTS = 250_000  # values. A dict for each step takes about 30 times the room of an array
_MOST_BATCHES = 100  # of starts that `assume` or a broken run may turn down

# The starts and the disturbances of so many random runs, a few at a time.
_Choices = Callable[[int, np.random.Generator], Iterator[tuple[Floats, Floats]]]


@dataclass(frozen=True)
class Simulation:
    title: str
    runs: Sequence[dict[str, Any]] = field(repr=False)  # each like a result's `worst`, but never replayed
    notes: list[str]
    returns: list[float] = field(repr=False)
    is_of_laws: bool = False
    is_required: bool = False  # then the returns are a requirement's margins

    def to_json(self) -> dict[str, Any]:
        return {"runs": plain(self.runs), "notes": self.notes}

    def json_pieces(self) -> Iterator[str]:
        """The text of `to_json`, without ever holding it all."""
        return json_pieces({"runs": self.runs, "notes": self.notes})


def simulate(problem: Problem, runs: int = 5, seed: int = 0) -> Simulation:
    """Random runs, which prove nothing. What has no law is drawn uniformly, inside the likely sets."""
    require_problem(problem, "simulate")
    most = max(1, MOST_VALUES // (problem.horizon * (len(problem.variables) + len(problem.actions) + 1)))
    if not isinstance(runs, int) or not 1 <= runs <= most:
        raise InputError(f"--runs must be a whole number from 1 to {most:,} for this problem, not {runs}")
    if not isinstance(seed, int) or seed < 0:
        raise InputError(f"--seed must be a whole number, 0 or more, not {seed}")
    with np.errstate(all="ignore"):
        knowledge = Knowledge(problem)
        finder, choices = _source(knowledge)
        witnesses, complete = Witnesses(finder), _draw(finder, choices, runs, np.random.default_rng(seed))
        notes = notes_on(knowledge.evidence, problem)
        if has_laws(problem):  # a run that breaks down may then be too rare to matter
            notes += _notes_on_draws(knowledge)
        else:
            witnesses.refuse_broken()
        if breakdown := witnesses.breakdown():
            notes.append(f"Runs that could not go on are left out. In one, {breakdown}.")
        elif len(complete) < runs:
            notes.append(
                f"Only {len(complete)} of the random starts met `assume`: narrow [start] to where it holds."
            )
        is_short = runs * problem.horizon * complete.width <= _MOST_IN_LISTS
        listed = plain(complete.runs()) if is_short else complete.runs()
        if problem.endless:
            notes.append(f"Runs go on for ever. These stop after {counted(problem.horizon, 'step')}.")
        title, is_required = problem.title or problem.name, problem.requirement is not None
        return Simulation(title, listed, notes, complete.returns(), has_laws(problem), is_required)


def _notes_on_draws(knowledge: Knowledge) -> Iterator[str]:
    chances = knowledge.chances
    yield from chances.notes
    if (replay := chances.replay) is not None:
        yield f"Each run replays one of the log's {counted(replay.count, replay.unit)}."
    elif chances.bands:
        yield "A learned law is drawn from the logged values, so no draw lies beyond them."
    laws = knowledge.problem.laws.items()
    if names := [name for name, law in laws if isinstance(law, Banded) and law.learn is None]:
        yield f"Many laws fit the percentiles of {', '.join(names)}. These runs follow one, and the bounds cover all."


def _source(knowledge: Knowledge) -> tuple[RunFinder, _Choices]:
    if has_laws(knowledge.problem):
        from verified_bounds.advice.drawing import Draws  # Arb is slow to load

        draws = Draws(knowledge)
        return RunFinder(draws.objective), draws.batches
    system = Runs("lower", None if knowledge.is_sure else 0).system(knowledge)
    finder = RunFinder(Objective(knowledge.problem, system))
    return finder, partial(_uniform_batches, finder)


def _uniform(box: Box, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """Rounding would give the ends of a whole range half their chance, so it is widened first."""
    points = random.random((*shape, len(box.low)))
    rows, stride = points.reshape(math.prod(shape), len(box.low)), VALUES_AT_ONCE // (1 + len(box.low))
    for first in range(0, len(rows), stride):
        position = rows[first : first + stride]
        whole = np.floor(box.low + position * (box.high - box.low + 1))
        position[:] = fitted(box, np.where(box.whole, whole, placed(box, position)))
    return points


def _uniform_batches(
    finder: RunFinder, count: int, random: np.random.Generator
) -> Iterator[tuple[Floats, Floats]]:
    objective, sides = finder.objective, len(finder.objective.noise.low)
    every_start = _uniform(objective.start, (count,), random)
    size = 1 + VALUES_AT_ONCE // (objective.horizon * (1 + sides))
    for starts in np.split(every_start, range(size, count, size)):
        if (finder.simulator.run(starts, np.zeros((len(starts), 1, sides))).kinds == EXCLUDED).all():
            random.bit_generator.advance(len(starts) * objective.horizon * sides)  # type: ignore[attr-defined]
            continue
        yield starts, _uniform(objective.noise, (len(starts), objective.horizon), random)


def _draw(finder: RunFinder, choices: _Choices, count: int, random: np.random.Generator) -> Traces:
    complete, simulator = Traces(finder.objective), showing(finder.objective)
    for _ in range(_MOST_BATCHES):
        for starts, noise in choices(max(count, finder.batch), random):
            runs = finder.attempt(starts, noise)
            found, kept = [starts, noise, runs.totals], runs.kinds & BROKEN == 0
            found = found if kept.all() else [part[kept] for part in found]
            if wanted := min(count - len(complete), len(found[0])):
                complete.follow(simulator, *(part[:wanted] for part in found))
            if len(complete) == count:
                return complete
        if finder.broken is not None:
            break
    return complete


def typical_path(knowledge: Knowledge) -> Sequence[dict[str, float]]:
    """The run through the middle of every range, as far as it goes. If there is none, a random one."""
    finder, choices = _source(knowledge)
    run = None if has_laws(knowledge.problem) else _middle_run(finder.objective)
    if run is None or not run["states"]:
        run = next(iter(_draw(finder, choices, 1, np.random.default_rng(0)).runs()), None)
    if run is None:
        return []
    return Listing(lambda step: run["states"][step] | run["actions"][step], range(len(run["states"])))


def _middle_run(objective: Objective) -> dict[str, Any]:
    middle = Traces(objective)
    start, noise = (
        placed(box, np.full((1, len(box.low)), 0.5)) for box in (objective.start, objective.noise)
    )
    middle.follow(
        showing(objective), start, np.broadcast_to(noise, (1, objective.horizon, noise.size)), np.zeros(1)
    )
    run: dict[str, Any] = middle.runs()[0]
    return run
