"""Whether two problems are the same one."""

from typing import Any

import numpy as np

from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.graph import Graph
from verified_bounds.model.logs.column import Column, Exact
from verified_bounds.model.logs.log import Log
from verified_bounds.model.problem import Problem
from verified_bounds.model.stored.schema import MEANING

_FILE_KEYS = {
    "combine": "return",
    "states": "[start]",
    "parameters": "[parameter]",
    "disturbances": "[disturbance]",
    "actions": "[policy]",
    "policy": "[policy]",
    "choices": "[choices]",
    "equations": "[next]",
    "rates": "[rate]",
    "varying": "`held` of",
    "endless": "horizon",
    "experts": "[[expert]]",
    "lipschitz": "[lipschitz]",
    "noises": "[[noise]]",
    "laws": "the law of",
    "ranges": "next",
    "whole": "(in `integer`)",
    **dict.fromkeys(("low", "high", "values", "Named", "Finite", "Banded", "constants"), ""),
}


def first_difference(a: Problem, b: Problem) -> str | None:
    """The key of a problem file in which they differ, such as "[start] x", or None if they are the same.

    Formulas must match in structure, networks in every weight and logs in every row. Titles, the names in
    `[define]`, the order of keys and the places of files do not count.
    """
    if (key := _first_key(a, b, weights=False) or _log_difference(a.log, b.log)) is not None:
        return key
    return "[networks]" if _first_key(a, b, weights=True) else None


def _first_key(a: Problem, b: Problem, weights: bool) -> str | None:
    shapes: dict[Any, int] = {}
    first, second = (_Shapes(problem.graph, shapes, weights) for problem in (a, b))
    for key, kind in MEANING.items():
        path = _differing(
            kind.write(getattr(a, key), first.number), kind.write(getattr(b, key), second.number)
        )
        if path is not None:
            key = "requirement" if key == "reward" and b.requirement is not None else key
            return " ".join(filter(None, [_FILE_KEYS.get(key, key), *path]))
    return None


class _Shapes:
    """Numbers the nodes of several graphs so that equal formulas get equal numbers."""

    def __init__(self, graph: Graph, shapes: dict[Any, int], weights: bool) -> None:
        self._graph, self._shapes = graph, shapes
        self._ignored = (Op.UNDEFINED,) if weights else (Op.UNDEFINED, Op.NETWORK)
        self._numbers: dict[int, int] = {}

    def number(self, root: int) -> int:
        for node in self._graph.depth_first(root, self._numbers):
            op, operands, payload = self._graph[node]
            shape = op, *map(self._numbers.get, operands), None if op in self._ignored else payload
            self._numbers[node] = self._shapes.setdefault(shape, len(self._shapes))
        return self._numbers[root]


def _differing(a: Any, b: Any) -> list[str] | None:
    """The names that lead to a difference between two stored values."""
    first, second = _by_name(a), _by_name(b)
    if first is None or second is None:
        return None if a == b else []
    for name in first | second:
        path = _differing(first[name], second[name]) if name in first and name in second else []
        if path is not None:
            return [_FILE_KEYS.get(name, name) if isinstance(a, dict) else name, *path]
    return None


def _by_name(data: Any) -> dict[str, Any] | None:
    """A record's fields, or a list's entries if each has a name."""
    if not isinstance(data, list):
        return data if isinstance(data, dict) else None
    entries = {}
    for entry in data:
        match entry:
            case {"name": name} | [str(name), _] | str(name):
                entries[name] = entry[1] if isinstance(entry, list) else entry
            case _:
                return None
    return entries


def _log_difference(a: Log | None, b: Log | None) -> str | None:
    if a is None or b is None:
        return None if a is b else "[data]"
    if len(a) != len(b):
        return f"[data] ({len(a):,} rows against {len(b):,})"
    for name in {**a.values, **b.values}:
        if name not in a.values or name not in b.values or not _same_numbers(a.values[name], b.values[name]):
            return f"[data] columns {name}"
    same_episodes = (
        np.array_equal(np.diff(a.episode) == 0, np.diff(b.episode) == 0)
        and np.array_equal(a.position, b.position)
        and np.array_equal(a.intact, b.intact)
        and np.array_equal(a.counted, b.counted)
    )
    if not same_episodes:
        return "[data] episode"
    if a.outside is None or b.outside is None:
        return None
    places = range(max(len(a.outside), len(b.outside)))
    same_cost = a.selective == b.selective and all(
        a.samples_outside(k) == b.samples_outside(k) for k in places
    )
    return None if same_cost else "[data] exclude"


def _same_numbers(a: Column, b: Column) -> bool:
    if not all(map(np.array_equal, a.ends, b.ends)):
        return False
    if not (isinstance(a, Exact) and isinstance(b, Exact)):
        return type(a) is type(b) or np.array_equal(*a.ends)
    if all(np.array_equal(getattr(a, part), getattr(b, part)) for part in ("digits", "twos", "tens")):
        return True
    (values, places), (other_values, other_places) = a.distinct(), b.distinct()
    return values == other_values and np.array_equal(places, other_places)
