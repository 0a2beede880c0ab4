"""W(z) = E V(z + w) along one axis, for a noise with a density. proofs/Smoothing.v has the argument.

At the edges of cells, W is a sum over the noise's parts. Between two edges it lies above their chord, but for what
V's jumps and upward kinks can take off.
"""

import math
from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, inlined, kernel
from verified_bounds.arithmetic.compiled.threads import in_parallel
from verified_bounds.arithmetic.rounding import INF, UNIT, add_down, fma, mul_down
from verified_bounds.knowledge.laws.named import NamedLaw
from verified_bounds.model.evaluation.exact import Real
from verified_bounds.proof.laws.grids.axes import Axis
from verified_bounds.proof.laws.grids.expectation import TINY
from verified_bounds.proof.laws.grids.links import Geometry
from verified_bounds.proof.laws.grids.sloped import least_of
from verified_bounds.proof.watch import Watch

_TAP_SECONDS = 2e-10
_JOB_TAPS = 1e6
_JUMP, _KINK, _SIZE = -3, -2, -1  # rows of a line, after those of its functions


class Taps(NamedTuple):
    """By part of the noise, each one cell wide."""

    first: int  # where the first starts, in cells
    mass: Floats
    moment: Floats
    bends: Floats
    doubt: Floats  # covers the errors of `mass` and `moment`, and all rounding
    beyond: Floats  # the ends of the mass that lies outside the parts

    @classmethod
    def of(cls, law: NamedLaw, factor: Real, axis: Axis, states: int) -> "Taps":
        mass, moment, bends = law.parts(axis.edges, factor)
        outside, (mass, moment) = mass[0] + mass[-1], (mass[1:-1], moment[1:-1])
        rounding = 8 * UNIT * (axis.count + states + 16)
        doubt = np.ptp(mass, axis=1) + np.ptp(moment, axis=1) + rounding * mass[:, 1]
        beyond = outside * [1 - 4 * UNIT, 1 + 4 * UNIT]
        return cls(
            axis.first,
            mass[:, 1].copy(),
            moment[:, 1].copy(),
            bends[1:-1].copy(),
            doubt * (1 + rounding),
            beyond,
        )


def smooth(values: Floats, grid: Geometry, state: int, taps: Taps, watch: Watch) -> None:
    """In place."""
    size, columns = int(grid.size[state]), values.shape[1]
    lines, slot = values.reshape(-1, size, grid.stride[state], columns), grid.sloped.tolist().index(state)
    count, work = len(values) // size, size * (len(taps.mass) + 20) * (columns + 3)

    def run(begin: int) -> None:
        line, sums = np.empty((columns + 3, size + len(taps.mass))), np.empty((columns + 1, size))
        _smooth(lines, 1 + slot, taps, begin, min(begin + each, count), line, sums, watch.flag)

    each = math.ceil(_JOB_TAPS / work)
    in_parallel(run, range(0, count, each))
    watch.charge(2e-5 + _TAP_SECONDS * work * count)
    watch.check()


@inlined
def _add_filtered(sums: Floats, weights: Floats, line: Floats, count: int) -> None:
    for tap in range(len(weights)):
        weight, shifted = weights[tap], line[tap:]
        if weight != 0.0:
            for n in range(count):
                sums[n] = fma(weight, shifted[n], sums[n])


@inlined
def _gather(cells: Floats, along: int, first: int, line: Floats) -> None:
    """Entry q is the cell at 1 + first + q, an outer one standing for all beyond it, or else the edge above that."""
    columns = cells.shape[1]
    for q in range(line.shape[1]):
        here = cells[min(max(1 + first + q, 0), len(cells) - 1)]
        above = cells[min(max(2 + first + q, 0), len(cells) - 1)]
        jump, size = abs((above[0] - above[along]) - (here[0] + here[along])), 0.0
        for column in range(columns):
            line[column, q], size = here[column], size + abs(here[column]) + abs(above[column])
            if column != 0 and column != along:
                jump += abs(above[column] - here[column])
        line[columns + 3 + _JUMP, q], line[columns + 3 + _SIZE, q] = jump, size
        line[columns + 3 + _KINK, q] = 0.5 * max(above[along] - here[along], 0.0)


@kernel
def _smooth(
    lines: Floats, along: int, taps: Taps, begin: int, end: int, line: Floats, sums: Floats, halt: Ints
) -> None:
    size, columns = lines.shape[1], lines.shape[3]
    for number in range(begin, end if not halt[0] else begin):
        cells, least = lines[number // lines.shape[2], :, number % lines.shape[2]], INF
        for cell in range(size):
            least = min(least, least_of(cells[cell]))
            for column in range(columns + 1):
                sums[column, cell] = 0.0
        _gather(cells, along, taps.first, line)
        for column in range(columns):
            is_own = column == along
            _add_filtered(
                sums[0 if is_own else column], taps.moment if is_own else taps.mass, line[column], size - 1
            )
        _add_filtered(sums[columns], taps.bends, line[_JUMP], size - 2)
        _add_filtered(sums[columns], taps.mass, line[_KINK], size - 2)
        _add_filtered(sums[columns], taps.doubt, line[_SIZE], size - 2)
        tail = mul_down(least, taps.beyond[1 if least < 0.0 else 0])
        for cell in range(size):
            function, value = cells[cell], -INF
            if 0 < cell < size - 1:
                loss = sums[columns, cell - 1]
                for column in range(1, columns):
                    left, right = sums[0 if column == along else column, cell - 1 : cell + 1]
                    function[column] = 0.5 * (right - left if column == along else right + left)
                    function[column] *= abs(function[column]) > TINY
                    loss += 0.0 if column == along else 0.5 * abs(right - left)
                value = add_down(0.5 * (sums[0, cell - 1] + sums[0, cell]) - (loss + TINY * columns), tail)
            if not least < value < INF:
                value = least
                for column in range(1, columns):
                    function[column] = 0.0
            function[0] = value
