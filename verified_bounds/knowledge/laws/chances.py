"""All that is known of a problem's laws, checked once. Every number is recomputed from the rows."""

import itertools
from collections.abc import Sequence
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np

from verified_bounds.errors import InputError
from verified_bounds.knowledge.evidence import FALSE_ALARM
from verified_bounds.knowledge.laws.bands import Bands, learn_bands
from verified_bounds.knowledge.laws.experts import stated_band
from verified_bounds.knowledge.laws.replay import Replay, replay_of
from verified_bounds.knowledge.laws.samples import Samples, is_plain, samples_of
from verified_bounds.knowledge.laws.staircase import Staircase
from verified_bounds.knowledge.laws.tested_columns import require_fit
from verified_bounds.knowledge.learned.entry import name_of
from verified_bounds.knowledge.statistics.association import are_associated
from verified_bounds.knowledge.statistics.locality import Tails
from verified_bounds.model.laws import Banded, Named
from verified_bounds.model.problem import LinearMean, Problem
from verified_bounds.model.regimes import learned_entries, unlearned_columns
from verified_bounds.model.rows import Rows

if TYPE_CHECKING:
    from verified_bounds.knowledge.laws.named import NamedLaw

_TESTS = FALSE_ALARM / 5
_SAMPLING_RISK = Fraction(1, 2**30)
ONE_EPISODE = (
    "The whole log is one episode. If a column tells episodes apart, name it as `episode` in [data]."
)
_KEY = "`independent_draws = true`"


class Chances:
    """What is learned is either `bands` or a `replay`, and errs with a chance of at most `risk` of that kind."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.stated: dict[str, NamedLaw | Staircase] = {}
        self.bands: list[Bands] = []
        self.replay: Replay | None = None
        self.risk = Fraction(0)
        self.sampling_risk = min(_SAMPLING_RISK, (1 - problem.confidence) / 4)  # for our own draws
        self.tails: list[Tails] = []
        self.notes: list[str] = []
        levels: dict[object, dict[float, tuple[float, float]]] = {}  # equal laws work theirs out once
        for variable in problem.variables:
            law = problem.laws.get(variable.name)
            if isinstance(law, Named):
                from verified_bounds.knowledge.laws import named  # Arb is slow to load

                known = levels.setdefault(
                    (law.family, *law.constants.items(), variable.low, variable.high), {}
                )
                self.stated[variable.name] = named.NamedLaw(problem, variable, law, known)
            elif isinstance(law, Banded):
                self.stated[variable.name] = band = stated_band(problem, variable, law)
                if band.crossing() is not None:
                    raise InputError(
                        f"no law of whole numbers fits the percentiles of {variable.name}; widen them"
                    )
        for name in (columns := unlearned_columns(problem)):
            if name in self.stated and problem.log is not None:
                require_fit(name, self.stated[name], problem.log, _TESTS / 4 / len(columns))
            self.notes.append(
                f"The law of {name} is stated, so no bound rests on its column. `learn` would use it."
            )
        if learned_entries(problem):
            self._learn()

    @property
    def samples(self) -> Sequence[Samples]:
        """Of each learned entry that is used."""
        return [bands.samples for bands in self.bands] if self.replay is None else self.replay.entries

    @property
    def learned(self) -> str | None:
        """How the log is used, as a certificate says it."""
        return f"{self.replay.unit}s" if self.replay else "bands" if self.risk else None

    @property
    def draws_afresh(self) -> bool:
        """Whether a sampled run has any draw that is not replayed."""
        laws = self.problem.laws.values()
        return self.replay is None or not all(isinstance(law, Banded) and law.learn for law in laws)

    def _learn(self) -> None:
        problem, entries = self.problem, learned_entries(self.problem)
        assert problem.log is not None
        rows, false_alarm = Rows.of(problem, problem.log), _TESTS / (4 * len(entries))
        by_episodes = any(noise.independent == "episodes" for noise in entries)
        # No log can show that coordinates are independent: a shock that they share may be too rare to be in it.
        outcomes = list(dict.fromkeys(noise.outcome(name) for noise in entries for name in noise.around))
        by_blocks = not by_episodes and len(outcomes) > 1 and not problem.independent_draws
        if by_blocks and not all(is_plain(rows, noise) for noise in entries):
            raise InputError(
                f"nothing says whether the draws of {outcomes[0]} and {outcomes[1]} depend on each other. If all that "
                f"is learned is independent, write {_KEY} at the top. Otherwise remove `when`, `by` and any learned "
                "mean, so that whole rows can be replayed."
            )
        self.risk = 1 - problem.confidence
        share = (self.risk - self.sampling_risk) / (
            len(entries) + sum(isinstance(noise.mean, LinearMean) for noise in entries)
        )
        found = []
        for place, noise in enumerate(entries):
            if by_episodes and not is_plain(rows, noise):
                self.notes.append(f"Episodes are replayed, and {name_of(noise)} cannot be: it is not used.")
            elif (samples := samples_of(rows, noise, place, share, false_alarm)).draws:
                found.append(samples)
            else:
                self.notes.append(f"The mean of {name_of(noise)} could not be fitted: it is not used.")
        if by_episodes:
            self.replay = replay_of(found, by_episodes=True, risk=self.risk)
            self.notes += [ONE_EPISODE] * (len(np.unique(problem.log.episode)) == 1)
            return
        self.tails = [samples.tested(false_alarm) for samples in found]
        if by_blocks:
            self.replay = replay_of(found, by_episodes=False, risk=self.risk)
            self.notes.append(
                f"The draws of {outcomes[0]} and {outcomes[1]} may depend on each other, so blocks of whole rows are "
                f"replayed. If all that is learned is independent, {_KEY} gets much more from the log."
            )
            return
        if pair := _associated(found, false_alarm):
            raise InputError(
                f"the log refutes `independent_draws`: {pair} depend on each other. Remove it, so that whole rows "
                "are replayed; or learn the part that they share as one column, and the rest as another."
            )
        self.bands = [learn_bands(samples, share, false_alarm) for samples in found]


def _associated(entries: Sequence[Samples], false_alarm: Fraction) -> str | None:
    """Two coordinates whose draws in one row are clearly not independent."""
    coordinates = [(entry, name) for entry in entries for name in entry.draws]
    if len(coordinates) < 2:
        return None
    graded = [(entry.noise.outcome(name), entry.graded(name)) for entry, name in coordinates]
    pairs = [(a, b) for a, b in itertools.combinations(graded, 2) if a[0] != b[0]]
    for (one, first), (other, second) in pairs:
        both = ~np.isnan(first + second)
        if are_associated(first[both], second[both], false_alarm / len(pairs)):
            return f"the draws of {one} and {other}"
    return None
