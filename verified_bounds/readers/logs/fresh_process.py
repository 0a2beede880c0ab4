"""Has a new interpreter read a log or a table, for a forked process that cannot use polars."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from verified_bounds import forks
from verified_bounds.errors import InputError
from verified_bounds.model.fields import Stored
from verified_bounds.model.logs.column import Exact
from verified_bounds.model.logs.log import Log
from verified_bounds.model.problem import Problem
from verified_bounds.model.rules.validation import validate
from verified_bounds.model.stored.problem_data import problem_from_data, problem_to_data
from verified_bounds.readers.logs.log_file import read_log
from verified_bounds.readers.logs.sheets.sheet_frame import is_minari, plain_columns
from verified_bounds.readers.logs.tables import TableColumn, read_table
from verified_bounds.readers.section import as_list

# The same packages as here, whatever the folder and the environment would choose.
_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as own; own.answer()"


def load_table(path: Path, sheet: str | None, decimal: str | None) -> dict[str, TableColumn]:
    if forks.inherited_polars():
        return _ask(read_table, path, sheet, decimal)
    return read_table(path, sheet, decimal)


def load_log(section: Mapping[str, Any], folder: Path, problem: Problem) -> Log:
    """A source that cannot be sent, such as a polars frame, is read here even after a fork."""
    if forks.inherited_polars():
        validate(sendable := _with_empty_log(problem))
        files = list(map(_sendable, as_list(section.get("files", []))))
        if files and None not in files and _is_toml({**section, "files": []}):
            return _ask(_read_log, {**section, "files": files}, folder, problem_to_data(sendable))
    return read_log(section, folder, problem)


def _with_empty_log(problem: Problem) -> Problem:
    """Only a valid problem can be sent, and one that learns is valid only with a log."""
    none, flags = np.zeros(0, np.int64), np.zeros(0, np.bool_)
    values = dict.fromkeys(problem.input_names, Exact.of_doubles(np.zeros(0)))
    return replace(problem, log=Log(values, none, none, none, flags, flags, ()))


def _read_log(section: Mapping[str, Any], folder: Path, problem: Stored) -> Log:
    return read_log(section, folder, replace(problem_from_data(*problem), log=None))


def _is_toml(table: Mapping[str, Any]) -> bool:
    try:
        return bool(tomli_w.dumps(table))
    except TypeError:
        return False


def _sendable(source: Any) -> str | dict[str, Any] | None:
    """A path, or a frame's columns as arrays."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    if is_minari(source) or (columns := plain_columns(source, "[data] frame")) is None:
        return None
    sent = {heading: np.array(own, object) if isinstance(own, list) else own for heading, own in columns}
    return sent if len(sent) == len(columns) else None


def _ask(function: Callable[..., Any], *arguments: Any) -> Any:
    """The function's result in a new interpreter. Pickles pass only between this process and its own child."""
    command = [sys.executable, "-c", _PROGRAM, str(Path(__file__).parents[3]), *map(str, sys.path)]
    request = pickle.dumps((function, arguments))
    done = subprocess.run(command, input=request, capture_output=True, check=False)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise InputError(
            f"this forked process could not have its files read ({cause or f'status {done.returncode}'}); "
            'start it with `multiprocessing.get_context("spawn")`'
        )
    if isinstance(reply := pickle.loads(done.stdout), InputError):
        raise reply
    return reply


def answer() -> None:
    """The new interpreter's side."""
    function, arguments = pickle.load(sys.stdin.buffer)
    try:
        reply = function(*arguments)
    except InputError as error:
        reply = InputError(str(error))
    pickle.dump(reply, sys.stdout.buffer)
