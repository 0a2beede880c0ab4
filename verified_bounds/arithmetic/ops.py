"""The operations that every formula, network and source of knowledge is made of."""

from enum import IntEnum, auto


class Op(IntEnum):
    """Certificates store these by name. Their numbers and their order mean nothing.

    Each function of numbers is a primitive, with a record in primitives/. Evaluators know the others by name.
    """

    CONST = 0  # payload: a Fraction
    PI = auto()
    INPUT = auto()  # payload: the variable's name
    UNDEFINED = auto()  # payload: why, in words

    NEG = auto()
    ABS = auto()
    FLOOR = auto()
    SQRT = auto()
    EXP = auto()
    LOG = auto()
    SIN = auto()
    COS = auto()
    TAN = auto()
    ASIN = auto()
    ACOS = auto()
    ATAN = auto()
    SINH = auto()
    COSH = auto()
    TANH = auto()
    SIGMOID = auto()
    ERF = auto()
    SILU = auto()

    ADD = auto()
    SUB = auto()
    MUL = auto()
    DIV = auto()
    POWI = auto()  # the exponent is a whole CONST; any base, and 0**0 = 1
    POW = auto()  # defined for base > 0, or base = 0 and exponent > 0
    MOD = auto()  # a − b·floor(a/b)
    ATAN2 = auto()  # (y, x), in (−π, π]; undefined at (0, 0)
    MIN = auto()
    MAX = auto()
    LT = auto()  # comparisons give 1 or 0
    LE = auto()
    EQ = auto()
    TIME = (
        auto()
    )  # (step, period): their product. In a rate or a requirement, the part of the step so far counts too

    SELECT = auto()  # (condition, if 1, if 0); the condition is 0 or 1; only the branch taken must be defined
    SLACK = auto()  # (x, bound): any value within `bound` of x. It stands for a deployed program's rounding

    NETWORK = auto()  # (inputs…), payload: a Network. Read through OUTPUT
    OUTPUT = auto()  # (call), payload: which output

    # Conditions on a whole run. Each ends in its window's start and, if it has one, its end.
    ALWAYS = auto()
    EVENTUALLY = auto()
    UNTIL = auto()
    MARGIN = auto()  # (requirement): the reward of a problem that has one

    # The rest never appear in a problem: knowledge/, lowering and the tape introduce them.
    ENVELOPE = auto()  # (inputs…), payload: an Envelope. OUTPUT 2i is a floor under gᵢ, 2i + 1 a ceiling
    FLOW = auto()  # payload: a Field. See step/flows/integration.py
    BOTTOM = auto()  # below every number: the lower end of a range that nothing bounds
    WITHIN = auto()  # (x, low, high): x, which is known to lie in [low, high]


# Whether an operation is defined on its operands' ranges.
DEFINED = 0
PERHAPS_UNDEFINED = 1
NEVER_DEFINED = 2
