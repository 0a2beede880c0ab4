"""Every goal of the reference problems in ../shared/problems/known.toml, through the command.

    python benchmarks/goals.py [NAME ...] [--peer-python PYTHON]

Without names it also runs the trap problems, the comparison with a uniform grid and the start-up times, and
with an interpreter that has immrax, the interval and network speeds. It exits with 1 if a goal is missed.
"""

import argparse
import math
import shlex
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from command import SHARED, heading, measure, require_shared, row

HERE = Path(__file__).resolve().parent
DRIFT_TABLE = {1: (-75, 0.9138), 2: (-93, 0.9884), 10: (-165, 1)}


def _bound(answer: dict, key: str) -> float:
    return answer[key] if answer[key] is not None else math.inf if key.endswith("upper") else -math.inf


def misses(goal: dict, answer: dict) -> list[str]:
    missed = [
        key
        for key in ("lower", "share", "probability", "expected_lower", "cvar_lower", "confidence")
        if key in goal and not (answer[key] is not None and answer[key] >= goal[key])
    ]
    if "expected_upper" in goal and not _bound(answer, "expected_upper") <= goal["expected_upper"]:
        missed.append("expected_upper")
    least, most = goal.get("mean", (-math.inf, math.inf))
    limits = {"expected_lower": most, "lower": goal.get("quantile"), "cvar_lower": goal.get("cvar")}
    is_past = any(limit is not None and _bound(answer, key) > limit for key, limit in limits.items())
    missed += ["SOUNDNESS"] * (is_past or _bound(answer, "expected_upper") < least)
    if "found" in goal and answer["worst"]["return"] > goal["found"]:
        missed.append("found")
    # The known returns come from plain floats.
    if "worst" in goal and (answer["lower"] or -1e300) > goal["worst"] + 1e-6 * max(1, abs(goal["worst"])):
        missed.append("SOUNDNESS")
    return missed + ["seconds"] * (answer["seconds"] > goal["seconds"])


def known_goals(
    names: list[str], certificate: Path, folder: Path = SHARED / "problems", room: float = 1
) -> bool:
    """`room` is in GB."""
    known, met = tomllib.loads((folder / "known.toml").read_text()), True
    heading(
        "Problem", "Options", "Result (goal)", "Seconds (goal)", "Check, s", "GB", "Certificate, MB", "Missed"
    )
    for name in names or known:
        goal = {"options": "--side lower", "problem": name} | known[name]
        problem = folder / f"{goal['problem']}.toml"
        options = shlex.split(goal["options"])
        measure("certify", problem, *options, "--time-limit", 1, "-o", certificate)  # compiles what it needs
        answer, seconds, gigabytes = measure("certify", problem, *options, "-o", certificate)
        checked = measure("check", certificate)
        size = certificate.stat().st_size / 1e6
        missed = misses(goal, answer) + ["check"] * (
            not checked.answer["valid"] or checked.seconds > seconds + 0.1
        )
        missed += ["memory"] * (gigabytes > (4 if "networks" in problem.read_text() else room)) + ["size"] * (
            size > 50
        )
        values = answer | {"found": answer["worst"] and answer["worst"]["return"]}
        results = [
            f"{key} {values[key]:.7g} ({goal[key]})"
            for key in values
            if key in goal.keys() - {"worst", "best", "seconds", "cvar"}
        ]
        times = f"{answer['seconds']:.2f} ({goal['seconds']})", f"{checked.seconds:.1f}"
        row(
            name,
            f"`{goal['options']}`",
            ", ".join(results),
            *times,
            f"{gigabytes:.2f}",
            f"{size:.2f}",
            ", ".join(missed),
        )
        met &= not missed
    return met


def excursions(certificate: Path) -> bool:
    options = ("--side", "lower", "--gap", 0.001, "--excursions", 10, "-o", certificate)
    curve = measure("certify", SHARED / "problems" / "drift.toml", *options).answer["curve"]
    heading("drift: excursions", "Lower bound (goal)", "Probability (goal)")
    for count, (lower, probability) in DRIFT_TABLE.items():
        row(count, f"{curve[count]['lower']} ({lower})", f"{curve[count]['probability']} ({probability})")
    return all(
        1.001 * lower <= curve[count]["lower"] <= lower and curve[count]["probability"] >= probability
        for count, (lower, probability) in DRIFT_TABLE.items()
    )


def beside_grid(certificate: Path) -> bool:
    common = (
        "certify",
        SHARED / "problems" / "pendulum_gusts.toml",
        "--side",
        "lower",
        "--gap",
        0,
        "-o",
        certificate,
    )
    grid = measure(*common, "--method", "grid", "--cells", 100_000, "--time-limit", 600).answer
    ours = measure(*common, "--time-limit", grid["seconds"]).answer
    heading("pendulum_gusts", "Seconds", "Gap")
    row("`--method grid --cells 100000`", f"{grid['seconds']:.1f}", f"{grid['gap']:.3%}")
    row(
        "default",
        f"{ours['seconds']:.1f}",
        f"{ours['gap']:.4%}: {grid['gap'] / ours['gap']:.0f} times smaller (goal 100)",
    )
    return grid["gap"] >= 100 * ours["gap"]


def passes(*words: object) -> bool:
    print(flush=True)
    return subprocess.run([sys.executable, *map(str, words)], cwd=HERE.parent, check=False).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--peer-python", help="an interpreter with immrax installed")
    arguments = parser.parse_args()
    require_shared()
    with tempfile.TemporaryDirectory() as folder:
        certificate = Path(folder) / "goal.vbc"
        met = [known_goals(arguments.names, certificate)]
        if not arguments.names:
            met += [excursions(certificate), beside_grid(certificate)]
            met += [
                passes("-m", "pytest", "-q", "tests/end_to_end/test_traps.py"),
                passes(HERE / "start_up.py"),
            ]
    for script in ("interval_speed.py", "network_speed.py") if arguments.peer_python else ():
        met.append(passes(HERE / script, "--peer-python", arguments.peer_python))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
