"""`plan`: searches for a policy, writes it down, and reports what `certify` proves of it.

The search is not trusted. A poor one gives a poor policy, never a false bound.
"""

import contextlib
import os
import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from verified_bounds.api.certify import Progress, certify
from verified_bounds.api.result import Result
from verified_bounds.api.stating import load
from verified_bounds.arithmetic.environment import require_safe_arithmetic
from verified_bounds.claims.question import Number
from verified_bounds.errors import InputError
from verified_bounds.files import require_writable
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.problem import Problem
from verified_bounds.model.rules.validation import require_problem
from verified_bounds.planning.aim import Aim, has_chance, ranking_question
from verified_bounds.planning.earlier_plan import is_outdone
from verified_bounds.planning.holdout import split_log
from verified_bounds.planning.planners import law_rounds, worst_case_rounds
from verified_bounds.planning.policies.choices import Choices, choices_of
from verified_bounds.planning.policies.planned_policy import planned_problem, write_planned
from verified_bounds.planning.policies.rules import Rule
from verified_bounds.planning.searches.candidate import Verdict
from verified_bounds.proof.watch import Halted
from verified_bounds.search.budget import Budget, patiently, require_limits
from verified_bounds.writers.problem_files import save_problem

_SEARCH_SHARE = 0.65  # of the time limit; the rest is for the proof
_LAW_RESERVE = 0.15  # of it, that goes to the proof as well under laws
_GAP, _EXACT_GAP = 0.01, 1e-9


@dataclass(kw_only=True)
class Plan(Result):
    """`certify`'s result for the planned policy. `problem` is the problem with that policy."""

    file: str | None = None
    search_stopped: str  # "optimal", "stalled", "time", "memory" or "interrupted"
    maximised: str  # the key of the bound that the policy was chosen for


def plan(
    problem: Problem,
    output: str | os.PathLike[str] | None = None,
    *,
    optimistic: bool = False,
    feedback: bool = False,
    probability: Number | None = None,
    mean: bool = False,
    cvar: Number | None = None,
    time_limit: float = 60.0,
    gap: float | None = None,
    source: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Plan:
    """Choose the action sequence, or with `feedback` the table by step and cell, with the best lower bound.

    With `mean`, `cvar` or `probability`, as in `certify`, that is the bound on the mean, the CVaR or a quantile.
    `optimistic` maximises the upper bound instead. With `output`, the new problem is written there, and the result
    is that file's. It is a copy of `source`, if that names the file that the problem came from.
    At the time limit or Ctrl-C, the best policy so far is taken. An earlier plan at `output` stays, and `file` is
    None, if the certificate beside it has a bound that this run lacks, or was cut too short to match.
    """
    require_safe_arithmetic()
    require_limits(time_limit, gap=gap or 0.0)
    require_problem(problem, "plan")
    if problem.endless:
        raise InputError(
            'a plan says what to do at each step, so it needs a number of steps for horizon = "forever"'
        )
    if output is not None:
        require_writable(output)
        if source is not None and Path(source).resolve() == Path(output).resolve():
            raise InputError(f"{output} is the problem itself. Write the plan to another file")
    question, choices = ranking_question(probability, mean, cvar), choices_of(problem)

    def prove(rule: Rule, until: float) -> Result:
        planned, began = _planned(choices, rule, source, draft), budget.elapsed()
        if output is not None:
            planned = replace(planned, name=Path(output).stem)
        continued = None if progress is None else lambda seconds, bounds: progress(began + seconds, bounds)
        seconds = max(until - began, min(time_limit / 10, 1.0))
        proved.append(rule)
        with patiently():
            return certify(
                planned, gap=_default_gap(problem, aim) if gap is None else gap, time_limit=seconds,
                side=aim.side if aim.goal else None, probability=probability, mean=mean, cvar=cvar, progress=continued,
            )  # fmt: skip

    proved: list[Rule] = []  # the last is the result's
    with _draft_of(output) as draft, Budget(_SEARCH_SHARE * time_limit) as budget, np.errstate(all="ignore"):
        knowledge = Knowledge(choices.numbered_by(problem.graph.constant(0)))
        aim = Aim.of(knowledge, question, "upper" if optimistic else "lower")
        split = split_log(knowledge, aim.goal)
        seen, choices = (replace(choices, problem=own) for own in (split.to_choose, split.to_prove))
        if aim.goal and has_chance(knowledge):
            rounds, reserve = law_rounds(seen, aim, aim.goal, feedback, budget), _LAW_RESERVE * time_limit
        else:
            rounds, reserve = worst_case_rounds(seen, aim, feedback, budget), 0.0
        budget.enforce(reserve)
        with contextlib.suppress(Halted):
            rounds.run(progress)
        stopped = rounds.stopped
        result = _final(rounds.jury.verdict(time_limit), aim, prove, budget, time_limit)
        result.seconds = budget.elapsed()
        if output is not None and draft != output:
            result.is_outdone = is_outdone(result, stopped, aim, choices, feedback, Path(output))
            if not result.is_outdone:
                written = _planned(choices, proved[-1], source, output)
                result.proof = replace(result.proof, knowledge=Knowledge(written))
                result.inputs = (
                    [] if written.log is None else [dict(vars(entry)) for entry in written.log.inputs]
                )
    result.notes += filter(None, [split.note])
    for action in choices.kept:
        result.notes.append(f"`{action}` has no [choices], so it keeps its formula in [policy].")
    file = None if output is None or result.is_outdone else os.fspath(output)
    return Plan(**vars(result), file=file, search_stopped=stopped, maximised=aim.key)


def _default_gap(problem: Problem, aim: Aim) -> float:
    is_counted = all(variable.whole for variable in problem.variables)
    return _EXACT_GAP if is_counted and (aim.goal is None or aim.goal.is_whole_mean) else _GAP


@contextlib.contextmanager
def _draft_of(output: str | os.PathLike[str] | None) -> Iterator[str | os.PathLike[str] | None]:
    """Where plans go while they are proved: beside an earlier one, since its paths are relative."""
    if output is None or not Path(output).exists():
        yield output
        return
    draft = Path(output).with_name(f"draft-{secrets.token_hex(6)}.toml")
    try:
        yield draft
    finally:
        for path in draft.parent.glob(f"{draft.stem}.*"):
            path.unlink()


def _final(
    verdict: Verdict, aim: Aim, prove: Callable[[Rule, float], Result], budget: Budget, deadline: float
) -> Result:
    """A policy with better runs than the best so far may lack only a longer proof. It gets the first chance."""
    needed, hurried = verdict.seconds, verdict.is_hurried
    if verdict.hopeful is not None and not hurried and deadline - budget.elapsed() > 2 * needed:
        with contextlib.suppress(InputError):
            result = prove(verdict.hopeful, deadline - needed)
            if (bound := aim.bound_in(result)) is not None and bound >= verdict.to_beat:
                return result
            hurried = result.stopped == "interrupted"
    result = prove(verdict.winner, min(deadline, budget.elapsed() + needed) if hurried else deadline)
    if hurried and result.stopped == "time":
        result.stopped = "interrupted"
    return result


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
