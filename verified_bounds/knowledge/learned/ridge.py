"""The ridge projector: a mean that is linear in stated features, with a confidence band around its fit.

With Λ = λI + Σφφᵀ and θ̂ = Λ⁻¹Σφy, the mean of each of D states lies in θ̂·φ ± β·√(φᵀΛ⁻¹φ) everywhere, with
confidence 1 − δ, for β = σ·√(2·ln(D/δ) + ln(det Λ / λᵈ)) + √λ·S. We take λ = (σ/S)². The band built here
holds that exact band: it is made of doubles, and what they miss is added to β.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.rounding import UNIT
from verified_bounds.errors import InputError
from verified_bounds.knowledge.learned.entry import Learned, Regime, enclose_finitely, name_of
from verified_bounds.knowledge.sources import Source
from verified_bounds.knowledge.stated import contradiction
from verified_bounds.knowledge.statistics.locality import Tails
from verified_bounds.model.figures import counted, rounded_down
from verified_bounds.model.graph import Graph
from verified_bounds.model.language.builders import total
from verified_bounds.model.logs.log import MOST_ROWS, Key
from verified_bounds.model.problem import LinearMean, Noise, next_of
from verified_bounds.model.regimes import residuals
from verified_bounds.model.rows import Ends, Rows
from verified_bounds.model.screening.rarity import surprise

_PRECISION = 192
_FIRST_ROWS = 10  # for each feature
_HEAVIER = "Raise `sigma`, add features, or learn a box without `features`, which allows tails of any weight."
Ball = Any  # an `arb`, or a matrix of them


def learn_linear_mean(
    rows: Rows,
    noise: Noise,
    mean: LinearMean,
    outside: int,
    alpha: Fraction,
    risk: Fraction,
    false_alarm: Fraction,
) -> Learned:
    """Rows that were excluded by their outcome, `outside` of them, could have pulled the fit anywhere."""
    from flint import ctx

    graph, name = rows.problem.graph, name_of(noise)
    rows = rows.take(rows.holds(noise.when)[0] & rows.counted)
    regime = Regime(name, len(rows), needed=0 if outside else len(mean.features), outside=outside)
    if outside or regime.count < regime.needed:
        return Learned(noise, alpha, risk, {(): regime})
    columns = enclose_finitely(rows, [*mean.features, *residuals(graph, noise)], noise)
    with ctx.workprec(_PRECISION):
        fit = _Fit(noise, mean, columns)
        reach = fit.noise_reach(alpha)
        source, widest = (fit.source(graph, alpha, level, reach) for level in (risk, false_alarm / 4))
    tails = Tails(name, rows, _rarity(rows, widest, mean, reach), _HEAVIER)
    objection = _misfit(noise, mean, [low for low, _ in columns], false_alarm / 2) or (
        contradiction(rows, widest) if mean.bounded else _heavy_tails(tails, mean, false_alarm / 4)
    )
    box, settled = dict.fromkeys(noise.around, (-reach, reach)), dict.fromkeys(noise.around, 2 * reach)
    regimes: dict[Key, Regime] = {(): replace(regime, box=box, settled=settled)}
    return Learned(noise, alpha, risk, regimes, (), source, objection, tails=tails)


def mean_band(rows: Rows, noise: Noise, mean: LinearMean, risk: Fraction) -> dict[str, tuple[int, int]]:
    """A centre and a radius for each state's mean. A long log's first rows only show how large its features are."""
    from flint import ctx

    rows, size = rows.take(rows.holds(noise.when)[0] & rows.counted), len(mean.features)
    graph, first = rows.problem.graph, _FIRST_ROWS * size * (len(rows) >= 4 * _FIRST_ROWS * size)
    columns = enclose_finitely(rows, [*mean.features, *residuals(graph, noise)], noise)
    with ctx.workprec(_PRECISION):
        fit = _Fit(noise, mean, [(low[first:], high[first:]) for low, high in columns])
        if first:
            fit.follow([(low[:first], high[:first]) for low, high in columns[:size]])
        # The noise may have decided the number of rows, so each of the two ways has half the risk.
        parts = fit.source(graph, Fraction(1), risk / 2, 0.0).parts
    return {s: (parts["centre", noise.name, s], parts["radius", noise.name, s]) for s in noise.around}


def _rarity(rows: Rows, source: Source, mean: LinearMean, reach: float) -> Floats:
    """A row's noise is at least its distance from the mean's band, which is `source` less `reach`."""
    least = np.zeros(len(rows))
    for state, ends in source.ranges.items():
        ((low, _), (_, high)), (below, above) = rows.enclose(ends), rows.column(next_of(state))
        least = np.fmax(least, np.maximum(low - above, below - high) + reach)
    with np.errstate(over="ignore"):
        return 2 * len(source.ranges) * np.exp(-np.square(least / float(mean.sigma)) / 2)


def _heavy_tails(tails: Tails, mean: LinearMean, false_alarm: Fraction) -> str | None:
    # The noise may have decided the number of rows, so pad it to a power of two, and pay for each of those.
    rising = np.ones(1 << len(tails.rows).bit_length())
    rising[: len(tails.rows)] = np.sort(tails.rarity)
    evidence = surprise(rising)
    if evidence.max() <= math.log(MOST_ROWS.bit_length() / false_alarm):
        return None
    rare = int(evidence.argmax())
    return (
        f"{tails.source} does not fit the log: {rare + 1:,} of {counted(len(tails.rows), 'row')} lie as far from "
        f"its mean as at most {100 * rising[rare]:.2g}% should with sigma {rounded_down(mean.sigma)} (such as "
        f"{tails.rows.where(int(tails.rarity.argmin()))}). {_HEAVIER}"
    )


def _ball(value: Fraction | float) -> Ball:
    from flint import arb

    numerator, denominator = value.as_integer_ratio()
    return arb(numerator) / denominator


def _above(ball: Ball) -> float:
    return math.nextafter(float(ball.upper()), math.inf)


def _length(entries: Sequence[Ball]) -> Ball:
    return sum((entry.abs_upper() ** 2 for entry in entries), _ball(0)).upper().sqrt()


def _tree_sum(terms: Floats) -> float:
    """In one order on every machine, with each term rounded at most once for each bit of the count."""
    while len(terms) > 1:
        half = len(terms) // 2
        terms = np.concatenate([terms[:half] + terms[half : 2 * half], terms[2 * half :]])
    return float(terms[0])


def _inner_products(left: Sequence[Ends], right: Sequence[Ends]) -> Ball:
    """The matrix of Σ a·b over the rows. Cauchy–Schwarz bounds what rounding and the columns' widths add."""
    from flint import arb, arb_mat

    def length(values: Floats) -> float:
        return 1.001 * math.sqrt(_tree_sum(values * values)) + 1e-140  # the last term covers underflow

    rounding = (len(left[0][0]).bit_length() + 2) * UNIT
    first, second = ([(low, length(low), length(high - low)) for low, high in side] for side in (left, right))
    return arb_mat(
        [
            [
                arb(_tree_sum(a * b), 1.001 * (rounding * p * q + p * dq + dp * q + dp * dq))
                for b, q, dq in second
            ]
            for a, p, dp in first
        ]
    )


def _whitener(gram: Ball) -> Ball:
    """A lower-triangular matrix C of doubles with C·gram·Cᵀ near the identity, by Gram–Schmidt."""
    from flint import arb_mat

    size, gram = gram.nrows(), gram.mid()
    basis: list[Ball] = []
    for i in range(size):
        row = arb_mat([[int(i == j) for j in range(size)]])
        for earlier in basis:
            row = (row - earlier * (row * gram * earlier.transpose())[0, 0]).mid()
        basis.append((row / (row * gram * row.transpose())[0, 0].sqrt()).mid())
    return arb_mat([[float(entry) for entry in row.entries()] for row in basis])


class _Fit:
    def __init__(self, noise: Noise, mean: LinearMean, columns: Sequence[Ends]) -> None:
        from flint import arb_mat

        size = len(mean.features)
        self.noise, self.mean, self.sigma = noise, mean, _ball(mean.sigma)
        self.ridge = ridge = _ball((mean.sigma / mean.weight_limit) ** 2)
        identity = arb_mat([[int(i == j) for j in range(size)] for i in range(size)])
        with np.errstate(all="ignore"):
            gram = _inner_products(columns[:size], columns[:size]) + identity * ridge
            moments = _inner_products(columns[:size], columns[size:])
        self.whitener = whitener = _whitener(gram)
        self.gram, self.stretch, self.bias = gram, _ball(1), _ball(1)
        # The eigenvalues of C·Λ·Cᵀ lie within 1 ± slip.
        self.slip = _length((whitener * gram * whitener.transpose() - identity).entries())
        if not (self.slip < 0.5 and _length(moments.entries()).is_finite()):
            raise InputError(
                f"the `features` of {name_of(noise)} are too large, or too nearly dependent in the log, "
                "to fit. Centre and scale them, drop those that repeat others, or lower `weight_limit`."
            )
        estimate = whitener.transpose() * whitener * moments.mid()
        self.weights = [[float(entry) for entry in row] for row in estimate.transpose().tolist()]
        missed = whitener * (gram * arb_mat(self.weights).transpose() - moments)
        self.missed = [_length(row) / (1 - self.slip).sqrt() for row in missed.transpose().tolist()]
        self.log_volume: Ball = sum(
            ((1 + self.slip) / (ridge * whitener[i, i] ** 2)).log() for i in range(size)
        )

    def follow(self, features: Sequence[Ends]) -> None:
        """Earlier rows, which the fit leaves out, take the place of λI in the determinant."""
        whitener, size = self.whitener, len(features)
        with np.errstate(all="ignore"):
            earlier = whitener * _inner_products(features, features) * whitener.transpose()
        whole = (whitener * self.gram * whitener.transpose() + earlier).det()
        self.stretch = (1 + _length(earlier.entries()) / (1 - self.slip)).sqrt()
        self.bias = self.bias.min((self.ridge / (1 - self.slip)).sqrt() * _length(whitener.entries()))
        ratio = (whole / (earlier + whitener * whitener.transpose() * self.ridge).det()).log()
        self.log_volume += 2 * size * self.stretch.log()
        self.log_volume = self.log_volume.min(ratio) if ratio.is_finite() else self.log_volume

    def noise_reach(self, alpha: Fraction) -> float:
        """All coordinates of the noise are within this together, with probability α."""
        if self.mean.bounded:
            return _above(self.sigma)
        return _above(self.sigma * (2 * _ball(2 * len(self.weights) / (1 - alpha)).log()).sqrt())

    def source(self, graph: Graph, alpha: Fraction, risk: Fraction, reach: float) -> Source:
        def combination(weights: Sequence[Ball]) -> int:
            terms = zip(map(float, weights), self.mean.features, strict=True)
            return total(
                graph,
                [graph.add(Op.MUL, graph.constant(w), feature) for w, feature in terms if w]
                or [graph.constant(0)],
            )

        squares = [graph.add(Op.POWI, combination(row), graph.constant(2)) for row in self.whitener.tolist()]
        novelty = graph.add(Op.SQRT, total(graph, squares))
        root = (2 * _ball(len(self.weights) / risk).log() + self.log_volume).sqrt()
        beta = self.sigma * (self.stretch * root + self.bias)
        name, ranges = self.noise.name, {}
        parts: dict[tuple[str, ...], int] = {("novelty", name): novelty}
        for (state, around), weights, missed in zip(
            self.noise.around.items(), self.weights, self.missed, strict=True
        ):
            centre = graph.add(Op.ADD, around, combination(weights))
            band = graph.add(
                Op.MUL, graph.constant(_above((beta + missed) / (1 - self.slip).sqrt())), novelty
            )
            radius = graph.add(Op.ADD, band, graph.constant(reach))
            ranges[state] = graph.add(Op.SUB, centre, radius), graph.add(Op.ADD, centre, radius)
            parts |= {("centre", name, state): centre, ("radius", name, state): radius}
        return Source(name_of(self.noise), self.noise.when, ranges, alpha, parts=parts)


def _misfit(noise: Noise, mean: LinearMean, columns: Sequence[Floats], false_alarm: Fraction) -> str | None:
    """Two tests in plain doubles, with everything in units of σ and of the weights' limit.

    The least penalised sum of squares is at most that of the true weights, whose noise is no larger than a
    chi-square. And columns known before each step have true weight 0, so they lower it by at most their β².
    """
    size, count, sigma = len(mean.features), len(columns[0]), float(mean.sigma)
    surprise = math.log(2 * len(noise.around) / false_alarm)
    features = np.stack(columns[:size]) * float(mean.weight_limit / mean.sigma)
    for state, column in zip(noise.around, columns[size:], strict=True):
        target = column / sigma
        loss, _ = _ridge_loss(features, target)
        if loss > count + 2 * math.sqrt(count * surprise) + 2 * surprise + 1:
            return (
                f"{name_of(noise)} does not fit the log: what its `features` leave of next.{state} has a "
                f"spread of {rounded_down(sigma * math.sqrt(loss / count), 3)}, too much for noise of size "
                f"{rounded_down(mean.sigma)}. Raise that or `weight_limit`, or add features."
            )
        before = np.pad(np.vstack([features, target]), ((0, 0), (1, 0)))[:, :-1]
        richer_loss, log_volume = _ridge_loss(np.vstack([features, before]), target)
        if loss - richer_loss > (math.sqrt(2 * surprise + log_volume) + 1) ** 2:
            return (
                f"{name_of(noise)} takes the noise to have mean zero whatever came before, but in the log "
                f"the step before predicts what its `features` leave of next.{state}. Add features, or add "
                "what carries over as a state."
            )
    return None


def _ridge_loss(features: Floats, target: Floats) -> tuple[float, float]:
    """min ‖target − θ·features‖² + ‖θ‖², and ln det(I + Σφφᵀ)."""
    size = len(features)
    triangle = np.linalg.qr(np.vstack([np.vstack([features, target]).T, np.eye(size, size + 1)]), mode="r")
    diagonal = np.abs(np.diagonal(triangle))
    return float(diagonal[size] ** 2), float(2 * np.log(diagonal[:size]).sum())
