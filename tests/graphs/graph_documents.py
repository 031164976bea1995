"""Short constructors for graph documents."""

import math

from conformance.evaluation.case_format import decode_case
from conformance.evaluation.prepared_case import PreparedCase


def make_tensor(shape, data=None, dtype="float32", **fields):
    data = list(range(1, math.prod(shape) + 1)) if data is None else data
    return {"dtype": dtype, "shape": shape, "data": data, **fields}


def make_node(output, op, *inputs, **attrs):
    return {"op": op, "inputs": list(inputs), "attrs": attrs, "output": output}


def make_graph(inputs, *nodes, outputs=None):
    return {"inputs": inputs, "nodes": list(nodes), "outputs": outputs or [nodes[-1]["output"]]}


def prepare_graph(*arguments, **keywords):
    return PreparedCase(decode_case(make_graph(*arguments, **keywords)))
