"""Best-first splitting of the start region into tubes."""

from dataclasses import replace

import numpy as np

from verified_bounds.arithmetic.jit import Ints
from verified_bounds.proof.landscape import Landscape, volumes
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.partition import Partition
from verified_bounds.proof.tubes import MOST_ORDER, TubeHints, TubeProver, follow
from verified_bounds.search.runs import RunFinder
from verified_bounds.search.strategy import Aim, Proof
from verified_bounds.search.trees import middles, refined


class TubeSearch:
    def __init__(self, objective: Objective, finder: RunFinder) -> None:
        self.objective, self.finder = objective, finder
        self.prover = TubeProver(objective)
        states, disturbances = len(objective.start.low), len(objective.noise.low)
        self.hints = TubeHints(Partition.whole(), order=4 * states + 16 * disturbances, pieces=8)
        self.landscape: Landscape | None = None
        self._rounds = 0

    def advance(self, aim: Aim) -> Proof | None:
        if self.landscape is not None:
            hints = self._refined(self.landscape, aim)
            if hints is None:
                return None
            self.hints = hints
        self.landscape = self.prover.prove(self.hints)
        self._rounds += 1
        _, low, high = self.landscape.pieces
        worst = np.argsort(self.prover.outcomes.lowest, kind="stable")[: max(4, len(low) // 16)]
        self.finder.sample_boxes(low[worst], high[worst])
        return Proof(self.hints, self.landscape)

    def _refined(self, landscape: Landscape, aim: Aim) -> TubeHints | None:
        leaves, low, high = landscape.pieces
        outcomes, start = self.prover.outcomes, self.objective.start
        shortfall = aim.shortfall(outcomes.lowest, low, high)
        if not aim.everywhere:
            shortfall[outcomes.highest < aim.target] = 0.0
        splittable = middles(low, high, start.whole)[1]
        failing = np.flatnonzero((shortfall > 0) & splittable.any(axis=1))
        if (len(failing) == 0 or self._rounds % 4 == 1) and (richer := self._richer(landscape, shortfall)):
            return richer
        if len(failing) == 0:
            return None
        size = volumes(start, low[failing], high[failing])
        order = np.lexsort(
            (-size, -shortfall[failing]) if aim.everywhere else (-outcomes.lowest[failing], -size)
        )
        chosen = failing[order[: max(8, len(leaves) // 2)]]
        influence = np.where(splittable[chosen], outcomes.influence[chosen] + 1e-9, -1.0)
        halvings: Ints = np.eye(len(start.low), dtype=np.int64)[influence.argmax(axis=1)]
        partition, _ = refined(
            self.hints.partition, None, leaves[chosen], low[chosen], high[chosen], start.whole, halvings
        )
        return replace(self.hints, partition=partition)

    def _richer(self, landscape: Landscape, shortfall: np.ndarray) -> TubeHints | None:
        """More symbols or more pieces, if a trial on the worst tube shows that it pays."""
        _, low, high = landscape.pieces
        worst, hints = int(shortfall.argmax()), self.hints
        before = self.prover.outcomes.lowest[worst]
        options = [replace(hints, order=min(2 * hints.order, MOST_ORDER))]
        options += [replace(hints, pieces=2 * hints.pieces)] if hints.pieces < 64 else []
        for option in options if shortfall[worst] > 0 and np.isfinite(before) else []:
            after = follow(self.objective, low[[worst]], high[[worst]], option.order, option.pieces).lowest[0]
            if after - before > 0.2 * shortfall[worst]:
                return option
        return None
