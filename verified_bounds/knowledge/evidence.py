"""Everything that the log says of the stated ranges and of the noise. It reports; it refuses nothing."""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from verified_bounds.errors import InputError
from verified_bounds.knowledge.learned import Learned, formulas_of, name_of
from verified_bounds.knowledge.odds import noise_alphas
from verified_bounds.knowledge.ridge import learn_linear_mean
from verified_bounds.knowledge.rows import Rows, is_readable
from verified_bounds.knowledge.sources import Source, stated_sources
from verified_bounds.knowledge.stated import Support, contradiction, support
from verified_bounds.knowledge.tolerance import learn_by_episodes, learn_by_steps
from verified_bounds.model.column import Exact
from verified_bounds.model.problem import STEP, LinearMean, Noise, Problem

# The chance that a problem whose every statement is true is refused by some statistical test.
FALSE_ALARM = Fraction(1, 1000)


@dataclass(frozen=True)
class Evidence:
    contradictions: tuple[str, ...] = ()
    supports: tuple[Support, ...] = ()
    learned: tuple[Learned, ...] = ()
    unchecked: tuple[str, ...] = ()  # sources that use a network

    @property
    def sources(self) -> list[Source]:
        return [entry.source for entry in self.learned if entry.source is not None]

    def notes(self) -> list[str]:
        return [
            *(f"The log was not checked against {name}, which uses a network." for name in self.unchecked),
            *(entry.sentence() for entry in self.supports),
            *(
                f"Too little data: {shortfall}. It is not used there, so only the other sources count."
                for entry in self.learned
                for shortfall in entry.shortfalls()
            ),
        ]


def weigh(problem: Problem) -> Evidence:
    if problem.log is None:
        return Evidence()
    rows = Rows(problem, problem.log, np.arange(len(problem.log)))
    unchecked = [s.name for s in stated_sources(problem) if not is_readable(problem.graph, s.nodes)]
    stated = [source for source in stated_sources(problem) if source.name not in unchecked]
    soft = [source for source in stated if source.alpha is not None]
    false_alarm = FALSE_ALARM / max(len(soft) + len(problem.noises), 1)
    found = [contradiction(rows, source) for source in stated if source.alpha is None]
    supports = [support(rows, source, false_alarm) for source in soft]
    found += [entry.objection() for entry in supports if entry.refuted]
    learned = []
    for noise, alpha in zip(problem.noises, noise_alphas(problem), strict=True):
        try:
            learned.append(_learn(rows, noise, alpha, false_alarm))
            found.append(learned[-1].objection)
        except InputError as error:
            found.append(str(error))
    return Evidence(tuple(filter(None, found)), tuple(supports), tuple(learned), tuple(unchecked))


def _learn(rows: Rows, noise: Noise, alpha: Fraction, false_alarm: Fraction) -> Learned:
    risk = (1 - rows.problem.confidence) / len(rows.problem.noises)
    if not is_readable(rows.problem.graph, formulas_of(noise)):
        raise InputError(
            f"{name_of(noise)} uses a network, which cannot be read at logged rows; use formulas"
        )
    if STEP in rows.problem.graph.reads(*formulas_of(noise)):
        steps = Exact.of_doubles(rows.log.position.astype(float))
        rows = replace(rows, log=replace(rows.log, values={STEP: steps, **rows.log.values}))
    if isinstance(noise.mean, LinearMean):
        return learn_linear_mean(rows, noise, noise.mean, alpha, risk, false_alarm)
    if noise.independent == "episodes":
        return learn_by_episodes(rows, noise, alpha, risk)
    return learn_by_steps(rows, noise, alpha, risk, false_alarm)
