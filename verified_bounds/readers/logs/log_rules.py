"""The `[data]` table, validated: what each variable is read from, and which rows are left out."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from verified_bounds.errors import InputError
from verified_bounds.model.logs.log import MOST_ROWS
from verified_bounds.model.problem import STEP, next_of
from verified_bounds.readers.logs.log_time import TimeRule
from verified_bounds.readers.section import Section, as_list

_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*(?:\.\w+)*")


@dataclass(frozen=True)
class Reading:
    """A column, or a formula over columns, `offset` rows after the transition's own."""

    text: str
    where: str
    is_formula: bool = False
    offset: int = 0

    @property
    def names(self) -> list[str]:
        """All that it may read, and the names of its functions."""
        return _NAME.findall(self.text) if self.is_formula else [self.text]


@dataclass(frozen=True)
class EpisodeFormula:
    """An episode starts where its value changes, or if it `is_flag`, after each row where it holds."""

    reading: Reading
    is_flag: bool


@dataclass(frozen=True)
class Rules:
    sources: Sequence[Any]
    states: Sequence[str]
    readings: Mapping[str, Reading]
    exclusions: Sequence[tuple[Reading, str]]
    episode: str | EpisodeFormula | None
    time: TimeRule | None
    tab: str | None
    decimal: str | None
    set_aside: Sequence[tuple[int, str | None]]  # stretches of so many steps, each with its digest

    @property
    def headings(self) -> set[str]:
        readings = [*self.readings.values(), *(when for when, _ in self.exclusions)]
        readings += [self.episode.reading] if isinstance(self.episode, EpisodeFormula) else []
        keys = [key for key in (self.episode, self.time and self.time.column) if key and isinstance(key, str)]
        return {name for reading in readings for name in reading.names} | set(keys)

    def with_next(self, supplied: Sequence[str], implied: bool) -> dict[str, Reading]:
        """All readings: the stated ones, those that the time column supplies, and any implied next states."""
        readings = {name: Reading(name, "[data] time", True) for name in supplied} | dict(self.readings)
        if implied and not any(next_of(state) in readings for state in self.states):
            logged = {state: readings[state] for state in self.states if state in readings}
            readings |= {next_of(state): replace(own, offset=own.offset + 1) for state, own in logged.items()}
        return readings


def read_rules(table: Mapping[str, Any], states: Sequence[str], others: Sequence[str], wanted: str) -> Rules:
    """`wanted` is a variable that the log will need a column for."""
    data = Section(table, "[data]").allow(
        ("files", "columns", "episode", "exclude", "time", "sheet", "decimal", "set_aside")
    )
    sources = as_list(data["files"])
    if not sources:
        raise data.mistake("files", "at least one file")
    variables = [*states, *others]
    stated = data.section("columns")
    columns = Section(dict(_flattened(stated)), stated.where)
    columns.allow([*variables, *map(next_of, states), STEP], "variable")
    readings = {name: _reading(columns, name) for name in columns}
    if not any(name in readings for name in variables):
        example = f'columns = {{ {wanted} = "its column" }}'
        raise InputError(f"[data] columns names no state or action; add `{example}`")
    _require_all_or_no_next(readings, states)
    return Rules(
        sources,
        states,
        readings,
        [_exclusion(entry, number) for number, entry in enumerate(as_list(data.get("exclude", [])), 1)],
        _episode(data) if "episode" in data else None,
        TimeRule.read(data.section("time")) if "time" in data else None,
        data.text("sheet") if "sheet" in data else None,
        data.option("decimal", (".", ",")) if "decimal" in data else None,
        [_stretch(entry) for entry in as_list(data.get("set_aside", []))],
    )


def _stretch(entry: Any) -> tuple[int, str | None]:
    table = entry if isinstance(entry, Mapping) else {"steps": entry}
    stretch = Section(table, "[data] set_aside").allow(("steps", "digest"))
    if type(steps := stretch["steps"]) is not int or steps < 1:
        raise stretch.mistake("steps", "a whole number of logged steps, 1 or more")
    return steps, stretch.text("digest") if "digest" in stretch else None


def _episode(data: Section) -> str | EpisodeFormula:
    if isinstance(data["episode"], str):
        return data.text("episode")
    if not isinstance(data["episode"], Mapping):
        raise data.mistake("episode", "a column's name in quotes, `{ formula }` or `{ ends }`")
    entry = data.section("episode").allow(("formula", "ends"))
    if len(entry.table) != 1:
        raise InputError(f"{entry.where}: give either `formula` or `ends`")
    [key] = entry
    return EpisodeFormula(Reading(entry.text(key).strip(), entry.place(key), True), key == "ends")


def _flattened(columns: Section) -> Iterator[tuple[str, Any]]:
    for name in columns:
        if name != "next":
            yield name, columns[name]
            continue
        for state, value in columns.section(name).table.items():
            if next_of(state) in columns:
                raise InputError(f"{columns.place(next_of(state))} is given twice; remove one")
            yield next_of(state), value


def _reading(columns: Section, name: str) -> Reading:
    where = columns.place(name)
    if isinstance(columns[name], str):
        return Reading(columns[name].strip(), where)
    if not isinstance(columns[name], Mapping):
        raise columns.mistake(name, "a column's name in quotes, `{ column, offset }` or `{ formula }`")
    entry = columns.section(name).allow(("column", "formula", "offset"))
    if ("column" in entry) == ("formula" in entry):
        raise InputError(f"{where}: give either `column` or `formula`")
    offset = entry.get("offset", 0)
    if type(offset) is not int or abs(offset) > MOST_ROWS:
        raise entry.mistake("offset", "a whole number of rows")
    return Reading(
        entry.text("column" if "column" in entry else "formula").strip(), where, "formula" in entry, offset
    )


def _require_all_or_no_next(readings: Mapping[str, Reading], states: Sequence[str]) -> None:
    """A log with `next` columns may hold unrelated rows, so its next row is no safe guess for the others."""
    given = [state for state in states if next_of(state) in readings]
    missing = [state for state in states if state in readings and state not in given]
    if given and missing:
        raise InputError(
            f"[data] columns has `next.{given[0]}` but not `next.{missing[0]}`; name its column, or take the "
            f'next row with `next.{missing[0]} = {{ column = "…", offset = 1 }}`'
        )


def _exclusion(table: Any, number: int) -> tuple[Reading, str]:
    entry = Section(table, f"[data] exclude [number {number}]").allow(("when", "why"))
    if not entry.text("why").strip():
        raise entry.mistake("why", "the reason, which the certificate will list")
    return Reading(entry.text("when"), entry.place("when"), True), entry.text("why")
