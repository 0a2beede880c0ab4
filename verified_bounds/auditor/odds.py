"""From each source's α to the probability of a whole run."""

import itertools
import math
from collections.abc import Iterator, Sequence
from decimal import ROUND_FLOOR, Context
from fractions import Fraction
from typing import Any, NamedTuple

from flint import arb, fmpq

from .archive import require
from .graph import COMPARISONS, Graph, fold
from .problem import Record, known_beforehand
from .ranges import ball, down

_GRID = 10**9


class Source(NamedTuple):
    """Where `when` holds, each next state lies between two nodes."""

    when: int
    ranges: dict[str, tuple[int, int]]
    alpha: Fraction | None = None  # None: it is sure. 1: it always holds, unless the log misled
    per_run: bool = False  # `alpha` is for all steps of a run at once
    is_equation: bool = False

    @property
    def risk(self) -> Fraction:
        return Fraction(0) if self.alpha is None else 1 - self.alpha

    @property
    def per_step(self) -> bool:
        return self.risk > 0 and not self.per_run


def _exact(value: Fraction) -> fmpq:
    return fmpq(value.numerator, value.denominator)


def binomial_tails(trials: int, chance: Fraction) -> Iterator[Any]:
    """P(at most m events) for m = 0, …, trials − 1 and chance < 1: rationals while those are short, else balls."""
    hit = _exact(chance) if trials * chance.denominator.bit_length() <= 20_000 else ball(chance)
    total = term = (1 - hit) ** trials
    for events in range(1, trials + 1):
        yield total
        term = term * (trials - events + 1) * hit / (events * (1 - hit))
        total += term


def weight(k: int) -> Fraction:
    """Shares for k = 1, 2, … that sum to 1."""
    return Fraction(1, k * (k + 1))


def largest_rank(samples: int, faces: int, alpha: Fraction, risk: Fraction, adaptive: bool) -> int:
    """The largest r with B(faces·r − 1; samples, 1 − α) ≤ risk, times w(r) if the noise decided `samples`."""
    rank = 0
    for tail in itertools.islice(binomial_tails(samples, 1 - alpha), faces - 1, None, faces):
        if not tail <= _exact(risk * weight(rank + 1) if adaptive else risk):
            break
        rank += 1
    return rank


def transitions(problem: Record) -> int:
    reads_next = any(name.startswith("next.") for name in problem.graph.reads(problem.reward))
    return problem.horizon - 1 + (reads_next or problem.final_reward is not None)


class Odds:
    def __init__(self, problem: Record) -> None:
        self.problem, self._cases = problem, dict[tuple[int, ...], set[tuple[bool, ...]]]()

    def step_alpha(self, sources: Sequence[Source]) -> Fraction:
        """1 − Σ(1 − αᵢ) over the per-step sources that can apply together."""
        graph, known = self.problem.graph, known_beforehand(self.problem)
        soft = [source for source in sources if source.per_step]
        conditions = tuple(s.when if graph.reads(s.when) <= known else graph.constant(1) for s in soft)
        if conditions not in self._cases:
            self._cases[conditions] = _applying_together(graph, conditions)
        risks = [sum(s.risk for s in itertools.compress(soft, case)) for case in self._cases[conditions]]
        return max(Fraction(1) - max(risks), Fraction(0))

    def probability(self, sources: Sequence[Source], excursions: int) -> Fraction:
        """That a run leaves no per-run set, and the others at most so many times."""
        steps, alpha = transitions(self.problem), self.step_alpha(sources)
        if excursions >= steps or alpha in (0, 1):
            by_step = Fraction(excursions >= steps or alpha == 1)
        else:
            tail = next(itertools.islice(binomial_tails(steps, 1 - alpha), excursions, None))
            by_step = Fraction(down(tail)) if isinstance(tail, arb) else Fraction(int(tail.p), int(tail.q))
        return max(by_step - sum(source.risk for source in sources if source.per_run), Fraction(0))

    def noise_alphas(self, stated: Sequence[Source]) -> list[Fraction]:
        """Entries that give `probability` share the largest risk that meets it. The log plays no part."""
        noises, steps = self.problem.noises, max(transitions(self.problem), 1)
        wanted = max((noise.probability or 0 for noise in noises), default=0)

        def alpha(noise: Record, share: int) -> Fraction:
            risk = Context(4, ROUND_FLOOR).divide(
                share, _GRID * (1 if noise.independent == "episodes" else steps)
            )
            return noise.alpha or max(1 - Fraction(risk), Fraction(1, _GRID))

        low, high = 0, steps * _GRID if wanted else 0
        while low < high:
            share = (low + high + 1) // 2
            learned = [Source(n.when, {}, alpha(n, share), n.independent == "episodes") for n in noises]
            low, high = (
                (share, high) if self.probability([*stated, *learned], 0) >= wanted else (low, share - 1)
            )
        require(low or not wanted, "the `probability` that a noise asks for cannot be met")
        return [alpha(noise, low) for noise in noises]


def _applying_together(graph: Graph, conditions: Sequence[int]) -> set[tuple[bool, ...]]:
    """Which conditions may hold, for every way that their comparisons can come out."""
    logic, pending = set[int](), list(conditions)
    while pending:
        if (node := pending.pop()) not in logic:
            logic.add(node)
            pending += graph.nodes[node].operands if graph.nodes[node].op == "SELECT" else ()
    # Each comparison sets a subject, which is a node or a difference of two, against a mark.
    tests: dict[int, tuple[Any, Fraction, int]] = {}
    for node in (node for node in logic if graph.nodes[node].op in COMPARISONS):
        a, b = graph.nodes[node].operands
        if (mark := graph.value(b)) is not None:
            tests[node] = a, mark, 1
        elif (mark := graph.value(a)) is not None:
            tests[node] = b, mark, -1
        else:
            tests[node] = (min(a, b), max(a, b)), Fraction(0), 1 if a < b else -1
    samples = {}
    for subject in {subject for subject, _, _ in tests.values()}:
        marks = sorted({mark for other, mark, _ in tests.values() if other == subject})
        samples[subject] = [
            marks[0] - 1,
            *marks,
            *((a + b) / 2 for a, b in itertools.pairwise(marks)),
            marks[-1] + 1,
        ]
    if math.prod(map(len, samples.values())) > 2**16:
        return {(True,) * len(conditions)}

    def case(values: dict[Any, Fraction]) -> tuple[bool, ...]:
        may_be: dict[int, set[Any]] = {}
        for node in sorted(logic):
            op, operands, payload = graph.nodes[node]
            if node in tests:
                subject, mark, sign = tests[node]
                may_be[node] = {fold(op, sign * values[subject], sign * mark)}
            elif op == "SELECT":
                may_be[node] = {x for test in may_be[operands[0]] for x in may_be[operands[1 if test else 2]]}
            else:
                may_be[node] = {payload} if op == "CONST" else {0, 1}
        return tuple(1 in may_be[condition] for condition in conditions)

    return {case(dict(zip(samples, values, strict=True))) for values in itertools.product(*samples.values())}
