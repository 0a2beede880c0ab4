import numpy as np
from cases.random_problems import examples, randoms
from hypothesis import given
from oracles.exact_forms import holds_at, random_rows

from verified_bounds.arithmetic.compiled.jit import kernel
from verified_bounds.proof.tubes.zonotopes import Thinning, admit


@kernel
def admitted(pieces, piece, symbols, scales):
    return admit(pieces, len(pieces), piece, symbols, scales, Thinning(1, 0.0317, 1e-6, 1.013))


@examples(200)
@given(randoms())
def test_a_join_holds_each_piece_at_one_end_of_the_spare_symbol(rng):
    symbols = rng.randint(0, 3)
    (first, first_points), (second, second_points) = (random_rows(rng, 2, symbols) for _ in range(2))
    joined, second = (np.insert(forms, -1, 0.0, axis=1) for forms in (first, second))
    assert admitted(joined[np.newaxis], second, symbols + 1, np.ones(1)) == 1
    for end, points in ((1, first_points), (-1, second_points)):
        for choice, values in points:
            assert all(
                holds_at(row, [*choice, end], value) for row, value in zip(joined, values, strict=True)
            )
