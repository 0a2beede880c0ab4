"""Lower bounds on X for runs whose draws are known to lie in given ranges."""

from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..certificate.fields import require
from ..certificate.records import Claim, LawClaim, Proof, Samples
from ..numbers.ranges import Range, where
from ..numbers.symbols import variables
from ..proofs.trees import columns, joined
from ..proofs.tubes import TubeJob, Tubes
from ..step.monotone import Monotone
from ..step.system import System
from .system import RandomSystem


class Effort(NamedTuple):
    """How an attempt departs from the hints. Each of these is a free choice."""

    richer: int = 1  # times the symbols and pieces
    join: int = 1  # times `join`: with 0, branches that differ stay apart while there is room
    splits: int = 0  # so many states are split once more, where the bound is below the goal


class ByTubes(Tubes):
    def __init__(self, system: System, claim: LawClaim, proof: Proof, effort: Effort) -> None:
        assert proof.tubes is not None
        order, pieces = effort.richer * proof.tubes.order, effort.richer * proof.tubes.pieces
        hints = replace(proof.tubes, order=order, pieces=pieces, join=effort.join * proof.tubes.join)
        proof = replace(proof, tubes=hints)
        super().__init__(system, Claim(False, claim.sign, None, None, None, None, claim.step, (proof,)), 0, 1)

    def bounds(self, boxes: Range, noise: Range, run: np.ndarray) -> np.ndarray:
        """From each box, under the disturbances of its run. `noise` is steps × disturbances × runs."""
        own = copy(self)  # other threads follow other runs
        own._noise, own._run = noise, run
        return own.follow(TubeJob(0, boxes.low, boxes.high, 1, 0.0))

    _noise: Range
    _run: np.ndarray

    def _disturbances(self, k: int, tube: np.ndarray) -> np.ndarray:
        return variables(columns(self._noise[k], self._run[tube]), len(self.noise))


class _Ranges(Monotone):
    """No derivatives are taken here, so a `WITHIN` may cut."""

    def _operation(self, node: int, x: list[Range]) -> tuple[Range, np.ndarray | bool]:
        if self.graph.nodes[node].op != "WITHIN":
            return super()._operation(node, x)
        cut = x[0].cut(x[1].hull(x[2]))
        return where(cut.low <= cut.high, cut, x[0]), True


class ByRanges:
    def __init__(self, system: System, sign: int) -> None:
        self.system, self.sign = system, sign
        self.formulas = _Ranges(system.graph, [system.terminal, system.reward, *system.next])
        ops = {system.graph.nodes[node].op for node in self.formulas.program.nodes}
        require(not ops & {"NETWORK", "CALL"}, "a network or a Lipschitz range needs `tubes`")

    def bounds(self, boxes: Range, noise: Range, run: np.ndarray) -> np.ndarray:
        system, total = self.system, Range.of(np.zeros(len(run)))
        values, going = np.full(len(run), np.inf), np.ones(len(run), bool)
        for k in range(system.horizon):
            drawn = columns(noise[k], run)
            found, defined = self._step(
                k, Range(np.vstack([boxes.low, drawn.low]), np.vstack([boxes.high, drawn.high]))
            )
            reward = found[system.reward] if self.sign > 0 else -found[system.reward]
            total += reward if system.discount == 1 else reward * Range(*system.weight(1, k))
            last = k == system.horizon - 1
            ends = Range.of(1) if last else found[system.terminal]
            values = np.where(going & (ends.high > 0), np.minimum(values, total.low), values)
            lost = going & ~(defined[system.reward] & (defined[system.terminal] | last))
            going &= ends.low < 1
            for node in system.next:
                lost |= going & ~defined[node]
            values[lost] = -np.inf
            boxes = Range(
                *(np.array([getattr(found[x], end) for x in system.next]) for end in ("low", "high"))
            )
        return values

    def _step(self, k: int, boxes: Range) -> tuple[dict[int, Range], dict[int, np.ndarray | np.bool_]]:
        """Each node's range, and where it is surely defined, with all that it needs."""
        found, own = self.formulas.ranges(k, boxes)
        defined: dict[int, np.ndarray | np.bool_] = {}
        for node in self.formulas.program.nodes:
            op, operands, _ = self.system.graph.nodes[node]
            needed = [defined[x] for x in operands]
            if op == "SELECT":
                condition = found[operands[0]]
                needed[1:] = needed[1] | (condition.high < 1), needed[2] | (condition.low > 0)
            defined[node] = np.True_ & own.get(node, True)
            for each in needed:
                defined[node] = defined[node] & each
        return found, defined


class Runs:
    def __init__(
        self, system: RandomSystem, claim: LawClaim, proof: Samples, effort: Effort, goal: float
    ) -> None:
        self.system, self.proof = system, proof
        require(all(0 <= state < len(system.states) for state in proof.splits), "a split is not of a state")
        self.ways = [
            ByTubes(system, claim, x, effort) if x else ByRanges(system, claim.sign) for x in proof.tubes
        ]
        drawn = {draw.variables[0] for draw in system.draws}
        wide = [x for x in np.flatnonzero(system.start.low < system.start.high).tolist() if x not in drawn]
        self.splits = [(state, proof.target) for state in proof.splits]
        self.splits += [(state, goal) for state in wide[: effort.splits]]

    def bounds(self, starts: Range, noise: Range) -> np.ndarray:
        """`starts` is states × runs, and `noise` steps × disturbances × runs."""
        count = starts.low.shape[1]
        values = np.full(count, -np.inf)
        for way in self.ways:
            if len(short := np.flatnonzero(values < self.proof.target)):
                values[short] = np.fmax(values[short], way.bounds(columns(starts, short), noise, short))
        boxes, run = starts, np.arange(count)
        for state, target in self.splits:
            width = boxes.high[state] - boxes.low[state]
            if (cut := (values < target) & (width > 0) & (width < np.inf)).any():
                halves, parent = self._halves(boxes[:, cut], state), np.tile(np.flatnonzero(cut), 2)
                found = np.fmax(values[parent], self.ways[-1].bounds(halves, noise, run[parent]))
                boxes, values = joined(boxes[:, ~cut], halves), np.append(values[~cut], found)
                run = np.append(run[~cut], run[parent])
        least = np.full(count, np.inf)
        np.minimum.at(least, run, values)
        return np.where(least < np.inf, least, -np.inf)

    def _halves(self, boxes: Range, state: int) -> Range:
        """All lower halves, and then all upper ones."""
        middle = np.clip(boxes[state].ball()[0], boxes.low[state], boxes.high[state])
        halves, count = joined(boxes, boxes), len(middle)
        whole = self.system.whole[state] & (abs(middle) < 2.0**52)
        cut = where(whole, Range(np.floor(middle), np.floor(middle) + 1), Range.of(middle))
        halves.high[state, :count], halves.low[state, count:] = cut.low, cut.high
        return halves
