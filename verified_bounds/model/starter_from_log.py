"""A starter problem whose variables are a log's columns. Their roles are guessed from their headings."""

import glob
import os
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import tomli_w

from verified_bounds.arithmetic.jit import Floats
from verified_bounds.errors import InputError
from verified_bounds.model.names import name_fault
from verified_bounds.model.sheet import Sheet
from verified_bounds.model.sheet_file import read_sheet

_EPISODE = re.compile(r"(episode|ep|run|trial|trajectory|traj|rollout)(_?(id|no|number|index))?")
_TIME = re.compile(r"t|(time|timestamp|date|datetime|step|timestep|day)(_\w+)?")
_OUTCOME = re.compile(r"reward|return|done|terminal|terminated|truncated|index")
_ACTION = re.compile(r"u[\dxyz]?|(u|act|action|control|input|command|cmd)(_\w+|\d+)?")
_NEXT = re.compile(r"next_(\w+)|(\w+)_next")
_HORIZON = 20

_TEMPLATE = """\
# A starter problem for a log. Which columns are states and which are actions is a guess from their headings.
# Every line marked EDIT holds a placeholder. Formulas have Python's syntax.
title = {title}

# The return is the sum of this many rewards.
horizon = {horizon}  # EDIT
reward = "{reward}"  # EDIT

# Every state, and where it may start. These are the ranges in the log.
[start]
{start}

# Every action, as a formula of the state. If a column above is an action, move it here.
[policy]
{policy}

[data]
{data}
# exclude = [{{ when = "{first} > 1000", why = "the sensor failed" }}]

# Each variable's column. {pairing}
[data.columns]
{columns}

# What is sure of the next state. The log can refute this, but never confirm it: state what you know.
[[expert]]
name = "placeholder: twice the largest change in the log"  # EDIT
{expert}

# Narrow that with the log, in either way. `verified-bounds inspect` says what the log supports.
# 1. next = around + noise, with a box for the noise that holds at each step with probability alpha.
# [[noise]]
# name = "model error"
# around = {{ {around} }}
# alpha = 0.99
#
# 2. next = around + an unknown function with this Lipschitz constant + noise of at most this size.
# [lipschitz]
# around = {{ {around} }}
# transition = 1
# norm = "l2"
# noise = 0
"""


@dataclass(frozen=True)
class _Column:
    heading: str
    values: Floats  # NaN where a cell holds no number

    def typical(self) -> str:
        return f"{np.nanmedian(self.values):.6g}"


def starter_from_log(log: Path, folder: Path, tab: str | None = None) -> str:
    """The text of a problem file that will lie in `folder`."""
    sheet = read_sheet(log, str(log), tab, ())
    headings = _named(sheet.headings)
    episode = next((headings[name] for name in headings if _EPISODE.fullmatch(name)), None)
    time = next((headings[name] for name in headings if _TIME.fullmatch(name.rstrip("_"))), None)
    columns = {
        name: column
        for name, heading in headings.items()
        if heading not in (episode, time)
        and not _OUTCOME.fullmatch(name)
        and (column := _numbers(sheet, heading))
    }
    later = {
        state: name
        for name in columns
        if (found := _NEXT.fullmatch(name)) and (state := found[1] or found[2]) in columns
    }
    states = list(later) or [name for name in columns if not _ACTION.fullmatch(name)] or list(columns)
    if not states:
        raise InputError(
            f"{log} has no column of numbers that could be a state; it needs a row of names, then the rows"
        )
    actions = [name for name in columns if name not in states and name not in later.values()]
    following = {
        name: columns[later[name]].values if later else np.append(columns[name].values[1:], np.nan)
        for name in states
    }
    if episode is not None and not later:
        following = {name: _next_in_episode(sheet, episode, columns[name].values) for name in states}
    read = {name: name for name in states + actions} | {
        f"next.{state}": name for state, name in later.items()
    }
    return _TEMPLATE.format(
        title=_quoted(f"A policy for {log.name}"),
        horizon=_HORIZON,
        first=states[0],
        reward=f"-abs({states[0]} - {columns[states[0]].typical()})".replace("- -", "+ "),
        start="\n".join(
            f"{_key(name)} = [{np.nanmin(columns[name].values):.6g}, {np.nanmax(columns[name].values):.6g}]  # EDIT"
            for name in states
        ),
        policy="\n".join(f"{_key(name)} = {columns[name].typical()}  # EDIT" for name in actions)
        or '# action = "0"',
        data="\n".join(_data_lines(log, folder, tab, episode, time)),
        pairing="Each row is one step." if later else "The next state is in the next row.",
        columns="\n".join(f"{_key(key)} = {_quoted(columns[name].heading)}" for key, name in read.items()),
        expert="\n".join(_expert_line(name, following[name] - columns[name].values) for name in states),
        around=", ".join(f'{_key(name)} = "{name}"' for name in states),
    )


def _named(headings: tuple[str, ...]) -> dict[str, str]:
    """Each heading, by a name that a formula can spell."""
    names: dict[str, str] = {}
    for heading in filter(None, headings):
        plain = unicodedata.normalize("NFKC", heading).lower()
        name = "_".join("".join(c if c != "_" and f"_{c}".isidentifier() else " " for c in plain).split())
        name = name if name.isidentifier() else f"x{name}"
        while name in names or name_fault(name):
            name += "_"
        names[name] = heading
    return names


def _numbers(sheet: Sheet, heading: str) -> _Column | None:
    """Nothing for a column of labels. A few bad cells are left for the problem's reader to refuse by row."""
    values, unread = sheet.try_numbers(sheet.column(heading))
    if 2 * unread.sum() >= len(unread):
        return None
    return _Column(heading, np.where(unread, np.nan, np.clip(values.ends[0], -1e300, 1e300)))


def _next_in_episode(sheet: Sheet, episode: str, values: Floats) -> Floats:
    frame = sheet.column(episode).alias("episode").to_frame().with_columns(value=values)
    return frame.select(pl.col("value").shift(-1).over("episode")).to_series().to_numpy()


def _data_lines(log: Path, folder: Path, tab: str | None, episode: str | None, time: str | None) -> list[str]:
    relative = Path(os.path.relpath(log.resolve(), folder.resolve())).as_posix()
    lines = [f"files = [{_quoted(glob.escape(relative))}]"]
    lines += [] if tab is None else [f"sheet = {_quoted(tab)}"]
    lines.append(
        f"episode = {_quoted(episode)}" if episode else '# episode = "run"  # if the file holds several runs'
    )
    if time is not None:
        lines.append(f'# time = {{ column = {_quoted(time)}, every = "1 h" }}  # so that no step spans a gap')
    return lines


def _expert_line(state: str, changes: Floats) -> str:
    reach = f"{2 * np.nan_to_num(np.abs(changes)).max(initial=0):.2g}"
    return f'next.{_key(state)} = ["{state} - {reach}", "{state} + {reach}"]  # EDIT'


def _quoted(text: str) -> str:
    return tomli_w.dumps({"text": text}).removeprefix("text = ").removesuffix("\n")


def _key(dotted: str) -> str:
    """TOML's bare keys are ASCII."""
    return ".".join(part if part.isascii() else _quoted(part) for part in dotted.split("."))
