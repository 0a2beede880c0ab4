"""A result as HTML: one self-contained page, or a summary for a notebook. Templates escape all text."""

import base64
import functools
import hashlib
import io
import os
import warnings
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2

from verified_bounds.files import replacing, require_writable
from verified_bounds.report import outcome, sentences
from verified_bounds.report.runs import run_caption, run_rows, shown_run
from verified_bounds.report.terminal import printable
from verified_bounds.search.solution import Solution
from verified_bounds.writers.problem_text import problem_text

_MOST_STEPS = 500
_MOST_PROBLEM_TEXT = 100_000


def write_report(result: Solution, path: str | os.PathLike[str]) -> bool:
    """Write one HTML page that needs no other file, no network and no scripts, and say whether that was done.

    An earlier report stays if this result proves nothing. One of the same problem also stays if `save` kept an
    earlier certificate in this result's place.
    """
    require_writable(path)
    is_empty = not (result.share or result.probability_reached or result.has_a_bound)
    text = problem_text(result.problem)
    digest = hashlib.sha256(repr((text, result.inputs)).encode()).hexdigest()
    if (is_empty or result.is_outdone) and _shows_a_proof(Path(path), "" if is_empty else digest):
        result.notes.append(f"{path} still holds the earlier report.")
        return False
    page = _template("page.html").render(
        _content(result),
        pictures=list(_pictures(result)),
        is_empty=is_empty,
        digest=digest,
        problem=text[:_MOST_PROBLEM_TEXT].split("\n"),
        problem_is_cut=len(text) > _MOST_PROBLEM_TEXT,
        version=version("verified-bounds"),
    )
    with replacing(path, result.problem.files) as file:
        file.write(page.encode())
    return True


def _shows_a_proof(path: Path, digest: str) -> bool:
    page = path.read_bytes() if path.is_file() and os.access(path, os.R_OK) else b""
    return (
        b"Made by verified-bounds" in page and b'<main class="empty">' not in page and digest.encode() in page
    )


def notebook_html(result: Solution) -> str:
    return _template("notebook.html").render(_content(result))


@functools.cache
def _template(name: str) -> jinja2.Template:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("verified_bounds.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    ).get_template(name)


def _content(result: Solution) -> dict[str, Any]:
    result = outcome.as_stated(result)
    (name, run), is_required = shown_run(result), result.problem.requirement is not None
    return {
        "title": result.problem.title or result.problem.name,
        "headline": outcome.headline(result),
        "standing": result.verdict or ("proved" if sentences.claim(result) else "undecided"),
        "horizon": result.problem.horizon,
        "is_required": is_required,
        "is_endless": result.problem.endless,
        "has_rates": bool(result.problem.rates),
        "combine": result.problem.combine,
        "is_of_laws": result.proof.laws is not None,
        "has_odds": not sentences.is_sure(result),
        "has_confidence": result.confidence != 1,
        "misleading": _misleading(result),
        "facts": outcome.result_facts(result),
        "assumptions": result.assumptions,
        "notes": result.notes,
        "inputs": sentences.input_lines(result),
        "curve": sentences.curve_rows(result),
        "distribution": sentences.distribution_rows(result),
        "distribution_title": sentences.distribution_title(result),
        "trust": sentences.trust(result),
        "covered_runs": sentences.covered_runs(result),
        "run_name": name,
        "run_caption": run and run_caption(result, name, run),
        "run": run and run_rows(run, _MOST_STEPS, is_required),
        "certificate": result.certificate,
    }


def _misleading(result: Solution) -> str:
    """What the confidence is the chance of."""
    laws = result.proof.laws
    if laws is None or not laws.is_sampled or not result.proof.knowledge.chances.draws_afresh:
        return "the log was not a misleading one"
    if result.proof.knowledge.chances.risk:
        return "neither the log nor the sampled runs were misleading"
    return "the sampled runs were not misleading ones"


def _pictures(result: Solution) -> Iterator[tuple[str, str]]:
    """Each picture that the result has, as an image's data: nothing in an image can act on the page."""
    from matplotlib import style
    from matplotlib.figure import Figure

    from verified_bounds.report import canvas, law_plots, motion, motion_plots, plots

    drawings: dict[str, Callable[[Solution, Figure], Any]] = {
        "distribution": law_plots.plot_distribution,
        "bands": law_plots.plot_bands,
        "map": plots.plot_start_map,
        "ranges": plots.plot_ranges,
        "curve": plots.plot_curve,
        "progress": plots.plot_progress,
    }
    if motion.has_motion(result.problem):  # these say most, and share one tube
        found = motion.motion_of(result)
        del drawings["ranges"]
        drawings = {
            "ranges": lambda result, figure: motion_plots.draw_over_time(result, found, figure),
            "plane": lambda result, figure: motion_plots.draw_phase_plane(result, found, figure),
            **drawings,
        }
    for name, draw in drawings.items():
        svg = io.BytesIO()
        # Text stays text, so that the browser finds a font for any script.
        with style.context(["default", {"svg.fonttype": "none"}]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            try:
                draw(result, Figure()).savefig(svg, format="svg", metadata={"Date": None}, dpi=150)
            except canvas.NothingToPlot:
                continue
        yield name, base64.b64encode(svg.getvalue()).decode()
