from fractions import Fraction

import pytest
from cases.logged import lipschitz_problem

from verified_bounds.knowledge.lipschitz.samples import lipschitz_rows


@pytest.mark.parametrize("logged", ["0.1", "-0.1", "0.7", "-0.7"])
def test_a_row_between_doubles_is_no_nearer_than_it_is(tmp_path, logged):
    envelope = lipschitz_rows(lipschitz_problem(tmp_path, [(logged, 0)], norm="l1")).envelope
    (floor,), (ceiling,) = envelope.bound([0], [0])
    distance = abs(Fraction(logged))
    assert float(floor) <= -distance and distance <= float(ceiling)
    assert ceiling - floor == pytest.approx(2 * float(distance))
