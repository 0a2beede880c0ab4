"""Tests of the parts run with the precision and the silence about overflow that an audit gives them."""

import numpy as np
import pytest

from verified_bounds.auditor import control


@pytest.fixture(autouse=True)
def as_in_an_audit():
    with control.precision(), np.errstate(all="ignore"):
        yield
