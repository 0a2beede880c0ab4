"""Gymnasium's classic control tasks over the real numbers, as parts of a problem file.

Each constant is named as the environment's attribute is, in lower case.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from verified_bounds.errors import InputError
from verified_bounds.model.spelling import suggestion
from verified_bounds.readers.section import DECLARING, MOVE_UP, Section, describe

KEY = "gymnasium"
ACTION = "action"
OBSERVATION = "observation"


Space = tuple[str | None, str | None]  # the formulas of its ends; None for no limit


@dataclass(frozen=True)
class ReadyModel:
    horizon: int
    start: Mapping[str, Any]  # in the order of the environment's `state`
    observation: list[str]
    observation_space: list[Space]
    constants: Mapping[str, Any]  # a problem may declare any of these itself
    define: Mapping[str, Any]
    next: Mapping[str, str]
    reward: str
    terminal: str = "false"
    choices: list[int] = field(default_factory=list)  # none for a continuous action
    action_limit: str = "1"  # the largest size of a continuous action

    @property
    def action_space(self) -> list[Space]:
        if self.choices:
            return [(str(self.choices[0]), str(self.choices[-1]))]
        return _within(self.action_limit)


class Completed(dict[str, Any]):
    """A file's contents, which remember the ready model that completed them."""

    model: ReadyModel


def _within(*limits: str | None) -> list[Space]:
    return [(limit and f"-{limit}", limit) for limit in limits]


_PENDULUM = ReadyModel(
    horizon=200,
    start={"theta": ["-pi", "pi"], "omega": [-1, 1]},
    observation=["cos(theta)", "sin(theta)", "omega"],
    observation_space=_within("1", "1", "max_speed"),
    action_limit="max_torque",
    constants={"g": 10, "m": 1, "l": 1, "dt": "0.05", "max_speed": 8, "max_torque": 2},
    define={"torque": "clip(action, -max_torque, max_torque)"},
    next={
        "omega": "clip(omega + dt*(3*g/(2*l)*sin(theta) + 3/(m*l**2)*torque), -max_speed, max_speed)",
        # The environment lets the angle grow, but nothing in it tells one turn from another.
        "theta": "wrap(theta + dt*next.omega, -pi, pi)",
    },
    reward="-(wrap(theta, -pi, pi)**2 + 0.1*omega**2 + 0.001*torque**2)",
)


def _mountain_car(push: str, constants: Mapping[str, Any], **rest: Any) -> ReadyModel:
    track = {"min_position": "-1.2", "max_position": "0.6", "max_speed": "0.07", "goal_velocity": 0}
    return ReadyModel(
        start={"position": ["-0.6", "-0.4"], "velocity": 0},
        observation=["position", "velocity"],
        observation_space=[("min_position", "max_position"), *_within("max_speed")],
        constants=track | dict(constants),
        define={
            "free_velocity": f"clip(velocity + {push}*cos(3*position), -max_speed, max_speed)",
            "at_goal": "next.position >= goal_position and next.velocity >= goal_velocity",
        },
        next={
            "position": "clip(position + free_velocity, min_position, max_position)",
            "velocity": "0 if position + free_velocity <= min_position and free_velocity < 0 else free_velocity",
        },
        terminal="at_goal",
        **rest,
    )


_CART_POLE = ReadyModel(
    horizon=500,
    start={name: ["-0.05", "0.05"] for name in ("x", "x_dot", "theta", "theta_dot")},
    observation=["x", "x_dot", "theta", "theta_dot"],
    observation_space=_within("2*x_threshold", None, "2*theta_threshold_radians", None),
    constants={
        **{"gravity": "9.8", "masscart": 1, "masspole": "0.1", "length": "0.5", "force_mag": 10},
        **{"tau": "0.02", "x_threshold": "2.4", "theta_threshold_radians": "12*pi/180"},
    },
    define={
        "total_mass": "masscart + masspole",
        "polemass_length": "masspole*length",
        "thrust": "([-force_mag, force_mag][action] + polemass_length*theta_dot**2*sin(theta))/total_mass",
        "theta_acc": "(gravity*sin(theta) - cos(theta)*thrust)"
        "/(length*(4/3 - masspole*cos(theta)**2/total_mass))",
        "x_acc": "thrust - polemass_length*theta_acc*cos(theta)/total_mass",
    },
    next={
        "x": "x + tau*x_dot",
        "x_dot": "x_dot + tau*x_acc",
        "theta": "theta + tau*theta_dot",
        "theta_dot": "theta_dot + tau*theta_acc",
    },
    reward="1",
    terminal="abs(next.x) > x_threshold or abs(next.theta) > theta_threshold_radians",
    choices=[0, 1],
)

_JOINTS = ("theta1", "theta2", "omega1", "omega2")


def _acrobot_stage(k: int, lead: str | None) -> dict[str, Any]:
    """One Runge–Kutta stage of Sutton and Barto's equations: `rk{k}` is the slope, `lead` seconds along."""
    a1, a2, w1, w2 = (f"({x} + {lead}*rk{k - 1}[{j}])" if lead else x for j, x in enumerate(_JOINTS))
    inertia, shared, pull, bend, torque1, acc2 = (
        f"rk{k}_{name}" for name in ("inertia", "shared", "pull", "bend", "torque1", "acc2")
    )
    return {
        shared: f"outer_inertia + coupling*cos({a2})",
        inertia: f"inner_inertia + outer_inertia + 2*coupling*cos({a2})",
        pull: f"link_mass_2*link_com_pos_2*9.8*sin({a1} + {a2})",
        bend: f"coupling*sin({a2})",
        torque1: f"inner_weight*sin({a1}) + {pull} - {bend}*{w2}*({w2} + 2*{w1})",
        acc2: f"(torque + {shared}/{inertia}*{torque1} - {bend}*{w1}**2 - {pull})"
        f"/(outer_inertia - {shared}**2/{inertia})",
        f"rk{k}": [w1, w2, f"-({shared}*{acc2} + {torque1})/{inertia}", acc2],
    }


def _acrobot() -> ReadyModel:
    define: dict[str, Any] = {
        "torque": "[-1, 0, 1][action]",
        "coupling": "link_mass_2*link_length_1*link_com_pos_2",
        "inner_inertia": "link_mass_1*link_com_pos_1**2 + link_mass_2*link_length_1**2 + link_moi",
        "outer_inertia": "link_mass_2*link_com_pos_2**2 + link_moi",
        "inner_weight": "(link_mass_1*link_com_pos_1 + link_mass_2*link_length_1)*9.8",
        "at_goal": "-cos(next.theta1) - cos(next.theta1 + next.theta2) > 1",
    }
    for k, lead in enumerate((None, "dt/2", "dt/2", "dt"), 1):
        define |= _acrobot_stage(k, lead)
    limits = ["wrap({}, -pi, pi)"] * 2 + [f"clip({{}}, -max_vel_{j}, max_vel_{j})" for j in (1, 2)]
    return ReadyModel(
        horizon=500,
        start={name: ["-0.1", "0.1"] for name in _JOINTS},
        observation=["cos(theta1)", "sin(theta1)", "cos(theta2)", "sin(theta2)", "omega1", "omega2"],
        observation_space=_within("1", "1", "1", "1", "max_vel_1", "max_vel_2"),
        constants={
            **{"link_length_1": 1, "link_mass_1": 1, "link_mass_2": 1, "link_moi": 1, "dt": "0.2"},
            **{"link_com_pos_1": "0.5", "link_com_pos_2": "0.5", "max_vel_1": "4*pi", "max_vel_2": "9*pi"},
        },
        define=define,
        next={
            x: limits[j].format(f"{x} + dt/6*(rk1[{j}] + 2*rk2[{j}] + 2*rk3[{j}] + rk4[{j}])")
            for j, x in enumerate(_JOINTS)
        },
        reward="0 if at_goal else -1",
        terminal="at_goal",
        choices=[0, 1, 2],
    )


READY_MODELS = {
    "Pendulum-v1": _PENDULUM,
    "MountainCar-v0": _mountain_car(
        "[-1, 0, 1][action]*force - gravity",
        {"goal_position": "0.5", "force": "0.001", "gravity": "0.0025"},
        horizon=200,
        reward="-1",
        choices=[0, 1, 2],
    ),
    "MountainCarContinuous-v0": _mountain_car(
        "clip(action, -1, 1)*power - 0.0025",
        {"goal_position": "0.45", "power": "0.0015"},
        horizon=999,
        reward="(100 if at_goal else 0) - 0.1*action**2",
    ),
    "CartPole-v0": replace(_CART_POLE, horizon=200),
    "CartPole-v1": _CART_POLE,
    "Acrobot-v1": _acrobot(),
}


def ready_model(name: object) -> ReadyModel:
    if not isinstance(name, str):
        raise InputError(f'{KEY}: expected an id such as "Pendulum-v1", not {describe(name)}')
    if name not in READY_MODELS:
        raise InputError(
            f"{KEY}: there is no ready model of `{name}`; {suggestion(name, READY_MODELS)} Any other system "
            "needs its own [start], [next] and `reward`"
        )
    return READY_MODELS[name]


def with_ready_model(table: Mapping[str, Any]) -> Mapping[str, Any]:
    """The file's contents, with its `gymnasium` key replaced by whatever the file does not state itself."""
    if KEY not in table:
        return table
    top, name, model = Section(table, ""), table[KEY], ready_model(table[KEY])
    declared = {own: key for key in DECLARING for own in top.section(key)}
    for own, key in declared.items():
        if own in model.define or own == OBSERVATION:
            raise InputError(
                f"[{key}] {own}: the model of {name} defines `{own}` itself; rename yours. "
                f"Its action is called `{ACTION}`"
            )
    plannable = bool(model.choices) and "policy" not in table
    if not plannable and declared.get(ACTION) not in ("policy", "choices"):
        raise InputError(f"[policy] has no formula for `{ACTION}`, which {name} needs; add one")
    constants = {constant: value for constant, value in model.constants.items() if constant not in declared}
    parts: dict[str, Mapping[str, Any]] = {
        "start": model.start,
        "define": {**constants, **model.define, OBSERVATION: model.observation},
        "next": model.next,
        "choices": {ACTION: model.choices} if model.choices else {},
    }
    defaults = {"title": name, "horizon": model.horizon, "reward": model.reward, "terminal": model.terminal}
    if "requirement" in table:
        del defaults["reward"]
    for key in defaults.keys() & declared.keys() - table.keys():
        raise InputError(f"`{key}` is inside [{declared[key]}]; {MOVE_UP}")
    stated = {key: value for key, value in table.items() if key != KEY}
    merged = {key: {**part, **top.section(key).table} for key, part in parts.items()}
    completed = Completed(defaults | stated | merged)
    completed.model = model
    return completed
