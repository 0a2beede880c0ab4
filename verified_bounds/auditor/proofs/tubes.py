"""The proof `tubes`: follow each piece of the start box to the horizon, with the return as one more coordinate."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..certificate.records import Claim
from ..control import advance, parallel
from ..numbers import forms
from ..numbers.forms import ERROR, HEAD, SLOPES, Form
from ..numbers.ranges import UNIT, Range
from ..numbers.symbols import name_errors, variables
from ..step.step import Step
from ..step.system import System
from .pieces import admit, give_up_symbols
from .start_bounds import StartBounds, Task
from .trees import columns, joined

JOB = 1024  # the most tubes in a job
RETRIES = 6
MOST_RETRIED = 4096  # tubes in one retry, or else twice the proof's own
CORNER_SIGNS = np.array([1.0, -1.0, -1.0, 1.0])[:, None]  # of (a - A)(b - B), for each multiplier's ends


class TubeJob(NamedTuple):
    """Some tubes of a claim's proof. With the certificate, this is all that `run_job` needs."""

    proof: int
    low: np.ndarray  # of the boxes that they start from: states × tubes
    high: np.ndarray
    richer: bool  # allow more symbols and pieces than the hints do
    share: float  # of the proof, for reports of progress


def run_job(system: System, claim: Claim, job: TubeJob) -> np.ndarray:
    """A lower bound on σ·return from each box."""
    return Tubes(system, claim, job.proof, job.richer).follow(job)


class Tubes:
    def __init__(self, system: System, claim: Claim, number: int, richer: bool) -> None:
        proof = claim.proofs[number]
        assert proof.tubes is not None
        hints = proof.tubes
        self.hints = replace(hints, order=2 * hints.order, pieces=2 * hints.pieces) if richer else hints
        self.system, self.sign, self.give_up = system, claim.sign, proof.arrays["give_up"][0]
        pairs = [(system.named(a), system.named(b)) for a, b in hints.products]
        products = {i: (a, b) for i, (a, b) in enumerate(pairs) if a is not None and b is not None}
        self.multipliers = proof.arrays["multipliers"][:, list(products)] if products else None
        self.step = Step(system, claim.step, hints.named, list(products.values()), narrow_by_reward=False)
        self.noise = variables(system.noise[:, None], len(system.disturbances))

    def follow(self, job: TubeJob) -> np.ndarray:
        states, count = job.low.shape
        pieces = np.concatenate(
            [variables(Range(job.low, job.high), states), np.zeros((1, HEAD + states, count))]
        )
        values = np.full(count, np.inf)
        waiting = [(0, pieces, np.arange(count))]
        while waiting:
            k, pieces, tube = waiting.pop()
            if tube[0] < tube[-1] and len(tube) > self.step.batch(pieces.shape[1] + self.step.reserved):
                half = np.searchsorted(tube, (tube[0] + tube[-1]) // 2, side="right")
                waiting += [(k, pieces[:, :, half:], tube[half:]), (k, pieces[:, :, :half], tube[:half])]
                continue
            advance(job.share * (tube[-1] - tube[0] + 1) / (count * self.system.horizon))
            pieces, tube = self._advance(k, pieces, tube, values)
            if len(tube):
                waiting.append((k + 1, pieces, tube))
        return values

    def _advance(
        self, k: int, before: np.ndarray, tube: np.ndarray, values: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The pieces after step k, with errors still to be named. Runs that end lower their tube's value."""
        states, rows, count = len(before) - 1, before.shape[1], len(tube)
        noises = len(self.noise)
        reserved = rows - HEAD + noises
        spare = reserved + self.step.reserved
        inputs = np.zeros((states + noises + 1, HEAD + spare + 1, count))
        inputs[:states, :rows], inputs[-1, :rows] = before[:-1], before[-1]
        inputs[states:-1, :HEAD], inputs[states:-1, rows : rows + noises] = (
            self.noise[:, :HEAD],
            self.noise[:, SLOPES],
        )
        image = self.step.take(k, inputs, reserved, k == self.system.horizon - 1)

        total = forms.add(
            Form(image.inputs[-1]), forms.scale(Form(image.reward), *self.system.weight(self.sign, k))
        )
        total.settle(self.step.program.flatten)
        owner = tube[image.origin]
        if np.count_nonzero(image.may_end):
            np.minimum.at(values, owner[image.may_end], total.low[image.may_end])
        if self.multipliers is not None and np.count_nonzero(self.multipliers[k] > 0):
            total = _apply(self.multipliers[k].astype(float), total, image.next[states:])
        values[tube[image.undefined]] = values[owner[image.goes_on & (total.low < self.give_up)]] = -np.inf
        (going,) = (image.goes_on & (values[owner] > -np.inf)).nonzero()
        pieces = np.concatenate([image.next[:states], total.data[None]])
        if len(going) < len(owner):
            pieces, owner = pieces.take(going, axis=2), owner[going]
        if not len(going):
            return pieces, owner
        pieces, owner = admit(pieces, owner, before, tube, spare, self.hints, self.step.program.flatten)
        pieces = give_up_symbols(pieces, owner, self.hints)
        named = np.zeros((states + 1, pieces.shape[1] + states, len(owner)))
        named[:, :-states] = pieces
        name_errors(named[:-1], pieces.shape[1] - HEAD)
        return named, owner


def _apply(multipliers: np.ndarray, total: Form, factors: np.ndarray) -> Form:
    """Take λ·|(a - A)(b - B)| off the return, for each positive multiplier. What is left is still at most the return."""
    a, b = factors[0::3], factors[1::3]
    ends_a, ends_b = (a[:, :2] * forms.SIGNS)[:, [0, 0, 1, 1]], (b[:, :2] * forms.SIGNS)[:, [0, 1, 0, 1]]
    used = (multipliers[:, :, None] > 0) & np.isfinite(ends_a) & np.isfinite(ends_b)
    weights = multipliers[:, :, None] * CORNER_SIGNS
    parts = np.where(
        used,
        np.broadcast_arrays(weights * ends_b, weights * ends_a, -weights, -weights * ends_a * ends_b),
        0.0,
    )
    # The coefficients on a, b and ab for each product in turn, and the same with no cancellation.
    coefficients, sizes = (
        x[:3].sum(axis=2).transpose(1, 0, 2).reshape(len(factors), -1) for x in (parts, np.abs(parts))
    )
    factors = np.where(sizes[:, None] > 0, factors[:, ERROR:], 0.0)
    change = np.einsum("qn,qsn->sn", coefficients, factors[:, 1:])
    change[0] += parts[3].sum(axis=(0, 1))
    size = (sizes * np.abs(factors).sum(axis=1)).sum(axis=0) + np.abs(parts[3]).sum(axis=(0, 1))
    error = (np.abs(coefficients) * factors[:, 0]).sum(axis=0) + 2 * (len(factors) + 4) * UNIT * size
    ends = np.array([np.where(used.any(axis=(0, 1)), np.inf, total.data[0]), total.high])
    return forms.rounded(ends, total.terms + change, total.error + error)


def prove_by_tubes(task: Task) -> Iterator[StartBounds]:
    """Tubes that no wanted start needs are not followed. A retry halves the boxes of those that fall short."""
    bounds = StartBounds.unproved(task.system, task.proof.trees[0])
    boxes, piece, values = bounds.boxes, np.arange(len(bounds.values)), bounds.values.copy()
    for retry in range(1 + RETRIES):
        short = np.flatnonzero(bounds.covering(task.wanted())[piece] & (values < task.goal))
        if retry:
            short = short[np.argsort(values[short])[: max(MOST_RETRIED // 2, len(bounds.values))]]
            lower, upper = _halves(columns(boxes, short), task.system)
            boxes.low[:, short], boxes.high[:, short] = lower.low, lower.high
            cut = np.flatnonzero((upper.low > lower.low).any(axis=0))
            if not len(cut) and retry > 2:
                return
            added = len(piece) + np.arange(len(cut))
            boxes = joined([boxes, columns(upper, cut)])
            piece, values = np.append(piece, piece[short[cut]]), np.append(values, values[short[cut]])
            short = np.append(short, added)
        else:
            boxes = joined([boxes])
        values[short] = np.maximum(values[short], _follow(task, columns(boxes, short), richer=retry > 1))
        least = np.full(len(bounds.values), np.inf)
        np.minimum.at(least, piece, values)
        yield bounds.with_values(least)


def _halves(boxes: Range, system: System) -> tuple[Range, Range]:
    """Cut across the side that is longest beside the start box's. A box that cannot be cut is both its halves."""
    middle = boxes.ball()[0]
    halves = Range(boxes.low, np.where(system.whole[:, None], np.floor(middle), middle))
    rest = Range(np.where(system.whole[:, None], np.floor(middle) + 1, middle), boxes.high)
    can = (boxes.low < middle) & (middle < boxes.high) & (np.abs(middle) < 2.0**52)
    share = np.where(can, (boxes.high - boxes.low) / (system.start.high - system.start.low)[:, None], 0.0)
    cut = can & (np.arange(len(share))[:, None] == share.argmax(axis=0))
    return Range(boxes.low, np.where(cut, halves.high, boxes.high)), Range(
        np.where(cut, rest.low, boxes.low), boxes.high
    )


def _follow(task: Task, boxes: Range, richer: bool) -> np.ndarray:
    count = boxes.low.shape[1]
    if not count:
        return np.zeros(0)
    # A few tubes are not worth several threads: short NumPy calls hold the interpreter's lock.
    slices = np.array_split(np.arange(count), -(-count // JOB))
    jobs = [TubeJob(task.number, boxes.low[:, s], boxes.high[:, s], richer, len(s) / count) for s in slices]
    if task.spread is not None:
        return np.concatenate(task.spread(jobs))
    return np.concatenate(parallel(Tubes(task.system, task.claim, task.number, richer).follow, jobs))
