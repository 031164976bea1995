"""A model as .tflite bytes.

The Python flatbuffers builder takes several times as long as the interpreter, so it builds only
one skeleton per graph structure. A flatbuffer's offsets point forward, so each case appends its
shapes, constants and options to a copy and points the skeleton's placeholders at them.
"""

import struct
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from conformance.core.dtypes import get_dtype_name
from conformance.core.tensor import Quantization

# TFLite's readers expect tensor data on this boundary.
_ALIGNMENT = 16
_PLACEHOLDER = object()


class TensorEntry(NamedTuple):
    dtype: np.dtype
    shape: Sequence[int]
    quantization: Quantization | None
    constant: np.ndarray | None
    quantized_axis: int = 0


class Node(NamedTuple):
    builtin: str
    inputs: tuple[int, ...]
    output: int
    # A table of the schema's object API.
    options: Any
    version: int
    # For a StableHLO op with a reduction body: the body's one builtin, and its scalars' dtype.
    # The n-th node that has a body refers to subgraph n.
    body: tuple[str, np.dtype] | None = None


def serialize_model(
    tensors: Sequence[TensorEntry],
    nodes: Sequence[Node],
    inputs: Sequence[int],
    outputs: Sequence[int],
) -> bytes:
    layout: Any = tuple((*node[:3], type(node.options), node.version, node.body) for node in nodes)
    skeleton, fields = _build_skeleton(
        tuple(
            (each.quantization is not None, each.constant is not None, each.quantized_axis)
            for each in tensors
        ),
        layout,
        tuple(inputs),
        tuple(outputs),
    )
    model = bytearray(skeleton)
    for position, encoded in zip(fields, _encode_open_fields(tensors, nodes), strict=True):
        if isinstance(encoded, int):
            model[position] = encoded
            continue
        content, aligned_at, entry = encoded
        model += bytes(-(len(model) + aligned_at) % _ALIGNMENT)
        struct.pack_into("<I", model, position, len(model) + entry - position)
        model += content
    return bytes(model)


def _encode_open_fields(
    tensors: Sequence[TensorEntry], nodes: Sequence[Node]
) -> Iterator[int | tuple[bytes, int, int]]:
    """Yield, per placeholder in the skeleton's order: a byte, or content with two offsets into it.

    The first offset must fall on the alignment, and the field points at the second.
    """
    for dtype, shape, quantization, constant, _ in tensors:
        if constant is not None:
            yield struct.pack("<I", constant.nbytes) + constant.tobytes(), 4, 0
        if quantization is not None:
            for code, values in zip("fq", quantization, strict=True):
                entries = values if isinstance(values, tuple) else (values,)
                yield struct.pack(f"<I{len(entries)}{code}", len(entries), *entries), 4, 0
        yield struct.pack(f"<I{len(shape)}i", len(shape), *shape), 4, 0
        yield _get_tensor_type(dtype)
    for node in nodes:
        if node.options is not None:
            builder = flatbuffers.Builder(256)
            builder.Finish(node.options.Pack(builder))
            table = bytes(builder.Output())
            yield table, 0, int.from_bytes(table[:4], "little")


@lru_cache(maxsize=1024)
def _build_skeleton(
    tensors: tuple[tuple[bool, bool, int], ...],
    nodes: tuple[tuple[str, tuple[int, ...], int, type, int, tuple[str, np.dtype] | None], ...],
    inputs: tuple[int, ...],
    outputs: tuple[int, ...],
) -> tuple[bytes, list[int]]:
    """Return the model without its values, and the position of each placeholder field."""
    builder = flatbuffers.Builder(1024)
    placeholder_offsets: list[int] = []

    def add_int_vector(values: Sequence[int]) -> int:
        return builder.CreateNumpyVector(np.array(values, np.int32))

    def add_table_vector(offsets: list[int]) -> int:
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    placeholder = add_int_vector([])

    def add_table(name: str, **fields: Any) -> int:
        getattr(schema, f"{name}Start")(builder)
        for field, value in fields.items():
            if value is not None:
                getattr(schema, f"{name}Add{field}")(
                    builder, placeholder if value is _PLACEHOLDER else value
                )
            if value is _PLACEHOLDER:
                placeholder_offsets.append(builder.Offset())
        return builder.EndObject()

    buffers, entries = [add_table("Buffer")], []
    codes: list[int] = []
    for quantized, constant, axis in tensors:
        if constant:
            buffers.append(add_table("Buffer", Data=_PLACEHOLDER))
        scales = (
            add_table(
                "QuantizationParameters",
                Scale=_PLACEHOLDER,
                ZeroPoint=_PLACEHOLDER,
                QuantizedDimension=axis,
            )
            if quantized
            else None
        )
        buffer = len(buffers) - 1 if constant else 0
        entries.append(
            add_table(
                "Tensor", Shape=_PLACEHOLDER, Type=_PLACEHOLDER, Buffer=buffer, Quantization=scales
            )
        )

    def add_operator(
        builtin: str, operands: Sequence[int], result: int, options: type, version: int
    ) -> int:
        code = getattr(schema.BuiltinOperator, builtin)
        codes.append(
            add_table(
                "OperatorCode",
                DeprecatedBuiltinCode=min(code, 127),
                BuiltinCode=code,
                Version=version,
            )
        )
        links = {"Inputs": add_int_vector(operands), "Outputs": add_int_vector([result])}
        return add_table(
            "Operator", OpcodeIndex=len(codes) - 1, **links, **_get_options_fields(options)
        )

    def add_subgraph(
        entries: list[int], operators: list[int], inputs: Sequence[int], outputs: Sequence[int]
    ) -> int:
        return add_table(
            "SubGraph",
            Tensors=add_table_vector(entries),
            Inputs=add_int_vector(inputs),
            Outputs=add_int_vector(outputs),
            Operators=add_table_vector(operators),
        )

    subgraphs = [
        add_subgraph(entries, [add_operator(*node[:5]) for node in nodes], inputs, outputs)
    ]
    for builtin, dtype in filter(None, (node[5] for node in nodes)):
        scalar = add_table("Tensor", Shape=add_int_vector([]), Type=_get_tensor_type(dtype))
        operator = add_operator(builtin, (0, 1), 2, type(None), 1)
        subgraphs.append(add_subgraph([scalar] * 3, [operator], (0, 1), (2,)))
    parts = {"OperatorCodes": codes, "Subgraphs": subgraphs, "Buffers": buffers}
    builder.Finish(
        add_table("Model", Version=3, **{k: add_table_vector(v) for k, v in parts.items()}), b"TFL3"
    )
    skeleton = bytes(builder.Output())
    return skeleton, [len(skeleton) - from_end for from_end in placeholder_offsets]


def _get_tensor_type(dtype: np.dtype) -> int:
    return getattr(schema.TensorType, get_dtype_name(dtype).upper())


def _get_options_fields(options: type) -> dict[str, Any]:
    if options is type(None):
        return {}
    name = options.__name__.removesuffix("T")
    union = "BuiltinOptions" if hasattr(schema.BuiltinOptions, name) else "BuiltinOptions2"
    return {f"{union}Type": getattr(getattr(schema, union), name), union: _PLACEHOLDER}
