"""One step of a system from many regions at once. Proofs see a system's dynamics through `Step.take` alone."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ..certificate.records import StepHints
from ..formulas.branches import TooMany
from ..formulas.evaluation import Evaluation, Limits, Program
from ..numbers.forms import HEAD, Form
from ..numbers.ranges import Range
from ..numbers.symbols import variables
from .system import System

STORE = 2**22  # about the most doubles that a batch's values take before any fork


class Image(NamedTuple):
    """The branches of one step, by origin and in the order of their forks. Forms are in each branch's own symbols."""

    origin: np.ndarray  # the member of the batch that each comes from
    inputs: np.ndarray  # a stack of what was put in, as the branch has narrowed it
    reward: np.ndarray  # the data of a form, unweighted
    may_end: np.ndarray
    goes_on: np.ndarray
    next: (
        np.ndarray
    )  # a stack of the next states, then a, b and ab for each product, only if it goes on; then `also`
    undefined: np.ndarray  # for each member: there is no bound, and it has no branches


class Step:
    def __init__(
        self,
        system: System,
        hints: StepHints,
        named: Sequence[Any],
        products: Sequence[tuple[int, int]] = (),
        narrow_by_reward: bool = True,
        slopes: Sequence[tuple[Any, float]] = (),
        also: Sequence[int] = (),
    ) -> None:
        """`also` has further formulas to evaluate on every branch."""
        self.system, self.reserved, self.also = system, len(named), also
        graph, self.roots = system.graph, [system.allowed, system.terminal, *system.next]
        self.factors = [node for a, b in products for node in (a, b, graph.product(a, b))]
        places = {system.named(name): i for i, name in reversed(list(enumerate(named)))}
        roots = [graph.one, *self.roots, system.reward, *self.factors, *also]
        listed: dict[int, float] = {}
        for name, number in slopes:
            if (node := system.named(name)) is not None:
                listed.setdefault(graph.comparison(node) or node, number)
        listed = {node: number for node, number in listed.items() if number > 0}
        self.program = Program(graph, roots, hints.flatten, hints.depth, hints.branches, listed)
        self.program.named = {node: i for node, i in places.items() if node is not None}
        self.program.traced = hints.traced
        if not narrow_by_reward:
            self.program.cut_only = set(self.program.nodes) - set(graph.reached(self.roots))

    def reads_step(self) -> bool:
        return any(self.system.graph.nodes[node].op == "STEP" for node in self.program.nodes)

    def batch(self, symbols: int) -> int:
        """How many regions to take at once."""
        values = len(self.program.nodes) - len(self.program.constants) + len(self.system.variables)
        return max(1, STORE // (max(values, 32) * (HEAD + symbols)))

    def take(
        self,
        k: int,
        inputs: np.ndarray,
        reserved: int,
        last: bool,
        late: Any = None,
        limits: Limits | None = None,
    ) -> Image:
        """Step k from a stack of the states, the disturbances, and anything else that should follow their symbols.

        The symbols for named errors start at `reserved`, and nothing may use them yet. `late` has, for each
        variable and member, how often it is halved once the Lipschitz range is known. Variable i has symbol i then.
        """
        count, size = inputs.shape[2], self.batch(inputs.shape[1] - HEAD)
        late = np.zeros((0, count), np.int64) if late is None else late
        if count <= size:
            with suppress(TooMany):
                return self._take(k, inputs, reserved, last, late, limits)
            size = -(-count // 8)
        images = []
        for start in range(0, count, size):
            part = slice(start, start + size)
            own = {key: ends[:, part] for key, ends in (limits or {}).items()}
            image = self.take(k, inputs[:, :, part], reserved, last, late[:, part], own)
            images.append(image._replace(origin=image.origin + start))
        return Image(*(np.concatenate(parts, axis=-1) for parts in zip(*images, strict=True)))

    def _take(
        self,
        k: int,
        inputs: np.ndarray,
        reserved: int,
        last: bool,
        late: Any,
        limits: Limits | None,
        trial: Any = None,
    ) -> Image:
        system, evaluation = self.system, Evaluation(self.program, k, inputs, reserved, limits)
        branches, terminal = evaluation.branches, system.graph.one if last else system.terminal
        branches.trial, evaluation.late = trial, late

        def demand_unless_ended(nodes: list[int]) -> None:
            if nodes and branches.count:
                branches.enter(evaluation.possible(terminal)[1])
                for node in nodes:
                    evaluation.demand(node)
                branches.leave()

        evaluation.demand(system.allowed)
        if branches.count and system.allowed != system.graph.one:
            branches.drop(~evaluation.possible(system.allowed)[0])
        evaluation.demand(terminal)
        demand_unless_ended(system.next)
        evaluation.demand(system.reward)
        demand_unless_ended(self.factors)
        for node in self.also:
            evaluation.demand(node)

        columns, origin = branches.in_order()
        places, limit = branches.places(columns), self.program.branches
        if trial is None and np.count_nonzero(places.real[limit:] == places.real[:-limit]):
            # The limit counts branches that finish one by one. Only now is it known where it was passed.
            return self._take(k, inputs, reserved, last, late, limits, places)
        values = evaluation.stack([terminal, system.reward, *system.next, *self.factors, *self.also], columns)
        narrowed = branches.store[: len(inputs)].take(columns, axis=2)
        may_end, goes_on = values[0, 1] > 0, values[0, 0] > -1
        return Image(origin, narrowed, values[1], may_end, goes_on, values[2:], branches.undefined)


def enclosure(system: System, stored: Sequence[int]) -> Callable[[Range], tuple[list[Form], np.ndarray]]:
    """From boxes of starts to the forms of stored nodes, which read no disturbance; and where one may be undefined."""
    nodes = [system.finish(system.stored[node]) for node in stored]
    program = Program(system.graph, nodes)

    def enclose(boxes: Range) -> tuple[list[Form], np.ndarray]:
        evaluation = Evaluation(program, 0, variables(boxes, len(boxes.low)))
        for node in nodes:
            evaluation.demand(node)
        members = np.arange(boxes.low.shape[1])
        lost = ~np.isin(members, evaluation.branches.in_order()[1])
        return [Form(data) for data in np.where(lost, 0.0, evaluation.stack(nodes, members))], lost

    return enclose
