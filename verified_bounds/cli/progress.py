"""Progress bars, on a terminal only."""

import contextlib
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

_DELAY = 0.5  # seconds: a quick job needs no bar
_REDRAW = 0.1


def _bar(total: float | None, layout: str) -> Any:
    from tqdm import tqdm

    return tqdm(
        total=total,
        bar_format=layout,
        delay=_DELAY,
        mininterval=_REDRAW,
        miniters=0,
        leave=False,
        dynamic_ncols=True,
    )


@contextlib.contextmanager
def search_progress(time_limit: float) -> Iterator[Callable[[float, dict[str, float]], None] | None]:
    """For `certify`'s `progress`: the bounds so far, and how much of the time is used."""
    if not sys.stderr.isatty():
        yield None
        return
    from verified_bounds.model.figures import rounded_down, rounded_up

    outward = {"lower": rounded_down, "upper": rounded_up}
    limited = 0 < time_limit < math.inf
    layout = "{desc} |{bar}| {n:.0f}/{total:g} s, Ctrl-C to stop" if limited else "{desc}, {n:.0f} s"
    with _bar(time_limit if limited else None, layout) as bar:

        def update(seconds: float, bounds: dict[str, float]) -> None:
            bar.desc = ", ".join(f"{side} {outward[side](bound, 6)}" for side, bound in bounds.items())
            bar.update(min(seconds, time_limit) - bar.n)

        yield update


@contextlib.contextmanager
def audit_progress() -> Iterator[Callable[[float], None] | None]:
    """For `check`'s `progress`: the share that is done."""
    if not sys.stderr.isatty():
        yield None
        return
    with _bar(1, "auditing |{bar}| {percentage:.0f}%, {elapsed}") as bar:
        yield lambda done: bar.update(done - bar.n)
