"""The wire format of every worker: one line of JSON, followed by `bytes` raw bytes."""

import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from conformance.core.case import OUTPUT, Case, Node
from conformance.core.dtypes import DTYPES, get_dtype_name
from conformance.core.json_values import decode_attr, encode_attrs
from conformance.core.tensor import Quantization, Shape, TensorType

PROTOCOL = 1
_encode_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class Request(NamedTuple):
    """A case with what is inferred from it. Both mappings are empty if the case is invalid.

    Attributes:
        case: The case to run.
        types: The type of each node's output, by name.
        bounds: Per fed input with dynamic axes, a shape that is larger along exactly those axes.
            The case is also valid at these shapes.
    """

    case: Case
    types: Mapping[str, TensorType]
    bounds: Mapping[str, Shape] = {}

    @property
    def output(self) -> TensorType | None:
        """The type of the first output."""
        return self.types.get(self.case.outputs[0])

    def get_signature(self, name: str) -> list[int | None]:
        """Return the shape of the input `name`, with None for each dynamic axis."""
        shape = self.case.inputs[name].shape
        bound = self.bounds.get(name, shape)
        return [n if n == limit else None for n, limit in zip(shape, bound, strict=True)]


def encode_message(header: dict[str, Any], payload: bytes = b"") -> bytes:
    return f"{_encode_json(header | {'bytes': len(payload)})}\n".encode() + payload


def encode_type(tensor_type: TensorType) -> dict[str, Any]:
    dtype, shape, quantization = tensor_type
    fields = {"dtype": get_dtype_name(dtype), "shape": shape}
    return fields | quantization._asdict() if quantization else fields


def encode_request(request: Request, **extra: Any) -> bytes:
    """Serialize `request`. `extra` holds further header fields."""
    case, types, bounds = request
    inputs = [{"name": name, **encode_type(each)} for name, each in case.input_types.items()]
    header: dict[str, Any] = {"op": case.op, "inputs": inputs, "lowering": case.lowering}
    if bounds:
        header["bounds"] = bounds
    if case.is_graph:
        header["nodes"] = [
            node._asdict()
            | {"attrs": encode_attrs(node.attrs), "type": encode_type(types[node.output])}
            for node in case.nodes
        ]
        header |= {"outputs": case.outputs, "constants": sorted(case.constants)}
    else:
        header["attrs"] = encode_attrs(case.attrs)
        header["output"] = encode_type(types[OUTPUT]) if types else None
        if OUTPUT in case.quantization:
            # An invalid case has no output type, but its model still needs this.
            header["output_quantization"] = case.quantization[OUTPUT]._asdict()
    return encode_message(header | extra, b"".join(x.tobytes() for x in case.inputs.values()))


def decode_request(header: dict[str, Any], payload: bytes) -> Request:
    """Invert `encode_request`, given the parsed header line and the bytes that follow it."""
    inputs, quantization, offset = {}, {}, 0
    for tensor in header["inputs"]:
        array = np.frombuffer(payload, DTYPES[tensor["dtype"]], math.prod(tensor["shape"]), offset)
        offset += array.nbytes
        # The copy is aligned and writable, as a caller's array would be.
        inputs[tensor["name"]] = array.reshape(tensor["shape"]).copy()
        if "scale" in tensor:
            quantization[tensor["name"]] = _decode_quantization(tensor)
    fields = {"lowering": header["lowering"], "quantization": quantization}
    bounds = {name: tuple(shape) for name, shape in header.get("bounds", {}).items()}
    if "nodes" not in header:
        if "output_quantization" in header:
            quantization[OUTPUT] = _decode_quantization(header["output_quantization"])
        case = Case.from_op(header["op"], inputs, _decode_attrs(header), **fields)
        types = {OUTPUT: _decode_type(header["output"])} if header["output"] else {}
        return Request(case, types, bounds)
    nodes = tuple(
        Node(node["op"], tuple(node["inputs"]), _decode_attrs(node), node["output"])
        for node in header["nodes"]
    )
    types = {node["output"]: _decode_type(node["type"]) for node in header["nodes"]}
    quantization |= {name: each.quantization for name, each in types.items() if each.quantization}
    outputs, constants = tuple(header["outputs"]), frozenset(header["constants"])
    case = Case(inputs, nodes, outputs, is_graph=True, constants=constants, **fields)
    return Request(case, types, bounds)


def _decode_attrs(call: dict[str, Any]) -> dict[str, Any]:
    return {name: decode_attr(value) for name, value in call["attrs"].items()}


def _decode_type(fields: dict[str, Any]) -> TensorType:
    quantization = _decode_quantization(fields) if "scale" in fields else None
    return TensorType(DTYPES[fields["dtype"]], tuple(fields["shape"]), quantization)


def _decode_quantization(fields: dict[str, Any]) -> Quantization:
    scale, zero_point = fields["scale"], fields["zero_point"]
    if isinstance(scale, list):
        return Quantization(tuple(scale), tuple(zero_point))
    return Quantization(scale, zero_point)
