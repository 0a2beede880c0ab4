"""List the packaged examples, or copy one to edit."""

import argparse
from pathlib import Path

from verified_bounds.cli.options import add_json
from verified_bounds.cli.output import show, show_json
from verified_bounds.examples import copy_example, example_titles
from verified_bounds.report.terminal import labelled, section


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="the example to copy")
    parser.add_argument(
        "-o", "--output", default=".", metavar="FOLDER", help="where to (default: the current folder)"
    )
    add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.name is None:
        titles = example_titles()
        value: dict[str, object] = {"examples": titles}
        text = section("Examples", labelled(list(titles.items())))
        text += "\n\nRun one with `verified-bounds certify NAME`, or copy it with `verified-bounds examples NAME`."
    else:
        copy = copy_example(arguments.name, Path(arguments.output))
        value, text = {"problem": str(copy)}, f"Copied. Edit it, then run: verified-bounds certify {copy}"
    if arguments.json:
        show_json(value)
    else:
        show(text)
    return 0
