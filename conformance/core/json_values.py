"""Encodes numbers in strict JSON. Values that JavaScript cannot represent become strings."""

import math
from typing import Any

import numpy as np

from conformance.core.dtypes import get_dtype_name, is_inexact, view_real_parts

SPECIAL_FLOATS = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf, "-0.0": -0.0}
_MAX_SAFE_INTEGER = 2**53 - 1
# A larger tensor whose values repeat with this period is stored as one period. The period is a
# prime, so that an offset that is wrong by a power of two still reads another value.
MAX_LISTED_ELEMENTS, REPEAT_PERIOD = 20_000, 251


def encode_value(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [encode_value(item) for item in value]
    if isinstance(value, float):
        if math.isnan(value):
            return "NaN"
        if math.isinf(value):
            return "Infinity" if value > 0 else "-Infinity"
        return "-0.0" if value == 0 and math.copysign(1, value) < 0 else value
    if isinstance(value, int) and abs(value) > _MAX_SAFE_INTEGER:
        return str(value)
    return value


def is_default(value: Any, default: Any) -> bool:
    """Whether an attribute's `value` is its `default`. Negative zero never is."""
    is_negative_zero = isinstance(value, float) and value == 0 and math.copysign(1, value) < 0
    return value == default and not is_negative_zero


def encode_attrs(attrs: dict[str, Any]) -> dict[str, Any]:
    """An attribute's integers fit in 32 bits, so only floats can need a string."""
    return {k: encode_value(v) if _has_floats(v) else v for k, v in attrs.items()}


def _has_floats(value: Any) -> bool:
    return isinstance(value, float) or (isinstance(value, list) and float in map(type, value))


def decode_attr(value: Any) -> Any:
    if isinstance(value, list):
        return [decode_attr(item) for item in value]
    return SPECIAL_FLOATS.get(value, value) if isinstance(value, str) else value


def encode_tensor(array: np.ndarray) -> dict[str, Any]:
    """`dtype`, `shape` and flat `data`; a complex value is a pair."""
    if array.size > MAX_LISTED_ELEMENTS and is_repeating(array):
        period = encode_tensor(array.flat[:REPEAT_PERIOD])
        return period | {"shape": list(array.shape), "repeat": True}
    values = view_real_parts(array.ravel())
    if is_inexact(values.dtype) and values.itemsize < 8:
        values = _shorten_floats(values)
    data = values.tolist() if array.dtype.kind == "c" else values.ravel().tolist()
    return {
        "dtype": get_dtype_name(array.dtype),
        "shape": list(array.shape),
        "data": encode_value(data),
    }


def is_repeating(array: np.ndarray) -> bool:
    """Whether the values of `array` repeat bitwise after `REPEAT_PERIOD` elements."""
    content, period_bytes = array.tobytes(), REPEAT_PERIOD * array.itemsize
    return content[period_bytes:] == content[:-period_bytes]


@np.errstate(all="ignore")
def _shorten_floats(values: np.ndarray) -> np.ndarray:
    """Return the shortest doubles that round-trip to `values`: 0.1 for float32's 0.10000000149."""
    native = values if values.dtype.kind == "f" else values.astype(np.float32)
    short = native.astype(str).astype(np.float64)
    return np.where(short.astype(values.dtype) == values, short, values.astype(np.float64))
