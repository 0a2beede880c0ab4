"""Shares time among strategies: most goes to the one that looks set to finish first.

All seconds here are of counted work.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from verified_bounds.search.strategy import Proof, Strategy

_RUNNER_UP = 0.12  # the time given to a strategy that looks worse, relative to the favourite's
_BEYOND_FORESIGHT = math.log(1e7)
_PATIENCE, _FORESIGHT = 0.6, 60.0  # seconds
_FAST = 0.2  # as a power of the time
_IN_SIGHT = 10.0  # tolerances
_QUICK = 0.004  # seconds that any round may be taken to cost


class Standing(NamedTuple):
    seconds: float
    bound: float
    share: float


# How far a standing is from the aim: about 1 when there, and infinite when there is no telling.
Distance = Callable[[Standing], float]


@dataclass(eq=False)
class Entry:
    strategy: Strategy
    prior: float  # its share of the time, before anything is known
    next_round: float  # a guess at the seconds that it will take
    seconds: float = 0.0
    proof: Proof | None = None  # with the best bound
    widest: Proof | None = None  # with the best share
    share: float = 0.0
    history: list[Standing] = field(default_factory=list)
    exhausted: bool = False

    @property
    def ceiling(self) -> float:
        """The most that it can prove: infinite if there is no telling."""
        return getattr(self.strategy, "ceiling", math.inf)

    def record(self, proof: Proof | None, share: float, seconds: float) -> None:
        self.seconds, self.next_round = self.seconds + seconds, 1.5 * seconds
        if proof is None:
            self.exhausted = True
            return
        if self.proof is None or proof.start_bounds.bound >= self.proof.start_bounds.bound:
            self.proof = proof
        if share >= self.share:
            self.widest, self.share = proof, share
        self.history.append(Standing(self.seconds, self.proof.start_bounds.bound, self.share))

    def rate(self, distance: Distance) -> float:
        """The power of the time with which its distance has been falling; 0 if there is no telling."""
        if len(self.history) < 2:
            return 0.0
        now = self.history[-1]
        then = next(
            (past for past in reversed(self.history) if past.seconds < now.seconds / 3), self.history[0]
        )
        fall = math.log(distance(then)) - math.log(distance(now))
        return (
            min(fall / math.log((now.seconds + 2 * _QUICK) / (then.seconds + _QUICK)), 2.0)
            if fall > 0
            else 0.0
        )

    def outlook(self, distance: Distance) -> float:
        """The logarithm of the time that it needs at that rate."""
        rate = self.rate(distance)
        if rate == 0.0:
            return math.inf
        needed = math.log(self.seconds + _QUICK) + max(math.log(distance(self.history[-1])), 0.0) / rate
        return needed - 3 * math.log(self.prior) if needed < _BEYOND_FORESIGHT else math.inf

    def may_reach(self, leader: "Entry", distance: Distance) -> bool:
        """Whether it is too soon to tell, or it is on course to draw level in good time."""
        if self.seconds < min(self.prior, 1.0) * max(_PATIENCE, leader.seconds / 4):
            return True
        if leader.history[-1].bound < self.ceiling < math.inf:
            return True
        if (rate := self.rate(distance)) == 0.0:
            return False
        behind = math.log(distance(self.history[-1])) - math.log(distance(leader.history[-1]))
        return math.log(self.seconds) + behind / rate < math.log(_FORESIGHT * min(self.prior, 1.0))

    def has_converged(self, distance: Distance) -> bool:
        """A bound that creeps has converged. One that stands quite still may be on a plateau before a jump."""
        return self.seconds > 0.05 and 0.0 < self.rate(distance) < 0.05


def _favoured(entries: Sequence[Entry], distance: Distance) -> dict[Entry, float]:
    """Single starts show who will win, where the bounds so far do not. Returns the weights that this settles."""
    ceilings = {e: distance(Standing(0.0, e.ceiling, 0.0)) for e in entries if abs(e.ceiling) < math.inf}
    hopefuls = [entry for entry in ceilings if ceilings[entry] < 1.5 * min(ceilings.values()) + 1]
    weights = dict.fromkeys(ceilings.keys() - hopefuls, _RUNNER_UP)
    if on_their_way := [entry for entry in hopefuls if not entry.exhausted and ceilings[entry] < _IN_SIGHT]:
        others = (entry for entry in entries if entry not in ceilings and entry is not leader_of(entries))
        # One that has not begun may still have a ceiling to show.
        weights |= {entry: _RUNNER_UP / 3 for entry in others if not hasattr(entry.strategy, "ceiling")}
    return weights | dict.fromkeys(hopefuls if len(hopefuls) == 1 < len(ceilings) else on_their_way, 1.0)


def whose_turn(entries: Sequence[Entry], distance: Distance, by_ceilings: bool) -> Entry:
    active = [entry for entry in entries if not entry.exhausted]
    outlooks = {entry: entry.outlook(distance) for entry in active}
    distances = {c: distance(c.history[-1]) if c.history else math.inf for c in active}
    soonest, nearest = min(outlooks.values()), min(distances.values())
    favoured, leader = _favoured(entries, distance) if by_ceilings else {}, leader_of(entries)

    def weight(entry: Entry) -> float:
        leads = distances[entry] <= 1.2 * nearest
        if entry in favoured:
            return favoured[entry]
        if entry.has_converged(distance):
            return _RUNNER_UP if leads else _RUNNER_UP / 3
        # Fast progress far behind the leader is often no more than recovery from a blow-up.
        lag = 1.0 if leads or len(entry.history) < 4 else max(0.25, nearest / distances[entry])
        if outlooks[entry] == soonest:
            return lag if leads or distances[entry] < math.inf or not entry.history else _RUNNER_UP * lag
        return 0.4 if leads else _RUNNER_UP * lag

    def cost(entry: Entry) -> float:
        # With many states, one that is ahead of all, and gaining fast, has outlived its prior.
        is_proven = (
            by_ceilings and entry is leader and len(entry.history) > 2 and entry.rate(distance) > _FAST
        )
        prior = max(entry.prior, 1.0) if is_proven else entry.prior
        return (entry.seconds + entry.next_round + _QUICK) / (weight(entry) * prior)

    return min(active, key=cost)


def nobody_gains(entries: Sequence[Entry], distance: Distance) -> bool:
    """Whether every strategy that suits the problem has converged."""
    suited = [entry for entry in entries if not entry.exhausted and entry.prior >= 0.1]
    return bool(suited) and all(entry.has_converged(distance) and entry.seconds > 1 for entry in suited)


def leader_of(entries: Sequence[Entry]) -> Entry:
    return max(entries, key=lambda entry: entry.history[-1].bound if entry.history else -math.inf)


def retire_laggards(entries: Sequence[Entry], distance: Distance) -> None:
    """Once the leader can do no more, only those that may pass it go on."""
    leader = leader_of(entries)
    if leader.exhausted and leader.history and distance(leader.history[-1]) < math.inf:
        for entry in entries:
            entry.exhausted = entry.exhausted or not entry.may_reach(leader, distance)
