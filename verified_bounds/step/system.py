"""The closed loop that proofs work on: policy and all knowledge folded into one step."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from verified_bounds.model.graph import Graph
from verified_bounds.model.problem import Variable
from verified_bounds.step.hints import Origins


class Range(NamedTuple):
    """What one source says of one next state. `low` and `high` need only be defined where `when` holds."""

    source: str  # as a message names it: 'the expert "slip"'
    when: int
    low: int
    high: int


class Limits(NamedTuple):
    """The ranges that a WITHIN node intersects. Where none applies, nothing bounds the state."""

    state: str
    ranges: tuple[Range, ...]


@dataclass(frozen=True, eq=False)
class System:
    """Every run of the problem is a run of this system, with the same return.

    A run starts in the states' ranges. Each step takes any disturbances within theirs for which `allowed`
    holds, earns discount^step · `reward`, and ends if `terminal` holds or moves to `next`. The nodes read
    only states, disturbances and `step`.

    Parameters are states that never move. A next state known only to lie in [low, high] is
    WITHIN(low + t·(high − low), low, high), for an added disturbance t in [0, 1].
    """

    graph: Graph
    horizon: int
    discount: Fraction
    states: tuple[Variable, ...]
    disturbances: tuple[Variable, ...]
    next: tuple[int, ...]
    reward: int
    terminal: int
    allowed: int
    # The user's own variables, by "states", "parameters", "actions" and "disturbances", and the step's own
    # "reward" under "rewards": for showing a run.
    shown: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    # If set, the last disturbance is whole, in [0, 1], and is 0 with at least this probability at each step.
    # Bounds are then on the mean return.
    chance: Fraction | None = None
    # For each WITHIN node, where its ends come from: for naming two sources that conflict.
    limits: Mapping[int, Limits] = field(default_factory=dict)
    # If set, a run is one of the problem's only if this holds at every step. It fails where a disturbance
    # moves one source's range clear of another's, and the next state was clipped. Bounds can ignore it.
    genuine: int | None = None
    origins: Origins | None = None  # without them, hints can name no value
