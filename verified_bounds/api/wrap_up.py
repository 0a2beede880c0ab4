"""Turns a search that has ended into a result. What is proved comes from `proof/`; the runs and the advice do not."""

import math
from typing import Any

from verified_bounds.advice.failure import failure_of
from verified_bounds.advice.loose_bounds import about_the_tail, diagnose
from verified_bounds.api.result import Result
from verified_bounds.claims.scope import Runs, Side
from verified_bounds.model.problem import Problem
from verified_bounds.proof.certificate.published import published_by
from verified_bounds.search.budget import Budget
from verified_bounds.search.runs.listing import NO_WINDOW, times_of
from verified_bounds.search.runs.witness import Witness
from verified_bounds.search.scheduler.agenda import Agenda
from verified_bounds.search.scheduler.claim_search import ClaimSearch
from verified_bounds.search.scheduler.start_facts import remarks_on_starts, require_a_start
from verified_bounds.search.solution import Unlisted

BY_GRAVITY = ["gap", "settled", "stalled", "time", "memory", "interrupted"]


def wrap_up(agenda: Agenda, budget: Budget, steps: int, notes: list[str]) -> Result:
    """The runs are shown for at most `steps`."""
    headline, knowledge = agenda.headline, agenda.knowledge
    first = headline[0]
    require_a_start(first)
    certificate = agenda.certificate(is_last=True)
    found = published_by(certificate, first.start_bounds)
    chosen = _witnesses(agenda, found["excursions"])
    runs = {side: _listed(*own, steps) for side, own in chosen.items()}
    unlisted = {side: _unlisted(*own) for side, own in chosen.items()}
    sizes = (abs(x or 0.0) for run in runs.values() for x in [run["return"], *run["rewards"]])
    scale = max(sizes, default=0.0) or 1.0
    added = {side: max(own[0].most_added, 0.0) for side, own in chosen.items()}
    gaps = {
        side: (abs(run["return"] - found[side]) + added[side]) / scale
        for side, run in runs.items()
        if found[side] is not None and added[side] < math.inf
    }
    reasons = [
        _why_stopped(p, found, gaps.get(p.scope.side, math.inf), budget.watch.reason or "stalled")
        for p in headline
    ]
    if agenda.is_share_cut_short:
        reasons[0] = budget.watch.reason or "time"
    return Result(
        **found,
        worst=runs.get("lower"),
        best=runs.get("upper"),
        failure=failure_of(knowledge, runs["lower"], unlisted["lower"]) if "lower" in runs else None,
        gap=gaps.get("lower"),
        upper_gap=gaps.get("upper"),
        stopped=max(reasons, key=BY_GRAVITY.index),
        method=[hints.kind for hints in first.claim.proofs],
        notes=[
            *filter(None, (_advice(p, reason, found) for p, reason in zip(headline, reasons, strict=True))),
            *notes,
            *remarks_on_starts(first, found.get("share"), found.get("boxes")),
            *_remark_on_runs(runs, steps, knowledge.problem),
        ],
        progress=[
            {"seconds": seconds, "bound": first.signed(bound), "run": first.signed(run)}
            for seconds, bound, run in first.history
        ],
        proof=certificate,
        side_bounds={p.scope.side: p.start_bounds for p in headline},
        unlisted=unlisted,
        is_share_sought=agenda.wants_share,
        seconds=budget.elapsed(),
    )


def _witnesses(agenda: Agenda, excursions: int | None) -> dict[Side, tuple[ClaimSearch, Witness]]:
    """Those of the published bounds' scope, but a run that refutes comes first."""
    sides = {claim_search.scope.side for claim_search in agenda.headline}
    chosen = {
        claim_search.scope.side: (claim_search, witness)
        for claim_search in agenda.searches_of(excursions)
        if claim_search.scope.side in sides and (witness := claim_search.witnesses.best())
    }
    if refutation := agenda.refutation():
        chosen[agenda.question.side] = refutation
    return chosen


def _listed(claim_search: ClaimSearch, witness: Witness, steps: int) -> dict[str, Any]:
    run, problem = claim_search.witnesses.describe(witness, steps), claim_search.objective.problem
    if problem.requirement is not None:
        run["rewards"] = [margin if abs(margin) < NO_WINDOW else None for margin in run["rewards"]]
    if problem.period is not None:
        run["times"] = times_of(len(run["rewards"]), problem.period)
    return run


def _unlisted(claim_search: ClaimSearch, witness: Witness) -> Unlisted:
    scope, names = claim_search.scope, [own.name for own in claim_search.objective.system.disturbances]
    noise = dict(zip(names, witness.choices.noise.T, strict=True))
    return Unlisted(scope.excursions if isinstance(scope, Runs) else None, noise)


def _why_stopped(claim_search: ClaimSearch, found: dict[str, Any], gap: float, halted: str) -> str:
    if claim_search.goal is None:
        return "gap" if gap <= claim_search.gap else claim_search.stopped or halted
    if found["verdict"] == "undecided":
        return halted or "stalled"
    return "settled" if found["verdict"] == "proved" or claim_search.stopped else halted


def _advice(claim_search: ClaimSearch, stopped: str, found: dict[str, Any]) -> str | None:
    if claim_search.goal is not None and found["verdict"] == "undecided" and claim_search.refuted():
        return (
            "Some run that the probability asked for must cover misses the threshold, so more time cannot prove it. "
            "That does not refute it either: such runs may be rare."
        )
    if claim_search.goal is not None and found["verdict"] == "proved":
        return None
    is_required = claim_search.objective.problem.requirement is not None
    if is_required and found.get("verdict") == "refuted" and stopped == "settled":
        return None
    if (tails := claim_search.tails) is not None and stopped != "gap" and claim_search.is_held_back():
        return about_the_tail(claim_search, tails.floor)
    advice = diagnose(claim_search, stopped)
    is_elsewhere = (
        advice and claim_search.scope == Runs(claim_search.scope.side) and found["excursions"] is not None
    )
    return f"From sure knowledge alone: {advice}" if is_elsewhere else advice


def _remark_on_runs(runs: dict[Side, Any], steps: int, problem: Problem) -> list[str]:
    if problem.endless and any(len(run["rewards"]) == problem.horizon for run in runs.values()):
        return [f"The bounds are for ever, but runs are searched and listed for {problem.horizon:,} steps."]
    if steps == problem.horizon or all(len(run["rewards"]) < steps for run in runs.values()):
        return []
    return [
        f"Runs are listed for their first {steps:,} steps. Higher limits on time and memory would list more."
    ]
