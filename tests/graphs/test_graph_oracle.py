"""The interval oracle accepts every legitimate evaluation of a graph, and little else."""

import numpy as np
import pytest
from graph_documents import make_graph, make_node, make_tensor, prepare_graph

from conformance import judge
from conformance.core.errors import ConformanceError
from conformance.evaluation.case_format import decode_case, encode_case
from conformance.evaluation.case_stream import CaseStream
from conformance.graphs.analysis import make_call
from conformance.graphs.bounds import TensorBounds
from conformance.ops import get_op
from conformance.oracle.accepted import Interval


def prepare_scaled_product(x, weights, scale):
    inputs = {
        name: make_tensor(list(array.shape), array.ravel().tolist())
        for name, array in {"x": x, "w": weights, "s": scale}.items()
    }
    nodes = make_node("t", "matmul", "x", "w"), make_node("y", "multiply", "t", "s")
    return prepare_graph(inputs, *nodes)


def test_exact_data_accepts_only_the_exact_value():
    x, weights = np.float32([[1, 2], [3, 4]]), np.float32([[5], [-6]])
    case = prepare_scaled_product(x, weights, np.float32(0.5)).case
    expected = x @ weights / 2
    assert judge(case, expected) is None
    assert judge(case, np.nextafter(expected, np.float32(np.inf))).kind == "values"


def test_a_scale_may_be_folded_into_weights_whose_terms_cancel():
    x, scale = np.float32([[1000, 1001, 3]]), np.float32(0.1)
    weights = np.float32([[7], [-7], [3]])
    case = prepare_scaled_product(x, weights, scale).case
    folded, unfolded = x @ (weights * scale), x @ weights * scale
    assert abs(folded - unfolded) > 20 * np.spacing(unfolded)
    assert judge(case, folded) is judge(case, unfolded) is None


def test_constants_may_be_reassociated():
    x, first, second = np.float32([-4096, 4096, 0.001])
    inputs = {
        k: make_tensor([], [float(v)]) for k, v in zip("xab", (x, first, second), strict=True)
    }
    case = prepare_graph(
        inputs, make_node("t", "add", "x", "a"), make_node("y", "add", "t", "b")
    ).case
    assert x + (first + second) != second
    assert judge(case, x + (first + second)) is judge(case, second) is None


def test_a_float16_intermediate_fails():
    random = np.random.default_rng(0)
    x, weights = (random.uniform(1, 2, shape).astype(np.float32) for shape in [(4, 8), (8, 4)])
    case = prepare_scaled_product(x, weights, np.float32(0.3)).case
    assert judge(case, x @ weights * np.float32(0.3)) is None
    assert judge(case, np.float32(np.float16(x @ weights)) * np.float32(0.3)).kind == "values"


def test_a_free_element_frees_only_what_depends_on_it():
    inputs = {"x": make_tensor([2], [-1, 4]), "c": make_tensor([], [0])}
    nodes = make_node("t", "rsqrt", "x"), make_node("y", "maximum", "t", "c")
    case = prepare_graph(inputs, *nodes).case
    assert judge(case, np.float32([123, 0.5])) is None
    assert judge(case, np.float32([0, 0.51])).kind == "values"


def test_a_sample_on_the_border_of_a_crop_may_be_extrapolated():
    inputs = {
        "x": make_tensor([1, 1, 2, 1]),
        "boxes": make_tensor([1, 4], [0, 1, 1, 0]),
        "indices": make_tensor([1], [0], "int32"),
    }
    crop = make_node("t", "crop_and_resize", *inputs, crop_size=[1, 4], extrapolation_value=7)
    prepared = prepare_graph(inputs, crop, make_node("y", "relu", "t"))
    output = prepared.reference_outcome.output.copy()
    output[0, 0, 3] = 7
    assert judge(prepared.case, output) is None
    output[0, 0, 1] = 7
    assert judge(prepared.case, output).kind == "values"


def test_each_output_is_compared():
    nodes = make_node("a", "relu", "x"), make_node("b", "add", "x", "x")
    case = prepare_graph({"x": make_tensor([2])}, *nodes, outputs=["a", "b"]).case
    x = case.inputs["x"]
    assert judge(case, [x, x + x]) is None
    assert judge(case, [x, x]).detail.endswith("(output b)")
    assert judge(case, [x]).detail == "returns 1 outputs, not 2"


def evaluate_with_extreme_errors(prepared, random):
    """Evaluate each node with the lowest or highest output that its own op's oracle accepts."""
    case = prepared.case
    tensors = {
        name: TensorBounds(x, case.quantization.get(name)) for name, x in case.inputs.items()
    }
    for node in case.nodes:
        op, expected = get_op(node.op), prepared.graph.tensors[node.output]
        call = make_call(node, tensors, (), case.lowering, expected.quantization)
        value = np.asarray(op.reference(*call.inputs.values(), **op.get_keywords(call)))
        accepted = op.oracle and op.oracle(call, value.shape)
        if isinstance(accepted, Interval):
            is_low = random.random(value.shape if random.random() < 0.5 else ()) < 0.5
            extreme = np.where(is_low, accepted.low, accepted.high).astype(value.dtype)
            value = np.where(accepted.find_mismatches(extreme) | accepted.free, value, extreme)
        tensors[node.output] = TensorBounds(value, expected.quantization)
    return [tensors[name].value for name in case.outputs]


@pytest.mark.slow
def test_any_kernels_that_pass_alone_pass_in_a_graph():
    stream, differing_count = CaseStream("graph", 3), 0
    for index in range(400):
        prepared = stream.get_case(index)
        outputs = evaluate_with_extreme_errors(prepared, np.random.default_rng(index))
        assert judge(prepared.case, outputs) is None, encode_case(prepared.case)
        differing_count += not np.array_equal(outputs[0], prepared.reference_outcome.output)
    assert differing_count > 50


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (make_node("y", "transpose", "x", permutation=[0]), r"node 0 \(transpose\)"),
        (make_node("y", "tile", "x", multiples=[10**5, 10**5]), "exceed"),
        (make_node("y", "graph", "x"), "cannot be a graph"),
    ],
)
def test_an_invalid_graph_is_refused_with_its_node(node, message):
    with pytest.raises(ConformanceError, match=message):
        decode_case(make_graph({"x": make_tensor([2, 2])}, node))
