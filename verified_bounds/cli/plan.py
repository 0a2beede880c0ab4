"""Choose the policy with the best proved bound, and write it as a problem file.

It picks from [choices], or from the log's actions under `discrete_actions`. The certificate goes beside the new
file. Exit status: 0 if the bound that was maximised is finite; 1 otherwise; 2 for bad input.
"""

import argparse
from pathlib import Path

from verified_bounds.cli import options
from verified_bounds.cli.destinations import require_own_outputs
from verified_bounds.cli.output import say, show, show_json
from verified_bounds.cli.progress import search_progress
from verified_bounds.files import require_writable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    options.add_problem(parser)
    add("-o", "--output", required=True, metavar="NEW.toml", help="the problem file to write")
    add("--feedback", action="store_true", help="a table by step and state, instead of a fixed sequence")
    add("--optimistic", action="store_true", help="maximise the upper bound instead of the lower")
    add("--probability", metavar="P", help="maximise the bound that a run meets with this probability")
    options.add_averages(parser, "maximise the bound on")
    add(
        "--gap",
        type=float,
        help="as for certify (default: 0.01, or 1e-9 if all is counted)",
    )
    options.add_time_limit(parser)
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    problem, source = options.load_problem(arguments.problem), options.problem_path(arguments.problem)
    from verified_bounds.planning.plan import plan
    from verified_bounds.planning.printouts import plan_text
    from verified_bounds.report.sentences import privacy
    from verified_bounds.search.termination import like_ctrl_c

    require_writable(arguments.output)
    certificate = str(Path(arguments.output).with_suffix(".vbc"))
    require_own_outputs([arguments.output, certificate], problem)
    passed_on = options.keywords(arguments, "problem", "output")
    with like_ctrl_c(then_end=False):
        with search_progress(arguments.time_limit) as progress:
            result = plan(problem, arguments.output, source=source, progress=progress, **passed_on)
        if result.file is not None:
            result.save_quietly(certificate)
    if arguments.json:
        show_json(result.to_json())
        if result.certificate and (notice := privacy(result)):
            say(f"Wrote {certificate}. {notice}.")
    else:
        show(plan_text(result))
    return 1 if getattr(result, result.maximised) is None else 0
