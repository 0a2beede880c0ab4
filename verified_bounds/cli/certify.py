"""Prove bounds on a problem's return, and write a certificate.

Exit status: 0 for a finite bound, or a proved threshold or requirement; 1 otherwise; 2 for bad input.
"""

import argparse
from typing import TYPE_CHECKING

from verified_bounds.cli import options
from verified_bounds.cli.destinations import require_own_outputs
from verified_bounds.cli.output import say, show, show_json
from verified_bounds.cli.progress import search_progress

if TYPE_CHECKING:
    from verified_bounds.api.result import Result

_READING_SECONDS = 10.0  # allowed under any time limit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    options.add_problem(parser)
    add("-o", "--output", metavar="FILE", help="the certificate (default: NAME.vbc in the current folder)")
    add(
        "--gap",
        type=float,
        help="stop this close to the worst run found (default: 0.01, 1%%; a requirement is only settled)",
    )
    add(
        "--share",
        action="store_true",
        help="go on to prove a refuted requirement for as many starts as possible",
    )
    options.add_time_limit(parser)
    options.add_memory_limit(parser)
    add("--side", choices=["lower", "upper", "both"], help="which bounds to prove (default: both)")
    options.add_thresholds(parser, "prove or refute")
    options.add_averages(parser, "bound")
    add(
        "--method",
        default="auto",
        help="auto (the default), cells, tubes, quadratic, terms, states, grid, single-ball or fonteneau",
    )
    add("--cells", type=int, metavar="N", help="cells per step, for --method grid")
    add("--excursions", type=int, default=0, metavar="M", help="let M steps leave the likely sets")
    add("--report", metavar="FILE.html", help="also write a page with the claim and its pictures")
    add("--resume", metavar="CERTIFICATE", help="carry on refining from a saved certificate of this problem")
    options.add_scheduler(parser)
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    options.problem_path(arguments.problem)  # a wrong name is refused before the slow imports
    from verified_bounds.search.budget import Budget

    # Reading has a clock of its own, so that a large log takes nothing from the search.
    with Budget(arguments.time_limit, arguments.memory_limit) as budget, budget.setting_up(_READING_SECONDS):
        problem = options.load_problem(arguments.problem)
    from verified_bounds.api.certify import certify
    from verified_bounds.report.sentences import privacy
    from verified_bounds.report.summary import result_text
    from verified_bounds.search.termination import like_ctrl_c

    output = f"{problem.name}.vbc" if arguments.output is None else arguments.output
    outputs = [output] if arguments.report is None else [output, arguments.report]
    require_own_outputs(outputs, problem)
    passed_on = options.keywords(arguments, "problem", "output", "report")
    with like_ctrl_c(then_end=False), search_progress(arguments.time_limit) as progress:
        result = certify(problem, output=output, progress=progress, **passed_on)
    report = arguments.report
    if report is not None:
        from verified_bounds.report.page import write_report

        report = report if write_report(result, report) else None
    if arguments.json:
        show_json(result.to_json())
        if result.is_outdone:
            say(f"Did not write {output}: the earlier certificate is kept.")
        elif notice := privacy(result):
            say(f"Wrote {output}. {notice}.")
    else:
        show(result_text(result, report))
    return 0 if _succeeded(result, arguments.mean) else 1


def _succeeded(result: "Result", is_mean_asked: bool) -> bool:
    """The default question has the mean only beside its bounds, and can do without it."""
    if result.verdict is not None:
        return result.verdict == "proved"
    if (laws := result.proof.laws) is not None:
        question, found = laws.question, vars(result)
        asked = [("", question.probability), ("expected_", is_mean_asked), ("cvar_", question.cvar)]
        return all(
            any(found.get(key + side) is not None for side in laws.sides) for key, own in asked if own
        ) and (result.has_a_bound)
    # A bound that `--resume` kept, on a side that was not asked for, is no success.
    return any(getattr(result, side) is not None for side in result.side_bounds)
