"""What an expert's range and percentiles say of a law, and whether the log refutes them."""

from fractions import Fraction

from verified_bounds.arithmetic.rounding import float_down, float_up
from verified_bounds.knowledge.laws.staircase import Staircase
from verified_bounds.knowledge.statistics.binomial import refutes
from verified_bounds.model.evaluation.exact import Point
from verified_bounds.model.figures import counted, rounded_down, rounded_up
from verified_bounds.model.laws import Banded
from verified_bounds.model.numerals import numeral
from verified_bounds.model.problem import Problem, Variable
from verified_bounds.model.rows import Ends, range_of


def _percentiles(problem: Problem, law: Banded) -> list[tuple[Fraction, float, float]]:
    constants = Point(problem.graph)
    return [
        (percent / 100, float_down(constants.enclose(low)[0]), float_up(constants.enclose(high)[1]))
        for percent, (low, high) in law.percentiles
    ]


def stated_band(problem: Problem, variable: Variable, law: Banded) -> Staircase:
    stated = _percentiles(problem, law)
    floors = [float_up(level) for level, _, _ in stated], [low for _, low, _ in stated]
    ceilings = [float_down(level) for level, _, _ in stated], [high for _, _, high in stated]
    band = Staircase.of(*range_of(problem, variable), floors, ceilings)
    return band.whole() if variable.whole else band


def refuted_percentile(
    problem: Problem, law: Banded, name: str, samples: Ends, false_alarm: Fraction
) -> str | None:
    """A message, if independent samples put far too many rows on one side of a percentile."""
    stated, count = _percentiles(problem, law), len(samples[0])
    for level, low, high in stated:
        for beyond, inside, words in (
            (int((samples[1] < low).sum()), 1 - level, f"below {rounded_down(low)}"),
            (int((samples[0] > high).sum()), level, f"above {rounded_up(high)}"),
        ):
            if refutes(count, beyond, inside, false_alarm / (2 * len(stated))):
                return (
                    f"the log refutes percentile {numeral(100 * level)} of {name}: {beyond:,} of "
                    f"{counted(count, 'row')} lie {words}, where at most {numeral(100 * (1 - inside))}% should. "
                    "Widen that percentile, or remove it."
                )
    return None
