"""The proved tube and the worst run, with what the requirement asks: over time, and in a phase plane."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import FigureBase
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import MaxNLocator

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.report.canvas import (
    ABOVE,
    PROVED,
    PROVED_AREA,
    RUN,
    NothingToPlot,
    drawable,
    new_axes,
    sized,
    view,
)
from verified_bounds.report.motion import Motion, telling_states
from verified_bounds.report.regions import Region
from verified_bounds.report.runs import shown_run
from verified_bounds.report.sentences import covered_runs, down, number
from verified_bounds.search.solution import Solution

Span = tuple[float, float]

_MOST_BOXES = 2000
_NEAR = 3.0  # times the span of the run and the start: a range that is wider runs off the plot
_FORBIDDEN: dict[str, Any] = {"facecolor": "#a0306030", "edgecolor": "#a03060", "linewidth": 0.9}
_REQUIRED: dict[str, Any] = {"facecolor": "#1d7a4622", "edgecolor": "#1d7a46", "linewidth": 1.3}
_OPEN: dict[str, Any] = {"facecolor": "#f1f1f1", "linewidth": 0, "label": "no range that fits"}
_CROSS: dict[str, Any] = {"color": "black", "markeredgecolor": "white", "markersize": 10, "zorder": 6}


def draw_over_time(result: Solution, motion: Motion, figure: FigureBase | None) -> Any:
    problem, names = result.problem, motion.names
    columns = 1 if len(names) <= 4 else 2 if len(names) <= 8 else 3
    rows, clock = math.ceil(len(names) / columns), "time" if problem.period or problem.rates else "step"
    figure, legend = sized(figure, 1.3 + 1.5 * rows), _Legend(result)
    first = None
    for place, name in enumerate(names, 1):
        axes = new_axes(
            figure, clock * (place > len(names) - columns), name, rows, columns, place, sharex=first
        )
        first = first or axes
        shown = _span(motion, name)
        edges, low, high = _thinned(motion, name, shown)
        style: dict[str, Any] = {"facecolor": PROVED_AREA, "edgecolor": PROVED, "linewidth": 0.5}
        if problem.rates:  # each range is drawn over just the stretch that it holds for
            edges, low, high = (
                np.append(edges, motion.edges[-1]).repeat(2)[1:-1],
                low.repeat(2),
                high.repeat(2),
            )
        is_open = _is_open(low, high, shown)
        step: Any = "post" if len(motion.edges) > _MOST_BOXES else None
        axes.fill_between(edges, low, high, (low <= high) & ~is_open, step=step, **style)
        if is_open.any():
            legend.handles["open"] = axes.fill_between(edges, low, high, is_open, step=step, **_OPEN)
        for region in motion.regions:
            _region_over_time(axes, region, name, shown, legend)
        legend.run(axes, motion.times, motion.path[name])
        if (failure := result.failure) and legend.has_failure and name in failure["values"]:
            legend.failure(axes, failure["time"], failure["values"][name])
        axes.set_xlim(-0.015 * motion.edges[-1], 1.015 * motion.edges[-1])
        axes.set_ylim(*shown)
        if clock == "step":
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return legend.added_to(figure)


def draw_phase_plane(result: Solution, motion: Motion, figure: FigureBase | None) -> Any:
    pair = [name for name in motion.names if name in telling_states(result, motion.regions)[:2]]
    if len(pair) < 2:
        raise NothingToPlot("a phase plane needs two states")
    figure, legend, shown = sized(figure, 5.6), _Legend(result), [_span(motion, name) for name in pair]
    axes = new_axes(figure, pair[0], pair[1])
    (edges, left, right), (_, bottom, top) = (_thinned(motion, *own) for own in zip(pair, shown, strict=True))
    corners = np.array([[left, bottom], [right, bottom], [right, top], [left, top]]).transpose(2, 0, 1)
    # Once a box would fill the plot, the tube is cut short, and the legend says where.
    is_lost = np.logical_or.accumulate(_is_open(left, right, shown[0]) | _is_open(bottom, top, shown[1]))
    if is_lost.any():
        legend.tube.set_label(f"{legend.tube.get_label()}, before time {down(edges[is_lost][0], 4)}")
    boxes = list(corners[(left <= right) & (bottom <= top) & ~is_lost])
    # The outlines lie under all the faces, so that only the union's outline shows.
    axes.add_collection(PolyCollection(boxes, facecolor=PROVED, edgecolor=PROVED, linewidth=1.3))
    axes.add_collection(PolyCollection(boxes, facecolor=PROVED_AREA, edgecolor=PROVED_AREA, linewidth=0.3))
    for region in motion.regions:
        _region_in_plane(axes, region, pair, shown, motion.edges[-1] * (1 - 1e-9), legend)
    x, y = (motion.path[name] for name in pair)
    legend.run(axes, x, y)
    if len(x):
        legend.handles["start"] = axes.plot(x[0], y[0], "o", color=RUN, label="its start", zorder=5)[0]
    if (failure := result.failure) and legend.has_failure and len(x):
        place = (
            failure["values"].get(n, np.interp(failure["time"], motion.times, motion.path[n])) for n in pair
        )
        legend.failure(axes, *place)
    axes.set_xlim(*shown[0])
    axes.set_ylim(*shown[1])
    return legend.added_to(figure)


class _Legend:
    """Draws the things that the legend explains, and lists each once."""

    def __init__(self, result: Solution) -> None:
        is_plain = result.excursions is None and result.proof.laws is None
        label = "proved range" if is_plain else f"proved for {covered_runs(result)}"
        self.tube = Patch(facecolor=PROVED_AREA, edgecolor=PROVED, label=label)
        self.handles: dict[str, Any] = {"tube": self.tube}
        self._run_name, run = shown_run(result)
        self.has_failure = run is result.worst

    def run(self, axes: Axes, x: Floats, y: Floats) -> None:
        if len(x):
            style: dict[str, Any] = {
                "color": RUN,
                "marker": "." * (len(x) <= 30),
                "linewidth": 1.3,
                "zorder": 4,
            }
            self.handles["run"] = axes.plot(
                drawable(x), drawable(y), label=f"{self._run_name} found", **style
            )[0]

    def failure(self, axes: Axes, *place: float) -> None:
        self.handles["failure"] = axes.plot(*drawable(place), "X", label="where it fails", **_CROSS)[0]

    def box(self, axes: Axes, x: Span, y: Span, label: str) -> None:
        style = _FORBIDDEN if label == "forbidden" else _REQUIRED
        if x[0] <= x[1] and y[0] <= y[1]:
            wider: dict[str, Any] = {"linewidth": 3.5} if x[0] == x[1] or y[0] == y[1] else {}
            axes.add_patch(Rectangle((x[0], y[0]), x[1] - x[0], y[1] - y[0], zorder=3, **style | wider))
            self.handles[label] = Patch(label=label, **style)

    def added_to(self, figure: FigureBase) -> FigureBase:
        figure.legend(handles=list(self.handles.values()), **ABOVE)
        return figure


def _span(motion: Motion, name: str) -> Span:
    """It shows the run, the start, and the ranges and limits that are not far from them."""
    low, high = motion.ranges.low[name], motion.ranges.high[name]
    limits = [end for region in motion.regions for end in region.sides.get(name, ())]
    essential = np.append(motion.path[name], [low[0], high[0]])
    bottom, top = view(np.concatenate([low[low <= high], high[low <= high]]), essential, _NEAR)
    return view(np.array(limits), np.array([0.95 * bottom + 0.05 * top, 0.05 * bottom + 0.95 * top]), _NEAR)


def _beyond(shown: Span) -> Span:
    return 2 * shown[0] - shown[1], 2 * shown[1] - shown[0]


def _within(span: Span, shown: Span) -> Span:
    low, high = _beyond(shown)
    return max(span[0], low), min(span[1], high)


def _is_open(low: Floats, high: Floats, shown: Span) -> Any:
    """Whether each range runs far off the plot on both sides."""
    bottom, top = _beyond(shown)
    return (low <= bottom) & (high >= top)


def _thinned(motion: Motion, name: str, shown: Span) -> tuple[Floats, Floats, Floats]:
    """Where each range begins, and its ends. Neighbours are joined if there are too many."""
    low, high = motion.ranges.low[name], motion.ranges.high[name]
    firsts = np.arange(0, len(low), math.ceil(len(motion.edges) / _MOST_BOXES))
    low, high = np.clip(
        [np.minimum.reduceat(low, firsts), np.maximum.reduceat(high, firsts)], *_beyond(shown)
    )
    return motion.edges[firsts], low, high


def _region_over_time(axes: Axes, region: Region, name: str, shown: Span, legend: _Legend) -> None:
    if name not in region.sides:
        return
    window, (low, high), (bottom, top) = (region.first, region.last), region.sides[name], _beyond(shown)
    if region.kind == "avoid":
        if len(region.sides) == 1:  # otherwise this state alone forbids nothing
            legend.box(axes, window, _within((low, high), shown), "forbidden")
    elif region.kind == "reach" or region.first == region.last:
        legend.box(
            axes,
            window,
            _within((low, high), shown),
            "to be reached" if region.kind == "reach" else "required",
        )
    else:
        legend.box(axes, window, (bottom, min(low, top)), "forbidden")
        legend.box(axes, window, (max(high, bottom), top), "forbidden")


def _region_in_plane(
    axes: Axes, region: Region, pair: list[str], shown: list[Span], end: float, legend: _Legend
) -> None:
    if region.sides.keys().isdisjoint(pair) or (
        region.kind == "avoid" and not region.sides.keys() <= set(pair)
    ):
        return
    x, y = (_within(region.sides.get(n, (-math.inf, math.inf)), s) for n, s in zip(pair, shown, strict=True))
    is_throughout = region.first == 0 and region.last >= end
    if region.kind == "stay" and is_throughout:
        (left, right), (bottom, top) = map(_beyond, shown)
        outside = [
            ((left, x[0]), (bottom, top)),
            ((x[1], right), (bottom, top)),
            (x, (bottom, y[0])),
            (x, (y[1], top)),
        ]
        for across, up in outside:
            if across[0] < across[1] and up[0] < up[1]:
                legend.box(axes, across, up, "forbidden")
        return
    legend.box(axes, x, y, {"stay": "required", "avoid": "forbidden", "reach": "to be reached"}[region.kind])
    if not is_throughout and x[0] <= x[1] and y[0] <= y[1]:
        first, last = number(region.first, 4), number(region.last, 4)
        corner = max(x[0], shown[0][0]), min(y[1], shown[1][1])
        text = (
            f"at {first}"
            if first == last
            else f"from {first} " + ("on" if region.last >= end else f"to {last}")
        )
        above = sum(getattr(other, "xy", None) == corner for other in axes.texts)  # labels in the same corner
        axes.annotate(
            text,
            corner,
            xytext=(4, -4 - 12 * above),
            textcoords="offset points",
            va="top",
            fontsize=9,
            zorder=7,
        )
