"""What each formula of a problem may read."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from verified_bounds.arithmetic.ops import Op
from verified_bounds.errors import InputError
from verified_bounds.model.laws import Banded, Finite, formulas_in
from verified_bounds.model.names import dependency_order
from verified_bounds.model.problem import (
    STEP,
    LinearMean,
    LipschitzMean,
    Measured,
    Noise,
    Problem,
    Variable,
    integrated,
    next_of,
)
from verified_bounds.model.regimes import learned_entries
from verified_bounds.model.spelling import quoted

_ROW = "what a logged row has before its outcome"


def check_reads(problem: Problem) -> None:
    """Refuses a formula that reads what is not known when it is needed, and any cycle."""
    checker = _Checker(problem)
    checker.check_run()
    checker.check_log()


def variable_sections(problem: Problem) -> dict[str, tuple[Variable, ...]]:
    return {
        "[start]": problem.states,
        "[parameter]": problem.parameters,
        "[disturbance]": problem.disturbances,
    }


def key_of(noise: Noise) -> str:
    return f"[disturbance] {noise.name}" if isinstance(noise, Measured) else f'[[noise]] "{noise.name}"'


def varying_formulas(problem: Problem, disturbance: str) -> list[int]:
    """Those of a disturbance's law that may read the state and the action."""
    law = problem.laws.get(disturbance)
    if isinstance(law, Banded):
        return [] if law.by is None else [law.by]
    return formulas_in(law) if isinstance(law, Finite) else []


def settling_order(problem: Problem) -> list[str]:
    """The disturbances and the policy's actions, each after those that it reads."""
    roots = {v.name: varying_formulas(problem, v.name) for v in problem.disturbances}
    roots |= {action: [node] for action, node in problem.policy.items()}
    return dependency_order({name: sorted(problem.graph.reads(*nodes)) for name, nodes in roots.items()})


def constant_formulas(problem: Problem) -> Iterator[tuple[str, tuple[int, ...]]]:
    """The nodes that may read nothing, with their keys."""
    for section, group in variable_sections(problem).items():
        for variable in group:
            law = problem.laws.get(variable.name)
            own = (
                [] if law is None else formulas_in(replace(law, by=None) if isinstance(law, Banded) else law)
            )
            if isinstance(law, Finite) and group is problem.disturbances:
                own = [node for node in own if not problem.graph.reads(node)]
            own += [
                node for node in varying_formulas(problem, variable.name) if not problem.graph.reads(node)
            ]
            yield f"{section} {variable.name}", (variable.low, variable.high, *variable.values, *own)
    for action, values in problem.choices.items():
        yield f"[choices] {action}", values


def require_constant(where: str, names_read: Collection[str]) -> None:
    if names_read:
        raise InputError(
            f"{where}: must be constant, but reads `{min(names_read)}`; relate start values with `assume`, "
            "and scale a disturbance or an action in the formula that uses it"
        )


def stated_ranges(problem: Problem) -> Iterator[tuple[str, str, int | None, tuple[int, int]]]:
    """For each range of a next state: its key, the state, the condition if any, and its ends."""
    for state, ends in problem.equations.items():
        yield f"[next] {state}", state, None, ends
    for expert in problem.experts:
        for state, ends in expert.ranges.items():
            yield f'[[expert]] "{expert.name}" next.{state}', state, expert.when, ends


class _Checker:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.states = [state.name for state in problem.states]
        self.observed = {STEP, *self.states, *problem.actions}
        self.beforehand = self.observed | {variable.name for variable in problem.variables}
        self.solved = set(map(integrated, problem.rates))
        self.declared = self.beforehand | self.solved | set(map(next_of, self.states))

    def known(self, where: str, *nodes: int | None) -> list[str]:
        """What the nodes read, all of which must be declared."""
        graph, given = self.problem.graph, [node for node in nodes if node is not None]
        if where != "requirement" and any(graph.is_temporal(n) or graph[n].op is Op.MARGIN for n in given):
            raise InputError(
                f"{where}: always, eventually and until belong in `requirement` alone; rewrite it"
            )
        names = graph.reads(*given)
        if unknown := names - self.declared:
            raise InputError(f"{where}: unknown name {quoted(min(unknown))}; declare it")
        return sorted(names)

    def only(self, where: str, nodes: Iterable[int | None], allowed: Collection[str], rule: str) -> list[str]:
        names = self.known(where, *nodes)
        for name in names:
            if name not in allowed:
                raise InputError(f"{where}: reads `{name}`, but may read only {rule}; rewrite it")
        return names

    def check_run(self) -> None:
        problem = self.problem
        fixed = {*self.states, *(parameter.name for parameter in problem.parameters)}
        for where, nodes in constant_formulas(problem):
            require_constant(where, self.known(where, *nodes))
        if problem.requirement is None:
            self.known("reward", problem.reward)
        instants = [(f"[rate] {state}", end) for state, ends in problem.rates.items() for end in ends]
        for where, node in [
            *instants,
            ("reward_rate", problem.reward_rate),
            ("requirement", problem.requirement),
        ]:
            self.only(where, [node], self.beforehand, "what is known at an instant")
        self.known("terminal", problem.terminal)
        self.only("final_reward", [problem.final_reward], {*fixed, STEP}, "states, parameters and `step`")
        self.only("assume", problem.assume, fixed, "states and parameters")
        if drawn := sorted(problem.graph.reads(*problem.assume) & problem.laws.keys()):
            raise InputError(f"assume: reads `{drawn[0]}`, which has a law; truncate that with its `range`")
        for name in (disturbance.name for disturbance in problem.disturbances):
            rule = "states, parameters, actions and `step`"
            self.only(f"[disturbance] {name}", varying_formulas(problem, name), fixed | self.observed, rule)
        needs = {
            action: self.only(f"[policy] {action}", [node], self.beforehand, "what is known before the step")
            for action, node in problem.policy.items()
        }
        for where, state, when, ends in stated_ranges(problem):
            needs.setdefault(next_of(state), []).extend(self.known(where, when, *ends))
        rated = self.known("[rate]", *(end for ends in problem.rates.values() for end in ends))
        self.check_one_law_each(
            needs | {name: [n for n in rated if n not in self.states] for name in self.solved}
        )
        settling_order(problem)
        later = set(problem.policy)
        for action in problem.policy:
            if not later.isdisjoint(needs[action]):
                raise InputError(f"[policy] {action}: reads a later action; put it after that one")
            later.remove(action)

    def check_one_law_each(self, needs: Mapping[str, list[str]]) -> None:
        """A noise is drawn independently of every law, so it could not keep to a range that moves with one."""
        problem = self.problem
        drawn = {name: name for name in problem.laws if name not in self.states}
        for name in dependency_order(needs):
            if name not in problem.policy and (read := [drawn[n] for n in needs[name] if n in drawn]):
                drawn[name] = read[0]
        for noise in problem.noises:
            for state in noise.around:
                if cause := drawn.get(next_of(state)):
                    raise InputError(
                        f"{key_of(noise)}: learns the law of `next.{state}`, which [next] or an expert makes "
                        f"depend on the law of `{cause}`; keep one of the two"
                    )

    def check_log(self) -> None:
        if (lipschitz := self.problem.lipschitz) is not None:
            around = self.only("[lipschitz] around", lipschitz.around.values(), self.beforehand, _ROW)
            needed = [*self.states, *self.problem.actions, *map(next_of, self.states), *around]
            self.require_columns("[lipschitz]", needed)
        for noise in learned_entries(self.problem):
            self.check_noise(noise, key_of(noise))

    def at_rows(self, where: str, nodes: Iterable[int]) -> list[str]:
        """The columns that the nodes need."""
        problem, names = self.problem, self.only(where, nodes, self.beforehand | self.solved, _ROW)
        if self.solved.isdisjoint(names):
            return names
        rates = [end for ends in problem.rates.values() for end in ends]
        rated, has_network = (
            self.known(where, *rates),
            any(problem.graph[node].op is Op.NETWORK for node in problem.graph.ancestors(rates)),
        )
        if has_network or rates[::2] != rates[1::2] or not set(problem.varying).isdisjoint(rated):
            raise InputError(
                f"{where}: reads where the rates lead, so each must be one formula, with no network or `held = false`"
            )
        return [name for name in (*names, *rated, *problem.rates) if name not in self.solved]

    def check_noise(self, noise: Noise, where: str) -> None:
        needed = self.at_rows(f"{where} around", noise.around.values())
        needed += self.only(f"{where} when", [noise.when], self.observed, _ROW)
        needed += self.only(f"{where} by", [noise.by], self.observed, _ROW)
        if isinstance(noise.mean, LinearMean):
            needed += self.only(f"{where} features", noise.mean.features, self.observed, _ROW)
        if isinstance(noise.mean, LipschitzMean):
            needed += noise.mean.slopes
        # A row's place in its episode stands in for a missing `step`.
        self.require_columns(
            where, [name for name in (*needed, *map(noise.outcome, noise.around)) if name != STEP]
        )

    def require_columns(self, where: str, names: Iterable[str]) -> None:
        for name in names:
            if self.problem.log is None or name not in self.problem.log.values:
                raise InputError(f"{where} needs `{name}` in each logged row; add it to [data] columns")
