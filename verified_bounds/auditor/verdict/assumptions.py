"""All that the bounds take on trust, in sentences."""

import math
import random
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any

from ..certificate.exact import ends, exact
from ..certificate.graph import reads
from ..certificate.log import Log
from ..certificate.records import Claim, Lipschitz, Noise, Problem, Ranges, Variable
from ..learning.knowledge import Knowledge
from .wording import PRODUCT, Wording, escaped, number, quoted

TRIED_STARTS = 64


def assumptions(words: Wording, knowledge: Knowledge, claims: Sequence[Claim]) -> list[str]:
    problem = words.problem
    found = list(_model(words))
    if problem.lipschitz:
        found += _lipschitz(
            words, problem.lipschitz, {proof.kind for claim in claims for proof in claim.proofs}
        )
    found += [_noise(words, noise) for noise in problem.noises]
    if problem.log:
        found += _log(problem, problem.log, knowledge)
    found += _rounding(words)
    if words.defined or words.calls:
        found.append(
            "Names that are not variables or actions stand for what the text of the problem gives them."
        )
    return found


def _model(words: Wording) -> Iterator[str]:
    problem = words.problem

    def described(variable: Variable) -> str:
        if variable.values:
            return (
                f"{escaped(variable.name)} is one of {', '.join(words[value] for value in variable.values)}"
            )
        return f"{escaped(variable.name)} is {'whole and ' * variable.whole}{between(variable.low, variable.high)}"

    def between(low: int, high: int) -> str:
        return f"equal to {words[low]}" if low == high else f"in [{words[low]}, {words[high]}]"

    def ranges(pairs: Ranges) -> str:
        return (
            "; ".join(f"next.{escaped(state)} is {between(*pair)}" for state, pair in pairs.items()) or "true"
        )

    yield f"When a run starts, {'; '.join(map(described, problem.states))}."
    if problem.parameters:
        yield f"Unchanged through a run, {'; '.join(map(described, problem.parameters))}."
    if problem.disturbances:
        yield f"At each step anew, {'; '.join(map(described, problem.disturbances))}."
    for condition in problem.assume:
        yield f"Every run starts where this holds: {words[condition]}."
    if problem.assume and not _some_start_is_allowed(problem):
        yield "Some start meets `assume`. If none does, the bounds are about no run."
    for state in problem.states:
        if state.whole:
            yield f"The state {escaped(state.name)} is whole at every step."
    if problem.actions:
        yield "Each action is exactly what its formula in [policy] gives."
    if problem.equations:
        yield f"At every step, {ranges(problem.equations)}."
    for expert in problem.experts:
        often = f"with probability at least {number(expert.alpha)} given the past and the step's state and action, "
        where = _where(words, expert.when)
        yield f"The expert {quoted(expert.name)}: {where}, {often * (expert.alpha < 1)}{ranges(expert.ranges)}."


def _some_start_is_allowed(problem: Problem) -> bool:
    """Try some starts exactly."""
    chance = random.Random(0)

    def drawn(variable: Variable) -> Any:
        low, high = (exact(problem, end, {}) for end in (variable.low, variable.high))
        if variable.values:
            return exact(problem, chance.choice(variable.values), {})
        first, last = Fraction(ends(low)[1]), Fraction(ends(high)[0])
        if variable.whole:
            return (
                Fraction(chance.randint(math.ceil(first), math.floor(last)))
                if first <= math.floor(last)
                else None
            )
        return first + (last - first) * Fraction(chance.randint(0, 16), 16) if first < last else low

    starts = ({v.name: drawn(v) for v in problem.states + problem.parameters} for _ in range(TRIED_STARTS))
    return any(all(exact(problem, condition, start) == 1 for condition in problem.assume) for start in starts)


def _where(words: Wording, when: int) -> str:
    return "at every step" if words[when] == "1" else f"at every step where {words[when]}"


def _residuals(words: Wording, around: dict[str, int]) -> str:
    return (
        "("
        + ", ".join(f"next.{escaped(x)} - {words.within(node, PRODUCT)}" for x, node in around.items())
        + ")"
    )


def _each(values: dict[str, Fraction]) -> str:
    return ", ".join(f"{number(value)} for {escaped(name)}" for name, value in values.items())


def _lipschitz(words: Wording, known: Lipschitz, kinds: set[str]) -> Iterator[str]:
    distance = "the distance in state" + (
        ", for equal actions" if known.discrete_actions else " plus that in action"
    )
    yield (
        f"In the log and in every run, {_residuals(words, known.around)} is one function of the state and action, plus "
        f"noise of at most {_each(known.noise)}. That function changes by at most {number(known.transition)} times "
        f"{distance}. Changes and distances are in the {known.norm} norm, after dividing by {_each(known.scale)}."
    )
    if known.policy is not None and kinds & {"ball", "fonteneau"}:
        yield f"At each step, the policy changes by at most {number(known.policy)} times the distance in state."
    if known.reward is not None and "fonteneau" in kinds:
        limit = number(known.reward)
        yield f"At each step, the reward changes by at most {limit} times the distance in state plus that in action."


def _noise(words: Wording, noise: Noise) -> str:
    law = "drawn afresh from one fixed law, whatever the past and the step's state and action"
    if noise.by is not None:
        law += f"; each value of {words[noise.by]} has its own"
    if noise.cell:
        law = f"one function of the variables with slopes of at most {_each(noise.slopes)}, plus noise that is {law}"
    if noise.by_episodes:
        law = (
            "drawn for a whole episode at once, independently of other episodes, from one fixed law that neither the "
            "policy nor the start affects. The probability is over such episodes"
        )
    if mean := noise.linear:
        size = "never exceeds" if mean.bounded else "has tails no heavier than a normal law's of deviation"
        law = (
            f"for each state a fixed weighted sum of ({', '.join(words[feature] for feature in mean.features)}), "
            f"with weights of Euclidean length at most {number(mean.weight_limit)}, plus noise that, whatever the "
            f"past and the step's state and action, has mean zero and {size} {number(mean.sigma)}"
        )
    where = f"{_where(words, noise.when)}, in the log and in every run"
    return f"The noise {quoted(noise.name)}: {where}, {_residuals(words, noise.around)} is {law}."


def _log(problem: Problem, log: Log, knowledge: Knowledge) -> Iterator[str]:
    yield (
        f"The {log.size:,} stored transitions are true records of this system. The auditor has neither compared them "
        "with the files that they are said to come from, nor tested the other assumptions against them."
    )
    for left_out in log.stated["exclusions"]:
        yield (
            f"{left_out['count']:,} transitions were rightly excluded where {quoted(left_out['when'])}, because "
            f"{quoted(left_out['why'])}. Of those, {left_out['outside']:,} were possible but lost by their outcome."
        )
    roots: Iterable[int | None] = problem.lipschitz.around.values() if problem.lipschitz else ()
    for noise in problem.noises:
        roots = [
            *roots,
            noise.when,
            noise.by,
            *noise.around.values(),
            *(noise.linear.features if noise.linear else ()),
        ]
    if "step" not in log.stated["columns"] and "step" in reads(problem, *roots).union(
        *(n.cell for n in problem.noises)
    ):
        yield "The `step` of a logged transition is its position in its episode."
    if not problem.noises:
        return
    yield (
        "Each noise was declared before anyone looked at the log, and did not decide when logging began or ended, "
        "except through `terminal`."
    )
    outside = ", ".join(
        f"{sum(c.values()):,} of {quoted(n.name)}" for n, c in zip(problem.noises, log.outside, strict=True)
    )
    yield (
        f"The samples that were lost by their outcome are the ones that count as outside the boxes: {outside}. All "
        "other rows were lost regardless of their noise" + ("." if log.selective else ", state and action.")
    )
    yield f"Only the {log.size - log.counted.sum():,} stored transitions that are not counted may be copies of others."
    if knowledge.confidence < 1:
        yield (
            f"For all but the sure bounds: the log is not a misleading one. The chance of such a log is at most "
            f"{number(1 - knowledge.confidence)}."
        )


def _rounding(words: Wording) -> Iterator[str]:
    problem = words.problem
    yield "Formulas are over the real numbers."
    if any(problem.nodes[i].op == "SLACK" for i in words.order):
        yield "Each `slack` is wide enough for all rounding of the value that it stands for."
    for i, network in enumerate(problem.networks):
        runtime = (
            f", or in {network.arithmetic} by a runtime that rounds inputs, products and sums to nearest in any order, "
            "with or without FMA and flushing of subnormals, and keeps smooth activations within 2^-20*max(1, |truth|)"
        )
        yield f"Network {i} runs as the real function of its stored layers{runtime * (network.arithmetic != 'real')}."
        if any(layer.activation == "elu" and math.prod(layer.parameters) > 8 for layer in network.layers):
            yield f"Network {i} has an ELU deeper than 8, for which onnxruntime may not keep to that accuracy."
    for entry in problem.network_names:
        file = "a model in memory" if entry["file"] is None else quoted(entry["file"])
        casts = "".join(
            f", with its input {quoted(name)} cast to {quoted(kind)}" for name, kind in entry["casts"].items()
        )
        output = quoted(entry["output"] or "")
        yield f"The stored layers and formulas for {quoted(entry['name'])} are the output {output} of {file}{casts}."
    if problem.networks and not problem.network_names:
        yield (
            "The stored networks are the ones that run. Which output of which file each is was not recorded, and "
            "neither casts of inputs nor fused normalisations are covered."
        )
