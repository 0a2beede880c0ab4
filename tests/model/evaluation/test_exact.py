from fractions import Fraction

import mpmath
import pytest
from cases.formula_cases import parsed

from verified_bounds.model.evaluation.exact import Undecided, Undefined, enclose

_UNARY = ("sqrt", "exp", "log", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh")
_TRUTHS = {
    **{f"{name}(x)": getattr(mpmath, name) for name in _UNARY},
    "sigmoid(-x)": lambda x: 1 / (1 + mpmath.exp(x)),
    "atan2(-x, -2) + atan2(0, -x)": lambda x: mpmath.atan2(-x, -2) + mpmath.pi,
    "x**pi - (x - pi)**3": lambda x: x**mpmath.pi - (x - mpmath.pi) ** 3,
    "wrap(100*x, -pi, pi)": lambda x: 100 * x - 10 * mpmath.pi,
    "max(min(pi, 4), abs(x - pi))/x": lambda x: mpmath.pi / x,
    "floor(pi) + (pi > x) + sqrt(2)": lambda _: 4 + mpmath.sqrt(2),
}


@pytest.mark.parametrize("text", _TRUTHS)
def test_irrational_values_are_enclosed_tightly(text):
    low, high = enclose(*parsed(text), {"x": Fraction(3, 10)})
    with mpmath.workprec(2000):
        truth = _TRUTHS[text](mpmath.mpf(3) / 10)
        assert (
            mpmath.mpf(low.numerator) / low.denominator
            < truth
            < mpmath.mpf(high.numerator) / high.denominator
        )
    assert high - low < 1e-100


def test_a_number_too_tiny_to_write_is_still_enclosed():
    low, high = enclose(*parsed("exp(-1e9)"))
    assert low <= 0 < high < 1e-300


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *(("sqrt(-pi)", "sqrt"), ("log(0)", "log"), ("asin(pi)", "asin"), ("acos(-2)", "acos")),
        *(("pi/0", "division"), ("pi % 0", "division"), ("atan2(0, 0)", "atan2"), ("(-pi)**1.5", "power")),
    ],
)
def test_undefined_points_say_why(text, cause):
    with pytest.raises(Undefined, match=cause):
        enclose(*parsed(text))


@pytest.mark.parametrize("text", ["sin(pi) == 0", "sqrt(2)**2 < 2", "1/sin(pi)", "tan(pi/2)", "9**9**9"])
def test_what_precision_cannot_settle_is_not_guessed(text):
    with pytest.raises(Undecided):
        enclose(*parsed(text))
