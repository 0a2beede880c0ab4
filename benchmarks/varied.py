"""Times every command, and the Python API, on problems of many kinds with default options.

    python benchmarks/varied.py [NAME ...]

The goal: at least ten reach a 1% gap within 30 s. `plan` picks among three values of each action.
"""

import argparse
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import tomli_w
from command import heading, measure, row
from varied_problems import prepare

import verified_bounds as vb

SECONDS = 30
PLANNING_SECONDS = 5


def with_choices(path: Path, result: vb.Result) -> Path | None:
    """A copy whose actions are chosen from the range that the worst and best runs use."""
    steps = [actions for run in (result.worst, result.best) if run for actions in run["actions"]]
    used = {name: [actions[name] for actions in steps] for name in steps[0]} if steps else {}
    if not 0 < len(used) <= 2:
        return None
    ends = {name: (min(values), max(values)) for name, values in used.items()}
    whole = all(value.is_integer() for values in used.values() for value in values)
    choices = {
        name: sorted({round(x, 0 if whole else 3) for x in (a, (a + b) / 2, b)})
        for name, (a, b) in ends.items()
    }
    copy = path.with_suffix(".choices")
    copy.write_text(tomli_w.dumps(tomllib.loads(path.read_text()) | {"choices": choices}))
    return copy


def time_one(path: Path) -> bool:
    certificate = path.with_suffix(".vbc")
    vb.certify(vb.load(path), time_limit=0.5)  # compiles what it needs
    began = time.perf_counter()
    result = vb.certify(vb.load(path), time_limit=SECONDS)
    from_python = time.perf_counter() - began
    vb.write_report(result, path.with_suffix(".html"))
    report = time.perf_counter() - began - from_python
    answer, seconds, _ = measure("certify", path, "--time-limit", SECONDS, "-o", certificate)
    checked = measure("check", certificate)
    choices, planned = with_choices(path, result), "—"
    if choices is not None:
        plan = measure(
            "plan", choices, "-o", path.with_suffix(".planned.toml"), "--time-limit", PLANNING_SECONDS
        )
        planned = f"{plan.seconds:.1f}" if plan.answer else "refused"
    gap = max(1.0 if answer[key] is None else answer[key] for key in ("gap", "upper_gap"))
    problem = result.problem
    times = [f"{x:.1f}" for x in (seconds, from_python)] + [
        f"{checked.seconds:.1f}" if checked.answer["valid"] else "INVALID"
    ]
    others = [f"{measure('inspect', path).seconds:.1f}", planned, f"{report:.1f}"]
    row(path.stem, len(problem.states + problem.parameters), problem.horizon, f"{gap:.2%}", *times, *others)
    return gap <= 0.01 and seconds <= SECONDS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    heading(
        "Problem", "States", "Horizon", "Gap", "certify", "from Python", "check", "inspect", "plan", "report"
    )
    with tempfile.TemporaryDirectory() as folder:
        paths = [path for path in prepare(Path(folder)) if path.stem in (arguments.names or [path.stem])]
        reached = sum(time_one(path) for path in paths)
    print(f"\n{reached} of {len(paths)} reach a 1% gap on both sides within {SECONDS} s")
    return 0 if reached >= min(10, len(paths)) else 1


if __name__ == "__main__":
    sys.exit(main())
