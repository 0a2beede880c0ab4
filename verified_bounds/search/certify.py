"""`certify`: decides which claims to pursue, shares the time among them, and reports."""

import itertools
import math
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from verified_bounds.arithmetic.environment import require_safe_arithmetic
from verified_bounds.errors import InputError
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.difference import first_difference
from verified_bounds.model.problem import Problem
from verified_bounds.proof.certificate import Certificate
from verified_bounds.proof.check import Number, threshold_of
from verified_bounds.proof.claims import Scope, Side
from verified_bounds.proof.cluster import Scheduler, connected
from verified_bounds.proof.cluster_tubes import tube_spreader
from verified_bounds.proof.findings import findings_of
from verified_bounds.search.budget import Budget
from verified_bounds.search.diagnosis import diagnose
from verified_bounds.search.methods import strategies_for
from verified_bounds.search.pursuit import Pursuit
from verified_bounds.search.result import Result
from verified_bounds.search.starts import proved_boxes, remarks_on_starts, require_a_start
from verified_bounds.search.visits import require_premises_along_runs

Progress = Callable[[float, dict[str, float]], None]  # seconds, and the bounds so far by side

_ASIDE_SECONDS = 0.4  # what a bound that nobody asked for may take, beyond half the headline's time
_CURVE_POINTS = 24
_SHOWING_SECONDS = 7e-7  # to replay and write out one variable of a run at one step
_SHOWING_BYTES = 200  # likewise
_LEAST_ROOM = 1e7


@dataclass(eq=False)
class _Job:
    pursuit: Pursuit
    aside: bool = False


def certify(
    problem: Problem,
    *,
    gap: float = 0.01,
    time_limit: float = 60.0,
    memory_limit: float | None = None,
    side: str | None = None,
    at_least: Number | None = None,
    at_most: Number | None = None,
    method: str = "auto",
    cells: int | None = None,
    excursions: int = 0,
    resume: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    client: Scheduler = None,
) -> Result:
    """Prove bounds on the problem's return, and find its worst and best runs.

    It refines until the relative `gap` is met, `at_least` or `at_most` is settled, or nothing improves. At
    `time_limit` seconds, `memory_limit` GB or Ctrl-C it returns the best bounds so far. With `resume`, it carries on
    from a saved certificate of the same problem. With `client`, a Dask client or a scheduler's address, large batches
    of tubes go to that cluster.
    """
    require_safe_arithmetic()
    _require_sensible(problem, gap, time_limit, memory_limit, excursions)
    wanted = threshold_of(at_least, at_most)
    sides, strategies = _sides(side, wanted), strategies_for(method, cells)
    with connected(client) as cluster, Budget(time_limit, memory_limit) as budget, np.errstate(all="ignore"):
        saved = Certificate(Knowledge(problem), ()) if resume is None else _saved(resume, problem)
        knowledge = saved.knowledge
        require_premises_along_runs(knowledge)
        jobs, spread = list[_Job](), tube_spreader(cluster, knowledge.problem)
        scopes, proofs = (
            dict(_scopes(knowledge, sides, excursions)),
            {c.scope: c.proofs for c in saved.claims},
        )
        for scope in scopes | proofs:
            if jobs and scope not in proofs and budget.elapsed() > budget.limit:
                continue  # with long formulas, even setting up takes seconds
            aside = scopes.get(scope, True)
            if objective := scope.objective(knowledge, budget.watch):
                spread(scope, objective)
                threshold = wanted[1] if wanted and not jobs else None
                chosen = strategies_for("auto", None) if aside else strategies
                jobs.append(
                    _Job(Pursuit(scope, objective, chosen, budget, max(gap, 0.01 * aside), threshold), aside)
                )
        for one, other in itertools.permutations((job.pursuit for job in jobs), 2):
            if replace(one.scope, side=other.scope.side) == other.scope:
                one.other_side = other
        # Before any limit applies, so that the result is never worse than the saved one.
        for job in jobs:
            job.pursuit.resume(proofs.get(job.pursuit.scope, ()))
            if job.pursuit.scope not in scopes:
                job.pursuit.stopped = "stalled"  # kept, but not refined
        values = len(sides) * (3 + len(problem.variables))  # that a step of the runs takes to show
        steps = min(problem.horizon, max(time_limit / 4, 0.5) / (_SHOWING_SECONDS * values))
        with budget.enforced(reserve=_SHOWING_SECONDS * values * steps):
            _share_time(jobs, budget, progress)
        steps = min(steps, max(budget.room(), _LEAST_ROOM) / (_SHOWING_BYTES * values))
        return _wrap_up(knowledge, jobs, budget, math.ceil(steps))


def _saved(path: str | os.PathLike[str], problem: Problem) -> Certificate:
    saved = Certificate.read(path)
    if key := first_difference(saved.knowledge.problem, problem):
        raise InputError(f"{path} is about another problem ({key} differs): certify without --resume")
    return saved


def _require_sensible(
    problem: Problem, gap: float, time_limit: float, memory_limit: float | None, excursions: int
) -> None:
    if not isinstance(problem, Problem):
        raise InputError(
            f"certify takes a problem, not {type(problem).__name__}: read a file with vb.load(path)"
        )
    if missing := [action for action in problem.actions if action not in problem.policy]:
        raise InputError(
            f"[policy] has no formula for {missing[0]}: add one, or let `verified-bounds plan` choose"
        )
    if not 0 <= gap < math.inf:
        raise InputError(f"--gap must be 0 or more, not {gap}: 0.01 stands for 1%")
    for option, value in (("--time-limit", time_limit), ("--memory-limit", memory_limit)):
        if value is not None and not value > 0:
            raise InputError(f"{option} must be more than 0, not {value}")
    if not isinstance(excursions, int) or excursions < 0:
        raise InputError(f"--excursions must be a whole number of steps, 0 or more, not {excursions}")


def _sides(side: str | None, wanted: tuple[Side, Fraction] | None) -> list[Side]:
    both: list[Side] = ["upper", "lower"] if wanted and wanted[0] == "upper" else ["lower", "upper"]
    if side not in (None, "both", *both):
        raise InputError(f"unknown side {side!r}: choose lower, upper or both")
    if wanted and side == both[1]:
        raise InputError(f"that threshold needs the {both[0]} bound: leave out --side {side}")
    if side == "both" or (side is None and not wanted):
        return both
    return [both[side == both[1]]]


def _scopes(knowledge: Knowledge, sides: list[Side], excursions: int) -> list[tuple[Scope, bool]]:
    """The claims to pursue, the headline first, each with whether it is only an aside."""
    if knowledge.is_sure:
        return [(Scope(side), False) for side in sides]
    most = min(excursions, knowledge.problem.horizon) if knowledge.alpha < 1 else 0
    fewer = (
        range(most)
        if most <= _CURVE_POINTS
        else np.unique(np.geomspace(1, most, _CURVE_POINTS).astype(int) - 1).tolist()
    )
    return [
        *((Scope(side, budget), False) for budget in [most, *fewer] for side in sides),
        *((Scope(side), True) for side in sides),
        *([(Scope("lower", mean=True), True)] if "lower" in sides else []),
    ]


def _share_time(jobs: list[_Job], budget: Budget, progress: Progress | None) -> None:
    headline = _headline(jobs)
    while True:
        allowance = _ASIDE_SECONDS + headline[0].seconds / 2
        waiting = [
            j for j in jobs if j.pursuit.stopped is None and (not j.aside or j.pursuit.seconds < allowance)
        ]
        if not waiting:
            return
        job = min(waiting, key=lambda job: job.pursuit.seconds * (1 if job.pursuit in headline else 3))
        try:
            job.pursuit.advance()
        except InputError:
            # Runs that only the wider, sure knowledge allows may meet an undefined formula: then it gives no bound.
            if not job.aside:
                raise
            job.pursuit.stopped = "stalled"
        if progress is not None:
            progress(budget.elapsed(), {p.scope.side: p.objective.sign * p.landscape.bound for p in headline})


def _headline(jobs: list[_Job]) -> list[Pursuit]:
    excursions = jobs[0].pursuit.scope.excursions
    return [job.pursuit for job in jobs if not job.aside and job.pursuit.scope.excursions == excursions]


def _wrap_up(knowledge: Knowledge, jobs: list[_Job], budget: Budget, steps: int) -> Result:
    """The runs are shown for at most `steps`."""
    headline = _headline(jobs)
    first = headline[0]
    require_a_start(first)
    claims = tuple(
        job.pursuit.claim for job in jobs if job.pursuit is first or job.pursuit.claim.bound is not None
    )
    certificate = Certificate(knowledge, claims)
    found = findings_of(certificate)
    runs = {
        p.scope.side: p.witnesses.describe(witness, steps)
        for p in headline
        if (witness := p.witnesses.best())
    }
    scale = (
        max((abs(x) for run in runs.values() for x in [run["return"], *run["rewards"]]), default=0.0) or 1.0
    )
    gaps = {
        side: abs(run["return"] - found[side]) / scale
        for side, run in runs.items()
        if found[side] is not None
    }
    met = [p.goal is None and gaps.get(p.scope.side, math.inf) <= p.gap for p in headline]
    reasons = [
        "gap" if done else p.stopped or budget.watch.reason for p, done in zip(headline, met, strict=True)
    ]
    return Result(
        **found,
        worst=runs.get("lower"),
        best=runs.get("upper"),
        gap=gaps.get("lower"),
        upper_gap=gaps.get("upper"),
        stopped=max(reasons, key=["gap", "settled", "stalled", "time", "memory", "interrupted"].index),
        **({} if first.goal is None else _verdict(first, first.goal)),
        method=[hints.kind for hints in first.claim.proofs],
        notes=[
            *filter(None, map(diagnose, headline, reasons)),
            *knowledge.notes,
            *remarks_on_starts(first),
            *_remark_on_runs(runs, steps, knowledge.problem),
        ],
        progress=[
            {"seconds": seconds, "bound": first.objective.sign * bound, "run": first.objective.sign * run}
            for seconds, bound, run in first.history
        ],
        proof=certificate,
        landscapes={p.scope.side: p.landscape for p in headline},
        seconds=budget.elapsed(),
    )


def _remark_on_runs(runs: dict[Side, Any], steps: int, problem: Problem) -> list[str]:
    if steps == problem.horizon or all(len(run["rewards"]) < steps for run in runs.values()):
        return []
    return [
        f"Runs are listed for their first {steps:,} steps. Higher limits on time and memory would list more."
    ]


def _verdict(pursuit: Pursuit, goal: float) -> dict[str, Any]:
    verdict = "proved" if pursuit.landscape.bound >= goal else "refuted" if pursuit.refuted() else "undecided"
    return {"verdict": verdict, "boxes": proved_boxes(pursuit.objective, pursuit.landscape, goal)}
