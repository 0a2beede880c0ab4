"""What must hold of a `[[noise]]` entry, wherever it came from."""

from collections.abc import Iterator
from fractions import Fraction

from verified_bounds.model.problem import LinearMean, LipschitzMean, Noise, Problem
from verified_bounds.model.spelling import quoted, suggestion

MOST_FEATURES = 64
_LARGEST = Fraction(10**100)
_RANGE = "must lie between 1e-100 and 1e100"


def noise_faults(problem: Problem, noise: Noise) -> Iterator[str]:
    """Each is the end of a message that starts with the entry's name."""
    if problem.log is None:
        yield " needs a log; add [data]"
    if not noise.around or not set(noise.around) <= {state.name for state in problem.states}:
        yield " around: must name states"
    if noise.independent not in ("steps", "episodes"):
        yield ' independent: write "steps" or "episodes"'
    extras = {"when": problem.graph.value(noise.when) != 1, "by": noise.by is not None}
    extras["features" if isinstance(noise.mean, LinearMean) else "lipschitz"] = noise.mean is not None
    for key, given in extras.items():
        if given and noise.independent == "episodes":
            yield f': `{key}` cannot go with independent = "episodes"; remove one'
    yield from _level_faults(noise)
    if isinstance(noise.mean, LipschitzMean):
        yield from _lipschitz_faults(problem, noise.mean)
    if isinstance(noise.mean, LinearMean):
        yield from _linear_faults(noise, noise.mean)


def _level_faults(noise: Noise) -> Iterator[str]:
    if isinstance(noise.mean, LinearMean) and noise.mean.bounded:
        if noise.alpha != 1 or noise.probability is not None:
            yield ": noise within `bound` always is; remove `alpha` and `probability`, or write `sigma`"
        return
    if noise.alpha is not None and noise.probability is not None:
        yield ": give only one of `alpha`, as in 0.99, and `probability`, which is for a whole run"
    for key, level in (("alpha", noise.alpha), ("probability", noise.probability)):
        if level is not None and not 0 < level < 1:
            yield f" {key}: must be above 0 and below 1, as in 0.99"


def _lipschitz_faults(problem: Problem, mean: LipschitzMean) -> Iterator[str]:
    inputs = [*(state.name for state in problem.states), *problem.actions]
    for key, table in (("lipschitz", mean.slopes), ("cell", mean.cell)):
        for name, size in table.items():
            if name not in inputs:
                yield f" {key}: {quoted(name)} is not a state or an action; {suggestion(name, inputs)}"
            if not 1 / _LARGEST <= size <= _LARGEST:
                yield f" {key}.{name}: {_RANGE}; leave out a variable that the mean does not depend on"
    if not mean.slopes or mean.slopes.keys() != mean.cell.keys():
        yield ": `lipschitz` and `cell` must name the same variables: each one that the mean depends on"


def _linear_faults(noise: Noise, mean: LinearMean) -> Iterator[str]:
    if noise.by is not None:
        yield ': `by` cannot go with `features`; write a feature for each value, as in "hour == 3"'
    if not 1 <= len(mean.features) <= MOST_FEATURES:
        yield f" features: list between 1 and {MOST_FEATURES} formulas"
    for key, size in (
        ("weight_limit", mean.weight_limit),
        ("bound" if mean.bounded else "sigma", mean.sigma),
    ):
        if not 1 / _LARGEST <= size <= _LARGEST:
            yield f" {key}: {_RANGE}"
