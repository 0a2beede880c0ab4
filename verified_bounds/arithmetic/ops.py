"""The primitives that every formula, network and source of knowledge is made of."""

from enum import IntEnum


class Op(IntEnum):
    """Certificates store these by name; the numbers are free to change."""

    CONST = 0  # payload: a Fraction
    PI = 1
    INPUT = 2  # payload: the variable's name
    UNDEFINED = 3  # payload: why, in words

    NEG = 4
    ABS = 5
    FLOOR = 6
    SQRT = 7
    EXP = 8
    LOG = 9
    SIN = 10
    COS = 11
    TAN = 12
    ASIN = 13
    ACOS = 14
    ATAN = 15
    SINH = 16
    COSH = 17
    TANH = 18
    SIGMOID = 19

    ADD = 20
    SUB = 21
    MUL = 22
    DIV = 23
    POWI = 24  # the exponent is a whole CONST; any base, and 0**0 = 1
    POW = 25  # defined for base > 0, or base = 0 and exponent > 0
    MOD = 26  # a − b·floor(a/b)
    ATAN2 = 27  # (y, x), in (−π, π]; undefined at (0, 0)
    MIN = 28
    MAX = 29
    LT = 30  # comparisons give 1 or 0
    LE = 31
    EQ = 32

    SELECT = 33  # (condition, if 1, if 0); the condition is 0 or 1; only the branch taken must be defined
    SLACK = 34  # (x, bound): any value within `bound` of x. It stands for a deployed program's rounding

    NETWORK = 35  # (inputs…), payload: a Network. Read through OUTPUT
    OUTPUT = 36  # (call), payload: which output

    # The rest never appear in a problem: knowledge/ and the tape introduce them.
    ENVELOPE = 37  # (inputs…), payload: an Envelope. OUTPUT 2i is a floor under gᵢ, 2i + 1 a ceiling
    BOTTOM = 38  # below every number: the lower end of a range that nothing bounds
    WITHIN = 39  # (x, low, high): x, which is known to lie in [low, high]


# Whether an operation is defined on its operands' ranges.
DEFINED = 0
PERHAPS_UNDEFINED = 1
NEVER_DEFINED = 2
