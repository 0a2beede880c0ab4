"""From each source's α to the probability of a whole run, and back."""

from collections.abc import Sequence
from decimal import ROUND_FLOOR, Context
from fractions import Fraction

from verified_bounds.errors import InputError
from verified_bounds.knowledge.overlap import most_together
from verified_bounds.knowledge.sources import Source, stated_sources
from verified_bounds.knowledge.statistics.binomial import at_most, last_passing
from verified_bounds.model.figures import rounded_down
from verified_bounds.model.problem import Noise, Problem

_RISK_GRID = 10**9
_RISK_DIGITS = Context(prec=4, rounding=ROUND_FLOOR)


def transitions(problem: Problem) -> int:
    """How many of a run's transitions its return depends on."""
    return problem.horizon - 1 + problem.pays_for_outcome


def step_alpha(problem: Problem, sources: Sequence[Source]) -> Fraction:
    """1 − Σ(1 − αᵢ) over the per-step sources that apply together, in the worst case."""
    soft = [source for source in sources if source.per_step]
    risk = most_together(problem, [source.when for source in soft], [source.risk for source in soft])
    return max(1 - risk, Fraction(0))


def run_probability(problem: Problem, sources: Sequence[Source], excursions: int) -> Fraction:
    """A lower bound on the chance that a run leaves no per-run set, and the rest at most so many times."""
    by_step = at_most(excursions, transitions(problem), 1 - step_alpha(problem, sources))[0]
    return max(by_step - sum(source.risk for source in sources if source.per_run), Fraction(0))


def noise_alphas(problem: Problem) -> list[Fraction]:
    """Each noise's α. Those that ask for the run's probability get the least α that delivers it."""
    steps = max(transitions(problem), 1)
    stated = stated_sources(problem)
    wanted = max((noise.probability or Fraction(0) for noise in problem.noises), default=Fraction(0))

    def alpha(noise: Noise, share: int) -> Fraction:
        if noise.alpha is not None:
            return noise.alpha
        spread = 1 if noise.independent == "episodes" else steps
        return max(1 - Fraction(_RISK_DIGITS.divide(share, _RISK_GRID * spread)), Fraction(1, _RISK_GRID))

    def delivered(share: int) -> Fraction:
        learned = [
            Source(n.name, n.when, {}, alpha(n, share), n.independent == "episodes")
            for n in problem.noises
            if n.has_box
        ]
        return run_probability(problem, stated + learned, 0)

    share = last_passing(lambda share: delivered(share) >= wanted, 0, steps * _RISK_GRID) if wanted else 0
    if wanted and not share:
        raise InputError(
            f"[[noise]] asks for a run's probability of {rounded_down(wanted)}, but sources with "
            f"their own `alpha` leave only {rounded_down(delivered(0))}. Lower it, or raise those."
        )
    return [alpha(noise, share) for noise in problem.noises]
