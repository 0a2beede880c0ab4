"""Say which problem's policy provably beats which.

Exit status: 0 if every policy has a finite bound, whatever the ranking; 1 otherwise; 2 for bad input.
"""

import argparse
from dataclasses import replace

from verified_bounds.cli import options
from verified_bounds.cli.output import show, show_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("problems", nargs="+", metavar="PROBLEM", help=f"two or more, each {options.PROBLEM_HELP}")
    add("--gap", type=float, default=1e-4, help="call worst cases this close a tie (default: 0.0001)")
    options.add_time_limit(parser)
    options.add_scheduler(parser)
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    problems = [replace(options.load_problem(given), name=given) for given in arguments.problems]
    from verified_bounds.planning.compare import compare
    from verified_bounds.planning.printouts import comparison_text
    from verified_bounds.search.termination import like_ctrl_c

    with like_ctrl_c(then_end=False):
        comparison = compare(problems, **options.keywords(arguments, "problems"))
    if arguments.json:
        show_json(comparison.to_json())
    else:
        show(comparison_text(comparison))
    return 1 if any(policy.lower is None and policy.upper is None for policy in comparison.policies) else 0
