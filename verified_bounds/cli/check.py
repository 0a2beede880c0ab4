"""Check a certificate: its proofs again, without any search.

Exit status: 0 if it is valid, 1 if it is invalid, 2 if it is unreadable.
"""

import argparse

from verified_bounds.cli import options
from verified_bounds.cli.output import show, show_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("certificate", metavar="CERTIFICATE", help="a file that `certify` wrote")
    parser.add_argument("--problem", help="also confirm that it is about this problem")
    options.add_thresholds(parser, "also confirm")
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    from verified_bounds.proof.check import check
    from verified_bounds.report.summary import checked_text

    problem = None if arguments.problem is None else options.load_problem(arguments.problem)
    checked = check(arguments.certificate, problem, at_least=arguments.at_least, at_most=arguments.at_most)
    if arguments.json:
        show_json(checked.to_json())
    else:
        show(checked_text(checked, _confirmed(arguments)))
    return 0 if checked.valid else 1


def _confirmed(arguments: argparse.Namespace) -> list[tuple[str, str]]:
    asked = [
        ("Problem", "the same as", arguments.problem),
        ("Threshold", "met: at least", arguments.at_least),
        ("Threshold", "met: at most", arguments.at_most),
    ]
    return [(label, f"{words} {value}") for label, words, value in asked if value is not None]
