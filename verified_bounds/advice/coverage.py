"""Holes and overlaps among sure experts whose conditions compare one variable with constants."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

from verified_bounds.arithmetic.ops import Op
from verified_bounds.halting import checkpoint
from verified_bounds.knowledge.evidence import Evidence
from verified_bounds.knowledge.sources import Source
from verified_bounds.model.figures import rounded_down
from verified_bounds.model.graph import COMPARISONS, Graph
from verified_bounds.model.problem import STEP, Problem, next_of

_MOST_SHOWN = 5
Region = Any  # a `portion.Interval`


def notes_on(evidence: Evidence, problem: Problem) -> list[str]:
    """What a user should know beside the bound: fallbacks, the log's view of soft experts, holes."""
    return evidence.notes() + coverage_notes(problem, evidence.sources)


def coverage_notes(problem: Problem, sources: Sequence[Source]) -> list[str]:
    notes: list[str] = []
    cover = functools.cache(functools.partial(_cover, problem))  # states often have the same experts
    for state in problem.states:
        sure = [source for source in sources if source.alpha is None and state.name in source.ranges]
        partial = [source for source in sure if problem.graph.value(source.when) != 1]
        holes, overlaps, sharing = cover(tuple(source.when for source in partial))
        reached = next_of(state.name)
        if holes and len(partial) == len(sure):
            notes.append(
                f"No sure range bounds {reached} where {holes}. Add an [[expert]] if runs get there."
            )
        if overlaps:
            listed = _first_few([partial[i].name for i in sharing], ", ")
            notes.append(f"Ranges for {reached} overlap where {overlaps}, and all hold there: {listed}.")
    return notes


def _first_few(items: Sequence[str], joint: str) -> str:
    return joint.join([*items[:_MOST_SHOWN], *["…"] * (len(items) > _MOST_SHOWN)])


def _cover(problem: Problem, conditions: Sequence[int]) -> tuple[str, str, list[int]]:
    """Where none of the conditions holds, where several do, and the first few of those that share a point."""
    names = problem.graph.reads(*conditions)
    known = _regions(problem.graph, conditions) if len(names) == 1 else {}
    if not known or not known.keys() >= set(conditions):
        return "", "", []
    [name], regions = names, [known[condition] for condition in conditions]
    covered, shared = _covered_and_shared(regions)
    sharing = (i for i, region in enumerate(regions) if region.overlaps(shared))
    first = list(itertools.islice(sharing, _MOST_SHOWN + 1))
    return _written(problem, name, ~covered), _written(problem, name, shared), first


def _covered_and_shared(regions: Sequence[Region]) -> tuple[Region, Region]:
    """By halves, since each union takes as long as its result is."""
    if len(regions) == 1:
        return regions[0], type(regions[0])()
    half = len(regions) // 2
    (left, in_left), (right, in_right) = map(_covered_and_shared, (regions[:half], regions[half:]))
    return left | right, in_left | in_right | (left & right)


def _regions(graph: Graph, conditions: Sequence[int]) -> dict[int, Region]:
    """Where conditions on one variable hold: those that only compare that variable with constants."""
    import portion

    regions: dict[int, Region] = {}
    everywhere, nowhere = ~portion.empty(), portion.empty()
    for node in graph.ancestors(conditions):
        checkpoint()
        op, operands, payload = graph[node]
        if op is Op.CONST:
            regions[node] = everywhere if payload else nowhere
        elif op is Op.SELECT and all(operand in regions for operand in operands):
            test, then, otherwise = (regions[operand] for operand in operands)
            regions[node] = test & then if otherwise.empty else (test & then) | (otherwise - test)
        elif op in COMPARISONS and {graph[operand].op for operand in operands} == {Op.INPUT, Op.CONST}:
            left, right = map(graph.value, operands)
            mark = right if left is None else left
            below, above = (-portion.inf, mark) if left is None else (mark, portion.inf)
            between = portion.open if op is Op.LT else portion.closed
            regions[node] = portion.singleton(mark) if op is Op.EQ else between(below, above)
    return regions


def _written(problem: Problem, name: str, region: Region) -> str:
    """The part of a region that the variable can reach, as conditions."""
    import portion

    variables = problem.states + problem.parameters + problem.disturbances
    if name == STEP:
        region &= portion.closed(0, problem.horizon - 1)
    whole = name == STEP or any(variable.whole for variable in variables if variable.name == name)
    parts = []
    for left, low, high, right in portion.to_data(region):
        if (
            whole
            and math.isfinite(low)
            and (math.ceil(low) if left else math.floor(low) + 1)
            not in portion.from_data([(left, low, high, right)])
        ):
            continue
        start = "" if low == -math.inf else f"{rounded_down(low, 12)} {'<=' if left else '<'} "
        end = "" if high == math.inf else f" {'<=' if right else '<'} {rounded_down(high, 12)}"
        parts.append(f"{name} == {rounded_down(low, 12)}" if low == high else f"{start}{name}{end}")
    return _first_few(parts, " or ")
