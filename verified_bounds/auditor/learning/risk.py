"""The risk that one step, or a whole run, leaves the likely sets."""

import heapq
import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from itertools import count

from ..certificate.fields import require
from ..certificate.graph import COMPARISONS, below, reads
from ..certificate.records import Noise, Problem
from ..control import tick
from .binomial import at_most

Risks = Sequence[tuple[int, Fraction]]  # for each per-step source, its `when` and 1 - α
Quantity = tuple[int, ...]  # a node, or the difference of two
Span = tuple[int, int]  # of places on a quantity's line: 2j + 1 is its constant j, and even ones lie between
Case = dict[Quantity, Span]

EFFORT = 5_000_000  # evaluations of a node, in the search for sources that apply together


def transitions(problem: Problem) -> int:
    """T: how many transitions a run's return depends on."""
    outcome = any(name.startswith("next.") for name in reads(problem, problem.reward))
    reads_the_end = outcome or problem.has_requirement or problem.final_reward is not None
    return problem.horizon if reads_the_end else problem.horizon - 1


def soft_experts(problem: Problem) -> list[tuple[int, Fraction]]:
    return [(expert.when, 1 - expert.alpha) for expert in problem.experts if expert.alpha < 1]


def alphas(problem: Problem) -> list[Fraction | None]:
    """Each noise's α, if any. Those with a run's `probability` share the largest risk ρ that meets the highest."""
    steps = transitions(problem)
    boxed = [noise for noise in problem.noises if noise.alpha or noise.probability]

    def risk_of(noise: Noise, billionths: int) -> Fraction:
        if noise.alpha is not None:
            return 1 - noise.alpha
        return _four_digits(Fraction(billionths, 10**9 * (1 if noise.by_episodes else max(1, steps))))

    def too_risky(billionths: int) -> bool:
        per_step = [(x.when, risk_of(x, billionths)) for x in boxed if not x.by_episodes]
        whole_run = sum(risk_of(noise, billionths) for noise in boxed if noise.by_episodes)
        risk = step_risk(problem, soft_experts(problem) + per_step)
        return at_most(0, steps, risk) - whole_run < max(asked)

    asked = [noise.probability for noise in problem.noises if noise.probability is not None]
    shared = bisect_left(range(1, 10**9), True, key=too_risky) if asked else 1
    require(shared, "the sources with their own `alpha` leave less than a noise's `probability`")
    return [1 - risk_of(noise, shared) if noise in boxed else None for noise in problem.noises]


def _four_digits(risk: Fraction) -> Fraction:
    scale = next(10**k for k in count() if risk * 10**k >= 1000)
    return Fraction(math.floor(risk * scale), scale)


def step_risk(problem: Problem, risks: Risks) -> Fraction:
    """The greatest sum of the risks of sources that can apply together, or more."""
    unknown = {x.name for x in problem.disturbances} | {f"next.{x.name}" for x in problem.states}
    unknown |= {f"integrated.{state}" for state in problem.rates}
    # What a step's own noise decides cannot be conditioned on, so such a source may always apply.
    judged = [(when, risk, bool(reads(problem, when) & unknown)) for when, risk in risks]
    order = below(problem.nodes, [when for when, _ in risks])
    comparisons = _comparisons(problem, order)
    cases: list[tuple[Fraction, int, Case, int | None]] = []
    numbers = count()

    def add(case: Case) -> None:
        truth = _truth(problem, order, comparisons, case)
        live = [(always or truth[when], risk) for when, risk, always in judged]
        total = sum((risk for holds, risk in live if holds is not False), Fraction(0))
        doubt = next((holds for holds, _ in live if not isinstance(holds, bool)), None)
        heapq.heappush(cases, (-total, -next(numbers), case, doubt))

    # The cases always cover every possibility, so the riskiest one gives a bound whenever the search stops.
    add({})
    for _ in range(EFFORT // (1 + 3 * len(order))):
        if (doubt := cases[0][3]) is None:
            break
        case = heapq.heappop(cases)[2]
        quantity, (first, last), line = comparisons[doubt]
        low, high = case.get(quantity, line)
        for part in (
            (low, min(high, first - 1)),
            (max(low, last + 1), high),
            (max(low, first), min(high, last)),
        ):
            if part[0] <= part[1]:
                add(case | {quantity: part})
    return -cases[0][0]


def _comparisons(problem: Problem, order: list[int]) -> dict[int, tuple[Quantity, Span, Span]]:
    """For each comparison: the quantity that it compares with a constant, where it holds, and the whole line."""
    found: dict[Quantity, list[tuple[int, Fraction, bool]]] = defaultdict(list)
    for i in order:
        tick()
        if problem.nodes[i].op in COMPARISONS:
            a, b = problem.nodes[i].operands
            if problem.nodes[b].op == "CONST":
                found[(a,)].append((i, problem.nodes[b].payload, True))
            elif problem.nodes[a].op == "CONST":
                found[(b,)].append((i, problem.nodes[a].payload, False))
            else:
                found[min(a, b), max(a, b)].append((i, Fraction(0), a < b))
    spans = {}
    for quantity, entries in found.items():
        constants = sorted({constant for _, constant, _ in entries})
        for i, constant, on_the_left in entries:
            tick()
            op, place, end = problem.nodes[i].op, 2 * bisect_left(constants, constant) + 1, 2 * len(constants)
            span = (0, place - (op == "LT")) if on_the_left else (place + (op == "LT"), end)
            spans[i] = quantity, (place, place) if op == "EQ" else span, (0, end)
    return spans


def _truth(
    problem: Problem, order: list[int], comparisons: dict[int, tuple[Quantity, Span, Span]], case: Case
) -> dict[int, bool | int]:
    """For each condition: True or False throughout the case, or else a comparison that is in doubt."""
    truth: dict[int, bool | int] = {}
    for i in order:
        tick()
        op, operands, payload = problem.nodes[i]
        if op in COMPARISONS:
            quantity, (first, last), line = comparisons[i]
            low, high = case.get(quantity, line)
            truth[i] = True if first <= low and high <= last else False if high < first or last < low else i
        elif op == "SELECT":
            condition, a, b = (truth[operand] for operand in operands)
            truth[i] = a if condition is True or a is b else b if condition is False else condition
        else:
            truth[i] = not (op == "CONST" and payload == 0)
    return truth
