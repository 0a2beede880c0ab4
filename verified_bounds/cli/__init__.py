"""The `verified-bounds` command.

Each command is a module with `add_arguments(parser)` and `run(arguments) -> exit status`, and its docstring
is its help. It imports what is heavy inside `run`, so that `--help` stays quick.
"""

import argparse
import atexit
import gc
import importlib
import os
import re
import sys
import traceback
from collections.abc import Sequence
from typing import Any, NoReturn

from verified_bounds.cli.output import say
from verified_bounds.errors import InputError

COMMANDS = ("certify", "check", "plan", "compare", "inspect", "simulate", "new", "examples", "migrate")

BAD_INPUT = 2
OWN_FAULT = 70  # never 1, which would say that a certificate is invalid
# As a shell reports a death by SIGINT and by SIGPIPE.
INTERRUPTED = 130
BROKEN_PIPE = 141


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options, allow_abbrev=False)
        # argparse would take -1e3 for an option.
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf|nan)", re.IGNORECASE)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(parser.prog, version("verified-bounds"))
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="verified-bounds",
        description="Prove bounds on a policy's return, find its worst run, and write a certificate.",
        epilog="To begin: verified-bounds certify pendulum",
    )
    parser.add_argument(
        "--version", action=_Version, nargs=0, default=argparse.SUPPRESS, help="show the version and exit"
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = importlib.import_module(f"{__name__}.{name}")
        command = commands.add_parser(
            name, help=str(module.__doc__).split("\n")[0], description=module.__doc__
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(words: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    atexit.register(gc.freeze)  # collecting Numba's objects on the way out would take a tenth of a second
    gc.set_threshold(100_000)  # and so would each full collection while they are made
    try:
        arguments = build_parser().parse_args(words)
        return int(arguments.run(arguments))
    except InputError as error:
        say(f"error: {error}")
        return BAD_INPUT
    except MemoryError:
        say("error: out of memory. Set a lower --memory-limit, or use a shorter horizon or a smaller log")
        return BAD_INPUT
    except KeyboardInterrupt:
        say("interrupted")
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except OSError as error:
        say(f"error: {error}. Check the path, its permissions and the free space")
        return BAD_INPUT
    except Exception:
        say(
            f"{traceback.format_exc()}This is a fault in verified-bounds. Please report it, with your problem file."
        )
        return OWN_FAULT
