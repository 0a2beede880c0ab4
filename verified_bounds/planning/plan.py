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
from verified_bounds.api.saving import certificate_at, claims_at, seems_valid
from verified_bounds.api.stating import load
from verified_bounds.arithmetic.environment import require_safe_arithmetic
from verified_bounds.claims.scope import Runs
from verified_bounds.errors import InputError
from verified_bounds.files import require_writable
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.problem import STEP, Problem
from verified_bounds.model.rules.validation import require_problem
from verified_bounds.model.stored.difference import first_difference
from verified_bounds.planning.policies.choices import Choices, choices_of
from verified_bounds.planning.policies.planned_policy import planned_problem, write_planned
from verified_bounds.planning.policies.rules import Rule
from verified_bounds.planning.searches.rounds import Rounds
from verified_bounds.proof.certificate.claim import shown
from verified_bounds.proof.watch import Halted
from verified_bounds.search.budget import Budget, patiently, require_limits
from verified_bounds.writers.problem_files import save_problem

_SEARCH_SHARE = 0.65  # of the time limit; the rest is for the proof
_PROOF_MARGIN = 3  # a full proof has both sides, and so takes longer than a trial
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
    At the time limit or Ctrl-C, the best policy so far is taken. An earlier plan at `output` stays, and `file` is
    None, if the certificate beside it has a bound that this run lacks, or was cut too short to match.
    """
    require_safe_arithmetic()
    require_limits(time_limit, gap=gap or 0.0)
    require_problem(problem, "plan")
    if output is not None:
        require_writable(output)
        if source is not None and Path(source).resolve() == Path(output).resolve():
            raise InputError(f"{output} is the problem itself. Write the plan to another file")
    choices = choices_of(problem)
    if gap is None:
        gap = _EXACT_GAP if all(variable.whole for variable in problem.variables) else _GAP

    def prove(rule: Rule, until: float) -> Result:
        planned, began = _planned(choices, rule, source, draft), budget.elapsed()
        if output is not None:
            planned = replace(planned, name=Path(output).stem)
        continued = None if progress is None else lambda seconds, bounds: progress(began + seconds, bounds)
        seconds = max(until - began, min(time_limit / 10, 1.0))
        proved.append(rule)
        with patiently():
            return certify(planned, gap=gap, time_limit=seconds, progress=continued)

    proved: list[Rule] = []  # the last is the result's
    with _draft_of(output) as draft, Budget(_SEARCH_SHARE * time_limit) as budget, np.errstate(all="ignore"):
        rounds = Rounds(choices, -1 if optimistic else 1, feedback, budget)
        budget.enforce()
        with contextlib.suppress(Halted):
            rounds.run(progress)
        stopped = rounds.stopped
        result = _final(rounds, prove, budget, time_limit)
        result.seconds = budget.elapsed()
        if output is not None and draft != output:
            is_cut_short = result.is_cut_short or stopped in ("time", "memory", "interrupted")
            result.is_outdone = _is_outdone(result, choices, optimistic, feedback, is_cut_short, Path(output))
            if not result.is_outdone:
                written = _planned(choices, proved[-1], source, output)
                result.proof = replace(result.proof, knowledge=Knowledge(written))
                result.inputs = (
                    [] if written.log is None else [dict(vars(entry)) for entry in written.log.inputs]
                )
    for action in choices.kept:
        result.notes.append(f"`{action}` has no [choices], so it keeps its formula in [policy].")
    file = None if output is None or result.is_outdone else os.fspath(output)
    return Plan(**vars(result), file=file, search_stopped=stopped)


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


def _is_outdone(
    result: Result, choices: Choices, optimistic: bool, feedback: bool, is_cut_short: bool, output: Path
) -> bool:
    certificate = output.with_suffix(".vbc")
    scope = Runs("upper" if optimistic else "lower", result.excursions)
    bound = result.upper if optimistic else result.lower
    claimed = [claim for claim in claims_at(certificate).claims if claim.bound is not None]
    if bound is None:
        return bool(claimed)
    rivals = [c.bound for c in claimed if c.scope == scope and c.bound is not None]
    if not (is_cut_short and any(shown(rival) > bound for rival in rivals)):
        return False
    try:
        earlier = load(output)
    except InputError:
        return False
    if not _is_a_plan_for(result.problem, earlier, choices, feedback):
        return False
    saved = certificate_at(certificate, earlier)
    return saved is not None and seems_valid(saved, result.seconds)


def _is_a_plan_for(problem: Problem, earlier: Problem, choices: Choices, feedback: bool) -> bool:
    """Whether the two differ only in what this search was free to choose."""
    ours, theirs = (
        replace(p, policy={action: node for action, node in p.policy.items() if action not in choices.values})
        for p in (problem, earlier)
    )
    chosen = [node for action, node in earlier.policy.items() if action in choices.values]
    return first_difference(ours, theirs) is None and (feedback or earlier.graph.reads(*chosen) <= {STEP})


def _final(rounds: Rounds, prove: Callable[[Rule, float], Result], budget: Budget, deadline: float) -> Result:
    """A policy with better runs than the best so far may lack only a longer proof. It gets the first chance."""
    needed = _PROOF_MARGIN * (rounds.proof_seconds + 0.2)
    hurried, hopeful = budget.watch.reason == "interrupted", rounds.hopeful()
    if hopeful is not None and not hurried and deadline - budget.elapsed() > 2 * needed:
        with contextlib.suppress(InputError):
            result = prove(hopeful, deadline - needed)
            if rounds.is_beaten_by(result):
                return result
            hurried = result.stopped == "interrupted"
    result = prove(rounds.winner(), min(deadline, budget.elapsed() + needed) if hurried else deadline)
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
