"""Whether a problem connects an agent as it was connected in training.

A problem may state a wrapper in its own formulas. It is refused where it plainly does not: where the agent reads
the observation, or gives the action, with no more than clipping and noise in between.
"""

from collections.abc import Callable, Collection, Iterator, Sequence

from verified_bounds.arithmetic.ops import Op
from verified_bounds.errors import InputError
from verified_bounds.model.evaluation.floating import Samples
from verified_bounds.model.graph import Graph
from verified_bounds.model.problem import NetworkFile
from verified_bounds.readers.environments import ReadyModel
from verified_bounds.readers.namespace import Namespace
from verified_bounds.readers.onnx.training import ACTIONS, EITHER, OBSERVATIONS, Ranges, Training, same_ranges

_REMEDIES = {
    OBSERVATIONS: "write what the wrapper does in `inputs`",
    ACTIONS: 'write what lies between them in [policy], as in action = "2*agent[0]"',
    EITHER: "write what the wrapper does in `inputs` or [policy]",
}


def require_wired_as_trained(
    training: Training,
    network: NetworkFile,
    states: Collection[str],
    actions: Collection[int],
    scope: Namespace,
    ready: ReadyModel | None,
) -> None:
    doubts = [
        (side, f"it was trained under {name}, which may change {side}")
        for name, side in training.wrappers.items()
    ]
    doubts += _other_spaces(training, scope, ready) if ready else ()
    if not doubts:
        return
    graph = scope.graph
    direct = {
        ACTIONS: any(_carries(graph, action, network.outputs.__contains__) for action in actions),
        OBSERVATIONS: _reads_directly(graph, network.inputs, states, ready),
    }
    direct[EITHER] = all(direct.values())
    for side, doubt in doubts:
        if direct.get(side):
            raise InputError(
                f"{doubt}, but the problem connects it directly; {_REMEDIES[side]}. If it is deployed without "
                "a wrapper, convert it with vb.from_stable_baselines(model, verify=False)"
            )


def _other_spaces(training: Training, scope: Namespace, ready: ReadyModel) -> Iterator[tuple[str, str]]:
    usual = Namespace()
    for name, constant in ready.constants.items():
        usual.bind(name, usual.formula(constant, name))
    for side, seen, formulas in (
        (ACTIONS, training.actions, ready.action_space),
        (OBSERVATIONS, training.observations, ready.observation_space),
    ):
        default, stated = _ranges(formulas, usual), _ranges(formulas, scope)
        if seen is not None and not (same_ranges(seen, default) or same_ranges(seen, stated)):
            yield side, f"its {side} lie in {_shown(seen)} and the environment's in {_shown(default)}"
    for place, formula in enumerate(ready.observation):
        if formula.startswith("cos(") and place in training.off_circle:
            yield (
                OBSERVATIONS,
                "it was trained on scaled observations, as under a VecNormalize that is missing",
            )


def _ranges(formulas: Sequence[tuple[str | None, str | None]], scope: Namespace) -> Ranges:
    def number(formula: str | None, unlimited: float) -> float:
        node = None if formula is None else scope.formula(formula, "")
        if node is None or scope.graph.reads(node):
            return unlimited
        return float(Samples(scope.graph, {}, 1)[node][0])

    return [(number(low, -float("inf")), number(high, float("inf"))) for low, high in formulas]


def _shown(ranges: Ranges) -> str:
    return " × ".join(f"[{low:.4g}, {high:.4g}]" for low, high in ranges)


def _reads_directly(
    graph: Graph, inputs: Sequence[int], states: Collection[str], ready: ReadyModel | None
) -> bool:
    def is_raw(node: int) -> bool:
        op, _, payload = graph[node]
        return op in (Op.SIN, Op.COS) or (op is Op.INPUT and payload in states)

    if ready and len(ready.observation) != len(inputs):
        return False
    return all(_carries(graph, node, is_raw) for node in inputs)


def _carries(graph: Graph, root: int, is_source: Callable[[int], bool]) -> bool:
    """Whether the formula is a source, at most clipped, chosen or added to something that varies."""
    carrying: set[int] = set()
    for node in graph.ancestors([root]):
        op, operands, _ = graph[node]
        if op in (Op.ADD, Op.SUB):
            passed = (
                operands[: 2 if op is Op.ADD else 1] if all(graph.value(x) is None for x in operands) else ()
            )
        else:
            passed = operands[op is Op.SELECT :] if op in (Op.MIN, Op.MAX, Op.SELECT) else ()
        if is_source(node) or carrying.intersection(passed):
            carrying.add(node)
    return root in carrying
