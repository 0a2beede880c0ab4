"""Times whole commands: `--help`, a small problem, and each example with default options.

python benchmarks/start_up.py
"""

import json
import subprocess
import sys
import tempfile
import time

from verified_bounds.examples import example_titles

HELP_SECONDS, SMALL_SECONDS, EXAMPLE_SECONDS, EXAMPLE_GAP = 0.3, 1.5, 30, 0.02


def timed(folder: str, *words: str) -> tuple[float, str]:
    began = time.perf_counter()
    command = [sys.executable, "-m", "verified_bounds", *words]
    output = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout
    return time.perf_counter() - began, output


def main(folder: str) -> bool:
    rows = []
    for words, goal in ((["--help"], HELP_SECONDS), (["certify", "tank"], SMALL_SECONDS)):
        seconds = min(timed(folder, *words)[0] for _ in range(5))
        rows.append((" ".join(words), seconds, f"under {goal} s", seconds < goal))
    for name in example_titles():
        timed(folder, "certify", name, "--time-limit", "1")  # compiles what this example needs
        seconds, output = timed(folder, "certify", name, "--json")
        gaps = [json.loads(output)[key] for key in ("gap", "upper_gap")]
        met = seconds < EXAMPLE_SECONDS and None not in gaps and max(gaps) <= EXAMPLE_GAP
        rows.append((f"certify {name}", seconds, f"a {EXAMPLE_GAP:.0%} gap under {EXAMPLE_SECONDS} s", met))
    for command, seconds, goal, met in rows:
        print(f"{command:20} {seconds:6.2f} s  {goal}: {'met' if met else 'MISSED'}")
    return all(met for *_, met in rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(scratch))
