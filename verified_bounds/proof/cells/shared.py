"""Algorithm 1 with one partition for all steps, for systems that do not read `step`.

Each cell is projected once, which pays where a step is costly and the horizon long. Cells hold constants.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, inlined, kernel
from verified_bounds.arithmetic.compiled.threads import in_parallel
from verified_bounds.arithmetic.forms.layout import HIGH, LOW
from verified_bounds.arithmetic.rounding import INF, add_down, mul_down
from verified_bounds.model.fields import Fields, Stored
from verified_bounds.proof.cells.backup import Cells, Scratch, make_scratch, narrow
from verified_bounds.proof.cells.images import Images, Levels, project, read_levels
from verified_bounds.proof.cells.per_step import empty_cells
from verified_bounds.proof.objective import Box, Objective
from verified_bounds.proof.partition import LEAF, Partition, sides
from verified_bounds.proof.start_bounds import StartBounds, occupied
from verified_bounds.proof.stored_hints import partition_arrays, read_partitions
from verified_bounds.step.interface import CONTINUES, DOUBTFUL, ENDS

_BATCH = 2**15  # cells whose images are in memory at once
_SNAPSHOTS = 16


class Links(NamedTuple):
    """Where consecutive cells lead. Cell numbers count the occupied leaves; the next number is "outside"."""

    begin: int
    first_branch: Ints
    rewards: Floats  # [branch, end]
    kinds: Ints
    first_target: Ints
    targets: NDArray[np.int32]


class Solved(NamedTuple):
    start_bounds: StartBounds
    leaves: Ints
    low: Floats
    high: Floats
    links: list[Links]
    snapshots: dict[int, Floats]  # the cells' bounds for some numbers of remaining steps


@dataclass(frozen=True, eq=False)
class SharedHints:
    kind: ClassVar[str] = "shared cells"

    domain: Floats  # [end, state]: nothing is known outside it
    partition: Partition
    levels: Levels  # by node

    def prove(self, objective: Objective) -> StartBounds:
        return (
            self.solve(objective).start_bounds
            if self.suits(objective)
            else StartBounds.flat(objective.start, -INF)
        )

    def suits(self, objective: Objective) -> bool:
        start, (low, high) = objective.start, self.domain
        return applies(objective) and bool((low <= start.low).all() and (start.high <= high).all())

    def solve(self, objective: Objective) -> Solved:
        """Only for an objective that it `suits`."""
        domain = Box.exactly(self.domain[0], self.domain[1], objective.start.whole)
        leaves, low, high = occupied(self.partition, domain)
        links = self.link(objective, domain, leaves, low, high)
        objective.watch.charge(3e-7 * len(leaves) + size_of(links) * (6e-8 + 2e-9 * objective.horizon))
        values, snapshots = _iterate(objective, links, len(leaves))
        by_node = np.full(len(self.partition), INF)
        by_node[leaves] = values[:-1]
        on_start = np.full(len(self.partition), INF)
        starting = occupied(self.partition, objective.start)[0]
        on_start[starting] = by_node[starting]
        start_bounds = StartBounds(objective.start, self.partition, self.partition.least_below(on_start))
        return Solved(start_bounds, leaves, low, high, links, snapshots)

    def link(self, objective: Objective, domain: Box, leaves: Ints, low: Floats, high: Floats) -> list[Links]:
        cells = empty_cells(self.partition, *self.partition.regions(domain))
        numbers = np.full(len(self.partition), -1)
        numbers[leaves] = np.arange(len(leaves))

        def linked(job: tuple[int, Images]) -> Links:
            offset, images = job
            first, room = np.zeros(len(images.kinds) + 1, np.int64), 8 * len(images.kinds)
            while True:
                objective.watch.check()
                targets = np.empty(room, np.int32)
                scratch = make_scratch(images, objective.watch)
                room = _list_targets(images, cells, numbers, len(leaves), first, targets, scratch)
                if room <= len(targets):
                    rewards = images.forms[:, low.shape[1], : HIGH + 1].copy()
                    return Links(
                        offset + images.begin,
                        images.first,
                        rewards,
                        images.kinds,
                        first,
                        targets[:room].copy(),
                    )

        links = []
        for begin in range(0, len(leaves), _BATCH):
            part = slice(begin, begin + _BATCH)
            projected = project(objective, None, low[part], high[part], self.levels[leaves[part]])
            links += in_parallel(linked, [(begin, images) for images in projected])
        return links

    def to_data(self) -> Stored:
        levels = self.levels[self.partition.leaves]
        return {}, {"domain": self.domain, **partition_arrays([self.partition]), "levels": levels}

    @classmethod
    def from_data(cls, fields: Fields, objective: Objective) -> "SharedHints":
        (partition,) = read_partitions(fields, objective, 1)
        levels = np.zeros((len(partition), len(objective.noise.low)), np.uint8)
        levels[partition.leaves] = read_levels(fields, objective, len(partition.leaves))
        return cls(fields.array("domain", np.float64, 2, len(objective.start.low)), partition, levels)


def size_of(links: list[Links]) -> int:
    """In targets, of which a branch costs as much as a few."""
    return sum(len(part.targets) + 4 * len(part.kinds) for part in links)


def applies(objective: Objective) -> bool:
    return not objective.reads_step and objective.system.chance is None


def _iterate(objective: Objective, links: list[Links], cells: int) -> tuple[Floats, dict[int, Floats]]:
    """The cells' values after a sweep for each step, and some snapshots on the way."""
    values, snapshots, done = np.zeros((2, cells + 1)), {0: np.zeros(cells + 1)}, 0
    stride, discount = -(-objective.horizon // _SNAPSHOTS), np.array(objective.discount)
    while done < objective.horizon:
        # A small graph is not worth a return to Python, or a thread, at every step.
        steps = min(stride - done % stride, objective.horizon - done) if len(links) == 1 else 1
        in_parallel(lambda part: _sweep(part, values, done, steps, discount, objective.watch.flag), links)  # noqa: B023
        objective.watch.check()
        done += steps
        if done % stride == 0:
            snapshots[done] = values[done & 1].copy()
    return values[done & 1], snapshots


@inlined
def through(links: Links, branch: int, future: float, discount: Floats) -> float:
    """A branch's bound, if the least bound among its targets is `future`."""
    kind, reward = links.kinds[branch], links.rewards[branch, LOW]
    if kind & DOUBTFUL or reward == -INF:
        return -INF
    if future != INF:
        future = (
            future if discount[0] == 1.0 else mul_down(future, discount[0] if future > 0.0 else discount[1])
        )
    return add_down(reward, min(future, 0.0) if kind & ENDS else future)


@kernel
def _sweep(links: Links, values: Floats, done: int, steps: int, discount: Floats, halt: Ints) -> None:
    for step in range(done, done + steps):
        before, after = values[step & 1], values[1 - (step & 1)]
        after[-1] = -INF
        for cell in range(0 if halt[0] else len(links.first_branch) - 1):
            least = INF
            for branch in range(links.first_branch[cell], links.first_branch[cell + 1]):
                future = INF if step > 0 else 0.0
                for link in range(links.first_target[branch], links.first_target[branch + 1]):
                    future = min(future, before[np.uint32(links.targets[np.uint64(link)])])
                least = min(least, through(links, branch, future, discount))
            after[links.begin + cell] = least


@kernel
def _list_targets(
    images: Images,
    cells: Cells,
    numbers: Ints,
    outside: int,
    first: Ints,
    targets: NDArray[np.int32],
    scratch: Scratch,
) -> int:
    """List the cells that each branch can lead into, as far as there is room, and return the room needed."""
    tree, stack, count = cells.tree, scratch.stack, 0
    for branch in range(len(images.kinds)):
        forms, continues, inside = images.forms[branch], images.kinds[branch] & CONTINUES != 0, True
        for i in range(cells.low.shape[1] if continues else 0):
            inside &= cells.low[0, i] <= forms[i, LOW] and forms[i, HIGH] <= cells.high[0, i]
        stack[0], top = 0, 1 if continues else 0
        while top > 0:
            top -= 1
            node = stack[top]
            axis = tree.axis[node]
            if inside and axis != LEAF:
                left, right = sides(tree, node, forms[axis, LOW], forms[axis, HIGH])
                stack[top] = tree.right[node]
                top += right
                stack[top] = node + 1
                top += left
            elif not inside or (numbers[node] >= 0 and narrow(forms, cells, node, scratch)):
                if count < len(targets):
                    targets[count] = numbers[node] if inside else outside
                count += 1
        first[branch + 1] = count
    return count
