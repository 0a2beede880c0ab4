"""The line of a problem file that an error about a law belongs to. `tomllib` keeps no positions."""

import re
from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import Any

from verified_bounds.readers.toml.laws import has_law

_PLACE = re.compile(r"\[(start|parameter|disturbance)\] ([\w.]+)")
_KEY = re.compile(r"""\s*(\[*)((?:[\w\s.%/-]|"[^"]*"|'[^']*')+)[]=]""")


def line_of_law(message: str, table: Mapping[str, Any], text: str) -> int | None:
    """None unless the message starts with the key of a variable that has a law."""
    if not (place := _PLACE.match(message)):
        return None
    wanted = [place[1], *place[2].split(".")]
    section = table.get(wanted[0])
    if not isinstance(section, Mapping) or not has_law(section.get(wanted[1])):
        return None
    depths = {
        number: len(list(takewhile(lambda pair: pair[0] == pair[1], zip(path, wanted, strict=False))))
        for number, path in _keys(text)
    }
    return max((number for number in depths if depths[number] > 1), key=depths.__getitem__, default=None)


def _keys(text: str) -> Iterator[tuple[int, list[str]]]:
    """Each line that seems to start a table or an entry, with its full key."""
    header: list[str] = []
    for number, line in enumerate(text.split("\n"), 1):
        if found := _KEY.match(line):
            parts = [part.strip(" \t\"'") for part in found[2].split(".")]
            header = parts if found[1] else header
            yield number, parts if found[1] else header + parts
