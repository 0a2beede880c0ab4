"""Feature maps, and the checks that every learner makes on them and on rewards."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.errors import InputError

# From n states, stacked along the first axis, to an array of shape (n, actions, d).
FeatureMap = Callable[[NDArray[Any]], ArrayLike]

ROUNDING_SLACK = 1e-6  # a vector normalised in float32 may be this much too long


def features_at(features: FeatureMap, states: ArrayLike, shape: tuple[int, ...] | None = None) -> Floats:
    """The checked features of each state and action. `shape` is (actions, d), where that is already known."""
    states = np.asarray(states)
    found = numbers(features(states), "the features")
    if found.ndim != 3 or len(found) != len(states) or 0 in found.shape[1:]:
        raise InputError(
            f"the features of {len(states)} states have shape {found.shape}. "
            f"Return shape ({len(states)}, actions, d): one vector for each state and action."
        )
    if shape is not None and found.shape[1:] != shape:
        raise InputError(
            f"a state's features have shape {found.shape[1:]}, but (actions, d) is {shape}. "
            "Return one vector for each action, of the same length at every state."
        )
    squares = np.einsum("sad,sad->sa", found, found)
    if not (squares <= 1 + 2 * ROUNDING_SLACK).all():
        state, action = np.unravel_index(np.argmax(squares), squares.shape)
        raise InputError(
            f"the features of state {states[state]} and action {action} have norm "
            f"{np.sqrt(squares[state, action]):.7g}. They must be finite with norm at most 1: "
            "divide them all by their largest norm."
        )
    return found


def numbers(values: ArrayLike, what: str) -> Floats:
    """A fresh contiguous array of doubles."""
    try:
        return np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be a rectangular array of numbers: {error}") from None


def check_reward_range(reward_range: tuple[float, float]) -> None:
    if np.shape(reward_range) != (2,) or not -np.inf < reward_range[0] < reward_range[1] < np.inf:
        raise InputError(f"reward_range is {reward_range}. Give two finite numbers, the smaller first.")


def check_confidence(confidence: float) -> None:
    if not 0 < confidence < 1:
        raise InputError(f"confidence is {confidence}. Give a number between 0 and 1, such as 0.99.")


def check_count(name: str, count: int) -> None:
    if not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"{name} is {count!r}. Give a whole number, at least 1.")
