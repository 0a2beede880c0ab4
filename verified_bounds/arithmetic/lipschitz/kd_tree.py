"""A KD-tree over logged rows. It only steers searches, so it works in plain floats."""

from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, kernel, routine

START, STOP, CHILD = 0, 1, 2
_LEAF_ROWS = 24


class Tree(NamedTuple):
    """Node g is the root of group g. Face 2i + 1 is residual i's upper end, and face 2i minus its lower."""

    links: Ints  # node × (START, STOP, CHILD); the children are CHILD and CHILD + 1, and a leaf has CHILD = 0
    low: Floats  # node × coordinate: the box around its rows
    high: Floats
    least: Floats  # node × face
    # Over a node's rows, face ≥ offset ± slope·(point − low), with + for upper ends.
    offset: Floats  # node × face
    slope: Floats  # node × state × coordinate


def grow_tree(points: Floats, faces: Floats, weights: Floats, group: Ints, groups: int) -> tuple[Tree, Ints]:
    """The tree, and the order in which it lists the rows."""
    rows, width = points.shape
    states = faces.shape[1] // 2
    leaf = max(_LEAF_ROWS, 2 * width)
    order = np.argsort(group, kind="stable")
    points = points[order]
    links = np.zeros((groups + 4 * rows // leaf, 3), np.int64)
    edges = np.searchsorted(group[order], np.arange(groups + 1))
    links[:groups, START], links[:groups, STOP] = edges[:-1], edges[1:]
    low, high = np.empty((len(links), width)), np.empty((len(links), width))
    nodes = _split(points, order, weights, links, low, high, groups, leaf)

    least, offset = np.full((nodes, 2 * states), np.inf), np.full((nodes, 2 * states), np.inf)
    tree = Tree(links[:nodes], low[:nodes], high[:nodes], least, offset, np.zeros((nodes, states, width)))
    _fit(tree, points, faces[order], np.empty((width + 1, width + 1 + states)), np.empty(width + 1 + states))
    return tree, order


@kernel
def _split(
    points: Floats,
    order: Ints,
    weights: Floats,
    links: Ints,
    low: Floats,
    high: Floats,
    nodes: int,
    leaf: int,
) -> int:
    node = 0
    while node < nodes:
        start, stop = links[node, START], links[node, STOP]
        axis, widest = 0, -1.0
        for j in range(len(weights)):
            least, most = np.inf, -np.inf
            for row in range(start, stop):
                least, most = min(least, points[row, j]), max(most, points[row, j])
            low[node, j], high[node, j] = least, most
            if (most - least) * weights[j] > widest:
                axis, widest = j, (most - least) * weights[j]
        if stop - start > leaf:
            middle = (start + stop) // 2
            _select(points, order, axis, start, stop - 1, middle)
            links[node, CHILD] = nodes
            links[nodes, START], links[nodes, STOP] = start, middle
            links[nodes + 1, START], links[nodes + 1, STOP] = middle, stop
            nodes += 2
        node += 1
    return nodes


@routine
def _select(points: Floats, order: Ints, axis: int, first: int, last: int, middle: int) -> None:
    """Hoare's selection: move the rows that are lower on `axis` before `middle`."""
    seed = first
    while first < last:
        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF  # logs are often sorted or periodic
        pivot = points[first + seed % (last - first + 1), axis]
        left, right = first, last
        while left <= right:
            while points[left, axis] < pivot:
                left += 1
            while points[right, axis] > pivot:
                right -= 1
            if left <= right:
                order[left], order[right] = order[right], order[left]
                for j in range(points.shape[1]):
                    points[left, j], points[right, j] = points[right, j], points[left, j]
                left, right = left + 1, right - 1
        if right < middle:
            first = left
        if middle < left:
            last = right


@kernel
def _fit(tree: Tree, points: Floats, faces: Floats, system: Floats, terms: Floats) -> None:
    width = points.shape[1]
    for node in range(len(tree.links)):
        start, stop = tree.links[node, START], tree.links[node, STOP]
        _least_squares(points, faces, start, stop, system, terms)
        for i in range(tree.slope.shape[1]):
            for j in range(width):
                slope = system[1 + j, 1 + width + i]
                tree.slope[node, i, j] = slope if abs(slope) < np.inf else 0.0
            for face in range(2 * i, 2 * i + 2):
                sign = 1.0 if face & 1 else -1.0
                least = offset = np.inf
                for row in range(start, stop):
                    rise = 0.0
                    for j in range(width):
                        rise += tree.slope[node, i, j] * (points[row, j] - tree.low[node, j])
                    least, offset = min(least, faces[row, face]), min(offset, faces[row, face] - sign * rise)
                tree.least[node, face], tree.offset[node, face] = least, offset


@routine
def _least_squares(
    points: Floats, faces: Floats, start: int, stop: int, system: Floats, terms: Floats
) -> None:
    """Fit the residuals of a sample of rows: row 1 + j of `system` ends with their slopes along j."""
    size, total = system.shape
    for a in range(size):
        for b in range(total):
            system[a, b] = 0.0
    terms[0] = 1.0
    for row in range(start, stop, 1 + (stop - start) // (8 * size)):
        for b in range(1, size):
            terms[b] = points[row, b - 1] - points[start, b - 1]
        for i in range(total - size):
            terms[size + i] = faces[row, 2 * i + 1] - faces[start, 2 * i + 1]
        for a in range(size):
            for b in range(total):
                system[a, b] += terms[a] * terms[b]
    for a in range(size):
        terms[a] = system[a, a]
    for a in range(size):
        # A coordinate that follows from the earlier ones gets no slope.
        scale = 1.0 / system[a, a] if system[a, a] > 1e-9 * terms[a] else 0.0
        for b in range(total):
            system[a, b] *= scale
        for other in range(size):
            factor = system[other, a] if other != a else 0.0
            for b in range(total):
                system[other, b] -= factor * system[a, b]
