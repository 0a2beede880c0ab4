"""From Arb's balls to doubles."""

import math

from flint import arb

from ..ranges import LARGEST


def below(ball: arb) -> float:
    """A double that is at most every number in the ball. Arb confirms it; a ball that is not finite gives -∞."""
    if not ball.is_finite():
        return -math.inf
    near = min(float(ball.lower()), LARGEST)
    return next((x for x in (near, math.nextafter(near, -math.inf)) if ball >= x), -math.inf)


def above(ball: arb) -> float:
    return -below(-ball)
