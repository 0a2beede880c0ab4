"""Quadratic value functions: for each part of the start box, one tube and one multiplier for each fact and step."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.compiled.threads import in_parallel
from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.rounding import INF
from verified_bounds.model.fields import Fields, Stored
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.partition import Partition
from verified_bounds.proof.quadratic.backup import back_up
from verified_bounds.proof.quadratic.facts import SIZES, Facts, Operation
from verified_bounds.proof.quadratic.linearisation import Linearised, linearise
from verified_bounds.proof.quadratic.planes import MOST_WINDOW, Planes, read_planes, stored_planes
from verified_bounds.proof.quadratic.watched import Rounds, Watched, read_watched, watched_nodes
from verified_bounds.proof.start_bounds import StartBounds, occupied
from verified_bounds.proof.stored_hints import (
    name_in,
    partition_arrays,
    read_leaves,
    read_names,
    read_partitions,
    read_slopes,
)
from verified_bounds.proof.tubes.monotone import OVERHANG, read_monotone, stored_monotone
from verified_bounds.proof.tubes.propagation import MOST_ORDER
from verified_bounds.proof.tubes.zonotopes import Thinning
from verified_bounds.step.hints import Name, Slopes

MOST_OPERATIONS = 256
_WATCHED_MARGIN = 1e-6  # the weights fit one rounding of the planes, and a checker may have another

Multipliers = NDArray[np.float32]  # [step, symbol or fact]


@dataclass(frozen=True, eq=False)
class QuadraticHints:
    kind: ClassVar[str] = "quadratic"

    partition: Partition
    order: int  # this and `lean` are as for tubes
    named: tuple[Name, ...]
    slopes: Slopes
    operations: tuple[Operation, ...]
    multipliers: dict[int, Multipliers] = field(
        default_factory=dict
    )  # by leaf. The others have only their tube
    lean: float = 1e-6
    monotone: bool = False  # this and `overhang` are as for tubes
    overhang: float = OVERHANG
    watched: Rounds = ()
    window: int = 0  # how many steps back a watched value is followed
    planes: dict[int, Planes] = field(default_factory=dict)  # by leaf

    def prove(self, objective: Objective) -> StartBounds:
        leaves, low, high = occupied(self.partition, objective.start)
        follow = Lineariser(objective, self)

        def bound(i: int) -> float:
            steps = follow(low[i], high[i], self.planes.get(int(leaves[i])))
            return follow.bound(steps, self.multipliers.get(int(leaves[i])))

        values = np.full(len(self.partition), INF)
        values[leaves] = in_parallel(bound, range(len(leaves)))
        return StartBounds(objective.start, self.partition, self.partition.least_below(values))

    def width(self, objective: Objective) -> int:
        """How many multipliers a step has."""
        symbols = len(objective.start.low) + len(objective.noise.low) + len(self.named)
        return symbols + sum(SIZES[op][1] for op, _ in self.operations)

    def to_data(self) -> Stored:
        data: dict[str, Any] = {
            "order": self.order,
            "lean": self.lean,
            "named": list(self.named),
            "slopes": [list(pair) for pair in self.slopes],
            "operations": [[op.name, *operands] for op, operands in self.operations],
            **stored_monotone(self.monotone, self.overhang),
        }
        arrays = partition_arrays([self.partition])
        if leaves := sorted(self.multipliers):
            arrays["leaves"] = np.array(leaves, np.int64)
            arrays["multipliers"] = np.stack([self.multipliers[leaf] for leaf in leaves])
        if any(self.watched):
            data |= {"watched": [list(map(list, values)) for values in self.watched], "window": self.window}
            arrays |= stored_planes(self.planes, sum(map(len, self.watched))) if self.planes else {}
        return data, arrays

    @classmethod
    def from_data(cls, fields: Fields, objective: Objective) -> "QuadraticHints":
        problem, listed = objective.problem, fields.items("operations", MOST_OPERATIONS)
        operations: list[Operation] = []
        for entry in map(listed.items, listed):
            op = Op[entry.choice(0, sorted(op.name for op in SIZES))]
            entry.require(len(entry) == 1 + SIZES[op][0], "", "the wrong number of operands")
            names = listed.value(len(operations), list)[1:]
            operations.append(Operation(op, tuple(name_in(problem, name) for name in names)))
        hints = cls(
            read_partitions(fields, objective, 1)[0],
            fields.whole("order", 1, MOST_ORDER),
            read_names(fields, "named", MOST_OPERATIONS, problem),
            read_slopes(fields, problem),
            tuple(operations),
            {},
            fields.real("lean", 1),
            *read_monotone(fields),
        )
        if fields.has_array("leaves"):
            leaves = read_leaves(fields, "leaves")
            tables = fields.array(
                "multipliers", np.float32, len(leaves), objective.horizon, hints.width(objective)
            )
            hints.multipliers.update(zip(leaves, tables, strict=True))
        if fields.has("watched"):
            hints = replace(
                hints, watched=read_watched(fields, problem), window=fields.whole("window", 0, MOST_WINDOW)
            )
            if fields.has_array("narrowed"):
                values = sum(map(len, hints.watched))
                hints.planes.update(
                    read_planes(fields, objective.horizon, values, hints.window, objective.watch)
                )
        return hints


class Lineariser:
    """Compiles once, so that threads can then call it."""

    def __init__(self, objective: Objective, hints: QuadraticHints) -> None:
        step = objective.step
        self._objective, self._facts = objective, Facts.of(step, objective.system.graph, hints.operations)
        # An envelope's faces depend on the region, so a round and the tube would mean different values by one name.
        rounds = hints.watched if objective.problem.lipschitz is None else ()
        nodes, self._window = watched_nodes(step, objective.system.graph, rounds), hints.window
        self._tape = step.tape(
            [step.total, step.paid, *self._facts.nodes, *nodes], hints.named, hints.slopes, forks=False
        )
        self._watched = Watched.of(self._tape, rounds)
        self._thinning = Thinning(hints.order, 0.0, float(hints.lean), self._tape.flatten)
        self._overhang = hints.overhang if hints.monotone else None

    def __call__(
        self, low: Floats, high: Floats, planes: Planes | None = None, reach: Floats | None = None
    ) -> Linearised:
        """`reach[step, state, end]` is widened to hold the tube."""
        ends = 2 * self._objective.horizon * len(self._watched.rounds)
        if planes is None or not ends:
            planes = Planes.none(self._window)
        elif len(planes.first) != ends + 1 or len(planes.limits) not in (0, ends):
            raise ValueError("expected entries for each step, watched value and end")
        return linearise(
            self._objective, self._tape, self._facts, self._thinning, low, high, self._overhang,
            self._watched, planes._replace(window=self._window), np.empty((0, 0, 0)) if reach is None else reach,
        )  # fmt: skip

    def bound(self, steps: Linearised, multipliers: Multipliers | None) -> float:
        bound = steps.lowest
        if multipliers is not None:
            bound = max(bound, back_up(steps, multipliers.astype(np.float64), self._objective.watch))
        return bound - _WATCHED_MARGIN * abs(bound) if len(self._watched.rounds) and bound < INF else bound
