"""The passes that let the per-step sources lapse."""

from dataclasses import dataclass
from fractions import Fraction

from verified_bounds.arithmetic.ops import Op
from verified_bounds.claims.lowering.draft import Draft
from verified_bounds.model.language.builders import select

BUDGET = "#excursions left"
EXCURSION = "#excursion"


@dataclass(frozen=True)
class Budgeted:
    """At up to so many steps of a run."""

    excursions: int

    def __call__(self, draft: Draft) -> None:
        graph, declined = draft.graph, _declined(draft)
        budget, one = graph.variable(BUDGET), graph.constant(1)
        draft.likely = select(graph, graph.add(Op.LE, budget, graph.constant(0)), one, declined)
        draft.states.append(draft.helper(BUDGET, self.excursions, self.excursions, whole=True))
        draft.next[BUDGET] = select(graph, draft.likely, budget, graph.add(Op.SUB, budget, one))


@dataclass(frozen=True)
class ByChance:
    """At any step, though each is likely with at least this probability."""

    alpha: Fraction

    def __call__(self, draft: Draft) -> None:
        draft.likely, draft.chance = _declined(draft), self.alpha


def _declined(draft: Draft) -> int:
    draft.disturbances.append(draft.helper(EXCURSION, 0, 1, whole=True))
    return draft.graph.add(Op.LE, draft.graph.variable(EXCURSION), draft.graph.constant(0))
