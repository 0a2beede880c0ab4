"""What a proof gives: pieces that cover the start box, each with a lower bound on σ·return for the runs from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..certificate.records import Claim, Proof, Tree
from ..numbers.ranges import Range
from ..step.system import System
from .trees import Partition, columns

Spread = Callable[[list[Any]], list[np.ndarray]]  # runs jobs elsewhere, and returns their results in order


@dataclass(frozen=True, eq=False)
class StartBounds:
    """The pieces are the start box's parts in the leaves of a tree."""

    partition: Partition
    leaves: np.ndarray
    boxes: Range
    values: np.ndarray  # +∞ where there is no run; never NaN

    @staticmethod
    def unproved(system: System, tree: Tree) -> "StartBounds":
        partition = Partition(tree, system.whole, system.start)
        _, leaves, boxes = partition.parts(system.start[:, None])
        return StartBounds(partition, leaves, boxes, np.full(len(leaves), -np.inf))

    def with_values(self, values: np.ndarray) -> "StartBounds":
        return replace(self, values=np.fmax(values, -np.inf))

    def raised(self, other: "StartBounds") -> "StartBounds":
        """Each piece raised to the least value of the other's pieces that cover it."""
        by_leaf = np.full(len(other.partition.rows), -np.inf)
        by_leaf[other.leaves] = other.values
        least = np.full(len(self.values), np.inf)
        for piece, leaf, _ in other.partition.cover(self.boxes):
            np.minimum.at(least, piece, by_leaf[leaf])
        return self.with_values(np.maximum(self.values, least))

    def covering(self, boxes: Range) -> np.ndarray:
        """Which pieces cover any of these boxes."""
        met = np.zeros(len(self.partition.rows), bool)
        for _, leaf, _ in self.partition.cover(boxes):
            met[leaf] = True
        return met[self.leaves]

    def below(self, goal: float) -> Range:
        return columns(self.boxes, np.flatnonzero(self.values < goal))


@dataclass(frozen=True)
class Task:
    """One proof of a claim."""

    system: System
    claim: Claim
    number: int
    goal: float  # no value need be higher
    wanted: Callable[[], Range]  # the boxes of starts that are still short of the goal
    spread: Spread | None

    @property
    def proof(self) -> Proof:
        return self.claim.proofs[self.number]
