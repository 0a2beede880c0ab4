"""What the published numbers say, in sentences and tables that the terminal, the report and a notebook share."""

import math
from fractions import Fraction

from verified_bounds.model.figures import counted, rounded_down, rounded_up
from verified_bounds.proof.certificate.published import Published
from verified_bounds.report.subject import requirement_text, subject_of
from verified_bounds.search.runs.listing import NO_WINDOW, is_tie

Facts = list[tuple[str, str]]
Rows = list[list[str]]

_DIGITS, _SHORT_DIGITS, _ALL_DIGITS = 6, 15, 17
_NEARLY_SURE = Fraction(1, 10**6)  # past this, nobody can count the nines
_SAMPLING_CONFIDENCE = 1 - 1e-9  # sampling alone never costs more
_LISTED_CHANCES = (0.5, 0.75, 0.9, 0.95, 0.99, 0.999)
_JUST_BELOW = "0 but for ties"
BY_A_TIE = "only by a tie in a strict comparison"


def as_printed(value: Fraction | float) -> Fraction:
    """Published numbers are safe as Python prints them, so that decimal is the one to shorten."""
    return Fraction(str(value))


def down(value: float, digits: int = _DIGITS) -> str:
    return rounded_down(as_printed(value), digits)


def up(value: float, digits: int = _DIGITS) -> str:
    return rounded_up(as_printed(value), digits)


def number(value: float, digits: int = _DIGITS) -> str:
    """For what is not a bound."""
    return f"{value + 0.0:.{digits}g}"


def margin(value: float | None, digits: int = _DIGITS) -> str:
    """Of one run. It is empty until a window opens."""
    if value is None or abs(value) >= NO_WINDOW:
        return "" if value is None else "infinity" if value > 0 else "-infinity"
    return "a tie" if is_tie(value) else number(value, digits)


def scored(found: Published, value: float, digits: int = _DIGITS) -> str:
    """What one run does."""
    if not subject_of(found).is_required:
        return f"returns {number(value, digits)}"
    return f"fails {BY_A_TIE}" if is_tie(value) else f"has margin {margin(value, digits)}"


def bound_text(found: Published, side: str, bound: float | None, digits: int = _DIGITS) -> str:
    if bound is None:
        return "none"
    if subject_of(found).is_required and is_tie(bound):
        return _JUST_BELOW
    if subject_of(found).is_required and abs(bound) >= NO_WINDOW:
        return margin(bound)
    return (down if side == "lower" else up)(bound, digits)


def digits_for(lower: float | None, upper: float | None) -> int:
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
    digits = digits_for(lower, upper)
    return f"between {down(lower, digits)} and {up(upper, digits)}"


def _ranged(found: Published, lower: float | None, upper: float | None) -> str:
    """`between`, for what may be a margin."""
    if not subject_of(found).is_required or not any(
        is_tie(end) or abs(end) >= NO_WINDOW for end in (lower or 0.0, upper or 0.0)
    ):
        return between(lower, upper)
    ends = (("least", "lower", lower), ("most", "upper", upper))
    return " and ".join(
        f"at {word} {bound_text(found, side, end)}" for word, side, end in ends if end is not None
    )


def _returns(found: Published, amount: str) -> str:
    """What a run does, given a bound in words."""
    subject = subject_of(found)
    if subject.is_required:
        return f"has a margin {'of ' * (not amount.startswith('between'))}{amount}{' for ever' * subject.is_endless}"
    return f"returns {amount}{' when followed for ever' * subject.is_endless}"


def asks_requirement(found: Published) -> bool:
    return (found.question.side, found.question.threshold) == ("lower", 0) and subject_of(found).is_required


def _meets(found: Published, stronger: bool = False) -> str:
    """What the question wants a run to do."""
    if asks_requirement(found):
        return f"meets the requirement{' for ever' * subject_of(found).is_endless}"
    return _returns(found, _threshold(found, stronger) or "a bounded amount")


def requirement_facts(found: Published) -> Facts:
    return [] if (text := requirement_text(found)) is None else [("Requirement", text)]


def odds(chance: Fraction | float, is_denied: bool = False) -> str:
    """With enough digits to tell how far it is from 1. It is rounded down, unless a sentence denies it."""
    exact = as_printed(chance)
    if 0 < 1 - exact < _NEARLY_SURE:
        miss = rounded_down(1 - exact, _SHORT_DIGITS) if is_denied else rounded_up(1 - exact, 3)
        return f"1 - {miss}"
    if is_denied:
        return rounded_up(exact, _SHORT_DIGITS)
    return rounded_down(exact, _DIGITS if exact < 0.9999 else 11)


def is_sure(found: Published) -> bool:
    """Whether `lower` and `upper` hold for every run, on no confidence."""
    if found.excursions is not None:
        return chance_of(found) == found.confidence == 1
    # Laws have no excursions either, and even a probability of 1 may leave some runs out.
    return chance_of(found) == 1 and (found.lower, found.upper) in [
        (lower, upper) for lower in (None, found.sure_lower) for upper in (None, found.sure_upper)
    ]


def chance_of(found: Published) -> Fraction:
    """The probability of the bounds, which `probability` is not if it is that of a threshold which none meets."""
    if not found.probability:
        points = (point["probability"] for point in found.curve if point["excursions"] == found.excursions)
        return as_printed(next(points, 1.0))
    chance = as_printed(found.probability)
    if found.excursions is None and found.verdict in (None, "proved"):
        # These bounds were picked to meet the exact question, which the published number is rounded down from.
        return max(chance, found.question.probability or chance)
    return chance


def trust(found: Published) -> str:
    """The confidence as a clause, with what it is in."""
    confidence = found.confidence or 0.0
    if confidence == 1:
        return ""
    # Beside a log, the numbers do not tell whether so high a confidence is the problem's own or the sampling's.
    is_learned = bool(found.curve) or confidence < _SAMPLING_CONFIDENCE
    basis = " in the data" if is_learned else "" if found.inputs else " in the sampling"
    return f", at confidence {odds(confidence)}{basis}"


def _likely(what: str, chance: Fraction | float) -> str:
    return f"a run {what}, with probability {'at least ' * (chance != 1)}{odds(chance)}"


def _runs_return(found: Published, what: str, chance: Fraction | float | None = None) -> str:
    """By default, with the probability of the published bounds."""
    if chance is None and is_sure(found):
        return f"every run {what}"
    chance = chance_of(found) if chance is None else chance
    if chance == 1 and (found.excursions is not None or found.curve or is_sure(found)):
        return f"every run {what}{trust(found)}"
    return _likely(what, chance) + trust(found)


def _asked(found: Published) -> str:
    """The question, as a clause. It is rounded to say more, so that a denial of it stays true."""
    what, probability = _meets(found, stronger=True), found.question.probability
    if probability is None:
        return f"every run {what}"
    return f"a run {what} with probability at least {odds(probability, is_denied=True)}"


def reached(found: Published) -> str:
    """What is proved in place of what was asked, as a further sentence."""
    if found.probability_reached:
        return f" Proved only: {_runs_return(found, _meets(found), found.probability_reached)}."
    if found.verdict is None and (likeliest := _likeliest(found)):
        return f" Proved only: {likeliest}."
    return " The probability reached is 0." if found.curve or found.probability_asked else ""


def _likeliest(found: Published) -> str | None:
    if not found.distribution:
        return None
    point = max(found.distribution, key=lambda point: point["probability"])
    ends = (point["bound"], None) if point["side"] == "lower" else (None, point["bound"])
    return _likely(_returns(found, _ranged(found, *ends)), point["probability"]) + trust(found)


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


def leads_with_averages(found: Published) -> bool:
    """Whether only the mean or a CVaR was asked for. `lower` and `upper` are then merely the sure bounds."""
    return found.probability_asked is None and (found.question.mean or found.cvar is not None)


def claim(found: Published) -> str | None:
    """The bounds that answer the question, as a clause, if there are any."""
    if leads_with_averages(found):
        return _averages(found, found.question.mean)
    if found.lower is None and found.upper is None:
        return None
    amount = _ranged(found, found.lower, found.upper)
    if found.lower is not None and found.lower >= 0 and (subject := subject_of(found)).is_required:
        is_telling = 0 < found.lower < NO_WINDOW or found.upper is not None
        spare = f", with a margin {'of ' * (found.upper is None)}{amount}" * is_telling
        return _runs_return(found, f"meets the requirement{' for ever' * subject.is_endless}{spare}")
    return _runs_return(found, _returns(found, amount))


def any_claim(found: Published) -> str | None:
    """A valid certificate may prove something, and yet not answer its question."""
    return claim(found) or _averages(found, with_mean=True) or _likeliest(found)


def _mean(found: Published) -> str | None:
    ends = found.expected_lower, found.expected_upper
    return None if ends == (None, None) else between(*ends)


def _lowest_share(found: Published) -> str:
    """Rounded up, since a greater share has no less a mean."""
    return f"lowest {rounded_up(100 * as_printed(found.question.cvar or found.cvar or 1), _DIGITS)}%"


def _averages(found: Published, with_mean: bool) -> str | None:
    noun = subject_of(found).noun
    clauses = [f"the mean {noun} is {_mean(found)}"] if with_mean and _mean(found) else []
    if found.cvar_lower is not None:
        clauses.append(
            f"the mean of the {_lowest_share(found)} of {noun}s is at least {down(found.cvar_lower)}"
        )
    return ", and ".join(clauses) + trust(found) if clauses else None


def conclusions(found: Published) -> Facts:
    """What is proved besides the headline's bounds."""
    facts = []
    # The search stops once a requirement is settled, so a share of 0 may only mean that none was looked for.
    is_sought = not subject_of(found).is_required or getattr(found, "is_share_sought", False)
    if found.share is not None and found.verdict != "proved" and (found.share or is_sought):
        percent = rounded_down(100 * as_printed(found.share), _DIGITS)
        met = _runs_return(found, _meets(found), found.question.probability)
        facts.append(("Share", f"from {percent}% of the allowed starts, {met}"))
    is_missing = claim(found) is None and (found.probability_asked is not None and found.excursions is None)
    if not is_sure(found) or leads_with_averages(found) or is_missing:
        sure = _ranged(found, found.sure_lower, found.sure_upper)
        proved = "none was proved" if sure == "unbounded" else f"every run {_returns(found, sure)}"
        facts.append(("Sure bound", f"{proved}, from sure knowledge alone"))
    return [*facts, *_average_facts(found)]


def _average_facts(found: Published) -> Facts:
    """Those that the headline leaves out. Each names its confidence, unless a headline of likely sets does."""
    facts, leads, mean = [], leads_with_averages(found), _mean(found)
    noun = subject_of(found).noun
    unnamed = trust(found) if found.excursions is None else ""
    if mean is None and found.question.mean:
        facts.append((f"Mean {noun}", "no bound was proved"))
    elif mean is not None and not (leads and found.question.mean):
        facts.append((f"Mean {noun}", mean + unnamed))
    if found.cvar is not None and found.cvar_lower is None:
        facts.append(("CVaR", f"no bound was proved on the mean of the {_lowest_share(found)} of {noun}s"))
    elif found.cvar is not None and not leads:
        facts.append(("CVaR", str(_averages(found, with_mean=False))))
    return facts


def curve_rows(found: Published) -> Rows:
    """The bounds by the number of excursions, under headings. The published point alone is no curve."""
    if all(point["excursions"] == found.excursions for point in found.curve):
        return []
    sides = [side for side in ("lower", "upper") if any(p[side] is not None for p in found.curve)]
    return [["excursions", *(f"{side} bound" for side in sides), "probability"]] + [
        [
            str(point["excursions"]),
            *(bound_text(found, side, point[side]) for side in sides),
            down(point["probability"]),
        ]
        for point in found.curve
    ]


def distribution_rows(found: Published) -> Rows:
    """Bounds at a few round probabilities, under headings. One that says no more than the next is left out."""

    def bound(side: str, chance: float) -> str:
        points = [p["bound"] for p in found.distribution if p["side"] == side and p["probability"] >= chance]
        return bound_text(found, side, (max if side == "lower" else min)(points)) if points else ""

    sides = [side for side in ("lower", "upper") if bound(side, _LISTED_CHANCES[0])]
    likeliest = {tuple(bound(side, chance) for side in sides): chance for chance in _LISTED_CHANCES}
    rows = [[odds(chance), *(b or "none" for b in ends)] for ends, chance in likeliest.items() if any(ends)]
    return [["probability", *(f"{side} bound" for side in sides)], *rows] if len(rows) > 1 else []


def distribution_title(found: Published) -> str:
    return f"Other bounds, each on its own with at least this probability{trust(found)}"


def input_lines(found: Published) -> list[str]:
    return [
        f"{entry['file']}: {counted(entry['used'], 'row')} used, {entry['excluded']:,} excluded; "
        f"SHA-256 {entry['sha256']}"
        for entry in found.inputs
    ]


def covered_runs(found: Published) -> str:
    """Those that the published bounds and the proved ranges speak of, which a threshold's may outnumber."""
    if found.excursions is None:
        return "every run"
    if found.excursions == 0:
        return "every run that stays in the likely sets"
    return f"every run with at most {counted(found.excursions, 'excursion')}"


def answer(found: Published, example: str = "") -> str:
    """The verdict on a threshold. `example` tells of the run that refutes it."""
    if found.verdict == "proved":
        return f"Proved{trusting(found)}: {_runs_return(found, _meets(found))}."
    if found.verdict == "undecided":
        return f"Undecided: that {_asked(found)} is neither proved nor refuted.{reached(found)}"
    if found.probability_asked is None:
        return f"Refuted: not {_asked(found)}.{example}{reached(found)}"
    # A bound on the other side may be what refutes it, so it rests on all that such a bound does.
    basis = trusting(found) + trust(found)
    return f"Refuted{basis}: it is false that {_asked(found)}.{example}{reached(found)}"


def privacy(found: Published) -> str | None:
    rows = sum(entry["used"] for entry in found.inputs)
    return f"It holds {counted(rows, 'row')} of the log: share it only where the log may go" if rows else None
