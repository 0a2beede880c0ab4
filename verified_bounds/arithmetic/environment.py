"""Every bound assumes rounding to nearest with gradual underflow. Other libraries can change both."""

import struct

from verified_bounds.errors import UnsafeArithmetic

# Variables, so that the probes are computed when they run and not when this file is compiled.
_ONE, _QUARTER_ULP = 1.0, 2.0**-54
(_SUBNORMAL,) = struct.unpack("<d", struct.pack("<q", 1))


def require_safe_arithmetic() -> None:
    """Probe the calling thread: each thread has its own floating-point settings."""
    if _ONE + _QUARTER_ULP != _ONE or _ONE + 3 * _QUARTER_ULP == _ONE:
        raise UnsafeArithmetic(
            "the processor's rounding mode is not round-to-nearest, so no bound would be sound: "
            "restore it with fesetround(FE_TONEAREST), or run without the library that changed it"
        )
    if not _SUBNORMAL + _SUBNORMAL > 0.0:
        raise UnsafeArithmetic(
            "the processor treats subnormal numbers as zero (flush-to-zero or denormals-are-zero), so no "
            "bound would be sound: call torch.set_flush_denormal(False) if that set it, or run without the "
            "library that did (often one built with -ffast-math)"
        )
