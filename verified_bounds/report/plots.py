"""Pictures of a result. Each fills and returns an empty matplotlib figure: by default a new one of pyplot's."""

import math
import textwrap
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.rounding import float_down, float_up
from verified_bounds.report.canvas import (
    ABOVE,
    DRAWABLE,
    GUIDE,
    PROVED,
    PROVED_AREA,
    RUN,
    UNPROVED,
    NothingToPlot,
    drawable,
    new_axes,
    sized,
    view,
)
from verified_bounds.report.motion import MOST_STATES, has_motion, motion_of
from verified_bounds.report.motion_plots import draw_over_time, draw_phase_plane
from verified_bounds.report.outcome import as_stated, headline
from verified_bounds.report.ranges import reachable_ranges
from verified_bounds.report.runs import shown_run
from verified_bounds.report.sentences import covered_runs
from verified_bounds.report.start_map import StartMap, start_map
from verified_bounds.report.subject import subject_of
from verified_bounds.report.terminal import printable
from verified_bounds.search.runs.listing import NO_WINDOW
from verified_bounds.search.solution import Solution

_MOST_POINTS = 2000


def plot_ranges(result: Solution, figure: FigureBase | None = None) -> Any:
    """The proved range of each state over time, with the worst run."""
    if has_motion(result.problem):
        return draw_over_time(result, motion_of(result), figure)
    names = [state.name for state in result.problem.states][:MOST_STATES]
    if not names:
        raise NothingToPlot("the problem has no states")
    ranges, (run_name, run) = reachable_ranges(result), shown_run(result)
    columns = 1 if len(names) <= 3 else 2 if len(names) <= 8 else 3
    rows = math.ceil(len(names) / columns)
    figure = sized(figure, 1.3 + 1.5 * rows)
    first = None
    for place, name in enumerate(names, 1):
        axes = new_axes(
            figure, "step" if place > len(names) - columns else "", name, rows, columns, place, sharex=first
        )
        first = first or axes
        path = drawable([step[name] for step in run["states"]] if run else [])
        axes.plot(path, color=RUN, label=f"{run_name} found", marker="." if len(path) <= 30 else "")
        _band(axes, ranges.low[name], ranges.high[name], path)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    is_plain = result.excursions is None and result.proof.laws is None
    label = "proved range" if is_plain else f"proved for {covered_runs(result)}"
    handles = [Patch(facecolor=PROVED_AREA, edgecolor=PROVED, label=label)]
    figure.legend(handles=handles + (figure.axes[0].lines[:1] if run else []), **ABOVE)
    return figure


def _band(axes: Axes, low: Floats, high: Floats, path: Floats) -> None:
    """Where a range is too wide to show, it runs off the plot."""
    size = math.ceil(len(low) / _MOST_POINTS)
    steps = np.arange(0, len(low), size)
    low, high = np.minimum.reduceat(low, steps), np.maximum.reduceat(high, steps)
    reached = low <= high
    bottom, top = view(np.concatenate([low[reached], high[reached]]), np.append(path, [low[0], high[0]]))
    low, high = np.clip([low, high], 2 * bottom - top, 2 * top - bottom)
    style: dict[str, Any] = {"facecolor": PROVED_AREA, "edgecolor": PROVED, "linewidth": 0.7}
    axes.fill_between(steps, low, high, reached, step="post" if size > 1 else None, **style)
    axes.set_ylim(bottom, top)


def plot_phase_plane(result: Solution, figure: FigureBase | None = None) -> Any:
    """The proved ranges and the worst run in the two most telling states, with the regions of a requirement."""
    if len(result.problem.states) < 2:
        raise NothingToPlot("a phase plane needs two states")
    return draw_phase_plane(result, motion_of(result), figure)


def _bounds(result: Solution, values: Any) -> Floats:
    """A requirement's greatest margin stands for none."""
    array = drawable(values)
    return array if result.problem.requirement is None else np.where(np.abs(array) < NO_WINDOW, array, np.nan)


def plot_start_map(result: Solution, figure: FigureBase | None = None) -> Any:
    """The proved bound over the start region, along the two variables that matter most."""
    found = start_map(result)
    if found is None:
        raise NothingToPlot("there is no map: every run starts at the same point, or no start has a bound")
    return _draw_map(result, found, sized(figure, 3.4 if len(found.names) == 1 else 5.2))


def _draw_map(result: Solution, found: StartMap, figure: FigureBase) -> FigureBase:
    exact, inward = result.question.threshold, float_up if found.side == "lower" else float_down
    threshold = None if exact is None or result.proof.laws else inward(exact)
    noun = subject_of(result).noun
    label = f"{_standing(result)} {found.side} bound on the {noun}"
    axes = new_axes(figure, found.names[0], found.names[1] if found.names[1:] else noun)
    draw = _profile if len(found.names) == 1 else _heat_map
    handles = draw(axes, replace(found, bounds=_bounds(result, found.bounds)), threshold, label)
    name, run = shown_run(result)
    start = run["start"] | run["parameters"] if run else {}
    if run and set(found.names) <= set(start):
        place = [*(start[name] for name in found.names), *_bounds(result, [run["return"]])][:2]
        style: dict[str, Any] = {"color": RUN, "markeredgecolor": "white", "markersize": 11, "clip_on": False}
        handles += axes.plot(*place, "X", label=f"start of the {name}", zorder=5, **style)
    figure.legend(handles=handles, **ABOVE)
    return figure


def _standing(result: Solution) -> str:
    """Beside a claim about a law, the map and the progress are those of the sure bound."""
    return "proved" if result.proof.laws is None else "sure"


def _profile(axes: Axes, found: StartMap, threshold: float | None, label: str) -> list[Any]:
    handles: list[Any] = [
        axes.stairs(
            drawable(found.bounds), found.edges[0], baseline=None, color=PROVED, linewidth=1.8, label=label
        )
    ]
    return handles + _threshold_line(axes, threshold)


def _heat_map(axes: Axes, found: StartMap, threshold: float | None, label: str) -> list[Any]:
    """Darker is worse, on either side."""
    colours = colormaps["viridis" if found.side == "lower" else "viridis_r"]
    bounds = drawable(found.bounds).T
    mesh = axes.pcolormesh(*found.edges, bounds, cmap=colours.with_extremes(bad=UNPROVED), rasterized=True)
    axes.figure.colorbar(mesh, ax=axes, label=label)
    axes.grid(False)
    handles: list[Any] = (
        [Patch(color=UNPROVED, label="no bound, or no start")] if np.isnan(bounds).any() else []
    )
    if threshold is not None:
        failing = (found.bounds < threshold if found.side == "lower" else found.bounds > threshold).T
        if failing.any():
            # Each pixel's two edges, so that the hatching follows the pixels exactly.
            x, y = (np.repeat(edges, 2)[1:-1] for edges in found.edges)
            doubled = failing.repeat(2, axis=0).repeat(2, axis=1) * 1.0
            axes.contourf(x, y, doubled, levels=[0.5, 1.5], colors="none", hatches=["////"]).set_edgecolor(
                RUN
            )
            handles.append(
                Patch(facecolor="none", edgecolor=RUN, hatch="////", label=f"{threshold:g} is not proved")
            )
    return handles


def _threshold_line(axes: Axes, threshold: float | None) -> list[Any]:
    if threshold is None or abs(threshold) > DRAWABLE:
        return []
    return [axes.axhline(threshold, color=GUIDE, linestyle="--", linewidth=1, label="asked for")]


def plot_progress(result: Solution, figure: FigureBase | None = None) -> Any:
    """How the proved bound and the worst run closed in on each other."""
    seconds, bound, run = (
        _bounds(result, [point[key] for point in result.progress]) for key in ("seconds", "bound", "run")
    )
    if np.isnan(bound).all() or (result.proof.laws and result.proof.headline.excursions is not None):
        raise NothingToPlot("there is no progress to show: no bound was proved")
    figure = sized(figure, 3.4)
    axes, side = new_axes(figure, "seconds", subject_of(result).noun), result.proof.claims[0].scope.side
    style: dict[str, Any] = {"drawstyle": "steps-post", "marker": "." if len(seconds) <= 60 else ""}
    axes.fill_between(seconds, bound, run, step="post", color=UNPROVED, alpha=0.5, linewidth=0)
    handles = axes.plot(seconds, bound, color=PROVED, label=f"{_standing(result)} {side} bound", **style)
    handles += axes.plot(seconds, run, color=RUN, label=f"{shown_run(result)[0]} found", **style)
    threshold = None if result.proof.laws else result.at_least if side == "lower" else result.at_most
    handles += _threshold_line(axes, threshold)
    # The first bounds can be astronomically loose.
    last = np.array([bound[-1], run[-1], 0.9 * bound[-1], bound[-1] if threshold is None else threshold])
    axes.set_ylim(*view(np.concatenate([bound, run]), last))
    axes.set_xlim(left=0)
    figure.legend(handles=handles, **ABOVE)
    return figure


def plot_curve(result: Solution, figure: FigureBase | None = None) -> Any:
    """The bound against its probability, as more steps may leave the likely sets, up to the sure bound."""
    side = result.proof.claims[0].scope.side
    points = [point for point in result.curve if point[side] is not None]
    if not points:
        raise NothingToPlot("there is no curve: the knowledge is sure, or no bound was proved")
    figure = sized(figure, 3.6)
    axes = new_axes(figure, "probability that a run meets the bound", f"proved {side} bound")
    chances, bounds = (
        [point["probability"] for point in points],
        _bounds(result, [point[side] for point in points]),
    )
    handles = axes.plot(
        chances, bounds, "o-", color=PROVED, drawstyle="steps-pre", label="by excursions allowed"
    )
    for point, bound in zip(points, bounds, strict=True):
        axes.annotate(
            str(point["excursions"]), (point["probability"], bound), xytext=(6, 3), textcoords="offset points"
        )
    if (sure := getattr(result, f"sure_{side}")) is not None:
        handles += axes.plot(1, _bounds(result, [sure]), "s", color=GUIDE, label="from sure knowledge alone")
    axes.margins(0.08, 0.12)
    figure.legend(handles=handles, **ABOVE)
    return figure


def plot_result(result: Solution, figure: FigureBase | None = None) -> Any:
    """The claim over the proved ranges, and beside them the map of the start region if there is one."""
    figure = sized(figure, 4.4, width=11)
    title = printable(result.problem.title or result.problem.name)
    # Matplotlib's own wrapping would read dollar signs as mathematics.
    lines = textwrap.wrap(title, 110, max_lines=2) + textwrap.wrap(headline(as_stated(result)), 110)
    figure.suptitle("\n".join(lines), parse_math=False, usetex=False)
    if (found := start_map(result)) is None:
        plot_ranges(result, figure.subfigures())
    else:
        left, right = figure.subfigures(1, 2, width_ratios=[6, 5])
        plot_ranges(result, left)
        _draw_map(result, found, right)
    return figure
