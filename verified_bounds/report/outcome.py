"""What `certify` says of its result: the headline, and the facts under it."""

import math
from dataclasses import replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from verified_bounds.model.figures import counted
from verified_bounds.report import sentences
from verified_bounds.report.failures import failure_text
from verified_bounds.report.runs import run_name
from verified_bounds.report.sentences import Facts, as_printed, odds, scored, up

if TYPE_CHECKING:
    from verified_bounds.search.solution import Solution

_STOPPED = {
    "gap": "the gap is met",
    "settled": "the question is settled",
    "time": "the time limit is reached",
    "memory": "the memory limit is reached",
    "stalled": "nothing improves any more",
    "interrupted": "interrupted",
}
_SIDES = (("lower", "worst", "gap"), ("upper", "best", "upper_gap"))


def as_stated(result: "Solution") -> "Solution":
    """For print only: where the exact number is a short decimal, 0.9 need not read 0.89999999999."""
    knowledge, laws = result.proof.knowledge, result.proof.laws
    chance = knowledge.probability(result.excursions) if laws is None else None
    confidence = knowledge.confidence if laws is None else laws.confidence(knowledge)
    exact = {
        "probability": chance if result.probability else None,
        "probability_reached": chance if result.probability == result.probability_reached != 0 else None,
        "confidence": confidence if result.confidence != 1 else None,
    }
    short: dict[str, Any] = {
        key: float(value) for key, value in exact.items() if value and as_printed(float(value)) == value
    }
    return replace(result, **short)


def headline(result: "Solution") -> str:
    if result.verdict is not None:
        # Under a law, one run refutes nothing.
        run = None if result.proof.laws else result.worst if result.at_least is not None else result.best
        if _leads_with_failure(result) and result.failure:
            return sentences.answer(result, f" In one, {failure_text(result.problem, result.failure)}.")
        return sentences.answer(result, "" if run is None else f" One {scored(result, run['return'], 9)}.")
    if claim := sentences.claim(result):
        return f"Proved{sentences.trusting(result)}: {claim}."
    if result.probability_asked is None:
        return f"No finite bound{' on the mean' * sentences.leads_with_averages(result)} was proved."
    asked = str(result.probability_asked)
    if (laws := result.proof.laws) and len(laws.sides) > 1 and (both := laws.question.probability or 1) < 1:
        asked = f"{odds((1 + Fraction(both)) / 2)}, which each of two sides needs for {asked}"
    return f"No finite bound was proved with probability {asked}.{sentences.reached(result)}"


def _leads_with_failure(result: "Solution") -> bool:
    return result.verdict == "refuted" and result.proof.laws is None and sentences.asks_requirement(result)


def _failure(result: "Solution") -> Facts:
    if result.failure is None or _leads_with_failure(result) or result.verdict == "proved":
        return []
    run = run_name(result, "lower") + " found" + ", however unlikely" * (result.proof.laws is not None)
    return [("Failure", f"in the {run}, {failure_text(result.problem, result.failure)}")]


def result_facts(result: "Solution") -> Facts:
    if result.proof.laws is None:
        facts = [*_sides(result), *sentences.conclusions(result)]
    else:
        facts = [
            *_law_margin(result),
            *sentences.conclusions(result),
            *_extreme_runs(result),
            *_methods(result),
        ]
    stopped = ("Stopped", f"after {result.seconds:.2f} s: {_why_stopped(result)}")
    facts = [*sentences.requirement_facts(result), *facts, *_failure(result)]
    return [*facts, stopped, *sentences.trusted_facts(result), *_certificate(result)]


def _sides(result: "Solution") -> Facts:
    facts, digits, chance = [], sentences.digits_for(result.lower, result.upper), sentences.chance_of(result)
    is_required = result.problem.requirement is not None
    for side, attribute, key in _SIDES:
        if side in result.side_bounds:
            bound, run, gap = getattr(result, side), getattr(result, attribute), getattr(result, key)
            text, word = (
                sentences.bound_text(result, side, bound, digits),
                "least" if side == "lower" else "most",
            )
            if is_required:
                text = f"no {side} bound was proved" if bound is None else f"at {word} {text}"
            if bound is not None and result.verdict not in (None, "proved") and chance < 1:
                text += f", with probability at least {odds(chance)}"
            if run is not None:
                # The search for a requirement stops at the verdict, whatever the gap is.
                apart = (
                    ""
                    if gap is None or (is_required and result.stopped == "settled")
                    else f"; gap {_percent(gap)}"
                )
                is_cut = result.problem.endless and len(run["rewards"]) == result.problem.horizon
                apart = f" in its first {result.problem.horizon:,} steps" * is_cut + apart
                text += (
                    f" (the {run_name(result, side)} found {scored(result, run['return'], digits)}{apart})"
                )
            facts.append(("Margin" if is_required else f"{side.capitalize()} bound", text))
    return facts


def _law_margin(result: "Solution") -> Facts:
    """A verdict's headline leaves out the bound behind it."""
    is_told = result.problem.requirement is None or result.verdict is None or result.lower == 0
    return [] if is_told or not (claim := sentences.claim(result)) else [("Margin", claim)]


def _extreme_runs(result: "Solution") -> Facts:
    """They say how tight the sure bound is, and nothing of a quantile or a mean."""
    found = [
        f"the {run_name(result, side)} found {scored(result, run['return'])}"
        for side, run in (("lower", result.worst), ("upper", result.best))
        if run is not None
    ]
    return [("Extremes", f"{' and '.join(found)}, however unlikely")] if found else []


def _methods(result: "Solution") -> Facts:
    if result.proof.laws is None or not result.proof.laws.claims:
        return []
    replay = result.proof.knowledge.chances.replay
    samples = "sampled runs" if replay is None else counted(replay.count, f"replayed {replay.unit}")
    kinds = (claim.hints.kind for claim in result.proof.laws.claims)
    names = dict.fromkeys(samples if kind == "samples" else "backups over cells" for kind in kinds)
    return [("Method", f"{' and '.join(names)}, for all but the sure bound")]


def _why_stopped(result: "Solution") -> str:
    """No run shows how tight a bound about a law is, so its gap is only a guess."""
    if result.proof.laws is None or not result.proof.laws.claims:
        return _STOPPED[result.stopped]
    return "little seems left to gain" if result.stopped == "gap" else _STOPPED[result.stopped]


def _percent(gap: float) -> str:
    if not math.isfinite(gap):
        return "unbounded"
    return "under 0.001%" if 0 < gap < 1e-5 else f"{up(100 * gap, 3)}%"


def _certificate(result: "Solution") -> Facts:
    if result.certificate is None:
        return [("Certificate", "not written: the earlier one is kept")] if result.is_outdone else []
    return [("Certificate", ". ".join(filter(None, [result.certificate, sentences.privacy(result)])))]
