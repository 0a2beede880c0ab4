"""Data frames, mappings of arrays and Minari datasets as sheets."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from verified_bounds import forks
from verified_bounds.errors import InputError
from verified_bounds.model.logs.log import MOST_ROWS
from verified_bounds.model.spelling import quoted
from verified_bounds.readers.logs.sheets.sheet import Sheet, as_text
from verified_bounds.readers.logs.sheets.summary_rows import require_no_summary

MINARI_EPISODE = "episode"
_MINARI_METADATA = "data/metadata.json"


def require_rows_within_limit(name: str, rows: int) -> None:
    if rows > MOST_ROWS:
        raise InputError(f"{name} is past the limit of 50 million log rows; use fewer")


def frame_sheet(frame: Any, name: str) -> Sheet:
    """Rows are numbered from 0, as Python does."""
    sheet = _sheet_of(frame, name)
    require_no_summary(sheet)
    return sheet


def plain_columns(frame: Any, name: str) -> list[tuple[str, Any]] | None:
    """Each heading, with an array or a list of texts. None for what is no frame, or is a polars frame."""
    if hasattr(frame, "reset_index") and any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    if isinstance(frame, np.ndarray) and frame.dtype.names:
        frame = {field: frame[field] for field in frame.dtype.names}
    if not hasattr(frame, "items"):
        return None
    return [(str(key), _plain_cells(str(key), values, name)) for key, values in frame.items()]


def _sheet_of(frame: Any, name: str) -> Sheet:
    forks.require_live_polars()
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        cells = flat_columns(frame.lazy().collect().get_columns())
    elif (columns := plain_columns(frame, name)) is not None:
        cells = flat_columns(
            pl.Series(heading, own, pl.String if isinstance(own, list) else None) for heading, own in columns
        )
    else:
        raise InputError(
            f"{name} is a {type(frame).__name__}; give a path, a data frame, or a mapping of arrays"
        )
    if len({len(column) for column in cells}) != 1:
        lengths = ", ".join(f"{quoted(column.name)} has {len(column):,}" for column in cells[:12])
        raise InputError(f"{name} needs columns of one length ({lengths or 'it has none'})")
    require_rows_within_limit(name, len(cells[0]))
    digest = hashlib.sha256()
    for column in cells:
        digest.update(f"{column.name}\n{as_text(column).fill_null('').str.join(',').item()}\n".encode())
    headings = tuple(column.name.strip() for column in cells)
    return Sheet(name, digest.hexdigest(), headings, cells, np.arange(len(cells[0])))


def flat_columns(columns: Iterable[pl.Series]) -> tuple[pl.Series, ...]:
    """A column `v` of vectors becomes `v_0`, `v_1`, …"""
    flat = []
    for column in columns:
        if isinstance(column.dtype, pl.Array):
            column = column.arr.to_list()
        if isinstance(column.dtype, pl.List):
            places = range(int(np.max(column.list.len().fill_null(0).to_numpy(), initial=0)))
            flat += [column.list.get(j, null_on_oob=True).alias(f"{column.name}_{j}") for j in places]
        else:
            flat.append(column)
    return tuple(flat)


def _plain_cells(heading: str, values: Any, name: str) -> Any:
    try:
        array = np.asarray(values)
        if np.ma.is_masked(values):
            array = np.array(values.tolist(), object)
        if array.dtype.kind == "M":
            array = array.astype("datetime64[us]")
        if array.dtype.kind == "O" and array.ndim == 1:
            return [_cell_text(cell) for cell in array]
        if array.ndim not in (1, 2) or array.dtype.kind not in "biufMU" or array.dtype == np.longdouble:
            raise TypeError(f"{array.ndim} axes of {array.dtype}")
        return array
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name}: column {quoted(heading)} cannot be read ({error}); give a number or vector per row"
        ) from None


def _cell_text(cell: Any) -> str | None:
    # A float among other objects is still that exact double.
    return None if cell is None else str(Decimal(cell) if isinstance(cell, float) else cell).strip()


def is_minari(source: Any) -> bool:
    if isinstance(source, Path):
        return (source / _MINARI_METADATA).is_file()
    return hasattr(source, "iterate_episodes")


def minari_sheet(source: Any, name: str) -> Sheet:
    """One row for each observation. An episode's last has no action, but is a real next state however the
    episode ended, so `terminated` and `truncated` stay apart and change no pairing.
    """
    try:
        dataset = _open_minari(source, name) if isinstance(source, Path) else source
        require_rows_within_limit(name, dataset.total_steps)
        episodes = [dict(_episode_columns(episode)) for episode in dataset.iterate_episodes()]
    except ImportError:
        raise InputError(
            f"{name} is a Minari dataset; install `verified-bounds[minari]` to read it"
        ) from None
    except InputError:
        raise
    except (OSError, ValueError, KeyError, AssertionError) as error:
        raise InputError(
            f"{name} is not a readable Minari dataset ({quoted(error)}); save it again"
        ) from None
    keys = episodes[0] if episodes else ()
    return _sheet_of({key: np.concatenate([episode[key] for episode in episodes]) for key in keys}, name)


def _open_minari(folder: Path, name: str) -> Any:
    import minari

    # Without them Minari would import and run whatever environment the dataset names.
    if not {"observation_space", "action_space"} <= set(json.loads((folder / _MINARI_METADATA).read_bytes())):
        raise InputError(
            f"{name} does not state its observation and action spaces; save it with a newer Minari"
        )
    return minari.MinariDataset(folder / "data")


def _episode_columns(episode: Any) -> Iterator[tuple[str, Any]]:
    yield MINARI_EPISODE, np.full(len(episode) + 1, episode.id)
    yield from _leaves("observation", episode.observations)
    outcomes = {
        "reward": episode.rewards,
        "terminated": episode.terminations,
        "truncated": episode.truncations,
    }
    for heading, values in (*_leaves("action", episode.actions), *outcomes.items()):
        yield heading, np.concatenate([values, np.full((1, *np.shape(values)[1:]), np.nan)])


def _leaves(heading: str, values: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(values, Mapping | tuple):
        for key, part in values.items() if isinstance(values, Mapping) else enumerate(values):
            yield from _leaves(f"{heading}_{key}", part)
    else:
        array = np.asarray(values)
        yield heading, array.reshape(len(array), -1) if array.ndim > 1 else array
