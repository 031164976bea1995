"""Converts cases to and from their JSON documents."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from conformance.core.case import GRAPH, LOWERING_CHOICES, OUTPUT, Case, Node
from conformance.core.errors import ConformanceError, make_unknown_name_error
from conformance.core.json_values import encode_attrs, encode_tensor
from conformance.core.tensor import TensorType
from conformance.evaluation.tensor_format import (
    QuantizationDocument,
    TensorDocument,
    check_size,
    convert_document,
    decode_array,
    decode_quantization,
    decode_tensor,
)
from conformance.graphs.analysis import ReferenceFailureError, analyze_graph
from conformance.ops import get_op

MAX_NODES = 1000


class _InputDocument(TensorDocument):
    constant: bool | None = None


class _CommonFields(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    inputs: dict[str, Any]
    lowering: dict[str, str] = {}
    expected: dict[str, Any] | None = None
    atol: Annotated[float, msgspec.Meta(ge=0)] | None = None
    source: str | None = None


class _OpDocument(_CommonFields, kw_only=True):
    op: str
    attrs: dict[str, Any] = {}
    output_quantization: QuantizationDocument | None = None


class _NodeDocument(msgspec.Struct, forbid_unknown_fields=True):
    op: str
    inputs: list[str]
    output: str
    attrs: dict[str, Any] = {}
    output_quantization: QuantizationDocument | None = None


class _GraphDocument(_CommonFields, kw_only=True):
    nodes: Annotated[list[_NodeDocument], msgspec.Meta(min_length=1, max_length=MAX_NODES)]
    outputs: Annotated[list[str], msgspec.Meta(min_length=1)]
    op: Literal["graph"] = "graph"


def decode_case(document: Any) -> Case:
    """Return the case of a parsed JSON document, or raise `ConformanceError` with the cause."""
    if isinstance(document, dict) and ("nodes" in document or document.get("op") == GRAPH):
        return _decode_graph(convert_document(document, _GraphDocument, "graph"))
    return _decode_op(convert_document(document, _OpDocument, "case"))


def _decode_op(fields: _OpDocument) -> Case:
    op = get_op(fields.op)
    inputs, common = _decode_common_fields(
        fields, op.get_input_names(fields.inputs), TensorDocument
    )
    expects_error = fields.expected == {"error": True}
    has_output = fields.expected is not None and not expects_error
    case = Case.from_op(
        op.name,
        inputs,
        op.parse_attrs(fields.attrs),
        expected=decode_tensor(fields.expected, "expected") if has_output else None,
        expects_error=expects_error,
        atol=fields.atol,
        **common,
    )
    document = fields.output_quantization or QuantizationDocument()
    if quantization := decode_quantization(document, None, "output_quantization"):
        if not op.takes_quantization:
            raise ConformanceError(f"{op.name} keeps its input's quantization; it takes no other")
        case = replace(case, quantization=case.quantization | {OUTPUT: quantization})
    # A refusal or a failure of the op is a verdict, not a format error.
    output_type = None
    with suppress(Exception):
        output_type = op.infer_type(case)
    check_size(output_type.shape if output_type else (), "the output")
    decode_quantization(document, output_type, "output_quantization")
    return case


def _decode_graph(fields: _GraphDocument) -> Case:
    inputs, common = _decode_common_fields(fields, fields.inputs, _InputDocument)
    defined, nodes = set(inputs), []
    for index, node in enumerate(fields.nodes):
        description = f"node {index}"
        try:
            if node.op == GRAPH:
                raise ConformanceError("a node cannot be a graph")
            op = get_op(node.op)
            op.get_parameter_names(len(node.inputs))
            attrs = op.parse_attrs(node.attrs)
        except ConformanceError as error:
            raise ConformanceError(f"{description}: {error}") from None
        if undefined := [name for name in node.inputs if name not in defined]:
            raise ConformanceError(
                f"{description}: {undefined[0]!r} is no input or earlier node's output"
            )
        if node.output in defined:
            raise ConformanceError(f"{description}: the name {node.output!r} is defined twice")
        defined.add(node.output)
        nodes.append(Node(op.name, tuple(node.inputs), attrs, node.output))
        document = node.output_quantization or QuantizationDocument()
        if quantization := decode_quantization(document, None, description):
            common["quantization"][node.output] = quantization
    if undefined := [name for name in fields.outputs if name not in defined - inputs.keys()]:
        raise ConformanceError(f"outputs: {undefined[0]!r} is no node's output")
    if len(set(fields.outputs)) < len(fields.outputs):
        raise ConformanceError("outputs: a name is listed twice")
    constants = frozenset(name for name, each in fields.inputs.items() if each.get("constant"))
    outputs = tuple(fields.outputs)
    case = Case(inputs, tuple(nodes), outputs, is_graph=True, constants=constants, **common)
    if fields.expected is not None:
        if len(outputs) > 1:
            raise ConformanceError(f"expected is for a graph with one output, not {len(outputs)}")
        case = replace(case, expected=decode_tensor(fields.expected, "expected"), atol=fields.atol)
    # A failure of a reference op is no format error.
    with suppress(ReferenceFailureError):
        case = analyze_graph(case).case
    return case


def _decode_common_fields(
    fields: _CommonFields, input_names: Iterable[str], schema: type[TensorDocument]
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Return the inputs, and the other arguments of `Case` that ops and graphs share."""
    inputs, quantizations = {}, {}
    for name in input_names:
        description = f"input {name}"
        tensor = convert_document(fields.inputs[name], schema, description)
        inputs[name] = array = decode_array(tensor, description)
        if quantization := decode_quantization(
            tensor, TensorType(array.dtype, array.shape), description
        ):
            quantizations[name] = quantization
    for name, value in fields.lowering.items():
        if name not in LOWERING_CHOICES:
            raise make_unknown_name_error("lowering choice", name, LOWERING_CHOICES)
        if value not in LOWERING_CHOICES[name]:
            raise make_unknown_name_error(name, value, LOWERING_CHOICES[name])
    common = {"lowering": fields.lowering, "quantization": quantizations, "source": fields.source}
    return inputs, common


def encode_case(case: Case) -> dict[str, Any]:
    """Return the JSON document of `case`, without the fields that are at their default."""
    inputs = {
        name: encode_tensor(array)
        | _encode_quantization(case, name)
        | ({"constant": True} if name in case.constants else {})
        for name, array in case.inputs.items()
    }
    lowering = {k: v for k, v in case.lowering.items() if v != LOWERING_CHOICES[k][0]} or None
    if case.is_graph:
        nodes = [_encode_node(case, node) for node in case.nodes]
        document = {"inputs": inputs, "nodes": nodes, "outputs": list(case.outputs)}
        stated = None if case.expected is None else encode_tensor(case.expected)
        rest = {"lowering": lowering, "expected": stated, "atol": case.atol, "source": case.source}
        return _drop_none(document | rest)
    op = get_op(case.op)
    expected = None
    if case.expected is not None:
        quantized_name = OUTPUT if op.takes_quantization else op.get_data_name(case)
        expected = encode_tensor(case.expected) | _encode_quantization(case, quantized_name)
    return _drop_none(
        {
            "op": case.op,
            "inputs": inputs,
            "attrs": encode_attrs(op.get_explicit_attrs(case)),
            "output_quantization": _encode_quantization(case, OUTPUT) or None,
            "lowering": lowering,
            "expected": {"error": True} if case.expects_error else expected,
            "atol": case.atol,
            "source": case.source,
        }
    )


def _encode_node(case: Case, node: Node) -> dict[str, Any]:
    return _drop_none(
        {
            "op": node.op,
            "inputs": list(node.inputs),
            "attrs": encode_attrs(get_op(node.op).get_explicit_attrs(node)) or None,
            "output": node.output,
            "output_quantization": _encode_quantization(case, node.output) or None,
        }
    )


def _encode_quantization(case: Case, name: str) -> dict[str, Any]:
    fields = case.quantization[name]._asdict() if name in case.quantization else {}
    return {key: list(v) if isinstance(v, tuple) else v for key, v in fields.items()}


def _drop_none(document: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in document.items() if value is not None}
