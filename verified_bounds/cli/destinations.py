"""Checks, before any solving, that each output can be written and would destroy no input."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from verified_bounds.errors import InputError
from verified_bounds.files import require_writable

if TYPE_CHECKING:
    from verified_bounds.model.problem import Problem


def require_own_outputs(outputs: Sequence[str], problem: "Problem") -> None:
    for output in outputs:
        require_writable(output)
    targets = [Path(output).resolve() for output in outputs]
    if len(set(targets)) < len(targets):
        raise InputError(f"two outputs would both go to {outputs[-1]}: give each its own file")
    for output, target in zip(outputs, targets, strict=True):
        for path, role in problem.files.items() if target.exists() else ():
            # A log may be a folder.
            if path is not None and path.exists() and any(map(path.samefile, [target, *target.parents])):
                raise InputError(f"cannot write {output}: it is {role}. Choose another name")
