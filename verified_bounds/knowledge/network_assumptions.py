"""What a bound takes on trust about its networks."""

from collections.abc import Iterator

from verified_bounds.arithmetic.ops import Op
from verified_bounds.knowledge.sources import stated_sources
from verified_bounds.model.problem import Problem


def network_assumptions(problem: Problem) -> Iterator[str]:
    graph = problem.graph
    roots = [problem.reward, problem.terminal, *problem.policy.values(), *problem.assume]
    roots += [] if problem.final_reward is None else [problem.final_reward]
    roots += [node for source in stated_sources(problem) for node in source.nodes]
    nodes = [graph[node] for node in graph.ancestors(roots)]
    kinds = {node.payload.arithmetic for node in nodes if node.op is Op.NETWORK}
    if kinds <= {"real"} and any(node.op is Op.SLACK for node in nodes):  # a file with no dense layer
        kinds.add("its own float type")
    for arithmetic in sorted(kinds):
        yield (
            "A network is taken as a real function; its own rounding is not covered."
            if arithmetic == "real"
            else f"A network runs as a real function or in {arithmetic}, with rounded inputs, any "
            "order of summation, FMA, flushed subnormals, and activations within 2⁻²⁰ of the truth."
        )
