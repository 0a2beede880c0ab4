"""What a bound takes on trust about its networks."""

from collections.abc import Iterator

from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.network import DEEPEST_ELU, Network
from verified_bounds.model.problem import NetworkName, Problem, names_in_use
from verified_bounds.model.stored.problem_data import node_numbers

_UNNAMED = (
    "Which output of which file each network is, is not recorded. Its inputs are not cast to whole numbers, and "
    "no runtime fuses a normalisation that is written in pieces."
)


def network_assumptions(problem: Problem) -> Iterator[str]:
    """The rounding is read from the graph, never from the names, which no check vouches for."""
    graph, used = problem.graph, node_numbers(problem)
    networks: set[Network] = {graph[node].payload for node in used if graph[node].op is Op.NETWORK}
    kinds = {network.arithmetic for network in networks}
    if kinds <= {"real"} and any(graph[node].op is Op.SLACK for node in used):
        if networks or problem.network_names:  # a file with no dense layer
            kinds.add("its own float type")
        else:
            yield "Each `slack` in the formulas covers all rounding of the value that it stands for."
    yield from map(_named, names_in_use(problem, used))
    if kinds and not problem.network_names:
        yield _UNNAMED
    for arithmetic in sorted(kinds):
        yield (
            "A network is taken as a real function; its own rounding is not covered."
            if arithmetic == "real"
            else f"A network runs as a real function or in {arithmetic}, with rounded inputs, any "
            "order of summation, FMA, flushed subnormals, and activations within 2⁻²⁰ of the truth."
        )
    if (depth := max(map(_deepest_elu, networks), default=0)) > DEEPEST_ELU:
        yield (
            f"That includes an ELU that falls to -{depth:g}, where onnxruntime can be further off: "
            "certify the problem again to cover it."
        )


def _named(network: NetworkName) -> str:
    file = network.file or "a model that was given in memory"
    casts = [
        f" Its input `{name}` is {kind}, so "
        + ("every number but 0 is true." if kind == "bool" else "each number's fraction is dropped.")
        for name, kind in network.casts.items()
    ]
    sentence = f"The network {network.name} is the output `{network.output}` of {file}.{''.join(casts)}"
    return "".join(letter if letter.isprintable() else "?" for letter in sentence)


def _deepest_elu(network: Network) -> float:
    elus = [layer.parameters for layer in network.layers if layer.activation == "elu"]
    return max((alpha * gamma for alpha, gamma in elus), default=0) if network.arithmetic != "real" else 0
