"""Fault models that apply to many ops."""

import math

import ml_dtypes
import numpy as np

from conformance.core.dtypes import is_inexact
from conformance.faults import register_fault_models
from conformance.faults.model import FaultModel, OpCall, fault_model

_UINT16_RANGE = 1 << 16


def make_vector_tail_fault(width: int) -> FaultModel:
    @fault_model(
        f"leaves out the elements after the last whole vector of {width} along the last axis",
        lambda call: call.shape and call.shape[-1] > width and call.shape[-1] % width,
    )
    def vector_tail(call: OpCall) -> np.ndarray:
        result = call.run_reference()
        result[..., call.shape[-1] // width * width :] = 0
        return result

    return vector_tail


@fault_model("keeps input offsets in 16 bits", lambda call: call.x.size > _UINT16_RANGE)
def input_offset_16_bits(call: OpCall) -> np.ndarray:
    return call.run_reference(np.resize(call.x.ravel()[:_UINT16_RANGE], call.x.shape))


@fault_model("keeps output offsets in 16 bits", lambda call: math.prod(call.shape) > _UINT16_RANGE)
def output_offset_16_bits(call: OpCall) -> np.ndarray:
    values = call.run_reference().ravel()
    offsets = np.arange(values.size) % _UINT16_RANGE
    return scatter_flat(np.zeros(call.shape, values.dtype), offsets, values)


@fault_model("turns -0.0 into 0.0", lambda call: _is_real_float(call.x.dtype))
def negative_zero_lost(call: OpCall) -> np.ndarray:
    result = call.run_reference()
    result[result == 0] = 0
    return result


@fault_model("flushes subnormals to zero", lambda call: _is_real_float(call.x.dtype))
def subnormals_flushed(call: OpCall) -> np.ndarray:
    result = call.run_reference()
    tiny = abs(result) < ml_dtypes.finfo(result.dtype).smallest_normal
    return np.where(tiny, result * result.dtype.type(0), result)


@fault_model("passes float64 through float32", lambda call: call.x.dtype == np.float64)
def float64_through_float32(call: OpCall) -> np.ndarray:
    return call.run_reference().astype(np.float32).astype(np.float64)


@fault_model("reads the first image for the whole batch", lambda call: len(call.x) > 1)
def first_image_for_all(call: OpCall) -> np.ndarray:
    return call.run_reference(np.repeat(call.x[:1], len(call.x), 0))


def scatter_flat(result: np.ndarray, offsets: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Store `values` at the flat `offsets` of `result` in order, ignoring those out of range."""
    offsets, values = offsets.ravel(), values.ravel()
    last = np.full(result.size, -1)
    inside = np.flatnonzero((offsets >= 0) & (offsets < result.size))
    np.maximum.at(last, offsets[inside], inside)
    result.reshape(-1)[last >= 0] = values[last[last >= 0]]
    return result


def _is_real_float(dtype: np.dtype) -> bool:
    return is_inexact(dtype) and dtype.kind != "c"


def round_integers_to_float32(result: np.ndarray) -> np.ndarray:
    """Return `result` cast to float32 and back if it is integer, masked where that overflows."""
    if result.dtype.kind not in "iu":
        return result
    rounded = result.astype(np.float32)
    # An out-of-range cast is platform-dependent.
    overflows = rounded.astype(np.float64) >= float(np.iinfo(result.dtype).max + 1)
    return np.ma.masked_where(overflows, rounded.astype(result.dtype))


@fault_model("passes integers through float32")
def integers_through_float32(call: OpCall) -> np.ndarray:
    return round_integers_to_float32(call.run_reference())


def cast_through_float32(values: np.ndarray) -> np.ndarray:
    """Round-trip int32 `values`. JavaScript and WebAssembly both convert 2^31 to -2^31."""
    return values.astype(np.float32).astype(np.int64).astype(np.int32)


def gather_flat(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Read `values` at the flat `offsets`, masking those out of range."""
    out_of_range = (offsets < 0) | (offsets >= values.size)
    return np.ma.masked_array(values.take(offsets, mode="clip"), out_of_range)


register_fault_models("layout", integers_through_float32)
register_fault_models("indexing", integers_through_float32)
