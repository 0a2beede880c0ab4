"""Follows every path through a function by running it again for each, and joins the results."""

import re
import sysconfig
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from verified_bounds.arithmetic.ops import Op
from verified_bounds.errors import InputError
from verified_bounds.model.graph import Graph
from verified_bounds.model.language import builders
from verified_bounds.model.whole import WholeNodes
from verified_bounds.readers.python.paths.float32_slack import Rounding
from verified_bounds.readers.python.paths.merging import Merger

MOST_PATHS = 1024
MOST_FORKS = 100  # on one path

Nodes: TypeAlias = "int | tuple[Nodes, ...] | dict[str, Nodes]"

_TRACER = Path(__file__).parents[1]
_OURS = (_TRACER.parents[1], Path(np.__file__).parent)
_INSTALLED = [Path(sysconfig.get_path(kind)) for kind in ("stdlib", "purelib", "platlib")]
# What a function raises to say that it has no value here. Anything else is a mistake in the function.
_NO_VALUE = (ValueError, IndexError, ArithmeticError, AssertionError, RuntimeError)
_OPPOSITE = {Op.LT: Op.LE, Op.LE: Op.LT}
KEEPS_STATE = (
    "it must give the same result for the same arguments: make its memory a state, and its randomness a "
    "disturbance"
)


class NeedsPlainNumber(InputError):
    """A traced number was put where only a plain one fits, perhaps in an array of floats."""


def _outside(homes: Iterable[Path], frames: Iterable[traceback.FrameSummary]) -> list[traceback.FrameSummary]:
    return [frame for frame in frames if not any(map(Path(frame.filename).is_relative_to, homes))]


def users_line(frames: Iterable[traceback.FrameSummary]) -> str:
    """The innermost line that is neither ours nor, if there is a choice, an installed library's."""
    frames = list(frames)
    calls = [k for k, frame in enumerate(frames) if Path(frame.filename).is_relative_to(_TRACER)]
    inside = _outside(_OURS, frames[min(calls, default=0) :])
    own = _outside(_INSTALLED, inside) or inside
    if not own:
        return "the function"
    return f"{own[-1].filename}, line {own[-1].lineno}" + (f" (`{own[-1].line}`)" if own[-1].line else "")


class _Failure(NamedTuple):
    why: str
    out_of_range: bool = False


class _Fork(NamedTuple):
    node: int
    is_index: bool
    taken: int  # an index, or for a test 1 and then 0


class Run:
    """One call of the function. It takes the given forks, and then the first way at each new one."""

    def __init__(self, whole: WholeNodes, graph: Graph, planned: Sequence[_Fork]) -> None:
        self.graph, self.whole = graph, whole
        self.forks: list[_Fork] = []
        self.settled: dict[int, int] = {}  # the values that the forks so far imply
        self.refusal: InputError | None = None
        self.solved: set[int] = set()  # solutions of linear systems, which NumPy rounds in its own way
        self.rounding = Rounding(graph)
        self.over = False
        self._planned = planned

    def refuse(self, cause: str, kind: type[InputError] = InputError) -> NoReturn:
        """Remembered, since NumPy or the function itself may catch the error."""
        self.refusal = self.refusal or kind(f"{users_line(traceback.extract_stack())}: {cause}")
        raise self.refusal

    def refuse_conversion(self) -> NoReturn:
        line = users_line(traceback.extract_stack())
        if called := re.search(r"\bmath\.(?!(?:pi|e|tau|inf|floor|ceil|trunc)\b)(\w+)", line):
            remedy = f"write `np.{called[1]}`" if hasattr(np, called[1]) else "use NumPy's functions"
            self.refuse(f"`math.{called[1]}` takes only plain numbers, so it cannot be traced; {remedy}")
        self.refuse(
            "this needs a plain number, so it cannot be traced; use NumPy's functions in place of `math`'s, "
            "leave out `float(…)`, build arrays with `np.array([…])`, and make a state of what later calls need",
            NeedsPlainNumber,
        )

    def holds(self, condition: int) -> bool:
        graph = self.graph
        if (opposite := graph.negated(condition)) is not None:
            return not self.holds(opposite)
        taken = self._take(condition, is_index=False)
        op, sides, _ = graph[condition]
        if op in _OPPOSITE:
            self.settled[graph.add(_OPPOSITE[op], *sides[::-1])] = 1 - taken
        return bool(taken)

    def index(self, position: int) -> int:
        return self._take(position, is_index=True)

    def _take(self, node: int, is_index: bool) -> int:
        if (value := self.graph.value(node)) is not None:
            if value.denominator != 1:
                self.refuse("an index is not a whole number; use `//` or np.floor")
            return int(value)
        if self.over:
            self.refuse(f"the function tests a value from an earlier call; {KEEPS_STATE}")
        if node not in self.settled:
            depth = len(self.forks)
            if depth == MOST_FORKS:
                self.refuse(
                    f"one path is past the limit of {MOST_FORKS} tests; give a loop a fixed length, wrap an "
                    "angle with `%`, and use np.where or np.maximum on arrays"
                )
            fork = self._planned[depth] if depth < len(self._planned) else _Fork(node, is_index, 1 - is_index)
            if fork[:2] != (node, is_index):
                self.refuse(f"the function tests something else each time it is called; {KEEPS_STATE}")
            self.forks.append(fork)
            self.settled[node] = fork.taken
        return self.settled[node]


def follow_paths(graph: Graph, whole: WholeNodes, call: Callable[[Run], "Nodes | None"]) -> Nodes:
    """What `call` gives, whichever way its tests go. A path that raises or gives None is undefined."""
    outcome = _Explorer(graph, whole, call).explore([])
    if isinstance(outcome, _Failure):
        raise InputError(f"{outcome.why}; correct the function")
    return outcome


class _Explorer:
    def __init__(self, graph: Graph, whole: WholeNodes, call: Callable[[Run], "Nodes | None"]) -> None:
        self._graph, self._whole, self._call = graph, whole, call
        self._paths = 0

    def explore(self, planned: list[_Fork]) -> "Nodes | _Failure":
        run = Run(self._whole, self._graph, planned)
        outcome = self._attempt(run)
        if len(run.forks) < len(planned):
            raise InputError(f"the function takes another path each time it is called; {KEEPS_STATE}")
        for depth in reversed(range(len(planned), len(run.forks))):
            outcome = self._other_ways(run.forks[:depth], run.forks[depth], outcome)
        return outcome

    def _other_ways(self, before: list[_Fork], fork: _Fork, first: "Nodes | _Failure") -> "Nodes | _Failure":
        graph, ways = self._graph, [first]
        if not fork.is_index:
            ways.append(self.explore([*before, fork._replace(taken=0)]))
            return self._joined(Merger(graph, fork.node), ways)
        # Only the list knows its length, so count up until it objects.
        while not (isinstance(ways[-1], _Failure) and ways[-1].out_of_range):
            ways.append(self.explore([*before, fork._replace(taken=len(ways))]))
        whole = fork.node in self._whole
        return self._joined(lambda *items: builders.index(graph, items, fork.node, whole), ways[:-1] or ways)

    def _attempt(self, run: Run) -> "Nodes | _Failure":
        self._paths += 1
        if self._paths > MOST_PATHS:
            raise InputError(
                f"the function is past the limit of {MOST_PATHS:,} paths; np.where, np.clip, np.minimum and "
                "np.maximum add none, so use them in place of some `if`s, and give loops a fixed length"
            )
        try:
            result = self._call(run)
        except Exception as error:
            return _failure(run.refusal or error)
        finally:
            run.over = True
        if run.refusal:
            raise run.refusal
        return _Failure("the function returns nothing") if result is None else result

    def _joined(self, choose: Callable[..., int], ways: Sequence[Any]) -> Any:
        given = [way for way in ways if not isinstance(way, _Failure)]
        if not given:
            return ways[0]
        if all(isinstance(way, int) for way in given):
            nodes = (w if isinstance(w, int) else builders.undefined(self._graph, w.why) for w in ways)
            return choose(*nodes)
        if len({_keys(way) for way in given}) > 1:
            raise InputError("the function returns different shapes on different paths; make them alike")

        def part(key: Any) -> Any:
            return self._joined(choose, [way if isinstance(way, _Failure) else way[key] for way in ways])

        if isinstance(given[0], Mapping):
            return {key: part(key) for key in given[0]}
        return tuple(map(part, range(len(given[0]))))


def _keys(nodes: Nodes) -> frozenset[object] | None:
    if isinstance(nodes, int):
        return None
    return frozenset(nodes if isinstance(nodes, dict) else range(len(nodes)))


def _failure(error: Exception) -> _Failure:
    if isinstance(error, InputError):
        raise error from None
    frames = traceback.extract_tb(error.__traceback__)
    cause = traceback.format_exception_only(error)[0].strip()
    if not isinstance(error, _NO_VALUE):
        raise InputError(
            f"{users_line(frames)}: cannot be traced ({cause}); use arithmetic, comparisons, lists and "
            "NumPy's functions"
        ) from error
    return _Failure(f"{users_line(frames)} raises {cause}", isinstance(error, IndexError))
