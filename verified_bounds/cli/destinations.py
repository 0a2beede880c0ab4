"""Checks, before any solving, that each output can be written and would destroy no input."""

import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from verified_bounds.errors import InputError
from verified_bounds.files import require_writable

if TYPE_CHECKING:
    from verified_bounds.model.problem import Problem


def require_own_outputs(outputs: Sequence[str], problem_file: Path, problem: "Problem") -> None:
    for output in outputs:
        require_writable(output)
    targets = [Path(output).resolve() for output in outputs]
    if len(set(targets)) < len(targets):
        raise InputError(f"two outputs would both go to {outputs[-1]}: give each its own file")
    for output, target in zip(outputs, targets, strict=True):
        for role, path in _inputs(problem_file, problem) if target.exists() else ():
            # A log may be a folder.
            if path.exists() and any(map(path.samefile, [target, *target.parents])):
                raise InputError(f"cannot write {output}: it is {role}. Choose another name")


def _inputs(problem_file: Path, problem: "Problem") -> Iterator[tuple[str, Path]]:
    folder = problem_file.parent
    yield "the problem file", problem_file
    yield from (
        ("a log of the problem", folder / entry.file) for entry in (problem.log.inputs if problem.log else ())
    )
    yield from (("a network of the problem", network.path) for network in problem.network_files.values())
    if problem_file.is_file():
        # A loaded problem keeps only the numbers of its tables.
        tables = tomllib.loads(problem_file.read_text("utf-8-sig")).get("tables", {})
        yield from (("a table of the problem", folder / table["file"]) for table in tables.values())
