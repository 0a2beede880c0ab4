"""Every source of knowledge, and all that the log says for or against it. It reports; it refuses nothing."""

from dataclasses import dataclass, field, replace
from fractions import Fraction

import numpy as np

from verified_bounds.errors import InputError
from verified_bounds.knowledge.learned.entry import Learned, name_of
from verified_bounds.knowledge.learned.ridge import learn_linear_mean
from verified_bounds.knowledge.learned.tolerance import learn_by_episodes, learn_by_steps
from verified_bounds.knowledge.odds import noise_alphas
from verified_bounds.knowledge.sources import LIPSCHITZ, Source, stated_sources
from verified_bounds.knowledge.stated import Support, contradiction, impossible_row, support
from verified_bounds.knowledge.statistics.locality import Points, Tails
from verified_bounds.model.figures import counted
from verified_bounds.model.logs.log import Log
from verified_bounds.model.problem import LinearMean, Measured, Problem, next_of
from verified_bounds.model.regimes import formulas_of, learned_entries, unlearned_columns
from verified_bounds.model.rows import Rows, is_readable
from verified_bounds.model.screening.repeats import copies
from verified_bounds.step.flows.logged import with_integrated_rows

# The chance that some statistical test refuses a problem whose every statement is true. The tests of the whole
# log take a part, those along the runs as much, and screening the log a little.
FALSE_ALARM = Fraction(1, 1000)
_PART = FALSE_ALARM * 2 / 5


@dataclass
class Evidence:
    sources: list[Source]
    confidence: Fraction = Fraction(1)
    objections: list[str] = field(default_factory=list)  # each is a reason to refuse the problem
    supports: list[Support] = field(default_factory=list)
    learned: list[Learned] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)  # sources that use a network

    @property
    def tails(self) -> list[Tails]:
        learned = [entry.tails for entry in self.learned if entry.source and entry.tails]
        return [entry.tails for entry in self.supports] + learned

    @property
    def pays_for_selection(self) -> bool:
        """Whether some entry's rows were selected in a way that the noise may have had a say in."""
        return any(e.adaptive or any(r.outside for r in e.regimes.values()) for e in self.learned)

    def objections_along(self, points: Points) -> list[str]:
        """Further reasons to refuse the problem, from the rows near points that its runs visit."""
        tested = self.tails
        found = (tails.objection(points, _PART / len(tested)) for tails in tested)
        return list(filter(None, found))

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


def integrated_at_rows(problem: Problem) -> Problem:
    """The problem, with a log that knows where the rates lead from each row."""
    if problem.log is None or not problem.rates:
        return problem
    return replace(problem, log=with_integrated_rows(problem, problem.log))


def weigh(problem: Problem) -> Evidence:
    evidence = Evidence(stated_sources(problem))
    if problem.log is None:
        return evidence
    rows = Rows.of(problem, problem.log)
    tested = sum(source.alpha is not None for source in evidence.sources) + len(problem.noises)
    false_alarm = _PART / max(tested, 1)
    for source in evidence.sources:
        _check_stated(evidence, rows, source, false_alarm)
    if entries := learned_entries(problem):
        _refuse_copies(evidence, problem, problem.log)
    measured = {entry.name for entry in entries if isinstance(entry, Measured)}
    measured |= set(unlearned_columns(problem))
    evidence.objections += filter(
        None, (impossible_row(rows, v) for v in problem.variables if v.name in measured)
    )
    if problem.lipschitz is not None:
        _add_lipschitz(evidence, problem)
    try:
        for place, alpha in enumerate(noise_alphas(problem)):
            if problem.noises[place].has_box:
                evidence.learned.append(_learn(rows, place, alpha, false_alarm))
    except InputError as error:
        evidence.objections.append(str(error))
    evidence.sources += [entry.source for entry in evidence.learned if entry.source]
    if any(entry.source for entry in evidence.learned):
        evidence.confidence = problem.confidence
    evidence.objections += [entry.objection for entry in evidence.learned if entry.objection]
    _require_fallbacks(evidence)
    return evidence


def _check_stated(evidence: Evidence, rows: Rows, source: Source, false_alarm: Fraction) -> None:
    if not is_readable(rows.problem.graph, source.nodes):
        evidence.unchecked.append(source.name)
    elif source.alpha is not None:
        evidence.supports.append(found := support(rows, source, false_alarm))
        if found.refuted:
            evidence.objections.append(found.objection())
    elif message := contradiction(rows, source):
        evidence.objections.append(message)


def _refuse_copies(evidence: Evidence, problem: Problem, log: Log) -> None:
    """The same rows twice would pass for twice the evidence."""
    names: dict[str, str] = {}
    for entry in (entry for entry in log.inputs if entry.used + entry.excluded):
        if entry.sha256 in names:
            evidence.objections.append(
                f"{entry.file} is a copy of {names[entry.sha256]}. Leave one of them out of [data] files."
            )
        names[entry.sha256] = entry.file
    # Reading a log drops the copies among its rows, but a stored one of version 1 may hold them.
    if log.outside is None and (repeated := np.logical_or(*copies(problem, log))).any():
        evidence.objections.append(
            f"{counted(int(repeated.sum()), 'logged step')}, from {log.where(int(repeated.argmax()))} on, repeat "
            "earlier ones, and would count twice towards the confidence. Certify the problem again."
        )


def _add_lipschitz(evidence: Evidence, problem: Problem) -> None:
    from verified_bounds.knowledge.lipschitz.source import lipschitz_ranges, refuse_contradictions

    try:
        evidence.sources.append(Source(LIPSCHITZ, problem.graph.constant(1), lipschitz_ranges(problem)))
        refuse_contradictions(problem)
    except InputError as error:
        evidence.objections.append(str(error))


def _learn(rows: Rows, place: int, alpha: Fraction, false_alarm: Fraction) -> Learned:
    problem = rows.problem
    noise, risk = problem.noises[place], (1 - problem.confidence) / len(problem.noises)
    if not is_readable(problem.graph, formulas_of(noise)):
        raise InputError(
            f"{name_of(noise)} uses a network, which cannot be read at logged rows; use formulas"
        )
    rows, outside = rows.stepped(formulas_of(noise)), rows.log.samples_outside(place)
    if isinstance(noise.mean, LinearMean):
        return learn_linear_mean(rows, noise, noise.mean, outside.total(), alpha, risk, false_alarm)
    if noise.independent == "episodes":
        return learn_by_episodes(rows, noise, outside.total(), alpha, risk)
    return learn_by_steps(rows, noise, outside, alpha, risk, false_alarm)


def _require_fallbacks(evidence: Evidence) -> None:
    bounded = {state for source in evidence.sources for state in source.ranges}
    for entry in evidence.learned:
        if bare := [next_of(state) for state in entry.noise.around if state not in bounded]:
            evidence.objections.append(
                f"too little data: {'; '.join(entry.shortfalls())}; and nothing else bounds {bare[0]}. "
                "Log more, lower `alpha` or `confidence`, or add an [[expert]] range to fall back on."
            )
