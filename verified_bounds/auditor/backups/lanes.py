"""Lanes: for each source and whole k, an upper bound on the chance that what is still to come is below k·spacing."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ..certificate.records import Tail
from ..control import tick
from ..numbers.ranges import UNIT, Range
from .functions import all_but_exact, mean_of
from .links import Links
from .outcomes import Outcomes, spread

WIDTH = 64  # lanes are worked on in blocks of so many
AT_ONCE = 2**11  # blocks
SURE = 1 - 0.999e-9  # a lane above this is taken as 1
LEAST = 2.0**-510  # a lane or a mass that is not 0 is raised to this, so that no product underflows
FAR = 2.0**40  # spacings, beyond which a reward is not followed


class Lanes(NamedTuple):
    """A source has so many lanes from the one numbered `first`. That one serves for all below, and all above are 1.

    `values` has each source's in turn, with a block of those others on either side.
    """

    first: np.ndarray
    sizes: np.ndarray
    values: np.ndarray

    def tails(self, spacing: Fraction) -> list[Tail]:
        """Of the first source."""
        own = self.values[WIDTH : WIDTH + self.sizes[0]].tolist()
        return [(k * spacing, Fraction(miss)) for k, miss in enumerate(own, int(self.first[0]))]


ENDED = Lanes(np.zeros(1, np.int64), np.ones(1, np.int64), np.repeat([0.0, 1.0], [WIDTH + 1, WIDTH]))


def joined(batches: Sequence[Lanes]) -> Lanes:
    return Lanes(*map(np.concatenate, zip(*batches, strict=True)))


class Moves(NamedTuple):
    """The ways from outcomes to the next step's sources, in order of the outcomes."""

    outcome: np.ndarray
    target: np.ndarray  # -1 where the run ends
    least: np.ndarray  # of the reward
    lost: np.ndarray  # for each outcome: it has no bound
    masses: list[Range]


def moves_of(links: Links) -> Moves:
    link, cell = links.cover.pairs()
    ending = np.flatnonzero(links.may_end)
    link, target = np.append(link, ending), np.append(cell, np.full(len(ending), -1))
    outcome, least, lost = links.outcome[link], links.least[link], links.lost.copy()
    lost[links.outcome[links.cover.anywhere]] = True
    order = np.lexsort((least, target, outcome))
    # Of the moves from one outcome to one target, only that with the least reward matters.
    new = (np.diff(outcome[order], prepend=-1) != 0) | (np.diff(target[order], prepend=-1) != 0)
    return Moves(outcome[order[new]], target[order[new]], least[order[new]], lost, links.masses)


def pays(least: np.ndarray, weight: Range, spacing: Fraction, multiples: bool) -> np.ndarray:
    """In spacings. `multiples` says that every reward is a whole number of them."""
    low = (Range(least, np.inf) * weight * spacing.denominator / spacing.numerator).low
    return np.minimum(np.ceil(low) if multiples else np.floor(low), FAR)


class Backup:
    """The next step's lanes, ready for a backup."""

    def __init__(self, after: Sequence[Lanes], slack: float) -> None:
        self.after, self.slack = joined([*after, ENDED]), slack
        sizes = self.after.sizes + 2 * WIDTH
        self.places = np.cumsum(sizes) - sizes + WIDTH
        self.blocks = np.lib.stride_tricks.sliding_window_view(self.after.values, WIDTH)

    def back_up(self, moves: Moves, paid: np.ndarray, outcomes: Outcomes) -> Lanes:
        after, sources = self.after, len(moves.lost) // outcomes.count
        lost = moves.lost.copy()
        lost[moves.outcome[~(paid >= -FAR) | (after.sizes[moves.target] == 0)]] = True
        kept = ~lost[moves.outcome]
        outcome, target = moves.outcome[kept], moves.target[kept]
        begin = after.first[target] + paid[kept].astype(np.int64)  # where each move's own lanes begin
        counts = np.bincount(outcome, minlength=len(lost))
        starts = np.cumsum(counts) - counts

        first, end = np.full(sources, 2**61), np.full(sources, -(2**61))
        np.minimum.at(first, outcome // outcomes.count, begin)
        np.maximum.at(end, outcome // outcomes.count, begin + after.sizes[target])
        first = np.where(first < end, first, 0)
        sizes = np.maximum(1, -((first - end) // WIDTH))
        source, block = spread(sizes)
        values, size = np.empty((len(source), WIDTH)), max(1, AT_ONCE // outcomes.count)
        for part in (slice(start, start + size) for start in range(0, len(source), size)):
            own = (source[part, None] * outcomes.count + np.arange(outcomes.count)).ravel()
            k = np.repeat(first[source[part]] + WIDTH * block[part], outcomes.count)
            worst = np.ones((len(own), WIDTH))
            for rank in range(counts[own].max()):
                tick()
                some = np.flatnonzero(counts[own] > rank)
                move = starts[own[some]] + rank
                shift = np.clip(k[some] - begin[move], -WIDTH, after.sizes[target[move]])
                found = self.blocks[self.places[target[move]] + shift]
                worst[some] = np.maximum(worst[some], found) if rank else found
            values[part] = _mean(worst, moves.masses, source[part])
        return self._trimmed(values.ravel(), first, sizes * WIDTH)

    def _trimmed(self, values: np.ndarray, first: np.ndarray, sizes: np.ndarray) -> Lanes:
        """From so many lanes for each source in turn."""
        starts, places = np.cumsum(sizes) - sizes, np.arange(len(values))

        def first_where(condition: np.ndarray) -> np.ndarray:
            found = np.minimum.reduceat(np.where(condition, places, len(values)), starts)
            return np.minimum(found, starts + sizes)

        end = first_where(values > SURE)
        begin = np.minimum(first_where(values > np.repeat(values[starts] + self.slack, sizes)), end) - 1
        begin = np.maximum(begin, starts)
        source, place = spread(end - begin + 2 * WIDTH)
        place = begin[source] + np.maximum(place - WIDTH, 0)
        kept = np.where(place < end[source], values.take(place, mode="clip"), 1.0)
        return Lanes(first + begin - starts, end - begin, kept)


def _mean(lanes: np.ndarray, masses: list[Range], source: np.ndarray) -> np.ndarray:
    """From a block for each of these sources and each outcome, to one for each source."""
    for mass in masses[::-1]:
        parts = len(mass.low)
        lanes = lanes.reshape(len(source), -1, parts, WIDTH)
        mass = mass[:, source] if mass.low.shape[1] > 1 else mass
        if all_but_exact(mass).all():
            weights = np.where(mass.high > 0, np.maximum(mass.high, LEAST), 0.0).transpose(1, 2, 0)
            lanes = (weights[:, :, None] @ lanes) * (1 + (parts + 4) * UNIT * 1.01)
        else:
            lanes = -mean_of(-np.moveaxis(lanes, 2, 0)[None], mass[..., None])[0]
        lanes = np.where(lanes > 0, np.clip(lanes, LEAST, 1.0), 0.0)
    return lanes.reshape(len(source), WIDTH)
