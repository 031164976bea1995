"""Which axes are dynamic, and their bounds."""

import json

import numpy as np
import pytest

from conformance.core.case import Case
from conformance.evaluation.case_format import decode_case
from conformance.evaluation.prepared_case import PreparedCase
from conformance.ops import get_op
from conformance.worker.protocol import decode_request

DYNAMIC = {"shapes": "dynamic"}


def make_request(op, shapes, attrs=(), **lowering):
    inputs = {name: np.ones(shape, np.float32) for name, shape in shapes.items()}
    case = Case.from_op(op, inputs, get_op(op).defaults | dict(attrs), lowering=DYNAMIC | lowering)
    header, _, payload = PreparedCase(case).encoded_request.partition(b"\n")
    return decode_request(json.loads(header), payload)


@pytest.mark.parametrize(
    ("op", "shapes", "attrs", "expected"),
    [
        ("reverse", {"x": (2, 0)}, {"axes": [0]}, {"x": (4, 2)}),
        ("depth_to_space", {"x": (1, 2, 3, 4)}, {"block_size": 2}, {"x": (3, 4, 5, 4)}),
        ("matmul", {"x": (2, 3), "y": (3, 4)}, {}, {"x": (4, 5), "y": (5, 4)}),
        ("add", {"x": (1, 5), "y": (3, 5)}, {}, {"x": (1, 7), "y": (3, 7)}),
        ("reverse", {"x": (60, 1, 60)}, {"axes": [0]}, {"x": (62, 3, 62)}),
        ("reverse", {"x": (3600, 1, 1)}, {"axes": [0]}, {"x": (3602, 3, 1)}),
        ("reshape", {"x": (2, 3)}, {"shape": [6]}, {}),
        ("reverse", {"x": (2,)}, {"axes": [5]}, {}),
    ],
)
def test_an_axis_is_dynamic_if_the_case_is_valid_at_other_sizes(op, shapes, attrs, expected):
    assert make_request(op, shapes, attrs).bounds == expected


def test_a_constant_fixes_the_axes_that_must_match_it():
    request = make_request("matmul", {"x": (2, 3), "y": (3, 4)}, operands="constant")
    assert (request.get_signature("x"), request.get_signature("y")) == ([None, 3], [3, 4])


def test_every_node_of_a_graph_constrains_the_axes():
    x = {"dtype": "float32", "shape": [2, 3], "data": [1] * 6}
    w = {"dtype": "float32", "shape": [2, 1], "data": [1, 2], "constant": True}
    nodes = [
        {"op": "transpose", "inputs": ["x"], "attrs": {"permutation": [1, 0]}, "output": "t"},
        {"op": "matmul", "inputs": ["t", "w"], "output": "y"},
    ]
    graph = {"inputs": {"x": x, "w": w}, "nodes": nodes, "outputs": ["y"]}
    assert PreparedCase(decode_case(graph | {"lowering": DYNAMIC})).request.bounds == {"x": (2, 5)}
    assert PreparedCase(decode_case(graph)).request.bounds == {}
