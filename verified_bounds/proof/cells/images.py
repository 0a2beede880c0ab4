"""The projector: where one step can lead from each of many boxes, and what it pays."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, inlined, kernel
from verified_bounds.arithmetic.compiled.threads import in_parallel, thread_count
from verified_bounds.arithmetic.forms.affine import copy_row
from verified_bounds.arithmetic.networks.packing import AS_RUN
from verified_bounds.arithmetic.rounding import add_down
from verified_bounds.model.fields import Fields
from verified_bounds.proof.objective import Box, Objective
from verified_bounds.step.hints import MOST_BRANCHES
from verified_bounds.step.interface import Workspace, take_step, write_clock, write_input
from verified_bounds.step.tape import Tape

Levels = NDArray[np.uint8]

MOST_LEVELS = 12  # a box's disturbances are cut into at most 2**12 pieces in all
UNLIKELY = 64  # a further kind of branch: the system's last disturbance is not 0


class Images(NamedTuple):
    """The branches of consecutive boxes. For d states, a branch's rows are: d next states, the reward, d states."""

    begin: int  # the first box
    first: Ints  # box begin + i has the branches from first[i] up to first[i + 1]
    forms: Floats
    kinds: Ints
    culprits: Ints


def read_levels(fields: Fields, objective: Objective, leaves: int) -> Levels:
    levels = fields.array("levels", np.uint8, leaves, len(objective.noise.low))
    if (levels.sum(axis=1, dtype=np.int64) > MOST_LEVELS).any():
        fields.refuse("levels", f"a cell's levels add up to more than {MOST_LEVELS}")
    return levels


def project(
    objective: Objective, step: int | None, low: Floats, high: Floats, levels: Levels
) -> list[Images]:
    """Disturbance j of box i is cut into 2**levels[i, j] equal pieces. With no `step`, the reward is not discounted."""
    if objective.projector is not None:
        return objective.projector(step, low, high)
    tape = objective.cell_tape
    last = step == objective.horizon - 1
    weight = objective.weights[step or 0]
    symbols = low.shape[1] + levels.shape[1] + tape.named
    if objective.system.chance is not None:
        levels = levels.copy()
        levels[:, -1] = 1
    pieces = 1 << levels.sum(axis=1, dtype=np.int64)
    objective.watch.charge(6e-5)

    def run(span: tuple[int, int]) -> list[Images]:
        begin, end = span
        space = objective.step.workspace(tape, symbols)
        found, room = [], 0
        while begin < end:
            room = max(int(pieces[begin:end].sum()) * 5 // 4 + MOST_BRANCHES, 2 * room)
            first, kinds, culprits = np.empty(end - begin + 1, np.int64), *np.empty((2, room), np.int64)
            images = Images(begin, first, np.empty((room, *space.results.shape[1:])), kinds, culprits)
            done = _project(
                tape,
                space,
                objective.noise,
                low,
                high,
                levels,
                step or 0,
                weight,
                last,
                images,
                objective.watch.flag,
            )
            objective.watch.check()
            used = first[done]
            found.append(Images(begin, first[: done + 1], images.forms[:used], kinds[:used], culprits[:used]))
            begin, room = begin + done, room if done == 0 else 0
        return found

    cost = len(tape.code) + (200 if tape.network_at or tape.envelope_at or objective.step.field else 0)
    return [images for found in in_parallel(run, _spans(pieces, cost)) for images in found]


def _spans(pieces: Ints, cost: int) -> list[tuple[int, int]]:
    """Runs of boxes with equal work: large enough to be worth a thread, small enough to stay in cache."""
    total = int(pieces.sum())
    # Several for each thread, since boxes differ in what they cost later passes.
    each = max(1 + total // 8192, min(4, total // 500))
    jobs = 1 if total * cost < 6000 else thread_count() * each
    if jobs == 1:
        return [(0, len(pieces))]
    edges = [0, *np.searchsorted(np.cumsum(pieces), np.arange(1, jobs) * total / jobs).tolist(), len(pieces)]
    return [(begin, end) for begin, end in pairwise(edges) if begin < end]


@inlined
def _piece(low: float, high: float, whole: int, index: int, count: int) -> tuple[float, float]:
    """Neighbouring pieces compute their common edge alike, so the pieces cover the range however it rounds."""
    left = low if index == 0 else min(high, low + (high - low) * (index / count))
    right = high if index == count - 1 else min(high, low + (high - low) * ((index + 1) / count))
    if not high - low < np.inf:
        return low, high
    if whole:
        return (low if index == 0 else add_down(np.floor(left), 1.0)), np.floor(right)
    return left, right


@kernel
def _project(
    tape: Tape, space: Workspace, noise: Box, low: Floats, high: Floats, levels: Levels, step: int, weight: Floats,
    last: bool, images: Images, halt: Ints,
) -> int:  # fmt: skip
    """Fill `images` until it is full, and return the number of boxes done."""
    states, disturbances = low.shape[1], levels.shape[1]
    symbols, inputs = states + disturbances + tape.named, space.frames[0]
    used = images.first[0] = 0
    for done in range(len(images.first) - 1):
        box, bits, counted = images.begin + done, 0, space.work[0]
        for j in range(disturbances):
            bits += int(levels[box, j])
        piece = 0
        while piece < 1 << bits:
            digits, empty, unlikely, piece = piece, False, False, piece + 1
            for j in range(disturbances):
                count = 1 << int(levels[box, j]) if bits else 1
                left, right = _piece(noise.low[j], noise.high[j], noise.whole[j], digits & (count - 1), count)
                write_input(inputs, states + j, left, right, states + j, symbols)
                digits, empty, unlikely = digits // count, empty or left > right, left > 0.0
            if empty:
                continue
            if used + MOST_BRANCHES > len(images.kinds) or halt[0]:
                space.work[0] = counted  # where room runs out depends on the threads
                return done
            for i in range(states):
                write_input(inputs, i, low[box, i], high[box, i], i, symbols)
            write_clock(inputs, states + disturbances, step, weight, symbols)
            for branch in range(take_step(tape, space, states + disturbances, last, True, AS_RUN)):
                for row in range(2 * states + 1):
                    copy_row(images.forms[used], row, space.results[branch], row, symbols)
                images.kinds[used] = space.kinds[branch] | (UNLIKELY if unlikely else 0)
                images.culprits[used] = space.culprits[branch]
                used += 1
            # The pieces of a position cover a Lipschitz range only if all see the same one. It depends on the
            # forks before it, and in a crowd those depend on the piece. So start the box again, uncut.
            if bits and tape.envelope_at and space.crowded[0]:
                used, bits, piece = images.first[done], 0, 0
        images.first[done + 1] = used
    return len(images.first) - 1
