"""Saves a problem, with the networks and logs that have no file yet."""

import glob
import os
from pathlib import Path
from typing import Any

from verified_bounds.errors import InputError
from verified_bounds.files import replacing, require_writable
from verified_bounds.model.logs.log import Log
from verified_bounds.model.problem import (
    STEP,
    NetworkFile,
    Problem,
    next_of,
)
from verified_bounds.readers.section import as_list
from verified_bounds.writers.log_table import write_frame, write_log
from verified_bounds.writers.problem_text import given, problem_table, toml_text


def save_problem(problem: Problem, path: str | os.PathLike[str]) -> None:
    """Writes a file that `load` reads as an equivalent problem.

    Networks and logs stay in the files that they came from. Any others go beside it, as NAME.NETWORK.onnx and
    NAME.log.parquet.
    """
    path = Path(path)
    table, phrasing = problem_table(problem, problem.network_files)
    if phrasing.networks:
        raise InputError(
            f"{path}: cannot save a network that came from a certificate; save the problem that was certified"
        )
    require_writable(path)
    for name in phrasing.used_lists:
        source = problem.network_files[name]
        table.setdefault("networks", {})[name] = given(
            file=_network_file(source, name, path),
            inputs=[phrasing.text(node) for node in source.inputs],
            output=source.output,
            arithmetic="real" if source.real else None,
        )
    try:
        if problem.log is not None:
            table["data"] = _data_table(problem, problem.log, path)
    except OSError as error:
        raise InputError(f"{path}: cannot write the file: {error.strerror}; choose another path") from None
    with replacing(path, filter(None, problem.files)) as file:
        file.write(toml_text(table).encode())


def _network_file(source: NetworkFile, name: str, path: Path) -> str:
    if source.content is None:
        return _relative(source.path, path.parent)
    with replacing(beside := path.with_suffix(f".{name}.onnx")) as file:
        file.write(source.content)
    return beside.name


def _data_table(problem: Problem, log: Log, path: Path) -> dict[str, Any]:
    source = problem.log_files
    files = as_list(source.table["files"]) if source else []
    if source is None or source.log is not log or any(hasattr(file, "iterate_episodes") for file in files):
        names = [STEP, *(variable.name for variable in problem.variables), *problem.actions]
        names += [next_of(state.name) for state in problem.states]
        return write_log(log, names, path.with_suffix(".log.parquet"))
    folder = glob.escape(_relative(source.folder, path.parent))
    saved = [
        Path(folder, file).as_posix()
        if isinstance(file, str | os.PathLike)
        else write_frame(file, path.with_suffix(f".log{number if len(files) > 1 else ''}.parquet"))
        for number, file in enumerate(files, 1)
    ]
    return {**source.table, "files": saved}


def _relative(path: Path, folder: Path) -> str:
    same_drive = path.resolve().anchor == folder.resolve().anchor
    return Path(os.path.relpath(path.resolve(), folder.resolve()) if same_drive else path).as_posix()
