"""What a bound takes on trust, one sentence each."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

from verified_bounds.knowledge.laws.chances import Chances
from verified_bounds.knowledge.laws.wording import law_text
from verified_bounds.knowledge.learned.entry import Learned, name_of
from verified_bounds.knowledge.network_assumptions import network_assumptions
from verified_bounds.knowledge.sources import stated_sources
from verified_bounds.knowledge.time_assumptions import time_assumptions
from verified_bounds.model.figures import counted, interval
from verified_bounds.model.language.phrasing import LONGEST_PART, Phrasing
from verified_bounds.model.laws import formulas_in
from verified_bounds.model.numerals import numeral
from verified_bounds.model.problem import (
    STEP,
    Expert,
    LinearMean,
    Lipschitz,
    Measured,
    Noise,
    Problem,
    Variable,
    next_of,
)
from verified_bounds.model.regimes import formulas_of

_MOST_BOXES = 6


_ADVERSARY = (
    "Draws are independent of each other and of all that came before, unless they are replayed together. Whatever "
    "is only a range may be chosen knowing every draw so far, but no later one."
)
_SAMPLED = "Runs were drawn by a generator whose numbers are taken to be random. `check --seed` draws others."


def assumptions_of(problem: Problem, learned: Sequence[Learned]) -> list[str]:
    return list(_Writer(problem, [entry for entry in learned if entry.source is not None]).sentences())


def law_assumptions(chances: Chances, is_sampled: bool) -> list[str]:
    """For a certificate with claims about laws, which uses no learned box."""
    sentences = _Writer(chances.problem, (), chances).sentences()
    return [*sentences, _ADVERSARY, *[_SAMPLED] * (is_sampled and chances.draws_afresh)]


def _numbers(table: Mapping[str, Fraction]) -> str:
    return ", ".join(f"{numeral(number)} for {name}" for name, number in table.items())


class _Writer:
    def __init__(self, problem: Problem, learned: Sequence[Learned], chances: Chances | None = None) -> None:
        self.problem, self.learned, self.chances = problem, learned, chances
        self.drawn = [] if chances is None else [samples.noise for samples in chances.samples]
        self.ranged = {state: ends for state, ends in problem.jumps.items() if ends[0] != ends[1]}
        roots = [*problem.assume, *(end for ends in self.ranged.values() for end in ends)]
        roots += [node for v in problem.variables for node in v.values or (v.low, v.high)]
        roots += [
            node for source in stated_sources(problem)[bool(problem.equations) :] for node in source.nodes
        ]
        roots += [node for noise in [*(e.noise for e in learned), *self.drawn] for node in formulas_of(noise)]
        roots += [node for law in problem.laws.values() for node in formulas_in(law)]
        roots += problem.lipschitz.around.values() if problem.lipschitz else ()
        names = [*problem.actions, *(variable.name for variable in problem.variables)]
        self.phrasing = Phrasing(problem.graph, roots, problem.labels, names, LONGEST_PART)
        self.text = self.phrasing.text

    def sentences(self) -> Iterator[str]:
        problem = self.problem
        yield from self.variables()
        yield from time_assumptions(problem)
        if exact := [next_of(state) for state in problem.jumps if state not in self.ranged]:
            yield f"The formulas in [next] give {', '.join(exact)} exactly."
        if self.ranged:
            yield f"At every step, {self.ranges(self.ranged)}."
        yield from map(self.expert, problem.experts)
        if problem.lipschitz is not None:
            yield self.lipschitz(problem.lipschitz)
        for entry in self.learned:
            yield from self.noise(entry.noise)
            yield from self.boxes(entry) if entry.noise.mean is None else ()
        for noise in self.drawn:
            yield from () if isinstance(noise, Measured) else self.noise(noise)
        yield from self.log()
        yield from network_assumptions(problem)
        yield from (f"Above, {name} stands for {text}." for name, text in self.phrasing.definitions.items())

    def allowed(self, variable: Variable) -> str:
        if variable.name in self.problem.laws:
            return law_text(self.problem, variable, self.text)
        if variable.values:
            return f"one of {', '.join(map(self.text, variable.values))}"
        if variable.low == variable.high:
            return self.text(variable.low)
        return f"{'whole and ' * variable.whole}in [{self.text(variable.low)}, {self.text(variable.high)}]"

    def variables(self) -> Iterator[str]:
        problem = self.problem
        yield f"At the start, {'; '.join(f'{v.name} is {self.allowed(v)}' for v in problem.states)}."
        yield from (f"At the start, {self.text(condition)}." for condition in problem.assume)
        seen = problem.graph.reads(*problem.policy.values())
        for kind, group, span in (
            ("parameter", problem.parameters, "the same for a whole run"),
            ("disturbance", problem.disturbances, "chosen anew at each step"),
        ):
            for variable in group:
                law = problem.laws.get(variable.name)
                own = span if law is None else span.removeprefix("chosen ")
                own = "for a whole run at once" if getattr(law, "learn", None) == "episodes" else own
                own = "and may vary freely within a step" if variable.name in problem.varying else own
                own += ", and held through it" * (
                    problem.flows
                    and kind == "disturbance"
                    and variable.name not in problem.varying
                    and "step" in own
                )
                yield f"The {kind} {variable.name} is {self.allowed(variable)}, {own}."
                if variable.name in seen:
                    yield f"The policy reads the {kind} {variable.name}."

    def ranges(self, ranges: Mapping[str, tuple[int, int]]) -> str:
        return " and ".join(
            f"{next_of(state)} is in [{self.text(low)}, {self.text(high)}]"
            for state, (low, high) in ranges.items()
        )

    def where(self, when: int) -> str:
        return "" if self.problem.graph.value(when) == 1 else f" where {self.text(when)}"

    def expert(self, expert: Expert) -> str:
        claim = f'The expert "{expert.name}": at every step{self.where(expert.when)}, '
        claim += self.ranges(expert.ranges)
        if expert.alpha is None or expert.alpha == 1:
            return f"{claim}."
        return f"{claim} with probability at least {numeral(expert.alpha)}, whatever happened before."

    def beyond(self, around: Mapping[str, int]) -> str:
        """What a step adds to `around`, as one quantity."""
        parts = []
        for state, node in around.items():
            term = self.text(node) if self.text(node).isidentifier() else f"({self.text(node)})"
            parts.append(next_of(state) + f" - {term}" * (self.problem.graph.value(node) != 0))
        return parts[0] if len(parts) == 1 else f"({', '.join(parts)})"

    def lipschitz(self, lipschitz: Lipschitz) -> str:
        scale = {name: size for name, size in lipschitz.scale.items() if size != 1}
        noise = {name: size for name, size in lipschitz.noise.items() if size}
        return (
            f"In the log and in every run, {self.beyond(lipschitz.around)} is one function of the state and "
            f"action, with Lipschitz constant {numeral(lipschitz.transition)} in the {lipschitz.norm} norm"
            + (" for each action" if lipschitz.discrete_actions else "")
            + (f" (scales: {_numbers(scale)})" if scale else "")
            + (f", plus noise of at most {_numbers(noise)}." if noise else ", with no noise.")
        )

    def premise(self, noise: Noise) -> str:
        mean = noise.mean
        if isinstance(mean, LinearMean):
            size = "never larger than" if mean.bounded else "sub-Gaussian with sigma"
            alike = "" if self.chances is None else "is drawn anew at each step from one law and "
            return (
                f"a fixed weighted sum of {', '.join(map(self.text, mean.features))}, with weights of length "
                f"at most {numeral(mean.weight_limit)}, plus noise that, whatever came before, {alike}has "
                f"mean zero and is {size} {numeral(mean.sigma)}, in the log and in every run"
            )
        if noise.independent == "episodes":
            return (
                "drawn for a whole episode at once, independently of other episodes, from one law that neither "
                "the policy nor the start affects; so the probability is over episodes like the logged ones"
            )
        keyed = "" if noise.by is None else f" for each value of {self.text(noise.by)}"
        law = f"drawn anew at each step from one law{keyed}, whatever came before, in the log and every run"
        if mean is None:
            return law
        return (
            f"one function of {', '.join(mean.slopes)} alone{keyed}, with slopes of at most "
            f"{_numbers(mean.slopes)}, plus noise {law}"
        )

    def noise(self, noise: Noise) -> Iterator[str]:
        subject = f'The noise "{noise.name}"{self.where(noise.when)}: {self.beyond(noise.around)}'
        yield f"{subject} is {self.premise(noise)}."
        logged = self.problem.log is not None and STEP in self.problem.log.values
        if not logged and STEP in self.problem.graph.reads(*formulas_of(noise)):
            yield f'For the noise "{noise.name}", the `step` of a logged row is its position in its episode.'

    def boxes(self, entry: Learned) -> Iterator[str]:
        regimes = [regime for regime in entry.regimes.values() if regime.box]
        when = "throughout a run" if entry.noise.independent == "episodes" else "at each step"
        for regime in regimes if len(regimes) <= _MOST_BOXES else ():
            box = " and ".join(f"{interval(*ends)} for {state}" for state, ends in regime.box.items())
            yield (
                f"Learned from {counted(regime.count, entry.unit)}: {regime.name} is in {box} {when}, with "
                f"probability at least {numeral(entry.alpha)}."
            )

    def log(self) -> Iterator[str]:
        if self.problem.log is None:
            return
        exclusions = self.problem.log.exclusions
        for entry in exclusions:
            yield f"Excluded from the log: {counted(entry.count, 'logged step')} where {entry.when} ({entry.why})."
        if not self.learned and not self.drawn:
            return
        if suspect := int((~self.problem.log.counted).sum()):
            yield f"Not counted towards the confidence: {counted(suspect, 'logged step')} that may be copies."
        for learned in self.learned:
            if outside := max(regime.outside for regime in learned.regimes.values()):
                yield (
                    f'For the noise "{learned.noise.name}", what was excluded by its outcome counts as outside '
                    f"the box: {'up to ' * (len(learned.regimes) > 1)}{counted(outside, learned.unit)}."
                )
        if self.chances is not None:
            yield from self.draws(self.chances)
        elif any(entry.count for entry in exclusions):
            yield "Unless they count as outside a box, the excluded steps were lost regardless of their noise."
        if self.chances is None:
            blind = "Each [[noise]] was declared without a look at the log"
        elif self.chances.replay is None:  # bands hold for all policies at once
            blind = "What is learned was declared without a look at the log"
        else:
            blind = "The problem and its policy were written without a look at the replayed runs"
        yield f"{blind}, and the noise did not decide when logging began or ended."

    def draws(self, chances: Chances) -> Iterator[str]:
        if (replay := chances.replay) is not None:
            whole = "episode" if replay.unit == "episode" else "block of consecutive rows"
            yield f"Replayed from the log: {counted(replay.count, 'run')}, one for each {whole}."
        if any(isinstance(noise.mean, LinearMean) for noise in self.drawn):
            yield "The log lists its steps in the order in which they happened."
        for samples in chances.samples:
            if samples.outside:
                yield (
                    f"For {name_of(samples.noise)}, what was excluded by its outcome may have been anything: "
                    f"{counted(samples.outside, 'sample')}."
                )
        if self.problem.log is not None and any(entry.count for entry in self.problem.log.exclusions):
            yield "Unless they may have been anything, the excluded steps were lost regardless of their noise."
