"""Watched values: the rounds that find their limits before a tube takes a step, and what those limits cut."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..certificate.records import Proof
from ..numbers import forms
from ..numbers.forms import Form
from ..numbers.ranges import Range
from ..numbers.symbols import variables
from ..step.evaluation import Limits
from ..step.step import Step
from ..step.system import System
from .facts import Facts
from .planes import Entries, Planes

BY_REGION = ("low", "high", "width", "position", "offset")


class Value(NamedTuple):
    """Finished formulas."""

    a: int
    b: int
    ahead: int  # a - b
    behind: int  # b - a


class Watched:
    """`nodes` are the formulas that each step evaluates for them: the values in order, and then their names."""

    def __init__(self, system: System, rounds: Sequence[Sequence[Sequence[Any]]]) -> None:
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
                ends[:, :, image.origin] = -least.T.reshape(len(values), 2, -1)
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


def stored_entries(proof: Proof, horizon: int) -> Entries | None:
    """Those of the leaves in `narrowed`, and last an empty list for all others. None if no value is watched."""
    if not (ends := 2 * sum(map(len, proof.watched))):
        return None
    counts, numbers, weights = (
        proof.arrays.get(x, np.zeros(0, np.int16)) for x in ("counts", "planes", "weights")
    )
    counts = np.append(counts, np.zeros(horizon * ends, np.int64))
    firsts = np.cumsum(counts) - counts
    return Entries(counts.reshape(-1, horizon, ends), firsts.reshape(-1, horizon, ends), numbers, weights)


def _value(system: System, first: Any, second: Any = None) -> Value:
    a, b, make = _formula(system, first), _formula(system, second), system.graph.make
    return Value(*map(system.finish, (a, b, make("SUB", a, b), make("SUB", b, a))))


def _formula(system: System, name: Any) -> int:
    """The Lipschitz range depends on the region, so a round and the tube would mean different values by its parts."""
    node = system.formula(name)
    if node is None or (system.problem.lipschitz and isinstance(name, list) and name[0] in BY_REGION):
        return system.graph.zero
    return node
