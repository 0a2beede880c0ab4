"""Each of the four kinds of proof gives one lower bound on σ·return, for the whole start region."""

import math
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction

import numpy as np

from ..certificate.exact import exact
from ..certificate.graph import reads
from ..certificate.records import Claim, Node, Problem, Proof
from ..control import advance
from ..numbers.ranges import Range
from ..proofs.cells import boxes_of_steps, least_rewards
from ..proofs.trees import Partition
from ..step.lipschitz import norm_of
from ..step.system import System
from .chain import Ball, chain
from .numbered import At, Linear, Numbered
from .reals import ZERO, Real, Unmet, ends, norm, raised, real, require, short
from .sweep import multipliers_by_step, sweep

DUAL = {"l1": "linf", "l2": "l2", "linf": "l1"}


def prove(system: System, claim: Claim, proof: Proof) -> float:
    kinds: dict[str, Callable[[System, Claim, Proof], Real]] = {
        "boxes": _boxes,
        "convex": _convex,
        "ball": _ball,
        "fonteneau": _fonteneau,
    }
    try:
        require(proof.kind == "boxes" or not system.problem.flows)
        return ends(kinds[proof.kind](system, claim, proof))[0]
    except Unmet:
        return -math.inf


def _weight(problem: Problem, claim: Claim, k: int) -> Real:
    return claim.sign * raised(real(problem.discount), real(k))


def _numbered(system: System, proof: Proof, boxes: list[Range]) -> Numbered:
    """At the steps beyond the boxes, every state ranges over the whole line."""
    beyond = np.full(len(system.states), np.inf)
    states = Range([*(box.low for box in boxes), -beyond], [*(box.high for box in boxes), beyond])

    def inputs(steps: np.ndarray) -> dict[str, Range]:
        found = {name: states[np.minimum(steps, len(boxes)), i] for i, name in enumerate(system.states)}
        return found | {name: system.noise[j] for j, name in enumerate(system.disturbances)}

    return Numbered(system.problem, proof.nodes, inputs)


def _charged(graph: Numbered, k: int, left: Linear) -> Real:
    return sum((At(graph, k).charge(node, c) for node, c in left.items()), ZERO)


def _floors(system: System, claim: Claim, proof: Proof, boxes: list[Range], balls: list[Ball]) -> list[Real]:
    """The infimum of each step: over its ball if there are balls, and else over its box."""
    problem, multipliers, graph = system.problem, multipliers_by_step(proof), None
    if multipliers and problem.final_reward is None and not problem.flows:  # a sweep cannot read a flow
        with suppress(Unmet):
            numbered = _numbered(system, proof, boxes)
            graph, reward = numbered, numbered.number(problem.reward)
    floors = []
    for k, box in enumerate(boxes):
        leaves = box[:, None]
        if k < len(proof.trees):
            _, _, leaves = Partition(proof.trees[k], system.whole).parts(leaves)
        if balls:
            leaves = leaves[:, _near(problem, balls[k], leaves)]
        require(leaves.low.size)
        floor = float(least_rewards(system, claim, k, leaves).min())
        # The sweep takes the reward to be defined, which only the tree shows.
        require(math.isfinite(floor))
        floors.append(real(floor))
        if graph and k in multipliers:
            total, left = sweep(graph, k, {reward: _weight(problem, claim, k)}, multipliers[k])
            total += _over_ball(graph, balls[k], left) if balls else _charged(graph, k, left)
            if ends(total)[0] >= floor:
                floors[-1] = total
        advance(1 / len(boxes))
    return floors


def _boxes(system: System, claim: Claim, proof: Proof) -> Real:
    steps = boxes_of_steps(system, claim) or []
    floors = _floors(system, claim, proof, [box for box, _ in steps], [])
    total, totals = ZERO, []
    for floor, (_, may_end) in zip(floors, steps, strict=True):
        total = short(total + floor)
        totals += [ends(total)[0]] if may_end else []
    return real(min(totals, default=None))


def _convex(system: System, claim: Claim, proof: Proof) -> Real:
    problem, horizon = system.problem, system.horizon
    require(problem.nodes[problem.terminal] == Node("CONST", (), 0))
    boxes = [box for box, _ in boxes_of_steps(system, claim) or []]
    require(len(boxes) == horizon)
    graph, multipliers = _numbered(system, proof, boxes), multipliers_by_step(proof)
    parameters = {parameter.name for parameter in problem.parameters}
    before = {link.removeprefix("next."): graph.number(link) for link in graph.links}

    total = ZERO
    carried: Linear = {}
    for k in range(horizon, -1, -1):
        paid = problem.reward if k < horizon else problem.final_reward
        if paid is None:
            continue
        carried[graph.number(paid)] = carried.get(graph.number(paid), ZERO) + _weight(problem, claim, k)
        gained, left = sweep(graph, k, carried, multipliers[k])
        carried = {}
        for node in list(left) if k else ():
            name = graph.nodes[node].payload
            if name in parameters or name in before:
                target = before.get(name, node)
                carried[target] = carried.get(target, ZERO) + left.pop(node)
        total = short(total + gained + _charged(graph, k, left))
        advance(1 / (horizon + 1))
    return total


def _balls(system: System, proof: Proof) -> list[Ball]:
    require(len(system.states) == len(system.problem.states))
    return chain(system.problem, proof.arrays["rows"].tolist())


def _scales(problem: Problem) -> dict[str, Fraction]:
    assert problem.lipschitz
    return {state.name: problem.lipschitz.scale[state.name] for state in problem.states}


def _box_around(problem: Problem, ball: Ball, radius: Real) -> Range:
    sides = [(real(ball.centre[name]), radius * real(scale)) for name, scale in _scales(problem).items()]
    return Range([ends(c - reach)[0] for c, reach in sides], [ends(c + reach)[1] for c, reach in sides])


def _near(problem: Problem, ball: Ball, leaves: Range) -> np.ndarray:
    """The leaves that may meet the ball."""
    assert problem.lipschitz
    per_unit = np.array([[Range.of(1 / scale).low] for scale in _scales(problem).values()])
    gaps = abs(leaves - _box_around(problem, ball, ZERO)[:, None]) * per_unit
    return ~(norm_of(problem.lipschitz.norm, gaps).low > ends(ball.radius)[1])


def _over_ball(graph: Numbered, ball: Ball, left: Linear) -> Real:
    assert graph.problem.lipschitz
    scales = _scales(graph.problem)
    weights = dict.fromkeys(scales, ZERO)
    for node, c in left.items():
        weights[graph.nodes[node].payload] += c
    size = norm(DUAL[graph.problem.lipschitz.norm], (c * real(scales[name]) for name, c in weights.items()))
    return sum(c * real(ball.centre[name]) for name, c in weights.items()) - ball.radius * size


def _ball(system: System, claim: Claim, proof: Proof) -> Real:
    balls = _balls(system, proof)
    boxes = [_box_around(system.problem, ball, ball.radius).inward(system.whole) for ball in balls]
    require(all((box.low <= box.high).all() for box in boxes))
    total = ZERO
    for floor in _floors(system, claim, proof, boxes, balls):
        total = short(total + floor)
    return total


def _fonteneau(system: System, claim: Claim, proof: Proof) -> Real:
    problem, total = system.problem, ZERO
    require(not any(name.startswith("next.") for name in reads(problem, problem.reward)))
    constant = real(problem.lipschitz.reward if problem.lipschitz else None)
    for k, ball in enumerate(_balls(system, proof)):
        reward = real(exact(problem, problem.reward, ball.row))
        total = short(total + _weight(problem, claim, k) * (reward - claim.sign * constant * ball.distance))
    return total
