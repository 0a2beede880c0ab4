"""The proofs over one region for each step: a box, or a ball of the paper's chain."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

from flint import arb, ctx

from .archive import Arrays, require, whole
from .forms import ZERO
from .graph import Value, ancestors, range_of
from .lipschitz import norm
from .objective import Objective
from .problem import names
from .ranges import EVERYTHING, INF, Box, Range, Undefined, ball, ceil, down, floor, hull, minus, size, up
from .sweep import Loop, charge
from .trees import Landscape, by_step, read_trees
from .workers import Report, in_parallel


class Region(NamedTuple):
    """Every run's state at one step is in the box and, if there is a centre, within `radius` of it."""

    box: Box
    ends: bool  # a run may end at this step
    centre: Sequence[Range] = ()
    radius: float = INF
    reach: float = INF  # how far a run's state and action may be from those of the step's row


class RegionProof:
    def __init__(self, objective: Objective, fields: Any, arrays: Arrays) -> None:
        self.objective, self.problem, self.kind = objective, objective.problem, fields["kind"]
        self.multipliers: dict[tuple[int, int], dict[int, float]] = defaultdict(dict)
        if self.kind in ("boxes", "ball"):
            self.trees = by_step(read_trees(arrays, objective.states, objective.horizon), objective.states)
        if self.kind in ("ball", "fonteneau"):
            self.rows = [
                whole(row, 0, self.problem.log.count - 1)
                for row in arrays.get("rows", "int64", objective.horizon)
            ]
        if self.kind != "fonteneau":
            keys = arrays.get("keys", "int64", None, 3)
            require(
                len(set(map(tuple, keys))) == len(keys) and min(map(min, keys), default=0) >= 0, "the keys"
            )
            for (step, node, position), value in zip(
                keys, arrays.get("multipliers", "float64", len(keys)), strict=True
            ):
                self.multipliers[step, node][position] = value

    def prove(self, effort: int, goal: float, report: Report) -> Landscape:
        try:
            regions = self._boxes(effort) if self.kind in ("boxes", "convex") else self._balls()
            if self.kind == "convex":
                bound = self._convex(regions)
            else:
                bound = (
                    self._fonteneau(regions)
                    if self.kind == "fonteneau"
                    else self._infima(regions, effort, report)
                )
        except Undefined:
            bound = -INF
        return Landscape.flat(self.objective.states, bound)

    def _branches(self, step: int, effort: int, box: Box) -> list[Any]:
        levels = [0] * len(self.objective.disturbances)
        return [branch for _, branch in self.objective.images(box, levels, step, effort)]

    def _boxes(self, effort: int) -> list[Region]:
        regions, box = list[Region](), self.objective.start
        while box:
            branches = self._branches(len(regions), effort, box)
            regions.append(Region(box, any(branch.ends for branch in branches)))
            images = [[form.range for form in branch.next] for branch in branches if branch.next]
            box = tuple(hull(*sides) for sides in zip(*images, strict=True))
        return regions

    def _weight(self, step: int) -> arb:
        return self.objective.sign * ball(self.problem.discount) ** step

    def _named(self, box: Box) -> dict[str, Range]:
        noise = {side.name: side.outer for side in self.objective.disturbances}
        return noise | {state.name: extent for state, extent in zip(self.objective.states, box, strict=True)}

    def _convex(self, regions: Sequence[Region]) -> float:
        problem, horizon, loop = self.problem, self.objective.horizon, Loop(self.problem, linked=True)
        if not loop.is_plain or problem.graph.value(problem.terminal) != 0 or len(regions) < horizon:
            return -INF
        total, start, held = ZERO, list[tuple[int, arb]](), dict.fromkeys(names(problem.parameters), ZERO)
        with ctx.workprec(320 + 4 * min(horizon, 1000)):  # radii may grow by a few bits at each step
            for step in reversed(range(horizon + (loop.final is not None))):
                box = self._named(regions[step].box) if step < horizon else {}
                start.append(
                    (
                        loop.final if loop.final is not None and step == horizon else loop.reward,
                        self._weight(step),
                    )
                )
                part, left = loop.sweep(step, box, start, self.multipliers)
                total, start = total + part, []
                for name, c in left.items():
                    if name in held:
                        held[name] += c
                    elif step and name in loop.next:
                        start.append((loop.next[name], c))
                    else:
                        total += charge(c, box.get(name, EVERYTHING))
            return down(sum((charge(c, box[name]) for name, c in held.items()), total))

    def _infima(self, regions: Sequence[Region], effort: int, report: Report) -> float:
        loop, hinted = Loop(self.problem, linked=False), {step for step, _ in self.multipliers}
        total, least = Fraction(0), INF
        for step, region in enumerate(regions):
            boxes = [
                box for box in self.trees[step].cover(region.box).values() if self._meets_ball(box, region)
            ]
            lowest = min(in_parallel(partial(self._least_reward, step, effort), boxes), default=INF)
            if (
                abs(lowest) == INF
            ):  # planes lie under a formula only where it is defined, which a finite floor shows
                return -INF
            if step in hinted and loop.is_plain and self.problem.final_reward is None:
                lowest = max(lowest, self._by_multipliers(loop, step, region))
            total += Fraction(lowest)
            least = min(least, down(ball(total))) if region.ends else least
            report((step + 1) / len(regions))
        return least

    def _least_reward(self, step: int, effort: int, box: Box) -> float:
        return min((branch.rest[0].range[0] for branch in self._branches(step, effort, box)), default=INF)

    def _meets_ball(self, box: Box, region: Region) -> bool:
        if any(low > high for low, high in box):
            return False
        return not region.centre or not self._length(map(minus, box, region.centre), end=0) > region.radius

    def _by_multipliers(self, loop: Loop, step: int, region: Region) -> float:
        total, left = loop.sweep(
            step, self._named(region.box), [(loop.reward, self._weight(step))], self.multipliers
        )
        slopes = [left.get(state.name, ZERO) for state in self.objective.states]
        total = sum(map(charge, slopes, region.centre or region.box), total)
        if region.centre:
            rule = self.problem.lipschitz
            sizes = [
                abs(c * ball(rule.scale[state.name]))
                for c, state in zip(slopes, self.objective.states, strict=True)
            ]
            total -= norm({"l1": "linf", "l2": "l2", "linf": "l1"}[rule.norm], sizes) * region.radius
        return down(total)

    def _length(self, offsets: Any, variables: Sequence[str] | None = None, end: int = 1) -> arb:
        """The greatest scaled norm of these ranges, or the least. By default they are the states'."""
        rule, variables = (
            self.problem.lipschitz,
            names(self.problem.states) if variables is None else variables,
        )
        sizes = [
            size(offset)[end] / ball(rule.scale[name])
            for offset, name in zip(offsets, variables, strict=True)
        ]
        return ZERO + norm(rule.norm, sizes)

    def _suits_balls(self) -> bool:
        problem, graph, rule = self.problem, self.problem.graph, self.problem.lipschitz
        formulas = ancestors(graph.nodes, [problem.reward, *problem.policy.values()])
        return (
            rule is not None and rule.policy is not None
            and all(graph.value(node) == 0 for node in (*rule.around.values(), problem.terminal))
            and problem.combine == "sum" and problem.final_reward is None
            and not problem.disturbances and len(self.objective.states) == len(problem.states)
            and not any(graph.nodes[node].op == "NETWORK" for node in formulas)
            and (not rule.discrete_actions or graph.reads(*problem.policy.values()) <= {"step", *problem.policy})
        )  # fmt: skip

    def _logged(self, row: int, variables: Sequence[str], prefix: str = "") -> dict[str, Value]:
        return {name: self.problem.log.columns[prefix + name][row] for name in variables}

    def _balls(self) -> list[Region]:
        """None at all if the problem does not suit them."""
        if not self._suits_balls():
            return []
        problem, graph, rule = self.problem, self.problem.graph, self.problem.lipschitz
        states, actions, regions = names(problem.states), list(problem.policy), []

        def halved(op: str) -> list[Value]:
            sums = (
                graph.add(op, x.high, x.low) if op == "ADD" or x.low != x.high else graph.constant(0)
                for x in problem.states
            )
            return graph.formula(*(graph.add("DIV", node, graph.constant(2)) for node in sums))({})

        def distance(a: Mapping[str, Value], b: Mapping[str, Value]) -> arb:
            gaps = [graph.formula(difference)({"a": a[name], "b": b[name]})[0] for name in b]
            return self._length(map(range_of, gaps), list(b))

        difference = graph.add("SUB", graph.variable("a"), graph.variable("b"))
        point, radius = (
            dict(zip(states, halved("ADD"), strict=True)),
            up(self._length(map(range_of, halved("SUB")))),
        )
        noise = self._length(range_of(2 * rule.noise[state]) for state in states)
        for step, row in enumerate(self.rows):
            centre, point["step"] = [range_of(point[state]) for state in states], Fraction(step)
            for action, formula in problem.policy.items():
                (point[action],) = graph.formula(formula)(point)
            apart = distance(point, self._logged(row, actions))
            reach = distance(point, self._logged(row, states)) + apart
            reach += radius * ball(Fraction(1) if rule.discrete_actions else 1 + rule.policy)
            if not reach.is_finite() or (rule.discrete_actions and not apart.is_zero()):
                return []
            regions.append(
                Region(
                    self._box_around(centre, radius), step == len(self.rows) - 1, centre, radius, up(reach)
                )
            )
            point, radius = self._logged(row, states, "next."), up(ball(rule.transition) * reach + noise)
        return regions

    def _box_around(self, centre: Sequence[Range], radius: float) -> Box:
        box = []
        for (low, high), state in zip(centre, self.objective.states, strict=True):
            extent = radius * ball(self.problem.lipschitz.scale[state.name])
            low, high = down(low - extent), up(high + extent)
            box.append((ceil(low), floor(high)) if state.whole else (low, high))
        return tuple(box)

    def _fonteneau(self, regions: Sequence[Region]) -> float:
        problem, graph = self.problem, self.problem.graph
        variables, total = [*names(problem.states), *problem.policy], ZERO
        if (
            not regions
            or problem.lipschitz.reward is None
            or not graph.reads(problem.reward) <= {"step", *variables}
        ):
            return -INF
        for step, (row, region) in enumerate(zip(self.rows, regions, strict=True)):
            (reward,) = graph.formula(problem.reward)(self._logged(row, variables) | {"step": Fraction(step)})
            total += charge(self._weight(step), range_of(reward))
            total -= abs(self._weight(step)) * ball(problem.lipschitz.reward) * region.reach
        return down(total)
