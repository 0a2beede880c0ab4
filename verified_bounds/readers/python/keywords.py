"""The keywords of `Problem(…)`, as the tables that a problem file would hold."""

import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from verified_bounds.errors import InputError
from verified_bounds.model.problem import STEP, Problem, next_of
from verified_bounds.readers.environments import ACTION, OBSERVATION, ready_model
from verified_bounds.readers.python.agreement.comparison import require_agreement
from verified_bounds.readers.python.agreement.points import Points
from verified_bounds.readers.python.effects.purity import Purity
from verified_bounds.readers.python.function import Function, Share, vectors_of
from verified_bounds.readers.python.laws import law_table
from verified_bounds.readers.section import DECLARING, Section, as_list
from verified_bounds.readers.toml.definitions import FrameSource
from verified_bounds.readers.toml.problem_file import problem_from_table

_RENAMED = {"return_": "return"}
_AGENT = "agent"


def problem_from_keywords(keywords: Mapping[str, Any]) -> Problem:
    given = {_RENAMED.get(key, key): value for key, value in keywords.items() if value is not None}
    writer = _TableWriter(given)
    problem = problem_from_table(writer.table(), Path())
    if traced := [function for function in writer.functions if function.result is not None]:
        writer.purity.require()
        points = Points(problem, traced[0].scope.whole)
        for function in traced:
            require_agreement(function, points)
    return problem


def _as_meant(period: float) -> str:
    """Windows are counted in periods, and ten of the double 0.3 fall short of 3."""
    simple = Fraction(period).limit_denominator(10**6)
    return str(simple) if float(simple) == period else repr(float(period))


def _is_network(value: Any) -> bool:
    is_file = isinstance(value, str | os.PathLike) and os.fspath(value).lower().endswith(".onnx")
    return is_file or hasattr(value, "opset_import")


def _names(table: Any) -> list[str]:
    return [name for key in table for name in as_list(key)] if isinstance(table, Mapping) else []


class _TableWriter:
    def __init__(self, given: dict[str, Any]) -> None:
        self.given = given
        self.functions: list[Function] = []
        self.purity = Purity()
        self.numbers: set[int] = set()
        self.networks = dict(Section(given.get("networks", {}), "[networks]").table)
        ready = ready_model(given["gymnasium"]) if "gymnasium" in given else None
        if "policy" in given and not isinstance(given["policy"], Mapping):
            if ready is None:
                raise InputError(
                    'policy: name the actions, as in {"u": function} or {("ux", "uy"): function}'
                )
            given["policy"] = {ACTION: given["policy"]}
        self.states = list(dict.fromkeys([*(ready.start if ready else ()), *_names(given.get("start"))]))
        self.actions = list(dict.fromkeys(_names(given.get("policy")) + _names(given.get("choices"))))
        self.observed = OBSERVATION if ready or OBSERVATION in _names(given.get("define")) else self.states
        self.declared = {name for key in DECLARING for name in _names(given.get(key))}
        vectors = vectors_of(self.states, self.actions)
        self.vectors = {name: members for name, members in vectors.items() if name not in self.declared}

    def table(self) -> dict[str, Any]:
        table = {key: self._entry(key, value) for key, value in self.given.items() if key != "networks"}
        networks = {name: self._network(name, entry) for name, entry in self.networks.items()}
        return table | {"networks": networks}

    def _entry(self, key: str, value: Any) -> Any:
        match key:
            case "next":
                return self._by_state(value, "[next]")
            case "period" if isinstance(value, float) and math.isfinite(value):
                return _as_meant(value)
            case "rate":
                jumping = _names(self.given.get("next"))
                return self._by_state(value, "[rate]", [name for name in self.states if name not in jumping])
            case "start" | "parameter" | "disturbance" if isinstance(value, Mapping):
                value = {name: law_table(entry, f"[{key}] {name}") for name, entry in value.items()}
            case "policy":
                return self._policy(value)
            case "expert" | "noise":
                return [self._source(entry, f"[[{key}]]") for entry in as_list(value)]
            case "lipschitz":
                return self._source(value, "[lipschitz]")
            case "tables":
                return {name: _table(entry) for name, entry in Section(value, "[tables]").table.items()}
            case "data":
                return self._data(value)
        return self._plain(value, f"[{key}]" if isinstance(value, Mapping) else key)

    def _plain(self, value: Any, where: str) -> Any:
        """As TOML would have it, except for functions."""
        match value:
            case np.ndarray() | np.generic():
                return self._plain(value.tolist(), where)
            case Fraction():
                return str(value)
            case os.PathLike():
                return os.fspath(value)
            case list() | tuple():
                return [self._plain(item, where) for item in value]
            case set() | frozenset() | range():
                return {"values": self._plain(sorted(value, key=_set_order), where)}
            case Mapping():
                return dict(self._entries(value, where))
        if callable(value):
            self.functions.append(Function(value, where, self.vectors, self.purity, self.numbers))
            return self.functions[-1]
        return self._plain(value.to_list(), where) if hasattr(value, "to_list") else value

    def _entries(self, table: Mapping[Any, Any], where: str) -> Iterator[tuple[str, Any]]:
        names = _names(table)
        if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
            raise InputError(f"{where}: each key must be a name, or a tuple of names; give each name once")
        for key, value in table.items():
            if isinstance(key, tuple):
                yield from self._shares(key, value, f"{where} {', '.join(key)}").items()
            elif value is not None:
                yield key, self._plain(value, f"{where} {key}")

    def _shares(self, names: Sequence[str], value: Any, where: str) -> dict[str, Any]:
        """One function for several names, or one for their lower ends and one for their upper."""
        ends = as_list(value)
        if len(ends) > 2 or not all(map(callable, ends)):
            raise InputError(f"{where}: give a dict by name, a function, or two functions (low, high)")
        sources = self._plain(ends, where)
        shares = {name: [Share(source, name, names) for source in sources] for name in names}
        return {name: parts if len(parts) > 1 else parts[0] for name, parts in shares.items()}

    def _by_state(self, value: Any, where: str, states: Sequence[str] | None = None) -> Any:
        if isinstance(value, Mapping):
            return self._plain(value, where)
        return self._shares(self.states if states is None else states, value, where)

    def _source(self, entry: Any, where: str) -> dict[str, Any]:
        table = Section(entry, where).table
        where += f' "{table["name"]}"' if "name" in table else ""
        spread = {
            key: self._by_state(table[key], f"{where} {key}") for key in ("next", "around") if key in table
        }
        return self._plain({key: value for key, value in table.items() if key not in spread}, where) | spread

    def _policy(self, table: Mapping[Any, Any]) -> dict[str, Any]:
        """A network as a policy reads `observation`, or else the states, and gives the actions in order."""
        entries = {}
        for key, value in table.items():
            if hasattr(value, "predict") and hasattr(value, "action_space"):
                raise InputError("policy: convert the model first, with vb.from_stable_baselines(model)")
            if not _is_network(value):
                entries[key] = value
                continue
            name, actions = _AGENT, as_list(key)
            while name in self.networks:
                name += "_"
            self.networks[name] = {"file": value, "inputs": self.observed}
            entries |= {action: Share(name, action, actions) for action in actions}
        return self._plain(entries, "[policy]")

    def _network(self, name: str, entry: Any) -> dict[str, Any]:
        table = dict(Section(entry, where := f"[networks] {name}").table)
        if "layers" in table and "file" not in table:
            from verified_bounds.readers.onnx.writer import dense_model

            table["file"] = dense_model(table.pop("layers"), f"{where} layers")
        if hasattr(table.get("file"), "opset_import"):
            table["file"] = table["file"].SerializeToString()
        return self._plain(table, where)

    def _data(self, value: Any) -> dict[str, Any]:
        """Without `columns`, a frame's columns are matched to the variables by name."""
        is_table = isinstance(value, Mapping) and ("files" in value or "columns" in value)
        table = dict(value) if is_table else {"files": value}
        first: Any = next(iter(as_list(table.get("files"))), None)
        if "columns" not in table and (isinstance(first, Mapping) or hasattr(first, "columns")):
            headings = _headings(first)
            measured = _names(self.given.get("disturbance")) + _names(self.given.get("parameter"))
            found = {
                name: name for name in (*self.states, *self.actions, *measured, STEP) if name in headings
            }
            for state in self.states:
                name = re.escape(state)
                loose = _matching(
                    f"(?i:next)[ _.-]{name}|{name}[ _.-](?i:next)", set(headings) - self.declared
                )
                exact = [text for text in (next_of(state), f"next_{state}") if text in headings]
                found |= {next_of(state): text for text in (exact or loose)[:1]}
            table["columns"] = found
            # A frame that lacks the column is then refused, where otherwise another's episodes would be joined.
            labels = _matching(
                "(?i:episode)", {text for file in as_list(table["files"]) for text in _headings(file)}
            )
            if labels:
                table.setdefault("episode", labels[0])
        return table


def _headings(frame: Any) -> list[str]:
    columns = frame if isinstance(frame, Mapping) else getattr(frame, "columns", ())
    index = getattr(getattr(frame, "index", None), "names", ())
    return [heading for heading in (*columns, *index) if isinstance(heading, str)]


def _matching(pattern: str, headings: Iterable[str]) -> list[str]:
    """Lower case first."""
    return sorted((heading for heading in headings if re.fullmatch(pattern, heading)), reverse=True)


def _set_order(member: Any) -> tuple[bool, Any]:
    return isinstance(member, str), member


def _table(entry: Any) -> Any:
    """A path, a frame or a mapping of columns may stand for `{ file = … }`."""
    table = dict(entry) if isinstance(entry, Mapping) and "file" in entry else {"file": entry}
    source = table["file"]
    return table | {
        "file": os.fspath(source) if isinstance(source, str | os.PathLike) else FrameSource(source)
    }
