"""One sheet's transitions: its rows are paired first, and excluded second."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Ints
from verified_bounds.errors import InputError
from verified_bounds.model.evaluation.columns import RowFormula
from verified_bounds.model.evaluation.exact import NoValue
from verified_bounds.model.graph import Graph
from verified_bounds.model.language.formula import parse_formula
from verified_bounds.model.logs.column import Column, Enclosed
from verified_bounds.model.logs.log import GAP, Input, Log
from verified_bounds.model.problem import STEP, next_of
from verified_bounds.model.screening.exclusions import Excluded, Ground
from verified_bounds.model.screening.repeats import Hashes
from verified_bounds.readers.logs.episodes import computed_episodes, episode_numbers, require_one_episode
from verified_bounds.readers.logs.log_rules import EpisodeFormula, Reading, Rules
from verified_bounds.readers.logs.log_time import CALENDAR, Clock
from verified_bounds.readers.logs.log_use import Use
from verified_bounds.readers.logs.row_order import require_consecutive, require_no_empty_row
from verified_bounds.readers.logs.sheets.sheet import Sheet, as_text, plain_name


class Part(NamedTuple):
    """What one sheet gives."""

    log: Log
    times: Hashes | None
    excluded: Excluded
    require_order: Callable[[NDArray[np.bool_]], None]  # of those of its transitions that are kept


class Pairing:
    """A *place* is a row's index once the rows are sorted by episode."""

    def __init__(self, sheet: Sheet, rules: Rules, episodes: str | EpisodeFormula | None, use: Use) -> None:
        self._sheet, self._rules, self._use = sheet, rules, use
        keys = episodes, rules.time and rules.time.column
        self._schedule = [plain_name(name) for name in keys if isinstance(name, str)]
        for reading in rules.readings.values():
            if not reading.is_formula:
                sheet.column(reading.text)
        self._clock = Clock(sheet, rules.time) if rules.time else None
        self._calendar = CALENDAR if self._clock and self._clock.has_calendar else ()
        if isinstance(episodes, EpisodeFormula):
            self._order = np.arange(len(sheet))
            episode = computed_episodes(sheet, episodes, self._formula(episodes.reading, self._order, {}))
        else:
            episode = episode_numbers(sheet, episodes)
            self._order = np.argsort(episode, kind="stable")
        self._episode = episode[self._order]
        self._readings = rules.with_next(self._calendar, use.needs_next)
        offsets = [0, *(reading.offset for reading in self._readings.values())]
        self._back, self._ahead = -min(offsets), max(offsets)
        self._is_chained = use.is_replayed and not any(offsets)
        if episodes is None and (any(offsets) or self._is_chained):
            require_one_episode(sheet)
        if use.has_draws and not any(offsets) and not self._clock:
            require_no_empty_row(sheet, episode)

    def part(self) -> Part:
        episode = self._episode
        places = np.arange(self._back, len(episode) - self._ahead)
        places = places[episode[places - self._back] == episode[places + self._ahead]]
        log = Log(
            {},
            self._sheet.rows[self._order[places]],
            episode[places],
            places - np.searchsorted(episode, episode[places]) - self._back,
            np.ones(len(places), np.bool_),
            np.ones(len(places), np.bool_),
            (Input(self._sheet.name, self._sheet.sha256, len(places), 0),),
        )
        if self._clock:
            lateness = self._clock.lateness(self._order[:-1], self._order[1:])
            gap = self._spans(lateness > 0, places)
            log = log.without(gap, GAP, "rows are never paired across a gap")
            places = places[~gap]
        whole, candidates = log, places
        rule, ground = np.zeros((2, len(places)), np.int64)
        left = np.arange(len(places))
        for when, why in self._rules.exclusions:
            formula = self._formula(when, places, self._readings)
            excluded, grounds = formula.holds(), {name: self._ground(name) for name in formula.names}
            rule[left[excluded]] = len(log.exclusions)
            ground[left[excluded]] = _least_ground(formula, grounds, len(places))[excluded]
            selective = log.selective or not {Ground.STATE, Ground.OUTCOME}.isdisjoint(grounds.values())
            log = replace(log.without(excluded, when.text, why), selective=selective)
            places, left = places[~excluded], left[~excluded]
        if self._clock and (hasty := places[self._spans(lateness < 0, places)]).size:
            start = hasty[0] - self._back
            link = start + int(np.argmax(lateness[start:] < 0))
            raise self._clock.too_soon(int(self._order[link]), int(self._order[link + 1]))
        aside = ground > Ground.SCHEDULE
        values = {name: self._read(own, places) for name, own in self._readings.items()}
        rough = {name: self._read_roughly(own, candidates[aside]) for name, own in self._readings.items()}
        rows = replace(whole.without(~aside, "", ""), values=rough)
        return Part(
            replace(log, values=values),
            self._times(places),
            Excluded(rows, rule[aside], ground[aside]),
            partial(self._require_order, places),
        )

    def _require_order(self, places: Ints, kept: NDArray[np.bool_]) -> None:
        """Without a time column to pair by, the rows must look like consecutive steps."""
        if not self._clock and (self._back + self._ahead or self._is_chained):
            links = places[kept] - (not self._ahead)
            if self._is_chained:
                links = links[(links >= 0) & (self._episode[links] == self._episode[links + 1])]
            variables = [name for key, own in self._readings.items() if key != STEP for name in own.names]
            require_consecutive(self._sheet, self._order[links], self._order[links + 1], variables)

    def _times(self, places: Ints) -> Hashes | None:
        if not (self._calendar and self._rules.time):
            return None
        return (
            as_text(self._sheet.column(self._rules.time.column)).gather(self._order[places]).hash().to_numpy()
        )

    def _ground(self, name: str) -> Ground:
        """Of a name in an exclusion: a column of the sheet, or else a variable."""
        if name.removeprefix(next_of("")) in (*self._calendar, STEP) or plain_name(name) in self._schedule:
            return Ground.SCHEDULE
        if name in self._readings and name not in self._sheet.headings:
            return Ground.STATE if name in self._use.beforehand else Ground.OUTCOME
        uses = {v: own for v, own in self._readings.items() if plain_name(name) in map(plain_name, own.names)}
        if STEP in uses:
            return Ground.SCHEDULE
        if any(variable in self._use.beforehand and own.offset >= 0 for variable, own in uses.items()):
            return Ground.STATE
        return Ground.OUTCOME if uses else Ground.FLAG

    def _read_roughly(self, reading: Reading, places: Ints) -> Column:
        """Unbounded where it cannot be read."""
        with contextlib.suppress(InputError):
            return self._read(reading, places)
        if reading.is_formula:
            return Enclosed(np.full(len(places), -np.inf), np.full(len(places), np.inf))
        cells = self._sheet.column(reading.text).gather(self._order[places + reading.offset])
        values, unread = self._sheet.try_numbers(cells)
        return Enclosed(np.where(unread, -np.inf, values.ends[0]), np.where(unread, np.inf, values.ends[1]))

    def _spans(self, marked: NDArray[np.bool_], places: Ints) -> NDArray[np.bool_]:
        """Whether each transition's rows lie on both sides of a marked link from one place to the next."""
        if self._is_chained:  # a row that is replayed leads to the next of its episode, if there is one
            return np.append(marked & (np.diff(self._episode) == 0), False)[places]
        passed = np.concatenate([[0], np.cumsum(marked)])
        return passed[places + self._ahead] > passed[places - self._back]

    def _read(self, reading: Reading, places: Ints) -> Column:
        if self._clock and reading.is_formula and reading.text in self._calendar:
            return self._clock.calendar(reading.text, self._order[places + reading.offset])
        if reading.is_formula:
            return self._formula(reading, places + reading.offset, {}).column()
        return self._sheet.numbers(reading.text, self._order[places + reading.offset])

    def _formula(self, reading: Reading, places: Ints, variables: Mapping[str, Reading]) -> RowFormula:
        sheet, graph, rows = self._sheet, Graph(), self._order[places]
        known = [*sheet.headings, *self._calendar, *variables, *filter(sheet.has, reading.names)]
        names = {name: graph.variable(name) for name in known if name}
        node = parse_formula(graph, reading.text, names, f"{reading.where}, for {sheet.name}")

        def column(name: str) -> Column:
            # A column of text named `date` is most often the time column itself.
            if self._clock and name in self._calendar and not self._holds_numbers(name):
                return self._clock.calendar(name, rows)
            if name in variables and name not in sheet.headings:
                return self._read(variables[name], places)
            return sheet.numbers(name, rows)

        def refusal(index: int, error: NoValue) -> InputError:
            cause = (
                f"{reading.where} has no value here ({error}); change the formula, or exclude the row first"
            )
            return sheet.refusal(rows[index], cause)

        return RowFormula(graph, node, {name: column(name) for name in graph.reads(node)}, len(rows), refusal)

    def _holds_numbers(self, heading: str) -> bool:
        sheet = self._sheet
        return sheet.has(heading) and not sheet.try_numbers(sheet.column(heading).head(1))[1].any()


def _least_ground(formula: RowFormula, grounds: Mapping[str, Ground], rows: int) -> Ints:
    """For each row, the least that settles an exclusion, given that it holds."""
    *lesser, most = sorted(set(grounds.values())) or [Ground.SCHEDULE]
    found = np.full(rows, most)
    for ground in reversed(lesser):
        found[formula.holds_given([name for name, own in grounds.items() if own <= ground])] = ground
    return found
