"""Proved bounds on the return of a policy, with the worst run and a certificate."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from verified_bounds import forks  # noqa: F401 (it must know of every fork from now on)
from verified_bounds.errors import InputError, UnreadableCertificate, UnsafeArithmetic

if TYPE_CHECKING:
    from verified_bounds.advice.inspecting import inspect
    from verified_bounds.advice.sampling import simulate
    from verified_bounds.api.certify import certify
    from verified_bounds.api.checking import check
    from verified_bounds.api.many import certify_many
    from verified_bounds.api.result import Result
    from verified_bounds.api.stating import Problem, load
    from verified_bounds.arithmetic.interval_array import Interval, UndecidedComparison
    from verified_bounds.bridges.replay import Replay, replay
    from verified_bounds.bridges.stable_baselines import from_stable_baselines
    from verified_bounds.examples import example_path
    from verified_bounds.planning.compare import Comparison, compare
    from verified_bounds.planning.plan import Plan, plan
    from verified_bounds.proof.certificate.published import Checked
    from verified_bounds.report.law_plots import plot_bands, plot_distribution
    from verified_bounds.report.page import write_report
    from verified_bounds.report.plots import (
        plot_curve,
        plot_phase_plane,
        plot_progress,
        plot_ranges,
        plot_result,
        plot_start_map,
    )
    from verified_bounds.report.ranges import reachable_ranges

# Imported on first use, so that `--help` and the auditor never load Numba.
_HOMES = {
    "Checked": "proof.certificate.published",
    "Comparison": "planning.compare",
    "Interval": "arithmetic.interval_array",
    "Plan": "planning.plan",
    "Problem": "api.stating",
    "Replay": "bridges.replay",
    "Result": "api.result",
    "UndecidedComparison": "arithmetic.interval_array",
    "certify": "api.certify",
    "certify_many": "api.many",
    "check": "api.checking",
    "compare": "planning.compare",
    "example_path": "examples",
    "from_stable_baselines": "bridges.stable_baselines",
    "inspect": "advice.inspecting",
    "load": "api.stating",
    "plan": "planning.plan",
    "plot_bands": "report.law_plots",
    "plot_curve": "report.plots",
    "plot_distribution": "report.law_plots",
    "plot_phase_plane": "report.plots",
    "plot_progress": "report.plots",
    "plot_ranges": "report.plots",
    "plot_result": "report.plots",
    "plot_start_map": "report.plots",
    "reachable_ranges": "report.ranges",
    "replay": "bridges.replay",
    "simulate": "advice.sampling",
    "write_report": "report.page",
}

__all__ = [
    "Checked",
    "Comparison",
    "InputError",
    "Interval",
    "Plan",
    "Problem",
    "Replay",
    "Result",
    "UndecidedComparison",
    "UnreadableCertificate",
    "UnsafeArithmetic",
    "certify",
    "certify_many",
    "check",
    "compare",
    "example_path",
    "from_stable_baselines",
    "inspect",
    "load",
    "plan",
    "plot_bands",
    "plot_curve",
    "plot_distribution",
    "plot_phase_plane",
    "plot_progress",
    "plot_ranges",
    "plot_result",
    "plot_start_map",
    "reachable_ranges",
    "replay",
    "simulate",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = f"{__name__}.{_HOMES[name]}"
    # Importing rounds constants. The first import of the arithmetic probes for itself.
    if home not in sys.modules and (probes := sys.modules.get(f"{__name__}.arithmetic.environment")):
        probes.require_safe_arithmetic()
    return getattr(importlib.import_module(home), name)


def __dir__() -> list[str]:
    return __all__
