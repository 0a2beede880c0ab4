"""Fuzzes one reader with atheris, under a memory cap and a time limit for each input.

Inputs that crash, hang or run out of memory are kept in FOLDER/findings, and the exit status is then 1.
"""

# ruff: noqa: E402, I001
import argparse
import gc
import hashlib
import os
import resource
import signal
import sys
import time
import traceback
import types
from pathlib import Path
from random import Random

os.environ.update(VERIFIED_BOUNDS_THREADS="1", POLARS_MAX_THREADS="1", OPENBLAS_NUM_THREADS="1")
sys.path[0] = str(Path(__file__).resolve().parents[1])

import atheris
from numba.core.dispatcher import Dispatcher

from fuzz.certificates import Audits, Certificates
from fuzz.texts import Formulas, Problems

TARGETS = {"formulas": Formulas, "problems": Problems, "certificates": Certificates, "audits": Audits}
MEMORY_BYTES = 2 * 2**30
INPUT_SECONDS = 10
_READERS = tuple(
    f"verified_bounds.{layer}" for layer in ("model", "readers", "knowledge", "claims", "proof", "auditor")
)


class Hang(BaseException):
    """No reader catches it."""


def _hang(*_):
    raise Hang


def instrument():
    """The readers' functions, except those that Numba compiles from their bytecode."""
    everything = gc.get_objects()
    compiled = {found.py_func for found in everything if issubclass(type(found), Dispatcher)}
    for found in everything:
        if type(found) is types.FunctionType and found not in compiled:  # noqa: SIM102
            if str(found.__module__).startswith(_READERS) and found.__code__.co_filename.endswith(".py"):
                atheris.instrument_func(found)


class Campaign:
    def __init__(self, target, findings, seconds):
        self.target, self.findings, self.end = target, findings, time.process_time() + seconds
        self.inputs, self.accepted, self.places = 0, 0, set()

    def mutate(self, data, most, seed):
        rng = Random(seed)
        return atheris.Mutate(data, most) if rng.random() < 0.3 else self.target.mutate(rng, data)[:most]

    def run(self, data):
        self.inputs += 1
        signal.setitimer(signal.ITIMER_PROF, INPUT_SECONDS)
        try:
            self.accepted += bool(self.target.read(data))
        except (Exception, Hang) as error:
            self.keep(data, error)
        signal.setitimer(signal.ITIMER_PROF, 0)
        if time.process_time() > self.end:
            print(
                f"{self.inputs:,} inputs, {self.accepted:,} accepted, {len(self.places)} findings", flush=True
            )
            os._exit(int(bool(self.places)))  # libFuzzer never returns

    def keep(self, data, error):
        """One input for each place that fails."""
        frame = traceback.extract_tb(error.__traceback__)[-1]
        if (place := (type(error), frame.filename, frame.lineno)) not in self.places:
            self.places.add(place)
            path = self.findings / hashlib.sha256(data).hexdigest()[:12]
            path.write_bytes(data)
            print(f"FINDING {path}", *traceback.format_exception(error, limit=-6), sep="\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("folder", type=Path, help="keeps the corpus from one run to the next")
    parser.add_argument("--seconds", type=float, default=180, help="of CPU time")
    options = parser.parse_args()
    work, corpus, findings = (
        options.folder / name / options.target for name in ("work", "corpus", "findings")
    )
    for folder in (work, corpus, findings):
        folder.mkdir(parents=True, exist_ok=True)
    target = TARGETS[options.target](work)
    for i, seed in enumerate(target.seeds):
        target.read(seed)  # compiles and imports what it needs, before the limits apply
        (corpus / f"seed-{i}").write_bytes(seed)
    instrument()
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGPROF, _hang)
    campaign = Campaign(target, findings, options.seconds)
    # libFuzzer's own timeout ends a hang in compiled code, where Python handles no signal.
    flags = ["-max_len=65536", f"-timeout={12 * INPUT_SECONDS}", f"-artifact_prefix={findings}/"]
    atheris.Setup([sys.argv[0], str(corpus), *flags], campaign.run, custom_mutator=campaign.mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
