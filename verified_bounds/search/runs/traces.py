"""The user's variables along many or long runs, kept as arrays."""

import bisect
from typing import Any, NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.proof.objective import Objective
from verified_bounds.search.runs.listing import NO_WINDOW, Listing, Steps, or_none, times_of
from verified_bounds.search.runs.simulation import Simulator
from verified_bounds.step.interface import CONTINUES

VALUES_AT_ONCE = 500_000  # in any array of work in progress
_LISTED_STEPS = 20  # so few are listed sooner than they are wrapped
_BY_STEP = ("times", "states", "actions", "disturbances", "rewards")


class _Group(NamedTuple):
    values: Floats  # [run, step, variable]
    lengths: Ints
    totals: Floats


class Traces:
    """Gives each run in the form of a result's `worst`."""

    def __init__(self, objective: Objective) -> None:
        self._columns: dict[str, tuple[list[str], slice]] = {}
        self.width = 0
        for kind, nodes in objective.system.shown.items():
            self._columns[kind] = list(nodes), slice(self.width, self.width + len(nodes))
            self.width += len(nodes)
        period, self._is_required = objective.problem.period, objective.problem.requirement is not None
        self._times = None if period is None else np.array(times_of(objective.horizon, period))
        self._groups: list[_Group] = []
        self._firsts = [0]  # the number of each group's first run, then the count

    def __len__(self) -> int:
        return self._firsts[-1]

    def follow(self, showing: Simulator, starts: Floats, noise: Floats, totals: Floats) -> None:
        """Adds these runs, as far as each goes."""
        count, horizon = noise.shape[:2]
        values, lengths = np.empty((count, horizon, self.width)), np.zeros(count, np.int64)
        going, stride = np.arange(count), 1 + VALUES_AT_ONCE // (count * len(showing.tape.outputs))
        for first in range(0, horizon, stride):
            part = showing.run(starts, noise[going, first : first + stride], first, trace=True)
            values[going, first : first + stride] = part.trace[:, :, -self.width :]
            lengths[going] += part.lengths
            going, starts = going[part.kinds == CONTINUES], part.states[part.kinds == CONTINUES]
            if not len(going):
                break
        if self._is_required:
            margins = values[:, :, self._columns["rewards"][1]]
            margins[np.abs(margins) >= NO_WINDOW] = np.nan
        self._groups.append(_Group(values, lengths, totals + 0.0))
        self._firsts.append(len(self) + count)

    def returns(self) -> list[float]:
        return [total for group in self._groups for total in group.totals.tolist()]

    def runs(self) -> Listing:
        return Listing(self._run, range(len(self)))

    def _run(self, number: int) -> dict[str, Any]:
        place = bisect.bisect_right(self._firsts, number) - 1
        values, length, total = (column[number - self._firsts[place]] for column in self._groups[place])
        steps: dict[str, Any]
        if length <= _LISTED_STEPS:
            rows = values[:length].tolist()
            steps = {
                kind: [dict(zip(names, row[span], strict=True)) for row in rows]
                for kind, (names, span) in self._columns.items()
            }
            steps["rewards"] = [or_none(step["reward"]) for step in steps["rewards"]]
        else:
            steps = {
                kind: Steps(values[:length, span], None if kind == "rewards" else names)
                for kind, (names, span) in self._columns.items()
            }
        if self._times is not None:
            times = self._times[:length]
            steps["times"] = times.tolist() if length <= _LISTED_STEPS else Steps(times[:, np.newaxis], None)
        return {
            "return": float(total),
            "start": steps["states"][0] if length else {},
            "parameters": steps["parameters"][0] if length else {},
            **{kind: steps[kind] for kind in _BY_STEP if kind in steps},
            "confirmed": False,
        }


def showing(objective: Objective) -> Simulator:
    return Simulator(
        objective, [node for nodes in objective.system.shown.values() for node in nodes.values()]
    )
