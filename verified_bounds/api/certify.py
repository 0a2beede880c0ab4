"""`certify`: checks what is asked, runs the search within its limits, and saves what it proves."""

import contextlib
import math
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from verified_bounds.advice.coverage import notes_on
from verified_bounds.api.opening import read_certificate
from verified_bounds.api.result import Result
from verified_bounds.api.saving import Checkpoints
from verified_bounds.api.wrap_up import wrap_up
from verified_bounds.arithmetic.environment import require_safe_arithmetic
from verified_bounds.claims.law_question import law_question, requirement_question
from verified_bounds.claims.question import Number, Question, question_of
from verified_bounds.claims.scope import Side
from verified_bounds.cluster.connection import Scheduler, connected
from verified_bounds.errors import InputError
from verified_bounds.files import require_writable
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.problem import Problem
from verified_bounds.model.rules.validation import require_problem
from verified_bounds.model.stored.difference import first_difference
from verified_bounds.proof.certificate.contents import Certificate
from verified_bounds.search.budget import Budget, require_limits
from verified_bounds.search.runs.visits import require_premises_along_runs
from verified_bounds.search.scheduler.agenda import Agenda
from verified_bounds.search.scheduler.methods import strategies_for
from verified_bounds.search.termination import like_ctrl_c

if TYPE_CHECKING:
    from verified_bounds.api.certify_laws import LawJob

Progress = Callable[[float, dict[str, float]], None]  # seconds, and the bounds so far by side

_GAP = 0.01
_SHOWING_SECONDS = 1.2e-6  # to replay and write out one variable of a run at one step
_SHOWING_BYTES = 200  # likewise
_LEAST_ROOM = 1e7


def certify(
    problem: Problem,
    *,
    gap: float | None = None,
    share: bool = False,
    time_limit: float = 60.0,
    memory_limit: float | None = None,
    side: str | None = None,
    at_least: Number | None = None,
    at_most: Number | None = None,
    probability: Number | None = None,
    mean: bool = False,
    cvar: Number | None = None,
    method: str = "auto",
    cells: int | None = None,
    excursions: int = 0,
    resume: str | os.PathLike[str] | None = None,
    output: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    client: Scheduler = None,
) -> Result:
    """Prove bounds on the problem's return, and find its worst and best runs.

    It refines until the relative `gap` (0.01 by default) is met, `at_least` or `at_most` is settled, or nothing improves. A threshold
    speaks of every run. With `probability`, it and the bounds speak of a run with at least that probability.
    `mean` bounds the mean return, and `cvar` the mean of that share of worst runs. A problem with a law and none of
    these three gets a probability of 0.95, with the mean beside it.
    A requirement is settled, as `at_least=0` is, and then the search stops. With `share` it goes on to prove a refuted
    one for as many starts as it can, and with a `gap` to tighten the margin.
    At `time_limit` seconds, `memory_limit` GB or Ctrl-C it returns the best bounds so far. With `resume`, it carries on
    from a saved certificate of the same problem. With `output`, it saves the certificate there: at the end, about
    every minute, and before SIGTERM or SIGHUP ends the process. With `client`, a Dask client or a scheduler's
    address, large batches of tubes go to that cluster.
    """
    require_safe_arithmetic()
    is_gap_asked, gap = gap is not None, _GAP if gap is None else gap
    _require_sensible(problem, gap, time_limit, memory_limit, excursions)
    question = question_of(at_least, at_most, probability, mean, cvar)
    if is_required := problem.requirement is not None:
        question = requirement_question(problem, question, side)
    if problem.endless and (mean or cvar is not None):
        raise InputError('horizon = "forever" speaks of every run: leave out --mean and --cvar')
    if excursions and question.probability is not None:
        raise InputError("--probability picks the excursions itself: leave out --excursions")
    if excursions and (mean or cvar is not None):
        raise InputError(
            "--mean and --cvar speak of all runs, however many excursions: leave out --excursions"
        )
    sides, strategies = _sides(side, question), strategies_for(method, cells)
    if output is not None:
        require_writable(output)
    with contextlib.nullcontext() if output is None else like_ctrl_c(then_end=True):
        with (
            connected(client) as cluster,
            Budget(time_limit, memory_limit) as budget,
            np.errstate(all="ignore"),
        ):
            # A saved certificate is proved again whatever the limits, so that the result is never worse.
            with budget.setting_up() if resume is None else contextlib.nullcontext():
                saved = Certificate(Knowledge(problem), ()) if resume is None else _saved(resume, problem)
                require_premises_along_runs(saved.knowledge)
                _ = saved.knowledge.assumptions  # worked out here, within the limits
                agenda: Agenda | LawJob
                if (of_laws := law_question(saved.knowledge, question, excursions, len(sides))) is None:
                    notes = notes_on(saved.knowledge.evidence, problem)
                    agenda = Agenda(
                        saved, question, sides, excursions, strategies, gap, budget, cluster,
                        wants_share=share or not is_required, tightens=is_required and is_gap_asked,
                    )  # fmt: skip
                else:
                    from verified_bounds.api import certify_laws  # Arb is slow to load

                    notes, is_mean_aside = [], of_laws.mean and not question.mean
                    agenda = certify_laws.LawJob(
                        saved, of_laws, sides, is_mean_aside, method, gap, budget, cluster
                    )
            values = len(sides) * (3 + len(problem.variables))  # that a step of the runs takes to show
            steps = min(problem.horizon, max(time_limit / 4, 0.5) / (_SHOWING_SECONDS * values))
            showing = _SHOWING_SECONDS * values * steps + len(sides) * agenda.set_up_seconds
            with budget.enforced(reserve=showing + agenda.share_seconds):
                _search(agenda, budget, progress, Checkpoints(output, memory_limit))
            steps = min(steps, max(budget.room(), _LEAST_ROOM) / (_SHOWING_BYTES * values))
            if isinstance(agenda, Agenda):
                result = wrap_up(agenda, budget, math.ceil(steps), notes)
            else:
                result = agenda.result(math.ceil(steps), notes)
            result.trusted = [] if cluster is None else cluster.members()
        if output is not None:
            result.save_quietly(output, memory_limit)
    return result


def _search(
    agenda: "Agenda | LawJob", budget: Budget, progress: Progress | None, checkpoints: Checkpoints
) -> None:
    while agenda.advance():
        checkpoints.save_if_due(agenda.certificate)
        if progress is not None:
            progress(budget.elapsed(), agenda.bounds_so_far())


def _saved(path: str | os.PathLike[str], problem: Problem) -> Certificate:
    saved = read_certificate(path, files=problem.files)
    if key := first_difference(saved.knowledge.problem, problem):
        raise InputError(f"{path} is about another problem ({key} differs): certify without --resume")
    return saved


def _require_sensible(
    problem: Problem, gap: float, time_limit: float, memory_limit: float | None, excursions: int
) -> None:
    require_problem(problem, "certify")
    if missing := [action for action in problem.actions if action not in problem.policy]:
        raise InputError(
            f"[policy] has no formula for {missing[0]}: add one, or let `verified-bounds plan` choose"
        )
    require_limits(time_limit, memory_limit, gap)
    if not isinstance(excursions, int) or excursions < 0:
        raise InputError(f"--excursions must be a whole number of steps, 0 or more, not {excursions}")


def _sides(side: str | None, question: Question) -> list[Side]:
    wanted = question.threshold is not None
    both: list[Side] = ["upper", "lower"] if question.side == "upper" else ["lower", "upper"]
    if side not in (None, "both", *both):
        raise InputError(f"unknown side {side!r}: choose lower, upper or both")
    if wanted and side == both[1]:
        raise InputError(f"that threshold needs the {both[0]} bound: leave out --side {side}")
    if question.cvar is not None and "upper" in (side, question.side):
        raise InputError(
            "--cvar is the mean of the lowest returns, and bounds it from below: negate the reward of a cost"
        )
    is_cvar_alone = question.cvar is not None and not question.mean and question.probability is None
    if side == "both" or (side is None and not wanted and not is_cvar_alone):
        return both
    return [both[side == both[1]]]
