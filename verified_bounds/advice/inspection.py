"""What the log can support, before any solving. Contradictions are reported here, not raised."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from verified_bounds.advice.coverage import notes_on
from verified_bounds.advice.law_inspection import LawInspection
from verified_bounds.advice.more_data import Advice, Trajectory, advise
from verified_bounds.arithmetic.rounding import float_down
from verified_bounds.claims.law_question import has_laws
from verified_bounds.knowledge.evidence import Evidence, integrated_at_rows, weigh
from verified_bounds.knowledge.learned.entry import Learned
from verified_bounds.knowledge.odds import run_probability
from verified_bounds.knowledge.sources import LIPSCHITZ
from verified_bounds.knowledge.statistics.binomial import part, supported_alpha
from verified_bounds.knowledge.statistics.locality import Points
from verified_bounds.model.figures import counted, interval, json_ready, rounded_down
from verified_bounds.model.logs.log import Exclusion, Input
from verified_bounds.model.problem import LinearMean, Problem

_MOST_REGIMES_SHOWN = 30


@dataclass(frozen=True)
class LipschitzLimits:
    """The log contradicts anything smaller. It can never show that a value is large enough."""

    transition: float
    least_transition: float
    least_noise: float

    def lines(self) -> Iterator[str]:
        if self.least_transition == math.inf:
            yield "At the stated noise no constant fits: equal states and actions have different outcomes."
        else:
            least = f"{self.least_transition:.6g}"
            yield f"At the stated noise, `transition` must be at least {least} (stated: {self.transition:g})."
        yield f"At the stated constant, `noise` must be at least {self.least_noise:.6g}."
        yield "These are lower limits, not estimates: the true values may be far larger."


@dataclass(frozen=True)
class RegimeReport:
    name: str
    unit: str
    count: int
    needed: int  # for `alpha`
    alpha: float
    attainable_alpha: float | None  # with the widest box; None where the rows do not set α
    box: dict[str, tuple[float, float]]

    def line(self) -> str:
        line = (
            f"{self.name}: {counted(self.count, self.unit)}; alpha = {self.alpha:.10g} needs {self.needed:,}"
        )
        if self.attainable_alpha is not None:
            line += f"; attainable alpha {rounded_down(self.attainable_alpha, 6)}"
        box = ", ".join(f"{state} in {interval(*ends)}" for state, ends in self.box.items())
        return f"{line}; {box or 'too few, so no box'}"


@dataclass(frozen=True)
class ExpertReport:
    name: str
    rows: int
    outside: int
    alpha: float
    supported_alpha: float


@dataclass(frozen=True)
class Inspection:
    inputs: list[Input]
    exclusions: list[Exclusion]
    contradictions: list[str]  # `certify` refuses the problem if there is any
    lipschitz: LipschitzLimits | None
    noise: list[RegimeReport]
    experts: list[ExpertReport]
    probability: float  # of a run with no excursions
    confidence: float
    notes: list[str]
    more_data: list[Advice]
    has_laws: bool  # `certify` then answers from them, and not from likely sets
    laws: LawInspection | None = None

    def to_json(self) -> dict[str, Any]:
        """Plain values for `json.dumps`. Infinite numbers are None."""
        return json_ready(asdict(self))

    def sections(self) -> dict[str, list[str]]:
        log = [
            f"{entry.file}: {counted(entry.used, 'step')} used, {entry.excluded:,} excluded"
            for entry in self.inputs
        ]
        log += [
            f"{entry.count:,} excluded where {entry.when}: {entry.why}"
            + f" ({entry.outside:,} by their outcome, which count as outside the likely sets)"
            * (entry.outside > 0)
            for entry in self.exclusions
        ]
        noise = [regime.line() for regime in self.noise[:_MOST_REGIMES_SHOWN]]
        if rest := self.noise[_MOST_REGIMES_SHOWN:]:
            noise.append(f"and {counted(len(rest), 'more regime')}, which --json lists")
        chance = rounded_down(math.nextafter(self.probability, 1), 6)  # so that 0.9 does not read 0.899999
        odds = f"A run meets the bounds with probability {chance}, at confidence {self.confidence:.10g}."
        is_moot = self.contradictions or self.has_laws
        sections = {
            "Log": log or ["none"],
            "Contradictions": self.contradictions or ["none found"],
            "Lipschitz constant": list(self.lipschitz.lines()) if self.lipschitz else [],
            "Learned noise": noise,
            "Probability": [] if is_moot or self.probability == self.confidence == 1 else [odds],
            **(self.laws.sections() if self.laws else {}),
            "Notes": self.notes,
            "More data would help most": [advice.sentence() for advice in self.more_data],
        }
        return {title: lines for title, lines in sections.items() if lines}


def inspect_problem(
    problem: Problem, path: Trajectory | None = None, visited: Points | None = None
) -> Inspection:
    """`path` gives the states and actions at each step of a run under the policy, and `visited` of many."""
    problem = integrated_at_rows(problem)
    evidence, log = weigh(problem), problem.log
    return Inspection(
        inputs=list(log.inputs) if log else [],
        exclusions=list(log.exclusions) if log else [],
        contradictions=evidence.objections or evidence.objections_along(visited or {}),
        lipschitz=_lipschitz_limits(problem, evidence),
        noise=[report for entry in evidence.learned for report in _regime_reports(entry)],
        experts=[
            ExpertReport(
                found.source, found.rows, found.outside, float(found.declared), float_down(found.supported)
            )
            for found in evidence.supports
        ],
        probability=float_down(run_probability(problem, evidence.sources, 0)),
        confidence=float(evidence.confidence),
        notes=notes_on(evidence, problem),
        more_data=advise(problem, evidence, path or []),
        has_laws=has_laws(problem),
    )


def _lipschitz_limits(problem: Problem, evidence: Evidence) -> LipschitzLimits | None:
    if problem.lipschitz is None or all(source.name != LIPSCHITZ for source in evidence.sources):
        return None
    from verified_bounds.knowledge.lipschitz.source import conflicts_of

    found = conflicts_of(problem)
    return LipschitzLimits(float(problem.lipschitz.transition), found.least_constant, found.least_noise)


def _regime_reports(entry: Learned) -> Iterator[RegimeReport]:
    faces = 2 * len(entry.noise.around)
    for regime in entry.regimes.values():
        attainable, rank = None, regime.outside + 1
        if not isinstance(entry.noise.mean, LinearMean):
            risk = entry.risk * part(rank, entry.adaptive)
            attainable = float_down(supported_alpha(regime.count, faces * rank - 1, risk))
        yield RegimeReport(
            regime.name,
            entry.unit,
            regime.count,
            regime.needed,
            float(entry.alpha),
            attainable,
            dict(regime.box),
        )
