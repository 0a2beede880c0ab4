"""The proof `tubes`: follow each piece of the start box to the horizon, with the return as one more coordinate."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..certificate.records import Claim
from ..control import advance, parallel
from ..formulas.evaluation import Limits
from ..numbers import forms
from ..numbers.forms import ERROR, HEAD, SLOPES, Form
from ..numbers.ranges import TINY, UNIT, Range
from ..numbers.symbols import name_errors, ranges, variables
from ..step.monotone import Monotone
from ..step.step import Image, Step
from ..step.system import System
from .pieces import admit, keep_symbols
from .start_bounds import StartBounds, Task
from .trees import columns, joined

JOB = 1024  # the most tubes in a job
# Each attempt allows so many times the hints' symbols and pieces; the last, no products.
RICHER = (1, 2, 3, 4)
MOST_CUT = 1024  # boxes in one retry, or else half as many as the proof has
CORNER_SIGNS = np.array([1.0, -1.0, -1.0, 1.0])[:, None]  # of (a - A)(b - B), for each multiplier's ends

End = Callable[[np.ndarray, np.ndarray], None]  # takes pieces whose runs may end, and their tubes


class TubeJob(NamedTuple):
    """Some tubes of a claim's proof. With the certificate, this is all that `run_job` needs."""

    proof: int
    low: np.ndarray  # of the boxes that they start from: states × tubes
    high: np.ndarray
    richer: int
    share: float  # of the proof, for reports of progress


def run_job(system: System, claim: Claim, job: TubeJob) -> np.ndarray:
    """A lower bound on σ·return from each box. Names add to the system's graph, so no other thread may have it."""
    return Tubes(system, claim, job.proof, job.richer).follow(job)


class Tubes:
    spares = 1

    def __init__(
        self, system: System, claim: Claim, number: int, richer: int, also: Sequence[int] = ()
    ) -> None:
        proof = claim.proofs[number]
        assert proof.tubes is not None
        hints = proof.tubes
        self.hints = replace(hints, order=richer * hints.order, pieces=richer * hints.pieces)
        self.system, self.sign, self.give_up = system, claim.sign, proof.arrays.get("give_up", [-np.inf])[0]
        pairs = [(system.named(a), system.named(b)) for a, b in hints.products if richer < RICHER[-1]]
        products = {i: (a, b) for i, (a, b) in enumerate(pairs) if a is not None and b is not None}
        self.multipliers = proof.arrays["multipliers"][:, list(products)] if products else None
        self.step = Step(
            system,
            claim.step,
            hints.named,
            list(products.values()),
            narrow_by_reward=False,
            slopes=hints.slopes,
            also=also,
        )
        self.noise = variables(system.noise[:, None], len(system.disturbances))
        self.monotone = (
            None if hints.overhang is None else Monotone(system.graph, [*system.next, system.reward])
        )

    def follow(self, job: TubeJob) -> np.ndarray:
        states, count = job.low.shape
        pieces = np.zeros((states + 1, HEAD + states, count))
        pieces[:-1] = variables(Range(job.low, job.high), states)
        values = np.full(count, np.inf)
        list(self.travel(range(self.system.horizon), pieces, values, job.share))
        return values

    def travel(
        self, steps: range, pieces: np.ndarray, values: np.ndarray, share: float, end: End | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """From one piece for each tube to the pieces after these steps, and their tubes, in batches."""
        waiting = [(steps.start, pieces, np.arange(len(values)))]
        while waiting:
            k, pieces, tube = waiting.pop()
            if k == steps.stop:
                yield pieces, tube
                continue
            if tube[0] < tube[-1] and len(tube) > self.step.batch(pieces.shape[1] + self.step.reserved):
                half = np.searchsorted(tube, (tube[0] + tube[-1]) // 2, side="right")
                waiting += [(k, pieces[:, :, half:], tube[half:]), (k, pieces[:, :, :half], tube[:half])]
                continue
            advance(share * (tube[-1] - tube[0] + 1) / (len(values) * len(steps)))
            pieces, tube = self._advance(k, pieces, tube, values, end)
            if len(tube):
                waiting.append((k + 1, pieces, tube))

    def _disturbances(self, k: int, tube: np.ndarray) -> np.ndarray:
        """Their stack at step k, for each piece or for all alike."""
        return self.noise

    def _limits(self, k: int, inputs: np.ndarray, tube: np.ndarray) -> Limits:
        """What is known of the step's values before it is taken, from a stack of the states and disturbances."""
        return {}

    def _take(
        self, k: int, inputs: np.ndarray, reserved: int, tube: np.ndarray, limits: Limits, cuts: Range | None
    ) -> Image:
        """The step, with the next states cut to their monotone ranges, if there are any."""
        image = self.step.take(k, inputs, reserved, k == self.system.horizon - 1, limits=limits)
        if cuts is not None:
            _clip(image.next[: len(self.system.states)], cuts[:-1, image.origin])
        return image

    def _advance(
        self, k: int, before: np.ndarray, tube: np.ndarray, values: np.ndarray, end: End | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The pieces after step k, and their tubes. Runs that end lower their tube's value.

        Quantities between the system's states and the return are states that no formula reads or changes.
        """
        states, rows, count = len(self.system.states), before.shape[1], len(tube)
        noises, flatten = len(self.noise), self.step.program.flatten
        read = states + noises
        reserved = rows - HEAD + noises
        spare = reserved + self.step.reserved
        inputs = np.zeros((len(before) + noises, HEAD + spare + self.spares, count))
        inputs[:states, :rows], inputs[read:, :rows] = before[:states], before[states:]
        noise = self._disturbances(k, tube)
        inputs[states:read, :HEAD] = noise[:, :HEAD]
        inputs[states:read, rows : rows + noises] = noise[:, SLOPES]
        limits = self._limits(k, inputs[:read], tube)
        cuts = self.monotone.enclose(k, ranges(inputs[:read])) if self.monotone else None
        image = self._take(k, inputs, reserved, tube, limits, cuts)

        reward = forms.scale(Form(image.reward), *self.system.weight(self.sign, k))
        total = forms.add(Form(image.inputs[-1]), reward)
        total.settle(flatten)
        if cuts is not None and self.hints.overhang is not None:
            paid = ranges(before)[-1] + cuts[-1] * Range(*self.system.weight(self.sign, k))
            _clip(total.data[None], paid[None, image.origin])
            for data in (*image.next[:states], total.data):
                loose = (
                    np.abs(data[SLOPES]).sum(axis=0) + data[ERROR]
                    > self.hints.overhang * (data[0] + data[1]) / 2
                )
                np.copyto(data, forms.flat(Form(data).range, len(data) - HEAD).data, where=loose)
        owner, carried = tube[image.origin], image.inputs[read:-1]
        if np.count_nonzero(image.may_end):
            np.minimum.at(values, owner[image.may_end], total.low[image.may_end])
            if end:
                ended = np.concatenate([image.inputs[:states], carried, total.data[None]])
                end(ended.compress(image.may_end, axis=2), owner[image.may_end])
        if self.multipliers is not None and np.count_nonzero(self.multipliers[k] > 0):
            total = _apply(self.multipliers[k].astype(float), total, image.next[states:])
        values[tube[image.undefined]] = values[owner[image.goes_on & (total.low < self.give_up)]] = -np.inf
        (going,) = (image.goes_on & (values[owner] > -np.inf)).nonzero()
        pieces = np.concatenate([image.next[:states], carried, total.data[None]])
        if len(going) < len(owner):
            pieces, owner = pieces.take(going, axis=2), owner[going]
        if not len(going):
            return pieces, owner
        pieces, owner = admit(pieces, owner, before, tube, spare, self.hints, flatten)
        if pieces.shape[1] - HEAD > 2 * self.hints.order:
            pieces = keep_symbols(pieces, owner, len(pieces) - 1, self.hints.order, self.hints.lean, flatten)
        named = np.zeros((len(pieces), pieces.shape[1] + len(pieces) - 1, len(owner)))
        named[:, : pieces.shape[1]] = pieces
        name_errors(named[:-1], pieces.shape[1] - HEAD)
        return named, owner


def _clip(stack: np.ndarray, limits: Range) -> None:
    """Move each end, in place, to the nearest point within the limits."""
    stack[:, 0] = np.clip(stack[:, 0], -limits.high, -limits.low)
    stack[:, 1] = np.clip(stack[:, 1], limits.low, limits.high)


def _apply(multipliers: np.ndarray, total: Form, factors: np.ndarray) -> Form:
    """Take λ·|(a - A)(b - B)| off the return for each positive multiplier, which leaves a lower bound on it."""
    a, b = factors[0::3], factors[1::3]
    ends_a, ends_b = (a[:, :2] * forms.SIGNS)[:, [0, 0, 1, 1]], (b[:, :2] * forms.SIGNS)[:, [0, 1, 0, 1]]
    used = (multipliers[:, :, None] > 0) & np.isfinite(ends_a) & np.isfinite(ends_b)
    weights = multipliers[:, :, None] * CORNER_SIGNS
    parts = np.broadcast_arrays(weights * ends_b, weights * ends_a, -weights, -weights * ends_a * ends_b)
    on_factors, constants = np.split(np.where(used, parts, 0.0), [3])
    # The coefficients on a, b and ab for each product in turn, and the same with no cancellation.
    on_factors = on_factors.swapaxes(0, 1).reshape(len(factors), 4, -1)
    coefficients, sizes = on_factors.sum(axis=1), np.abs(on_factors).sum(axis=1)
    factors = np.where(used.any(axis=1).repeat(3, axis=0)[:, None], factors[:, ERROR:], 0.0)
    change = np.einsum("qn,qsn->sn", coefficients, factors[:, 1:])
    change[0] += constants.sum(axis=(0, 1, 2))
    size = (sizes * np.abs(factors).sum(axis=1)).sum(axis=0) + np.abs(constants).sum(axis=(0, 1, 2))
    error = (np.abs(coefficients) * factors[:, 0]).sum(axis=0) + 2 * (len(factors) + 4) * UNIT * size
    # λ times an end may underflow, and what it loses is then multiplied by a factor, or by one of its ends.
    error += TINY * (np.abs(factors).sum(axis=(0, 1)) + np.where(used, np.abs(ends_b), 0.0).sum(axis=(0, 1)))
    ends = np.array([np.where(used.any(axis=(0, 1)), np.inf, total.data[0]), total.high])
    return forms.rounded(ends, total.terms + change, total.error + error)


def prove_by_tubes(task: Task) -> Iterator[StartBounds]:
    """Tubes that no wanted start needs are not followed. A retry quarters the boxes of those that fall short."""
    bounds = StartBounds.unproved(task.system, task.proof.trees[0])
    boxes, piece, values = bounds.boxes, np.arange(len(bounds.values)), bounds.values.copy()
    for richer in RICHER:
        short = np.flatnonzero(bounds.covering(task.wanted())[piece] & (values < task.goal))
        if richer > 1:
            worst = short[np.argsort(values[short])[: max(MOST_CUT, len(bounds.values) // 2)]]
            others, parts = np.setdiff1d(np.arange(len(piece)), worst), columns(boxes, worst)
            for _ in range(2):
                parent, parts = halves(parts, task.system)
                worst = worst[parent]
            boxes, source = joined(columns(boxes, others), parts), np.append(others, worst)
            piece, values, short = piece[source], values[source], np.arange(len(others), len(source))
        values[short] = np.maximum(values[short], _follow(task, columns(boxes, short), richer))
        least = np.full(len(bounds.values), np.inf)
        np.minimum.at(least, piece, values)
        yield bounds.with_values(least)


def halves(boxes: Range, system: System) -> tuple[np.ndarray, Range]:
    """Cut each box that can be, across the side that is longest beside the start box's. Also gives the parents."""
    middle = boxes.ball()[0]
    can = (boxes.low < middle) & (middle < boxes.high)
    share = np.where(can, (boxes.high - boxes.low) / (system.start.high - system.start.low)[:, None], 0.0)
    cut = can & (np.arange(len(share))[:, None] == share.argmax(axis=0))
    lower = Range(boxes.low, np.where(cut, middle, boxes.high))
    upper = Range(np.where(cut, middle, boxes.low), boxes.high)
    parents = np.flatnonzero(cut.any(axis=0))
    both = joined(lower, columns(upper, parents)).inward(system.whole[:, None])
    return np.append(np.arange(cut.shape[1]), parents), both


def _follow(task: Task, boxes: Range, richer: int) -> np.ndarray:
    count = boxes.low.shape[1]
    slices = np.array_split(np.arange(count), -(-count // JOB)) if count else []
    jobs = [TubeJob(task.number, boxes.low[:, s], boxes.high[:, s], richer, len(s) / count) for s in slices]
    run = task.spread or partial(parallel, Tubes(task.system, task.claim, task.number, richer).follow)
    return np.concatenate(run(jobs)) if jobs else np.zeros(0)
