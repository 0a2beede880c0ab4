"""A problem's laws, and the bands or the replay that its log gives them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from verified_bounds.advice.more_rows import BandOutlook, ReplayOutlook, band_outlook, replay_outlook
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.knowledge.laws.bands import Bands
from verified_bounds.knowledge.laws.wording import law_text
from verified_bounds.knowledge.learned.entry import name_of
from verified_bounds.model.figures import counted, interval
from verified_bounds.model.language.phrasing import LONGEST_PART, Phrasing
from verified_bounds.model.laws import formulas_in
from verified_bounds.model.problem import Measured, Problem

_PERCENTS = (5, 50, 95)
_MOST_BANDS_SHOWN = 30


@dataclass(frozen=True)
class BandReport:
    name: str
    rows: int
    percentiles: dict[int, tuple[float, float]]  # where each lies, by the log and what is stated together

    def line(self) -> str:
        ends = (f"percentile {percent} in {interval(*own)}" for percent, own in self.percentiles.items())
        return f"{self.name}: {counted(self.rows, 'row')}; {', '.join(ends)}"


@dataclass(frozen=True)
class ReplayReport:
    names: list[str]
    unit: str
    count: int
    steps: int

    def line(self) -> str:
        runs = f"{counted(self.count, self.unit)} of {counted(self.steps, 'row')}"
        return f"{', '.join(self.names)}: {runs}, each replayed as one run"


@dataclass(frozen=True)
class LawInspection:
    stated: list[str]
    bands: list[BandReport] = field(default_factory=list)
    replay: ReplayReport | None = None
    outlook: BandOutlook | ReplayOutlook | None = None

    def sections(self) -> dict[str, list[str]]:
        learned = [report.line() for report in (*self.bands[:_MOST_BANDS_SHOWN], self.replay) if report]
        if rest := self.bands[_MOST_BANDS_SHOWN:]:
            learned.append(f"and {counted(len(rest), 'more band')}, which --json lists")
        return {
            "Laws": self.stated,
            "Learned laws": learned,
            "What a longer log would buy": list(self.outlook.lines()) if self.outlook else [],
        }


def stated_laws(problem: Problem) -> list[str]:
    drawn = [variable for variable in problem.variables if variable.name in problem.laws]
    roots = [
        node for v in drawn for node in (*(v.values or (v.low, v.high)), *formulas_in(problem.laws[v.name]))
    ]
    names = [*problem.actions, *(variable.name for variable in problem.variables)]
    phrasing = Phrasing(problem.graph, roots, problem.labels, names, LONGEST_PART)
    lines = [f"{variable.name} is {law_text(problem, variable, phrasing.text)}." for variable in drawn]
    return lines + [f"Above, {name} stands for {text}." for name, text in phrasing.definitions.items()]


def inspect_laws(knowledge: Knowledge) -> LawInspection:
    """Raises `InputError` if the log contradicts a law."""
    chances, stated = knowledge.chances, stated_laws(knowledge.problem)
    if (replay := chances.replay) is None:
        reports = [report for bands in chances.bands for report in _band_reports(bands)]
        return LawInspection(stated, reports, outlook=band_outlook(knowledge))
    report = ReplayReport(
        [name_of(entry.noise) for entry in replay.entries], replay.unit, replay.count, replay.steps
    )
    return LawInspection(stated, replay=report, outlook=replay_outlook(replay))


def band_name(bands: Bands, regime: str, coordinate: str) -> str:
    return regime if isinstance(bands.samples.noise, Measured) else f"{regime}, on {coordinate}"


def _band_reports(bands: Bands) -> Iterator[BandReport]:
    for key, group in bands.samples.groups.items():
        for name in bands.stated:
            low, high = bands.joined(key, name).between(np.repeat(_PERCENTS, 2) / 100)
            ends = zip(low[::2].tolist(), high[::2].tolist(), strict=True)
            yield BandReport(
                band_name(bands, group.name, name),
                len(group.members),
                dict(zip(_PERCENTS, ends, strict=True)),
            )
