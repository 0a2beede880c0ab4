"""A system while it is being built, as each pass finds it and hands it on."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

from verified_bounds.arithmetic.ops import Op
from verified_bounds.knowledge.sources import Source
from verified_bounds.model.graph import COMPARISONS, Graph
from verified_bounds.model.language.builders import select
from verified_bounds.model.problem import STEP, Problem, Variable
from verified_bounds.step.hints import Name
from verified_bounds.step.system import Limits

if TYPE_CHECKING:
    from verified_bounds.step.flows.field import Field


class Translation:
    """Copies a problem's formulas into another graph, with each input replaced by its meaning."""

    def __init__(self, source: Graph, target: Graph, meanings: dict[str, int]) -> None:
        self._source, self._target, self.meanings = source, target, meanings
        self.copies: dict[int, int] = {}

    def __call__(self, root: int) -> int:
        pending = [] if root in self.copies else [root]
        while pending:
            op, operands, payload = self._source[pending[-1]]
            if missing := [operand for operand in operands if operand not in self.copies]:
                pending += missing
            elif op is Op.INPUT:
                self.copies[pending.pop()] = self.meanings[payload]
            else:
                copied = self._in_steps(operands) if op in COMPARISONS else None
                copied = copied or [self.copies[operand] for operand in operands]
                self.copies[pending.pop()] = self._target.add(
                    Op.MUL if op is Op.TIME else op, *copied, payload=payload
                )
        return self.copies[root]

    def _in_steps(self, sides: Sequence[int]) -> list[int] | None:
        """`time` against a number is `step` against another, which no rounding can put in doubt."""
        source = self._source
        for place, (time, other) in enumerate((sides, sides[::-1])):
            if source[time].op is Op.TIME and (number := source.value(other)) is not None:
                step, period = source[time].operands
                if (length := source.value(period) or 0) > 0:
                    return [self.copies[step], self._target.constant(number / length)][:: 1 - 2 * place]
        return None


class Watched(NamedTuple):
    """A formula of the problem whose least value in part of a step is wanted. The rest are nodes of the system."""

    formula: int
    start: int
    end: int
    bar: int


class Draft:
    """Its graph is fresh, and grows in an order that depends on the formulas alone and not on how the problem's
    nodes are numbered. So a problem read back from a certificate gives the very same system."""

    def __init__(self, problem: Problem, sources: Sequence[Source], is_steady: bool = False) -> None:
        self.problem, self.sources, self.graph = problem, sources, Graph()
        self.step = self.graph.variable(STEP)
        self.meanings = {STEP: self.step}  # of the problem's inputs
        self.copy = Translation(problem.graph, self.graph, self.meanings)
        self.final_copies: dict[int, int] = {}
        self.labelled: dict[Name, int] = {}
        self.states: list[Variable] = []
        self.disturbances: list[Variable] = []
        self.next: dict[str, int] = {}
        self.drawn: dict[str, list[tuple[int, int]]] = {}  # where a state's next value is drawn, and as what
        # `likely`: the per-step sources hold at this step.
        self.likely = self.allowed = self.graph.constant(1)
        self.reward = self.own_reward = self.terminal = self.graph.constant(0)
        self.discount = problem.discount
        self.chance: Fraction | None = None
        self.limits: dict[int, Limits] = {}
        self.compatible: list[int] = []
        self.is_steady = is_steady  # it is about the steps of an endless run that follow `horizon`
        self.so_far: int | None = None  # the least reward before this step, if a state carries that
        self.pay: Callable[[], int] | None = None  # gives a requirement's reward
        self.field: Field | None = None
        self.watches: dict[Watched, None] = {}
        self.least: dict[Watched, int] = {}
        self.earned: int | None = None  # the integral of `reward_rate`

    def helper(self, name: str, low: Fraction | int, high: Fraction | int, whole: bool = False) -> Variable:
        """Its name starts with `#`, which no formula can spell."""
        return Variable(name, self.graph.constant(low), self.graph.constant(high), whole)

    def at_start(self, first: int, later: int) -> int:
        if first == later:
            return first
        return select(self.graph, self.graph.add(Op.LT, self.graph.constant(0), self.step), later, first)
