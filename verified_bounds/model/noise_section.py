"""The `[[noise]]` tables of a problem file."""

from collections.abc import Sequence

from verified_bounds.model.problem import Noise
from verified_bounds.model.scope import Scope
from verified_bounds.model.section import Section

_KEYS = ("name", "when", "around", "alpha", "independent", "by")


def read_noise(section: Section, scope: Scope, states: Sequence[str]) -> Noise:
    """Without `around`, the noise is the whole next state. model/validation.py checks the result."""
    section.allow(_KEYS)
    around = section.section("around").allow(states, "state")
    return Noise(
        name=section.text("name"),
        when=scope.condition(section.get("when", True), section.place("when")),
        around={
            state: scope.formula(around.get(state, 0), around.place(state)) for state in [*around] or states
        },
        alpha=scope.number(section["alpha"], section.place("alpha")),
        independent=section.option("independent", ("steps", "episodes"), "steps"),
        by=scope.formula(section["by"], section.place("by")) if "by" in section else None,
    )
