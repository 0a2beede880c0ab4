"""A problem as the user stated it. Every formula is a node of one graph.

Formulas read these inputs: each state, parameter, disturbance and action by its name, `step`,
`next.STATE` and `integrated.STATE`. Actions stay inputs, so that a formula can be read at a logged row as well as under the policy.
"""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal, TypeAlias

from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.graph import Graph
from verified_bounds.model.laws import Law
from verified_bounds.model.logs.log import Log
from verified_bounds.model.whole import STEP as STEP

TIME = "time"
FOREVER = "forever"

Files: TypeAlias = Mapping[Path | None, str]


def next_of(state: str) -> str:
    return f"next.{state}"


def integrated(state: str) -> str:
    """Where its rate takes a state by the end of the step."""
    return f"integrated.{state}"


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
    alpha: Fraction | None  # None: derived from `probability`, or else only its law is used
    independent: Literal["steps", "episodes"] = "steps"
    by: int | None = None
    probability: Fraction | None = None  # wanted of a whole run
    mean: LipschitzMean | LinearMean | None = None  # what is added to `around`, besides the noise

    @property
    def has_box(self) -> bool:
        return self.alpha is not None or self.probability is not None

    def outcome(self, name: str) -> str:
        """The logged column that a key of `around` speaks of."""
        return next_of(name)


class Measured(Noise):
    """A variable whose law is learned from its own column, as a noise around 0."""

    def outcome(self, name: str) -> str:
        return name


@dataclass(frozen=True)
class NetworkName:
    """What the assumptions call a network."""

    name: str
    file: str | None  # without its folder; None if it was given in memory
    output: str
    casts: Mapping[str, str]  # the type of each input that is not a float
    nodes: tuple[int, ...]  # of its output, or at least those in use


@dataclass(frozen=True)
class NetworkFile:
    """An entry of `[networks]`, and the nodes that it became."""

    path: Path
    inputs: tuple[int, ...]
    output: str | None
    real: bool
    named: NetworkName
    content: bytes | None = None  # of a network that was given in memory; then `path` is only a name

    @property
    def outputs(self) -> tuple[int, ...]:
        return self.named.nodes


@dataclass(frozen=True, eq=False)
class LogFiles:
    """A `[data]` table, the folder that its paths start from, and the log that it gave."""

    table: Mapping[str, Any]
    folder: Path
    log: Log


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """Users meet it as `vb.Problem`, which adds keywords, text and saving."""

    graph: Graph
    horizon: int
    reward: int
    terminal: int
    states: tuple[Variable, ...]
    parameters: tuple[Variable, ...] = ()
    disturbances: tuple[Variable, ...] = ()
    laws: Mapping[str, Law] = field(default_factory=dict)  # of the variables that are random
    policy: Mapping[str, int] = field(default_factory=dict)  # each action after those that it reads
    equations: Mapping[str, tuple[int, int]] = field(default_factory=dict)  # equal ends for a formula
    period: Fraction | None = None
    rates: Mapping[str, tuple[int, int]] = field(default_factory=dict)  # likewise
    reward_rate: int | None = None
    varying: tuple[str, ...] = ()  # the disturbances that are not held through a step
    endless: bool = False  # then `horizon` counts the steps that are searched, listed and bounded one by one
    experts: tuple[Expert, ...] = ()
    lipschitz: Lipschitz | None = None
    noises: tuple[Noise, ...] = ()
    log: Log | None = None
    discount: Fraction = Fraction(1)
    confidence: Fraction = Fraction(99, 100)
    independent_draws: bool = False  # whether the coordinates that are learned are independent of each other
    combine: Literal["sum", "min", "max"] = "sum"
    final_reward: int | None = None
    assume: tuple[int, ...] = ()
    choices: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    labels: Mapping[str, int] = field(default_factory=dict)  # `[define]`, kept only for display
    title: str = ""
    name: str = "problem"
    actions: tuple[str, ...] = ()  # those of the policy and the choices are added to any that are given
    network_names: tuple[NetworkName, ...] = ()  # by default those of `network_files`
    # Where the networks and the log came from, kept only for saving the problem again.
    network_files: Mapping[str, NetworkFile] = field(default_factory=dict)
    log_files: LogFiles | None = None
    # Every file that was read, with its role. A log that was given in memory is there as None.
    files: Files = field(default_factory=dict)
    stored_nodes: Sequence[int] = ()  # in the order of the certificate that it was read from

    def __post_init__(self) -> None:
        vars(self)["actions"] = tuple(dict.fromkeys([*self.actions, *self.policy, *self.choices]))
        vars(self)["network_names"] = self.network_names or tuple(
            f.named for f in self.network_files.values()
        )

    def __repr__(self) -> str:
        states = ", ".join(state.name for state in self.states)
        return f"<Problem {self.title or self.name!r}: {'endless' if self.endless else f'{self.horizon:,}'} steps of {states}>"

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.states + self.parameters + self.disturbances

    @property
    def requirement(self) -> int | None:
        """A condition on the whole run. Its margin is the `reward`, and `combine` is "min"."""
        op, operands, _ = self.graph[self.reward]
        return operands[0] if op is Op.MARGIN else None

    @property
    def flows(self) -> bool:
        return bool(self.rates) or self.reward_rate is not None

    @property
    def jumps(self) -> dict[str, tuple[int, int]]:
        """The equations, but for those that only follow a rate."""
        return {
            state: ends
            for state, ends in self.equations.items()
            if any(self.graph[end].payload != integrated(state) for end in ends)
        }

    @property
    def pays_for_outcome(self) -> bool:
        """Whether the return depends on where the last step leads."""
        outcomes = {next_of(state.name) for state in self.states}
        is_read = not outcomes.isdisjoint(self.graph.reads(self.reward))
        return is_read or self.final_reward is not None or self.requirement is not None

    @property
    def input_names(self) -> set[str]:
        """Every name that a formula may read and a log may hold."""
        reached = (next_of(state.name) for state in self.states)
        return {STEP, *self.actions, *(variable.name for variable in self.variables), *reached}


def names_in_use(problem: Problem, used: Container[int]) -> list[NetworkName]:
    """The networks that give any of these nodes, each with those nodes alone."""
    cut = [replace(n, nodes=tuple(node for node in n.nodes if node in used)) for n in problem.network_names]
    return [network for network in cut if network.nodes]
