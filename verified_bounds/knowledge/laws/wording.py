"""A variable's law, in the words of the assumptions."""

from collections.abc import Callable

from verified_bounds.model.laws import ENDLESS, Ends, Finite, Named
from verified_bounds.model.numerals import numeral
from verified_bounds.model.problem import Problem, Variable


def law_text(problem: Problem, variable: Variable, text: Callable[[int], str]) -> str:
    """It follows "w is"."""

    def ends(pair: Ends) -> str:
        return text(pair[0]) if pair[0] == pair[1] else f"in [{text(pair[0])}, {text(pair[1])}]"

    law = problem.laws[variable.name]
    if isinstance(law, Finite):
        pairs = zip(variable.values, law.probabilities, strict=True)
        return "drawn as " + ", or ".join(
            f"{text(value)} with probability {ends(own)}" for value, own in pairs
        )
    low, high = (
        word if abs(problem.graph.value(end) or 0) == ENDLESS else text(end)
        for end, word in ((variable.low, "-inf"), (variable.high, "inf"))
    )
    within = "" if (low, high) == ("-inf", "inf") else f" on [{low}, {high}]"
    if isinstance(law, Named):
        constants = " and ".join(f"{key} {ends(own)}" for key, own in sorted(law.constants.items()))
        return f"drawn from the {law.family} law{constants and f' with {constants}'}{within}"
    percentiles = ", ".join(
        f"percentile {numeral(percent)} {'at ' * (own[0] == own[1])}{ends(own)}"
        for percent, own in law.percentiles
    )
    known = f"{' of whole numbers' * variable.whole}{within}{percentiles and f' with {percentiles}'}"
    if law.learn is None:
        return f"drawn from some law{known}"
    if law.learn == "episodes":
        premise = "which are independent of each other and of the policy"
        return f"drawn like the logged episodes, {premise}, from a law{known}"
    keyed = "" if law.by is None else f" for each value of {text(law.by)}"
    return f"drawn like the logged rows, which are independent, from one law{keyed}{known}"
