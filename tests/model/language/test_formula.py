from fractions import Fraction

import pytest
from cases.formula_cases import formulas, parsed, points, python_value, value_at, value_of
from hypothesis import given, settings

from verified_bounds.errors import InputError


@settings(max_examples=500)
@given(formulas, points)
def test_formulas_mean_what_python_means(text, point):
    assert value_at(*parsed(text), point) == python_value(text, point)


@settings(max_examples=20)
@given(formulas, points)
def test_a_long_sum_does_not_change_the_formula_around_it(text, point):
    assert value_of(f"{text} - (1e-1{' + x - x' * 2000})", **point) == python_value(f"{text} - 0.1", point)


@pytest.mark.parametrize("frame", ["{}", "abs({})", "({}) if x < 9 else 0"])
def test_a_flat_sum_of_ten_thousand_terms(frame):
    terms = " ".join(f"{'+-'[k % 3 == 0]} {k}e-1*x" for k in range(10_000))
    expected = sum(Fraction(-k if k % 3 == 0 else k, 5) for k in range(10_000))
    assert value_of(frame.format(terms), x=2) == expected


@pytest.mark.parametrize(("opening", "closing"), [("(", ")"), ("abs(", ")"), ("(1 + ", " - 1)")])
def test_nesting_works_up_to_its_limit(opening, closing):
    assert value_of(opening * 200 + "x" + closing * 200, x=2) == 2
    with pytest.raises(InputError, match="nesting limit of 200"):
        parsed(opening * 201 + "x" + closing * 201)


@pytest.mark.parametrize("text", ["-" * 100_000 + "x", "x" + "**x" * 100_000, "x" + "*x" * 100_000], ids=len)
def test_endless_chains_are_refused(text):
    with pytest.raises(InputError, match="nesting limit"):
        parsed(text)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("  x +  # a comment\r\n\t1\N{NO-BREAK SPACE}", 3),
        ("1_000.5 + .5 + 5. + 0x10", 1022),
        ("True + true + false", 2),
        ("1e400 * 1e-400", 1),
        ("([1, 2] if x > 1 else [3, 4])[1]", 2),
        ("argmax([[1, 2], [9, 0], [3, 4]][x - 1])", 0),
    ],
)
def test_ways_to_write(text, value):
    assert value_of(text, x=2) == value


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("stepp", "did you mean `step`"),
        ("X", "did you mean `x`"),
        ("np.cos(x)", "did you mean `cos`"),
        ("arctan(x)", "did you mean `atan`"),
        ("e**x", "exp(1)"),
        ("x^2", "`**`"),
        ("2x", "`*` to multiply"),
        ("x(1 + y)", "`*` to multiply"),
        ("x = 1", "`==`"),
        ("x < 1 && y < 1", "`and`"),
        ("x − 1", "plain characters"),
        ("0,5", "decimals as 0.5"),
        ("x in [1, 2]", "`==`"),
        ("x is y", "`==`"),
        ("sin", "call it"),
        ("clip(x, 1)", "clip(x, low, high)"),
        ("clip(x, 2, 1)", "reversed"),
        ("clip(x, low=1, high=2)", "without names"),
        ("max(x)", "max([a, b, …])"),
        ("max([])", "max([a, b, …])"),
        ("[x, y]", "pick an item"),
        ("x[0]", "takes no index"),
        ("[[1], [2, 3]][x][0]", "one length"),
        ("interp(x, [1, 1], [0, 1])", "item 2"),
        ("interp(x, [y, 1], [0, 1])", "must be constants"),
        ("interp(x, [0, 1], [0])", "one y for each x"),
        ("lookup(x, [0, 1, 2, 3], [0])", "each band"),
        ("1e401", "±400"),
        ("1e-99999999999999999999999", "±400"),
        ("9" * 5000, "±400"),
        ("0." + "3" * 1400, "1,300 digits"),
        ("", "empty"),
        ("x\0", "key: "),
        ("1j", "not part of"),
        ("'x'", "not part of"),
        ("[1, 2][0:1]", "not part of"),
        ("(lambda: 1)()", "unknown function"),
        ("sin()(x)", "unknown function"),
        ("__import__('os').getcwd()", "unknown function"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_mistakes_name_the_key_and_the_remedy(text, advice):
    with pytest.raises(InputError, match=r"^key: ") as refusal:
        parsed(text)
    assert advice in str(refusal.value)
    assert len(str(refusal.value)) < 300
