"""Reads a .tflite file, which is mapped and never copied."""

import math
import mmap
import stat
import struct
import sys
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

import numpy as np

from conformance.backends.catalog import find_litert_package
from conformance.core.case import MAX_RANK
from conformance.core.dtypes import DTYPES
from conformance.core.errors import ConformanceError
from conformance.core.tensor import Quantization
from conformance.workflows.audit.graph import Entry, Graph, Node, Subgraph, Tensor

SCHEMA_VERSION = 3
# Tensors, nodes, buffers and the like, in all.
MAX_TABLES = 1_000_000
_MAX_OPERANDS = 1 << 16
_OMITTED_INPUT = -1
_DAMAGED = "the file is truncated or damaged"


def read_model(path: Path) -> Graph:
    try:
        return _ModelReader(_map_file(path)).read_graph(path)
    except OSError as error:
        raise ConformanceError(f"{path}: cannot read the file: {error.strerror}") from None
    except ConformanceError as error:
        raise ConformanceError(f"{path}: {error}") from None


class _MappedFile(mmap.mmap):
    """The flatbuffers library reads a string as a slice, which would stop at the end unnoticed."""

    sliced_bytes = 0

    def __getitem__(self, part: Any) -> Any:
        self.sliced_bytes += part.stop - part.start
        # Tables may share a string, but not so often that the copies far exceed the file size.
        if part.stop > len(self) or self.sliced_bytes > 4 * len(self):
            raise IndexError
        return super().__getitem__(part)


def _map_file(path: Path) -> _MappedFile:
    # Opening a pipe would wait for its writer.
    if not stat.S_ISREG(path.stat().st_mode):
        raise ConformanceError("not a regular file; give a .tflite file")
    with path.open("rb") as file:
        start = file.read(8)
        if not start:
            raise ConformanceError("the file is empty")
        if start[4:] != b"TFL3":
            raise ConformanceError("not a TFLite model: it lacks the identifier TFL3")
        return _MappedFile(file.fileno(), 0, access=mmap.ACCESS_READ)


@cache
def _load_schema() -> Any:
    """LiteRT's generated schema, loaded by path: importing its package loads the runtime."""
    path = find_litert_package() / "schema_py_generated.py"
    spec = spec_from_file_location(f"{__name__}_schema", path)
    assert spec and spec.loader
    schema = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(schema)
    return schema


@cache
def _get_enum_names(enum: str) -> dict[int, str]:
    return {v: k for k, v in vars(getattr(_load_schema(), enum)).items() if k.isupper()}


def _unpack_model(file: _MappedFile) -> Any:
    schema = _load_schema()
    try:
        root = schema.Model.GetRootAs(file)
        if root.Version() != SCHEMA_VERSION:
            raise ConformanceError(f"its schema version is {root.Version()}, not {SCHEMA_VERSION}")
        _check_table_count(root, len(file))
        return schema.ModelT.InitFromObj(root)
    except struct.error, IndexError, TypeError, ValueError:
        raise ConformanceError(
            f"{_DAMAGED}: a part of the model lies outside its {len(file):,} bytes"
        ) from None


def _check_table_count(root: Any, file_size: int) -> None:
    """A damaged length must not start a loop of millions of steps."""
    lists = "Subgraphs", "Buffers", "OperatorCodes", "Metadata", "SignatureDefs"
    count = sum(getattr(root, f"{name}Length")() for name in lists)
    # Each table takes an offset of four bytes in its list.
    limit = min(MAX_TABLES, file_size // 4)
    for subgraph_index in range(root.SubgraphsLength()):
        if count > limit:
            break
        subgraph = root.Subgraphs(subgraph_index)
        count += subgraph.TensorsLength() + subgraph.OperatorsLength()
    if count > file_size // 4:
        raise ConformanceError(f"{_DAMAGED}: it lists more parts than {file_size:,} bytes hold")
    if count > MAX_TABLES:
        raise ConformanceError(f"it lists over {MAX_TABLES:,} tensors, nodes and buffers")


class _ModelReader:
    def __init__(self, file: _MappedFile) -> None:
        self._model = model = _unpack_model(file)
        if not model.subgraphs:
            raise ConformanceError("the model has no subgraph")
        content = np.frombuffer(file, np.uint8)
        self._buffers = [_read_buffer(content, *pair) for pair in enumerate(model.buffers or ())]
        self._builtins = [_get_builtin_name(code) for code in model.operatorCodes or ()]
        # In files from before `has_rank`, it is false throughout and an empty shape is a scalar's.
        self._marks_ranks = any(t.hasRank for s in model.subgraphs for t in s.tensors or ())

    def read_graph(self, path: Path) -> Graph:
        subgraphs = [self._read_subgraph(*pair) for pair in enumerate(self._model.subgraphs)]
        entries = {}
        for signature in self._model.signatureDefs or ():
            key, number = _decode_text(signature.signatureKey), signature.subgraphIndex
            _require_index(f"signature {key!r}", "subgraph", number, len(subgraphs))
            inputs = {_decode_text(each.name): each.tensorIndex for each in signature.inputs or ()}
            for index in inputs.values():
                _require_index(
                    f"signature {key!r}", "tensor", index, len(subgraphs[number].tensors)
                )
            entries[number] = Entry(number, key, inputs)
        if 0 not in entries:
            entries[0] = Entry(0, None, {str(index): index for index in subgraphs[0].inputs})
        return Graph(path, subgraphs, list(entries.values()))

    def _read_subgraph(self, number: int, subgraph: Any) -> Subgraph:
        location = f"subgraph {number}"
        tensors = [
            self._read_tensor(f"{location}, tensor {index}", tensor)
            for index, tensor in enumerate(subgraph.tensors or ())
        ]
        nodes = [
            self._read_node(f"{location}, node {index}", operator, len(tensors))
            for index, operator in enumerate(subgraph.operators or ())
        ]
        _read_tensor_indexes(location, subgraph.outputs, len(tensors))
        return Subgraph(
            tensors, _read_tensor_indexes(location, subgraph.inputs, len(tensors)), nodes
        )

    def _read_node(self, location: str, operator: Any, tensor_count: int) -> Node:
        _require_index(location, "operator code", operator.opcodeIndex, len(self._builtins))
        table = operator.builtinOptions or operator.builtinOptions2
        options = vars(table) if table else {}
        for name, value in options.items():
            if name.endswith("SubgraphIndex"):
                _require_index(location, "subgraph", value, len(self._model.subgraphs))
        return Node(
            self._builtins[operator.opcodeIndex],
            _read_tensor_indexes(location, operator.inputs, tensor_count),
            _read_tensor_indexes(location, operator.outputs, tensor_count),
            options,
        )

    def _read_tensor(self, location: str, tensor: Any) -> Tensor:
        shape = _read_integers(location, tensor.shape, "axes", MAX_RANK)
        signature = _read_integers(location, tensor.shapeSignature, "axes", MAX_RANK) or shape
        # Some writers mark a dynamic size in the shape itself.
        if min(shape, default=0) < -1 or len(signature) != len(shape):
            raise ConformanceError(
                f"{location} has the shape {shape} and the signature {signature}"
            )
        sizes = tuple(
            None if min(pair) < 0 else pair[0] for pair in zip(shape, signature, strict=True)
        )
        # Buffer 0 is empty by convention, and need not be there.
        _require_index(location, "buffer", tensor.buffer, len(self._buffers) or 1)
        content = self._buffers[tensor.buffer] if self._buffers else None
        dtype = _get_enum_names("TensorType").get(tensor.type, f"number {tensor.type}").lower()
        value = None
        if content is not None and dtype in DTYPES and tensor.sparsity is None:
            byte_count = math.prod(shape) * DTYPES[dtype].itemsize
            # LiteRT ignores bytes past the tensor's end, such as alignment padding.
            if byte_count > content.size or -1 in shape:
                raise ConformanceError(
                    f"{location} is {dtype} {shape}, which takes {byte_count:,} bytes, "
                    f"but its buffer has {content.size:,}"
                )
            value, sizes = content[:byte_count].view(DTYPES[dtype]).reshape(shape), tuple(shape)
        elif dtype in DTYPES and sizes in ((0,), (0, 2)):
            # An empty list, of axes or of paddings, is a constant without a buffer.
            value = np.zeros(shape, DTYPES[dtype])
        has_rank = shape or tensor.hasRank or content is not None or not self._marks_ranks
        return Tensor(
            _decode_text(tensor.name),
            dtype,
            tuple(map(abs, shape)),
            sizes if has_rank else None,
            _read_quantization(location, tensor.quantization),
            content is not None or bool(tensor.externalBuffer),
            value,
            # Old converters give a bias the quantized dimension of its filters.
            tensor.quantization.quantizedDimension if tensor.quantization and len(shape) > 1 else 0,
        )


def _read_buffer(file: np.ndarray, number: int, buffer: Any) -> np.ndarray | None:
    # A large model keeps its weights after the flatbuffer. Offsets 0 and 1 mean that it does not.
    if buffer.offset > 1:
        if (end := buffer.offset + buffer.size) > file.size:
            raise ConformanceError(
                f"{_DAMAGED}: buffer {number} ends at byte {end:,} of {file.size:,}"
            )
        return file[buffer.offset : end] if buffer.size else None
    return buffer.data if buffer.data is not None and len(buffer.data) else None


def _get_builtin_name(code: Any) -> str:
    # Old files have only the 8-bit field; new ones cap it at 127.
    number = max(code.builtinCode, code.deprecatedBuiltinCode)
    name = _get_enum_names("BuiltinOperator").get(number, f"builtin {number}")
    return f"CUSTOM {_decode_text(code.customCode)}" if name == "CUSTOM" else name


def _read_quantization(location: str, table: Any) -> Quantization | None:
    if table is None or table.scale is None or not len(table.scale):
        return None
    if table.zeroPoint is None or len(table.zeroPoint) not in (1, len(table.scale)):
        raise ConformanceError(
            f"{location} has {len(table.scale)} scales, but no zero point for each"
        )
    if len(table.scale) == 1:
        return Quantization(float(table.scale[0]), int(table.zeroPoint[0]))
    zero_points = np.broadcast_to(table.zeroPoint, len(table.scale))
    return Quantization(tuple(table.scale.tolist()), tuple(zero_points.tolist()))


def _read_tensor_indexes(location: str, vector: Any, count: int) -> list[int]:
    numbers = [
        n
        for n in _read_integers(location, vector, "operands", _MAX_OPERANDS)
        if n != _OMITTED_INPUT
    ]
    for number in numbers:
        _require_index(location, "tensor", number, count)
    return numbers


def _read_integers(location: str, vector: Any, noun: str, limit: int) -> list[int]:
    if vector is not None and len(vector) > limit:
        raise ConformanceError(f"{location} has {len(vector):,} {noun}; the limit is {limit:,}")
    return [] if vector is None else vector.tolist()


def _require_index(location: str, noun: str, index: int, count: int) -> None:
    if not 0 <= index < count:
        raise ConformanceError(f"{location} names {noun} {index}, but there are {count}")


def _decode_text(content: bytes | None) -> str:
    return (content or b"").decode(errors="replace")
