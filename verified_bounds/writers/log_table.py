"""A log that came from no file, written to one."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from verified_bounds import forks
from verified_bounds.errors import InputError
from verified_bounds.files import replacing
from verified_bounds.model.logs.column import Column, Exact
from verified_bounds.model.logs.log import Log
from verified_bounds.model.numerals import as_decimal

_EPISODE = "episode number"  # no variable can have this name


def write_frame(frame: Any, path: Path) -> str:
    """Writes every row and column of a data frame, so that the same `[data]` reads it. Returns its name."""
    import polars

    from verified_bounds.readers.logs.sheets.sheet_frame import frame_sheet

    columns = {cells.name: cells for cells in frame_sheet(frame, path.name).cells}
    with replacing(path, [None]) as file:
        polars.DataFrame(columns).write_parquet(file)
    return path.name


def write_log(log: Log, names: Iterable[str], path: Path) -> dict[str, Any]:
    """Writes these variables as Parquet, which holds doubles exactly. Returns the `[data]` that reads it."""
    import polars

    forks.require_live_polars()
    if not log.intact.all() or any(entry.excluded for entry in log.inputs):
        raise InputError(
            f"{path}: the log has lost rows to `exclude` or to gaps in time, and a copy would hide that; "
            "save its rows to a file, and name that file in [data]"
        )
    columns = {name: _cells(log.values[name], f"{path}: `{name}`") for name in names if name in log.values}
    with replacing(path, [None]) as file:
        polars.DataFrame({_EPISODE: log.episode, **columns}).write_parquet(file)
    return {"files": [path.name], "episode": _EPISODE, "columns": {name: name for name in columns}}


def _cells(column: Column, where: str) -> Any:
    """Doubles if every value is one, and otherwise decimals as text."""
    low, high = column.ends
    if np.array_equal(low, high):
        return low
    if not isinstance(column, Exact):
        raise InputError(f"{where} is computed and has no exact value; save the columns that it comes from")
    values, places = column.distinct()
    texts = [str(as_decimal(value)) for value in values]
    return [texts[place] for place in places.tolist()]
