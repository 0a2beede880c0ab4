"""A KD-tree that finds, for many boxes at once, the point with the least height + distance to the box's far corner.

This is only a choice, so it is made in plain floats.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..control import tick

FAN = 4  # children of a node
AT_ONCE = 2**14  # pairs of a question and a node
START = 2**10  # a few questions skip the levels that give fewer pairs than this


class Level(NamedTuple):
    low: np.ndarray  # axes × nodes: the box around a node's points
    high: np.ndarray
    least: np.ndarray  # kinds × nodes: their least height of each kind
    lowest: np.ndarray  # and the point that has it


class Nearest:
    def __init__(
        self, points: np.ndarray, heights: np.ndarray, distance: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        """`points` is axes × n and `heights` kinds × n. `distance` rises with each axis's gap."""
        self.points, self.distance = points, distance
        size = 1
        while size < points.shape[1]:
            size *= 2
        order: np.ndarray = np.resize(np.arange(points.shape[1]), (1, size))  # repeated points fill the tree
        while order.shape[1] > FAN and len(points):
            tick()
            sample = points[:, order[:, :: max(1, order.shape[1] // 16)].T]
            axis = np.ptp(sample, axis=1).argmax(axis=0)
            half = order.shape[1] // 2
            parted = points[axis[:, None], order].argpartition(half, axis=1)
            order = np.take_along_axis(order, parted, axis=1).reshape(-1, half)
        order = order.ravel()
        leaves = points.take(order, axis=1)
        self.levels = [Level(leaves, leaves, heights[:, order], np.broadcast_to(order, (len(heights), size)))]
        while size > FAN:
            size //= FAN
            low, high, least, lowest = (array.reshape(len(array), size, FAN) for array in self.levels[0])
            child = least.argmin(axis=2)[:, :, None]
            least, lowest = (np.take_along_axis(array, child, axis=2)[:, :, 0] for array in (least, lowest))
            self.levels.insert(0, Level(low.min(axis=2), high.max(axis=2), least, lowest))

    def best(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The best point for each kind of height and each box. The boxes' ends are axes × boxes."""
        kinds, boxes = len(self.levels[0].least), low.shape[1]
        value, best = np.full(kinds * boxes, np.inf), np.zeros(kinds * boxes, dtype=np.intp)
        sizes = [level.least.shape[1] for level in self.levels]
        top = max(0, sum(size * len(best) <= START for size in sizes) - 1)
        waiting = [(top, np.arange(len(best)), np.zeros(len(best), dtype=np.intp))]
        while waiting:
            tick()
            depth, question, parent = waiting.pop()
            fan = sizes[depth] if depth == top else FAN
            if len(question) * fan > AT_ONCE:
                half = len(question) // 2
                waiting += [(depth, question[half:], parent[half:]), (depth, question[:half], parent[:half])]
                continue
            level, (kind, box) = self.levels[depth], np.divmod(question, boxes)
            node = parent * fan + np.arange(fan)[:, None]
            left, right = low.take(box, axis=1)[:, None], high.take(box, axis=1)[:, None]
            height, point = level.least[kind, node], level.lowest[kind, node]

            # Try each node's lowest point, and go on into the nodes that could still hold a better one.
            at = self.points.take(point, axis=1)
            tried = height + self.distance(np.maximum(right - at, at - left))
            np.fmin.at(value, question, np.fmin.reduce(tried))
            so_far = value[question]
            child, pair = np.nonzero(tried == so_far)
            best[question[pair]] = point[child, pair]
            if depth + 1 < len(sizes):
                gaps = np.maximum(right - level.high.take(node, axis=1), level.low.take(node, axis=1) - left)
                hope = height + self.distance(np.maximum(gaps, (right - left) / 2))
                pair, child = np.nonzero((hope < so_far).T)
                if len(pair):
                    waiting.append((depth + 1, question[pair], node[child, pair]))
        return best.reshape(kinds, boxes)
