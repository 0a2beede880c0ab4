"""What was learned, and which of it a claim may use."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from ..certificate.records import Expert, Noise

Ends = tuple[np.ndarray, np.ndarray]  # doubles below and above some real numbers


@dataclass(frozen=True, eq=False)
class Boxes:
    """A noise's boxes. A regime's key is `by`, if any, then the cell's number for each name in `noise.cell`."""

    noise: Noise
    alpha: Fraction
    faces: dict[tuple[int, ...], dict[str, tuple[float, float]]]  # key -> state -> finite faces; never empty

    @property
    def per_step(self) -> bool:
        return not self.noise.by_episodes


@dataclass(frozen=True, eq=False)
class Ridge:
    """A fitted linear mean: `around` + θ·φ ± (β·|Cφ| + c). β also pays for the errors in θ and C."""

    noise: Noise
    alpha: Fraction
    theta: dict[str, list[float]]  # state -> one entry for each feature
    whitening: list[list[float]]  # C: features × features, exactly 0 above the diagonal
    beta: float  # rounded up
    c: float  # rounded up

    @property
    def per_step(self) -> bool:
        return self.alpha < 1


@dataclass(frozen=True, eq=False)
class Scope:
    """The sources that count for a claim, besides `[next]` and `[lipschitz]`, which always do."""

    experts: tuple[Expert, ...]  # one is per-step if its alpha is below 1
    boxes: tuple[Boxes, ...]
    ridges: tuple[Ridge, ...]
    residuals: Ends | None  # for `[lipschitz]`: next - around, rows × the problem's states; never NaN
    excursions: int  # the system's M: 0 for sure knowledge, for a mean, and if a step's α is 1
    mean: bool
    alpha: Fraction  # a step's α
