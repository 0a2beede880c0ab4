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
    add("--probability", metavar="P", help="rank by the bound that a run meets with this probability")
    options.add_averages(parser, "rank by")
    add("--gap", type=float, help="refine no bound beyond this gap (default: 0.0001, or 0.002 under laws)")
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
