"""What a certificate holds, once it has been read. An `int` that stands for a formula is a place in `Problem.nodes`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ..numbers.network.layers import Network
from .log import Log

Ranges = dict[str, tuple[int, int]]  # a name -> the nodes of its low and high end
Tail = tuple[Fraction, Fraction]  # a bound and a miss: P(X < bound) ≤ miss


class Node(NamedTuple):
    """One operation on earlier nodes."""

    op: str
    operands: tuple[int, ...]
    payload: Any = None  # CONST: a Fraction; INPUT, UNDEFINED: a str; NETWORK, OUTPUT: an int


@dataclass(frozen=True)
class Variable:
    """A state, parameter or disturbance. Its ends and values are nodes that read no input."""

    name: str
    low: int
    high: int
    whole: bool
    values: tuple[int, ...]


@dataclass(frozen=True)
class Named:
    family: str
    constants: Ranges


@dataclass(frozen=True)
class Finite:
    probabilities: tuple[tuple[int, int], ...]  # the ends for each of its variable's values


@dataclass(frozen=True)
class Banded:
    percentiles: tuple[tuple[Fraction, tuple[int, int]], ...]
    learn: str | None  # "steps" or "episodes"
    by: int | None


Law = Named | Finite | Banded


@dataclass(frozen=True)
class Expert:
    name: str
    when: int
    ranges: Ranges
    alpha: Fraction  # 1 for a sure expert


@dataclass(frozen=True)
class Lipschitz:
    transition: Fraction
    norm: str  # "l1", "l2" or "linf"
    around: dict[str, int]  # every state
    scale: dict[str, Fraction]  # every state and action; positive
    noise: dict[str, Fraction]  # every state
    discrete_actions: bool
    reward: Fraction | None
    policy: Fraction | None


@dataclass(frozen=True)
class LinearMean:
    features: tuple[int, ...]
    weight_limit: Fraction
    sigma: Fraction
    bounded: bool  # |w| never exceeds sigma


@dataclass(frozen=True)
class Noise:
    name: str
    when: int
    around: dict[str, int]
    alpha: Fraction | None
    probability: Fraction | None  # with neither, it has no box
    by_episodes: bool
    by: int | None
    slopes: dict[str, Fraction]  # of a smooth mean, in order of the names; else empty
    cell: dict[str, Fraction]  # the same names, in the same order
    linear: LinearMean | None


@dataclass(frozen=True, eq=False)
class Problem:
    nodes: list[Node]
    horizon: int
    discount: Fraction
    confidence: Fraction
    combine: str  # "sum", "min" or "max"
    states: tuple[Variable, ...]
    parameters: tuple[Variable, ...]
    disturbances: tuple[Variable, ...]
    assume: tuple[int, ...]
    actions: tuple[str, ...]
    policy: dict[str, int]  # every action, each after those that it reads
    choices: dict[str, tuple[int, ...]]
    equations: Ranges
    experts: tuple[Expert, ...]
    lipschitz: Lipschitz | None
    noises: tuple[Noise, ...]
    reward: int
    terminal: int
    final_reward: int | None
    networks: tuple[Network, ...]
    log: Log | None
    title: str | None  # this and the next two are for display only
    labels: dict[str, int]
    network_names: Sequence[dict[str, Any]]
    laws: dict[str, Law] = field(default_factory=dict)
    independent_draws: bool = False
    period: Fraction | None = None
    rates: Ranges = field(default_factory=dict)
    reward_rate: int | None = None
    varying: tuple[str, ...] = ()
    endless: bool = False

    @property
    def flows(self) -> bool:
        return bool(self.rates) or self.reward_rate is not None

    @property
    def has_requirement(self) -> bool:
        return self.nodes[self.reward].op == "MARGIN"

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.states + self.parameters + self.disturbances

    @property
    def learned_variables(self) -> list[tuple[Variable, Banded]]:
        """In the order of the log's `outside`, where they follow the noises."""
        laws = ((x, self.laws.get(x.name)) for x in self.variables)
        return [(x, law) for x, law in laws if isinstance(law, Banded) and law.learn]

    @property
    def learns_by_episodes(self) -> bool:
        variables = any(law.learn == "episodes" for _, law in self.learned_variables)
        return variables or any(noise.by_episodes for noise in self.noises)

    @property
    def outcomes(self) -> set[str]:
        """The logged columns that the learned entries speak of."""
        following = {f"next.{state}" for noise in self.noises for state in noise.around}
        return following | {x.name for x, _ in self.learned_variables}

    def is_plain(self, noise: Noise) -> bool:
        always = self.nodes[noise.when] == ("CONST", (), 1)
        return always and noise.by is None and not (noise.cell or noise.linear)


@dataclass(frozen=True, eq=False)
class Tree:
    """The arrays have an entry for each node, in preorder. The left child of node i is node i + 1."""

    axes: np.ndarray  # the number of a state, or -1 at a leaf
    cuts: np.ndarray  # 0 at a leaf
    right: np.ndarray  # the right child, or -1 at a leaf
    leaf: np.ndarray  # a leaf's number among those of all the proof's trees (its row of `levels`); else -1


@dataclass(frozen=True)
class StepHints:
    named: Sequence[Any]  # raw JSON: a name that stands for nothing names nothing
    flatten: float
    depth: int
    branches: int
    traced: int = 0


@dataclass(frozen=True)
class TubeHints:
    order: int
    pieces: int
    join: float
    lean: float
    named: Sequence[Any]  # the proof's own, or else its claim's
    products: Sequence[tuple[Any, Any]]  # pairs of raw names
    slopes: Sequence[tuple[Any, float]] = ()  # a raw name and its number
    overhang: float | None = None  # None without monotone ranges


@dataclass(frozen=True, eq=False)
class Proof:
    """Hints. Types, finiteness, limits and shapes are checked before any of a claim's proofs is used."""

    kind: str
    trees: tuple[Tree, ...]
    arrays: dict[str, np.ndarray]  # by their last name, such as "levels"; read-only, and of the stored type
    tubes: TubeHints | None = None
    nodes: tuple[Any, ...] = ()  # the sweep's order, as raw JSON
    most: int = 0  # boxes, in a proof by states
    operations: Sequence[Sequence[Any]] = ()  # of `quadratic`: an op, then raw names
    watched: Sequence[Sequence[Sequence[Any]]] = ()  # of `quadratic`: rounds of values, each of raw names
    window: int = 0
    parts: Sequence[tuple[Sequence[Any], "Proof"]] = ()  # of `terms`: raw names, and a proof by cells


@dataclass(frozen=True, eq=False)
class Ending:
    """A claim's `tail`. Its proof is by tubes, with the arrays of the anchors too, or by shared cells."""

    step: StepHints
    proof: Proof
    entry: int = 0
    lap: int = 0


@dataclass(frozen=True, eq=False)
class Claim:
    mean: bool
    sign: int  # σ: 1 for the lower side, -1 for the upper
    excursions: int | None  # None for sure knowledge alone, and for a mean
    bound: Fraction | None
    threshold: Fraction | None
    share: Fraction | None
    step: StepHints
    proofs: tuple[Proof, ...]
    tail: Ending | None = None


class Facts(NamedTuple):
    """Of X, which is σ·return, whatever the adversary does."""

    mean: Fraction | None = None  # E X is at least this
    shortfall: tuple[Fraction, Fraction] | None = None  # θ and s: E min(X - θ, 0) ≥ s
    tails: Sequence[Tail] = ()


class Utility(NamedTuple):
    kind: str  # "miss" or "shortfall"
    threshold: Fraction
    kept: tuple[Fraction, Fraction] | None = None  # the range that a shortfall's sum is clipped to


@dataclass(frozen=True, eq=False)
class Backups:
    utility: Utility | None
    smoothed: bool
    spacing: Fraction | None
    slack: float
    states: np.ndarray  # this and the rest have a row for each axis
    starts: np.ndarray
    disturbances: np.ndarray


@dataclass(frozen=True, eq=False)
class Samples:
    seed: int
    runs: int
    tubes: tuple[Proof | None, ...]
    band_risk: Fraction
    risk: Fraction
    miss: Fraction | None
    threshold: Fraction | None
    edges: dict[str, np.ndarray]  # for each variable with a named law
    splits: Sequence[int]
    target: float


@dataclass(frozen=True, eq=False)
class LawClaim:
    sign: int
    step: StepHints
    facts: Facts
    proof: Backups | Samples


@dataclass(frozen=True, eq=False)
class LawClaims:
    """The key `laws`."""

    signs: tuple[int, ...]
    threshold: Fraction | None
    probability: Fraction | None
    cvar: Fraction | None
    learned: str | None  # "bands", "blocks" or "episodes"
    claims: tuple[LawClaim, ...]


@dataclass(frozen=True, eq=False)
class Certificate:
    problem: Problem
    claims: tuple[Claim, ...]
    probability: Fraction | None
    laws: LawClaims | None
