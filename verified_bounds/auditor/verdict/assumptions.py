"""All that the bounds take on trust, in sentences. Their names are those of the problem's text."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction

from ..certificate.log import Log
from ..certificate.records import Claim, LawClaims, Lipschitz, Noise, Problem, Ranges, Variable
from .laws.assumptions import claimed_laws, stated_laws, sure_range
from .wording import PRODUCT, Wording, escaped, number, quoted

GIVEN = "whatever the past and the step's state and action"


def assumptions(words: Wording, claims: Sequence[Claim], laws: LawClaims | None) -> Iterator[str]:
    problem = words.problem
    yield from _model(words)
    yield from _time(words)
    yield from stated_laws(words)
    if laws and laws.claims:
        yield from claimed_laws(words, laws)
    if problem.lipschitz:
        kinds = {proof.kind for claim in claims for proof in claim.proofs}
        yield from _lipschitz(words, problem.lipschitz, kinds)
    yield from (_noise(words, noise) for noise in problem.noises)
    if problem.log:
        yield from _log(problem, problem.log)
    yield from _networks(problem)


def _model(words: Wording) -> Iterator[str]:
    problem = words.problem

    def between(low: int, high: int) -> str:
        return words[low] if low == high else f"in [{words[low]}, {words[high]}]"

    def described(x: Variable) -> str:
        values = f"one of {', '.join(words[i] for i in x.values)}" if x.values else sure_range(words, x)
        return f"{escaped(x.name)}{', which is always whole,' * x.whole} is {values}"

    def ranges(pairs: Ranges) -> str:
        return "; ".join(f"next.{escaped(state)} is {between(*pair)}" for state, pair in pairs.items())

    yield f"When a run starts, {'; '.join(map(described, problem.states))}."
    yield from (f"Unchanged through a run, the parameter {described(x)}." for x in problem.parameters)
    yield from (f"At each step anew, the disturbance {described(x)}." for x in problem.disturbances)
    yield from (f"Every run starts where this holds: {words[condition]}." for condition in problem.assume)
    if problem.assume:
        yield "Some start meets `assume`. If none does, the bounds are about no run."
    if problem.equations:
        yield f"At every step, {ranges(problem.equations)}."
    for expert in problem.experts:
        often = f", with probability at least {number(expert.alpha)} {GIVEN}" * (expert.alpha < 1)
        yield f"The expert {quoted(expert.name)}: {_where(words, expert.when)}, {ranges(expert.ranges)}{often}."
    yield "The policy and all other formulas hold exactly, over the real numbers."
    if any(node.op == "SLACK" for node in problem.nodes):
        yield (
            "Each `slack` is wide enough for all rounding of the value that it stands for. Within a step, "
            "`final_reward` included, those with equal arguments have one value."
        )


def _time(words: Wording) -> Iterator[str]:
    problem = words.problem
    if problem.period and problem.flows:
        yield (
            f"A step lasts {number(problem.period)}. Within it, `time` runs on, and `step`, the actions and all "
            "variables that are not said to move are held."
        )
    for state, (low, high) in problem.rates.items():
        rate = words[low] if low == high else f"anything in [{words[low]}, {words[high]}] at each moment"
        yield (
            f"Within a step, {escaped(state)} moves at the rate {rate}, and ends at integrated.{escaped(state)}."
        )
    yield from (
        f"Within a step, {escaped(name)} may move in any way in its range." for name in problem.varying
    )
    if problem.reward_rate is not None:
        yield f"A step also pays the integral of {words[problem.reward_rate]} over its time."
    if problem.has_requirement:
        times = "at every moment, and just before each jump" if problem.rates else "at the steps alone"
        last = (
            ""
            if problem.endless
            else " An outermost window with no end stops where it would look past the horizon."
        )
        yield (
            f"The return is the margin of the requirement, cut to 2^100 in size. It is judged {times}. Once a run "
            f"has ended, it stays at its last next state, with its last disturbances. Each action answers to that "
            f"state, unless it reads `step` or `time`: then it stays as it was.{last}"
        )
    if problem.endless:
        yield "Runs go on for ever, unless `terminal` ends them."
        if problem.combine != "sum":
            side = "an upper" if problem.combine == "min" else "a lower"
            yield f"For {side} bound, the formulas stay defined beyond the first {problem.horizon:,} steps."


def _where(words: Wording, when: int) -> str:
    return "at every step" if words[when] == "1" else f"at every step where {words[when]}"


def _residuals(words: Wording, around: dict[str, int]) -> str:
    each = ", ".join(f"next.{escaped(x)} - {words.within(node, PRODUCT)}" for x, node in around.items())
    return f"in the log and in every run, ({each})"


def _each(values: dict[str, Fraction]) -> str:
    return ", ".join(f"{number(value)} for {escaped(name)}" for name, value in values.items())


def _lipschitz(words: Wording, known: Lipschitz, kinds: set[str]) -> Iterator[str]:
    actions = ", for equal actions" if known.discrete_actions else " plus that in action"
    yield (
        f"Both {_residuals(words, known.around)} is one function of the state and action, plus noise of at "
        f"most {_each(known.noise)}. Its Lipschitz constant is {number(known.transition)}, for the distance in "
        f"state{actions}, in the {known.norm} norm after dividing by {_each(known.scale)}."
    )
    if known.policy is not None and kinds & {"ball", "fonteneau"}:
        yield f"At each step, the policy has the Lipschitz constant {number(known.policy)} in the state."
    if known.reward is not None and "fonteneau" in kinds:
        yield f"At each step, the reward has the Lipschitz constant {number(known.reward)} in the state and action."


def _noise(words: Wording, noise: Noise) -> str:
    law = f"drawn afresh from one fixed law, {GIVEN}"
    if noise.by is not None:
        law += f", with a law for each value of {words[noise.by]}"
    if noise.cell:
        law = f"one function with slopes of at most {_each(noise.slopes)}, plus noise that is {law}"
    if noise.by_episodes:
        law = (
            "drawn for a whole episode at once, independently of other episodes, from one fixed law that neither "
            "the policy nor the start affects. The probability is over such episodes"
        )
    if mean := noise.linear:
        size = "never exceeds" if mean.bounded else "is sub-Gaussian with sigma"
        law = (
            f"for each state a fixed weighted sum of ({', '.join(words[x] for x in mean.features)}), with weights "
            f"of length at most {number(mean.weight_limit)}, plus noise that, {GIVEN}, has mean zero and {size} "
            f"{number(mean.sigma)}"
        )
    where = _where(words, noise.when)
    return f"The noise {quoted(noise.name)}: {where}, {_residuals(words, noise.around)} is {law}."


def _log(problem: Problem, log: Log) -> Iterator[str]:
    yield (
        f"The {log.size:,} stored transitions are true records of this system. The auditor has neither compared "
        "them with the files that they are said to come from, nor tested the other assumptions against them."
    )
    for when, why, count, _ in map(dict.values, log.stated["exclusions"]):
        yield f"{count:,} transitions were rightly excluded where {quoted(when)}, because {quoted(why)}."
    if "step" not in log.stated["columns"]:
        yield "Where a formula needs the `step` of a logged transition, that is its position in its episode."
    entries = [f"The noise {quoted(noise.name)}" for noise in problem.noises]
    entries += [f"The learned variable {escaped(x.name)}" for x, _ in problem.learned_variables]
    for entry, outside in zip(entries, log.outside, strict=True):
        yield (
            f"{entry} was declared without a look at the log, and did not decide when "
            f"logging began or ended. {sum(outside.values()):,} samples were lost by their outcome, and count as "
            f"outside its sets. All others were lost regardless of their noise{' or state' * (not log.selective)}."
        )
    if entries:
        yield (
            f"None of the {log.counted.sum():,} transitions that are counted is a copy of another. None was left "
            "uncounted, marked as part of a broken episode or stored as a wider interval for the size of its noise."
        )


def _networks(problem: Problem) -> Iterator[str]:
    for i, network in enumerate(problem.networks):
        runtime = (
            f", or in {network.arithmetic} with inputs, products and sums rounded to nearest, in any order, with "
            "or without FMA and flushed subnormals, and with smooth activations within 2^-20*max(1, |truth|). "
            "Within a step, equal inputs give equal outputs"
        )
        yield f"Network {i} runs as the real function of its layers{runtime * (network.arithmetic != 'real')}."
        if any(layer.activation == "elu" and math.prod(layer.parameters) > 8 for layer in network.layers):
            yield f"Network {i} has an ELU deeper than 8, for which onnxruntime may not keep to that accuracy."
    for name, file, output, casts, _ in map(dict.values, problem.network_names):
        model = "a model in memory" if file is None else quoted(file)
        source = f"the output {quoted(output or '')} of {model}"
        cast = "".join(f", with its input {quoted(x)} cast to {quoted(kind)}" for x, kind in casts.items())
        yield f"What is stored for the network {quoted(name)} is {source}{cast}."
    if problem.networks and not problem.network_names:
        yield (
            "Which output of which file each network is, was not recorded. Neither casts of inputs nor fused "
            "normalisations are covered."
        )
