"""What the log says of the laws of the learned entries: bands around them, or runs to replay."""

from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ..certificate.fields import require, shown
from ..certificate.log import Key
from ..certificate.records import Noise, Problem
from ..learning.boxes import episodes, find_regimes, is_adaptive, keys_and_blur, regime_risk
from ..learning.ranks import band_ranks
from ..learning.records import Ridge
from ..learning.ridge import learn_ridge
from ..learning.risk import transitions
from ..learning.rows import Rows
from ..numbers.ranges import Range
from .staircase import Statements

MOST_REGIMES = 400

Band = dict[Key, tuple[Statements, Statements]]  # each regime's floors and ceilings


class Entry(NamedTuple):
    """A `[[noise]]`, or a learned variable as if it were one."""

    noise: Noise
    outside: dict[Key, int]
    residuals: dict[str, int]  # by the name of the draw: its outcome less `around`, as a node of the rows
    length: int  # the rows that a run needs
    ridge: Ridge | None = None


def noise_name(number: int, state: str) -> str:
    return f"#noise {number} of {state}"


def sampling_risk(problem: Problem) -> Fraction:
    return min(Fraction(1, 2**30), (1 - problem.confidence) / 4)


class Learned:
    """`bands` or `replays` has each draw that is used, by its name. A replay has a row for each run."""

    def __init__(self, problem: Problem, way: str | None) -> None:
        self.bands: dict[str, Band] = {}
        self.replays: dict[str, Range] = {}
        self.ridges: dict[int, Ridge] = {}  # by the number of their noise, and without c
        self.runs = self.trials = self.outside = 0
        self.room = sampling_risk(problem)  # for the risks of all proofs by samples
        if way is None or problem.log is None:
            return
        self.rows = Rows(problem, problem.log)
        entries = _entries(self.rows)
        delta = 1 - problem.confidence
        if way == "bands":
            share = (delta - self.room) / (len(entries) + sum(bool(entry.noise.linear) for entry in entries))
            for number, entry in enumerate(entries):
                if fitted := self._fitted(number, entry, share):
                    self._learn_bands(fitted, share)
        else:
            self.room = delta
            self._replay([entry for entry in entries if self.rows.problem.is_plain(entry.noise)], way)

    def _fitted(self, number: int, entry: Entry, risk: Fraction) -> Entry | None:
        """None if it has a linear mean, but no fit."""
        if entry.noise.linear is None:
            return entry
        if any(entry.outside.values()):
            return None
        ridge = learn_ridge(self.rows, entry.noise, entry.noise.linear, Fraction(0), risk / 2, True)
        if ridge is None:
            return None
        self.ridges[number] = replace(ridge, c=0.0)
        return entry._replace(ridge=ridge)

    def _draws(self, entry: Entry, blur: int) -> dict[str, Range]:
        """At each row of the log."""
        rows, ridge = self.rows, entry.ridge
        found, radius = (
            {name: rows.enclose(node) for name, node in entry.residuals.items()},
            rows.enclose(blur),
        )
        if ridge and entry.noise.linear:
            features = [rows.enclose(feature) for feature in entry.noise.linear.features]

            def dot(weights: list[float]) -> Range:
                return sum((x * weight for x, weight in zip(features, weights, strict=True)), Range.of(0))

            radius = sum((dot(row).square() for row in ridge.whitening), Range.of(0)).sqrt() * ridge.beta
            found = {x: found[x] - dot(theta) for x, theta in zip(found, ridge.theta.values(), strict=True)}
        return {name: draw + Range(-radius.high, radius.high) for name, draw in found.items()}

    def _learn_bands(self, entry: Entry, risk: Fraction) -> None:
        rows, noise = self.rows, entry.noise
        keys, blur = keys_and_blur(rows, noise)
        regimes, adaptive = list(find_regimes(rows, noise, keys)), is_adaptive(rows.problem, rows.log, noise)
        require(len(regimes) <= MOST_REGIMES, f"{shown(noise.name)} has more than {MOST_REGIMES} regimes")
        risk = regime_risk(risk, max(1, len(regimes)), entry.outside, adaptive and bool(keys))
        for name, draws in self._draws(entry, blur).items():
            self.bands[name] = {}
            for key, counted, samples in regimes:
                e = sum(entry.outside.get(k, 0) for k in {(), key})
                ranks = band_ranks(counted, risk / (2 * len(entry.residuals)), adaptive)
                levels = np.array([float(u) for u, r in ranks if r > e])
                places = np.array([r - e - 1 for _, r in ranks if r > e], np.intp)
                lows, highs = np.sort(draws.low[samples[:, 0]]), np.sort(draws.high[samples[:, 0]])[::-1]
                self.bands[name][key] = (levels, lows[places]), (1 - levels, highs[places])

    def _replay(self, entries: list[Entry], way: str) -> None:
        log, length = self.rows.log, max((entry.length for entry in entries), default=1)
        self.outside = sum(sum(entry.outside.values()) for entry in entries)
        if way == "episodes":
            _, self.trials, samples = episodes(log, length)
        else:
            samples = np.arange(log.size // length * length).reshape(-1, length)
            self.trials = int(log.counted[samples].all(axis=1).sum())
            if any(is_adaptive(self.rows.problem, log, entry.noise) for entry in entries):
                # The noise may have decided the number of blocks, so each number has its own part of the risk.
                place = (log.size + self.outside) // length + 1
                self.room /= place * (place + 1)
        self.runs = len(samples)
        for entry in entries:
            self.replays |= {name: self.rows.enclose(node)[samples] for name, node in entry.residuals.items()}


def _entries(rows: Rows) -> list[Entry]:
    problem, outside, entries = rows.problem, iter(rows.log.outside), []
    for number, noise in enumerate(problem.noises):
        residuals = {noise_name(number, x): rows.residual(x, around) for x, around in noise.around.items()}
        entries.append(Entry(noise, next(outside), residuals, max(1, transitions(problem))))
    for x, law in problem.learned_variables:
        noise = Noise(x.name, rows.number(Fraction(1)), {}, None, None, False, law.by, {}, {}, None)
        column = {x.name: rows.node("INPUT", payload=x.name)}
        entries.append(
            Entry(noise, next(outside), column, problem.horizon if x in problem.disturbances else 1)
        )
    return entries
