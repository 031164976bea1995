"""Reads the cases of an exported bundle."""

from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

import msgspec
import numpy as np

from conformance.core.case import Case
from conformance.core.dtypes import DTYPES
from conformance.core.errors import ConformanceError, make_unknown_name_error
from conformance.core.files import read_text
from conformance.core.json_values import encode_tensor
from conformance.core.tensor import TensorType
from conformance.evaluation.case_format import decode_case
from conformance.evaluation.tensor_format import check_size, convert_document
from conformance.faults.conventions import check_conventions
from conformance.ops import get_op
from conformance.workflows.golden.export import FORMAT, FORMAT_KEY, INDEX, MAX_INDEX_BYTES
from conformance.workflows.golden.tensor_files import read_tensor_file


class _TensorEntry(msgspec.Struct):
    dtype: str
    shape: list[Annotated[int, msgspec.Meta(ge=0)]]
    raw: str | None = None
    npy: str | None = None
    scale: Any = None
    zero_point: Any = None


class _CaseEntry(msgspec.Struct):
    name: str
    op: str
    inputs: dict[str, _TensorEntry]
    attrs: dict[str, Any]
    expected: dict[str, Any]
    output_quantization: dict[str, Any] | None = None
    lowering: dict[str, str] = {}
    conventions: list[str] = []
    tolerance: Annotated[float, msgspec.Meta(ge=0)] = 0


@dataclass
class Bundle:
    """The content of a bundle that decides whether an output is right.

    Attributes:
        cases: The cases. The `source` of each is its name in the bundle.
        tolerances: The accuracy budgets of the export, by "op:dtype".
        conventions: Per op, the conventions of the kernel for which it was exported.
    """

    cases: list[Case] = field(default_factory=list)
    tolerances: dict[str, float] = field(default_factory=dict)
    conventions: dict[str, list[str]] = field(default_factory=dict)


def read_bundle(path: Path, ops: tuple[str, ...] = ()) -> Bundle:
    """Read the cases of `ops`, or of all ops. `path` is the bundle's directory or its index."""
    index_path = path if path.name == INDEX and path.is_file() else path / INDEX
    try:
        index = msgspec.json.decode(read_text(index_path, MAX_INDEX_BYTES), type=dict)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ConformanceError(f"{index_path}: not the index of a bundle: {error}") from None
    if index.get(FORMAT_KEY) != FORMAT:
        raise ConformanceError(
            f"{index_path}: expected {FORMAT_KEY} {FORMAT}, got {index.get(FORMAT_KEY)!r}"
        )
    bundle = Bundle()
    for entry in convert_document(index.get("cases"), list[_CaseEntry], f"{index_path}: cases"):
        if ops and entry.op not in ops:
            continue
        try:
            case = _read_case(entry, index_path.parent)
            check_conventions(case.op, entry.conventions)
        except ConformanceError as error:
            raise ConformanceError(f"{index_path}: case {entry.name!r}: {error}") from None
        bundle.cases.append(case)
        bundle.conventions[case.op] = entry.conventions or bundle.conventions.get(case.op, [])
        if entry.tolerance:
            dtype = case.inputs[get_op(case.op).get_data_name(case)].dtype
            bundle.tolerances[f"{case.op}:{dtype.name}"] = entry.tolerance
    if missing := [op for op in ops if op not in bundle.conventions]:
        raise ConformanceError(f"{index_path}: the bundle has no case of {', '.join(missing)}")
    if not bundle.cases:
        raise ConformanceError(f"{index_path}: the bundle has no case")
    return bundle


def _read_case(entry: _CaseEntry, directory: Path) -> Case:
    _check_relative(entry.name)
    arrays = {name: _read_input(tensor, directory) for name, tensor in entry.inputs.items()}
    inputs = {
        name: encode_tensor(arrays[name]) | {"scale": each.scale, "zero_point": each.zero_point}
        for name, each in entry.inputs.items()
    }
    document = {
        "op": entry.op,
        "inputs": inputs,
        "attrs": entry.attrs,
        "output_quantization": entry.output_quantization,
        "lowering": entry.lowering,
        "source": entry.name,
    }
    case = decode_case(document)
    # The files keep the payloads of NaNs, which the document does not.
    exact_inputs = {name: arrays[name] for name in case.inputs}
    return replace(case, inputs=exact_inputs, expects_error="error" in entry.expected)


def _read_input(tensor: _TensorEntry, directory: Path) -> np.ndarray:
    name = tensor.raw or tensor.npy or ""
    _check_relative(name)
    if tensor.dtype not in DTYPES:
        raise make_unknown_name_error("dtype", tensor.dtype, DTYPES)
    check_size(tensor.shape, name)
    expected = TensorType(DTYPES[tensor.dtype], tuple(tensor.shape))
    try:
        array = read_tensor_file(directory / name, expected)
    except ConformanceError as error:
        raise ConformanceError(f"{name}: {error}") from None
    if TensorType(array.dtype, array.shape) != expected:
        raise ConformanceError(f"{name}: its dtype or shape differs from the index")
    return array


def _check_relative(name: str) -> None:
    path = PurePosixPath(name)
    if not path.parts or path.is_absolute() or ".." in path.parts or "\0" in name:
        raise ConformanceError(f"expected a path inside the bundle, got {name!r}")
