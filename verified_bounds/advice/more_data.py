"""Where along a run more data would narrow the next state most. These are hints, in plain doubles."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.ops import Op
from verified_bounds.knowledge.evidence import Evidence
from verified_bounds.knowledge.learned.entry import Learned, name_of
from verified_bounds.knowledge.odds import transitions
from verified_bounds.knowledge.sources import LIPSCHITZ, Source
from verified_bounds.model.figures import counted
from verified_bounds.model.problem import STEP, Problem, next_of
from verified_bounds.model.rows import Ends, Mask, enclose_at, is_readable

Trajectory = Sequence[Mapping[str, float]]
_MOST_STEPS = 2000  # a longer path is sampled evenly
_MOST_ADVICE = 5
_NEGLIGIBLE = 0.005


@dataclass(frozen=True)
class Advice:
    source: str
    state: str
    step: int  # where the gain is largest
    point: dict[str, float]  # the state and action there
    width: float  # of the next state's range there
    attainable: float  # roughly that width, given endless data
    share: float  # of the state's widths along the whole path, which such data would remove

    def sentence(self) -> str:
        point = ", ".join(f"{name} = {value:.4g}" for name, value in self.point.items())
        width = "unbounded" if self.width == np.inf else f"{self.width:.3g} wide"
        return (
            f"For {self.source}, near step {self.step} ({point}): {next_of(self.state)} is {width}, and "
            f"could be about {self.attainable:.3g}. That saves {self.share:.0%} of its width along the path."
        )


def advise(problem: Problem, evidence: Evidence, path: Trajectory) -> list[Advice]:
    """The best places to log more, best first."""
    path = path[: transitions(problem)]
    if not path:
        return []
    along = _Along(problem, path)
    widths = {state.name: along.width(evidence.sources, state.name) for state in problem.states}
    found = []
    for source, applies, attainable in along.prospects(evidence):
        for state, least in attainable.items():
            # An unbounded step outweighs all bounded ones.
            weights = np.minimum(widths[state], 1e200)
            gains = np.where(applies, np.maximum(weights - least, 0), 0)
            if gains.sum() > _NEGLIGIBLE * weights.sum():
                best, share = int(gains.argmax()), float(gains.sum() / weights.sum())
                step = along.steps[best]
                point = {name: float(value) for name, value in path[step].items()}
                found.append(Advice(source, state, step, point, float(widths[state][best]), least, share))
    return sorted(found, key=lambda advice: -advice.share)[:_MOST_ADVICE]


class _Along:
    def __init__(self, problem: Problem, path: Trajectory) -> None:
        self.problem = problem
        self.steps = list(range(0, len(path), -(-len(path) // _MOST_STEPS)))
        columns = {name: np.array([path[step][name] for step in self.steps], float) for name in path[0]}
        columns[STEP] = np.array(self.steps, float)
        self.given = {name: (values, values) for name, values in columns.items()}

    def enclose(self, nodes: Sequence[int]) -> list[Ends]:
        """The evaluator of rows knows no Lipschitz envelope, so its outputs are handed over as inputs."""
        graph, given, stand_ins = self.problem.graph, dict(self.given), {}
        for node in graph.ancestors(nodes):
            if graph[node].op is Op.OUTPUT and graph[call := graph[node].operands[0]].op is Op.ENVELOPE:
                low, high = np.transpose(self.enclose(graph[call].operands), (1, 2, 0))
                state, side = divmod(graph[node].payload, 2)
                values = np.array(
                    [graph[call].payload.bound(*box)[side][state] for box in zip(low, high, strict=True)]
                )
                stand_ins[node] = graph.variable(f"#{node}")
                given[f"#{node}"] = np.minimum(values, 1e300), np.maximum(values, -1e300)
        return enclose_at(self.problem, graph.substitute(nodes, stand_ins), given, len(self.steps))

    def width(self, sources: Sequence[Source], state: str) -> Floats:
        low, high = np.full(len(self.steps), -np.inf), np.full(len(self.steps), np.inf)
        for source in sources:
            if state in source.ranges and is_readable(self.problem.graph, source.nodes):
                (applies, _), (least, _), (_, most) = self.enclose([source.when, *source.ranges[state]])
                low = np.where(applies > 0, np.maximum(low, least), low)
                high = np.where(applies > 0, np.minimum(high, most), high)
        return np.maximum(high - low, 0)

    def prospects(self, evidence: Evidence) -> Iterator[tuple[str, Mask, Mapping[str, float]]]:
        """For each source that data can improve: where it applies, and the widths that it could reach."""
        if self.problem.lipschitz is not None:
            # Enough rows at the very point fix the mean, and leave only the run's own noise.
            floors = {state: float(2 * size) for state, size in self.problem.lipschitz.noise.items()}
            yield LIPSCHITZ, np.ones(len(self.steps), bool), floors
        for entry in evidence.learned:
            yield from self.regimes(entry)

    def regimes(self, entry: Learned) -> Iterator[tuple[str, Mask, Mapping[str, float]]]:
        applies, *keys = (high for _, high in self.enclose([entry.noise.when, *entry.keys]))
        visited = [tuple(key[at] for key in keys) for at in range(len(self.steps))]
        for key in dict.fromkeys(visited):
            regime = entry.regimes.get(key)
            name, count = (regime.name, regime.count) if regime else (name_of(entry.noise), 0)
            settled = regime.settled if regime and regime.settled else dict.fromkeys(entry.noise.around, 0.0)
            here = (applies > 0) & np.array([other == key for other in visited])
            yield f"{name} ({counted(count, entry.unit)} so far)", here, settled
