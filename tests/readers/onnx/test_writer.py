import numpy as np
import onnxruntime
import pytest
from cases.tracing import problem_of

from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.evaluation.floating import Samples
from verified_bounds.readers.onnx.writer import dense_model


@pytest.mark.parametrize("activation", ["relu", "tanh", "sigmoid", "elu", "softplus", None])
def test_a_written_network_is_read_as_a_runtime_runs_it(activation):
    random = np.random.default_rng(0)
    points, w1, b1, w2, b2 = (
        random.normal(size=s).astype(np.float32) for s in ((30, 2), (4, 2), 4, (1, 4), 1)
    )
    model = dense_model([(w1, b1, activation), (w2, b2)], "layers")
    [theirs] = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"input": points})
    problem = problem_of("net[0]", networks={"net": {"file": model, "inputs": ["x", "y"]}})
    ours = Samples(problem.graph, {"x": points[:, 0], "y": points[:, 1]}, len(points))[problem.reward]
    np.testing.assert_allclose(ours, theirs.ravel(), atol=1e-5)
    assert {node.payload.arithmetic for node in problem.graph.nodes if node.op is Op.NETWORK} == {"float32"}
