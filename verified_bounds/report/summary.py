"""What `certify` and `check` print."""

from verified_bounds.proof.check import Checked
from verified_bounds.search.result import Result


def result_text(result: Result) -> str:
    lines = [f"{result.lower} <= return <= {result.upper}", f"gap {result.gap}; stopped: {result.stopped}"]
    return "\n".join([*lines, *result.notes])


def checked_text(checked: Checked) -> str:
    return (
        f"Valid: {checked.lower} <= return <= {checked.upper}"
        if checked.valid
        else f"Invalid: {checked.reason}"
    )
