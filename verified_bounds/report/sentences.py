"""What was proved, in sentences and tables that the terminal, the report and a notebook share."""

import math
from dataclasses import replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from verified_bounds.model.figures import counted, rounded_down, rounded_up
from verified_bounds.proof.certificate.claim import shown
from verified_bounds.proof.certificate.published import Published

if TYPE_CHECKING:
    from verified_bounds.search.solution import Solution

Facts = list[tuple[str, str]]
Rows = list[list[str]]

_DIGITS, _SHORT_DIGITS, _ALL_DIGITS = 6, 15, 17
_STOPPED = {
    "gap": "the gap is met",
    "settled": "the question is settled",
    "time": "the time limit is reached",
    "memory": "the memory limit is reached",
    "stalled": "nothing improves any more",
    "interrupted": "interrupted",
}
_SIDES = (("lower", "worst", "gap"), ("upper", "best", "upper_gap"))


def down(value: float, digits: int = _DIGITS) -> str:
    """Published numbers are safe as Python prints them, so that decimal is the one to shorten."""
    return rounded_down(Fraction(repr(value)), digits)


def up(value: float, digits: int = _DIGITS) -> str:
    return rounded_up(Fraction(repr(value)), digits)


def number(value: float, digits: int = _DIGITS) -> str:
    """For what is not a bound."""
    return f"{value + 0.0:.{digits}g}"


def named(values: dict[str, float]) -> str:
    return ", ".join(f"{name} = {number(value)}" for name, value in values.items())


def _digits(lower: float | None, upper: float | None) -> int:
    """Enough to tell close bounds apart."""
    if lower is None or upper is None:
        return _DIGITS
    closeness = max(abs(lower), abs(upper)) / (upper - lower) if upper > lower else 1e14
    return min(_ALL_DIGITS, max(_DIGITS, 3 + math.ceil(math.log10(max(closeness, 1)))))


def between(lower: float | None, upper: float | None) -> str:
    if lower is None:
        return "unbounded" if upper is None else f"at most {up(upper)}"
    if upper is None:
        return f"at least {down(lower)}"
    digits = _digits(lower, upper)
    return f"between {down(lower, digits)} and {up(upper, digits)}"


def is_sure(found: Published) -> bool:
    return _chance(found) == _confidence(found) == 1


def _chance(found: Published) -> float:
    """The probability of the bounds, which `probability` is not if it is that of a threshold which none meets."""
    if found.probability:
        return found.probability
    return next((p["probability"] for p in found.curve if p["excursions"] == found.excursions), 1.0)


def _confidence(found: Published) -> float:
    return 1.0 if found.excursions is None else found.confidence or 0.0


def _runs_return(what: str, probability: float, confidence: float) -> str:
    runs = "every run" if probability == 1 else "a run"
    chance = "" if probability == 1 else f", with probability at least {_odds(probability)}"
    return f"{runs} returns {what}{chance}{_trust(confidence)}"


def _trust(confidence: float) -> str:
    return "" if confidence == 1 else f", at confidence {down(confidence)} in the data"


def _odds(probability: float) -> str:
    """With enough digits to tell how far it is from 1."""
    return down(probability, _DIGITS if probability < 0.9999 else 11)


def _asked(found: Published) -> str:
    """The question, as a clause. It is rounded to say more, so that a denial of it stays true."""
    what, probability = _threshold(found, stronger=True), found.question.probability
    if probability is None:
        return f"every run returns {what}"
    return f"a run returns {what} with probability at least {rounded_up(probability, _SHORT_DIGITS)}"


def _reached(found: Published) -> str:
    """What is proved in place of what was asked, as a further sentence."""
    if not found.probability_reached:
        return " The probability reached is 0." if found.curve or found.probability_asked else ""
    what = _threshold(found) or "a bounded amount"
    return f" Proved only: {_runs_return(what, found.probability_reached, found.confidence or 0.0)}."


def trusting(found: Published) -> str:
    """The condition on a verdict that rests on other machines."""
    return f", if {found.trusted[0]} and its workers are sound" if found.trusted else ""


def trusted_facts(found: Published) -> Facts:
    if not found.trusted:
        return []
    return [("Trusted", f"{', '.join(found.trusted)}. `check` without --scheduler trusts no other machine")]


def _threshold(found: Published, stronger: bool = False) -> str | None:
    threshold, is_lower = found.question.threshold, found.question.side == "lower"
    if threshold is None:
        return None
    rounded = rounded_up if is_lower == stronger else rounded_down
    return f"at {'least' if is_lower else 'most'} {rounded(threshold, _ALL_DIGITS)}"


def claim(found: Published) -> str | None:
    """The bounds as a clause, if there are any."""
    if found.lower is None and found.upper is None:
        return None
    return _runs_return(between(found.lower, found.upper), _chance(found), _confidence(found))


def conclusions(found: Published) -> Facts:
    """What is proved besides the headline's bounds."""
    facts = []
    if found.share is not None and found.verdict != "proved":
        percent = rounded_down(100 * Fraction(repr(found.share)), _DIGITS)
        chance, trust = _chance(found), _confidence(found)
        if (asked := found.question.probability) is not None:
            chance, trust = _short(asked) or shown(asked), found.confidence or 0.0
        facts.append(
            (
                "Share",
                f"from {percent}% of the allowed starts, {_runs_return(str(_threshold(found)), chance, trust)}",
            )
        )
    if not is_sure(found):
        sure = between(found.sure_lower, found.sure_upper)
        proved = "none was proved" if sure == "unbounded" else f"every run returns {sure}"
        facts.append(("Sure bound", f"{proved}, from sure knowledge alone"))
    if found.expected_lower is not None:
        # A sure headline names no confidence, but the mean still rests on it.
        unnamed = _trust(found.confidence or 0.0) if found.excursions is None else ""
        facts.append(("Mean return", f"at least {down(found.expected_lower)}{unnamed}"))
    return facts


def curve_rows(found: Published) -> Rows:
    """The bounds by the number of excursions, under headings. The published point alone is no curve."""
    if all(point["excursions"] == found.excursions for point in found.curve):
        return []
    ends = [
        end for end in (("lower", down), ("upper", up)) if any(p[end[0]] is not None for p in found.curve)
    ]
    return [["excursions", *(f"{side} bound" for side, _ in ends), "probability"]] + [
        [
            str(point["excursions"]),
            *("none" if point[side] is None else rounded(point[side]) for side, rounded in ends),
            down(point["probability"]),
        ]
        for point in found.curve
    ]


def input_lines(found: Published) -> list[str]:
    return [
        f"{entry['file']}: {counted(entry['used'], 'row')} used, {entry['excluded']:,} excluded; "
        f"SHA-256 {entry['sha256']}"
        for entry in found.inputs
    ]


def as_stated(result: "Solution") -> "Solution":
    """For print only: where the exact number is a short decimal, 0.9 need not read 0.89999999999."""
    knowledge = result.proof.knowledge
    chance = knowledge.probability(result.excursions)
    exact = {
        "probability": chance if result.probability else None,
        "probability_reached": chance if result.probability == result.probability_reached != 0 else None,
        "confidence": knowledge.confidence if result.confidence != 1 else None,
    }
    short: dict[str, Any] = {key: _short(value) for key, value in exact.items() if value and _short(value)}
    return replace(result, **short)


def _short(chance: Fraction) -> float | None:
    """The double that prints as exactly this, if there is one."""
    return float(chance) if Fraction(repr(float(chance))) == chance else None


def covered_runs(found: Published) -> str:
    """Those that the published bounds and the proved ranges speak of, which a threshold's may outnumber."""
    if found.excursions is None:
        return "every run"
    if found.excursions == 0:
        return "every run that stays in the likely sets"
    return f"every run with at most {counted(found.excursions, 'excursion')}"


def headline(result: "Solution") -> str:
    if result.verdict is None:
        if claim(result):
            return f"Proved{trusting(result)}: {claim(result)}."
        if result.probability_asked is None:
            return "No finite bound was proved."
        return f"No finite bound was proved with probability {result.probability_asked}.{_reached(result)}"
    run = result.worst if result.at_least is not None else result.best
    return answer(result, "" if run is None else f" One returns {number(run['return'], 9)}.")


def answer(found: Published, example: str = "") -> str:
    """The verdict on a threshold. `example` tells of the run that refutes it."""
    if found.verdict == "proved":
        return f"Proved{trusting(found)}: {_runs_return(str(_threshold(found)), _chance(found), _confidence(found))}."
    if found.verdict == "undecided":
        return f"Undecided: that {_asked(found)} is neither proved nor refuted.{_reached(found)}"
    if found.probability_asked is None:
        return f"Refuted: not {_asked(found)}.{example}{_reached(found)}"
    return f"Refuted: it is false that {_asked(found)}.{example}{_reached(found)}"


def result_facts(result: "Solution") -> Facts:
    facts, digits = [], _digits(result.lower, result.upper)
    for (side, attribute, key), rounded in zip(_SIDES, (down, up), strict=True):
        if side in result.side_bounds:
            bound, run, gap = getattr(result, side), getattr(result, attribute), getattr(result, key)
            text = "none" if bound is None else rounded(bound, digits)
            if bound is not None and result.verdict not in (None, "proved") and _chance(result) < 1:
                text += f", with probability at least {_odds(_chance(result))}"
            if run is not None:
                apart = "" if gap is None else f"; gap {_percent(gap)}"
                text += (
                    f" (the {_run_name(result, side)} found returns {number(run['return'], digits)}{apart})"
                )
            facts.append((f"{side.capitalize()} bound", text))
    stopped = ("Stopped", f"after {result.seconds:.2f} s: {_STOPPED[result.stopped]}")
    return [*facts, *conclusions(result), stopped, *trusted_facts(result), *_certificate(result)]


def _percent(gap: float) -> str:
    if not math.isfinite(gap):
        return "unbounded"
    return "under 0.001%" if 0 < gap < 1e-5 else f"{up(100 * gap, 3)}%"


def _certificate(result: "Solution") -> Facts:
    if result.certificate is None:
        return [("Certificate", "not written: the earlier one is kept")] if result.is_outdone else []
    return [("Certificate", ". ".join(filter(None, [result.certificate, privacy(result)])))]


def privacy(found: Published) -> str | None:
    rows = sum(entry["used"] for entry in found.inputs)
    return f"It holds {counted(rows, 'row')} of the log: share it only where the log may go" if rows else None


def shown_run(result: "Solution") -> tuple[str, dict[str, Any] | None]:
    """The run on the headline's side, and its name."""
    side = result.proof.claims[0].scope.side
    return _run_name(result, side), result.worst if side == "lower" else result.best


def _run_name(result: "Solution", side: str) -> str:
    """Where the return is a peak, or is to be kept low, the greatest is hardly the best."""
    if result.problem.combine == "max" or result.at_most is not None:
        return "lowest run" if side == "lower" else "highest run"
    return "worst run" if side == "lower" else "best run"


def run_caption(name: str, run: dict[str, Any]) -> str:
    parameters = f", with {named(run['parameters'])}" if run["parameters"] else ""
    standing = "replayed rigorously" if run["confirmed"] else "not confirmed by a rigorous replay"
    return f"The {name} found{parameters} ({standing})"


def run_rows(run: dict[str, Any], most: int) -> Rows:
    """Headings, then the steps. The middle of a long run is left out."""
    groups = ("states", "actions", "disturbances")
    count = len(run["rewards"])
    names = [name for group in groups for step in run[group][:1] for name in step]

    def row(step: int) -> list[str]:
        values = [value for group in groups for value in run[group][step].values()]
        return [str(step), *(number(value, 5) for value in [*values, run["rewards"][step]])]

    headings = ["step", *names, "reward"]
    if count <= most:
        return [headings, *map(row, range(count))]
    tail = (most - 1) // 3
    first, last = range(most - 1 - tail), range(count - tail, count)
    return [headings, *map(row, first), ["..."] + [""] * (len(names) + 1), *map(row, last)]
