"""A run's failure to meet a requirement, in words."""

from typing import Any

from verified_bounds.model.problem import Problem
from verified_bounds.report.sentences import BY_A_TIE, number

_MOST_VALUES = 6


def failure_text(problem: Problem, failure: dict[str, Any]) -> str:
    """A clause that follows "In one run,"."""
    clock = "step" if problem.period is None and not problem.rates else "time"

    def at(time: float) -> str:
        return f"at {clock} {_time(time)}"

    values = [f"{name} = {number(value)}" for name, value in failure["values"].items()]
    listed = ", ".join(values[:_MOST_VALUES] + ["..."] * (len(values) > _MOST_VALUES))
    part, when = f"`{failure['part']}`", at(failure["time"]) + (listed and f", where {listed}")
    by = BY_A_TIE if failure.get("tie") else f"by {number(-failure['margin'], 4)}"
    if "window" in failure:
        first, last = map(_time, failure["window"])
        text = f"{part} never holds from {clock} {first} to {last}"
        if guard := failure.get("guard"):
            text += f", when `{guard['part']}` fails"
        text += f". It comes closest {when}, and misses {by}"
    else:
        text = f"{part} fails {by} {when}"
    if premise := failure.get("premise"):
        text = f"`{premise['part']}` holds {at(premise['time'])}, but {text}"
    return text + ". Its alternatives fail too" * ("alternatives" in failure)


def _time(time: float) -> str:
    """Four digits, but never so few that a late step is rounded away."""
    return number(time, max(4, len(f"{time:.0f}") + 2))
