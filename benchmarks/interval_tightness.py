"""How far outside the tightest double each end lies, on the IEEE 1788 test vectors."""

import statistics
import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
sys.path.insert(0, str(ROOT / "tests"))

from oracles.interval_truth import standard_cases, ulps  # noqa: E402


def main():
    if not SHARED.is_dir():
        sys.exit(f"skipped: needs {SHARED}")
    excess = defaultdict(list)
    for name, _, tightest, ours in standard_cases(SHARED):
        excess[name].append((ulps(ours[0], tightest[0]), ulps(tightest[1], ours[1])))
    print(f"{'operation':10}{'cases':>7}{'missed':>8}{'mean ulps':>11}{'most ulps':>11}")
    for name, cases in sorted(excess.items()):
        worst, missed = [max(ends) for ends in cases], sum(min(ends) < 0 for ends in cases)
        print(f"{name:10}{len(cases):7}{missed:8}{statistics.mean(worst):11.2f}{max(worst):11}")
    sys.exit(any(min(ends) < 0 for cases in excess.values() for ends in cases))


if __name__ == "__main__":
    main()
