"""A problem as the user stated it. Every formula is a node of one graph.

Formulas read these inputs: each state, parameter, disturbance and action by its name, `step`, and
`next.STATE`. Actions stay inputs, so that a formula can be read at a logged row as well as under the policy.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal

from verified_bounds.model.graph import Graph
from verified_bounds.model.log import Log
from verified_bounds.model.whole import STEP as STEP


def next_of(state: str) -> str:
    return f"next.{state}"


@dataclass(frozen=True)
class Variable:
    """A named quantity between two constant nodes."""

    name: str
    low: int
    high: int
    whole: bool = False
    values: tuple[int, ...] = ()  # if given, the only values that it takes (for a state: starts at)


@dataclass(frozen=True)
class Expert:
    name: str
    when: int
    ranges: Mapping[str, tuple[int, int]]
    alpha: Fraction | None = None  # None: the ranges always hold


@dataclass(frozen=True)
class Lipschitz:
    transition: Fraction
    norm: Literal["l1", "l2", "linf"]
    around: Mapping[str, int]  # for every state
    scale: Mapping[str, Fraction]  # for every state and action
    noise: Mapping[str, Fraction]  # for every state
    discrete_actions: bool = False
    reward: Fraction | None = None
    policy: Fraction | None = None


@dataclass(frozen=True)
class LipschitzMean:
    """An unknown mean that changes by at most Σ slopes[v]·|Δv|. It is learned in cells of these widths."""

    slopes: Mapping[str, Fraction]
    cell: Mapping[str, Fraction]  # for the same variables


@dataclass(frozen=True)
class LinearMean:
    """An unknown mean θ·features with ‖θ‖ ≤ `weight_limit`, plus zero-mean `sigma`-sub-Gaussian noise."""

    features: tuple[int, ...]
    weight_limit: Fraction
    sigma: Fraction
    bounded: bool = False  # the noise never exceeds `sigma` in size; then `alpha` is 1


@dataclass(frozen=True)
class Noise:
    name: str
    when: int
    around: Mapping[str, int]  # for the states that it speaks of
    alpha: Fraction | None  # None: derived from `probability`
    independent: Literal["steps", "episodes"] = "steps"
    by: int | None = None
    probability: Fraction | None = None  # wanted of a whole run
    mean: LipschitzMean | LinearMean | None = None  # what is added to `around`, besides the noise


@dataclass(frozen=True)
class NetworkFile:
    """An entry of `[networks]`, and the nodes that it became."""

    path: Path
    inputs: tuple[int, ...]
    output: str | None
    real: bool
    outputs: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class LogFiles:
    """A `[data]` table, the folder that its paths start from, and the log that it gave."""

    table: Mapping[str, Any]
    folder: Path
    log: Log


@dataclass(frozen=True, eq=False)
class Problem:
    graph: Graph
    horizon: int
    reward: int
    terminal: int
    states: tuple[Variable, ...]
    parameters: tuple[Variable, ...] = ()
    disturbances: tuple[Variable, ...] = ()
    policy: Mapping[str, int] = field(default_factory=dict)  # each action after those that it reads
    equations: Mapping[str, tuple[int, int]] = field(default_factory=dict)  # equal ends for a formula
    experts: tuple[Expert, ...] = ()
    lipschitz: Lipschitz | None = None
    noises: tuple[Noise, ...] = ()
    log: Log | None = None
    discount: Fraction = Fraction(1)
    confidence: Fraction = Fraction(99, 100)
    combine: Literal["sum", "min", "max"] = "sum"
    final_reward: int | None = None
    assume: tuple[int, ...] = ()
    choices: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    labels: Mapping[str, int] = field(default_factory=dict)  # `[define]`, kept only for display
    title: str = ""
    name: str = "problem"
    actions: tuple[str, ...] = ()  # those of the policy and the choices are added to any that are given
    # Where the networks and the log came from, kept only for saving the problem again.
    network_files: Mapping[str, NetworkFile] = field(default_factory=dict)
    log_files: LogFiles | None = None

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "actions", tuple(dict.fromkeys([*self.actions, *self.policy, *self.choices]))
        )

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.states + self.parameters + self.disturbances
