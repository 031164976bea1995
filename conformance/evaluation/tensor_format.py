"""Decodes and validates the tensors of the case format."""

import math
from typing import Annotated, Any

import msgspec
import numpy as np

from conformance.core.case import MAX_ELEMENTS, MAX_RANK
from conformance.core.dtypes import DTYPES, is_inexact, is_integer
from conformance.core.errors import ConformanceError, make_unknown_name_error
from conformance.core.tensor import Quantization, TensorType

_Scale = Annotated[float, msgspec.Meta(gt=0, lt=1e38)]


class QuantizationDocument(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    scale: _Scale | list[_Scale] | None = None
    zero_point: int | list[int] | None = None


class TensorDocument(QuantizationDocument):
    dtype: str
    shape: list[Annotated[int, msgspec.Meta(ge=0)]]
    data: list[Any]
    repeat: bool = False


def decode_tensor(document: Any, description: str = "tensor") -> np.ndarray:
    """Return the array of a tensor document. `description` names it in errors."""
    return decode_array(convert_document(document, TensorDocument, description), description)


def convert_document(document: Any, schema: Any, description: str) -> Any:
    try:
        return msgspec.convert(document, schema)
    except msgspec.ValidationError as error:
        raise ConformanceError(f"{description}: {error}") from None


def check_size(shape: tuple[int, ...] | list[int], description: str) -> None:
    if len(shape) > MAX_RANK:
        raise ConformanceError(f"{description} has rank {len(shape)}; the limit is {MAX_RANK}")
    # Empty axes count as 1, since index arrays are still built for the other axes.
    if math.prod(max(n, 1) for n in shape) > MAX_ELEMENTS:
        raise ConformanceError(
            f"{description} has shape {list(shape)}; the limit is {MAX_ELEMENTS:,} elements"
        )


def decode_array(tensor: TensorDocument, description: str) -> np.ndarray:
    if tensor.dtype not in DTYPES:
        raise ConformanceError(
            f"{description}: {make_unknown_name_error('dtype', tensor.dtype, DTYPES)}"
        )
    check_size(tensor.shape, description)
    is_period = tensor.repeat and 0 < len(tensor.data) < math.prod(tensor.shape)
    if len(tensor.data) != math.prod(tensor.shape) and not is_period:
        raise ConformanceError(
            f"{description}: shape {tensor.shape} needs {math.prod(tensor.shape)} values "
            f"in a flat list, but data has {len(tensor.data)}"
        )
    dtype = DTYPES[tensor.dtype]
    try:
        values = _decode_values(tensor.data, dtype)
        return np.resize(values, tensor.shape) if is_period else values.reshape(tensor.shape)
    except (ValueError, OverflowError) as error:
        raise ConformanceError(
            f"{description}: data does not fit {tensor.dtype}: {error}"
        ) from None


def _decode_values(data: list[Any], dtype: np.dtype) -> np.ndarray:
    if not is_inexact(dtype):
        kind = int if is_integer(dtype) else bool
        return np.array(msgspec.convert(data, list[kind], strict=False), dtype)  # type: ignore[valid-type]
    schema = list[tuple[float, float]] if dtype.kind == "c" else list[float]
    doubles = np.array(msgspec.convert(data, schema, strict=False), np.float64)
    with np.errstate(over="ignore"):
        values = doubles.astype(np.empty(0, dtype).real.dtype)
    overflowed = doubles[np.isfinite(doubles) & ~np.isfinite(values)]
    if overflowed.size:
        raise OverflowError(f"{overflowed[0]} is out of range")
    return values.view(dtype)


def decode_quantization(
    document: QuantizationDocument, tensor_type: TensorType | None, description: str
) -> Quantization | None:
    """Return the quantization in `document`, checked against `tensor_type` if that is known."""
    scale, zero_point = document.scale, document.zero_point
    if scale is None and zero_point is None:
        return None
    if scale is None or zero_point is None or (tensor_type and not is_integer(tensor_type.dtype)):
        raise ConformanceError(
            f"{description}: a quantized tensor needs an integer dtype, scale and zero_point"
        )
    zero_points = zero_point if isinstance(zero_point, list) else [zero_point]
    if tensor_type:
        limits = np.iinfo(tensor_type.dtype)
        for value in zero_points:
            if not limits.min <= value <= limits.max:
                raise ConformanceError(
                    f"{description}: zero_point {value} does not fit {limits.dtype}"
                )
    if not isinstance(scale, list) and not isinstance(zero_point, list):
        return Quantization(scale, zero_point)
    scales = scale if isinstance(scale, list) else [scale] * len(zero_points)
    zero_points = zero_points if isinstance(zero_point, list) else zero_points * len(scales)
    counts = {
        (len(scales),),
        (len(zero_points),),
        *([tensor_type.shape[:1]] if tensor_type else []),
    }
    if len(counts) > 1:
        raise ConformanceError(
            f"{description}: per-axis scale and zero_point need one entry per index of axis 0"
        )
    return Quantization(tuple(scales), tuple(zero_points))
