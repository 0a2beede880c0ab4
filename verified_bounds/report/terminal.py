"""Plain text for a terminal."""

import shutil
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence

# Control and format characters, surrogates and line separators could move the cursor or reorder a line.
_UNPRINTABLE = {"Cc", "Cf", "Cs", "Zl", "Zp"}
_WIDEST = 110


def printable(text: str) -> str:
    """One line, in which each character that a terminal would obey is spelled out instead."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in _UNPRINTABLE else c for c in text)


def page_width() -> int:
    return max(40, min(_WIDEST, shutil.get_terminal_size((_WIDEST, 0)).columns))


def wrapped(text: str, lead: str = "") -> str:
    """A paragraph that hangs from `lead`."""
    return textwrap.fill(
        printable(text),
        page_width(),
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )


def bullets(items: Iterable[str]) -> list[str]:
    return [wrapped(item, "  - ") for item in items]


def labelled(pairs: Sequence[tuple[str, str]]) -> list[str]:
    width = max((len(label) for label, _ in pairs), default=0)
    return [wrapped(text, f"  {label:{width}}  ") for label, text in pairs]


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Columns aligned to the right. Those before the last give way if the page is too narrow."""
    columns = [[printable(cell) for cell in column] for column in zip(*rows, strict=True)]
    widths = [max(map(len, column)) + 2 for column in columns]
    while sum(widths) > page_width() and len(columns) > 4:
        columns[-3:-1], widths[-3:-1] = [["..."] * len(rows)], [5]
    return [
        "".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        for row in zip(*columns, strict=True)
    ]


def section(title: str, lines: Sequence[str]) -> str:
    return "\n".join([wrapped(title), *lines]) if lines else ""


def joined(*sections: str) -> str:
    return "\n\n".join(filter(None, sections))
