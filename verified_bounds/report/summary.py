"""What the commands print. Conclusions come last, where a terminal leaves them in view."""

from typing import TYPE_CHECKING

from verified_bounds.model.figures import counted
from verified_bounds.report import outcome, sentences
from verified_bounds.report.runs import run_caption, run_rows, shown_run
from verified_bounds.report.terminal import bullets, joined, labelled, printable, section, table, wrapped
from verified_bounds.search.runs.listing import is_tie

if TYPE_CHECKING:
    from verified_bounds.advice.inspection import Inspection
    from verified_bounds.advice.sampling import Simulation
    from verified_bounds.proof.certificate.published import Checked, Published
    from verified_bounds.search.solution import Solution

_STEPS_OF_THE_WORST_RUN = 6
_STEPS_OF_A_SAMPLE = 25
_SAMPLES_LISTED = 20
_FEWEST_FOR_PERCENTILES = 20
_CURVE = "If some steps leave the likely sets"


def result_text(result: "Solution", report: str | None = None) -> str:
    result = outcome.as_stated(result)
    (name, run), is_required = shown_run(result), result.problem.requirement is not None
    return joined(
        wrapped(result.problem.title or result.problem.name),
        section("Assumptions", bullets(result.assumptions)),
        section(run_caption(result, name, run), table(run_rows(run, _STEPS_OF_THE_WORST_RUN, is_required)))
        if run and result.proof.laws is None
        else "",
        *_other_bounds(result),
        section("Notes", bullets(result.notes)),
        section(
            outcome.headline(result),
            labelled([*outcome.result_facts(result), *([("Report", report)] if report else [])]),
        ),
    )


def checked_text(checked: "Checked", confirmed: sentences.Facts) -> str:
    """`confirmed` lists what else was asked of a valid certificate."""
    trusted = sentences.trusted_facts(checked)
    if not checked.valid:
        return "\n".join(
            [wrapped(f"Invalid{sentences.trusting(checked)}: {checked.reason}."), *labelled(trusted)]
        )
    verdict = f"Valid{sentences.trusting(checked)}: under these assumptions, {sentences.any_claim(checked)}."
    if checked.verdict is not None and all(label != "Threshold" for label, _ in confirmed):
        label = "Verdict" if sentences.asks_requirement(checked) else "Threshold"
        confirmed = [(label, sentences.answer(checked)), *confirmed]
    facts = [*sentences.requirement_facts(checked), *sentences.conclusions(checked), *confirmed, *trusted]
    return joined(
        section(
            "The problem, as checked",
            [f"  {printable(line)}".rstrip() for line in str(checked.problem).split("\n")],
        ).rstrip(),
        section("Inputs", bullets(sentences.input_lines(checked))),
        section("Assumptions", bullets(checked.assumptions)),
        *_other_bounds(checked),
        "\n".join([wrapped(verdict), *labelled(facts)]),
    )


def _other_bounds(found: "Published") -> list[str]:
    return [
        section(_CURVE, table(sentences.curve_rows(found))),
        section(sentences.distribution_title(found), table(sentences.distribution_rows(found))),
    ]


def simulation_text(simulation: "Simulation") -> str:
    runs = simulation.runs
    if not runs:
        return section("No run could be completed", bullets(simulation.notes))
    noun, shown = ("margin", sentences.margin) if simulation.is_required else ("return", sentences.number)
    listed = [["run", *runs[0]["start"], *runs[0]["parameters"], "steps", noun]]
    for i, run in enumerate(runs[:_SAMPLES_LISTED], 1):
        values = map(sentences.number, [*run["start"].values(), *run["parameters"].values()])
        listed.append([str(i), *values, str(len(run["rewards"])), shown(run["return"])])
    return joined(
        wrapped(simulation.title),
        section("Run 1", table(run_rows(runs[0], _STEPS_OF_A_SAMPLE, simulation.is_required))),
        section(
            f"Starts and {noun}s" + (f" of the first {_SAMPLES_LISTED}" if runs[_SAMPLES_LISTED:] else ""),
            table(listed),
        ),
        section("Notes", bullets(simulation.notes)),
        wrapped(_sample_summary(simulation)),
    )


def _sample_summary(simulation: "Simulation") -> str:
    returns = sorted(simulation.returns)
    noun, shown = ("margin", sentences.margin) if simulation.is_required else ("return", sentences.number)
    least, mean, most = map(shown, (returns[0], sum(returns) / len(returns), returns[-1]))
    text = f"{counted(len(returns), 'sample run')}: least {noun} {least}, mean {mean}, greatest {most}."
    if simulation.is_required:
        text += f" The requirement fails in {sum(value < 0 for value in returns):,} of them."
        text += " A tie fails a strict comparison." * any(map(is_tie, returns))
    if not simulation.is_of_laws:
        return f"{text} Samples prove nothing: `verified-bounds certify` bounds every run."
    if len(returns) < _FEWEST_FOR_PERCENTILES:
        text += " For percentiles, try --runs 1000."
    else:
        low, median, high = (shown(returns[(len(returns) * p - 1) // 100]) for p in (5, 50, 95))
        text += f" Percentiles 5, 50 and 95: {low}, {median} and {high}."
    return f"{text} These prove nothing: `verified-bounds certify` bounds the mean and the percentiles."


def inspection_text(inspection: "Inspection") -> str:
    return joined(*(section(title, bullets(lines)) for title, lines in inspection.sections().items()))
