"""The proof by one set of cells for all steps, for a system that does not read `step`."""

from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from .archive import Arrays
from .cells import symbols_into
from .forms import Empty
from .objective import Objective
from .ranges import INF, Box, Undefined, add_down, mul_down
from .trees import Landscape, common, read_trees
from .workers import Report, in_parallel

_OUTSIDE = -1  # of the domain, where nothing is known


class Link(NamedTuple):
    """One branch from a cell."""

    reward: float
    ends: bool
    targets: list[int]


class SharedProof:
    def __init__(self, objective: Objective, _: Any, arrays: Arrays) -> None:
        self.objective = objective
        (self.tree,) = read_trees(arrays, objective.states, 1)
        self.levels = dict(
            zip(self.tree.regions, objective.read_levels(arrays, len(self.tree.regions)), strict=True)
        )
        self.domain: Box = tuple(zip(*arrays.get("domain", "float64", 2, len(objective.states)), strict=True))

    def prove(self, effort: int, goal: float, report: Report) -> Landscape:
        objective, pieces = self.objective, self.tree.cover(self.objective.start)
        if objective.reads_step or common(objective.start, self.domain) != objective.start:
            return Landscape.flat(objective.states, -INF)
        # Cells are linked in the order of the first step that can reach them.
        links: dict[int, list[Link]] = {}
        fresh, counts = sorted(pieces), []
        for _ in range(objective.horizon):
            found = in_parallel(
                partial(self._links, effort), fresh, lambda done: report(0.6 * len(links) / len(self.levels))
            )
            links.update(zip(fresh, found, strict=True))
            fresh = sorted(
                {leaf for cell in found for link in cell for leaf in link.targets} - {_OUTSIDE} - links.keys()
            )
            counts.append(len(links))
        leaves, values = list(links), None
        for step in reversed(range(objective.horizon)):
            needed = leaves[: counts[step]]
            bounds = in_parallel(partial(self._back_up, values), [links[leaf] for leaf in needed])
            values = dict(zip(needed, bounds, strict=True)) | {_OUTSIDE: -INF}
            report(1 - 0.4 * step / objective.horizon)
        return Landscape(self.tree, objective.start, pieces, {leaf: (values or {})[leaf] for leaf in pieces})

    def _links(self, effort: int, leaf: int) -> list[Link]:
        box = common(self.domain, self.tree.regions[leaf])
        assert box is not None  # a part of the domain led here
        try:
            branches = [branch for _, branch in self.objective.images(box, self.levels[leaf], None, effort)]
        except Undefined:
            return [Link(-INF, True, [])]
        links = []
        for ends, following, (reward, *_) in branches:
            image, targets = tuple(form.range for form in following), []
            if following and common(image, self.domain) != image:
                targets.append(_OUTSIDE)
            elif following:
                for target in self.tree.cover(image):
                    with suppress(Empty):
                        symbols_into(following, common(self.domain, self.tree.regions[target]) or image)
                        targets.append(target)
            links.append(Link(reward.range[0], ends, targets))
        return links

    def _back_up(self, after: dict[int, float] | None, links: list[Link]) -> float:
        """With no values `after` it, this is the last step."""
        least, discount = INF, self.objective.discount
        for reward, ends, targets in links:
            future = 0.0 if after is None else min(map(after.__getitem__, targets), default=INF)
            if discount[0] != 1 and future != INF:
                future = mul_down(future, discount[future < 0])
            least = min(least, add_down(reward, min(future, 0.0) if ends else future))
        return least
