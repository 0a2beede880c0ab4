"""A starter problem whose variables are a log's columns. Their roles are guessed from their headings."""

import glob
import os
import re
import unicodedata
from pathlib import Path

import numpy as np
import polars as pl
import tomli_w

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.errors import InputError
from verified_bounds.model.names import name_fault
from verified_bounds.readers.logs.sheets.sheet import Sheet
from verified_bounds.readers.logs.sheets.sheet_file import read_sheet

_EPISODE = re.compile(r"(episode|ep|run|trial|trajectory|traj|rollout)(_?(id|no|number|index))?")
_TIME = re.compile(r"(time|timestamp|date|datetime)(_\w+)?|step_|timestep|day")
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
{unused}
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


class _Guess:
    """The role of each column. Columns go by names that a formula can spell."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet, self.headings = sheet, _named(sheet.headings)
        named = self.headings.items()
        self.episode = next((heading for name, heading in named if _EPISODE.fullmatch(name)), None)
        # A capital T is more often a temperature.
        self.time = next(
            (heading for name, heading in named if heading == "t" or _TIME.fullmatch(name)), None
        )
        self.values = {
            name: values
            for name, heading in named
            if heading not in (self.episode, self.time) and not _OUTCOME.fullmatch(name.rstrip("_"))
            if (values := _numbers(sheet, heading)) is not None
        }
        outcomes = {found[1] or found[2]: name for name in self.values if (found := _NEXT.fullmatch(name))}
        self.later = {state: name for state, name in outcomes.items() if state in self.values}
        self.states = list(
            self.later or [name for name in self.values if not _ACTION.fullmatch(name)] or self.values
        )
        self.actions = [name for name in self.values if name not in [*self.states, *self.later.values()]]

    def columns(self) -> dict[str, str]:
        own = {name: self.headings[name] for name in self.states + self.actions}
        return own | {f"next.{state}": self.headings[name] for state, name in self.later.items()}

    def typical(self, name: str) -> str:
        return f"{np.nanmedian(self.values[name]):.6g}"

    def span(self, name: str) -> str:
        return f"[{np.nanmin(self.values[name]):.6g}, {np.nanmax(self.values[name]):.6g}]"

    def largest_change(self, state: str) -> float:
        if self.later:
            following = self.values[self.later[state]]
        else:
            episode = 0 if self.episode is None else self.sheet.column(self.episode)
            frame = pl.DataFrame({"value": self.values[state]}).with_columns(episode=episode)
            following = frame.select(pl.col("value").shift(-1).over("episode")).to_series().to_numpy()
        return float(np.nan_to_num(np.abs(following - self.values[state])).max(initial=0))


def starter_from_log(log: Path, folder: Path, tab: str | None = None) -> str:
    """The text of a problem file that will lie in `folder`."""
    guess = _Guess(read_sheet(log, str(log), tab, ()))
    if not guess.states:
        raise InputError(
            f"{log} has no column of numbers that could be a state; it needs a row of names, then rows"
        )
    first, columns = guess.states[0], guess.columns()
    unused = [
        own for own in guess.headings.values() if own not in [*columns.values(), guess.episode, guess.time]
    ]
    return _TEMPLATE.format(
        title=_quoted(f"A policy for {log.name}"),
        horizon=_HORIZON,
        first=first,
        reward=f"-abs({first} - {guess.typical(first)})".replace("- -", "+ "),
        start="\n".join(f"{_key(name)} = {guess.span(name)}  # EDIT" for name in guess.states),
        policy="\n".join(f"{_key(name)} = {guess.typical(name)}  # EDIT" for name in guess.actions)
        or '# action = "0"',
        data="\n".join(_data_lines(log, folder, tab, guess.episode, guess.time)),
        pairing="Each row is one step." if guess.later else "The next state is in the next row.",
        columns="\n".join(f"{_key(name)} = {_quoted(heading)}" for name, heading in columns.items()),
        unused=f"# Not used: {', '.join(map(_quoted, unused))}\n" if unused else "",
        expert="\n".join(_expert_line(name, 2 * guess.largest_change(name)) for name in guess.states),
        around=", ".join(f'{_key(name)} = "{name}"' for name in guess.states),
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


def _numbers(sheet: Sheet, heading: str) -> Floats | None:
    """Nothing for a column of labels. A few bad cells become NaN: the problem's reader will refuse them by row."""
    values, unread = sheet.try_numbers(sheet.column(heading))
    if 2 * unread.sum() >= len(unread):
        return None
    return np.where(unread, np.nan, np.clip(values.ends[0], -1e300, 1e300))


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


def _expert_line(state: str, change: float) -> str:
    reach = f"{float(f'{change:.2g}'):g}"
    return f'next.{_key(state)} = ["{state} - {reach}", "{state} + {reach}"]  # EDIT'


def _quoted(text: str) -> str:
    return tomli_w.dumps({"text": text}).removeprefix("text = ").removesuffix("\n")


def _key(dotted: str) -> str:
    """TOML's bare keys are ASCII."""
    return ".".join(part if part.isascii() else _quoted(part) for part in dotted.split("."))
