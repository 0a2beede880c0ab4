"""Typed access to the tables of a problem file. Every error names its key."""

import datetime
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from verified_bounds.errors import InputError
from verified_bounds.model.spelling import quoted, suggestion

TOP_KEYS = (
    *("title", "horizon", "discount", "confidence", "independent_draws", "integer", "gymnasium"),
    *("reward", "terminal", "final_reward", "return", "assume", "period", "reward_rate", "requirement"),
)
# The tables whose keys are new names.
DECLARING = ("start", "parameter", "disturbance", "define", "policy", "choices", "networks", "tables")
MOVE_UP = "move it above the first table"


def describe(value: Any) -> str:
    """A TOML value, as a message shows it."""
    match value:
        case bool():
            return f"`{str(value).lower()}`"
        case str():
            return f"the text {quoted(value)}"
        case list() | tuple():
            return f"a list of {len(value)}"
        case Mapping():
            return "a table"
        case datetime.date() | datetime.time():
            return f"the date or time `{value}`"
        case int() if value.bit_length() > 200:
            return "a vast number"
    return quoted(value)


class Section:
    """One table. `where` is how a message names it: "[start]", "[lipschitz] scale", or "" for the top."""

    def __init__(self, table: Any, where: str) -> None:
        if not isinstance(table, Mapping):
            raise InputError(f"{where}: expected a table of `key = value`, not {describe(table)}")
        self.table: Mapping[str, Any] = table
        self.where = where

    def __contains__(self, key: str) -> bool:
        return key in self.table

    def __iter__(self) -> Iterator[str]:
        return iter(self.table)

    def __getitem__(self, key: str) -> Any:
        if key not in self.table:
            raise InputError(f"{self.place(key)} is missing; add `{key} = …`")
        return self.table[key]

    def get(self, key: str, default: Any) -> Any:
        return self.table.get(key, default)

    def place(self, key: str) -> str:
        """How a message names the key."""
        if not self.where:
            return key
        return f"{self.where} {key}" if self.where.endswith(("]", '"')) else f"{self.where}.{key}"

    def allow(self, known: Collection[str], kind: str = "key") -> "Section":
        for key in self.table:
            if key not in known:
                prefix = f"{self.where}: " if self.where else ""
                remedy = MOVE_UP if key in TOP_KEYS else suggestion(key, known)
                raise InputError(f"{prefix}unknown {kind} {quoted(key)}; {remedy}")
        return self

    def section(self, key: str) -> "Section":
        """The table under the key; empty if there is none."""
        return Section(self.get(key, {}), self.place(key) if self.where else f"[{key}]")

    def sections(self, key: str) -> list["Section"]:
        """The tables `[[key]]`, each known by its `name`."""
        tables = self.get(key, [])
        numbered = enumerate(tables if isinstance(tables, list) else [tables], 1)
        unnamed = [Section(table, f"[[{key}]] [number {number}]") for number, table in numbered]
        return [Section(entry.table, f'[[{key}]] "{entry.text("name")}"') for entry in unnamed]

    def text(self, key: str, default: str | None = None) -> str:
        value = self[key] if default is None else self.get(key, default)
        if not isinstance(value, str):
            raise self.mistake(key, "text in quotes")
        return value

    def texts(self, key: str) -> list[str]:
        values = as_list(self.get(key, []))
        if not all(isinstance(value, str) for value in values):
            raise self.mistake(key, "a list of names in quotes")
        return values

    def flag(self, key: str) -> bool:
        value = self.get(key, False)
        if not isinstance(value, bool):
            raise self.mistake(key, "true or false, without quotes")
        return value

    def option(self, key: str, options: Sequence[str], default: str | None = None) -> Any:
        if key not in self and default is None:
            raise InputError(f"{self.place(key)} is missing; {suggestion('', options)}")
        value = self.text(key, default)
        if value.lower() not in options:
            raise InputError(
                f"{self.place(key)}: unknown value {quoted(value)}; {suggestion(value, options)}"
            )
        return value.lower()

    def mistake(self, key: str, expected: str) -> InputError:
        return InputError(f"{self.place(key)}: expected {expected}, not {describe(self[key])}")


def as_list(value: Any) -> list[Any]:
    """A list of one may be written without its brackets."""
    return list(value) if isinstance(value, list | tuple) else [value]
