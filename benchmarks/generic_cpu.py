"""Certificates check the same, bit for bit, with AVX-512, AVX2 and FMA turned off.

    python benchmarks/generic_cpu.py [CERTIFICATE ...]

By default it takes the certificates under tests/fixtures. It compiles every kernel again for a generic
processor, which is why it is no part of the tests. It exits with 1 on any difference, or if one is invalid.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_dispatch__

TESTS = Path(__file__).resolve().parents[1] / "tests"


def proved(certificates: list[str], **settings: str) -> list[str]:
    command = [sys.executable, str(TESTS / "drivers/proved_bits.py"), *certificates]
    done = subprocess.run(command, env=os.environ | settings, stdout=subprocess.PIPE, text=True, check=True)
    return done.stdout.splitlines()


def main() -> int:
    certificates = sys.argv[1:] or sorted(map(str, TESTS.glob("fixtures/*/*.vbc")))
    native = proved(certificates)
    with tempfile.TemporaryDirectory() as cache:
        generic = proved(
            certificates,
            NUMBA_CPU_NAME="generic",
            NUMBA_CPU_FEATURES="",
            NUMBA_CACHE_DIR=cache,
            NPY_DISABLE_CPU_FEATURES=" ".join(__cpu_dispatch__),
        )
    faults = [f"{a}\n{b}" for a, b in zip(native, generic, strict=True) if a != b or a.split()[-2] != "True"]
    print(*faults, f"{len(native) - len(faults)} of {len(native)} certificates check the same", sep="\n")
    return 1 if faults or not native else 0


if __name__ == "__main__":
    sys.exit(main())
