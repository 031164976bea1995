"""The lowering choice `indexing_kernel` selects LiteRT's StableHLO gather and scatter kernels."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from conformance.backends.litert.lowerings import LITERT
from conformance.backends.litert.model import Model
from conformance.core.case import Case
from conformance.evaluation.prepared_case import PreparedCase

MATRIX = np.float32([[1, 2, 3], [4, 5, 6]])
CASES = [
    (
        "gather",
        {"x": MATRIX, "indices": np.int64([2, 0])},
        {"axis": -1, "batch_dims": 0},
        [[3, 1], [6, 4]],
    ),
    ("gather_nd", {"x": MATRIX, "indices": np.int32([[1, 2], [0, 1]])}, {}, [6, 2]),
    (
        "scatter_nd",
        {"indices": np.int32([[1], [1]]), "updates": MATRIX},
        {"shape": [2, 3]},
        [[0, 0, 0], [5, 7, 9]],
    ),
]


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["builtin", "stablehlo"])
@pytest.mark.parametrize(("op", "inputs", "attrs", "expected"), CASES)
def test_each_kernel_computes_the_op(kernel, op, inputs, attrs, expected):
    case = Case.from_op(op, inputs, attrs, lowering={"indexing_kernel": kernel})
    model = Model(PreparedCase(case).request, LITERT)
    stablehlo_builtin = f"STABLEHLO_{op.removesuffix('_nd').upper()}"
    assert model.nodes[-1].builtin == (op.upper() if kernel == "builtin" else stablehlo_builtin)

    interpreter = Interpreter(model_content=model.serialize_flatbuffer())
    interpreter.allocate_tensors()
    for index, values in model.feeds.items():
        interpreter.set_tensor(index, values)
    interpreter.invoke()
    assert interpreter.get_tensor(model.outputs[0].index).tolist() == expected
