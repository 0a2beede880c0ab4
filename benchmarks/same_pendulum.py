"""One pendulum stated three ways must give the same bound, within 1.5 times of each other's time."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import verified_bounds as vb

GAP = 0.001
REPEATS = 7
MOST_SLOWDOWN = 1.5
START = {"theta": (0.05, 0.25), "omega": (-0.5, 0.5)}

FILE = """
horizon = 200
reward = "-(wrap(theta, -pi, pi)**2 + 0.1*omega**2 + 0.001*torque**2)"

[start]
theta = [0.05, 0.25]
omega = [-0.5, 0.5]

[policy]
torque = "clip(-10*sin(theta) - 2*omega, -2, 2)"

[next]
omega = "clip(omega + 0.05*(15*sin(theta) + 3*torque), -8, 8)"
theta = "wrap(theta + 0.05*next.omega, -pi, pi)"
"""


def wrapped(angle):
    return (angle + np.pi) % (2 * np.pi) - np.pi


def swing(theta, omega, torque):
    omega += 0.05 * (15 * np.sin(theta) + 3 * torque)
    if omega > 8:
        omega = 8
    elif omega < -8:
        omega = -8
    return wrapped(theta + 0.05 * omega), omega


def from_file():
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "pendulum.toml")).write_text(FILE)
        return vb.load(path)


def from_functions():
    return vb.Problem(
        horizon=200,
        start=START,
        policy={"torque": lambda theta, omega: max(-2, min(2, -10 * np.sin(theta) - 2 * omega))},
        next=swing,
        reward=lambda theta, omega, torque: -(wrapped(theta) ** 2 + 0.1 * omega**2 + 0.001 * torque**2),
    )


def from_ready_model():
    return vb.Problem(gymnasium="Pendulum-v1", start=START, policy="-10*sin(theta) - 2*omega")


def main():
    ways = {"problem file": from_file, "traced functions": from_functions, "ready model": from_ready_model}
    results = {name: vb.certify(build(), gap=GAP) for name, build in ways.items()}  # also loads the kernels
    times = {name: [] for name in ways}
    for _ in range(REPEATS):
        for name, build in ways.items():
            began = time.process_time()
            vb.certify(build(), gap=GAP)
            times[name].append(time.process_time() - began)
    seconds = {name: statistics.median(spent) for name, spent in times.items()}
    print(f"{'':18}{'lower':>12}{'upper':>12}{'stopped':>9}{'CPU s, with building':>22}")
    for name, result in results.items():
        print(f"{name:18}{result.lower:12.6f}{result.upper:12.6f}{result.stopped:>9}{seconds[name]:22.3f}")
    ends = np.array([(result.lower, result.upper) for result in results.values()])
    spread, slowdown = (
        np.ptp(ends, axis=0).max() / abs(ends).max(),
        max(seconds.values()) / min(seconds.values()),
    )
    print(f"the bounds differ by {spread:.1e} of their size; the times by a factor of {slowdown:.2f}")
    sys.exit(bool(spread > GAP or slowdown > MOST_SLOWDOWN))


if __name__ == "__main__":
    main()
