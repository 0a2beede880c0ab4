"""A linear mean by ridge regression, with the radius of its self-normalised confidence set.

Λ can be far too ill-conditioned for ranges around θ and C. So plain floats choose a θ̂ and a triangular Ĉ, and β pays
for their errors. With G = ĈΛĈᵀ and η ≥ ‖G - I‖, every v has vᵀΛ⁻¹v ≤ |Ĉv|²/(1 - η). That bounds the novelty, and by
Cauchy-Schwarz |(θ - θ̂)·φ| ≤ novelty·|ĈΛ(θ - θ̂)|/√(1 - η). Hadamard's inequality gives det Λ ≤ Π Gᵢᵢ/Ĉᵢᵢ².
"""

from fractions import Fraction

import numpy as np
from flint import arb, arb_mat

from ..certificate.exact import ball, ends
from ..certificate.fields import require, shown
from ..certificate.records import LinearMean, Noise
from ..control import tick
from ..numbers.ranges import TINY, UNIT, Range
from .records import Ridge
from .rows import Rows

BLOCK = 128  # rows in one product. Blocks are added in pairs, so rounding hardly grows with the log


def learn_ridge(
    rows: Rows, noise: Noise, mean: LinearMean, alpha: Fraction, delta: Fraction, warm: bool = False
) -> Ridge | None:
    """None if the rows are too few. If `warm`, a long log's first rows are left out of the fit, and narrow β."""
    used = np.flatnonzero((rows.settle(noise.when).low > 0) & rows.log.counted)
    d, states = len(mean.features), len(noise.around)
    if len(used) < d:
        return None
    residuals = [rows.residual(state, around) for state, around in noise.around.items()]
    columns = [rows.enclose(node)[used] for node in (*mean.features, *residuals)]
    early = 10 * d if warm and len(used) >= 40 * d else 0
    # λI comes from d further rows, whose features are those of √λ·I and whose residuals are 0.
    root = mean.sigma / mean.weight_limit
    prior = Range.of(np.eye(d, d + states)) * root
    table = Range(
        np.vstack([np.column_stack([column.low for column in columns]), prior.low]),
        np.vstack([np.column_stack([column.high for column in columns]), prior.high]),
    )
    cause = f"the features of the noise {shown(noise.name)} are undefined, too large or too dependent"
    require((table.magnitude() < 1e100).all(), cause)
    first, table = table[:early, :d], table[early:]
    triangle = np.asarray(np.linalg.qr(table.ball()[0], mode="r"))
    require((abs(triangle.diagonal()[:d]) > 1e-100).all(), cause)
    whitening = np.tril(np.linalg.inv(triangle[:d, :d]).T)
    whitening *= np.sign(whitening.diagonal())[:, None]
    theta = np.linalg.solve(triangle[:d, :d], triangle[:d, d:])
    require((abs(np.hstack([whitening, theta])) < 1e40).all(), cause)

    # The rows become Ĉφ and y - θ̂·φ. The sums of their products are G and ĈΛ(θ - θ̂).
    change = np.block([[whitening.T, -theta], [np.zeros((states, d)), np.eye(states)]])
    sums = _moments(table, Range.of(change))
    eta = _product(abs(sums[:d, :d] - np.eye(d)), Range.of(np.ones((d, 1)))).high.max()
    require(eta < 0.5 and sums.magnitude().max() < 1e150, cause)
    stretch = 1 / (1 - arb(eta)).sqrt()
    misfit = _product(sums[d:, :d], sums[:d, d:]).high.diagonal().max()
    diagonals = zip(sums.high.diagonal()[:d], whitening.diagonal(), strict=True)
    log_determinant = sum((arb(g) / (arb(c) * ball(root)) ** 2).log() for g, c in diagonals)  # of Λ/λ
    beta = ball(mean.sigma) * ((2 * ball(states / delta).log() + log_determinant).sqrt() + 1)
    if early:
        beta = ball(mean.sigma) * _narrowed(
            first, whitening, sums[:d, :d], stretch, ball(root), states / delta
        )
    beta = (beta + arb(misfit).sqrt() * stretch) * stretch
    c = mean.sigma if mean.bounded else ball(mean.sigma) * (2 * ball(2 * states / (1 - alpha)).log()).sqrt()
    require(ends(beta)[1] + ends(c)[1] < np.inf, cause)
    weights = dict(zip(noise.around, theta.T.tolist(), strict=True))
    return Ridge(noise, alpha, weights, whitening.tolist(), ends(beta)[1], ends(c)[1])


def _narrowed(
    first: Range, whitening: np.ndarray, gram: Range, stretch: arb, root: arb, odds: Fraction
) -> arb:
    """β/σ, where the mixture starts from λI + H, for the Σφφᵀ = H of the first rows.

    All matrices M here are ĈMĈᵀ, which keeps the ratio of two determinants. `gram` is G, and so stands for Λ.
    """
    c = arb_mat(whitening.tolist())
    h, prior = _balls(_moments(first, Range.of(whitening.T))), c * c.transpose() * root**2
    log_ratio = ((_balls(gram) + h).det() / (prior + h).det()).log()
    if not log_ratio.is_finite():
        log_ratio = ((_balls(gram) + h).det() / (c.det() * root ** len(whitening)) ** 2).log()
    widening = (1 + abs((h * h).trace()).upper().sqrt() * stretch**2).sqrt()
    return widening * (2 * ball(odds).log() + log_ratio).sqrt() + (prior.trace().sqrt() * stretch).min(1)


def _balls(matrix: Range) -> arb_mat:
    middles, radii = (part.tolist() for part in matrix.ball())
    return arb_mat([list(map(arb, *row)) for row in zip(middles, radii, strict=True)])


def _moments(table: Range, change: Range) -> Range:
    """XᵀX, for X = table·change."""
    tick()
    if (count := len(table.low)) > BLOCK:
        return _moments(table[: count // 2], change) + _moments(table[count // 2 :], change)
    x = _product(table, change)
    return _product(Range(x.low.T, x.high.T), x)


def _product(a: Range, b: Range) -> Range:
    """Of matrices that are too small to overflow. A sum of n products is off by at most γₙ|A||B|, plus underflow."""
    (a_middle, a_radius), (b_middle, b_radius) = a.ball(), b.ball()
    gamma = (len(b_middle) + 8) * UNIT * 1.01
    radius = abs(a_middle) @ (b_radius + gamma * abs(b_middle) + TINY) + a_radius @ (abs(b_middle) + b_radius)
    radius = radius * (1 + 2 * gamma) + TINY
    return Range(-radius, radius) + a_middle @ b_middle
