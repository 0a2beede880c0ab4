"""From the `[data]` table to a log: read each source, pair its rows, then exclude."""

import contextlib
import glob
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.jit import Ints
from verified_bounds.errors import InputError
from verified_bounds.model.exact import NoValue
from verified_bounds.model.formula import parse_formula
from verified_bounds.model.graph import Graph
from verified_bounds.model.logs.column import Column, Enclosed, join_columns
from verified_bounds.model.logs.episodes import episode_numbers, require_one_episode
from verified_bounds.model.logs.log import GAP, Input, Log
from verified_bounds.model.logs.log_formula import RowFormula
from verified_bounds.model.logs.log_rules import Reading, Rules, read_rules
from verified_bounds.model.logs.log_time import CALENDAR, Clock
from verified_bounds.model.logs.row_order import require_consecutive
from verified_bounds.model.logs.sheet import Sheet, as_text, plain_name
from verified_bounds.model.logs.sheet_file import read_sheet
from verified_bounds.model.logs.sheet_frame import (
    MINARI_EPISODE,
    frame_sheet,
    is_minari,
    minari_sheet,
    require_rows_within_limit,
)
from verified_bounds.model.problem import STEP, Problem, next_of
from verified_bounds.model.screening.exclusions import Excluded, Ground, charged
from verified_bounds.model.screening.repeats import Hashes, copies
from verified_bounds.model.spelling import quoted, suggestion


def read_log(
    section: Mapping[str, Any],
    folder: Path,
    states: Sequence[str],
    actions: Sequence[str],
    problem: Problem | None = None,
) -> Log:
    """`actions` may also list other variables that a log records, such as a measured disturbance.

    With the `problem`, the log is screened for what that means to learn from it.
    """
    rules = read_rules(section, list(states), list(actions))
    beforehand = [*states, *(actions if problem is None else problem.actions)]
    parts, rows = [], 0
    for sheet, episode in _sheets(rules, Path(folder)):
        rows += len(sheet)
        require_rows_within_limit("[data] files", rows)
        if not len(sheet):
            raise InputError(f"{sheet.name} has no rows under its header; add them, or leave the file out")
        parts.append(_Pairing(sheet, rules, episode, beforehand).part())
    log = _joined([part.log for part in parts])
    if not len(log):
        lost = "; ".join(
            f"{entry.count:,} lost to {quoted(entry.when)}" for entry in log.exclusions if entry.count
        )
        raise InputError(
            f"[data]: no transition is left in {log.inputs[0].file} "
            f"({lost or 'no row has a successor in its episode'}); check `episode`, `time` and `exclude`"
        )
    if problem is None:
        _require_order(parts, np.ones(len(log), np.bool_))
    return log if problem is None else _screened(problem, log, parts)


class _Part(NamedTuple):
    """What one sheet gives."""

    log: Log
    times: Hashes | None
    excluded: Excluded
    require_order: Callable[[NDArray[np.bool_]], None]  # of those of its transitions that are kept


def _require_order(parts: Sequence[_Part], kept: NDArray[np.bool_]) -> None:
    ends = np.cumsum([len(part.log) for part in parts])
    for part, own in zip(parts, np.split(kept, ends[:-1]), strict=True):
        part.require_order(own)


def _screened(problem: Problem, log: Log, parts: Sequence[_Part]) -> Log:
    log = log.limited_to(problem.input_names)
    stamps = [part.times for part in parts if part.times is not None]
    repeated, suspect = copies(problem, log, np.concatenate(stamps) if stamps else None)
    log = replace(log, counted=~suspect)
    _require_order(parts, ~repeated)
    if repeated.any():
        first = log.where(int(repeated.argmax()))
        log = log.without(repeated, "rows repeat earlier ones", f"a copy counts once; the first is {first}")
    asides = [part.excluded for part in parts]
    rules, grounds = (
        np.concatenate(arrays) for arrays in zip(*((a.rule, a.ground) for a in asides), strict=True)
    )
    return charged(problem, log, Excluded(_joined([aside.rows for aside in asides]), rules, grounds))


def _sheets(rules: Rules, folder: Path) -> Iterator[tuple[Sheet, str | None]]:
    """Each source once, with its episode column."""
    seen: set[Path] = set()
    for number, source in enumerate(rules.sources, 1):
        if is_minari(source) and not isinstance(source, Path):
            yield minari_sheet(source, f"Minari dataset {number}"), MINARI_EPISODE
        elif not isinstance(source, str | os.PathLike):
            yield frame_sheet(source, f"[data] frame {number}"), rules.episode
        else:
            for name in _matches(os.fspath(source), folder):
                path = (folder / name).resolve()
                if path in seen:
                    continue
                seen.add(path)
                if is_minari(path):
                    yield minari_sheet(path, name), MINARI_EPISODE
                else:
                    yield (
                        read_sheet(folder / name, name, rules.tab, rules.headings, rules.decimal),
                        rules.episode,
                    )


def _matches(pattern: str, folder: Path) -> list[str]:
    if os.path.exists(folder / pattern):
        return [pattern]
    if "\0" not in pattern and (names := glob.glob(pattern, root_dir=folder, recursive=True)):
        return sorted(names)
    parent = (folder / pattern).parent
    nearby = sorted(os.listdir(parent)) if os.path.isdir(parent) else []
    advice = suggestion(Path(pattern).name, nearby) if nearby else "paths are relative to the problem file"
    raise InputError(f"[data] files: no file matches `{pattern}`; {advice}")


class _Pairing:
    """One sheet's transitions. A *place* is a row's index once the rows are sorted by episode."""

    def __init__(
        self, sheet: Sheet, rules: Rules, episode_column: str | None, beforehand: Sequence[str]
    ) -> None:
        """`beforehand` lists the variables that are settled before a step's outcome is."""
        self._sheet, self._rules, self._beforehand = sheet, rules, beforehand
        self._schedule = [
            plain_name(name) for name in (episode_column, rules.time.column if rules.time else None) if name
        ]
        for reading in rules.readings.values():
            if not reading.is_formula:
                sheet.column(reading.text)
        episode = episode_numbers(sheet, episode_column)
        self._order = np.argsort(episode, kind="stable")
        self._episode = episode[self._order]
        self._clock = Clock(sheet, rules.time) if rules.time else None
        self._calendar = CALENDAR if self._clock and self._clock.has_calendar else ()
        self._readings = rules.with_next(self._calendar)
        offsets = [0, *(reading.offset for reading in self._readings.values())]
        self._back, self._ahead = -min(offsets), max(offsets)
        if episode_column is None and any(offsets):
            require_one_episode(sheet)

    def part(self) -> _Part:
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
            log, places = (
                log.without(gap, GAP, "rows are never paired across a gap"),
                places[~gap],
            )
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
        return _Part(
            replace(log, values=values),
            self._times(places),
            Excluded(rows, rule[aside], ground[aside]),
            partial(self._require_order, places),
        )

    def _require_order(self, places: Ints, kept: NDArray[np.bool_]) -> None:
        """Without a time column to pair by, the rows must look like consecutive steps."""
        if not self._clock and self._back + self._ahead:
            links = places[kept] - (not self._ahead)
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
            return Ground.STATE if name in self._beforehand else Ground.OUTCOME
        uses = {v: own for v, own in self._readings.items() if plain_name(name) in map(plain_name, own.names)}
        if STEP in uses:
            return Ground.SCHEDULE
        if any(variable in self._beforehand and own.offset >= 0 for variable, own in uses.items()):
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


def _joined(logs: Sequence[Log]) -> Log:
    for log in logs:
        if log.values.keys() != logs[0].values.keys():
            raise InputError(
                f"[data] time: of {logs[0].inputs[0].file} and {log.inputs[0].file}, one has dates and the "
                "other numbers; write both alike"
            )
    earlier = np.cumsum([0, *(log.episode.max(initial=-1) + 1 for log in logs[:-1])])
    exclusions = [
        replace(alike[0], count=sum(entry.count for entry in alike))
        for alike in zip(*(log.exclusions for log in logs), strict=True)
    ]
    return Log(
        {name: join_columns([log.values[name] for log in logs]) for name in logs[0].values},
        np.concatenate([log.row for log in logs]),
        np.concatenate([log.episode + count for log, count in zip(logs, earlier, strict=True)]),
        np.concatenate([log.position for log in logs]),
        np.concatenate([log.intact for log in logs]),
        np.concatenate([log.counted for log in logs]),
        tuple(entry for log in logs for entry in log.inputs),
        tuple(exclusions),
        any(log.selective for log in logs),
    )
