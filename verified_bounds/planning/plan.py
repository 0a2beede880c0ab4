"""`plan`: searches for a policy, writes it down, and reports what `certify` proves of it.

The search is not trusted. A poor one gives a poor policy, never a false bound.
"""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from verified_bounds.arithmetic.environment import require_safe_arithmetic
from verified_bounds.errors import InputError
from verified_bounds.files import require_writable
from verified_bounds.model.problem import Problem
from verified_bounds.model.problem_file import load
from verified_bounds.model.written import save_problem
from verified_bounds.planning.choices import Choices, choices_of
from verified_bounds.planning.contender import require_limits
from verified_bounds.planning.contest import Contest
from verified_bounds.planning.planned_policy import planned_problem, write_planned
from verified_bounds.planning.rules import Rule
from verified_bounds.proof.watch import Halted
from verified_bounds.search.budget import Budget
from verified_bounds.search.certify import Progress, certify
from verified_bounds.search.result import Result

_SEARCH_SHARE = 0.65  # of the time limit; the rest is for the proof
_GAP, _EXACT_GAP = 0.01, 1e-9


@dataclass(kw_only=True)
class Plan(Result):
    """`certify`'s result for the planned policy. `problem` is the problem with that policy."""

    file: str | None = None
    search_stopped: str  # "optimal", "stalled", "time", "memory" or "interrupted"


def plan(
    problem: Problem,
    output: str | os.PathLike[str] | None = None,
    *,
    optimistic: bool = False,
    feedback: bool = False,
    time_limit: float = 60.0,
    gap: float | None = None,
    source: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Plan:
    """Choose the action sequence, or with `feedback` the table by step and cell, with the best lower bound.

    `optimistic` maximises the upper bound instead. With `output`, the new problem is written there, and the result
    is that file's. It is a copy of `source`, if that names the file that the problem came from.
    At the time limit or Ctrl-C, the best policy so far is taken.
    """
    require_safe_arithmetic()
    require_limits(time_limit, gap or 0.0)
    if not isinstance(problem, Problem):
        raise InputError(
            f"plan takes a problem, not {type(problem).__name__}: read a file with vb.load(path)"
        )
    if output is not None:
        require_writable(output)
        if source is not None and Path(source).resolve() == Path(output).resolve():
            raise InputError(f"{output} is the problem itself. Write the plan to another file")
    choices = choices_of(problem)
    with Budget(_SEARCH_SHARE * time_limit) as budget, np.errstate(all="ignore"):
        contest = Contest(choices, -1 if optimistic else 1, feedback, budget)
        budget.enforce()
        with contextlib.suppress(Halted):
            contest.run(progress)
        planned = _planned(choices, contest.winner(), source, output)
        spent = budget.elapsed()
    left = max(time_limit - spent, time_limit / 10)
    if budget.watch.reason == "interrupted":
        left = min(left, 1 + 3 * contest.proof_seconds)
    if gap is None:
        gap = _EXACT_GAP if all(variable.whole for variable in planned.variables) else _GAP
    continued = None if progress is None else lambda seconds, bounds: progress(spent + seconds, bounds)
    result = certify(planned, gap=gap, time_limit=left, progress=continued)
    result.seconds += spent
    result.notes += [
        f"`{action}` has no [choices], so it keeps its formula in [policy]." for action in choices.kept
    ]
    return Plan(
        **vars(result), file=None if output is None else os.fspath(output), search_stopped=contest.stopped
    )


def _planned(
    choices: Choices, rule: Rule, source: str | os.PathLike[str] | None, output: str | os.PathLike[str] | None
) -> Problem:
    if output is None:
        return planned_problem(choices, rule)
    if source is None:
        save_problem(planned_problem(choices, rule), output)
    else:
        write_planned(choices, rule, Path(source), Path(output))
    return load(output)
