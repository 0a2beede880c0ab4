"""Whether a plan that is already at the output is to stay."""

from dataclasses import replace
from pathlib import Path

from verified_bounds.api.result import Result
from verified_bounds.api.saving import certificate_at, claims_at, seems_valid
from verified_bounds.api.stating import load
from verified_bounds.claims.scope import Runs
from verified_bounds.errors import InputError
from verified_bounds.model.problem import STEP, Problem
from verified_bounds.model.stored.difference import first_difference
from verified_bounds.planning.aim import Aim
from verified_bounds.planning.policies.choices import Choices
from verified_bounds.proof.certificate.claim import shown
from verified_bounds.proof.certificate.contents import Certificate
from verified_bounds.proof.certificate.published import numbers_of


def is_outdone(
    result: Result, stopped: str, aim: Aim, choices: Choices, feedback: bool, output: Path
) -> bool:
    """`stopped` is the search's."""
    path, bound = output.with_suffix(".vbc"), aim.bound_in(result)
    if bound is None:
        return not claims_at(path).is_empty
    if not (result.is_cut_short or stopped in ("time", "memory", "interrupted")):
        return False
    try:
        earlier = load(output)
    except InputError:
        return False
    if not _is_a_plan_for(result.problem, earlier, choices, feedback):
        return False
    if (saved := certificate_at(path, earlier)) is None or (rival := _bound_of(saved, aim, result)) is None:
        return False
    if any(own.laws is not None and own.laws.is_sampled for own in (saved, result.proof)):
        # To keep the greater of two sampled bounds would overstate its confidence.
        is_better = "interrupted" in (stopped, result.stopped)
    else:
        is_better = rival > bound
    return is_better and seems_valid(saved, result.seconds)


def _bound_of(saved: Certificate, aim: Aim, result: Result) -> float | None:
    """What the earlier certificate claims of the same question."""
    if saved.laws is None and result.proof.laws is None:
        scope = Runs(aim.side, result.excursions)
        return next((shown(c.bound) for c in saved.claims if c.scope == scope and c.bound is not None), None)
    if saved.laws is None or result.proof.laws is None:
        return None
    is_same = (saved.laws.question, saved.laws.sides) == (result.proof.laws.question, result.proof.laws.sides)
    return aim.bound_in(numbers_of(saved, None)) if is_same else None


def _is_a_plan_for(problem: Problem, earlier: Problem, choices: Choices, feedback: bool) -> bool:
    """Whether the two differ only in what this search was free to choose."""
    ours, theirs = (
        replace(p, policy={action: node for action, node in p.policy.items() if action not in choices.values})
        for p in (problem, earlier)
    )
    chosen = [node for action, node in earlier.policy.items() if action in choices.values]
    return first_difference(ours, theirs) is None and (feedback or earlier.graph.reads(*chosen) <= {STEP})
