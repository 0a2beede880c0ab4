"""Write a certificate of an earlier release in today's format, which the auditor reads."""

import argparse
from pathlib import Path

from verified_bounds.cli import options
from verified_bounds.cli.output import show
from verified_bounds.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("certificate", metavar="CERTIFICATE", help="a file that `certify` wrote")
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="a new file")
    options.add_checking_time(parser)
    options.add_memory_limit(parser)


def run(arguments: argparse.Namespace) -> int:
    from verified_bounds.api.checking import migrate

    if Path(arguments.output).exists():
        raise InputError(f"{arguments.output} already exists: choose another name with -o")
    amendments = migrate(
        arguments.certificate, arguments.output, arguments.time_limit, arguments.memory_limit
    )
    show(
        "\n".join(
            [*amendments, f"Wrote {arguments.output}. `verified-bounds check` says whether it is valid."]
        )
    )
    return 0
