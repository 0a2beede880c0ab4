from fractions import Fraction

from hypothesis import example, given
from hypothesis import strategies as st

from verified_bounds.proof.certificate.claim import shown, with_margin


@given(st.fractions(), st.sampled_from([1, -1]))
@example(Fraction(1, 10), 1)
@example(Fraction(3, 10), -1)
def test_a_bound_is_shown_on_its_safe_side_both_as_a_double_and_in_print(value, sign):
    double = shown(value, sign)
    assert sign * Fraction(double) <= sign * value
    assert sign * Fraction(repr(double)) <= sign * value


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_margin_only_lowers(value):
    assert with_margin(value) <= Fraction(value)
