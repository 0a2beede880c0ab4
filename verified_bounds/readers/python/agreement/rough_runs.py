"""Rough runs of a problem in floating point. They show where its functions are used, and prove nothing."""

from collections.abc import Iterable

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.evaluation.floating import Samples
from verified_bounds.model.problem import STEP, Problem, Variable, integrated, next_of
from verified_bounds.readers.python.agreement.likely_ranges import likely_range

Inputs = dict[str, Floats]

_RUNS = 16
_MOST_OPERATIONS = 10_000  # on all runs at once; a longer run is cut short
_FEWEST_STEPS = 3


def _by_euler(problem: Problem) -> dict[int, int]:
    graph, period = problem.graph, problem.graph.constant(problem.period or 1)
    return {
        graph.variable(integrated(name)): graph.add(
            Op.ADD, graph.variable(name), graph.add(Op.MUL, period, low)
        )
        for name, (low, _) in problem.rates.items()
    }


class Runs:
    def __init__(self, problem: Problem, whole: set[str], random: np.random.Generator) -> None:
        self._problem, self._whole, self._random = problem, whole, random
        self._fixed = Samples(problem.graph, {}, _RUNS)
        self._ranges = {
            variable.name: likely_range(problem, variable, lambda node: float(self._fixed[node][0]))
            for variable in problem.variables
        }
        # What is known of each next state, as (when, low, high), the most telling last.
        always = problem.graph.constant(1)
        guesses = [(always, problem.lipschitz.around)] if problem.lipschitz else []
        guesses += [(noise.when, noise.around) for noise in problem.noises]
        self._rules = [(name, when, x, x) for when, around in guesses for name, x in around.items()]
        self._rules += [(name, always, *ends) for name, ends in problem.equations.items()]
        for place, (name, when, *ends) in enumerate(self._rules) if problem.rates else ():
            low, high = problem.graph.substitute(ends, _by_euler(problem))
            self._rules[place] = name, when, low, high
        self._limits = [(name, e.when, *ends) for e in problem.experts for name, ends in e.ranges.items()]

    def steps(self) -> Inputs:
        """Every input, with a row for each step and a column for each run."""
        problem, graph = self._problem, self._problem.graph
        policy = {action: graph.ancestors([formula]) for action, formula in problem.policy.items()}
        dynamics = graph.ancestors(node for rule in self._rules + self._limits for node in rule[1:])
        constants = [node for node in {*dynamics}.union(*policy.values()) if not graph[node].operands]
        self._fixed.work_out(node for node in constants if graph.value(node) is not None)
        cost = len(dynamics) + sum(map(len, policy.values())) + 4 * len(problem.variables)
        now, taken = self._drawn(problem.states + problem.parameters), []
        for step in range(min(problem.horizon, max(_FEWEST_STEPS, _MOST_OPERATIONS // cost))):
            now |= self._drawn(problem.disturbances) | {STEP: np.full(_RUNS, float(step))}
            samples = self._fixed.with_inputs(now | {next_of(s.name): now[s.name] for s in problem.states})
            for action in (action for action in problem.actions if action not in policy):
                samples.inputs[action] = self._one_of(problem.choices.get(action, ()))
            for action, order in policy.items():
                samples.work_out(order)
                samples.inputs[action] = samples[problem.policy[action]]
            samples.work_out(dynamics)
            reached = self._reached(samples)
            taken.append({**samples.inputs, **{next_of(name): value for name, value in reached.items()}})
            taken[-1] |= {integrated(name): reached[name] for name in problem.rates}
            now |= reached
        return {name: np.array([inputs[name] for inputs in taken]) for name in taken[0]}

    def _reached(self, samples: Samples) -> Inputs:
        reached = {state.name: np.asarray(samples.inputs[state.name]) for state in self._problem.states}
        unknown = set(reached).difference(rule[0] for rule in self._rules)
        with np.errstate(all="ignore"):
            for name, when, low, high in self._rules:
                value = samples[low] if low == high else self._between(samples[low], samples[high])
                reached[name] = np.where(samples[when] == 1, value, reached[name])
            for name, when, low, high in self._limits:
                ends = samples[low], samples[high]
                value = self._between(*ends) if name in unknown else np.clip(reached[name], *ends)
                reached[name] = np.where(samples[when] == 1, value, reached[name])
        return {name: np.round(value) if name in self._whole else value for name, value in reached.items()}

    def _drawn(self, variables: Iterable[Variable]) -> Inputs:
        def drawn(variable: Variable) -> Floats:
            if variable.values:
                return self._one_of(variable.values)
            values = self._between(*(np.full(_RUNS, end) for end in self._ranges[variable.name]))
            return np.round(values) if variable.whole else values

        return {variable.name: drawn(variable) for variable in variables}

    def _one_of(self, nodes: tuple[int, ...]) -> Floats:
        return self._random.choice([self._fixed[node][0] for node in nodes] or [0.0], _RUNS)

    def _between(self, low: Floats, high: Floats) -> Floats:
        """The first two runs keep to the ends, since runs that do so go furthest."""
        share = np.clip(self._random.uniform(-0.05, 1.05, _RUNS), 0, 1)
        share[:2] = 0, 1
        return np.where(low == high, low, (1 - share) * low + share * high)
