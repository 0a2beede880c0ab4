"""A run that the search found, as it is named and listed."""

from typing import TYPE_CHECKING, Any

from verified_bounds.report.sentences import Rows, margin, number

if TYPE_CHECKING:
    from verified_bounds.search.solution import Solution


def shown_run(result: "Solution") -> tuple[str, dict[str, Any] | None]:
    """The run on the headline's side, and its name."""
    side = result.proof.claims[0].scope.side
    return run_name(result, side), result.worst if side == "lower" else result.best


def run_name(result: "Solution", side: str) -> str:
    """Where the return is a peak, or is to be kept low, the greatest is hardly the best."""
    if result.problem.combine == "max" or result.at_most is not None:
        return "lowest run" if side == "lower" else "highest run"
    return "worst run" if side == "lower" else "best run"


def run_caption(result: "Solution", name: str, run: dict[str, Any]) -> str:
    rarity = "" if result.proof.laws is None else ", however unlikely it is"
    values = ", ".join(f"{key} = {number(value)}" for key, value in run["parameters"].items())
    standing = "replayed rigorously" if run["confirmed"] else "not confirmed by a rigorous replay"
    return f"The {name} found{rarity}{values and f', with {values}'} ({standing})"


def run_rows(run: dict[str, Any], most: int, is_required: bool = False) -> Rows:
    """Headings, then the steps. The middle of a long run is left out."""
    groups = ("states", "actions", "disturbances")
    count = len(run["rewards"])
    names = [name for group in groups for step in run[group][:1] for name in step]

    def row(step: int) -> list[str]:
        values = [value for group in groups for value in run[group][step].values()]
        time = [number(run["times"][step], 10)] if "times" in run else []
        paid = (margin if is_required else number)(run["rewards"][step], 5)
        return [str(step), *time, *(number(value, 5) for value in values), paid]

    headings = ["step", *["time"] * ("times" in run), *names, "margin so far" if is_required else "reward"]
    if count <= most:
        return [headings, *map(row, range(count))]
    tail = (most - 1) // 3
    first, last = range(most - 1 - tail), range(count - tail, count)
    return [headings, *map(row, first), ["..."] + [""] * (len(headings) - 1), *map(row, last)]
