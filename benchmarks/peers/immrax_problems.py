"""One step of each problem in whole_jobs.py, over the forms of immrax_zonotope.py.

Each gives the next state, the reward's form, and the most by which the reward may differ from that form.
"""

import immrax
import jax.numpy as jnp
from immrax_zonotope import combination, hull

DT = 0.05
# Clohessy-Wiltshire dynamics: the next x, y, vx and vy from x, y, vx, vy, fx and fy.
ORBIT = [
    [1.00000158209, 0, 0.999999824212, 0.00102699990973, 0.0416666630044, 2.85277762733e-05],
    [-1.08320662588e-09, 1, -0.00102699990973, 0.999999296847, -2.85277762733e-05, 0.0416666520177],
    [3.16418644377e-06, 0, 0.999999472636, 0.00205399963893, 0.0833333186843, 8.55833258111e-05],
    [-3.24961976338e-09, 0, -0.00205399963893, 0.999997890542, -8.55833258111e-05, 0.0833332747373],
]


def clip(low, high):
    return lambda x: jnp.minimum(jnp.maximum(x, low), high)


def pendulum_reward(step, theta, omega, torque):
    forms, errors = zip(*map(step.square, (theta, omega, torque)), strict=True)
    return -(forms[0] + 0.1 * forms[1] + 0.001 * forms[2]), errors[0] + 0.1 * errors[1] + 0.001 * errors[2]


def pendulum_gusts(step, actor, theta, omega):
    [torque] = step.relaxed(clip(-2.0, 2.0), -10 * theta - 0.8 * omega)
    [sine] = step.smooth(jnp.sin, theta)
    speed = omega + DT * (15 * sine + 3 * torque)
    reached = theta + DT * speed + step.noise(0.001), speed + step.noise(0.02)
    return reached, *pendulum_reward(step, theta, omega, torque)


def quadrotor(step, actor, x, z, tilt, vx, vz, spin):
    def push(inputs):
        tilt, thrust = jnp.split(inputs, 2)
        return jnp.concatenate([-thrust * jnp.sin(tilt), thrust * jnp.cos(tilt)])

    thrust = 9.81 * step.one - 2.93 * (z - step.one) - 2.98 * vz
    [thrust] = step.relaxed(clip(0.0, 20.0), thrust)
    moment = 5.67 * x - 34.52 * tilt + 7.18 * vx - 8.71 * spin
    sideways, upward = step.smooth(push, tilt, thrust, noise=0.3)
    rates = vx, vz, spin, sideways, upward - 9.81 * step.one, moment
    reached = [form + DT * rate for form, rate in zip((x, z, tilt, vx, vz, spin), rates, strict=True)]
    return reached, z - 0.5 * x, 0.0


def pendulum_sac(step, actor, theta, omega):
    cosine, sine = step.smooth(lambda angle: jnp.concatenate([jnp.cos(angle), jnp.sin(angle)]), theta)
    torque = 2 * step.relaxed(actor, cosine, sine, omega)[0]
    speed = step.within(omega + DT * (15 * sine + 3 * torque), 8)
    reached = step.within(theta + DT * speed, jnp.pi), speed
    return reached, *pendulum_reward(step, theta, omega, torque)


def docking(step, actor, *state):
    def margin(state):
        return 0.2 + 2 * 0.001027 * jnp.sqrt((state[:2] ** 2).sum()) - jnp.sqrt((state[2:] ** 2).sum())

    inputs = *state, *step.relaxed(actor, *state)
    reached = [combination(row, inputs) for row in ORBIT]
    margins = immrax.natif(margin)(hull(jnp.stack(state)))
    least, most = jnp.where(margins.lower >= 0, 1.0, 0.0), jnp.where(margins.upper < 0, 0.0, 1.0)
    return reached, (least + most) / 2 * step.one, (most - least) / 2
