"""Seeds the faults of faults.toml in a scratch copy, one at a time, and says which test notices each.

Exits with 1 if a fault survives. Keep the scratch folder: its compiled kernels serve the next run.
"""

import argparse
import ast
import os
import random
import re
import subprocess
import sys
import tomllib
import zlib
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
COPIED = ("verified_bounds", "tests", "examples", "benchmarks", "docs")
# By layer, the tests that run after a module's own. They are found anywhere under tests/.
THEOREMS = {
    "arithmetic": ["test_enclose.py", "test_primitives.py", "test_theorem.py"],
    "model": ["screening/test_*.py"],
    "step": ["test_branches.py", "test_theorem.py"],
    "knowledge": ["knowledge/**/test_*.py", "screening/test_*.py", "test_theorem.py", "test_tampering.py"],
    "claims": ["test_chain.py", "knowledge/test_*.py", "test_theorem.py"],
    "proof": ["test_backup.py", "test_theorem.py", "test_tampering.py"],
    "auditor": ["auditor/**/test_*.py"],
}
# Modules whose tests go by another name.
MIRRORS = {
    "arithmetic/networks/passes.py": "test_readouts.py",
    "auditor/endless/anchors.py": "auditor/test_endless.py",
    "auditor/endless/tail.py": "auditor/test_endless.py",
    "auditor/endless/tubes.py": "auditor/test_endless.py",
    "auditor/flows/blocks.py": "auditor/test_flows.py",
    "auditor/flows/least.py": "auditor/test_flows.py",
    "auditor/flows/linear.py": "auditor/test_flows.py",
    "auditor/flows/taylor.py": "auditor/test_flows.py",
    "auditor/step/monitor/outermost.py": "auditor/test_requirements.py",
    "claims/lowering/finite_laws.py": "proof/laws/test_*.py",
    "claims/lowering/temporal/cells.py": "lowering/test_requirements.py",
    "claims/lowering/temporal/monitor.py": "lowering/test_requirements.py",
    "claims/lowering/utilities.py": "proof/laws/test_*.py",
    "knowledge/laws/bands.py": "laws/test_learned.py",
    "knowledge/laws/chances.py": "laws/test_learned.py",
    "proof/endless/anchored_tubes.py": "endless/test_tails.py",
    "proof/endless/anchors.py": "endless/test_tails.py",
    "proof/endless/closed_cells.py": "endless/test_tails.py",
    "proof/legs/frames.py": "test_cut_tubes.py",
    "proof/legs/images.py": "test_cut_tubes.py",
    "proof/quadratic/facts.py": "quadratic/test_[fl]*.py",
    "proof/quadratic/hints.py": "quadratic/test_watched.py",
    "proof/states/links.py": "test_counted.py",
    "proof/states/splitting.py": "test_counted.py",
    "proof/states/transitions.py": "test_counted.py",
    "proof/regions/balls.py": "test_paper_methods.py",
    "proof/regions/infima.py": "test_sweep.py",
    "proof/tubes/monotone.py": "step/test_monotone.py",
    "step/flows/extremes.py": "lowering/test_requirements.py",
    "step/flows/integration.py": "step/test_flows.py",
    "step/flows/linear.py": "step/test_flows.py",
    "step/flows/series.py": "step/test_flows.py",
}
# The auditor also runs without the rest of the package.
_OWN_SWITCH = 'import os\nseeded = int(os.environ.get("SEEDED_FAULT", "0")).__int__\n'
_FAILED = re.compile(r"^(?:FAILED|ERROR) (tests/\S+?\.py::\w+)", re.MULTILINE)


class Fault(NamedTuple):
    file: str
    name: str
    pattern: str
    replacement: str

    @property
    def number(self):
        """It does not depend on the other faults, so a new one recompiles little."""
        return zlib.crc32((self.file + self.name).encode())

    def seeded_in(self, source):
        marked = self.pattern if "«" in self.pattern else f"«{self.pattern}»"
        before, right, after = re.split("[«»]", marked)
        if (count := source.count(before + right + after)) != 1:
            sys.exit(f"{self.file}: the pattern of {self.name!r} occurs {count} times. Update faults.toml")
        switched = f"(({self.replacement}) if seeded() == {self.number} else ({right}))"
        return source.replace(before + right + after, before + switched + after)

    def tests(self):
        """Those that mirror the module, then the theorems."""
        file = Path(self.file)
        own = MIRRORS.get(self.file, f"{file.parent.as_posix()}/test_{file.name}")
        own = "proof/laws/test_*.py" if file.is_relative_to("proof/laws") else own
        patterns = [own, *THEOREMS[file.parts[0]]]
        paths = [path for pattern in patterns for path in sorted(ROOT.glob(f"tests/**/{pattern}"))]
        return [path.relative_to(ROOT).as_posix() for path in dict.fromkeys(paths)]


def read_faults():
    listed = tomllib.loads((HERE / "faults.toml").read_text("utf-8"))
    return [Fault(file, name, *change) for file, own in listed.items() for name, change in own.items()]


def with_faults(file, faults):
    source = (ROOT / "verified_bounds" / file).read_text("utf-8")
    for fault in faults:
        source = fault.seeded_in(source) if fault.file == file else source
    lines = source.splitlines(keepends=True)
    switch = _OWN_SWITCH if file.startswith("auditor/") else "from verified_bounds.switch import seeded\n"
    heading = [
        n for n in ast.parse(source).body[:2] if n.lineno == 1 or getattr(n, "module", "") == "__future__"
    ]
    lines.insert(heading[-1].end_lineno, switch)
    return "".join(lines).encode()


def copy_project(scratch, faults):
    """Files that are up to date are left alone, because Numba's cache goes by their times."""
    paths = [ROOT / "pyproject.toml", *(path for name in COPIED for path in (ROOT / name).rglob("*"))]
    files = {
        scratch / path.relative_to(ROOT): path.read_bytes()
        for path in paths
        if path.is_file() and "__pycache__" not in path.parts
    }
    files[scratch / "verified_bounds/switch.py"] = (HERE / "switch.py").read_bytes()
    files |= {scratch / "verified_bounds" / file: with_faults(file, faults) for file, *_ in faults}
    for path, content in files.items():
        if not path.exists() or path.read_bytes() != content:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def first_failure(scratch, tests, number):
    """The first test that fails with this fault on, or None."""
    command = [sys.executable, "-m", "pytest", "-xq", "--tb=no", "--hypothesis-profile=unshrunk", *tests]
    environment = os.environ | {"SEEDED_FAULT": str(number), "PYTHONPATH": str(scratch)}
    done = subprocess.run(command, cwd=scratch, env=environment, capture_output=True, text=True)
    if done.returncode == 0:
        return None
    if not (failed := _FAILED.search(done.stdout)):
        sys.exit(f"pytest ended with {done.returncode}, and named no test:\n{done.stdout}{done.stderr}")
    return failed[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path, help="a folder outside the checkout")
    parser.add_argument("words", nargs="*", help="only the faults whose file or name holds one of these")
    parser.add_argument(
        "--sample", metavar="SEED", help="only one fault from each layer, picked by this text"
    )
    options = parser.parse_args()
    scratch, faults = options.scratch.resolve(), read_faults()
    if scratch.is_relative_to(ROOT):
        parser.error("the scratch folder must be outside the checkout")
    chosen = [f for f in faults if any(word in f"{f.file} {f.name}" for word in options.words or [""])]
    if not chosen:
        parser.error("no fault has any of these words")
    if options.sample is not None:
        random.Random(options.sample).shuffle(chosen)
        chosen = list({Path(fault.file).parts[0]: fault for fault in chosen}.values())
    copy_project(scratch, faults)
    killers = []
    for fault in chosen:
        killers.append(first_failure(scratch, fault.tests(), fault.number))
        print(f"{fault.file}: {fault.name}: {killers[-1] or 'SURVIVED'}", flush=True)
    noticing = sorted(set(killers) - {None})
    if noticing and (broken := first_failure(scratch, noticing, 0)):
        sys.exit(f"{broken} fails without any fault, so what it noticed does not count")
    print(f"{len(chosen) - killers.count(None)} of {len(chosen)} faults were noticed")
    return int(None in killers)


if __name__ == "__main__":
    sys.exit(main())
