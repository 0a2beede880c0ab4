"""The proof `samples`: order statistics of the bounds on independent runs."""

import hashlib
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial

import numpy as np

from ..certificate.fields import require
from ..certificate.law_claims import SIZES
from ..certificate.records import Facts, LawClaim, Samples, Tail
from ..control import advance, parallel, threads
from ..formulas.evaluation import constant_ranges
from ..learning.knowledge import Knowledge
from ..learning.ranks import band_ranks, miss_at, rank_at
from ..numbers.ranges import Range, doubles_around
from .learned import Learned
from .named import Truncated
from .runs import Effort, Runs
from .staircase import TICKET, Staircase, of_index
from .system import Draw, Index, RandomSystem, Replay

WORDS = 4  # from each value of Philox's counter
STORE, MOST_RUNS = 2**23, 2**13  # ranges of draws, and runs, at once
# Joins and forks are chosen discontinuously, so other rounding can fall short on many runs.
EFFORTS = (Effort(), Effort(join=0), Effort(richer=2), Effort(richer=2, join=0, splits=1))


def prove_by_samples(
    knowledge: Knowledge, learned: Learned, claim: LawClaim, proof: Samples, wanted: Callable[[], float]
) -> Iterator[Facts]:
    """First by the hints. Asked again, it tries harder on the runs below `wanted()`, and each keeps its best."""
    fits = proof.runs == learned.runs if learned.replays else proof.runs in SIZES
    require(fits, f"a proof by samples cannot have {proof.runs:,} runs")
    system = RandomSystem(knowledge, learned, by_levels=True)
    draws = [_as_sampled(system, proof, draw) for draw in system.draws]
    size = min(STORE // (system.horizon * len(system.variables)), MOST_RUNS, proof.runs // threads())
    size = WORDS * (size // WORDS + 1)
    counts = (learned.trials, learned.outside, 1) if learned.replays else (proof.runs, 0, len(SIZES))
    values = np.full(proof.runs, -np.inf)

    def improve(runs: Runs, goal: float, first: int) -> None:
        own = values[first : first + size]
        if len(short := np.flatnonzero(own < goal)):
            starts, noise = _ranges(system, draws, proof.seed, first, len(own))
            own[short] = np.maximum(own[short], runs.bounds(starts[:, short], noise[:, :, short]))
        advance(len(own) / proof.runs)

    for number, effort in enumerate(EFFORTS):
        goal = wanted() if number else np.inf
        runs = Runs(system, claim, proof, effort, goal)
        parallel(partial(improve, runs, goal), range(0, proof.runs, size))
        yield Facts(tails=_tails(proof, np.sort(values), *counts))


def _as_sampled(system: RandomSystem, proof: Samples, draw: Draw) -> Draw:
    """With a staircase in place of a named or finite law."""
    if isinstance(draw.law, Truncated):
        return draw._replace(law=[draw.law.staircase(proof.edges[draw.law.name])])
    if isinstance(draw.law, Index):
        ends = [system.finish(end) for pair in system.cumulative(draw.law) for end in pair]
        found = constant_ranges(system.graph, [system.graph.zero, *ends])[1:]
        return draw._replace(law=[of_index(Range(found.low[::2], found.high[1::2]))])
    return draw


def tickets(seed: int, name: str, first: int, count: int) -> np.ndarray:
    """From the word numbered `first`, which is a multiple of four."""
    stream = int.from_bytes(hashlib.sha256(name.encode()).digest()[:16], "little")
    words = np.random.Philox(key=seed, counter=(stream << 128) + first // WORDS).random_raw(count)
    return (words >> np.uint64(64 - TICKET)).view(np.int64)


def _ranges(
    system: RandomSystem, draws: list[Draw], seed: int, first: int, count: int
) -> tuple[Range, Range]:
    """For these runs: states × runs at the start, and steps × disturbances × runs."""
    states = len(system.states)
    starts, noise = (
        Range(*(np.tile(end[:, None], (steps, 1, count)) for end in (box.low, box.high)))
        for box, steps in ((system.start, 1), (system.noise, system.horizon))
    )
    for variables, law in draws:
        table, offset = (starts, 0) if variables[0] < states else (noise, states)
        steps = len(table.low)
        if isinstance(law, Replay):
            found = [law.draws[first : first + count, np.arange(steps).clip(max=law.draws.low.shape[1] - 1)]]
        else:
            name = system.declared[variables[0]].name
            drawn = tickets(seed, name, first * steps, count * steps).reshape(count, steps)
            found = _at(law, drawn)
        for variable, ends in zip(variables, found, strict=True):
            table.low[:, variable - offset], table.high[:, variable - offset] = ends.low.T, ends.high.T
    return starts[0], noise


def _at(law: Truncated | list[Staircase] | Index | None, drawn: np.ndarray) -> list[Range]:
    if isinstance(law, list):
        return [staircase.at(drawn) for staircase in law]
    return [Range(drawn * 2.0**-TICKET, (drawn + 1) * 2.0**-TICKET)]


def _tails(proof: Samples, values: np.ndarray, n: int, outside: int, sizes: int) -> list[Tail]:
    """From the bounds in rising order. The risks are shared among so many sizes."""
    band_risk, risk = proof.band_risk / sizes, proof.risk / sizes
    ranks = list(band_ranks(n, band_risk, False)) if band_risk else []
    if risk and proof.miss is not None:
        ranks.append((proof.miss, rank_at(n, proof.miss, risk)))
    bounds = [(float(values[r - outside - 1]), miss) for miss, r in ranks if r > outside]
    tails = [(Fraction(bound), miss) for bound, miss in bounds if bound > -np.inf]
    if risk and proof.threshold is not None:
        below = int(np.count_nonzero(values < doubles_around(proof.threshold)[1]))
        tails.append((proof.threshold, miss_at(below + outside, n, risk)))
    return tails
