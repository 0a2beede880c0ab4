"""Watched values: the rounds that find their limits before a tube takes a step, and what those limits cut."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..certificate.records import Proof
from ..formulas.evaluation import Limits
from ..numbers import forms
from ..numbers.forms import Form
from ..numbers.ranges import Range
from ..numbers.symbols import variables
from ..step.step import Step
from ..step.system import System
from .facts import Facts
from .planes import Entries, Planes


class Value(NamedTuple):
    """Finished formulas."""

    a: int
    b: int
    ahead: int  # a - b
    behind: int  # b - a


class Watched:
    """`nodes` are the formulas that each step evaluates for them: the values in order, and then their names."""

    def __init__(self, system: System, rounds: Sequence[Sequence[Sequence[Any]]]) -> None:
        if system.problem.lipschitz:  # Its range depends on the region, so a name has no one value.
            rounds = ()
        self.rounds = [[_value(system, *names) for names in values] for values in rounds if values]
        values = [value for values in self.rounds for value in values]
        self.nodes = [value.ahead for value in values] + [x for value in values for x in (value.a, value.b)]

    def limits(
        self, step: Step, facts: Facts, planes: Planes, k: int, tube: np.ndarray, box: Range
    ) -> Limits:
        """From the box of the states and disturbances. The step's `also` has the facts' nodes and then these."""
        system, read, done = step.system, len(box.low), 0
        inputs, limits = variables(box, read + step.reserved), Limits()
        for values in self.rounds:
            image = step.take(k, inputs, read, k == system.horizon - 1, limits=limits)
            ends = np.full((len(values), 2, len(tube)), np.inf)  # as in a form: -low and high
            if len(alive := tube[image.origin]):
                rows = list(map(Form, image.next[len(system.states) :]))
                planes.keep_facts(k, alive, facts.of(rows))
                own = rows[len(facts.nodes) + done :][: len(values)]
                signed = np.array([x.data for row in own for x in (row, forms.negate(row))])
                least = planes.least(k, alive, signed, 2 * done)
                stored = planes.entries.limits[alive, k, done : done + len(values)].transpose(1, 2, 0)
                ends[:, :, image.origin] = _widened(-least.T.reshape(len(values), 2, -1), stored)
            for (a, b, ahead, behind), found in zip(values, ends, strict=True):
                for key, limit in (
                    (ahead, found),
                    ((a, b), found),
                    (behind, found[::-1]),
                    ((b, a), found[::-1]),
                ):
                    limits[key] = forms.limited(limits.get(key, np.inf), limit)
            done += len(values)
        return limits


def _widened(found: np.ndarray, stored: np.ndarray) -> np.ndarray:
    """Both are values × ends × tubes. Stored ends prove nothing, so they can only widen."""
    crossed = found.sum(axis=1, keepdims=True) < 0
    return np.where(crossed, np.inf, np.maximum(found, stored * forms.SIGNS))


def stored_entries(proof: Proof, horizon: int) -> Entries:
    """Those of the leaves in `narrowed`, and last an empty list for all others."""
    ends = 2 * sum(map(len, proof.watched))
    counts, numbers, weights = (
        proof.arrays.get(x, np.zeros(0, np.int16)) for x in ("counts", "planes", "weights")
    )
    counts = np.append(counts, np.zeros(horizon * ends, np.int64))
    firsts = np.cumsum(counts) - counts
    shape = len(counts) // (horizon * ends), horizon, ends
    limits = np.full((*shape[:2], ends // 2, 2), [np.inf, -np.inf])  # an empty range widens nothing
    limits[:-1] = proof.arrays.get("limits", limits[:-1])
    return Entries(counts.reshape(shape), firsts.reshape(shape), numbers, weights, limits)


def _value(system: System, first: Any, second: Any = None) -> Value:
    a, b = (system.graph.zero if x is None else x for x in map(system.formula, (first, second)))
    make = system.graph.make
    return Value(*map(system.finish, (a, b, make("SUB", a, b), make("SUB", b, a))))
