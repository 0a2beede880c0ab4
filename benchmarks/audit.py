"""The size of each reference problem's certificate, and the time that the independent auditor takes over it.

    python benchmarks/audit.py [NAME ...] [--time-limit 60] [--patience 600]

The goals: no certificate is rejected, and four named problems at the default gap each take under 2 minutes.
It exits with 1 if one is missed. An audit that outlasts `--patience` seconds is listed as unfinished.
"""

import argparse
import json
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
from command import SHARED, heading, measure, require_shared, row

QUICK, QUICK_SECONDS = ("pendulum_gusts", "puddle", "rover", "pendulum_sac"), 120


def proofs_in(certificate: Path) -> tuple[str, int]:
    """The kinds of proof, and the number of leaves in their trees."""
    with zipfile.ZipFile(certificate) as archive:
        claims = json.loads(archive.read("certificate.json"))["claims"]
        trees = [np.frombuffer(archive.read(n), "<i2") for n in archive.namelist() if n.endswith(".axes")]
    kinds = {proof["kind"] for claim in claims for proof in claim["proofs"]}
    return ", ".join(sorted(kinds)), sum(int((axes < 0).sum()) for axes in trees)


def audited(name: str, certificate: Path, time_limit: float, patience: float) -> bool:
    measure("certify", SHARED / "problems" / f"{name}.toml", "--time-limit", time_limit, "-o", certificate)
    checked = measure("check", certificate)
    try:
        answer, seconds, _ = measure("check", certificate, "--exact", patience=patience)
        verdict = "valid" if answer.get("valid") else f"REJECTED: {answer.get('reason')}"
    except TimeoutError:
        verdict, seconds = "unfinished", patience
    kinds, leaves = proofs_in(certificate)
    size = f"{certificate.stat().st_size / 1e3:,.0f}"
    row(name, kinds, f"{leaves:,}", size, f"{checked.seconds:.1f}", f"{seconds:.1f}", verdict)
    if name in QUICK:
        return verdict == "valid" and seconds < QUICK_SECONDS
    return verdict in ("valid", "unfinished")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--time-limit", type=float, default=60, help="for each search, in seconds")
    parser.add_argument("--patience", type=float, default=600, help="for each audit, in seconds")
    arguments = parser.parse_args()
    require_shared()
    every = sorted(path.stem for path in (SHARED / "problems").glob("*.toml") if path.stem != "known")
    heading("Problem", "Proofs", "Leaves", "Certificate, kB", "`check`, s", "`check --exact`, s", "Verdict")
    with tempfile.TemporaryDirectory() as folder:
        met = [
            audited(name, Path(folder) / "proof.vbc", arguments.time_limit, arguments.patience)
            for name in arguments.names or every
        ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
