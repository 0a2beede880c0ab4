"""What a monitor reads of a run: stand-ins at first, since the flow has to know all that it must watch."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial

from verified_bounds.arithmetic.ops import Op
from verified_bounds.claims.lowering.draft import Draft, Translation, Watched
from verified_bounds.model.problem import STEP
from verified_bounds.model.requirements import TRUE
from verified_bounds.model.rules.time_rules import responding_actions
from verified_bounds.step.flows.rates import moving_nodes


class Readings:
    """Each method takes a formula of the problem, and gives a node of the system."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._later: dict[object, tuple[int, Callable[[], int]]] = {}
        self._moves: dict[int, bool] = {}

    def _stand_in(self, key: object, value: Callable[[], int]) -> int:
        if key not in self._later:
            self._later[key] = self._draft.graph.variable(f"#reading {len(self._later)}"), value
        return self._later[key][0]

    def moves(self, formula: int) -> bool:
        if formula not in self._moves:
            problem = self._draft.problem
            self._moves[formula] = bool(problem.rates) and formula in moving_nodes(problem, [formula])
        return self._moves[formula]

    def now(self, formula: int) -> int:
        """As the step begins."""
        return self._stand_in(("now", formula), partial(self._draft.copy, formula))

    def after(self, formula: int) -> int:
        """At the next states and the next step's time, with this step's disturbances."""
        return self._stand_in(("after", formula), partial(self._after, formula))

    def _after(self, formula: int) -> int:
        draft, graph = self._draft, self._draft.graph
        reached = {state.name: draft.next[state.name] for state in draft.problem.states}
        later = {STEP: graph.add(Op.ADD, draft.step, graph.constant(1))}
        copy = Translation(draft.problem.graph, graph, draft.meanings | reached | later)
        for action in responding_actions(draft.problem):
            copy.meanings[action] = copy(draft.problem.policy[action])
        return copy(formula)

    def least(self, formula: int, start: int | Fraction, end: int | Fraction, bar: int | None = None) -> int:
        """Between two parts of the step, which are nodes or numbers. Above the bar, it need not be sharp."""
        draft, graph = self._draft, self._draft.graph
        start, end = (graph.constant(part) if isinstance(part, Fraction) else part for part in (start, end))
        if not self.moves(formula) or graph.value(end) == 0:
            return self.now(formula)
        watch = Watched(formula, start, end, graph.constant(TRUE) if bar is None else bar)
        draft.watches.setdefault(watch)
        return self._stand_in(watch, lambda: draft.least[watch])

    def resolved(self, nodes: list[int]) -> list[int]:
        """Once the next states are known."""
        graph = self._draft.graph
        read = graph.reads(*nodes)
        meanings = {node: value() for node, value in self._later.values() if graph[node].payload in read}
        return graph.substitute(nodes, meanings)
