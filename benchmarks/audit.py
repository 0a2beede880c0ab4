"""The independent auditor's time on every benchmark problem, beside that of `certify` and `check`.

    python benchmarks/audit.py [NAME ...] [--keep FOLDER]

The reference problems get the options of their goals, and the varied ones 30 s. The goal: `check --exact` accepts
each certificate within 10 s, or five times as long as the other two commands together. It exits with 1 on a miss.
"""

import argparse
import json
import math
import shlex
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

import numpy as np
from command import SHARED, heading, measure, require_shared, row
from varied_problems import prepare

LEAST_SECONDS, TIMES = 10, 5


def proofs_in(certificate: Path) -> tuple[str, int]:
    """The kinds of proof, and the number of leaves in their trees."""
    with zipfile.ZipFile(certificate) as archive:
        stored = json.loads(archive.read("certificate.json"))
        trees = [np.frombuffer(archive.read(n), "<i2") for n in archive.namelist() if n.endswith(".axes")]
    kinds = {proof["kind"] for claim in stored["claims"] for proof in claim["proofs"]}
    kinds |= {claim["proof"]["kind"] for claim in stored.get("laws", {}).get("claims", [])}
    return ", ".join(sorted(kinds)), sum(int((axes < 0).sum()) for axes in trees)


def audited(problem: Path, options: list[str], certificate: Path) -> bool:
    proved = measure("certify", problem, *options, "-o", certificate)
    checked = measure("check", certificate)
    goal = max(LEAST_SECONDS, TIMES * (proved.seconds + checked.seconds))
    try:
        answer, seconds, gigabytes = measure("check", certificate, "--exact", patience=3 * goal)
        verdict = "valid" if answer.get("valid") else f"REJECTED: {answer.get('reason')}"
    except TimeoutError:
        verdict, seconds, gigabytes = "unfinished", 3 * goal, math.nan
    kinds, leaves = proofs_in(certificate)
    times = f"{proved.seconds:.1f}", f"{checked.seconds:.1f}", f"{seconds:.1f} ({goal:.0f})"
    row(certificate.stem, kinds, f"{leaves:,}", *times, f"{gigabytes:.2f}", verdict)
    return verdict == "valid" and seconds <= goal


def problems_in(folder: Path) -> dict[str, tuple[Path, list[str]]]:
    reference = {
        name: (home / f"{goal.get('problem', name)}.toml", shlex.split(goal.get("options", "--side lower")))
        for home in (SHARED / "problems" / part for part in ("", "tight", "chance"))
        for name, goal in tomllib.loads((home / "known.toml").read_text()).items()
        if name != "parking"  # it has no policy
    }
    return reference | {path.stem: (path, ["--time-limit", "30"]) for path in prepare(folder)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the certificates here")
    arguments = parser.parse_args()
    require_shared()
    heading(
        "Problem", "Proofs", "Leaves", "`certify`, s", "`check`, s", "`--exact`, s (goal)", "GB", "Verdict"
    )
    with tempfile.TemporaryDirectory() as scratch:
        met = [
            audited(problem, options, (arguments.keep or Path(scratch)) / f"{name}.vbc")
            for name, (problem, options) in problems_in(Path(scratch)).items()
            if name in arguments.names or not arguments.names
        ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
