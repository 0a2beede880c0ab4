"""What a workbook says of its cells besides their values: formulas, errors, merges and hidden rows."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.etree import ElementTree

from verified_bounds.readers.logs.sheets.sheet import UNCALCULATED

_BLOCK = 2**22
_RUN = 7
_TRUE = ("1", "true")
_SIGNS = tuple(map(re.compile, (rb"<f[ >/]", rb":f[ >/]", rb't="e"', rb"mergeCell", rb'hidden="[1t]')))
_POINT_IN_TEXT = re.compile(rb"\.\d{3}\W?</(?:\w+:)?t>")
_CELL = r"\$?([A-Z]{1,3})\$?(\d{1,7})"
_RANGE = re.compile(rf"{_CELL}(?::{_CELL})?")
_SUMMARY = re.compile(
    r"(?:ROUND\()?(?:SUM|SUBTOTAL|AGGREGATE|AVERAGE|MEDIAN|MIN|MAX|COUNT|STDEV|VAR)[.A-Z]*\((?:\d+, ?)*"
    r"(?P<over>[$A-Z\d:]+|\w*\[[^@#]*\])\)(?:,\d+\))?"
)


class Block(NamedTuple):
    """Cells, counted from 0."""

    first_row: int
    first_column: int
    last_row: int
    last_column: int


@dataclass
class Extras:
    has_points_in_text: bool = False
    valueless: list[tuple[Block, str]] = field(default_factory=list)  # with the text to show for each
    merged: list[Block] = field(default_factory=list)
    summary_rows: list[int] = field(default_factory=list)
    hidden_rows: list[int] = field(default_factory=list)


def blocks(archive: zipfile.ZipFile, part: str) -> Iterator[bytes]:
    """A part's text, in pieces that overlap by more than a tag."""
    tail = b""
    with archive.open(part) as stream:
        while block := stream.read(_BLOCK):
            yield tail + block
            tail = block[-200:]


def column_index(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters))) - 1


def sheet_extras(archive: zipfile.ZipFile, tab: str) -> Extras:
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    part, extras, plain = _sheet_part(archive, book, tab), Extras(), True
    for own in {part, "xl/sharedStrings.xml"}.intersection(archive.namelist()):
        for text in blocks(archive, own):
            extras.has_points_in_text |= b"t>" in text and _POINT_IN_TEXT.search(text) is not None
            plain &= own != part or not any(sign.search(text) for sign in _SIGNS)
    if not plain:
        settings = book.find("{*}calcPr")
        with archive.open(part) as stream:
            elements = (element for _, element in ElementTree.iterparse(stream))
            _Scan(extras, {} if settings is None else settings.attrib).read(elements)
    return extras


def _sheet_part(archive: zipfile.ZipFile, book: ElementTree.Element, tab: str) -> str:
    sheet = {own.get("name"): own for own in book.iterfind("{*}sheets/{*}sheet")}[tab]
    link = {key.rpartition("}")[2]: value for key, value in sheet.items()}["id"]
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {own.get("Id"): own.get("Target", "") for own in links}[link]
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _block(reference: str) -> Block | None:
    if not (found := _RANGE.fullmatch(reference)):
        return None
    first, last = (found[1], found[2]), (found[3] or found[1], found[4] or found[2])
    return Block(int(first[1]) - 1, column_index(first[0]), int(last[1]) - 1, column_index(last[0]))


class _Scan:
    def __init__(self, extras: Extras, settings: dict[str, str]) -> None:
        self._extras = extras
        # Programs that do not calculate store a zero, or nothing, and ask the spreadsheet to do it.
        self._zeros_stand_in = settings.get("fullCalcOnLoad") in _TRUE
        self._all_stale = (
            settings.get("calcMode") == "manual" and settings.get("calcOnSave", "1") not in _TRUE
        )
        self._summaries: set[tuple[int, int]] = set()

    def read(self, elements: Iterator[ElementTree.Element]) -> None:
        row = -1
        for element in elements:
            if element.tag.endswith("}row"):
                row = int(element.get("r", row + 2)) - 1
                self._read_row(element, row)
                element.clear()
            elif element.tag.endswith("}mergeCell") and (block := _block(element.get("ref", ""))):
                self._extras.merged.append(block)
        # A long run of such formulas is data: each row computed from those above.
        self._extras.summary_rows = [
            row
            for row, column in self._summaries
            if sum((row + shift, column) in self._summaries for shift in range(-_RUN, _RUN + 1)) <= _RUN
        ]

    def _read_row(self, element: ElementTree.Element, row: int) -> None:
        if element.get("hidden") in _TRUE:
            self._extras.hidden_rows.append(row)
        column = -1
        for cell in element.iterfind("{*}c"):
            letters = cell.get("r", "").rstrip("0123456789")
            column = column_index(letters) if letters else column + 1
            if len(cell) == 1 and cell[0].tag.endswith("}v") and cell.get("t") != "e":
                continue
            formula, value, here = cell.find("{*}f"), cell.findtext("{*}v"), Block(row, column, row, column)
            if cell.get("t") == "e":
                self._extras.valueless.append((here, value or "#N/A"))
            elif formula is not None and self._is_uncalculated(value, cell.get("t")):
                spread = _block(formula.get("ref", "")) if formula.get("t") == "array" else None
                self._extras.valueless.append((spread or here, UNCALCULATED))
            if formula is not None and _sums_own_column(formula.text or "", column):
                self._summaries.add((row, column))

    def _is_uncalculated(self, value: str | None, kind: str | None) -> bool:
        if self._all_stale:
            return True
        if not value:
            return kind not in ("str", "inlineStr") or self._zeros_stand_in
        return self._zeros_stand_in and value in ("0", "0.0")


def _sums_own_column(formula: str, column: int) -> bool:
    if not (found := _SUMMARY.fullmatch(formula)):
        return False
    if (over := _block(found["over"])) is None:
        return formula.startswith("SUBTOTAL")  # the total row of a formatted table
    return over.first_column == over.last_column == column and over.last_row > over.first_row
