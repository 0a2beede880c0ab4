"""Finds a row that sums up others: by its label, or by arithmetic that would be an unlikely coincidence."""

import math
import re
from collections.abc import Iterator
from enum import Enum

import numpy as np
import polars as pl
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.errors import InputError
from verified_bounds.model.spelling import quoted
from verified_bounds.readers.logs.sheets.sheet import Sheet, sample

_TOTALS = (
    "(grand |sub[- ]?)?totals?|sums?|Σ|∑|gesamt(summe|ergebnis)?|(zwischen)?summe|insgesamt|somme|sous-total"
    "|total général|totale|totaal|suma|summa|soma|razem|итого|всего|合计|总计|小计|合計|総計|小計|합계"
)
_MEANS = "average|mean"
_STATISTICS = (
    r"avg|median|min(imum)?|max(imum)?|std(ev)?|count|overall|all|mittel(wert)?|durchschnitt|moyenne|promedio"
    r"|sd|st\.? ?dev|deviation|variance|standardabweichung|anzahl|среднее|平均|평균|Ø"
)
_HAS_WORD = rf"(?i)(^|\W)({_TOTALS}|{_MEANS}|{_STATISTICS})($|\W)"
_IS_TOTAL = re.compile(rf"({_TOTALS})\W?", re.IGNORECASE)
_IS_MEAN = re.compile(rf"({_MEANS})\W?", re.IGNORECASE)
_MOST_TRIED = 20
_FEWEST_DESCRIBED = 5  # rows that anyone would take the count or the spread of
_SAMPLE = 200
Mask = NDArray[np.bool_]


class _Sign(Enum):
    """What sets a row apart, with the greatest chance of a coincidence at which it is refused: for a sum
    that is larger than all its terms, and for any other statistic.
    """

    LABEL = 1.0, 0.6
    GAP = 0.9, 0.1  # its first cell is not like the others, or an empty row is above it
    END = 0.05, 1e-4
    NONE = 1e-3, 0.0


def require_no_summary(sheet: Sheet) -> None:
    if len(sheet) < 2 or not sheet.estimates:
        return
    labels = _labels(sheet)
    _require_no_plain_label(sheet, labels)
    columns = {place: values for place, values in sheet.estimates.items() if sheet.is_numeric(place)}
    labelled = np.zeros(len(sheet), np.bool_)
    for rows in labels.values():
        labelled[rows] = True
    with np.errstate(all="ignore"):
        for index, sign, rivals, terms in _suspects(sheet, columns, labelled):
            if found := _summing_column(columns, index, terms, sign, rivals):
                raise _refusal(sheet, index, terms, sign, *found)


def _refusal(sheet: Sheet, index: int, terms: Ints, sign: _Sign, place: int, statistic: str) -> InputError:
    otherwise = "rename it" if sign is _Sign.LABEL else "number the rows in a new first column"
    return sheet.refusal(
        index,
        f"its {quoted(sheet.headings[place])} is the {statistic} of rows {sheet.rows[terms[0]]} to "
        f"{sheet.rows[terms[-1]]}, so it looks like a summary; remove this row, or if it is data, {otherwise}",
    )


def _labels(sheet: Sheet) -> dict[int, Ints]:
    """By column, the rows that have a word such as "total" where their neighbours do not."""
    found = {}
    for place, cells in enumerate(sheet.cells):
        if cells.dtype != pl.String:
            continue
        if place in sheet.estimates:
            rows = np.flatnonzero(np.isnan(sheet.estimates[place]))
        else:
            rows = np.arange(0 if _are_dates(cells) else len(sheet))
        if len(rows):
            repeated = cells.eq_missing(cells.shift(1)) | cells.eq_missing(cells.shift(-1))
            rows = rows[~repeated.to_numpy()[rows]]
            found[place] = rows[cells.gather(rows).str.contains(_HAS_WORD).fill_null(False).to_numpy()]
    return found


def _are_dates(cells: pl.Series) -> bool:
    """A quick test: the cells are of one length, and the first and last in the alphabet are ISO dates."""
    ends = (re.match(r"\d{4}-\d\d-\d\d", str(end)) for end in (cells.min(), cells.max()))
    return all(ends) and cells.str.len_bytes().min() == cells.str.len_bytes().max()


def _require_no_plain_label(sheet: Sheet, labels: dict[int, Ints]) -> None:
    """Labels that need no arithmetic. Elsewhere "average" may name a scenario, and "total" a kind of failure."""
    for place, rows in labels.items():
        if not len(rows):
            continue
        cells = sheet.cells[place]
        among_figures = 2 * sample(cells).str.contains(r"^[-+−(]?\d").sum() > len(sample(cells))
        for index in _some(rows[sheet.has_number[rows]]):
            label = cells[index]
            leads = all(earlier[index] is None for earlier in sheet.cells[:place])
            only_last = index == len(sheet) - 1 and (cells == label).sum() == 1
            if (
                (leads and among_figures)
                or ((leads or only_last) and _IS_TOTAL.fullmatch(label))
                or (only_last and _IS_MEAN.fullmatch(label))
            ):
                raise sheet.refusal(index, f"{quoted(label)} marks a summary of other rows; remove this row")


def _some(rows: Ints) -> list[int]:
    return list(dict.fromkeys([*rows[:_MOST_TRIED].tolist(), *rows[-2:].tolist()]))


def _suspects(
    sheet: Sheet, columns: dict[int, Floats], labelled: Mask
) -> Iterator[tuple[int, _Sign, int, Ints]]:
    """A row, what sets it apart, how many rows have that, and the rows that it may sum up."""
    gaps = _gaps(sheet, columns)
    ordinary = np.flatnonzero(~(labelled | gaps))
    for sign, marked in ((_Sign.LABEL, labelled), (_Sign.GAP, gaps)):
        rows = np.flatnonzero(marked)
        for index in _some(rows):
            at = int(np.searchsorted(rows, index))
            edges = [0, rows[at - 1] if at else 0, index, rows[at + 1] if at + 1 < len(rows) else len(sheet)]
            start, previous, here, following = np.searchsorted(ordinary, edges).tolist()
            spans = {(start, here), (previous, here), (here, following), (here, len(ordinary))}
            for low, high in sorted(spans):
                # A summary above its rows is the first row, or has a label.
                if high <= here or not here or sign is _Sign.LABEL:
                    yield index, sign, len(rows), ordinary[low:high]
    every = np.arange(len(sheet))
    yield len(sheet) - 1, _Sign.END, 1, every[:-1]
    yield 0, _Sign.END, 1, every[1:]
    for values in columns.values():
        for index in _running_totals(values):
            yield index, _Sign.NONE, 1, every[:index]


def _gaps(sheet: Sheet, columns: dict[int, Floats]) -> Mask:
    place = next((j for j, cells in enumerate(sheet.cells) if 2 * cells.count() >= len(cells)), 0)
    missing = np.isnan(columns[place]) if place in columns else sheet.cells[place].is_null().to_numpy()
    spaced = np.diff(sheet.rows, prepend=sheet.rows[0]) > 1
    return missing | spaced if 2 * spaced.sum() < len(sheet) else missing


def _running_totals(values: Floats) -> list[int]:
    """Rows that are larger than all before them, and about their sum."""
    sizes = np.abs(values)
    records = np.flatnonzero(sizes[1:] > np.fmax.accumulate(sizes)[:-1]) + 1
    if not len(records := records[records > 2]):
        return []
    sums = np.nancumsum(values[: records[-1]])[records - 1]
    return records[np.abs(sums - values[records]) <= 1e-3 * sizes[records]][:_MOST_TRIED].tolist()


def _summing_column(
    columns: dict[int, Floats], index: int, terms: Ints, sign: _Sign, rivals: int
) -> tuple[int, str] | None:
    """A column in which the row is a statistic of the terms, if that is too much of a coincidence."""
    if len(terms) < 2:
        return None
    unmarked = sign in (_Sign.END, _Sign.NONE)
    chance, matches, misses, stands_out = 1.0, [], 0, False
    for place, values in columns.items():
        if np.isnan(value := values[index]):
            continue
        others = values[terms[0] : terms[-1] + 1] if terms[-1] - terms[0] < len(terms) else values[terms]
        others = others[~np.isnan(others)]
        if len(others) < 2 or others.min() == value == others.max():
            continue
        if unmarked and _counts_through(values, index):
            return None  # though 3 is the sum of 0, 1 and 2
        if (match := _statistic(value, others, sign)) is None:
            misses += 1
            if unmarked:
                return None
        elif value and not _is_geometric(value, others, index < terms[0]):
            matches.append((place, match[0]))
            larger = match[0] == "sum" and abs(value) > np.abs(others).max()
            stands_out |= bool(larger and (np.count_nonzero(others) > 2 or match[1] <= sign.value[0] / 20))
            chance *= match[1]
    if not matches or misses > len(matches):
        return None
    most = sign.value[0 if stands_out else 1]
    return matches[0] if chance * 2**misses * rivals <= most else None


def _counts_through(values: Floats, index: int) -> bool:
    start = max(min(index - 3, len(values) - 4), 0)
    steps = np.diff(values[start : start + 4])
    return bool(steps[0] and (steps == steps[0]).all())


def _statistic(value: float, others: Floats, sign: _Sign) -> tuple[str, float] | None:
    """The statistic that the value is, to its last digit, and roughly how likely that is by chance."""
    shown = np.append(others[:: len(others) // _SAMPLE + 1], value)
    digits = _decimals(shown)
    if digits and sign in (_Sign.LABEL, _Sign.GAP):  # a summary may show fewer decimals than its terms
        digits = _decimals(shown[-1:]) or digits
    last_digit = 1e-9 * np.abs(shown).max() if digits is None else 10.0**-digits
    # The terms of a sum may have been rounded after it was taken.
    drift = math.sqrt(len(others)) / 2 if digits and len(others) >= 10 else 0
    statistics = {"sum": (others.sum(), 0.5 + drift), "mean": (others.mean(), 0.5)}
    if sign is _Sign.LABEL:
        statistics |= {
            "median": (np.median(others), 0.5),
            "least": (others.min(), 0),
            "most": (others.max(), 0),
        }
    if sign is _Sign.LABEL and len(others) >= _FEWEST_DESCRIBED:
        statistics |= {
            "count": (len(others), 0),
            "deviation": (others.std(), 0.5),
            "sample deviation": (others.std(ddof=1), 0.5),
            "variance": (others.var(), 0.5),
            "sample variance": (others.var(ddof=1), 0.5),
        }
    for name, (exact, slack) in statistics.items():
        if abs(value - exact) <= slack * last_digit:
            steps = np.round(shown / last_digit)
            grain = np.gcd.reduce(steps.astype(np.int64)) if np.abs(steps).max() < 2**53 else 1
            spread = max(others.max(), value) - min(others.min(), value)
            alike = np.count_nonzero(np.abs(others - value) <= slack * last_digit) / len(others)
            return name, min(max(last_digit * max(grain, 2 * slack) / spread, alike), 1.0)
    return None


def _decimals(values: Floats) -> int | None:
    return next((k for k in range(10) if (np.round(values, k) == values).all()), None)


def _is_geometric(value: float, others: Floats, leads: bool) -> bool:
    """In a column that halves from row to row, every row is the sum of those after it."""
    nearest, second = others[:2] if leads else others[:-3:-1]
    return bool(abs(value / nearest - 2) < 0.05 and abs(nearest / second - 2) < 0.05)
