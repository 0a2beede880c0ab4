"""What a `[[noise]]` entry learns from the log: tolerance boxes, or a ridge fit with its band."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction

from flint import arb, arb_mat, ctx

from .archive import require
from .graph import Graph
from .log import Key
from .odds import Source, largest_rank, transitions, weight
from .problem import Record
from .ranges import INF, Range, ball, floor, hull, middle, up


def learn(problem: Record, noise: Record, alpha: Fraction) -> Source | None:
    """None if there are too few rows."""
    graph, risk = problem.graph, (1 - problem.confidence) / len(problem.noises)
    residuals = [
        graph.add("SUB", graph.variable(f"next.{state}"), node) for state, node in noise.around.items()
    ]
    keys, blur = _grid(graph, noise)
    counts = problem.log.outside(len(problem.noises))
    [outside] = itertools.compress(counts, (entry is noise for entry in problem.noises))
    require(all(len(key) in (0, len(keys)) for key in outside), "a key of `outside` fits no regime")
    rows = range(problem.log.count)
    applies = [when for (when,) in problem.log.read(graph, [noise.when], rows)]
    if noise.mean is not None and noise.mean.linear:
        columns = _finite(
            problem,
            [*noise.mean.features, *residuals],
            [r for r in rows if applies[r][0] > 0 and problem.log.counted[r]],
        )
        with ctx.workprec(256):
            return (
                _ridge(graph, noise, columns, alpha, risk)
                if len(columns) >= len(noise.mean.features) and not any(outside.values())
                else None
            )
    if noise.independent == "episodes":
        regimes = _by_episodes(problem, residuals)
    else:
        blurred = [graph.add(op, node, blur) for node in residuals for op in ("SUB", "ADD")]
        regimes = _by_steps(problem, keys, blurred, applies)
    adaptive = is_adaptive(problem, noise)
    boxes, seen = {}, max(len(regimes), 1)
    risk *= weight(seen + sum(outside.values())) if adaptive and keys else Fraction(1, seen)
    for key, (count, samples) in regimes.items():
        rank = largest_rank(count, 2 * len(residuals), alpha, risk, adaptive)
        rank -= sum(outside.get(place, 0) for place in {key, ()})
        if rank > 0:
            ends = [
                [sorted(end) for end in zip(*column, strict=True)] for column in zip(*samples, strict=True)
            ]
            boxes[key] = [(lows[rank - 1], highs[-rank]) for lows, highs in ends]
    if not boxes:
        return None

    def end(i: int, centre: int, side: int, outward: str) -> int:
        face = _table(graph, keys, {key: graph.constant(box[i][side]) for key, box in boxes.items()})
        return graph.add("ADD", centre, graph.add(outward, face, blur))

    when = graph.all_of(noise.when, _table(graph, keys, dict.fromkeys(boxes, graph.constant(1))))
    ranges = {x: (end(i, c, 0, "SUB"), end(i, c, 1, "ADD")) for i, (x, c) in enumerate(noise.around.items())}
    return Source(when, ranges, alpha, per_run=noise.independent == "episodes")


def is_adaptive(problem: Record, noise: Record) -> bool:
    if noise.independent != "steps" or (noise.mean is not None and noise.mean.linear):
        return False
    selectors = [problem.terminal, noise.when, *_grid(problem.graph, noise)[0]]
    return problem.log.selective or not problem.graph.reads(*selectors) <= _clocks(problem)


def _clocks(problem: Record) -> set[str]:
    """`step`, and the largest set of states whose next value is one formula of clocks."""
    reads = {x: problem.graph.reads(low) for x, (low, high) in problem.equations.items() if low == high}
    clocks = {"step", *(x for x in reads if problem.equations[x][0] != problem.graph.variable(x))}
    while others := {x for x in clocks & reads.keys() if not reads[x] <= clocks}:
        clocks -= others
    return clocks


def _finite(problem: Record, nodes: Sequence[int], rows: Sequence[int]) -> list[list[Range]]:
    found = problem.log.read(problem.graph, nodes, rows)
    require(all(low > -INF and high < INF for row in found for low, high in row), "a residual has no value")
    return found


# For each regime: how many samples are surely its own, and all that may be. The others only push faces outward.
Regimes = dict[Key, tuple[int, list[list[Range]]]]


def _by_steps(
    problem: Record, keys: Sequence[int], blurred: Sequence[int], applies: Sequence[Range]
) -> Regimes:
    rows = [row for row, when in enumerate(applies) if when[1] > 0]
    sure, doubtful = defaultdict(list), []
    places = problem.log.read(problem.graph, keys, rows)
    for row, ends, place in zip(rows, _finite(problem, blurred, rows), places, strict=True):
        sample = [(low[0], high[1]) for low, high in zip(ends[::2], ends[1::2], strict=True)]
        least, most = (tuple(floor(key[end]) for key in place) for end in (0, 1))
        require(all(low <= floor(high) for low, high in place), "`by` is not whole in a row")
        if applies[row][0] > 0 and problem.log.counted[row] and all(low == high for low, high in place):
            sure[least].append(sample)
        else:
            doubtful.append((least, most, sample))
    require(len(sure) <= 4096, "too many regimes")
    return {
        key: (
            len(own),
            own
            + [s for *ends, s in doubtful if all(a <= k <= b for a, b, k in zip(*ends, key, strict=True))],
        )
        for key, own in sure.items()
    }


def _by_episodes(problem: Record, residuals: Sequence[int]) -> Regimes:
    """An episode's sample is its least and greatest residuals over as many steps as a run takes."""
    log, steps = problem.log, max(transitions(problem), 1)
    intact = itertools.compress(range(log.count), log.intact)
    episodes = [list(rows)[:steps] for _, rows in itertools.groupby(intact, log.episode.__getitem__)]
    require(all(len(rows) == steps for rows in episodes), "an episode is shorter than a run")
    found = _finite(problem, residuals, [row for rows in episodes for row in rows])
    samples = [
        [hull(*x) for x in zip(*found[k : k + steps], strict=True)] for k in range(0, len(found), steps)
    ]
    return {(): (sum(any(log.counted[row] for row in rows) for rows in episodes), samples)}


def _grid(graph: Graph, noise: Record) -> tuple[list[int], int]:
    """The nodes that pick a step's regime, and how far its mean may be from that at the regime's centre."""
    keys, blurs = [] if noise.by is None else [noise.by], [graph.constant(0)]
    for name, slope in sorted(noise.mean.slopes.items()) if noise.mean and not noise.mean.linear else ():
        variable, width = graph.variable(name), graph.constant(noise.mean.cell[name])
        keys.append(graph.add("FLOOR", graph.add("DIV", variable, width)))
        centre = graph.add("MUL", graph.add("ADD", keys[-1], graph.constant(0.5)), width)
        blurs.append(
            graph.add("MUL", graph.constant(slope), graph.add("ABS", graph.add("SUB", variable, centre)))
        )
    return keys, graph.chain("ADD", blurs)


def _table(graph: Graph, keys: Sequence[int], entries: Mapping[Key, int]) -> int:
    """The entry for the keys' whole parts, or 0 where there is none."""
    if not keys:
        return entries[()]
    zero, onward = graph.constant(0), {}
    for value, group in itertools.groupby(sorted(entries), lambda key: int(key[0])):
        onward[value] = _table(graph, keys[1:], {key[1:]: entries[key] for key in group})
        onward[value + 1] = zero
    edges, pieces = [], [zero]
    for value, piece in onward.items():
        if piece != pieces[-1]:
            edges.append(graph.constant(value))
            pieces.append(piece)
    return graph.piecewise(keys[0], edges, pieces)


def _length(entries: Sequence[arb]) -> arb:
    return sum((abs(entry).upper() ** 2 for entry in entries), arb(0)).sqrt()


def _doubles(matrix: arb_mat) -> arb_mat:
    return arb_mat([[float(entry) for entry in row] for row in matrix.tolist()])


def _whitener(gram: arb_mat) -> arb_mat:
    """Some lower-triangular C with C·gram·Cᵀ near the identity, by Gram–Schmidt."""
    basis: list[arb_mat] = []
    for unit in (gram**0).tolist():
        row = arb_mat([unit])
        for earlier in basis:
            row = (row - earlier * (row * gram * earlier.transpose())[0, 0]).mid()
        basis.append((row / (row * gram * row.transpose())[0, 0].sqrt()).mid())
    return _doubles(arb_mat([row.entries() for row in basis]))


def _ridge(
    graph: Graph, noise: Record, columns: list[list[Range]], alpha: Fraction, risk: Fraction
) -> Source:
    """around + θ·φ ± (β·‖φ‖ in Λ⁻¹ + c), with doubles in place of θ and Λ^(−1/2), and β widened to match."""
    mean, size, states = noise.mean, len(noise.mean.features), len(noise.around)
    table = [[arb(*middle(ends)) for ends in row] for row in columns]
    features, targets = arb_mat([row[:size] for row in table]), arb_mat([row[size:] for row in table])
    sigma, ridge = ball(mean.sigma), ball((mean.sigma / mean.weight_limit) ** 2)
    gram, moments = features.transpose() * features, features.transpose() * targets
    gram += gram**0 * ridge
    whitener = _whitener(gram.mid())
    slip = _length((whitener * gram * whitener.transpose() - gram**0).entries())  # bounds |eigenvalue − 1|
    require(slip < 0.5, "the features are too nearly dependent")
    weights = _doubles(whitener.transpose() * whitener * moments)
    missed = (whitener * (gram * weights - moments)).transpose().tolist()
    log_volume = sum(((1 + slip) / (ridge * whitener[i, i] ** 2)).log() for i in range(size))
    beta = sigma * ((2 * ball(states / risk).log() + log_volume).sqrt() + 1)
    reach = sigma if mean.bounded else sigma * (2 * ball(2 * states / (1 - alpha)).log()).sqrt()

    def combination(row: Sequence[arb]) -> int:
        pairs = zip(map(float, row), mean.features, strict=True)
        return graph.chain(
            "ADD", [graph.constant(0), *(graph.add("MUL", graph.constant(w), f) for w, f in pairs if w)]
        )

    squares = [graph.add("POWI", combination(row), graph.constant(2)) for row in whitener.tolist()]
    novelty, ranges = graph.add("SQRT", graph.chain("ADD", squares)), {}
    for (state, around), row, error in zip(
        noise.around.items(), weights.transpose().tolist(), missed, strict=True
    ):
        width = up(beta / (1 - slip).sqrt() + _length(error) / (1 - slip))
        centre = graph.add("ADD", around, combination(row))
        radius = graph.add("ADD", graph.add("MUL", graph.constant(width), novelty), graph.constant(up(reach)))
        ranges[state] = graph.add("SUB", centre, radius), graph.add("ADD", centre, radius)
    return Source(noise.when, ranges, alpha)
