"""The proof `quadratic`: follow a tube, write each step in its own symbols, and back a quadratic up along it."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace

import numpy as np

from ..control import parallel
from ..numbers import forms
from ..numbers.forms import CENTRE, ENDS, ERROR, HEAD, Form
from ..numbers.ranges import TINY, UNIT, Range
from ..numbers.symbols import ranges
from ..step.step import Image
from .backup import Stage, back_up, stage
from .facts import Facts
from .start_bounds import StartBounds, Task
from .tubes import JOB, TubeJob, Tubes, prove_by_tubes

TRACE = 2.0**-200  # of a state's radius
NARROW = 1e-12  # of a state's middle
KEPT = 2**25  # about the most doubles that a job keeps for its backup


class QuadraticTubes(Tubes):
    spares = 0

    def __init__(self, task: Task) -> None:
        self.facts = Facts(task.system, task.proof.operations)
        claim = replace(task.claim, step=replace(task.claim.step, depth=0))
        super().__init__(task.system, claim, task.number, 1, self.facts.nodes)
        self.symbols = len(task.system.variables) + self.step.reserved  # e, w and u
        self.chosen: np.ndarray | None = None  # multipliers: tubes × steps × symbols and facts
        self.stages: list[tuple[int, np.ndarray, np.ndarray, np.ndarray, Stage]] = []

    def bounds(self, job: TubeJob, multipliers: np.ndarray | None) -> np.ndarray:
        """Each tube's own bound, and its backup's, which is -∞ without multipliers: 2 × tubes."""
        own = copy(self)  # threads share the rest
        own.chosen, own.stages = multipliers, []
        values, kept = own.follow(job), 1 + len(job.low)
        v, constant = np.zeros((len(values), kept, kept)), np.full(len(values), -np.inf)
        for k, tube, may_end, goes_on, step in reversed(own.stages):
            # Nothing is known until a step at which every run ends, nor before one at which some may.
            later = np.where(may_end, np.where(goes_on, -np.inf, 0.0), constant[tube])
            v[tube], constant[tube] = back_up(step, v[tube], later, kept if k else 1)
        return np.array([values, constant])

    def _take(
        self, k: int, inputs: np.ndarray, reserved: int, tube: np.ndarray, limits: Range | None
    ) -> Image:
        """Each state gets a further symbol, which shows the step's slopes. It is in truth 0, so it is dropped again."""
        if self.chosen is None:
            return super()._take(k, inputs, reserved, tube, limits)
        states, rows = len(self.system.states), inputs.shape[1]
        traced, each = np.pad(inputs, ((0, 0), (0, states), (0, 0))), np.arange(states)
        radius = ranges(inputs[:states]).ball()[1]
        traced[each, rows + each] = np.where(radius < np.inf, TRACE * radius, 0.0)
        image = super()._take(k, traced, reserved, tube, limits)
        if len(tube := tube[image.origin]):
            reward = forms.scale(Form(image.reward), *self.system.weight(self.sign, k))
            values = np.concatenate([reward.data[None], image.next])
            first, *others = map(Form, _rows(values, image.inputs[:states], self.symbols - states))
            # Whether a state as narrow as rounding has a row at all is up to rounding, so its λ could only do harm.
            multipliers, (middle, radius) = (
                self.chosen[tube, k].astype(float),
                ranges(image.inputs[:states]).ball(),
            )
            multipliers[:, :states] *= (radius > NARROW * np.abs(middle)).T
            step = self._stage(multipliers, first, others, image.goes_on)
            self.stages.append((k, tube, image.may_end, image.goes_on, step))
        return image._replace(
            inputs=image.inputs[:, :rows], reward=image.reward[:rows], next=image.next[:states, :rows]
        )

    def _stage(self, multipliers: np.ndarray, reward: Form, rows: list[Form], goes_on: np.ndarray) -> Stage:
        states, one = len(self.system.states), forms.constant(1.0, 1.0, self.symbols, len(multipliers))
        signed = np.array([False] * self.symbols + self.facts.equation)
        on_symbols, on_facts = np.hsplit(
            np.where(signed | (multipliers > 0), multipliers, 0.0), [self.symbols]
        )
        facts = self.facts.of(rows[states:], one)
        weights = np.vstack([np.ones(len(multipliers)), -on_facts.T[list(facts)]])
        return stage([[(reward, one)], *facts.values()], weights, on_symbols, rows[:states], goes_on)


def _rows(values: np.ndarray, states: np.ndarray, fresh: int) -> np.ndarray:
    """A stack in the step's own symbols: for any slopes J, a value v is J·ρ·e + (v - J·(x - μ)).

    The stacks' symbols end with the `fresh` ones, w and u, and then those that trace the states.
    """
    count, traces = len(states), values.shape[1] - len(states)
    old, (middle, radius) = traces - fresh, ranges(states).ball()
    usable = (radius < np.inf) & (states[:, ERROR] < np.inf)
    slopes = values[:, traces:] / (TRACE * radius)
    slopes = np.where(usable & np.isfinite(slopes), slopes, 0.0)
    radius, x = np.where(usable, radius, 0.0), np.where(usable[:, None], states[:, :old], 0.0)
    x[:, CENTRE] -= middle
    rest = values[:, CENTRE:old] - np.einsum("vin,isn->vsn", slopes, x[:, CENTRE:])
    sizes = np.abs(x[:, CENTRE:]).sum(axis=1) + radius
    carried = (np.abs(slopes) * (x[:, ERROR] + (count + 2) * UNIT * sizes + TINY)).sum(axis=1)
    error = values[:, ERROR] + np.abs(rest[:, 1:]).sum(axis=1) + UNIT * np.abs(rest[:, 0]) + carried + TINY
    rows = np.empty((len(values), HEAD + count + fresh, values.shape[2]))
    rows[:, ENDS], rows[:, ERROR] = values[:, ENDS], error * (1 + 2 * (old + count + 4) * UNIT)
    rows[:, CENTRE:] = np.concatenate([rest[:, :1], slopes * radius, values[:, old:traces]], axis=1)
    return rows


def prove_by_quadratics(task: Task) -> Iterator[StartBounds]:
    """Multipliers fit their own tube alone, so later attempts are by tubes, with no backup."""
    tree, arrays = task.proof.trees[0], task.proof.arrays
    bounds, tubes = StartBounds.unproved(task.system, tree), QuadraticTubes(task)
    places = {node: i for i, node in enumerate(arrays["leaves"].tolist())} if arrays else {}
    place = np.array([places.get(node, -1) for node in np.flatnonzero(tree.axes < 0)[bounds.leaves].tolist()])
    wanted = bounds.covering(task.wanted())
    most = max(
        1, KEPT // (task.system.horizon * (2 + tubes.symbols) * (2 + tubes.symbols + len(bounds.boxes.low)))
    )
    jobs = [
        job
        for chosen, size in ((wanted & (place >= 0), min(most, JOB)), (wanted & (place < 0), JOB))
        if (count := np.count_nonzero(chosen))
        for job in np.array_split(np.flatnonzero(chosen), -(-count // size))
    ]

    def run(job: np.ndarray) -> np.ndarray:
        boxes = bounds.boxes[:, job]
        multipliers = arrays["multipliers"][place[job]] if place[job[0]] >= 0 else None
        return tubes.bounds(
            TubeJob(task.number, boxes.low, boxes.high, 1, len(job) / len(place)), multipliers
        )

    values = bounds.values.copy()
    for job, found in zip(jobs, parallel(run, jobs), strict=True):
        values[job] = found.max(axis=0)
    yield bounds.with_values(values)
    yield from prove_by_tubes(task)
