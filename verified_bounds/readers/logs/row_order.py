"""Signs that one row of a sheet is not the step after another."""

import re
from collections.abc import Collection, Iterator

import numpy as np
import polars as pl

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.model.spelling import quoted
from verified_bounds.readers.logs.log_time import possible_times
from verified_bounds.readers.logs.sheets.sheet import Sheet, plain_name

_COUNTER = re.compile(
    r"(time(_?(stamp|step))?|step|zeit|temps|tiempo|t|tick|frame|elapsed)(_?(s|ms|sec|min|h)| ?[(\[]\w+[)\]])?"
)
# Some of these start again by themselves.
_PERIOD = re.compile(r"date(_?time)?|datum|fecha|year|month|week|day|hour|minute|period")
_CLOCK_CHANGE = 3600
_SORT = "sort the rows oldest first"


def require_consecutive(
    sheet: Sheet, before: Ints, after: Ints, variables: Collection[str] = (), named: bool = False
) -> None:
    """Each row `after` should follow its row `before`. The headings of `variables` are not taken for clocks.

    Rows that are `named` may have empty rows between them, unless a count skips there.
    """
    if not len(before):
        return
    for place, times, is_date in _clocks(sheet, set(map(plain_name, variables))):
        faults = [_backwards(sheet, place, own, is_date, before, after) for own in times]
        if all(faults) and faults[0]:
            link, remedy = faults[0]
            cells, first, second = sheet.cells[place], int(before[link]), int(after[link])
            raise sheet.refusal(
                second,
                f"column {quoted(sheet.headings[place])} goes back to {quoted(cells[second])} from "
                f"{quoted(cells[first])} in row {sheet.rows[first]}; {remedy}",
            )
    _require_no_break(sheet, before, after, named)


def require_no_empty_row(sheet: Sheet, episode: Ints) -> None:
    """A row of bare separators is how a program writes missing draws, which may have been the largest."""
    cleared = np.diff(np.searchsorted(sheet.cleared_rows, sheet.rows)) > 0
    if (missing := cleared & (np.diff(episode) == 0)).any():
        raise sheet.refusal(
            int(missing.argmax()) + 1,
            "an empty row is above it, which may be a missing draw; fill it in, or remove it if nothing is missing",
        )


def start_alike(sheet: Sheet, first: Ints, second: Ints) -> bool:
    """Whether a count or a time runs up from the same value in both sets of rows, as in two separate runs."""
    return any(
        times[first[0]] == times[second[0]]
        and all(times[rows[-1]] > times[rows[0]] for rows in (first, second))
        for _, readings, _ in _clocks(sheet, set())
        for times in readings
    )


def _clocks(sheet: Sheet, variables: set[str]) -> Iterator[tuple[int, list[Floats], bool]]:
    """Each column that may tell the time, with its possible readings, and whether they are dates."""
    for place, (heading, cells) in enumerate(zip(map(plain_name, sheet.headings), sheet.cells, strict=True)):
        if heading in variables:
            continue
        named = _COUNTER.fullmatch(heading) or _PERIOD.fullmatch(heading)
        if sheet.is_numeric(place):
            # A capital T is more often a temperature.
            if named and not re.match(r"T\b", sheet.headings[place]):
                yield place, [sheet.estimates[place]], False
        elif cells.dtype == pl.String or cells.dtype.is_temporal():
            if (in_order := _is_sorted_iso(cells)) or (times := possible_times(cells)):
                yield from () if in_order else [(place, times, True)]
                if named or place == 0:
                    return  # other dates, such as a due date, need not be in order
            elif named and (seconds := _times_of_day(cells)) is not None:
                yield place, [seconds], False


def _is_sorted_iso(cells: pl.Series) -> bool:
    """Such dates sort as their text does, which is much quicker than reading them."""
    return bool(re.match(r"\d{4}-\d\d-\d\d", str(cells[0]))) and cells.is_sorted()


def _times_of_day(cells: pl.Series) -> Floats | None:
    parts = cells.cast(pl.String).str.extract_groups(r"^(\d\d?):(\d\d):?([\d.]*)$").struct.unnest()
    hours, minutes, seconds = (part.cast(pl.Float64, strict=False) for part in parts)
    return (3600 * hours + 60 * minutes + seconds.fill_null(0)).to_numpy() if hours.count() else None


def _backwards(
    sheet: Sheet, place: int, times: Floats, is_date: bool, before: Ints, after: Ints
) -> tuple[int, str] | None:
    """The first link that runs backwards, and the remedy."""
    change = times[after] - times[before]
    falls, rises = change < 0, change > 0
    if not falls.any():
        return None
    heading = plain_name(sheet.headings[place])
    cycles = not is_date and (not sheet.is_numeric(place) or _PERIOD.fullmatch(heading))
    if falls.sum() > 3 * rises.sum() and not (cycles and falls.sum() < 2):
        return int(falls.argmax()), _SORT
    if (
        cycles
        or falls.sum() > rises.sum()
        or not (place == 0 or _COUNTER.fullmatch(heading) or _PERIOD.fullmatch(heading))
    ):
        return None
    if is_date:
        restarts = change < -_CLOCK_CHANGE
    else:  # a count rises nearly always, or by equal steps; a duration does not
        steady = rises.sum() > 4 * falls.sum() or np.ptp(change[rises]) <= 1e-6 * change[rises].min()
        restarts = falls & steady
    if not restarts.any():
        return None
    return int(restarts.argmax()), f"{_SORT}, or give each run a label of its own in the `episode` column"


def _require_no_break(sheet: Sheet, before: Ints, after: Ints, named: bool) -> None:
    """Empty rows may be there for the eye, or part two runs, or be a missing reading. And a label that comes
    back after other rows may be the same run or a new one.
    """
    spaces = np.diff(sheet.rows)
    adjacent = after == before + 1
    spaced = adjacent & (spaces[np.minimum(before, len(spaces) - 1)] > spaces.min())
    resumed = ~adjacent & (3 * (~adjacent).sum() <= adjacent.sum()) & (not named)
    if not (across := spaced | resumed).any():
        return
    doubtful = spaced & (spaced.sum() > 1 and not named)
    if not named and all(sheet.is_numeric(j) or not cells.count() for j, cells in enumerate(sheet.cells)):
        # That is how a program writes a row whose numbers are all missing.
        cleared = np.searchsorted(sheet.cleared_rows, sheet.rows)
        doubtful |= spaced & (cleared[after] > cleared[before])
    for place in filter(sheet.is_numeric, sheet.estimates):
        change = sheet.estimates[place][after] - sheet.estimates[place][before]
        usual = change[~across & ~np.isnan(change)]
        if len(usual) < 2:
            continue
        counts = usual[0] != 0 and np.allclose(usual, usual[0], atol=0)
        if counts and np.allclose(change[across], usual[0], atol=0):
            return
        if counts and len(usual) > 2:
            doubtful |= spaced & (np.abs(change - usual[0]) > abs(usual[0]) / 2)
        if not named and usual.any():
            doubtful |= across & (np.abs(change) > max(3, 20 / len(usual)) * np.abs(usual).max())
    if doubtful.any():
        link = int(doubtful.argmax())
        earlier = sheet.rows[before[link]]
        raise sheet.refusal(
            int(after[link]),
            f"an empty row is above it, and it may not follow on from row {earlier}; remove the empty row if "
            "it does, and otherwise fill that in, or label each run in the `episode` column"
            if spaced[link]
            else f"its episode resumes here, with a leap from row {earlier}; give a new run a label of its "
            "own, or else put the episode's rows together",
        )
