"""From the `[data]` table to a log: read each source, join their transitions, and screen them."""

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from verified_bounds.errors import InputError
from verified_bounds.model.laws import learned_names
from verified_bounds.model.logs.column import join_columns
from verified_bounds.model.logs.log import Log
from verified_bounds.model.problem import Problem
from verified_bounds.model.screening.exclusions import Excluded, charged
from verified_bounds.model.screening.repeats import copies
from verified_bounds.model.spelling import quoted, suggestion
from verified_bounds.readers.logs.log_rules import EpisodeFormula, Rules, read_rules
from verified_bounds.readers.logs.log_use import use_of
from verified_bounds.readers.logs.pairing import Pairing, Part
from verified_bounds.readers.logs.sheets.sheet import Sheet
from verified_bounds.readers.logs.sheets.sheet_file import read_sheet
from verified_bounds.readers.logs.sheets.sheet_frame import (
    MINARI_EPISODE,
    frame_sheet,
    is_minari,
    minari_sheet,
    require_rows_within_limit,
)
from verified_bounds.step.flows.logged import with_integrated_rows


def read_log(section: Mapping[str, Any], folder: Path, problem: Problem) -> Log:
    """The log of a problem that has none yet, screened for what it means to learn."""
    states = [state.name for state in problem.states]
    measured = [variable.name for variable in problem.disturbances + problem.parameters]
    wanted = [*sorted(learned_names(problem.laws)), *states, "x"][0]
    rules = read_rules(section, states, [*problem.actions, *measured], wanted)
    use = use_of(problem, rules.readings)
    parts, rows = [], 0
    for sheet, episode in _sheets(rules, Path(folder)):
        rows += len(sheet)
        require_rows_within_limit("[data] files", rows)
        if not len(sheet):
            raise InputError(f"{sheet.name} has no rows under its header; add them, or leave the file out")
        parts.append(Pairing(sheet, rules, episode, use).part())
    log = _joined([part.log for part in parts])
    if not len(log):
        lost = "; ".join(
            f"{entry.count:,} lost to {quoted(entry.when)}" for entry in log.exclusions if entry.count
        )
        raise InputError(
            f"[data]: no transition is left in {log.inputs[0].file} "
            f"({lost or 'no row has a successor in its episode'}); check `episode`, `time` and `exclude`"
        )
    log = _screened(problem, log.limited_to(use.kept), parts)
    for steps, digest in rules.set_aside:
        if steps >= len(log):
            raise InputError(
                f"[data] set_aside leaves none of the {len(log):,} logged steps; lower it, or log more"
            )
        if digest not in (None, log.digest(steps)):
            raise InputError(
                f"[data] set_aside: the {steps:,} steps from {log.where(0)} are not those that chose the policy. "
                "List the files so that new rows come last, and keep `columns` and `exclude`; or plan again"
            )
        log = log.after(steps)
    return log


def _screened(problem: Problem, log: Log, parts: Sequence[Part]) -> Log:
    if not learned_names(problem.laws) <= log.values.keys():
        return log  # validation refuses it, and names the column
    solved = partial(with_integrated_rows, problem) if problem.noises else lambda own: own
    stamps = [part.times for part in parts if part.times is not None]
    repeated, suspect = copies(problem, solved(log), np.concatenate(stamps) if stamps else None)
    log = replace(log, counted=~suspect)
    for part, kept in zip(
        parts, np.split(~repeated, np.cumsum([len(p.log) for p in parts[:-1]])), strict=True
    ):
        part.require_order(kept)
    if repeated.any():
        first = log.where(int(repeated.argmax()))
        log = log.without(repeated, "rows repeat earlier ones", f"a copy counts once; the first is {first}")
    asides = [part.excluded for part in parts]
    rules, grounds = (
        np.concatenate(arrays) for arrays in zip(*((a.rule, a.ground) for a in asides), strict=True)
    )
    return charged(
        problem, solved(log), Excluded(solved(_joined([aside.rows for aside in asides])), rules, grounds)
    )


def _sheets(rules: Rules, folder: Path) -> Iterator[tuple[Sheet, str | EpisodeFormula | None]]:
    """Each source once, with what tells its episodes apart."""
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
