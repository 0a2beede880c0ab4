"""Say what a problem's laws are and what its log supports, before any solving.

Exit status: 0, or 1 if the log contradicts the problem.
"""

import argparse

from verified_bounds.cli import options
from verified_bounds.cli.output import show, show_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_problem(parser)
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    problem = options.load_problem(arguments.problem)
    from verified_bounds.advice.inspecting import inspect
    from verified_bounds.report.summary import inspection_text

    inspection = inspect(problem)
    if arguments.json:
        show_json(inspection.to_json())
    else:
        show(inspection_text(inspection))
    return 1 if inspection.contradictions else 0
