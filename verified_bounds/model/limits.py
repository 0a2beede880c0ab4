"""How large a problem may be."""

HORIZON = 1_000_000
VARIABLES = 1_000
FILE_BYTES = 16 * 2**20
NESTING = 200
NODES = 10_000_000
LIST_ITEMS = 5_000_000
# The items that one index, `interp` or `lookup` may choose among.
REACHED_ITEMS = 40_000
DECIMAL_EXPONENT = 400
DECIMAL_DIGITS = 1_300
# Room for the longest decimal at the furthest exponent.
CONSTANT_BITS = 6_000
# The largest exponent of a POWI.
WHOLE_EXPONENT = 2**31 - 1
# Of a requirement: its temporal operators and the conditions that they join; how deep; the equal parts of a step that
# nested windows may need; and the windows without an end inside one operator.
REQUIREMENT_PARTS = 1_000
REQUIREMENT_NESTING = 100
CELLS_PER_STEP = 64
OPEN_WINDOWS = 4
