"""From the `[data]` table to a log: read each source, pair its rows, then exclude."""

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.jit import Ints
from verified_bounds.errors import InputError
from verified_bounds.model.exact import NoValue
from verified_bounds.model.formula import parse_formula
from verified_bounds.model.graph import Graph
from verified_bounds.model.logs.column import Column, join_columns
from verified_bounds.model.logs.episodes import episode_numbers
from verified_bounds.model.logs.log import Input, Log
from verified_bounds.model.logs.log_formula import RowFormula
from verified_bounds.model.logs.log_rules import Reading, Rules, read_rules
from verified_bounds.model.logs.log_time import CALENDAR, Clock
from verified_bounds.model.logs.sheet import Sheet
from verified_bounds.model.logs.sheet_file import read_sheet
from verified_bounds.model.logs.sheet_frame import (
    MINARI_EPISODE,
    frame_sheet,
    is_minari,
    minari_sheet,
    require_rows_within_limit,
)
from verified_bounds.model.spelling import quoted, suggestion


def read_log(section: Mapping[str, Any], folder: Path, states: Sequence[str], actions: Sequence[str]) -> Log:
    """`actions` may also list other variables that a log records, such as a measured disturbance."""
    rules = read_rules(section, list(states), list(actions))
    logs, rows = [], 0
    for sheet, episode in _sheets(rules, Path(folder)):
        rows += len(sheet)
        require_rows_within_limit("[data] files", rows)
        if not len(sheet):
            raise InputError(f"{sheet.name} has no rows under its header; add them, or leave the file out")
        logs.append(_Pairing(sheet, rules, episode).log())
    log = _joined(logs)
    if not len(log):
        lost = "; ".join(
            f"{entry.count:,} lost to {quoted(entry.when)}" for entry in log.exclusions if entry.count
        )
        raise InputError(
            f"[data]: no transition is left in {log.inputs[0].file} "
            f"({lost or 'no row has a successor in its episode'}); check `episode`, `time` and `exclude`"
        )
    return log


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
                    yield read_sheet(folder / name, name, rules.tab, rules.headings), rules.episode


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

    def __init__(self, sheet: Sheet, rules: Rules, episode_column: str | None) -> None:
        self._sheet, self._rules = sheet, rules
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

    def log(self) -> Log:
        episode = self._episode
        places = np.arange(self._back, len(episode) - self._ahead)
        places = places[episode[places - self._back] == episode[places + self._ahead]]
        log = Log(
            {},
            self._sheet.rows[self._order[places]],
            episode[places],
            places - np.searchsorted(episode, episode[places]) - self._back,
            np.ones(len(places), np.bool_),
            (Input(self._sheet.name, self._sheet.sha256, len(places), 0),),
        )
        if self._clock:
            lateness = self._clock.lateness(self._order[:-1], self._order[1:])
            gap = self._spans(lateness > 0, places)
            log, places = (
                log.without(gap, "a gap in time", "rows are never paired across a gap"),
                places[~gap],
            )
        for when, why in self._rules.exclusions:
            excluded = self._formula(when, places, self._readings).holds()
            log, places = log.without(excluded, when.text, why), places[~excluded]
        if self._clock and (hasty := places[self._spans(lateness < 0, places)]).size:
            start = hasty[0] - self._back
            link = start + int(np.argmax(lateness[start:] < 0))
            raise self._clock.too_soon(int(self._order[link]), int(self._order[link + 1]))
        return replace(log, values={name: self._read(own, places) for name, own in self._readings.items()})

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
        tuple(entry for log in logs for entry in log.inputs),
        tuple(exclusions),
    )
