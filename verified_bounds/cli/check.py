"""Check a certificate: its proofs again, without any search.

Exit status: 0 if it is valid and proves a finite bound and all that is asked; 1 if not; 2 if it is unreadable, or
there is no verdict within the limits.
"""

import argparse

from verified_bounds.cli import options
from verified_bounds.cli.output import show, show_json
from verified_bounds.cli.progress import audit_progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("certificate", metavar="CERTIFICATE", help="a file that `certify` wrote")
    parser.add_argument("--problem", help="also confirm that it is about this problem")
    options.add_thresholds(parser, "also confirm")
    parser.add_argument("--exact", action="store_true", help="use the independent auditor, which is slower")
    parser.add_argument("--seed", type=int, metavar="N", help="draw any sampled runs afresh, with this seed")
    options.add_checking_time(parser)
    options.add_memory_limit(parser)
    options.add_scheduler(parser)
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    from verified_bounds.api.checking import check
    from verified_bounds.report.summary import checked_text

    problem = None if arguments.problem is None else options.load_problem(arguments.problem)
    asked = options.keywords(arguments, "certificate", "problem")
    with audit_progress() as progress:
        checked = check(arguments.certificate, problem, progress=progress, **asked)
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
        ("Probability", "met: at least", arguments.probability),
        ("Checked", "by the independent", "auditor" if arguments.exact else None),
    ]
    return [(label, f"{words} {value}") for label, words, value in asked if value is not None]
