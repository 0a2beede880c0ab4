"""Arguments that several commands share."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from verified_bounds.errors import InputError
from verified_bounds.examples import example_path, example_titles

if TYPE_CHECKING:
    from verified_bounds.model.problem import Problem

PROBLEM_HELP = "a problem file, or the name of a packaged example"


def add_problem(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("problem", metavar="PROBLEM", help=PROBLEM_HELP)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object and nothing else")


def add_time_limit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--time-limit", type=float, default=60.0, metavar="SECONDS", help="stop after this long (default: 60)"
    )


def add_checking_time(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--time-limit",
        type=float,
        metavar="SECONDS",
        help="give up after this long (default: 100, and 1 for each kB; with --exact 300, and 10 for each kB)",
    )


def add_memory_limit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--memory-limit", type=float, metavar="GB", help="stop at this size (default: 4 more than at first)"
    )


def add_scheduler(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scheduler",
        dest="client",
        metavar="ADDRESS",
        help="share the work with this Dask cluster, and trust it",
    )


def add_thresholds(parser: argparse.ArgumentParser, verb: str) -> None:
    """They stay text, because a decimal on the command line is that exact decimal."""
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--at-least", metavar="R", help=f"{verb} that every run returns R or more")
    either.add_argument("--at-most", metavar="R", help=f"{verb} that every run returns R or less")
    parser.add_argument(
        "--probability",
        metavar="P",
        help="speak of a run with at least this probability, and not of every run",
    )


def add_averages(parser: argparse.ArgumentParser, verb: str) -> None:
    parser.add_argument("--mean", action="store_true", help=f"{verb} the mean return")
    parser.add_argument(
        "--cvar", metavar="A", help=f"{verb} the mean of the worst share A of runs, such as 0.05"
    )


def keywords(arguments: argparse.Namespace, *own: str) -> dict[str, Any]:
    """The options that a command hands on by name to its function: all but its `own`."""
    return {name: value for name, value in vars(arguments).items() if name not in ("run", "json", *own)}


def problem_path(given: str) -> Path:
    """A file of that name comes before an example."""
    path = Path(given)
    if os.path.isfile(path) or path.suffix or path.name != given:
        return path
    if given not in example_titles():
        raise InputError(
            f"{given} is neither a problem file nor an example: check the path, or see `verified-bounds examples`"
        )
    return example_path(given)


def load_problem(given: str) -> "Problem":
    path = problem_path(given)
    from verified_bounds.api.stating import load

    return load(path)
