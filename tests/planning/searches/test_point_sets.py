import numpy as np

from verified_bounds.planning.searches.point_sets import diverse, lattice, values_in
from verified_bounds.proof.objective import Box


def test_a_lone_poor_point_survives_beside_a_crowd_of_better_ones():
    points = np.vstack([np.random.default_rng(0).random((500, 2)), [[50, 50]]])
    kept = diverse(points, -np.arange(501.0), 4)
    assert len(kept) <= 4
    assert {0, 500} <= set(kept.tolist())


def test_of_points_that_coincide_only_the_best_is_kept():
    points = np.array([[0.1 + 0.2], [0.3], [1.0], [0.0]])
    assert diverse(points, np.array([1.0, 2.0, 0.0, 3.0]), 4).tolist() == [3, 1, 2]


def test_a_large_enough_lattice_lists_every_whole_point():
    box = Box.exactly(np.array([2.0, -1.0, 0.5]), np.array([8.0, 1.0, 0.5]), np.array([1, 1, 0]))
    assert values_in(box) == 21
    found = lattice(box, 21, np.random.default_rng(0)).tolist()
    assert found == [[a, b, 0.5] for a in range(2, 9) for b in (-1, 0, 1)]
