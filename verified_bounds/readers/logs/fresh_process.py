"""Has a new interpreter read a log or a table, for a forked process that cannot use polars."""

import io
import json
import os
import subprocess
import sys
import tomllib
from collections.abc import Mapping
from dataclasses import asdict, replace
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from verified_bounds import forks
from verified_bounds.errors import InputError
from verified_bounds.model.fields import Fields
from verified_bounds.model.logs.column import Exact
from verified_bounds.model.logs.log import Log
from verified_bounds.model.problem import Problem
from verified_bounds.model.rules.validation import validate
from verified_bounds.model.stored.problem_data import problem_from_data, problem_to_data
from verified_bounds.readers.logs.log_file import read_log
from verified_bounds.readers.logs.sheets.sheet_frame import is_minari, plain_columns
from verified_bounds.readers.logs.tables import TableColumn, read_table
from verified_bounds.readers.section import as_list

Arrays = Mapping[str, Any]
_PROBLEM = "problem."
# The same packages as here, whatever the folder and the environment would choose.
_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as own; own.answer()"


def load_table(path: Path, sheet: str | None, decimal: str | None) -> dict[str, TableColumn]:
    if forks.inherited_polars():
        return _table_elsewhere(path, sheet, decimal)
    return read_table(path, sheet, decimal)


def load_log(section: Mapping[str, Any], folder: Path, problem: Problem) -> Log:
    """A source that cannot be sent, such as a polars frame, is read here even after a fork."""
    if problem.laws:  # screening reads their ranges
        validate(_with_empty_log(problem))
    log = _log_elsewhere(section, folder, problem) if forks.inherited_polars() else None
    return read_log(section, folder, problem) if log is None else log


def _log_elsewhere(section: Mapping[str, Any], folder: Path, problem: Problem) -> Log | None:
    """None if the section holds something that cannot be sent, such as a polars frame."""
    problem = _with_empty_log(problem)
    validate(problem)
    stored, own = problem_to_data(problem)
    arrays = {_PROBLEM + key: array for key, array in own.items()}
    sources = [_sendable(source, arrays) for source in as_list(section.get("files", []))]
    try:
        rules = tomli_w.dumps({key: value for key, value in section.items() if key != "files"})
    except TypeError:
        return None
    if not sources or None in sources:
        return None
    request = {"rules": rules, "sources": sources, "folder": str(folder)}
    return Log.from_data(Fields(*_ask(request | {"problem": stored}, arrays)))


def _with_empty_log(problem: Problem) -> Problem:
    """Only a valid problem can be sent, and one that learns is valid only with a log."""
    none, flags = np.zeros(0, np.int64), np.zeros(0, np.bool_)
    values = dict.fromkeys(problem.input_names, Exact.of_doubles(np.zeros(0)))
    return replace(problem, log=Log(values, none, none, none, flags, flags, ()))


def _table_elsewhere(path: Path, sheet: str | None, decimal: str | None) -> dict[str, TableColumn]:
    refusals, arrays = _ask({"table": str(path), "sheet": sheet, "decimal": decimal}, {})
    return {
        name: TableColumn(refusal or Exact(*(arrays[f"{j}.{part}"] for part in ("digits", "twos", "tens"))))
        for j, (name, refusal) in enumerate(refusals.items())
    }


def _sendable(source: Any, arrays: dict[str, Any]) -> Any:
    """A path, or a frame's columns: each a list of texts, or the name of the array that it adds."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    if is_minari(source) or (columns := plain_columns(source, "[data] frame")) is None:
        return None
    sent = {}
    for heading, cells in columns:
        sent[heading] = cells if isinstance(cells, list) else str(len(arrays))
        arrays |= {} if isinstance(cells, list) else {str(len(arrays)): cells}
    return sent if len(sent) == len(columns) else None


def _ask(request: Any, arrays: Arrays) -> tuple[Any, Arrays]:
    command = [sys.executable, "-c", _PROGRAM, str(Path(__file__).parents[3]), *map(str, sys.path)]
    done = subprocess.run(command, input=_packed(request, arrays), capture_output=True, check=False)
    if done.returncode:
        cause = (
            done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"status {done.returncode}"
        )
        raise InputError(
            f"this forked process could not have its files read ({cause}); start it with "
            '`multiprocessing.get_context("spawn")`'
        )
    reply, arrays = _unpacked(done.stdout)
    if "refusal" in reply:
        raise InputError(reply["refusal"])
    return reply["result"], arrays


def _packed(description: Any, arrays: Arrays) -> bytes:
    np.savez(buffer := io.BytesIO(), **arrays)
    return json.dumps(description).encode() + b"\n" + buffer.getvalue()


def _unpacked(message: bytes) -> tuple[Any, Arrays]:
    line, _, arrays = message.partition(b"\n")
    return json.loads(line), dict(np.load(io.BytesIO(arrays), allow_pickle=False))


def answer() -> None:
    """The new interpreter's side."""
    request, arrays = _unpacked(sys.stdin.buffer.read())
    try:
        result, arrays = _read_table(request) if "table" in request else _read_log(request, arrays)
        sys.stdout.buffer.write(_packed({"result": result}, arrays))
    except InputError as error:
        sys.stdout.buffer.write(_packed({"refusal": str(error)}, {}))


def _read_log(request: Any, arrays: Arrays) -> tuple[Any, Arrays]:
    files = [
        source
        if isinstance(source, str)
        else {
            key: arrays[own] if isinstance(own, str) else np.array(own, object) for key, own in source.items()
        }
        for source in request["sources"]
    ]
    section = tomllib.loads(request["rules"], parse_float=Decimal) | {"files": files}
    own = {key.removeprefix(_PROBLEM): array for key, array in arrays.items() if key.startswith(_PROBLEM)}
    problem = problem_from_data(request["problem"], own)
    return read_log(section, Path(request["folder"]), replace(problem, log=None)).to_data()


def _read_table(request: Any) -> tuple[Any, Arrays]:
    columns = read_table(Path(request["table"]), request["sheet"], request["decimal"])
    contents = {name: own.content for name, own in columns.items()}
    arrays = {
        f"{j}.{part}": array
        for j, content in enumerate(contents.values())
        if isinstance(content, Exact)
        for part, array in asdict(content).items()
    }
    return {name: content if isinstance(content, str) else None for name, content in contents.items()}, arrays
