"""The proof `states`: dynamic programming over the boxes that runs reach, each of which is normally one state."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from ..control import advance, parallel, tick
from ..numbers.forms import SIGNS
from ..numbers.ranges import Range, doubles_around, multiply_up
from ..step.denominators import Denominators
from ..step.splits import EXACT, MOST_SPLITS, Formulas, Splitting, TooLarge
from .cells import add_down, expected
from .start_bounds import StartBounds, Task

LINKS = 2**15  # smaller blocks are merged


class Numbering(dict[bytes, int]):
    """Gives equal boxes one number. A batch of boxes is a stack of ends: states × 2 × boxes."""

    def __init__(self, states: int, most: int) -> None:
        self.states, self.most, self.lock = states, most, threading.Lock()
        self.listed: list[bytes] = []

    def __missing__(self, key: bytes) -> int:
        if len(self) >= self.most:
            raise TooLarge
        self.listed.append(key)
        return self.setdefault(key, len(self))

    def numbers(self, boxes: np.ndarray) -> np.ndarray:
        rows = np.add(boxes.reshape(2 * self.states, -1).T, 0.0, order="C")  # adding 0 turns -0 into 0
        keys = rows.view(f"V{16 * self.states}").ravel().tolist()
        with self.lock:
            return np.fromiter(map(self.__getitem__, keys), np.intp, len(keys))

    def boxes(self, numbers: np.ndarray) -> np.ndarray:
        keys = b"".join(map(self.listed.__getitem__, numbers.tolist()))
        return np.frombuffer(keys).reshape(-1, self.states, 2).transpose(1, 2, 0)


class Block(NamedTuple):
    """The transitions of some boxes. Each box has two adjacent *slots*, and the second is for `#excursion` = 1."""

    boxes: np.ndarray
    ended: np.ndarray  # for each slot, the least worth of the transitions that may end or are doubtful
    slot: np.ndarray  # this and the rest are for each transition that may go on
    reward: np.ndarray
    target: np.ndarray

    def followed_by(self, other: "Block") -> "Block":
        shifted = other._replace(slot=other.slot + len(self.ended))
        return Block(*map(np.concatenate, zip(self, shifted, strict=True)))


def _each_value(boxes: Range, whole: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """A box for each combination of values along the whole sides, as a stack of ends; and the parent of each."""
    stack, parent = np.stack([-boxes.low, boxes.high], axis=1), np.arange(boxes.low.shape[1])
    for side in np.flatnonzero(whole):
        counts = stack[side].sum(axis=0) + 1
        if not counts.sum() <= most or np.any((counts > 1) & (np.abs(stack[side]) >= EXACT)):
            raise TooLarge
        source = np.repeat(np.arange(len(parent)), counts.astype(np.intp))
        stack, parent = stack.take(source, axis=2), parent[source]
        stack[side] = SIGNS * (np.arange(len(source)) - np.searchsorted(source, source) - stack[side, 0])
    return stack, parent


def _disturbances(task: Task) -> np.ndarray:
    """Every combination of values and pieces, as a stack of ends."""
    system, sides, edges = task.system, task.proof.arrays["sides"], task.proof.arrays["edges"]
    whole = system.whole_variables[len(system.states) :]
    stack = _each_value(system.noise[:, None], whole, MOST_SPLITS)[0]
    for j in np.flatnonzero(~whole):
        low, high, count = system.noise.low[j], system.noise.high[j], stack.shape[2]
        inner = np.unique(edges[(sides == j) & (low < edges) & (edges < high)])
        if count * (len(inner) + 1) > MOST_SPLITS:
            raise TooLarge
        stack = np.tile(stack, len(inner) + 1)
        stack[j] = np.repeat([-np.append(low, inner), np.append(inner, high)], count, axis=1)
    return stack


class Counting:
    def __init__(self, task: Task, roots: list[int]) -> None:
        """The roots are `allowed`, `terminal`, the reward and the next states."""
        self.system, self.sign, problem = task.system, task.claim.sign, task.system.problem
        self.formulas, self.noise = Formulas(self.system, roots), _disturbances(task)
        # Other rounding than the prover's can tell more boxes apart.
        self.numbering = Numbering(len(self.system.states), 4 * task.proof.most)
        self.discount = doubles_around(self.system.discount if self.system.scope.mean else problem.discount)
        self.combine: Callable[..., np.ndarray] = add_down
        if problem.combine != "sum" and not self.system.scope.mean:
            self.combine = np.minimum if (problem.combine == "min") == (self.sign == 1) else _greater

    def _demands(self, last: bool, evaluation: Splitting) -> None:
        branches, (allowed, terminal, reward, *following) = evaluation.branches, self.formulas.roots
        evaluation.demand(allowed)
        if branches.count:
            branches.drop(~evaluation.possible(allowed)[0])
        evaluation.demand(reward)
        if not last:
            evaluation.demand(terminal)
            if branches.count:
                branches.enter(evaluation.possible(terminal)[1])
                for node in following:
                    evaluation.demand(node)
                branches.leave()

    def expand(self, k: int, boxes: np.ndarray) -> Block:
        """The transitions of some boxes at step k."""
        last, ways, states = k == self.system.horizon - 1, self.noise.shape[2], self.numbering.states
        inputs: np.ndarray = np.empty((states + len(self.noise) + 1, 2, len(boxes), ways))
        inputs[:states], inputs[states:-1] = self.numbering.boxes(boxes)[..., None], self.noise[:, :, None]
        inputs[-1] = k * SIGNS[:, None]
        inputs = inputs.reshape(len(inputs), 2, -1)
        slots = np.repeat(2 * np.arange(len(boxes), dtype=np.int32), ways)
        if self.system.scope.mean:
            slots += inputs[-2, 1] > 0
        ended, links = np.full(2 * len(boxes), np.inf), []
        for start, evaluation in self.formulas.evaluate(inputs, partial(self._demands, last)):
            ended[slots[start + np.flatnonzero(evaluation.branches.undefined)]] = -np.inf
            origin, values = evaluation.outcomes(self.formulas.roots[1:])
            slot, reward = slots[start + origin], -values[1, 0 if self.sign == 1 else 1]
            may_end, going = last | (values[0, 1] > 0), np.flatnonzero((not last) & (values[0, 0] > -1))
            np.minimum.at(ended, slot[may_end], reward[may_end])
            links.append((slot[going], reward[going], self.numbering.numbers(values[2:].take(going, axis=2))))
        return Block(boxes, ended, *map(np.concatenate, zip(*links, strict=True)))

    def forward(self, layer: np.ndarray) -> list[tuple[list[Block], list[int]]]:
        """For each step, the blocks of its phase, and which of them hold its boxes."""
        horizon, size = self.system.horizon, max(1, self.formulas.batch // self.noise.shape[2])
        phases = [*self.formulas.phases(len(self.system.variables), horizon - 1).tolist(), -1]
        found: dict[int, list[Block]] = defaultdict(list)
        steps: list[tuple[list[Block], list[int]]] = []
        before = layer
        for k, phase in enumerate(phases):
            advance(0.7 / horizon)
            if not len(layer):
                break
            if k and phase == phases[k - 1] and np.array_equal(layer, before):
                steps.append(steps[-1])
                continue
            blocks, new = found[phase], self._marked([layer])
            for block in blocks:
                new[block.boxes] = False
            new = np.flatnonzero(new)
            for block in parallel(
                partial(self.expand, k), [new[i : i + size] for i in range(0, len(new), size)]
            ):
                if blocks and len(blocks[-1].slot) + len(blocks[-1].ended) < LINKS:
                    block = blocks.pop().followed_by(block)
                blocks.append(block)
            here = self._marked([layer])
            used = [i for i, block in enumerate(blocks) if here[block.boxes].any()]
            steps.append((blocks, used))
            targets = (b.target[here[b.boxes].repeat(2).take(b.slot)] for b in (blocks[i] for i in used))
            before, layer = layer, np.flatnonzero(self._marked(targets))
        return steps

    def _marked(self, batches: Iterable[np.ndarray]) -> np.ndarray:
        marks = np.zeros(len(self.numbering), bool)
        for numbers in batches:
            tick()
            marks[numbers] = True
        return marks

    def _back_up(self, later: np.ndarray, block: Block) -> np.ndarray:
        """The values of a block's boxes, from the discounted values of the next step."""
        least = block.ended.copy()
        np.minimum.at(least, block.slot, self.combine(block.reward, later.take(block.target)))
        usual, every = least[0::2], np.minimum(least[0::2], least[1::2])
        return expected(every, usual, self.system.scope)

    def values(self, starts: np.ndarray) -> np.ndarray:
        """V₀ of a stack of boxes. A box that a step does not reach gets a lower bound there too, if only -∞."""
        numbers = self.numbering.numbers(starts)
        steps = self.forward(np.unique(numbers))
        values, (low, high) = np.full(len(self.numbering), -np.inf), self.discount
        for blocks, used in reversed(steps):
            advance(0.3 / len(steps))
            if not low == high == 1:
                finite = np.flatnonzero(np.isfinite(values))
                values[finite] = -multiply_up(-values[finite], np.where(values[finite] > 0, low, high))
            results = parallel(partial(self._back_up, values), [blocks[i] for i in used])
            values.fill(-np.inf)
            for i, result in zip(used, results, strict=True):
                values[blocks[i].boxes] = result
        return values[numbers]


def _greater(reward: np.ndarray, later: np.ndarray) -> np.ndarray:
    """A run that may be undefined later has no return at all."""
    return np.where(later > -np.inf, np.maximum(reward, later), -np.inf)


def prove_by_states(task: Task) -> Iterator[StartBounds]:
    system, bounds = task.system, StartBounds.unproved(task.system, task.proof.trees[0])
    if system.problem.flows:
        yield bounds
        return
    denominators = Denominators(system, task.proof.arrays["denominators"].tolist())
    formulas, following = system.stepwise()
    roots = [*map(denominators.rewritten, formulas), *denominators.next_states(following)]
    lipschitz = any(system.graph.nodes[node].op == "CALL" for node in system.graph.reached(roots))
    if denominators.hold(following) and not lipschitz:
        with suppress(TooLarge):
            starts, piece = _each_value(bounds.boxes, system.whole, task.proof.most)
            least = np.full(len(bounds.values), np.inf)
            np.minimum.at(least, piece, Counting(task, roots).values(starts))
            bounds = bounds.with_values(least)
    yield bounds
