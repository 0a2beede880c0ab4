"""Pictures of bands on distribution functions: that of the return, and those of the draws."""

import math
import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase

from verified_bounds.advice.law_inspection import band_name
from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.claims.scope import SIGNS
from verified_bounds.knowledge.laws.staircase import Staircase
from verified_bounds.model.laws import Banded
from verified_bounds.report.canvas import (
    ABOVE,
    DRAWABLE,
    GUIDE,
    PROVED,
    PROVED_AREA,
    RUN,
    NothingToPlot,
    new_axes,
    sized,
)
from verified_bounds.report.terminal import printable
from verified_bounds.search.solution import Solution

MOST_BANDS = 9

_EXPERT, _DATA = "#b07d00", "#1d7a46"
_OUTER = 0.002  # of the mass on either side, which may lie off the plot
_RARE = 0.01  # tails that reach further get a logarithmic axis too
_AREA: dict[str, Any] = {"facecolor": PROVED_AREA, "edgecolor": PROVED, "linewidth": 0.8}


class _Panel(NamedTuple):
    name: str
    stated: Staircase
    logged: Staircase | None
    joined: Staircase


def plot_distribution(result: Solution, figure: FigureBase | None = None) -> Any:
    """The proved band of the return's distribution function, and its tails if they reach far."""
    tails = _tails(result)
    rarest = min((miss for own in tails.values() for miss in own[0] if miss > 0), default=None)
    if rarest is None:
        raise NothingToPlot("there is no distribution: no quantile of a law was proved")
    (misses, lowers), (excesses, uppers) = tails["lower"], tails["upper"]
    band = Staircase.of(-np.inf, np.inf, (misses, lowers), (1 - excesses, uppers))
    has_tails = rarest < _RARE and max(len(misses), len(excesses)) > 2
    figure = sized(figure, 3.8)
    axes = new_axes(figure, "return", "probability of at most that return", 1, 1 + has_tails, 1)
    ends = [end for end in (result.lower, result.upper) if end is not None and result.probability != 1]
    view = _view(band, ends)
    handles = [_fill(axes, band, view, label="proved to hold the distribution", **_AREA)]
    style: dict[str, Any] = {"color": RUN, "linestyle": "--", "linewidth": 1, "label": "bound of the claim"}
    handles += [axes.axvline(end, **style) for end in ends][:1]
    if has_tails:
        handles += _far_tails(new_axes(figure, "bound", "probability of a miss, at most", 1, 2, 2), tails)
    figure.legend(handles=handles, **ABOVE | {"ncols": 4})
    return figure


def _tails(result: Solution) -> dict[str, tuple[Floats, Floats]]:
    """For each side, its misses and its bounds on the return."""
    if result.proof.laws is None:
        return {}
    from verified_bounds.proof.certificate.law_numbers import distribution_of

    found = {}
    for side, sign in SIGNS.items():
        tails = [
            tail for tail in distribution_of(result.proof, side).tails if -DRAWABLE < tail.bound < DRAWABLE
        ]
        bounds, misses = np.array(tails, float).reshape(-1, 2).T
        found[str(side)] = misses, sign * bounds
    return found


def _far_tails(axes: Axes, tails: dict[str, tuple[Floats, Floats]]) -> list[Any]:
    handles = []
    for (side, (misses, bounds)), colour in zip(tails.items(), (PROVED, GUIDE), strict=True):
        if (shown := misses > 0).any():
            style: dict[str, Any] = {"drawstyle": "steps-pre", "marker": "." if shown.sum() <= 30 else ""}
            handles += axes.semilogy(
                bounds[shown], misses[shown], color=colour, label=f"{side} bounds", **style
            )
    return handles


def plot_bands(result: Solution, figure: FigureBase | None = None) -> Any:
    """For each draw that is known only by a band: what was stated, what the log shows, and both together."""
    panels = list(_panels(result))[:MOST_BANDS]
    if not panels:
        raise NothingToPlot(
            "there are no bands: the result rests on no percentiles, and on no law learned by steps"
        )
    columns = 1 if len(panels) == 1 else 2 if len(panels) <= 4 else 3
    rows = math.ceil(len(panels) / columns)
    figure, handles = sized(figure, 1.2 + 2.4 * rows), {}
    for place, (name, stated, logged, joined) in enumerate(panels):
        label = textwrap.fill(printable(name), 90 // columns, max_lines=3)
        axes = new_axes(
            figure, label, "" if place % columns else "probability of at most that", rows, columns, place + 1
        )
        view, is_stated = _view(joined, []), bool(np.isfinite([*stated.floors, *stated.ceilings]).any())
        outlines = [(stated, "from the expert", _EXPERT, "--")] * is_stated
        outlines += [] if logged is None else [(logged, "from the data", _DATA, "-")]
        area = "used by the proof" if len(outlines) < 2 else "from both"
        handles["area"] = _fill(axes, joined, view, label=area, facecolor=PROVED_AREA, linewidth=0)
        for band, source, colour, dashes in outlines:
            handles[source] = _fill(
                axes, band, view, label=source, facecolor="none", edgecolor=colour, linestyle=dashes
            )
    figure.legend(handles=list(handles.values()), **ABOVE)
    return figure


def _panels(result: Solution) -> Iterator[_Panel]:
    if result.proof.laws is None or not result.proof.laws.claims:
        return
    chances = result.proof.knowledge.chances
    for name, stated in chances.stated.items():
        law = result.problem.laws[name]
        if isinstance(law, Banded) and law.learn is None and isinstance(stated, Staircase):
            yield _Panel(name, stated, None, stated)
    for bands in chances.bands:
        for key, group in bands.samples.groups.items():
            for name, stated in bands.stated.items():
                title = band_name(bands, group.name, name)
                yield _Panel(title, stated, bands.logged[key][name], bands.joined(key, name))


def _view(band: Staircase, essential: list[float]) -> tuple[float, float]:
    """Around the band's steps. A sure end is left out if it is far from them."""
    values = np.concatenate([band.floors, band.ceilings])
    levels = np.concatenate([band.floor_levels, band.ceiling_levels])
    is_drawable, is_inner = np.abs(values) < DRAWABLE, np.abs(levels - 0.5) < 0.5 - _OUTER
    core = np.append(values[is_drawable & is_inner], [end for end in essential if abs(end) < DRAWABLE])
    if len(np.unique(core)) < 2:
        core = np.append(core, values[is_drawable]) if is_drawable.any() else np.zeros(1)
    near = values[np.abs(values - (core.min() + core.max()) / 2) <= 1.2 * np.ptp(core)]
    low, high = np.append(near, core).min(), np.append(near, core).max()
    margin = max(0.05 * (high - low), 1e-6 * abs(high)) or 1.0
    return low - margin, high + margin


def _fill(axes: Axes, band: Staircase, view: tuple[float, float], **style: Any) -> Any:
    """Where it has no end, it runs off the plot."""
    levels, span = band.levels, view[1] - view[0]
    low, high = np.clip(band.between(levels), view[0] - span, view[1] + span).repeat(2, axis=1)
    area = axes.fill_betweenx(levels.repeat(2)[1:-1], low, high, **style)
    axes.set(xlim=view, ylim=(-0.02, 1.02))
    return area
