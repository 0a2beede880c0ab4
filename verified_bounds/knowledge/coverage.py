"""Holes and overlaps among sure experts whose conditions compare one variable with constants."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from verified_bounds.arithmetic.ops import Op
from verified_bounds.knowledge.sources import Source
from verified_bounds.knowledge.wording import rounded_down
from verified_bounds.model.graph import COMPARISONS, Graph
from verified_bounds.model.problem import STEP, Problem, next_of

_MOST_SHOWN = 5
Region = Any  # a `portion.Interval`


def coverage_notes(problem: Problem, sources: Sequence[Source]) -> list[str]:
    notes: list[str] = []
    for state in problem.states:
        sure = [source for source in sources if source.alpha is None and state.name in source.ranges]
        notes += _notes(problem, state.name, sure)
    return notes


def _notes(problem: Problem, state: str, sure: Sequence[Source]) -> Iterator[str]:
    graph = problem.graph
    partial = [source for source in sure if graph.value(source.when) != 1]
    names = graph.reads(*(source.when for source in partial))
    if len(names) != 1:
        return
    import portion

    [name] = names
    regions = [_region(graph, source.when) for source in partial]
    if any(region is None for region in regions):
        return
    covered = shared = portion.empty()
    for region in regions:
        shared, covered = shared | (covered & region), covered | region
    if len(partial) == len(sure) and (holes := _written(problem, name, ~covered)):
        yield f"No sure range bounds {next_of(state)} where {holes}. Add an [[expert]] if runs get there."
    if overlaps := _written(problem, name, shared):
        experts = [source.name for source, region in zip(partial, regions, strict=True) if region & shared]
        listed = ", ".join(experts[:_MOST_SHOWN]) + (", …" if len(experts) > _MOST_SHOWN else "")
        yield f"Ranges for {next_of(state)} overlap where {overlaps}, and all hold there: {listed}."


def _region(graph: Graph, condition: int) -> Region | None:
    """Where a condition on one variable holds, if it only compares that variable with constants."""
    import portion

    regions: dict[int, Region] = {}
    for node in graph.ancestors([condition]):
        op, operands, payload = graph[node]
        if op is Op.CONST:
            regions[node] = ~portion.empty() if payload else portion.empty()
        elif op is Op.SELECT and all(operand in regions for operand in operands):
            test, then, otherwise = (regions[operand] for operand in operands)
            regions[node] = (test & then) | (otherwise - test)
        elif op in COMPARISONS and {graph[operand].op for operand in operands} == {Op.INPUT, Op.CONST}:
            left, right = map(graph.value, operands)
            mark = right if left is None else left
            strict = portion.open(-portion.inf, mark) if left is None else portion.open(mark, portion.inf)
            regions[node] = {
                Op.LT: strict,
                Op.LE: strict | portion.singleton(mark),
                Op.EQ: portion.singleton(mark),
            }[op]
    return regions.get(condition)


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
    return " or ".join(parts[:_MOST_SHOWN]) + (" or …" if len(parts) > _MOST_SHOWN else "")
