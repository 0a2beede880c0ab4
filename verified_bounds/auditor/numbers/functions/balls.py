"""From Arb's balls to doubles."""

import math

from flint import arb

from ..ranges import LARGEST


def below(ball: arb) -> float:
    """A double that is at most every number in the ball. Arb confirms it; a ball that is not finite gives -∞."""
    if not ball.is_finite():
        return -math.inf
    near = min(float(ball), LARGEST)
    for _ in range(2):
        if ball >= near:
            return near
        near = math.nextafter(near, -math.inf)
    near = math.nextafter(
        min(float(ball.lower()), LARGEST), -math.inf
    )  # the ball is wider than a double's step
    return near if ball >= near else -math.inf


def above(ball: arb) -> float:
    return -below(-ball)
