"""A system with the laws of its variables: what every proof about laws works on."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from verified_bounds.claims.lowering.chain import lower
from verified_bounds.claims.lowering.draws import Draw, Drawing, Masses
from verified_bounds.claims.lowering.excursions import EXCURSION, ByChance
from verified_bounds.claims.lowering.returns import track_extreme
from verified_bounds.claims.lowering.utilities import Utility
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.problem import Variable
from verified_bounds.step.system import System


@dataclass(frozen=True, eq=False)
class RandomSystem:
    """Draws are independent. An adversary picks all else, knowing the draws of this step and of earlier ones."""

    system: System
    draws: Sequence[Draw]

    def draws_of(self, variables: Sequence[Variable]) -> list[Draw]:
        names = {variable.name for variable in variables}
        return [draw for draw in self.draws if draw.keys() <= names]


def lapses_by_chance(knowledge: Knowledge) -> bool:
    """Whether soft experts count. Nothing says how their lapses go with a step's other draws."""
    problem = knowledge.problem
    has_others = problem.noises or any(v.name in problem.laws for v in problem.disturbances)
    return not has_others and 0 < knowledge.alpha < 1


def random_system(
    knowledge: Knowledge, utility: Utility | None = None, by_levels: bool = False
) -> RandomSystem:
    drawing, lapses = Drawing(knowledge.chances, by_levels), lapses_by_chance(knowledge)
    sources = [source for source in knowledge.sources if source.alpha is None or lapses]
    own = [ByChance(knowledge.alpha)] if lapses else []
    system = lower(knowledge.problem, sources, own, drawing, utility or track_extreme)
    if lapses:
        zero, alpha, risk, one = map(
            system.graph.constant, (Fraction(0), knowledge.alpha, 1 - knowledge.alpha, Fraction(1))
        )
        drawing.draws.append({EXCURSION: Masses([(alpha, one), (zero, risk)])})
    return RandomSystem(system, drawing.draws)
