"""Compares a traced graph with the function that it came from, on sample points."""

import operator
import traceback
import warnings
from collections.abc import Callable, Iterable
from enum import Enum
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.errors import InputError
from verified_bounds.model.evaluation.floating import Samples
from verified_bounds.model.language.vocabulary import Value
from verified_bounds.model.problem import STEP
from verified_bounds.readers.python.agreement.points import Points
from verified_bounds.readers.python.effects.purity import Observed
from verified_bounds.readers.python.function import Function, each_number, leaves, nested
from verified_bounds.readers.python.paths.exploring import KEEPS_STATE, users_line
from verified_bounds.readers.python.symbolic import dtypes

_OF_A_SOLUTION = 1e-12  # elimination spreads its rounding over all the unknowns
_OBSERVED_POINTS = 2

Outcome = list[float] | Exception


def require_agreement(function: Function, points: Points) -> None:
    """Points where the graph is undefined, or within rounding of a jump, say nothing and are passed over."""
    results = list(leaves(function.result))
    merged_away = function.tests.difference(function.scope.graph.ancestors(results))
    samples = points.for_formulas([*results, *sorted(merged_away)])
    graph, count = samples.graph, samples.count
    read = {node for value in function.read.values() for node in leaves(value) if graph.value(node) is None}
    doubts = samples.doubts(results, read, function.scope.whole.so_far())
    expected = np.array([samples[node] for node in results]).reshape(-1, count)
    allowed = np.array([doubts[node] for node in results]).reshape(-1, count)
    if function.solved:
        allowed += _OF_A_SOLUTION * np.fmax.reduce([abs(samples[node]) for node in function.solved])
    given = np.array([samples[node] for node in sorted(read)]).reshape(-1, count)
    usable = np.flatnonzero(np.isfinite(np.vstack([expected, allowed, given])).all(axis=0)).tolist()
    distinct = {given[:, point].tobytes(): point for point in reversed(usable)}
    calls = _Calls(function, samples)
    with (
        function.purity.plain_calls(function.where) as observed,
        np.errstate(all="ignore"),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        for number, point in enumerate(sorted(distinct.values())):
            outcomes = calls.outcomes(point, observed if number < _OBSERVED_POINTS else operator.call)
            # A function may be written for one kind of number only, and raise with another.
            agrees = {
                reading: _agrees(outcome, expected[:, point], allowed[:, point])
                for reading, outcome in outcomes.items()
                if not isinstance(outcome, Exception)
            }
            if not (agrees and all(agrees.values())):
                cause = _cause(outcomes, agrees, _place(function, samples, point), expected[:, point])
                raise InputError(f"{function.where}: {cause}")


class _Reading(Enum):
    """The types that the user's own code may pass. They differ, as in `True + True`, and any may be meant."""

    PYTHON = "Python's numbers"
    NUMPY = "NumPy's numbers, with integers in arrays"
    FLOATS = "whole numbers as floats"


class _Calls:
    def __init__(self, function: Function, samples: Samples) -> None:
        self._function, self._samples = function, samples
        values = function.read.values()
        self._readers = {id(value): self._reader(value) for value in values}
        kinds = {reading: {id(value): self._kind(value, reading) for value in values} for reading in _Reading}
        self._kinds: dict[_Reading, dict[int, type]] = {}
        for reading, given in kinds.items():
            if given not in self._kinds.values():
                self._kinds[reading] = given
        self._overflows = np.zeros(samples.count, dtype=bool)
        if np.int64 in kinds[_Reading.NUMPY].values():
            for node in samples.graph.ancestors(leaves(function.result)):
                self._overflows |= (abs(samples[node]) >= 2**63).reshape(-1, samples.count).any(axis=0)

    def outcomes(self, point: int, call: Observed) -> dict[_Reading, Outcome]:
        readings = [r for r in self._kinds if r is not _Reading.NUMPY or not self._overflows[point]]
        return {reading: self._outcome(partial(self._argument, point, reading), call) for reading in readings}

    def _outcome(self, argument: Callable[[Value], Any], call: Observed) -> Outcome:
        try:
            return list(
                leaves(each_number(float, call(self._function.bound(self._function.function, argument))))
            )
        except Exception as error:
            return error

    def _argument(self, point: int, reading: _Reading, value: Value) -> Any:
        if id(value) not in self._readers:
            raise LookupError("it reads a name that its trace did not")
        numbers, kind = self._readers[id(value)](point), self._kinds[reading][id(value)]
        return kind(numbers) if isinstance(value, int) else numbers.astype(kind)

    def _reader(self, value: Value) -> Callable[[int], Any]:
        graph = self._samples.graph
        if all(graph.value(node) is not None for node in leaves(value)):
            constant = np.array(nested(lambda node: float(graph[node].payload), value))
            return lambda _: constant
        values = np.array(nested(self._samples.__getitem__, value))
        return lambda point: values[..., point]

    def _kind(self, value: Value, reading: _Reading) -> type:
        kind, scope = self._function.argument_kind(value), self._function.scope
        if not isinstance(value, int):
            is_whole = kind is float and all(node in scope.whole for node in leaves(value))
            return np.int64 if is_whole and reading is _Reading.NUMPY else kind
        if kind is int:
            return np.float64 if reading is _Reading.FLOATS and scope.graph[value].payload != STEP else int
        return kind if reading is _Reading.PYTHON else dtypes.in_numpy(kind)


def _agrees(answer: list[float], expected: Floats, allowed: Floats) -> bool:
    return len(answer) == len(expected) and bool((abs(answer - expected) <= allowed).all())


def _shown(numbers: Iterable[float]) -> str:
    texts = [repr(float(number)).removesuffix(".0") for number in islice(numbers, 9)]
    return texts[0] if len(texts) == 1 else f"[{', '.join(texts[:8])}{', …' if texts[8:] else ''}]"


def _place(function: Function, samples: Samples, point: int) -> str:
    values = {
        name: _shown(samples[node][point] for node in leaves(value)) for name, value in function.read.items()
    }
    return ", ".join(f"{name} = {text}" for name, text in values.items()) or "one call"


def _cause(
    outcomes: dict[_Reading, Outcome], agrees: dict[_Reading, bool], place: str, expected: Floats
) -> str:
    odd = min(agrees or outcomes, key=lambda reading: agrees.get(reading, False))
    if isinstance(outcome := outcomes[odd], Exception):
        told = f"raises {outcome!r} in {users_line(traceback.extract_tb(outcome.__traceback__))}"
    else:
        told = f"gives {_shown(outcome)}"
    if any(agrees.values()):
        told += f" when given {odd.value}"
        remedy = (
            "Make it independent of its arguments' types: write `1 * (x > 0)` to add comparisons, `np.logical_not` "
            "for `~`, `float(…)` around a float32 constant, and `dtype=float` for an array that holds fractions"
        )
    else:
        remedy = f"It must not test its arguments' types, or round to float32 or integers, and {KEEPS_STATE}"
    return (
        f"the function does not match its trace. At {place} it {told}, but its trace gives {_shown(expected)}. "
        f"{remedy}"
    )
