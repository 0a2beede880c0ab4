"""What `plan` and `compare` print."""

from verified_bounds.planning.compare import Comparison, PairVerdict
from verified_bounds.planning.plan import Plan
from verified_bounds.planning.rivals import Standing
from verified_bounds.report.sentences import between, down, number
from verified_bounds.report.summary import result_text
from verified_bounds.report.terminal import bullets, joined, labelled, section, wrapped

_SEARCH_STOPPED = {
    "optimal": "it covered every state, choice and disturbance",
    "stalled": "more work found nothing better",
    "time": "its share of the time was up; a longer --time-limit may find a better policy",
    "memory": "memory ran short",
    "interrupted": "it was interrupted",
}
_STOPPED = {
    "settled": "tighter bounds would not change the ranking, to within --gap",
    "stalled": "the bounds no longer improve",
    "time": "the time was up; a longer --time-limit may prove more",
    "memory": "memory ran short",
    "interrupted": "interrupted",
}


def plan_text(plan: Plan) -> str:
    written = (
        f"Wrote the policy to {plan.file}. The search ended because {_SEARCH_STOPPED[plan.search_stopped]}."
    )
    kept = "The policy above was not written: the earlier plan and its certificate are kept."
    return joined(result_text(plan), wrapped(kept if plan.file is None else written))


def comparison_text(comparison: Comparison) -> str:
    policies, measure = comparison.policies, _measure(comparison)
    title = "Returns" if measure is None else f"The {measure}"
    trusted = [("Trusted", ", ".join(comparison.trusted))] if comparison.trusted else []
    shared = [text for text in policies[0].assumptions if all(text in p.assumptions for p in policies)]
    own = [f"{p.name}: {text}" for p in policies for text in p.assumptions if text not in shared]
    return joined(
        section("Assumptions", bullets([*shared, *own])),
        section(title, labelled([(policy.name, _standing(policy, measure)) for policy in policies])),
        section("Pairs", bullets(_verdict(pair, measure) for pair in comparison.pairs)),
        section("Notes", bullets(comparison.notes)),
        section(
            _headline(comparison),
            labelled(
                [("Stopped", f"after {comparison.seconds:.2f} s: {_STOPPED[comparison.stopped]}"), *trusted]
            ),
        ),
    )


def _measure(comparison: Comparison) -> str | None:
    if comparison.share is None:
        return None
    return {
        "mean": "mean return",
        "cvar": f"mean of the worst {number(100 * comparison.share)}% of runs",
        "quantile": f"return that a run meets with probability {1 - comparison.share:.12g}",
    }[comparison.measure]


def _confidently(confidence: float | None) -> str:
    return "" if confidence in (None, 1) else f", at confidence {down(confidence or 0.0, 10)}"


def _odds(probability: float | None, confidence: float | None) -> str:
    chance = f", with probability at least {down(probability or 0.0)}" if probability != 1 else ""
    return chance + (f", at confidence {down(confidence or 0.0)} in the data" if confidence != 1 else "")


def _standing(policy: Standing, measure: str | None) -> str:
    if measure is not None:
        return between(policy.lower, policy.upper)
    found = [number(value) for value in (policy.worst, policy.best) if value is not None]
    runs = f" (runs found: {' to '.join(dict.fromkeys(found))})" if found else ""
    return between(policy.lower, policy.upper) + _odds(policy.probability, policy.confidence) + runs


def _verdict(pair: PairVerdict, measure: str | None) -> str:
    first, second = pair.first, pair.second
    if measure is not None and pair.relation == "beats":
        return f"{first} beats {second}: the {measure} is greater."
    if measure is not None and pair.settled:
        return f"{first} and {second}: neither is proved better, since their bounds overlap."
    if pair.relation == "beats":
        if pair.sure:
            return f"{first} beats {second}: each of its runs returns more than any of the other's."
        return f"{first} beats {second}: a run of it returns more{_odds(pair.probability, pair.confidence)}."
    if pair.relation == "better_worst_case":
        among = "" if pair.sure else ", among runs that stay in the likely sets"
        return f"{first} has a better worst case than {second}{among}. That it always returns more is not proved."
    if pair.settled:
        return f"{first} and {second}: neither is proved better, and their worst cases cannot be told apart."
    return f"{first} and {second}: undecided."


def _headline(comparison: Comparison) -> str:
    leading = [pair for pair in comparison.pairs if pair.first == comparison.policies[0].name]
    terms = "" if all(pair.sure for pair in leading) else ", on the terms above"
    terms = terms if comparison.measure == "runs" else _confidently(comparison.confidence)
    terms += f", if {comparison.trusted[0]} and its workers are sound" if comparison.trusted else ""
    if comparison.best is not None:
        return f"Proved: {comparison.best} beats each other policy{terms}."
    if comparison.best_worst_case is not None:
        return f"Proved: {comparison.best_worst_case} has the best worst case{terms}."
    first, second = comparison.policies[:2]
    if comparison.measure != "runs" and first.lower not in (None, second.lower):
        return f"No policy is proved to be the best. {first.name} has the best lower bound{terms}."
    return "No policy is proved to be the best."
