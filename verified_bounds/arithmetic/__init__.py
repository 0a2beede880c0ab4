"""Outward-rounded intervals, affine forms and elementary functions."""

from verified_bounds.arithmetic.compiled.compiling import announce_compiling, find_a_cache
from verified_bounds.arithmetic.environment import require_safe_arithmetic

# Constants are rounded on import, and caches would keep wrong ones after the settings were put right.
require_safe_arithmetic()
announce_compiling()
find_a_cache()
