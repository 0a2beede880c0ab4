"""Plants in continuous time, and endless horizons, through the command and with no options.

    python benchmarks/flows.py [goals] [forever] [others] [--audit]

`goals` are those of ../shared/problems/flow/known.toml. `forever` is CartPole-v1 under a switching line, and the
`others` are plants from other fields. It exits with 1 on a missed goal.
"""

import argparse
import sys
import tempfile
import tomllib
from pathlib import Path

from command import SHARED, heading, measure, require_shared, row

FLOW = SHARED / "problems" / "flow"
LIMITS = "always(abs(x) <= x_threshold and abs(theta) <= theta_threshold_radians)"


def settled(path: Path, goal: dict, folder: Path, audit: bool) -> bool:
    certificate = folder / f"{path.stem}.vbc"
    measure("certify", path, "--time-limit", 1, "-o", certificate)  # compiles what it needs
    certificate.unlink(missing_ok=True)
    answer, whole, _ = measure("certify", path, "-o", certificate)
    checked = measure("check", certificate)
    audited = measure("check", certificate, "--exact") if audit and answer["lower"] is not None else None
    missed = [key for key in ("verdict",) if answer[key] != goal.get(key, answer[key])]
    missed += ["seconds"] * (answer["seconds"] > goal.get("seconds", answer["seconds"]))
    missed += ["SOUNDNESS"] * (
        answer["lower"] is not None and answer["lower"] > goal.get("worst", 1e300) + 1e-5
    )
    missed += ["check"] * (checked.answer["verdict"] != answer["verdict"] != "undecided")
    missed += ["audit"] * (audited is not None and not audited.answer["valid"])
    margins = (answer["lower"], answer["worst"] and answer["worst"]["return"])
    row(
        path.stem,
        answer["verdict"],
        *("none" if margin is None else f"{margin:.4g}" for margin in margins),
        f"{answer['seconds']:.2g}" + (f" ({goal['seconds']})" if "seconds" in goal else ""),
        goal.get("published", ""),
        f"{whole:.1f}",
        "" if audited is None else f"{audited.seconds:.1f}",
        ", ".join(missed),
    )
    return not missed


def goals(folder: Path) -> dict[Path, dict]:
    return {
        FLOW / f"{name}.toml": goal for name, goal in tomllib.loads((FLOW / "known.toml").read_text()).items()
    }


def forever(folder: Path) -> dict[Path, dict]:
    rule = (SHARED / "problems" / "tight" / "cartpole_switch.toml").read_text()
    (path := folder / "cartpole_forever.toml").write_text(
        f'horizon = "forever"\nrequirement = "{LIMITS}"\n{rule}'
    )
    return {path: {"verdict": "proved", "seconds": 5}}


def others(folder: Path) -> dict[Path, dict]:
    return {path: {} for path in sorted(Path(__file__).with_name("flow_problems").glob("*.toml"))}


def main() -> int:
    parts = {part.__name__: part for part in (goals, forever, others)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--audit", action="store_true", help="also time `check --exact`")
    arguments = parser.parse_args()
    require_shared()
    heading(
        "Problem",
        "Verdict",
        "Proved margin",
        "Worst run",
        "Seconds (goal)",
        "Published",
        "Command",
        "Audit",
        "Missed",
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        chosen = [item for part in arguments.parts or parts for item in parts[part](folder).items()]
        met = [settled(path, goal, folder, arguments.audit) for path, goal in chosen]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
