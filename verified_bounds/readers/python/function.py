"""A Python function in place of a formula. Its parameters' names say what it reads."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from verified_bounds.errors import InputError
from verified_bounds.model.language.vocabulary import Items, Value
from verified_bounds.model.problem import STEP, next_of
from verified_bounds.model.spelling import quoted, suggestion
from verified_bounds.readers.namespace import Deferred, Namespace
from verified_bounds.readers.python.effects.purity import Around, Observed, Purity
from verified_bounds.readers.python.paths.exploring import NeedsPlainNumber, Nodes, Run, follow_paths
from verified_bounds.readers.python.symbolic import dtypes
from verified_bounds.readers.python.symbolic.stand_ins import with_stand_ins
from verified_bounds.readers.python.symbolic.traced import Traced, kind_of, node_of, objects, wrapped

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def vectors_of(states: Sequence[str], actions: Sequence[str]) -> dict[str, list[str]]:
    """The parameters that receive several variables as one array, unless something else has their name."""
    return {"state": list(states), "action": list(actions), "next_state": list(map(next_of, states))}


class _Members:
    """`next` or a table, read as `next.x` or `next["x"]`."""

    def __init__(self, owner: str, read: Callable[[str], Any]) -> None:
        self.__owner, self.__read = owner, read

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, name: str) -> Any:
        return self.__read(f"{self.__owner}.{name}")


@dataclass(eq=False)
class Function(Deferred):
    function: Callable[..., Any]
    where: str
    vectors: Mapping[str, Sequence[str]]
    purity: Purity
    numbers: set[int]  # results of the problem's functions that are no truths, even if only 0 or 1

    def __post_init__(self) -> None:
        try:
            parameters = inspect.signature(self.function).parameters.values()
        except (TypeError, ValueError):
            raise InputError(f"{self.where}: cannot tell what it reads; wrap it in a lambda") from None
        fixed = self.function.keywords if isinstance(self.function, partial) else {}
        self._parameters = [p for p in parameters if p.kind not in _VARIADIC and p.name not in fixed]
        if parameters and all(p.kind in _VARIADIC for p in parameters):
            raise InputError(
                f"{self.where}: cannot tell what it reads; name its parameters, as in `lambda x: …`"
            )
        self.scope: Namespace
        self.read: dict[str, Value] = {}
        self.result: Nodes | None = None
        self._gives_numbers = False
        self.solved: set[int] = set()
        self.tests: set[int] = set()  # also those that the result does not depend on

    def names(self) -> set[str]:
        names = {parameter.name for parameter in self._parameters}
        return names.union(*(self.vectors.get(name, ()) for name in names))

    def nodes(self, scope: Namespace) -> Nodes:
        if self.result is None:
            self.scope = scope
            self._given = [p.name for p in self._parameters if self._is_given(p)]
            self.result = self.purity.trace(self.function, self.where, self._follow_paths)
            if self._gives_numbers:
                self.numbers.update(leaves(self.result))
        return self.result

    def value(self, scope: Namespace) -> Value:
        return as_value(self.nodes(scope))

    def bound(self, function: Callable[..., Any], convert: Callable[[Value], Any]) -> Callable[[], Any]:
        """A call of the function, or of a copy, with each value that it reads converted."""

        def argument(name: str) -> Any:
            if name in self.scope or name in self.vectors or "." in name:
                return convert(self._read(name))
            return _Members(name, argument)

        given = {name: argument(name) for name in self._given}
        unnamed = [given.pop(p.name, p.default) for p in self._parameters if p.kind is p.POSITIONAL_ONLY]
        return partial(function, *unnamed, **given)

    def argument_kind(self, value: Value) -> type:
        """The type of an argument, or of its items."""
        graph, nodes = self.scope.graph, list(leaves(value))
        if all(
            graph.is_condition(node) and graph.value(node) is None for node in nodes
        ) and self.numbers.isdisjoint(nodes):
            return bool
        return int if isinstance(value, int) and value in self.scope.whole else float

    def _is_given(self, parameter: inspect.Parameter) -> bool:
        name, optional = parameter.name, parameter.default is not parameter.empty
        known = dict.fromkeys([*(other.partition(".")[0] for other in self.scope), *self.vectors])
        if name not in known and not optional:
            raise InputError(
                f"the function's parameter {quoted(name)} names nothing; {suggestion(name, known)}"
            )
        if optional and name == STEP:
            raise InputError("`step` would be the step's number, not its default; remove that, or rename it")
        return name in known

    def _read(self, name: str) -> Value:
        scope = self.scope
        if name not in scope and name not in self.vectors:
            raise InputError(f"unknown name {quoted(name)}; {suggestion(name, scope)}")
        if name not in self.read:
            self.read[name] = scope[name] if name in scope else tuple(scope[n] for n in self.vectors[name])
        return self.read[name]

    def _follow_paths(self, around: Around) -> Nodes:
        follow = partial(follow_paths, self.scope.graph, self.scope.whole)
        try:
            return follow(partial(self._trace, around, roomy=False))
        except NeedsPlainNumber:
            return follow(partial(self._trace, around, roomy=True))

    def _trace(self, around: Around, run: Run, roomy: bool) -> "Nodes | None":
        def traced(value: Value) -> Any:
            kind = self.argument_kind(value)
            if isinstance(value, int):
                return Traced(run, value, kind)
            return wrapped(objects(nested(partial(Traced, run, kind=dtypes.in_numpy(kind)), value)))

        def node(number: Any) -> int:
            found = node_of(run, number)
            self._gives_numbers |= kind_of(number) not in dtypes.TRUTHS
            # `a and b` returns the test `a` itself where that is false.
            settled = found in run.settled and run.graph.is_condition(found)
            return run.graph.constant(run.settled[found]) if settled else found

        def call(observed: Observed) -> "Nodes | None":
            with np.errstate(all="ignore"), with_stand_ins(self.function, roomy) as copy:
                result = observed(self.bound(copy, traced))
            return None if result is None else each_number(node, result)

        try:
            return around(call)
        finally:
            self.solved |= run.solved
            self.tests.update(fork.node for fork in run.forks if not fork.is_index)


def leaves(nodes: Any) -> Iterator[Any]:
    if isinstance(nodes, dict):
        nodes = tuple(nodes[key] for key in sorted(nodes))
    if isinstance(nodes, tuple):
        for item in nodes:
            yield from leaves(item)
    else:
        yield nodes


def nested(convert: Callable[[int], Any], value: Value) -> Any:
    return convert(value) if isinstance(value, int) else [nested(convert, item) for item in value]


def each_number(convert: Callable[[Any], Any], result: Any) -> Any:
    """A function's result as numbers, tuples and dicts. An array of one number is that number."""
    if isinstance(result, np.ndarray):
        result = result.tolist()
    if isinstance(result, Mapping):
        return {key: each_number(convert, item) for key, item in result.items()}
    if not isinstance(result, list | tuple):
        return convert(result)
    items = tuple(each_number(convert, item) for item in result)
    return items[0] if len(items) == 1 else items


def as_value(nodes: Nodes) -> Value:
    if isinstance(nodes, dict):
        raise InputError("the function returns a dict where a number or a list is needed; return that")
    return nodes if isinstance(nodes, int) else Items(map(as_value, nodes))


@dataclass(frozen=True)
class Share(Deferred):
    """One name's part of a function or a list that gives several: in their order, or in a dict."""

    source: Any
    name: str
    among: Sequence[str]

    def names(self) -> set[str]:
        return self.source.names() if isinstance(self.source, Function) else {self.source}

    def value(self, scope: Namespace) -> Value:
        whole = self.source.nodes(scope) if isinstance(self.source, Function) else scope[self.source]
        wanted = ", ".join(self.among)
        if isinstance(whole, dict):
            if set(whole) != set(self.among):
                raise InputError(
                    f"the function returns {quoted(', '.join(map(str, whole)))}; return {wanted}"
                )
            return as_value(whole[self.name])
        items = (whole,) if isinstance(whole, int) else whole
        if len(items) != len(self.among) or not all(isinstance(item, int) for item in items):
            raise InputError(
                f"expected one number for each of {wanted}, not {len(items)} item(s); give them in that order, "
                "or in a dict, whose values may be (low, high)"
            )
        return as_value(items[self.among.index(self.name)])
