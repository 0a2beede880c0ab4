"""A sub-step by the exponential of the rates' linear part. It takes stiffness, kinks, jumps and varying inputs.

While the displacement d from the start is inside a box, the rates' forms say that d′ = A·d + w + e(t) + H·p(t).
Here w depends on the start alone, and p holds the varying inputs and the errors that several rates share. If every
solution of that stays strictly inside the box, the path never leaves.
"""

from typing import NamedTuple

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, inlined, kernel, routine
from verified_bounds.arithmetic.compiled.parcels import Parcels
from verified_bounds.arithmetic.exponential import (
    BOW,
    DOUBT,
    MIDDLE,
    PUSH,
    RADIUS,
    RESPONSE,
    SLOPES,
    Response,
    ends_of,
    respond,
)
from verified_bounds.arithmetic.forms.affine import (
    centre_and_radius,
    copy_row,
    name_error,
    padded,
    sum_of,
    write_range,
)
from verified_bounds.arithmetic.forms.layout import CENTRE, ERROR, FIRST, HIGH, LOW
from verified_bounds.arithmetic.forms.sums import (
    add_range,
    add_scaled,
    begin_sum,
    end_sum,
    end_with_range,
    magnitude,
    radius_of,
    whole_vectors,
)
from verified_bounds.arithmetic.intervals import plus, times
from verified_bounds.arithmetic.rounding import INF, UNIT, add_up
from verified_bounds.step.flows.path import END_REST, REST, TOO_LONG, Accuracy, Path, put, put_reach
from verified_bounds.step.interface import DOUBTFUL, Workspace, take_step, write_input
from verified_bounds.step.tape import Tape

# Rows of `Linear.notes`: the box's ends, the rates' own error, what varying inputs add to it, and the own error of
# a box that is a point.
_LOW, _HIGH, _OWN, _NOISE, _INHERENT = range(5)
NOTES = 5

_TRIES = 5
COARSE = 2.0**-5
SLIDING = 2.0**-9  # for rates with a jump, along which a set stays a few sub-steps wide


class Linear(NamedTuple):
    bridged: Tape  # the rates, with no forks
    bridged_space: Workspace
    forked: Tape  # for guards, whose other side is undefined
    forked_space: Workspace
    response: Response
    notes: Floats
    coarse: float  # in steps: a longer sub-step must not wrap its errors much, nor add much to the width
    culprit: Ints  # the instruction that was last found to be perhaps undefined


@routine
def _write_inputs(inputs: Floats, path: Path, notes: Floats, used: int, symbols: int) -> None:
    """Each displacement has a symbol, and after those each input that varies."""
    for i in range(path.inputs):
        copy_row(inputs, i, path.rows, i, symbols)
        if i < path.moving:
            write_input(inputs, path.inputs, notes[_LOW, i], notes[_HIGH, i], used + i, symbols)
            sum_of(inputs, i, 1.0, i, 1.0, path.inputs, 0.0, symbols)
        elif i >= path.steady:
            name_error(inputs, i, used + path.moving + i - path.steady)


@inlined
def _hull_of_branches(linear: Linear, symbols: int, mode: int) -> bool:
    space, results = linear.forked_space, linear.bridged_space.results[0]
    branches = take_step(linear.forked, space, symbols, True, True, mode)
    for i in range(len(results)):
        low, high = INF, -INF
        for branch in range(branches):
            if space.kinds[branch] & DOUBTFUL:
                linear.culprit[0] = space.culprits[branch]
                return False
            low, high = min(low, space.results[branch, i, LOW]), max(high, space.results[branch, i, HIGH])
        write_range(results, i, low, high, symbols)
    return branches > 0


@routine
def _split(path: Path, rates: Floats, response: Response, notes: Floats, used: int, symbols: int) -> bool:
    """Take the rates' forms apart into A, e, and w, which goes where coefficients 2 would."""
    rows, vectors, varying, is_finite = path.rows, response.vectors, path.inputs - path.steady, True
    for i in range(path.moving):
        push, error, shift, shared, noise = 2 * path.stride + i, 0.0, (0.0, 0.0), 0.0, 0.0
        for j in range(len(response.shared)):
            is_named = j >= varying
            column = FIRST + (symbols - len(response.shared) if is_named else used + path.moving) + j
            response.shared[j, i], size, rates[i, column] = rates[i, column], abs(rates[i, column]), 0.0
            shared, noise = shared + size * is_named, noise + size * (not is_named)
        for j in range(path.moving):
            coefficient, rates[i, FIRST + used + j] = rates[i, FIRST + used + j], 0.0
            middle, radius = centre_and_radius(notes[_LOW, j], notes[_HIGH, j])
            response.matrices[SLOPES, MIDDLE, i, j] = slope = coefficient / radius
            shift = plus(shift, times((-slope, -slope), (middle, middle)))
            error = padded(error + UNIT * abs(coefficient) + 1e-300 * max(radius, 1.0))
        begin_sum(rows, push, symbols)
        add_scaled(rows, push, 1.0, rates, i, symbols)
        add_range(rows, push, shift[0], shift[1])
        # The rate's error varies in time, so it belongs to e. The sum's own rounding goes with it.
        vectors[DOUBT, RADIUS, i] = error = add_up(error, rows[push, ERROR])
        notes[_OWN, i], notes[_NOISE, i] = error + shared, noise
        is_finite &= notes[_OWN, i] + noise < INF
        rows[push, ERROR] = 0.0
        end_sum(rows, push, symbols)
        vectors[PUSH, MIDDLE, i], vectors[PUSH, RADIUS, i] = rows[push, CENTRE], radius_of(rows, push)
    return is_finite


@routine
def _linearise(linear: Linear, path: Path, used: int, symbols: int, mode: int) -> bool:
    space = linear.bridged_space
    _write_inputs(space.frames[0], path, linear.notes, used, symbols)
    if (
        take_step(linear.bridged, space, symbols - linear.bridged.named, True, False, mode) != 1
        or space.kinds[0] & DOUBTFUL
    ):
        _write_inputs(linear.forked_space.frames[0], path, linear.notes, used, symbols)
        if not _hull_of_branches(linear, symbols, mode):
            return False
    return _split(path, space.results[0], linear.response, linear.notes, used, symbols)


@inlined
def _put_box(notes: Floats, rows: Floats, i: int, low: float, high: float, share: float) -> None:
    room = share * (high - low) + 1e-13 * magnitude(rows, i) + 1e-100
    notes[_LOW, i], notes[_HIGH, i] = low - room, high + room


@routine
def _write_path(
    path: Path, rates: Floats, response: Response, notes: Floats, h: float, symbols: int, tries: int
) -> int:
    """1 if the path stays inside the box. If not, 0, and the box is made to hold it; or −1 if none does."""
    rows, verdict = path.rows, 1
    for i in range(path.moving):
        row, doubt = path.stride + i, response.vectors[DOUBT, RADIUS, i]
        begin_sum(rows, row, symbols)
        for j in range(path.moving):
            add_scaled(
                rows, row, response.matrices[RESPONSE, MIDDLE, i, j] / h, rows, 2 * path.stride + j, symbols
            )
            doubt = padded(
                doubt + response.matrices[RESPONSE, RADIUS, i, j] * magnitude(rows, 2 * path.stride + j)
            )
        end_with_range(rows, row, symbols)
        if not doubt + magnitude(rows, row) + response.vectors[BOW, RADIUS, i] < 1e300:
            return -1
        rest = plus(ends_of(response.vectors, BOW, i), (-doubt, doubt))
        moved = plus(times((0.0, h), (rows[row, LOW], rows[row, HIGH])), rest)
        put(path.ranges, REST, i, rest)
        put(path.ranges, END_REST, i, (-doubt, doubt))
        put_reach(path, i, h, plus((rows[i, LOW], rows[i, HIGH]), moved), (rates[i, LOW], rates[i, HIGH]))
        verdict &= notes[_LOW, i] < moved[0] and moved[1] < notes[_HIGH, i]
        # From rest under a square root, boxes creep up to one that holds, so the last one leaps.
        growth = (moved[1] - moved[0]) / (notes[_HIGH, i] - notes[_LOW, i])
        leaps = tries == _TRIES - 1 and 1.0 < growth < 1e30
        _put_box(notes, rows, i, moved[0], moved[1], 4.0 * growth if leaps else 0.1 * tries)
    return verdict


@routine
def _is_accurate(
    path: Path, response: Response, notes: Floats, h: float, coarse: float, accuracy: Accuracy
) -> bool:
    """Whether shorter sub-steps would gain little: by a smaller box, or by wrapping the errors less."""
    for i in range(path.moving):
        whole, avoidable, own, unwrapped = path.ranges[END_REST, i, HIGH], 0.0, 0.0, 0.0
        for j in range(path.moving):
            gain = abs(response.matrices[RESPONSE, MIDDLE, i, j])
            avoidable += gain * (notes[_OWN, j] - (1.0 + accuracy.of_error) * notes[_INHERENT, j])
            avoidable -= gain * 0.01 * notes[_NOISE, j]
            own, unwrapped = (
                own + gain * notes[_OWN, j],
                unwrapped + gain * (notes[_OWN, j] + notes[_NOISE, j]),
            )
        cancelled = min(whole / (unwrapped + 1e-300), 1.0)
        avoidable, own, unwrapped = cancelled * avoidable, cancelled * own, cancelled * unwrapped
        width = radius_of(path.rows, i) + h * radius_of(path.rows, path.stride + i) + unwrapped - own
        size = magnitude(path.rows, i) + magnitude(path.rows, path.stride + i)
        allowed = accuracy.of_width * h * width + accuracy.of_size * max(h, 1 / 256) * size
        if avoidable > allowed or (
            h > coarse and max(whole - 1.02 * unwrapped, own - 0.25 * width) > allowed
        ):
            return False
    return True


PARCELS = Parcels()  # of a `Linear` and its `Path`
_unpack = PARCELS.unpacker()


@kernel
def linear_step(parcel: int, h: float, used: int, mode: int, accuracy: Accuracy) -> int:
    linear, path = _unpack(parcel)
    notes, response, n = linear.notes, linear.response, path.moving
    symbols = whole_vectors(used + n + len(response.shared))
    for i in range(n):
        _put_box(notes, path.rows, i, 0.0, 0.0, 0.0)
    for tries in range(_TRIES + 1):
        if not _linearise(linear, path, used, symbols, mode):
            break
        if tries == 0:
            for i in range(n):
                notes[_INHERENT, i], rate = notes[_OWN, i], ends_of(response.vectors, PUSH, i)
                doubt = notes[_OWN, i] + notes[_NOISE, i]
                # At a jump, the slope shows only how narrow the set is.
                is_at_a_jump = (
                    linear.coarse < COARSE
                    and 4.0 * notes[_OWN, i] > rate[1] - rate[0] + abs(rate[0] + rate[1]) / 2
                )
                span = h / (1.0 + h * max(-response.matrices[SLOPES, MIDDLE, i, i], 0.0) * (not is_at_a_jump))
                _put_box(
                    notes,
                    path.rows,
                    i,
                    span * min(rate[0] - doubt, 0.0),
                    span * max(rate[1] + doubt, 0.0),
                    0.1,
                )
            continue
        products = respond(response, h)
        path.work[0] += (products + 2) * n * n * (2 * n + 6) + n * n * symbols // 2
        verdict = (
            _write_path(path, linear.bridged_space.results[0], response, notes, h, symbols, tries)
            if products
            else -1
        )
        if verdict < 0 or (
            verdict + tries > 1 and not _is_accurate(path, response, notes, h, linear.coarse, accuracy)
        ):
            break
        if verdict:
            return 2
    return TOO_LONG
