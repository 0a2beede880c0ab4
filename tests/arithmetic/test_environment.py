import platform
import subprocess
import sys

import pytest

from verified_bounds.arithmetic.environment import require_safe_arithmetic

# glibc's fenv_t ends with the SSE control register.
PROBE = """
import ctypes, sys
from verified_bounds.arithmetic.threads import in_parallel
from verified_bounds.errors import UnsafeArithmetic

libm, state = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
libm.fegetenv(state)
state[7] |= int(sys.argv[1])
libm.fesetenv(state)
try:
    in_parallel(abs, [1, 2, 3])
except UnsafeArithmetic as error:
    print(error)
"""


def test_ordinary_arithmetic_is_accepted():
    assert require_safe_arithmetic() is None


@pytest.mark.skipif(
    (platform.machine(), platform.libc_ver()[0]) != ("x86_64", "glibc"),
    reason="sets x86-64 flags through glibc",
)
@pytest.mark.parametrize(
    ("bits", "cause"),
    [
        (0x2000, "rounding mode"),
        (0x4000, "rounding mode"),
        (0x6000, "rounding mode"),
        (0x8000, "flush-to-zero"),
        (0x0040, "denormals-are-zero"),
    ],
)
def test_changed_arithmetic_is_refused(bits, cause):
    assert cause in subprocess.check_output([sys.executable, "-c", PROBE, str(bits)], text=True)
