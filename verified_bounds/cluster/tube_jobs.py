"""Follows large batches of tubes on a cluster. The hints, and so the certificate, know nothing of it."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.compiled.threads import thread_count
from verified_bounds.arithmetic.rounding import LARGEST
from verified_bounds.claims.scope import Scope
from verified_bounds.cluster import connection
from verified_bounds.cluster.connection import Cluster
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.fields import Stored
from verified_bounds.model.problem import Problem
from verified_bounds.model.stored.problem_data import problem_from_data, problem_to_data
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.partition import Partition
from verified_bounds.proof.tubes.propagation import Outcomes, TubeHints
from verified_bounds.proof.watch import Watch
from verified_bounds.step.hints import StepHints

_BATCH_SECONDS = 0.5  # a worker gets several batches, if each is still worth this much
_MOST_BATCHES = 4
_COLD = 20  # until a worker has its kernels, a batch must be this much larger to be worth waiting for

_Followed = tuple[Outcomes, int]  # with the nanoseconds of work that they count for


class _Batch(NamedTuple):
    scope: Scope
    step: StepHints
    hints: TubeHints
    low: Floats
    high: Floats


def tube_spreader(cluster: Cluster | None, problem: Problem) -> Callable[[Scope, Objective], None]:
    """A function that makes an objective of the problem share its tubes with the cluster, if there is one."""
    if cluster is None:
        return lambda scope, objective: None
    parcel, trials = cluster.send(_objectives, problem_to_data(problem)), list[Any]()

    def spread(scope: Scope, objective: Objective) -> None:
        if not trials:
            # One step of one tube makes each worker read the problem and load its kernels, while we begin.
            start, brief = objective.start, TubeHints(Partition.whole(), 1, 1, give_up=LARGEST)
            trial = _Batch(scope, objective.step.hints, brief, start.low[np.newaxis], start.high[np.newaxis])
            trials.extend(cluster.start(_follow, parcel, [trial] * len(cluster.slots())))
        objective.follower = _Follower(cluster, parcel, trials, scope)

    return spread


class _Follower:
    def __init__(self, cluster: Cluster, parcel: Any, trials: list[Any], scope: Scope) -> None:
        self._cluster, self._parcel, self._trials, self._scope = cluster, parcel, trials, scope
        self._seconds_each: float | None = None

    def __call__(self, objective: Objective, hints: TubeHints, low: Floats, high: Floats) -> Outcomes:
        hints = replace(hints, partition=Partition.whole())  # which following does not read

        def here(batch: _Batch) -> _Followed:
            with objective.watch.uncounted():
                began, followed = time.perf_counter(), _followed(objective, batch)
            if len(batch.low):
                self._seconds_each = (time.perf_counter() - began) / len(batch.low)
            return followed

        def batch(boxes: slice) -> _Batch:
            return _Batch(self._scope, objective.step.hints, hints, low[boxes].copy(), high[boxes].copy())

        if self._seconds_each is None:
            here(batch(slice(thread_count())))
        count = self._batches(len(low))
        # Neighbouring tubes cost alike, so each batch takes some from everywhere.
        parts = [slice(first, None, count or 1) for first in range(count or 1)]
        batches = list(map(batch, parts))
        found, nanoseconds = zip(
            *self._cluster.map(_follow, self._parcel, batches, here, lambda _: objective.watch.check())
            if count
            else map(here, batches),
            strict=True,
        )
        objective.watch.charge(sum(nanoseconds) / 1e9)  # the same, wherever it was done
        order = np.argsort(np.concatenate([np.arange(len(low))[part] for part in parts]))
        return Outcomes(*(np.concatenate(column)[order] for column in zip(*found, strict=True)))

    def _batches(self, boxes: int) -> int:
        """How many to send: none if the work is too small."""
        seconds, warm = boxes * (self._seconds_each or 0.0), any(trial.done() for trial in self._trials)
        if boxes <= thread_count() or seconds < connection.WORTH_SECONDS * (1 if warm else _COLD):
            return 0
        slots = len(self._cluster.slots())
        return min(boxes, slots * min(_MOST_BATCHES, math.ceil(seconds / max(1, slots) / _BATCH_SECONDS)))


def _objectives(stored: Stored) -> Callable[[Scope, StepHints], Objective]:
    knowledge = Knowledge(problem_from_data(*stored))
    return cache(lambda scope, step: Objective.of(scope, knowledge, hints=step))


def _follow(objectives: Callable[[Scope, StepHints], Objective], batch: _Batch, watch: Watch) -> _Followed:
    objective = objectives(batch.scope, batch.step)
    objective.watch = watch
    return _followed(objective, batch)


def _followed(objective: Objective, batch: _Batch) -> _Followed:
    meter = objective.step.meter
    began, outcomes = meter.nanoseconds, batch.hints.follow_here(objective, batch.low, batch.high)
    return outcomes, meter.nanoseconds - began
