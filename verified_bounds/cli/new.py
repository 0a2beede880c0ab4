"""Write a commented starter problem, from a log's columns if given one."""

import argparse
import os
from pathlib import Path

from verified_bounds.cli.output import show
from verified_bounds.errors import InputError
from verified_bounds.files import replacing, require_writable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "file", nargs="?", default="problem.toml", metavar="FILE", help="the new file (default: problem.toml)"
    )
    add("--log", metavar="LOG", help="a CSV, Parquet or xlsx log, whose columns become the variables")
    add("--sheet", help="the sheet of a workbook")


def run(arguments: argparse.Namespace) -> int:
    from verified_bounds.writers.starter import PLAIN_STARTER

    path = Path(arguments.file if Path(arguments.file).suffix else f"{arguments.file}.toml")
    if path.suffix != ".toml":
        raise InputError(f"the new file's name must end in .toml. To start from a log, write --log {path}")
    if os.path.lexists(path):
        raise InputError(f"{path} already exists: give another name")
    require_writable(path)
    text = PLAIN_STARTER
    if arguments.log is not None:
        from verified_bounds.writers.starter_from_log import starter_from_log

        text = starter_from_log(Path(arguments.log), path.parent, arguments.sheet)
    with replacing(path) as file:
        file.write(text.encode())
    show(
        f"Wrote {path}. Edit it, then try:\n  verified-bounds simulate {path}\n  verified-bounds certify {path}"
    )
    return 0
