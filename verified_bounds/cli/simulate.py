"""Show sample runs, to check a model before certifying it.

What has a law is drawn from it, and every range uniformly.
Exit status: 0, or 1 if no run could be completed.
"""

import argparse

from verified_bounds.cli import options
from verified_bounds.cli.output import show, show_json_pieces


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_problem(parser)
    parser.add_argument("--runs", type=int, default=5, metavar="N", help="how many (default: 5)")
    parser.add_argument("--seed", type=int, default=0, help="for other random runs (default: 0)")
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    problem = options.load_problem(arguments.problem)
    from verified_bounds.advice.sampling import simulate
    from verified_bounds.report.summary import simulation_text

    simulation = simulate(problem, arguments.runs, arguments.seed)
    if arguments.json:
        show_json_pieces(simulation.json_pieces())
    else:
        show(simulation_text(simulation))
    return 0 if simulation.runs else 1
