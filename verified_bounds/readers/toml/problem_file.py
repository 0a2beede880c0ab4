"""Reads a problem file."""

import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from os import PathLike
from pathlib import Path
from typing import Any

from verified_bounds.arithmetic.ops import Op
from verified_bounds.errors import InputError
from verified_bounds.model import limits
from verified_bounds.model.language import builders
from verified_bounds.model.language.formula import located
from verified_bounds.model.laws import Law
from verified_bounds.model.names import check_names, dependency_order
from verified_bounds.model.problem import (
    FOREVER,
    STEP,
    TIME,
    Expert,
    Lipschitz,
    LogFiles,
    Problem,
    Variable,
    integrated,
    next_of,
)
from verified_bounds.model.rules.time_rules import TIME_IS_TAKEN, no_period, prefix_length
from verified_bounds.model.rules.validation import (
    NORMS,
    RETURNS,
    check_count,
    check_horizon,
    validate,
)
from verified_bounds.readers.environments import with_ready_model
from verified_bounds.readers.namespace import Namespace
from verified_bounds.readers.section import MOVE_UP, TOP_KEYS, Section, as_list
from verified_bounds.readers.toml.definitions import Definitions
from verified_bounds.readers.toml.laws import has_law, has_whole_law, read_law, sorted_values
from verified_bounds.readers.toml.lines import line_of_law
from verified_bounds.readers.toml.noise_section import read_noise
from verified_bounds.readers.toml.spans import input_spans

_VARIABLES = ("start", "parameter", "disturbance")
_TABLES = (
    *_VARIABLES,
    "policy",
    "choices",
    "define",
    "networks",
    "tables",
    "next",
    "rate",
    "data",
    "lipschitz",
)
_LIPSCHITZ = ("transition", "norm", "around", "scale", "noise", "discrete_actions", "reward", "policy")
_DASHED_RANGE = re.compile(r" *(-?\d+\.?\d*) *- *(\d+\.?\d*) *")


def read_problem(path: str | PathLike[str]) -> Problem:
    path = Path(path)
    with located(path):
        table, text = _read_toml(path)
    try:
        problem = problem_from_table(table, path.parent, path.stem)
    except InputError as error:
        line = line_of_law(str(error), table, text)
        with located(path if line is None else f"{path}, line {line}"):
            raise
    return replace(problem, files={path.absolute(): "the problem file", **problem.files})


def problem_from_table(table: Mapping[str, Any], folder: Path, name: str = "problem") -> Problem:
    """The problem in a file's parsed contents. Paths are relative to the folder."""
    problem = _Reader(Section(with_ready_model(table), ""), folder).problem(name)
    validate(problem)
    return problem


def _read_toml(path: Path) -> tuple[dict[str, Any], str]:
    try:
        with path.open("rb") as file:
            content = file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}; check its path") from None
    if len(content) > limits.FILE_BYTES:
        raise InputError(
            f"the file is past the limit of {limits.FILE_BYTES >> 20} MB; move long lists to [tables]"
        )
    try:
        text = content.decode("utf-8-sig")
        return tomllib.loads(text, parse_float=Decimal), text
    except UnicodeDecodeError:
        raise InputError("the file is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"not valid TOML: {error}; {_toml_remedy(str(error))}") from None
    except RecursionError:
        raise InputError(f"the file is past the nesting limit of {limits.NESTING}; flatten it") from None
    except (InvalidOperation, ValueError):
        raise InputError(
            f"a number is past the limit of ±{limits.DECIMAL_EXPONENT} on a decimal exponent; use other units"
        ) from None


def _toml_remedy(cause: str) -> str:
    if "overwrite" in cause or "twice" in cause or "Duplicate" in cause:
        return "give each key and table once"
    if "Unescaped" in cause or "hex value" in cause:
        return "write paths with `/`"
    return "put formulas and text in straight double quotes, and write numbers as in 0.5"


def _flowing(problem: Problem) -> dict[str, tuple[int, int]]:
    """A state goes where its rate leads, unless the log is to say how far it strays from there."""
    graph, arounds = problem.graph, [noise.around for noise in problem.noises]
    learned = {s for around in arounds for s, node in around.items() if integrated(s) in graph.reads(node)}
    ends = {state: graph.variable(integrated(state)) for state in problem.rates if state not in learned}
    return {state: (end, end) for state, end in ends.items()}


class _Reader:
    def __init__(self, top: Section, folder: Path) -> None:
        self.top = top.allow((*TOP_KEYS, *_TABLES, "expert", "noise"))
        self.folder = folder
        self.scope = Namespace()
        self.states = list(top.section("start"))
        self.integer = set(top.texts("integer"))
        self.declared: set[str] = set()
        self.picks: list[Variable] = []
        self.laws: dict[str, Law] = {}
        self.varying: list[str] = []

    def problem(self, name: str) -> Problem:
        top, scope = self.top, self.scope
        self._refuse_misplaced(("horizon", "reward", "requirement", "gymnasium"))
        is_endless = self._is_endless()
        horizon = 1 if is_endless else self._horizon()
        actions, period = self._declare(), self._period()
        if "tables" in top:
            scope.graph.spans = input_spans(top, scope, horizon)
        named = Definitions(top, scope, self.folder, actions)
        states, parameters, disturbances = (self._variables(top.section(key)) for key in _VARIABLES)
        equations = self._ranges(top.section("next"))
        rates = top.section("rate").allow(self.states, "state")
        experts = tuple(map(self._expert, top.sections("expert")))
        problem = Problem(
            graph=scope.graph,
            horizon=horizon,
            reward=self._reward(),
            terminal=scope.condition(top.get("terminal", False), "terminal"),
            states=states,
            parameters=parameters,
            disturbances=(*disturbances, *self.picks),
            laws=self.laws,
            actions=tuple(actions),
            policy=self._in_order(named.policy),
            choices={action: named.choices[action] for action in top.section("choices")},
            equations=equations,
            period=period,
            rates={state: scope.range(rates[state], rates.place(state)) for state in rates},
            reward_rate=scope.formula(top["reward_rate"], "reward_rate") if "reward_rate" in top else None,
            varying=tuple(self.varying),
            endless=is_endless,
            experts=experts,
            lipschitz=self._lipschitz(actions) if "lipschitz" in top else None,
            noises=tuple(read_noise(section, scope, self.states) for section in top.sections("noise")),
            discount=scope.number(top.get("discount", 1), "discount"),
            confidence=scope.number(top.get("confidence", "0.99"), "confidence"),
            independent_draws=top.flag("independent_draws"),
            combine=top.option("return", RETURNS, "min" if "requirement" in top else "sum"),
            final_reward=scope.formula(top["final_reward"], "final_reward")
            if "final_reward" in top
            else None,
            assume=tuple(scope.condition(item, "assume") for item in as_list(top.get("assume", []))),
            labels=named.labels,
            title=top.text("title", ""),
            name=name,
            network_files=named.network_files,
            files=named.files,
        )
        used = {*scope.used, *top.section("next"), *rates, *top.section("data").section("columns")}
        self._refuse_misplaced([key for key in TOP_KEYS if key not in used])
        problem = replace(problem, equations={**_flowing(problem), **equations})
        problem = replace(problem, horizon=prefix_length(problem)) if is_endless else problem
        return self._with_log(problem) if "data" in top else problem

    def _is_endless(self) -> bool:
        written = self.top["horizon"]
        return isinstance(written, str) and written.strip().lower() == FOREVER

    def _period(self) -> Fraction | None:
        """Binds the names that come with it."""
        top, scope = self.top, self.scope
        for state in top.section("rate"):
            scope.bind_input(integrated(state))
        if "rate" in top and "integrated" in top.section("tables"):
            raise InputError("[tables] integrated: with a [rate] this name is taken; rename the table")
        if "period" not in top:
            if "rate" in top or "reward_rate" in top:
                self._refuse_misplaced(["period"])
                raise InputError(no_period("[rate]" if "rate" in top else "reward_rate"))
            return None
        if TIME in self.declared:
            raise InputError(TIME_IS_TAKEN)
        period = scope.number_at(top, "period")
        scope.bind(TIME, scope.graph.add(Op.TIME, scope.graph.variable(STEP), scope.graph.constant(period)))
        return period

    def _reward(self) -> int:
        top, scope = self.top, self.scope
        if "requirement" not in top:
            return scope.formula(top.get("reward", 0) if "reward_rate" in top else top["reward"], "reward")
        if "reward" in top:
            raise InputError(
                "`requirement` stands in place of `reward`, and its margin is the return; keep one"
            )
        parts = [scope.formula(part, "requirement") for part in as_list(top["requirement"])]
        if not parts or not all(map(scope.graph.is_condition, parts)):
            raise top.mistake("requirement", 'a condition, such as "always(x <= 1)"')
        return scope.graph.add(Op.MARGIN, builders.all_of(scope.graph, parts))

    def _refuse_misplaced(self, keys: Sequence[str]) -> None:
        """TOML files a key under the table above it, where it would pass for a variable or a definition."""
        for key in keys:
            for table in _TABLES:
                if key not in self.top and table != "lipschitz" and key in self.top.section(table):
                    raise InputError(f"`{key}` is inside [{table}]; {MOVE_UP}")

    def _horizon(self) -> int:
        written = self.top["horizon"]
        if isinstance(written, Decimal | str) and re.fullmatch(r"\d{1,3}\.000", str(written)):
            raise self.top.mistake("horizon", "a whole number without a point, such as 1000")
        horizon = self.scope.number(written, "horizon")
        check_horizon(horizon)
        return int(horizon)

    def _declare(self) -> list[str]:
        """Checks every name, binds the variables, and returns the actions."""
        top = self.top
        sections = {f"[{key}]": list(top.section(key)) for key in (*_VARIABLES, "policy")}
        sections["[choices]"] = [name for name in top.section("choices") if name not in top.section("policy")]
        sections |= {f"[{key}]": list(top.section(key)) for key in ("define", "networks", "tables")}
        self.declared = {name for names in sections.values() for name in names}
        sections["[data] columns"] = self._logged_actions()
        self.declared.update(sections["[data] columns"])
        actions = [*sections["[policy]"], *sections["[choices]"], *sections["[data] columns"]]
        for action in (name for name, value in top.section("policy").table.items() if has_law(value)):
            raise InputError(
                f"[policy] {action}: give this law to a [disturbance], and let the action read that"
            )
        variables = {name: top.section(key)[name] for key in _VARIABLES for name in top.section(key)}
        check_count(len(variables) + len(actions))
        check_names(sections)
        Section(dict.fromkeys(sorted(self.integer)), "integer").allow(
            variables, "state, parameter or disturbance"
        )
        self.integer |= {
            name for name, value in variables.items() if has_whole_law(value, name in top.section("start"))
        }

        self.scope.bind_input(STEP)
        for name in variables:
            self.scope.bind_input(name, name in self.integer)
        for name in self.states:
            self.scope.bind_input(next_of(name), name in self.integer)
        return actions

    def _logged_actions(self) -> list[str]:
        """With `discrete_actions`, the log alone may name an action for planning to choose."""
        if not self.top.section("lipschitz").flag("discrete_actions"):
            return []
        columns = self.top.section("data").section("columns")
        known = {*self.declared, STEP, "next"}
        return [name for name in columns if name.partition(".")[0] not in known]

    def _in_order(self, policy: Mapping[str, int]) -> dict[str, int]:
        """As written, except that an action comes after those that it reads."""
        reads = {action: self.scope.graph.reads(policy[action]) for action in self.top.section("policy")}
        return {action: policy[action] for action in dependency_order(reads)}

    def _variables(self, section: Section) -> tuple[Variable, ...]:
        return tuple(self._variable(name, section[name], section.place(name)) for name in section)

    def _variable(self, name: str, value: Any, where: str) -> Variable:
        dashed = _DASHED_RANGE.fullmatch(value) if isinstance(value, str) else None
        if dashed and Decimal(dashed[1]) < Decimal(dashed[2]):
            raise InputError(
                f"{where}: `{value}` is a subtraction; write a range as [{dashed[1]}, {dashed[2]}]"
            )
        if isinstance(value, Mapping) and "held" in value:
            self.varying += [] if Section(value, where).flag("held") else [name]
            value = {key: entry for key, entry in value.items() if key != "held"}
            value = value["range"] if list(value) == ["range"] else value
        if has_law(value):
            variable, self.laws[name] = read_law(
                name, name in self.integer, Section(value, where), self.scope
            )
            return variable
        if not isinstance(value, Mapping):
            return Variable(name, *self.scope.range(value, where), whole=name in self.integer)
        values = sorted_values(self.scope.graph, self.scope.finite_set(value, where), where)
        return Variable(name, values[0], values[-1], name in self.integer, values)

    def _ranges(self, section: Section) -> dict[str, tuple[int, int]]:
        section.allow(self.states, "state")
        return {state: self._range(state, section[state], section.place(state)) for state in section}

    def _range(self, state: str, value: Any, where: str) -> tuple[int, int]:
        """A finite set of next states is a formula of a new disturbance, which picks among them."""
        if not isinstance(value, Mapping):
            return self.scope.range(value, where)
        graph, options = self.scope.graph, self.scope.finite_set(value, where)
        name = f"{state}_pick"
        while name in self.declared:
            name += "_"
        self.declared.add(name)
        self.picks.append(Variable(name, graph.constant(0), graph.constant(len(options) - 1), whole=True))
        picked = builders.index(graph, options, graph.variable(name), whole=True)
        return picked, picked

    def _expert(self, section: Section) -> Expert:
        section.allow(("name", "when", "next", "alpha"))
        return Expert(
            name=section.text("name"),
            when=self.scope.condition(section.get("when", True), section.place("when")),
            ranges=self._ranges(section.section("next")),
            alpha=self.scope.optional_number(section, "alpha"),
        )

    def _lipschitz(self, actions: Sequence[str]) -> Lipschitz:
        section = self.top.section("lipschitz").allow(_LIPSCHITZ)
        around = section.section("around").allow(self.states, "state")
        return Lipschitz(
            transition=self.scope.number_at(section, "transition"),
            norm=section.option("norm", NORMS),
            around={s: self.scope.formula(around.get(s, 0), around.place(s)) for s in self.states},
            scale=self._number_for_each(section, "scale", [*self.states, *actions], default=1),
            noise=self._number_for_each(section, "noise", self.states, default=0),
            discrete_actions=section.flag("discrete_actions"),
            reward=self.scope.optional_number(section, "reward"),
            policy=self.scope.optional_number(section, "policy"),
        )

    def _number_for_each(
        self, section: Section, key: str, names: Sequence[str], default: int
    ) -> dict[str, Fraction]:
        """One number for all the names, or a table of numbers by name."""
        value = section.get(key, default)
        if not isinstance(value, Mapping):
            return dict.fromkeys(names, self.scope.number(value, section.place(key)))
        table = section.section(key).allow(names, "name")
        return {name: self.scope.number(table.get(name, default), table.place(name)) for name in names}

    def _with_log(self, problem: Problem) -> Problem:
        from verified_bounds.readers.logs.fresh_process import load_log

        table = self.top.section("data").table
        log = load_log(table, self.folder, problem)
        paths = [self.folder.absolute() / entry.file for entry in log.inputs]
        files = dict.fromkeys(
            (path if os.path.exists(path) else None for path in paths), "a log of the problem"
        )
        origin = LogFiles(table, self.folder.absolute(), log)
        return replace(problem, log=log, log_files=origin, files={**problem.files, **files})
