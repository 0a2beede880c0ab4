import gc
import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

# The workers already fill the cores, and idle BLAS threads spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# Without bytecode, every worker and every subprocess would compile its modules again. It goes beside Numba's cache.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

# Seeded, and patient with kernels that compile on first use.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
# For seeded faults, where any failing example will do.
settings.register_profile("unshrunk", settings.get_profile("seeded"), phases=[Phase.explicit, Phase.generate])
settings.load_profile("seeded")


# Under xdist the workers fill the cores, so a test has one thread unless it sets a number or is listed here.
_RATIONS_THREADS = "PYTEST_XDIST_WORKER" in os.environ and "VERIFIED_BOUNDS_THREADS" not in os.environ
_THREADED = (
    "agreement/test_main.py",
    "agreement/test_running.py",
    "auditor/test_entry.py",
    "cli/test_saving.py",
    "cluster/",
    "end_to_end/test_known_returns.py",
    "proof/test_theorem.py",
    "search/scheduler/",
    "test_examples.py",
    "test_halting.py",
)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if not _RATIONS_THREADS:
        return
    if item.nodeid.removeprefix("tests/").startswith(_THREADED):
        os.environ.pop("VERIFIED_BOUNDS_THREADS", None)
    else:
        os.environ["VERIFIED_BOUNDS_THREADS"] = "1"


def pytest_collection_finish():
    """Numba's heap is large, and sweeping it again and again takes a tenth of the time."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def shared():
    """Other people's data and policies, which may not be copied into the project."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the folder ../shared, with files that may not be redistributed")
    return folder
