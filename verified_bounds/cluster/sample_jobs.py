"""Bounds large batches of sampled runs on a cluster. Each run's draws depend on its number alone."""

import time
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.cluster import connection
from verified_bounds.cluster.connection import Cluster
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.fields import Stored
from verified_bounds.model.problem import Problem
from verified_bounds.model.stored.problem_data import problem_from_data, problem_to_data
from verified_bounds.proof.watch import Watch
from verified_bounds.step.hints import StepHints

if TYPE_CHECKING:
    from verified_bounds.proof.laws.sampled_runs import Enclosing, Sampler

_TRIAL_SHARE = 64  # one run in so many is bounded here, to see whether the rest are worth sending
_BATCHES_EACH = 3

_Bounded = tuple[Floats, int]  # with the nanoseconds of work that they count for


class _Batch(NamedTuple):
    sign: int
    step: StepHints
    enclosing: "Enclosing"
    runs: range


def sample_spreader(cluster: Cluster | None, problem: Problem) -> Callable[["Sampler"], None] | None:
    """A function that makes a sampler of the problem share its runs with the cluster, if there is one."""
    if cluster is None:
        return None
    parcel = cluster.send(_samplers, problem_to_data(problem))

    def bounds(sampler: "Sampler", enclosing: "Enclosing", runs: range) -> Floats:
        objective, began = sampler.objective, time.perf_counter()

        def here(batch: _Batch) -> _Bounded:
            with objective.watch.uncounted():
                return _bounded(sampler, batch)

        def batch(own: range) -> _Batch:
            return _Batch(objective.sign, objective.step.hints, enclosing, own)

        trial = 4 * (len(runs) // (4 * _TRIAL_SHARE) + 1)
        found, rest = [here(batch(runs[:trial]))], runs[trial:]
        slots = len(cluster.slots())
        if slots and (time.perf_counter() - began) * len(rest) / trial >= connection.WORTH_SECONDS:
            size = 4 * (len(rest) // (4 * slots * _BATCHES_EACH) + 1)
            batches = [batch(rest[first : first + size]) for first in range(0, len(rest), size)]
            found += cluster.map(_bound, parcel, batches, here, lambda _: objective.watch.check())
        else:
            found.append(here(batch(rest)))
        objective.watch.charge(sum(nanoseconds for _, nanoseconds in found) / 1e9)
        return np.concatenate([values for values, _ in found])

    return lambda sampler: setattr(sampler, "spread", bounds)


def _samplers(stored: Stored) -> Callable[[int, StepHints], "Sampler"]:
    from verified_bounds.proof.laws.hints import Setting

    knowledge = Knowledge(problem_from_data(*stored))
    return cache(lambda sign, step: Setting(knowledge, sign, step=step).sampler)


def _bound(samplers: Callable[[int, StepHints], "Sampler"], batch: _Batch, watch: Watch) -> _Bounded:
    sampler = samplers(batch.sign, batch.step)
    sampler.objective.watch = watch
    return _bounded(sampler, batch)


def _bounded(sampler: "Sampler", batch: _Batch) -> _Bounded:
    meters = {sampler.objective.step.meter, sampler.objective.watch}
    began, values = (
        sum(meter.nanoseconds for meter in meters),
        sampler.bounds_here(batch.enclosing, batch.runs),
    )
    return values, sum(meter.nanoseconds for meter in meters) - began
