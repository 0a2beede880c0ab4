"""The two kinds of proof about laws, and how a certificate stores them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, ClassVar, TypeAlias

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.claims.lowering.utilities import Utility
from verified_bounds.claims.random_system import random_system
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.knowledge.laws.named import NamedLaw
from verified_bounds.model.fields import Fields, Stored
from verified_bounds.proof.laws.facts import Facts, Shortfall, Tail
from verified_bounds.proof.laws.grids.axes import MOST_CELLS, read_axes
from verified_bounds.proof.laws.grids.game import Game
from verified_bounds.proof.laws.grids.sweep import Grid, Sweep
from verified_bounds.proof.laws.order_statistics import SIZES, Statement
from verified_bounds.proof.laws.sampled_runs import Enclosing, Sampler
from verified_bounds.proof.tubes.propagation import TubeHints
from verified_bounds.proof.watch import Watch
from verified_bounds.step.hints import StepHints

MOST_TUBES, MOST_SPLITS, MOST_EDGES = 4, 40, 2**17


class Setting:
    """Builds the systems that one side's proofs work on, each once."""

    def __init__(
        self, knowledge: Knowledge, sign: int, watch: Watch | None = None, step: StepHints | None = None,
        spread: Callable[[Sampler], None] | None = None,
    ) -> None:  # fmt: skip
        self.knowledge, self.sign, self.watch = knowledge, sign, watch or Watch()
        self._step, self._spread = step, spread
        self._games: dict[Utility | None, Game] = {}
        self._sampler: Sampler | None = None

    def game(self, utility: Utility | None) -> Game:
        if utility not in self._games:
            random = random_system(self.knowledge, utility)
            self._games[utility] = Game(self.knowledge.problem, random, self.sign, self.watch, self._step)
        return self._games[utility]

    @property
    def sampler(self) -> Sampler:
        if self._sampler is None:
            random = random_system(self.knowledge, by_levels=True)
            self._sampler = Sampler(self.knowledge.problem, random, self.sign, self.watch, self._step)
            if self._spread is not None:
                self._spread(self._sampler)
        return self._sampler


@dataclass(frozen=True, eq=False)
class BackupHints:
    """Of the mean of the return or of a utility or, with a `spacing`, of lanes."""

    kind: ClassVar[str] = "backups"

    grid: Grid
    utility: Utility | None = None
    spacing: Fraction | None = None
    slack: float = 0.0

    def step(self, setting: Setting) -> StepHints:
        return setting.game(self.utility).objective.step.hints

    def prove(self, setting: Setting) -> Facts:
        sweep = Sweep(setting.game(self.utility), self.grid)
        if self.spacing is not None:
            first, misses = sweep.lanes(self.spacing, self.slack)
            return Facts(
                tails=[Tail(k * self.spacing, miss) for k, miss in enumerate(misses.tolist(), first)]
            )
        if (mean := sweep.mean()) == -math.inf:
            return Facts()
        if self.utility is None:
            return Facts(mean)
        if self.utility.kind == "miss":
            return Facts(tails=[Tail(self.utility.threshold, max(-mean, 0.0))])
        return Facts(shortfall=Shortfall(self.utility.threshold, mean))

    def to_data(self) -> Stored:
        utility: dict[str, Any] | None = None
        if self.utility is not None:
            utility = {"kind": self.utility.kind, "threshold": str(self.utility.threshold)}
            utility |= {"kept": list(map(str, self.utility.kept))} if self.utility.kept else {}
        data = {
            "utility": utility,
            "smoothed": self.grid.smoothed,
            "spacing": text(self.spacing),
            "slack": self.slack,
        }
        axes = zip(Grid._fields, self.grid[:3], strict=False)
        return data, {name: np.array(own, np.int64).reshape(-1, 4) for name, own in axes}

    @classmethod
    def from_data(cls, fields: Fields, setting: Setting) -> "BackupHints":
        fields.require(setting.knowledge.chances.replay is None, "kind", "replayed draws have no backups")
        utility, spacing = None, fields.rational("spacing")
        if not fields.is_null("utility"):
            own = fields.object("utility")
            kind, kept = (
                own.choice("kind", ["miss", "shortfall"]),
                pair(own, "kept") if own.has("kept") else None,
            )
            own.require(
                not kept or (kind == "shortfall" and kept[0] <= kept[1]),
                "kept",
                "expected a shortfall's range",
            )
            utility = Utility(kind, setting.sign, required(own, "threshold"), kept)
        game = setting.game(utility)
        states, starts = (read_axes(fields, name, game.whole_states) for name in ("states", "starts"))
        whole = [variable.whole for variable in game.system.disturbances]
        grid = Grid(states, starts, read_axes(fields, "disturbances", whole), fields.value("smoothed", bool))
        fields.require(math.prod(axis.size for axis in states) <= MOST_CELLS, "states", "too many cells")
        for added in game.added if grid.smoothed else ():
            state, noise = states[added.state], grid.disturbances[added.disturbance]
            is_fit = state.is_sloped and noise.is_sloped and state.exponent == noise.exponent
            fields.require(is_fit, "smoothed", "a noise and its state need cells of one width")
        is_fit = spacing is None or (1e-100 < spacing < 1e100 and utility is None and not grid.smoothed)
        fields.require(is_fit, "spacing", "lanes need a positive spacing, no utility and no smoothing")
        return cls(grid, utility, spacing, fields.real("slack", 1))


@dataclass(frozen=True, eq=False)
class SampleHints:
    kind: ClassVar[str] = "samples"

    enclosing: Enclosing
    runs: int
    statement: Statement

    def step(self, setting: Setting) -> StepHints:
        return setting.sampler.objective.step.hints

    def prove(self, setting: Setting) -> Facts:
        setting.watch.require_room(24 * self.runs)
        return self.facts(setting, setting.sampler.bounds(self.enclosing, range(self.runs)))

    def facts(self, setting: Setting, bounds: Floats) -> Facts:
        if (replay := setting.knowledge.chances.replay) is not None:
            return Facts(tails=self.statement.tails(bounds, replay.trials, replay.outside))
        return Facts(tails=self.statement.tails(bounds, self.runs, sizes=len(SIZES)))

    def to_data(self) -> Stored:
        own = self.enclosing
        data: dict[str, Any] = {
            "seed": f"{own.seed:032x}",
            "runs": self.runs,
            "tubes": [],
            "laws": list(own.edges),
        }
        data |= {key: text(value) for key, value in self.statement._asdict().items()}
        arrays = {f"edges.{i}": edges for i, edges in enumerate(own.edges.values())}
        arrays |= {"splits": np.array(own.splits, np.int64), "target": np.array([own.target])}
        for i, tube in enumerate(own.tubes):
            described, tube_arrays = (None, {}) if tube is None else tube.to_data()
            data["tubes"].append(described)
            arrays |= {f"tubes.{i}.{name}": array for name, array in tube_arrays.items()}
        return data, arrays

    @classmethod
    def from_data(cls, fields: Fields, setting: Setting) -> "SampleHints":
        sampler, replay, seed = setting.sampler, setting.knowledge.chances.replay, fields.text("seed")
        fields.require(
            len(seed) == 32 and set(seed) <= set("0123456789abcdef"), "seed", "expected 32 hex digits"
        )
        runs = fields.value("runs", int)
        fields.require(
            runs == replay.count if replay else runs in SIZES, "runs", "no run of this size is allowed"
        )
        names, named = (
            fields.value("laws", list),
            [n for n, m in sampler.marginals.items() if isinstance(m, NamedLaw)],
        )
        fields.require(
            sorted(names, key=str) == sorted(named), "laws", "expected the variables with a named law"
        )
        edges = {name: fields.array(f"edges.{i}", np.float64, None) for i, name in enumerate(names)}
        fields.require(all(len(own) <= MOST_EDGES for own in edges.values()), "edges", "too many")
        listed = fields.items("tubes", MOST_TUBES)
        tubes = tuple(
            None if listed.is_null(i) else TubeHints.from_data(listed.object(i), sampler.objective)
            for i in range(len(listed))
        )
        fields.require(
            tubes and (all(tubes) or sampler.takes_intervals), "tubes", "this problem needs a tube"
        )
        splits = fields.array("splits", np.int64, None).tolist()
        are_states = all(0 <= axis < len(sampler.objective.start.low) for axis in splits)
        fields.require(
            are_states and len(splits) <= MOST_SPLITS, "splits", f"expected at most {MOST_SPLITS} states"
        )
        target = float(fields.array("target", np.float64, 1)[0])
        statement = Statement(
            required(fields, "band_risk"),
            required(fields, "risk"),
            fields.rational("miss"),
            fields.rational("threshold"),
        )
        fields.require(min(statement.band_risk, statement.risk) >= 0, "risk", "must not be negative")
        is_single = statement.miss is None or (0 < statement.miss < 1 and statement.threshold is None)
        fields.require(is_single, "miss", "expected a level between 0 and 1, and then no threshold")
        return cls(Enclosing(int(seed, 16), edges, tubes, tuple(splits), target), runs, statement)


LawHints: TypeAlias = BackupHints | SampleHints


def text(value: Fraction | float | None) -> str | None:
    return None if value is None else str(Fraction(value))


def required(fields: Fields, key: str | int) -> Fraction:
    value = fields.rational(key, optional=False)
    assert value is not None
    return value


def pair(fields: Fields, key: str | int) -> tuple[Fraction, Fraction]:
    items = fields.items(key, 2)
    return required(items, 0), required(items, 1)
