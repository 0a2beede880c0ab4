"""Rounds a relaxed run to real ones: draw symbols with its moments, and keep their signs (Goemans and Williamson)."""

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.search.runs.worst_run import RunFinder, fitted, placed

_DRAWS = 48


def round_to_runs(finder: RunFinder, low: Floats, high: Floats, moments: Floats, moves: Floats) -> None:
    objective, known = finder.objective, len(low) + 1
    if not np.isfinite(moments).all():
        return
    count, disturbances = min(_DRAWS, finder.batch + 2), len(objective.noise.low)
    objective.watch.charge(6e-5 * len(moments))
    try:
        roots = np.linalg.cholesky(moments + 1e-7 * np.eye(moments.shape[1]))
    except np.linalg.LinAlgError:
        return
    whitening = np.linalg.inv(roots[:, :known, :known])
    symbols = np.zeros((objective.horizon, moments.shape[1], count))
    for step in range(len(moments)):
        normal = finder.random.normal(size=symbols.shape[1:])
        normal[:, 0] = 0.0  # the first draw follows the mean
        if step == 0:
            normal[0], normal[0, 0] = np.abs(normal[0]), 1.0
        else:
            arrived = np.vstack([symbols[step - 1, :1], moves[step - 1] @ symbols[step - 1]])
            normal[:known] = np.clip(whitening[step] @ arrived, -6, 6)
        symbols[step] = roots[step] @ normal
    position = np.where(symbols > 0, 1.0, 0.0)
    position[..., 0] = np.clip(0.5 + 0.5 * symbols[..., 0], 0, 1)
    starts = fitted(objective.start, low + (high - low) * position[0, 1:known].T)
    finder.explore(
        starts, placed(objective.noise, position[:, known : known + disturbances].transpose(2, 0, 1))
    )
