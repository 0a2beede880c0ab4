"""Transitions between numbered boxes, and the backup over them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, inlined, kernel
from verified_bounds.arithmetic.rounding import INF, add_down, mul_down
from verified_bounds.model.evaluation.boxes import Enclosures
from verified_bounds.proof.states.numbering import NOWHERE, Numbering, Numbers, with_room
from verified_bounds.proof.states.transitions import ALLOWED, ENDS, LEAST, NEXT, REWARD, SUM
from verified_bounds.proof.watch import Watch


class Links(NamedTuple):
    """Group g has the links from first[g] up to first[g + 1]. The run ends by one whose target is NOWHERE."""

    first: Ints
    rewards: Floats
    targets: Numbers


class LinkStore:
    def __init__(self, watch: Watch) -> None:
        self.links = Links(np.zeros(1, np.int64), np.empty(1), np.empty(1, np.int32))
        self.groups, self._watch = 0, watch

    def __len__(self) -> int:
        return int(self.links.first[self.groups])

    def add(self, results: Enclosures, groups: Ints, count: int, numbering: Numbering) -> None:
        """Append `count` groups. The results' own `groups` count from 0, and never fall."""
        low, high, undefined = results
        kept = undefined[ALLOWED] | (high[ALLOWED] > 0.0)
        goes_on = kept & (low[ENDS] < 1.0)
        doubtful = undefined[:NEXT].any(axis=0) | (goes_on & undefined[NEXT:].any(axis=0))
        targets = numbering.numbers(low[NEXT:], high[NEXT:], goes_on & ~doubtful)
        ends, rewards = kept & (doubtful | (high[ENDS] > 0.0)), np.where(doubtful, -INF, low[REWARD])
        used, links = len(self), self.links
        self.links = Links(
            with_room(links.first, self.groups + 1, self.groups + 1 + count, self._watch),
            *(with_room(column, used, used + 2 * len(groups), self._watch) for column in links[1:]),
        )
        _append(self.links, self.groups, count, groups, rewards, ends, targets)
        self.groups += count


@inlined
def _link(links: Links, begin: int, used: int, reward: float, target: int) -> int:
    """Of neighbours with one target, only the lesser reward matters."""
    if used > begin and links.targets[used - 1] == target:
        links.rewards[used - 1] = min(links.rewards[used - 1], reward)
        return used
    links.rewards[used], links.targets[used] = reward, target
    return used + 1


@kernel
def _append(
    links: Links, done: int, count: int, groups: Ints, rewards: Floats, ends: NDArray[np.bool_], targets: Numbers
) -> None:  # fmt: skip
    used, row = links.first[done], 0
    for group in range(count):
        begin = used
        while row < len(groups) and groups[row] == group:
            if ends[row]:
                used = _link(links, begin, used, rewards[row], NOWHERE)
            if targets[row] != NOWHERE:
                used = _link(links, begin, used, rewards[row], targets[row])
            row += 1
        links.first[done + group + 1] = used


@kernel
def list_targets(links: Links, groups: Numbers, width: int, seen: NDArray[np.bool_], found: Numbers) -> int:
    """List each target of `width` groups from each of these, once. `seen` is all false before and after."""
    count = 0
    for group in groups:
        for link in range(links.first[group], links.first[group + width]):
            target = links.targets[np.uint64(link)]
            if target != NOWHERE and not seen[np.uint32(target)]:
                seen[target], found[count], count = True, target, count + 1
    for i in range(count):
        seen[found[i]] = False
    return count


@inlined
def worth(links: Links, link: int, later: Floats, combine: int) -> float:
    """`later` holds the discounted values of the next step's boxes."""
    reward, target = links.rewards[np.uint64(link)], links.targets[np.uint64(link)]
    if target == NOWHERE:
        return reward
    value = later[np.uint32(target)]
    if combine == SUM:
        return add_down(reward, value)
    return min(reward, value) if combine == LEAST or value == -INF else max(reward, value)


@inlined
def _least_worth(links: Links, group: int, later: Floats, combine: int) -> float:
    least = INF
    for link in range(links.first[group], links.first[group + 1]):
        # Only −∞ + ∞ is no number, and then no run goes on from the target.
        own = worth(links, link, later, combine)
        least = own if own < least else least
    return least


@kernel
def back_up(
    links: Links, boxes: Numbers, groups: Numbers, later: Floats, combine: int, chance: float, discount: Floats,
    values: Floats,
) -> None:  # fmt: skip
    """Write the boxes' discounted values. With a `chance`, a box has a likely group and then an unlikely one."""
    for i in range(len(boxes)):
        value = _least_worth(links, groups[i], later, combine)
        if chance >= 0.0:
            likely, value = value, min(value, _least_worth(links, groups[i] + 1, later, combine))
            if value > -INF and likely < INF:
                value = add_down(value, mul_down(chance, add_down(likely, -value)))
        if discount[0] != 1.0 and abs(value) < INF:
            value = mul_down(value, discount[0] if value > 0.0 else discount[1])
        values[boxes[i]] = value
