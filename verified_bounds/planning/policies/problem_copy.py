"""Writes a copy of a problem file with another policy."""

import os
import tomllib
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

from verified_bounds.errors import InputError
from verified_bounds.files import replacing
from verified_bounds.readers.section import as_list
from verified_bounds.readers.toml.problem_file import problem_from_table
from verified_bounds.writers.problem_text import toml_text


def write_with_policy(
    source: Path,
    target: Path,
    policy: Mapping[str, Any],
    define: Mapping[str, Any],
    data: Mapping[str, Any] | None = None,
) -> None:
    """Copy a valid problem file, with these entries added to [policy], [define] and [data], and no comments."""
    if target.exists() and target.samefile(source):
        raise InputError(f"{target} is the problem itself. Write the copy to another file.")
    table = tomllib.loads(source.read_text(encoding="utf-8-sig"), parse_float=Decimal)
    table["policy"] = {**table.get("policy", {}), **policy}
    table["define"] = {**table.get("define", {}), **define}
    if data:
        table["data"] |= data
    problem_from_table(table, source.parent)  # refuse, before writing, what `load` would refuse
    _move_paths(table, source.parent.resolve(), target.parent.resolve())
    with replacing(target, [source]) as file:
        file.write(toml_text(table).encode())


def _move_paths(table: dict[str, Any], old_folder: Path, new_folder: Path) -> None:
    way_back = Path(os.path.relpath(old_folder, new_folder))
    for entry in (*table.get("networks", {}).values(), *table.get("tables", {}).values()):
        entry["file"] = (way_back / entry["file"]).as_posix()
    if "data" in table:
        table["data"]["files"] = [(way_back / name).as_posix() for name in as_list(table["data"]["files"])]
