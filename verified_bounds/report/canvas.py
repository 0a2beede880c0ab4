"""The colours, figures and axes that all pictures share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.environment import require_safe_arithmetic
from verified_bounds.errors import InputError

PROVED, PROVED_AREA, RUN, GUIDE, UNPROVED = "#1f5fa8", "#c5daf0", "#c8401e", "#555555", "#d9d9d9"
WIDTH = 8.0  # inches
ABOVE: dict[str, Any] = {"loc": "outside upper center", "ncols": 3, "frameon": False}
DRAWABLE = 1e150  # beyond this, matplotlib's own arithmetic overflows
_FAR = 20.0  # times the run's own span: a range wider than that would flatten everything else


class NothingToPlot(InputError):
    """This result has no such picture."""


def sized(figure: FigureBase | None, height: float, width: float = WIDTH) -> Any:
    require_safe_arithmetic()
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure()
    if isinstance(figure, Figure):
        figure.set_size_inches(width, height)
        figure.set_layout_engine("constrained")
    return figure


def new_axes(figure: FigureBase, x: str, y: str, *place: int, **options: Any) -> Axes:
    axes = figure.add_subplot(*place, **options)
    axes.set_xlabel(x, parse_math=False, usetex=False)
    axes.set_ylabel(y, parse_math=False, usetex=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#eeeeee")
    axes.set_axisbelow(True)
    return axes


def drawable(values: Any) -> Floats:
    array = np.array(values, float)
    return np.where(np.abs(array) < DRAWABLE, array, np.nan)


def view(values: Floats, essential: Floats, far: float = _FAR) -> tuple[float, float]:
    """Limits that show all that is essential, and the values that are not far from it."""
    essential = essential[np.abs(essential) < DRAWABLE]
    values = np.append(values[np.abs(values) < DRAWABLE], essential)
    if len(essential) and (span := np.ptp(essential)) > 1e-9 * np.abs(essential).max():
        values = values[(values >= essential.min() - far * span) & (values <= essential.max() + far * span)]
    low, high = (values.min(), values.max()) if len(values) else (0.0, 0.0)
    margin = max(0.06 * (high - low), 1e-6 * abs(high)) or 1.0
    return low - margin, high + margin
