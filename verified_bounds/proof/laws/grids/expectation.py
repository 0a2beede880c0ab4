"""The least mean of some values, over all masses within their ends that sum to 1.

For any pivot π, Σ p·f = π + Σ p·(f − π), and each mass can then take its worse end by itself.
"""

from verified_bounds.arithmetic.compiled.jit import Floats, inlined, routine
from verified_bounds.arithmetic.rounding import INF, UNIT
from verified_bounds.proof.laws.grids.links import Links
from verified_bounds.proof.laws.grids.outcomes import Odds

TINY = 1e-150  # taken off for underflow. Its products with masses are still normal doubles, which are quick
_PRECISE = 1e-9


@inlined
def note_mass(odds: Odds, links: Links, group: int, draw: int, part: int, masses: Floats) -> None:
    """A draw's masses do not depend on later draws, so any outcome with this part and the earlier ones gives them."""
    for end in range(2):
        slot = odds.varying[draw]
        masses[draw, part, end] = odds.masses[draw, part, end] if slot < 0 else links.masses[group, slot, end]
    masses[draw, part, 0] = max(masses[draw, part, 0], 0.0)


@inlined
def survey(masses: Floats, parts: int) -> tuple[bool, bool]:
    """Whether the masses may be those of a law, and whether they leave next to no choice."""
    least, most, is_law = 0.0, 0.0, True
    for part in range(parts):
        least, most = least + masses[part, 0], most + masses[part, 1]
        is_law &= masses[part, 0] <= masses[part, 1] < INF
    slack = 4 * UNIT * parts
    return is_law and least <= 1.0 + slack and most >= 1.0 - slack, most - least < _PRECISE


@routine
def best_pivot(values: Floats, column: int, masses: Floats, parts: int) -> int:
    """The part whose value, as the pivot, gives the greatest bound. −1 if none gives a finite one."""
    best, chosen = -INF, -1
    for pivot in range(parts):
        bound = level = values[pivot, column]
        for part in range(parts):
            if masses[part, 1] > 0.0:
                rise = values[part, column] - level
                bound += rise * masses[part, 1 if rise < 0.0 else 0]
        if bound > best:
            best, chosen = bound, pivot
    return chosen
