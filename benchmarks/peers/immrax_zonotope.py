"""Affine forms whose nonlinear steps are immrax's linear bounds. immrax_job.py carries them through a whole run.

A form is a vector: its centre, then its coefficient on each symbol in [-1, 1]. So linear formulas apply to it as
they are written. Nothing is rounded outward, as in immrax itself.
"""

import immrax
import jax.numpy as jnp
from immrax.inclusion.linbp import linbp


def radius(forms):
    return jnp.abs(forms[..., 1:]).sum(-1)


def hull(forms):
    return immrax.icentpert(forms[..., 0], radius(forms))


def combination(weights, forms):
    """Written as a sum, which XLA fuses with what follows."""
    return sum(weight * form for weight, form in zip(weights, forms, strict=True))


class Step:
    """One step's nonlinear operations. Each error gets a fresh symbol, counting from `first_symbol`."""

    def __init__(self, length, first_symbol):
        self._columns, self._first_symbol = jnp.arange(length), first_symbol
        self.one = jnp.where(self._columns == 0, 1.0, 0.0)
        self.symbols = 0
        self.valid = True

    def smooth(self, function, *forms, noise=0.0):
        """By the mixed Jacobian, with additive `noise` sharing the errors' symbols."""
        forms = jnp.stack(forms)
        [[slopes]] = immrax.mjacM(function)(hull(forms))
        slope, spread = immrax.i2centpert(slopes)
        return self._image(forms, slope, function(forms[:, 0]), spread @ radius(forms) + noise)

    def relaxed(self, function, *forms):
        """By linear bound propagation, for networks and saturations."""
        forms = jnp.stack(forms)
        # This mode's lower and upper bounds have one slope, which is what a form can hold.
        bound = linbp(function, relu_mode="same-slope")(hull(forms))
        centre = bound.lA @ forms[:, 0] + (bound.lb + bound.ub) / 2
        return self._image(forms, bound.lA, centre, (bound.ub - bound.lb) / 2)

    def noise(self, size):
        self.symbols += 1
        return jnp.where(self._columns == self._first_symbol + self.symbols - 1, size, 0.0)

    def square(self, form):
        """The form and error of a square in a reward, by its chord, which is tighter than the mixed Jacobian."""
        error = radius(form) ** 2 / 2
        return 2 * form[0] * form + (error - form[0] ** 2) * self.one, error

    def within(self, form, limit):
        """For a clip or wrap that runs never meet: a tube that may meet it gives no bound, and is split."""
        self.valid &= jnp.abs(form[0]) + radius(form) < limit
        return form

    def _image(self, forms, slope, centre, errors):
        return [
            jnp.where(self._columns == 0, middle, combination(row, forms)) + self.noise(error)
            for row, middle, error in zip(slope, centre, errors, strict=True)
        ]
