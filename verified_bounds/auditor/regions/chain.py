"""The chain of balls: around one logged transition for each step, a ball that holds the state of every run."""

from fractions import Fraction
from typing import NamedTuple

from ..certificate.exact import Number, apply, exact
from ..certificate.graph import reads, uses
from ..certificate.records import Node, Problem
from ..control import tick
from .reals import Real, Unmet, norm, real, require, short

Point = dict[str, Number]


class Ball(NamedTuple):
    centre: Point
    radius: Real  # ρ
    row: Point  # the transition's states and actions, with `step`
    distance: Real  # δ


def _known(value: Number | None) -> Number:
    if value is None:
        raise Unmet
    return value


def chain(problem: Problem, rows: list[int]) -> list[Ball]:
    knowledge, log, zero = problem.lipschitz, problem.log, Node("CONST", (), 0)
    if knowledge is None or log is None or knowledge.policy is None:
        raise Unmet
    states, actions = [state.name for state in problem.states], list(problem.actions)
    require(all(problem.nodes[node] == zero for node in (problem.terminal, *knowledge.around.values())))
    require(problem.combine == "sum" and problem.final_reward is None)
    require(not (problem.parameters or problem.disturbances or any(state.values for state in problem.states)))
    require(not uses(problem, "NETWORK", problem.reward, *problem.policy.values()))
    require(not knowledge.discrete_actions or reads(problem, *problem.policy.values()) <= {"step", *actions})
    require(all(0 <= row < log.size for row in rows))

    def distance(a: Point, b: Point, names: list[str]) -> Real:
        return norm(knowledge.norm, ((real(a[x]) - real(b[x])) / real(knowledge.scale[x]) for x in names))

    centre, corner = {}, {}
    for state in problem.states:
        low, corner[state.name] = (_known(exact(problem, end, {})) for end in (state.low, state.high))
        centre[state.name] = _known(apply("DIV", _known(apply("ADD", low, corner[state.name])), Fraction(2)))
    radius = distance(centre, corner, states)
    noise = norm(knowledge.norm, (real(2 * knowledge.noise[x] / knowledge.scale[x]) for x in states))

    balls = []
    for k, place in enumerate(rows):
        tick()
        step: Point = {"step": Fraction(k)}
        row, acting = step | {x: log.columns[x].value(place) for x in states + actions}, step | centre
        for action, formula in problem.policy.items():
            acting[action] = _known(exact(problem, formula, acting))
        apart = distance(acting, row, actions)
        if knowledge.discrete_actions:
            require(apart == 0)
        else:
            apart += real(knowledge.policy) * radius
        balls.append(Ball(centre, radius, row, distance(centre, row, states) + radius + apart))
        centre = {x: log.columns[f"next.{x}"].value(place) for x in states}
        radius = short(real(knowledge.transition) * balls[-1].distance + noise)
    return balls
