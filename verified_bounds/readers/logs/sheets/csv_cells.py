"""Splits CSV text into rows and cells, so that no stray quotation mark can swallow a row."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Ints, inlined, kernel, routine

BETWEEN = "\x1f"
_BETWEEN, _LINE_END, _QUOTE, _SPACE, _TAB, _ZERO, _NINE = b'\x1f\n" \t09'
_PLUS, _COLON, _SMALL_E, _CAPITAL_E = b"+:eE"
_LITERAL, _STRAY = -1, -2
Bytes = NDArray[np.uint8]


class Split(NamedTuple):
    text: bytes  # a line for each row: its cells without quotes or padding, with BETWEEN between them
    starts: Ints  # of each row, in the original
    lengths: Ints  # each row's number of cells
    reaches: Ints  # the same, up to its last filled one
    stray: NDArray[np.bool_]  # whether it opens a quotation that does not end where it should


def split(content: bytes | memoryview, lines: int, separator: str, width: int, first: bytes = b"") -> Split:
    """At most `lines` rows, which should have `width` cells each. The text begins with `first`."""
    out = np.empty(len(first) + len(content) + 1, np.uint8)
    out[: len(first)] = np.frombuffer(first, np.uint8)
    starts, lengths, reaches = np.zeros((3, lines), np.int64)
    stray = np.zeros(lines, np.bool_)
    text = np.frombuffer(content, np.uint8)
    rows, size = _split(text, ord(separator), width, out[len(first) :], starts, lengths, reaches, stray)
    return Split(
        out[: len(first) + size].tobytes(), starts[:rows], lengths[:rows], reaches[:rows], stray[:rows]
    )


@kernel
def _split(
    text: Bytes,
    mark: int,
    width: int,
    out: Bytes,
    starts: Ints,
    lengths: Ints,
    reaches: Ints,
    stray: NDArray[np.bool_],
) -> tuple[int, int]:
    at = size = row = 0
    while at < len(text) and row < len(starts):
        starts[row], ended = at, False
        while not ended:
            at, begin = _past_padding(text, at, mark), size
            if at < len(text) and text[at] == _QUOTE:
                close = _closing_quote(text, at, mark, width, starts[row])
                stray[row] |= close == _STRAY
                if close >= 0:
                    size, at = _unquote(text, at + 1, close, out, size), close + 1
            while not _ends_cell(text, at, mark):
                byte = text[np.uint64(at)]
                out[np.uint64(size)] = _SPACE if byte == _BETWEEN else byte
                at, size = at + 1, size + 1
            while size > begin and (out[size - 1] == _SPACE or out[size - 1] == _TAB):
                size -= 1
            lengths[row] += 1
            if size > begin:
                reaches[row] = lengths[row]
            ended = at == len(text) or text[at] == _LINE_END
            out[size] = _LINE_END if ended else _BETWEEN
            at, size = at + 1, size + 1
        row += 1
    return row, size


@inlined
def _ends_cell(text: Bytes, at: int, mark: int) -> bool:
    return at >= len(text) or text[np.uint64(at)] == mark or text[np.uint64(at)] == _LINE_END


@inlined
def _past_padding(text: Bytes, at: int, mark: int) -> int:
    while at < len(text) and text[at] != mark and (text[at] == _SPACE or text[at] == _TAB):
        at += 1
    return at


@routine
def _unquote(text: Bytes, at: int, close: int, out: Bytes, size: int) -> int:
    while at < close and (text[at] == _SPACE or text[at] == _TAB or text[at] == _LINE_END):
        at += 1
    while at < close:
        out[size] = _SPACE if text[at] == _LINE_END or text[at] == _BETWEEN else text[at]
        at, size = at + 1 + (text[at] == _QUOTE), size + 1
    return size


@routine
def _closing_quote(text: Bytes, start: int, mark: int, width: int, row_start: int) -> int:
    """Where the quotation ends. _LITERAL if the mark is just text, such as a ditto mark, or else _STRAY."""
    close, spans_lines = start + 1, False
    while close < len(text):
        if text[close] == _QUOTE and (close + 1 == len(text) or text[close + 1] != _QUOTE):
            break
        spans_lines |= text[close] == _LINE_END
        close += 1 + (text[close] == _QUOTE)
    alone = _ends_cell(text, _past_padding(text, start + 1, mark), mark)
    if close >= len(text) or not _ends_cell(text, _past_padding(text, close + 1, mark), mark):
        return _LITERAL if alone or (close < len(text) and not spans_lines) else _STRAY
    closes_alone = text[close - 1] == mark or text[close - 1] == _LINE_END
    if alone and closes_alone and _cells_in_line(text, row_start, mark) == width:
        return _LITERAL
    if spans_lines and _holds_a_row(text, start + 1, close, mark, width):
        return _LITERAL if alone else _STRAY
    return close


@routine
def _cells_in_line(text: Bytes, at: int, mark: int) -> int:
    count = 1
    while at < len(text) and text[at] != _LINE_END:
        count, at = count + (text[at] == mark), at + 1
    return count


@routine
def _holds_a_row(text: Bytes, start: int, stop: int, mark: int, width: int) -> bool:
    """Whether this text has a row's worth of cells, with a number or a date among them."""
    marks, has_number, has_digit, has_word = 0, False, False, False
    for at in range(start, stop + 1):
        byte = text[at]
        if at == stop or _ends_cell(text, at, mark):
            marks += byte == mark
            has_number |= has_digit and not has_word
            has_digit = has_word = False
        elif _ZERO <= byte <= _NINE:
            has_digit = True
        elif not (_PLUS <= byte <= _COLON or byte in (_SPACE, _SMALL_E, _CAPITAL_E)):
            has_word = True
    return has_number and marks >= width - 1
