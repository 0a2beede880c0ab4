"""Turns a search that has ended into a result. What is proved comes from `proof/`; the runs and the advice do not."""

import math
from typing import Any

from verified_bounds.model.problem import Problem
from verified_bounds.proof.claims import Side
from verified_bounds.proof.findings import findings_of
from verified_bounds.search.agenda import Agenda
from verified_bounds.search.budget import Budget
from verified_bounds.search.diagnosis import diagnose
from verified_bounds.search.pursuit import Pursuit
from verified_bounds.search.result import Result
from verified_bounds.search.starts import remarks_on_starts, require_a_start

_BY_GRAVITY = ["gap", "settled", "stalled", "time", "memory", "interrupted"]


def wrap_up(agenda: Agenda, budget: Budget, steps: int) -> Result:
    """The runs are shown for at most `steps`."""
    headline, knowledge = agenda.headline, agenda.knowledge
    first = headline[0]
    require_a_start(first)
    certificate = agenda.certificate(is_last=True)
    found = findings_of(certificate, first.landscape)
    runs = _runs(agenda, found["excursions"], steps)
    scale = (
        max((abs(x) for run in runs.values() for x in [run["return"], *run["rewards"]]), default=0.0) or 1.0
    )
    gaps = {
        side: abs(run["return"] - found[side]) / scale
        for side, run in runs.items()
        if found[side] is not None
    }
    reasons = [
        _why_stopped(p, found, gaps.get(p.scope.side, math.inf), budget.watch.reason) for p in headline
    ]
    return Result(
        **found,
        worst=runs.get("lower"),
        best=runs.get("upper"),
        gap=gaps.get("lower"),
        upper_gap=gaps.get("upper"),
        stopped=max(reasons, key=_BY_GRAVITY.index),
        method=[hints.kind for hints in first.claim.proofs],
        notes=[
            *filter(None, (_advice(p, reason, found) for p, reason in zip(headline, reasons, strict=True))),
            *knowledge.notes,
            *remarks_on_starts(first, found.get("share"), found.get("boxes")),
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


def _runs(agenda: Agenda, excursions: int | None, steps: int) -> dict[Side, Any]:
    """Those of the published bounds' scope, but a run that refutes comes first."""
    sides = {pursuit.scope.side for pursuit in agenda.headline}
    chosen = {
        pursuit.scope.side: (pursuit, witness)
        for pursuit in agenda.pursuits_of(excursions)
        if pursuit.scope.side in sides and (witness := pursuit.witnesses.best())
    }
    if refutation := agenda.refutation():
        chosen[agenda.question.side] = refutation
    return {side: pursuit.witnesses.describe(witness, steps) for side, (pursuit, witness) in chosen.items()}


def _why_stopped(pursuit: Pursuit, found: dict[str, Any], gap: float, halted: str) -> str:
    if pursuit.goal is None:
        return "gap" if gap <= pursuit.gap else pursuit.stopped or halted
    if found["verdict"] == "undecided":
        return halted or "stalled"
    return "settled" if found["verdict"] == "proved" or pursuit.stopped else halted


def _advice(pursuit: Pursuit, stopped: str, found: dict[str, Any]) -> str | None:
    if pursuit.goal is not None and found["verdict"] == "undecided" and pursuit.refuted():
        return (
            "Some run that the probability asked for must cover misses the threshold, so more time cannot prove it. "
            "That does not refute it either: such runs may be rare."
        )
    if pursuit.goal is not None and found["verdict"] == "proved":
        return None
    advice = diagnose(pursuit, stopped)
    is_elsewhere = advice and pursuit.scope.excursions is None and found["excursions"] is not None
    return f"From sure knowledge alone: {advice}" if is_elsewhere else advice


def _remark_on_runs(runs: dict[Side, Any], steps: int, problem: Problem) -> list[str]:
    if steps == problem.horizon or all(len(run["rewards"]) < steps for run in runs.values()):
        return []
    return [
        f"Runs are listed for their first {steps:,} steps. Higher limits on time and memory would list more."
    ]
