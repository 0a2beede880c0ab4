"""Cut tubes: at a few stations the tubes are cut by a tree, and all that falls in one leaf starts afresh as one."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from verified_bounds.model.fields import Fields, Stored
from verified_bounds.proof.cells.per_step import CellHints, Plan
from verified_bounds.proof.legs.course import Course
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.start_bounds import StartBounds
from verified_bounds.proof.tubes.propagation import MOST_ORDER, MOST_PIECES


@dataclass(frozen=True, eq=False)
class CutHints:
    kind: ClassVar[str] = "cut tubes"

    course: Course
    plans: tuple[Plan, ...]  # one for each station; stations beyond them have a single cell

    def prove(self, objective: Objective) -> StartBounds:
        return CellHints(self.plans).prove(self.course.by_legs(objective))

    def to_data(self) -> Stored:
        course, (_, arrays) = self.course, CellHints(self.plans).to_data()
        data = {"order": course.order, "pieces": course.pieces, "join": course.join, "lean": course.lean}
        return data, arrays | {"stations": course.stations, "shears": course.shears}

    @classmethod
    def from_data(cls, fields: Fields, objective: Objective) -> "CutHints":
        stations, states = fields.array("stations", np.int64, None), len(objective.start.low)
        rises = len(stations) > 0 and stations[0] == 0 and (stations[:-1] < stations[1:]).all()
        fields.require(
            rises and stations[-1] < objective.horizon, "stations", "expected steps that rise from 0"
        )
        course = Course(
            stations,
            fields.array("shears", np.float32, len(stations), states, states),
            fields.whole("order", 1, MOST_ORDER),
            fields.whole("pieces", 1, MOST_PIECES),
            fields.real("join", 1),
            fields.real("lean", 1),
        )
        return cls(course, CellHints.from_data(fields, course.by_legs(objective)).plans)
