"""The proof `quadratic`: follow a tube, write each step in its own symbols, and back a quadratic up along it."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace

import numpy as np

from ..control import parallel
from ..formulas.evaluation import Limits
from ..numbers import forms
from ..numbers.forms import CENTRE, ENDS, ERROR, HEAD, Form
from ..numbers.ranges import TINY, UNIT, Range
from ..numbers.symbols import ranges
from ..step.step import Image
from .backup import Stage, back_up, stage
from .facts import Fact, Facts
from .planes import Entries, Planes
from .start_bounds import StartBounds, Task
from .tubes import JOB, TubeJob, Tubes, prove_by_tubes
from .watched import Watched, stored_entries

TRACE = 2.0**-200  # of a state's radius
NARROW = 1e-12  # of a state's middle
KEPT = 2**25  # about the most doubles that a job keeps


class QuadraticTubes(Tubes):
    spares = 0

    def __init__(self, task: Task) -> None:
        self.facts = Facts(task.system, task.proof.operations)
        self.watched, self.window = Watched(task.system, task.proof.watched), task.proof.window
        claim = replace(task.claim, step=replace(task.claim.step, depth=0))
        super().__init__(task.system, claim, task.number, 1, self.facts.nodes + self.watched.nodes)
        self.symbols = len(task.system.variables) + self.step.reserved  # e, w and u
        self.chosen: np.ndarray | None = None  # multipliers: tubes × steps × symbols and facts
        self.stages: list[tuple[int, np.ndarray, np.ndarray, np.ndarray, Stage]] = []
        self.planes: Planes | None = None

    def doubles(self) -> int:
        """About how many each tube keeps: for its backup, and for the planes of its latest steps."""
        states, width, steps = len(self.system.states), 2 + self.symbols, self.system.horizon
        lines = 4 * len(self.facts.equation) + len(self.watched.nodes) + states
        recent = min(self.window + 1, steps) * (lines * width + states * (2 * self.hints.order + width))
        return steps * width * (width + states) + (recent if self.watched.rounds else 0)

    def bounds(
        self, job: TubeJob, multipliers: np.ndarray | None, entries: Entries | None = None
    ) -> np.ndarray:
        """Each tube's own bound, and its backup's, which is -∞ without multipliers: 2 × tubes."""
        own = copy(self)  # threads share the rest
        own.chosen, own.stages = multipliers, []
        if entries:
            own.planes = Planes(entries, self.facts.equation, len(job.low), self.symbols, self.window)
        values, kept = own.follow(job), 1 + len(job.low)
        v, constant = np.zeros((len(values), kept, kept)), np.full(len(values), -np.inf)
        for k, tube, may_end, goes_on, step in reversed(own.stages):
            # Nothing is known until a step at which every run ends, nor before one at which some may.
            later = np.where(may_end, np.where(goes_on, -np.inf, 0.0), constant[tube])
            v[tube], constant[tube] = back_up(step, v[tube], later, kept if k else 1)
        return np.array([values, constant])

    def _limits(self, k: int, inputs: np.ndarray, tube: np.ndarray) -> Limits:
        if self.planes is None:
            return {}
        self.planes.keep_start(tube, inputs[: len(self.system.states)])
        return self.watched.limits(self.step, self.facts, self.planes, k, tube, ranges(inputs))

    def _take(
        self, k: int, inputs: np.ndarray, reserved: int, tube: np.ndarray, limits: Limits, cuts: Range | None
    ) -> Image:
        """Each state gets a further symbol, which shows the step's slopes. It is in truth 0, so it is dropped again."""
        if self.chosen is None and self.planes is None:
            return super()._take(k, inputs, reserved, tube, limits, cuts)
        states, rows = len(self.system.states), inputs.shape[1]
        traced, each = np.pad(inputs, ((0, 0), (0, states), (0, 0))), np.arange(states)
        radius = ranges(inputs[:states]).ball()[1]
        traced[each, rows + each] = np.where(radius < np.inf, TRACE * radius, 0.0)
        image = super()._take(k, traced, reserved, tube, limits, cuts)
        if len(tube := tube[image.origin]):
            before = traced[:states].take(image.origin, axis=2)  # with no limits, which leave μ and ρ alone
            reward = forms.scale(Form(image.reward), *self.system.weight(self.sign, k))
            values = np.concatenate([reward.data[None], image.next[: states + len(self.facts.nodes)]])
            first, *others = map(Form, _rows(values, before, self.symbols - states))
            following, facts = others[:states], self.facts.of(others[states:])
            if self.planes:
                self.planes.keep_next(k, tube, following)
                self.planes.keep_facts(k, tube, facts)
            if self.chosen is not None:
                # Whether a state as narrow as rounding has a row at all is up to rounding, so its λ could only do harm.
                multipliers, (middle, radius) = self.chosen[tube, k].astype(float), ranges(before).ball()
                multipliers[:, :states] *= (radius > NARROW * np.abs(middle)).T
                step = self._stage(multipliers, first, following, facts, image.goes_on)
                self.stages.append((k, tube, image.may_end, image.goes_on, step))
        return image._replace(
            inputs=image.inputs[:, :rows], reward=image.reward[:rows], next=image.next[:states, :rows]
        )

    def _stage(
        self,
        multipliers: np.ndarray,
        reward: Form,
        following: list[Form],
        facts: dict[int, Fact],
        goes_on: np.ndarray,
    ) -> Stage:
        one = forms.constant(1.0, 1.0, self.symbols, len(multipliers))
        signed = np.array([False] * self.symbols + self.facts.equation)
        on_symbols, on_facts = np.hsplit(
            np.where(signed | (multipliers > 0), multipliers, 0.0), [self.symbols]
        )
        weights = np.vstack([np.ones(len(multipliers)), -on_facts.T[list(facts)]])
        return stage([[(reward, one)], *facts.values()], weights, on_symbols, following, goes_on)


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


def _places(nodes: np.ndarray, listed: np.ndarray) -> np.ndarray:
    """Where each node is in a rising list, or -1."""
    return np.where(np.isin(nodes, listed), np.searchsorted(listed, nodes), -1)


def prove_by_quadratics(task: Task) -> Iterator[StartBounds]:
    """Multipliers and entries fit their own tube alone, so later attempts are by tubes, with no backup or limits."""
    tree, arrays = task.proof.trees[0], task.proof.arrays
    bounds, tubes = StartBounds.unproved(task.system, tree), QuadraticTubes(task)
    nodes = np.flatnonzero(tree.axes < 0)[bounds.leaves]
    place, narrowed = (_places(nodes, arrays.get(name, nodes[:0])) for name in ("leaves", "narrowed"))
    entries = stored_entries(task.proof, task.system.horizon) if tubes.watched.rounds else None
    wanted = bounds.covering(task.wanted())
    most = min(max(1, KEPT // tubes.doubles()), JOB)
    jobs = [
        job
        for chosen, size in ((wanted & (place >= 0), most), (wanted & (place < 0), most if entries else JOB))
        if (count := np.count_nonzero(chosen))
        for job in np.array_split(np.flatnonzero(chosen), -(-count // size))
    ]

    def run(job: np.ndarray) -> np.ndarray:
        boxes = bounds.boxes[:, job]
        multipliers = arrays["multipliers"][place[job]] if place[job[0]] >= 0 else None
        own = entries.of(narrowed[job]) if entries else None
        return tubes.bounds(
            TubeJob(task.number, boxes.low, boxes.high, 1, len(job) / len(place)), multipliers, own
        )

    values = bounds.values.copy()
    for job, found in zip(jobs, parallel(run, jobs), strict=True):
        values[job] = found.max(axis=0)
    yield bounds.with_values(values)
    yield from prove_by_tubes(task)
