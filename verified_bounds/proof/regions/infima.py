"""Proofs from the least reward over each step's region, and from the least of a convex return."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import ClassVar

import numpy as np

from verified_bounds.arithmetic.rounding import INF, float_down
from verified_bounds.model import limits
from verified_bounds.model.fields import Fields, Stored
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.partition import Partition
from verified_bounds.proof.regions.closed_loop import ClosedLoop, OutOfOrder
from verified_bounds.proof.regions.floors import (
    Multipliers,
    Region,
    multiplier_arrays,
    read_multipliers,
    step_boxes,
    tree_floor,
)
from verified_bounds.proof.start_bounds import StartBounds
from verified_bounds.proof.stored_hints import partition_arrays, read_names, read_partitions
from verified_bounds.step.hints import Name

Order = tuple[Name, ...]  # of the nodes, which the multipliers' keys count in


def reward_loop(objective: Objective, order: Order | None = None) -> ClosedLoop | None:
    """The reward's formulas, if multipliers can bound what each step pays."""
    return _plain_loop(objective, False, order) if objective.problem.final_reward is None else None


def return_loop(objective: Objective, order: Order | None = None) -> ClosedLoop | None:
    """All of a step's formulas, if multipliers can bound the whole return."""
    problem = objective.problem
    return _plain_loop(objective, True, order) if problem.graph.value(problem.terminal) == 0 else None


def _plain_loop(objective: Objective, linked: bool, order: Order | None) -> ClosedLoop | None:
    try:
        loop = ClosedLoop(objective, linked, order)
    except OutOfOrder:
        return None
    return loop if loop.is_plain else None


def _read_order(fields: Fields, objective: Objective) -> Order:
    return read_names(fields, "nodes", limits.NODES, objective.problem)


@dataclass(frozen=True, eq=False)
class Infima:
    """Hints for the least reward at each step: a tree, and multipliers where it is convex."""

    trees: tuple[Partition, ...]  # steps beyond them have a single leaf
    multipliers: Multipliers
    order: Order

    def prove(self, objective: Objective, regions: Sequence[Region]) -> StartBounds:
        floors = [
            tree_floor(
                objective, step, region, self.trees[step] if step < len(self.trees) else Partition.whole()
            )
            for step, region in enumerate(regions)
        ]
        # Planes lie under a formula only where it is defined, which a finite floor shows.
        pairs = zip(floors, self.convex_floors(objective, regions), strict=True)
        total, least = Fraction(0), INF
        for region, (by_tree, by_planes) in zip(regions, pairs, strict=True):
            if by_tree == -INF:
                return StartBounds.flat(objective.start, -INF)
            total += Fraction(max(by_tree, by_planes))
            least = min(least, float_down(total)) if region.ends else least
        return StartBounds.flat(objective.start, least if least < INF else -INF)

    def convex_floors(self, objective: Objective, regions: Sequence[Region]) -> list[float]:
        if not (regions and self.multipliers and (loop := reward_loop(objective, self.order))):
            return [-INF] * len(regions)
        from verified_bounds.proof.regions import sweep

        hinted = {step for step, _ in self.multipliers}
        with sweep.enough_precision(objective):
            return [
                sweep.step_reward(stage, region, self.multipliers) if stage.step in hinted else -INF
                for stage, region in zip(sweep.stages_over(loop, regions), regions, strict=True)
            ]

    def to_data(self) -> Stored:
        arrays = partition_arrays(self.trees or [Partition.whole()]) | multiplier_arrays(self.multipliers)
        return {"nodes": list(self.order)}, arrays

    @classmethod
    def read(cls, fields: Fields, objective: Objective) -> "Infima":
        return cls(
            tuple(read_partitions(fields, objective, objective.horizon)),
            read_multipliers(fields),
            _read_order(fields, objective),
        )


@dataclass(frozen=True, eq=False)
class BoxHints:
    kind: ClassVar[str] = "boxes"

    infima: Infima

    def prove(self, objective: Objective) -> StartBounds:
        return self.infima.prove(objective, step_boxes(objective))

    def to_data(self) -> Stored:
        return self.infima.to_data()

    @classmethod
    def from_data(cls, fields: Fields, objective: Objective) -> "BoxHints":
        return cls(Infima.read(fields, objective))


@dataclass(frozen=True, eq=False)
class ConvexHints:
    kind: ClassVar[str] = "convex"

    multipliers: Multipliers
    order: Order

    def prove(self, objective: Objective) -> StartBounds:
        from verified_bounds.proof.regions import sweep

        loop, regions = return_loop(objective, self.order), step_boxes(objective)
        if loop is None or len(regions) < objective.horizon:
            return StartBounds.flat(objective.start, -np.inf)
        with sweep.enough_precision(objective):
            bound = sweep.whole_return(sweep.stages_over(loop, regions), regions, self.multipliers)
        return StartBounds.flat(objective.start, bound)

    def to_data(self) -> Stored:
        return {"nodes": list(self.order)}, multiplier_arrays(self.multipliers)

    @classmethod
    def from_data(cls, fields: Fields, objective: Objective) -> "ConvexHints":
        return cls(read_multipliers(fields), _read_order(fields, objective))
