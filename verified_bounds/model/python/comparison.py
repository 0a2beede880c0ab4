"""Compares a traced graph with the function that it came from, on sample points."""

import math
import traceback
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from verified_bounds.arithmetic.jit import Floats
from verified_bounds.errors import InputError
from verified_bounds.model.floating import Samples
from verified_bounds.model.problem import STEP, Problem, Variable, next_of
from verified_bounds.model.python.function import Function, each_number
from verified_bounds.model.python.paths import KEEPS_STATE, Nodes, users_line
from verified_bounds.model.vocabulary import Value
from verified_bounds.model.whole import WholeNodes

POINTS = 200
_RELATIVE = 1e-9
_OF_THE_LARGEST_PART = 1e-12  # for cancellation, where the function sums in another order


def sample_points(problem: Problem, whole: WholeNodes) -> Samples:
    """Half the points lie in the start box, and half around it at many scales, since runs leave it."""
    random = np.random.default_rng(0)
    samples = Samples(problem.graph, {STEP: random.integers(problem.horizon, size=POINTS)}, POINTS)

    def scattered(name: str, inside: Floats) -> Floats:
        offsets = random.normal(size=POINTS) * 10 ** random.uniform(-2, 2, POINTS)
        values = inside + offsets * (random.random(POINTS) < 0.5)
        return np.round(values) if name in whole.inputs else values

    def within(variable: Variable) -> Floats:
        if variable.values:
            return random.choice([samples[value][0] for value in variable.values], POINTS)
        share = np.clip(random.uniform(-0.05, 1.05, POINTS), 0, 1)
        values = (1 - share) * samples[variable.low] + share * samples[variable.high]
        return np.round(values) if variable.whole else values

    for variable in (*problem.parameters, *problem.disturbances):
        samples.inputs[variable.name] = within(variable)
    for state in problem.states:
        samples.inputs |= {name: scattered(name, within(state)) for name in (state.name, next_of(state.name))}
    for action in problem.actions:
        if action not in problem.policy:
            choices = [samples[value][0] for value in problem.choices.get(action, ())]
            samples.inputs[action] = scattered(action, random.choice(choices or [0.0], POINTS))
    for action, formula in problem.policy.items():
        samples.inputs[action] = scattered(action, np.nan_to_num(samples[formula]))
    return samples


def require_agreement(function: Function, samples: Samples) -> None:
    """Points where the graph is undefined, or within rounding of a jump, say nothing and are passed over."""
    if function.result is None:
        return
    nodes = list(_leaves(function.result))
    expected = np.array([samples[node] for node in nodes]).reshape(len(nodes), POINTS)
    read = [node for value in function.read.values() for node in _leaves(value)]
    allowed = _RELATIVE * abs(expected) + _OF_THE_LARGEST_PART * samples.largest_part(nodes)
    usable = np.isfinite([samples[node] for node in (*nodes, *read)]).all(axis=0) & ~samples.near_jump(nodes)
    for point in np.flatnonzero(usable).tolist():
        # NumPy's scalars and Python's differ, as in `True + True`, and the author may have had either in mind.
        outcomes = (_outcome(function, samples, point, as_numpy) for as_numpy in (True, False))
        if not any(_agrees(outcome, expected[:, point], allowed[:, point]) for outcome in outcomes):
            raise _mismatch(function, samples, point, expected[:, point].tolist())


def _leaves(nodes: Any) -> Iterator[Any]:
    if isinstance(nodes, dict):
        nodes = tuple(nodes[key] for key in sorted(nodes))
    if isinstance(nodes, tuple):
        for item in nodes:
            yield from _leaves(item)
    else:
        yield nodes


def _argument(function: Function, samples: Samples, point: int, as_numpy: bool, value: Value) -> Any:
    if not isinstance(value, int):
        items = [_argument(function, samples, point, as_numpy, item) for item in value]
        return np.array(items, dtype=None if as_numpy else float)
    number, graph = samples[value][point], samples.graph
    if graph.is_condition(value) and graph.value(value) is None:
        return np.bool_(number) if as_numpy else bool(number)
    if value in function.scope.whole and math.isfinite(number):
        return int(number)
    return number if as_numpy else float(number)


def _outcome(function: Function, samples: Samples, point: int, as_numpy: bool) -> list[float] | str:
    try:
        with np.errstate(all="ignore"):
            result = function.call(function.function, partial(_argument, function, samples, point, as_numpy))
        return list(_leaves(each_number(float, result)))
    except InputError:
        return "uses a value kept from an earlier call"
    except Exception as error:
        return f"raises {error!r} in {users_line(traceback.extract_tb(error.__traceback__))}"


def _agrees(outcome: list[float] | str, expected: Floats, allowed: Floats) -> bool:
    if isinstance(outcome, str) or len(outcome) != len(expected):
        return False
    return bool((abs(np.array(outcome) - expected) <= allowed).all())


def _mismatch(function: Function, samples: Samples, point: int, expected: list[float]) -> InputError:
    def shown(numbers: list[float]) -> str:
        listed = ", ".join(f"{number:.12g}" for number in numbers[:8]) + (", …" if numbers[8:] else "")
        return listed if len(numbers) == 1 else f"[{listed}]"

    def at(value: Nodes) -> str:
        return shown([samples[node][point] for node in _leaves(value)])

    outcome = _outcome(function, samples, point, as_numpy=True)
    arguments = ", ".join(f"{name} = {at(value)}" for name, value in function.read.items())
    return InputError(
        f"{function.where}: the function does not match its trace. At {arguments or 'one call'} it "
        f"{outcome if isinstance(outcome, str) else f'gives {shown(outcome)}'}, but its trace gives "
        f"{shown(expected)}. It must not test its arguments' types or round to float32, and {KEEPS_STATE}"
    )
