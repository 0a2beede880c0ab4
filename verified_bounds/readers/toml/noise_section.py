"""The `[[noise]]` tables of a problem file."""

from collections.abc import Sequence
from fractions import Fraction

from verified_bounds.errors import InputError
from verified_bounds.model.problem import LinearMean, LipschitzMean, Noise
from verified_bounds.readers.namespace import Namespace
from verified_bounds.readers.section import Section

_KEYS = ("name", "when", "around", "alpha", "probability", "independent", "by")
_LIPSCHITZ_KEYS = ("lipschitz", "cell")
_LINEAR_KEYS = ("features", "weight_limit", "sigma", "bound")


def read_noise(section: Section, scope: Namespace, states: Sequence[str]) -> Noise:
    """Without `around`, the noise is the whole next state. model/rules/noise_rules.py checks the result."""
    section.allow(_KEYS + _LIPSCHITZ_KEYS + _LINEAR_KEYS)
    around = section.section("around").allow(states, "state")
    alpha, probability = (scope.optional_number(section, key) for key in ("alpha", "probability"))
    return Noise(
        name=section.text("name"),
        when=scope.condition(section.get("when", True), section.place("when")),
        around={
            state: scope.formula(around.get(state, 0), around.place(state)) for state in [*around] or states
        },
        alpha=Fraction(1) if alpha is None and "bound" in section else alpha,
        independent=section.option("independent", ("steps", "episodes"), "steps"),
        by=scope.formula(section["by"], section.place("by")) if "by" in section else None,
        probability=probability,
        mean=_mean(section, scope),
    )


def _mean(section: Section, scope: Namespace) -> LipschitzMean | LinearMean | None:
    lipschitz, linear = ([key for key in keys if key in section] for keys in (_LIPSCHITZ_KEYS, _LINEAR_KEYS))
    if lipschitz and linear:
        raise InputError(
            f"{section.where}: `{lipschitz[0]}` and `{linear[0]}` are two ways to learn the mean; keep one"
        )
    if lipschitz:
        slopes, cell = (Section(section[key], section.place(key)) for key in _LIPSCHITZ_KEYS)
        return LipschitzMean(
            *({name: scope.number_at(table, name) for name in table} for table in (slopes, cell))
        )
    if not linear:
        return None
    if ("sigma" in section) == ("bound" in section):
        raise InputError(
            f"{section.where}: give the size of the noise once: `bound` if it is never exceeded, or else "
            "`sigma`, as for a normal law"
        )
    return LinearMean(
        features=scope.flat_list(section["features"], section.place("features")),
        weight_limit=scope.number_at(section, "weight_limit"),
        sigma=scope.number_at(section, "bound" if "bound" in section else "sigma"),
        bounded="bound" in section,
    )
