from fractions import Fraction

import numba
import numpy as np
import pytest

from verified_bounds.arithmetic.lipschitz.envelope import Envelope, empty_envelope_arrays

INF = np.inf
ORDERS = {"l1": 1, "l2": 2, "linf": INF}


def envelope(points, residuals, constant=1, norm="l2", group=None):
    points, residuals = np.array(points, float), np.array(residuals, float)
    scale, noise = [Fraction(1)] * points.shape[1], [Fraction(0)] * residuals.shape[1]
    return Envelope((points, points), (residuals, residuals), Fraction(constant), scale, noise, norm, group)


def reaches(norm, room, states, actions):
    """Whether room ≥ ‖states‖ + ‖actions‖, exactly."""
    if norm != "l2":
        size = sum if norm == "l1" else max
        return room >= size([0, *states]) + size([0, *actions])
    a, b = sum(x * x for x in states), sum(x * x for x in actions)
    return room >= 0 and room**2 >= a + b and (room**2 - a - b) ** 2 >= 4 * a * b


@pytest.mark.parametrize("norm", ORDERS)
@pytest.mark.parametrize(("states", "actions"), [(1, 0), (1, 1), (2, 0), (3, 2)])
@pytest.mark.parametrize("kind", ["tied", "curved", "noisy"])
def test_each_face_is_sound_and_the_best_of_all_rows(norm, states, actions, kind):
    draw, width = np.random.default_rng(states + actions), states + actions
    points = draw.uniform(-1, 1, (700, width)).round(1 if kind == "tied" else 6)
    residuals = {"tied": points * 0.7, "curved": np.sin(points) / 2, "noisy": draw.normal(size=points.shape)}[
        kind
    ][:, :states]
    constant, noise = Fraction(7, 10), [Fraction(i, 100) for i in range(states)]
    scale = [Fraction(3 + j, 3) for j in range(width)]
    bounds = Envelope((points, points), (residuals, residuals), constant, scale, noise, norm)
    units = np.array(scale, float)
    for radius in (0, 1e-3, 0.5):
        low = draw.uniform(-1.2, 1.2, width)
        high = low + radius * draw.random(width)
        far = np.maximum(high - points, points - low) / units
        distance = sum(
            np.linalg.norm(part, ORDERS[norm], axis=1) for part in np.hsplit(far, [states]) if part.size
        )
        for sign, ends in zip((-1, 1), bounds.bound(low, high), strict=True):
            for i, end in enumerate(ends):
                by_row = sign * residuals[:, i] + 0.7 * units[i] * distance + 2 * float(noise[i])
                assert sign * end <= by_row.min() + 1e-12

                def proves(row, i=i, sign=sign, end=end, low=low, high=high):
                    room = (sign * (Fraction(end) - Fraction(residuals[row, i])) - 2 * noise[i]) / (
                        scale[i] * constant
                    )
                    spans = zip(*(map(Fraction, v) for v in (low, high, points[row])), scale, strict=True)
                    apart = [max(b - x, x - a) / unit for a, b, x, unit in spans]
                    return reaches(norm, room, apart[:states], apart[states:])

                assert any(map(proves, np.argsort(by_row)))


def test_a_row_known_only_by_enclosures_counts_at_its_worst():
    ends = np.array([[0.0]]), np.array([[1.0]])
    bounds = Envelope(ends, ends, Fraction(1), [Fraction(1)], [Fraction(0)], "l1")
    assert np.ravel(bounds.bound([3], [3])).tolist() == [-3, 4]


@pytest.mark.parametrize("norm", ORDERS)
@pytest.mark.parametrize(("low", "high"), [(-INF, 0), (0, INF), (-INF, INF), (-1.7e308, 1.7e308)])
def test_a_vast_box_is_bounded_only_by_a_constant_function(norm, low, high):
    points, residuals = np.arange(50)[:, None], np.full((50, 1), 5)
    assert np.ravel(envelope(points, residuals, 2, norm).bound([low], [high])).tolist() == [-INF, INF]
    assert np.ravel(envelope(points, residuals, 0, norm).bound([low], [high])).tolist() == [5, 5]


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        (0, 0, [9, 11]),
        (1, 1, [19, 21]),
        (0, 1, [9, 21]),
        (-1, 0, [-INF, INF]),
        (1, 2, [-INF, INF]),
        (0, INF, [-INF, INF]),
    ],
)
def test_groups_are_united_and_an_unknown_one_bounds_nothing(first, last, expected):
    bounds = envelope([[0], [0]], [[20], [10]], group=np.array([1, 0]))
    assert np.ravel(bounds.bound([1, first], [1, last])).tolist() == expected


def test_every_envelope_has_one_compiled_type():
    nothing = envelope(np.empty((0, 1)), np.empty((0, 1)))
    assert np.ravel(nothing.bound([0], [0])).tolist() == [-INF, INF]
    assert numba.typeof(nothing.arrays) == numba.typeof(empty_envelope_arrays())
