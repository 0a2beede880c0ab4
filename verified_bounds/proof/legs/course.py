"""A run as a few legs, each of which counts as one step in a proof by cells."""

import copy
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.compiled.threads import in_parallel
from verified_bounds.arithmetic.forms.layout import FIRST
from verified_bounds.proof.cells.images import Images
from verified_bounds.proof.legs.images import Leg, follow_leg
from verified_bounds.proof.objective import Box, Objective
from verified_bounds.proof.tubes.propagation import Memory, TubeHints
from verified_bounds.proof.tubes.zonotopes import Thinning
from verified_bounds.step.compiler import Step

_JOBS = 16
_JOB_STEPS = 200  # fewer are not worth a thread
_JOB_BOXES = 64  # a halt is noticed between jobs, and one wide image may meet every next cell


@dataclass(frozen=True, eq=False)
class Course:
    stations: Ints  # the steps at which legs begin, rising from 0
    shears: NDArray[np.float32]  # [station, state, state]: see frames.py
    order: int  # these four are as in `TubeHints`
    pieces: int
    join: float = TubeHints.join
    lean: float = TubeHints.lean

    def counted_shears(self, objective: Objective) -> Floats:
        """The start's coordinates are the states, and a whole state is its own at every station."""
        shears = self.shears.astype(np.float64)
        shears[~np.isfinite(shears)] = 0.0  # a range of NaN would meet no cell, and its runs would be lost
        shears[0] = 0.0
        shears[:, objective.start.whole == 1] = 0.0
        return shears

    def by_legs(self, objective: Objective) -> Objective:
        """The objective as cells see it: a step is a leg, and has no disturbance left to cut."""
        legs = copy.copy(objective)
        legs.horizon, legs.noise = len(self.stations), Box._make(ends[:0] for ends in objective.noise)
        legs.projector = _Projector(self, objective)
        return legs


class _Projector:
    def __init__(self, course: Course, objective: Objective) -> None:
        system, states = objective.system, len(objective.start.low)
        anchors = [replace(state, name=f"#anchor {i}", whole=False) for i, state in enumerate(system.states)]
        nodes = [system.graph.variable(anchor.name) for anchor in anchors]
        anchored = replace(system, states=(*system.states, *anchors), next=(*system.next, *nodes))
        self._step = Step(anchored, objective.reward, objective.watch, objective.step.hints)
        # The anchors again, since a branch that ends has no next states.
        self._tape = self._step.tape([self._step.total, *nodes])
        self._course, self._watch = course, objective.watch
        self._symbols = 4 * states + 2 * course.order + len(objective.noise.low) + self._tape.named + 1

        thinning = Thinning(course.order, float(course.join), float(course.lean), self._tape.flatten)
        noise = np.stack([objective.noise.low, objective.noise.high], axis=1)
        shears = course.counted_shears(objective)
        self._legs = [
            Leg(begin, end, shears[i], shears[(i + 1) % len(shears)], noise, objective.weights, thinning)
            for i, (begin, end) in enumerate(pairwise([*course.stations.tolist(), objective.horizon]))
        ]

    def __call__(self, station: int, low: Floats, high: Floats) -> list[Images]:
        leg, boxes = self._legs[station], len(low)
        jobs = min(_JOBS, 1 + boxes * (leg.end - leg.begin) // _JOB_STEPS)
        self._watch.charge(1e-4)
        size = min(_JOB_BOXES, 1 + boxes // jobs)
        spans = [range(begin, min(begin + size, boxes)) for begin in range(0, boxes, size)]
        return [
            images
            for found in in_parallel(lambda span: self._follow(leg, low, high, span), spans)
            for images in found
        ]

    def _follow(self, leg: Leg, low: Floats, high: Floats, span: range) -> list[Images]:
        rows, symbols, watch = self._tape.states + 1, self._symbols, self._watch
        pools = np.empty((2, self._course.pieces, rows, FIRST + symbols + 1))
        memory = Memory(pools, np.empty(symbols), np.empty(rows - 1), np.empty((0, 0, 0)))
        space, width = self._step.workspace(self._tape, symbols), FIRST + rows + self._course.order
        found, begin, each = [], span.start, 1
        while begin < span.stop:
            room = each * (span.stop - begin)
            watch.require_room(space.frames[0].nbytes + pools[:, 0].nbytes + 8 * room * rows * width)
            first, (kinds, culprits) = (
                np.empty(span.stop - begin + 1, np.int64),
                np.zeros((2, room), np.int64),
            )
            images = Images(begin, first, np.zeros((room, rows, width)), kinds, culprits)
            done = follow_leg(self._tape, space, memory, leg, low, high, images, watch.flag)
            watch.check()
            used = first[done]
            found.append(Images(begin, first[: done + 1], images.forms[:used], kinds[:used], culprits[:used]))
            begin, each = begin + done, 2 * each
        return found
