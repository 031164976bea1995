"""Fault models of `reduce`."""

import math

import numpy as np

from conformance.faults import register_fault_models
from conformance.faults.arithmetic import (
    PRECISION_FAULTS,
    REQUANTIZATION_FAULTS,
    empty_input_gives_zeros,
    get_quantization,
)
from conformance.faults.model import OpCall, fault_model, make_unchecked_fault
from conformance.faults.shared import (
    float64_through_float32,
    input_offset_16_bits,
    integers_through_float32,
)
from reference_ops._arithmetic import convert_result, get_scale, subtract_zero_point


def _count_terms(call: OpCall) -> int:
    return math.prod(call.x.shape[axis] for axis in call.attrs["axes"])


def _gather_terms(call: OpCall) -> np.ndarray:
    """The input with the output's axes first, and each output element's terms on a last axis."""
    axes = call.attrs["axes"]
    return np.moveaxis(call.x, axes, range(-len(axes), 0)).reshape(*call.shape, _count_terms(call))


def _reduce_terms(call: OpCall, terms: np.ndarray) -> np.ndarray:
    return call.run_reference(terms, axes=[-1], keepdims=False)


@fault_model("reduces contiguous runs of the buffer, whatever the axes")
def reduced_axes_assumed_last(call: OpCall) -> np.ndarray:
    return _reduce_terms(call, call.x.reshape(*call.shape, _count_terms(call)))


@fault_model(
    "drops the terms after the last whole vector of 8", lambda call: _count_terms(call) > 8
)
def term_tail_dropped(call: OpCall) -> np.ndarray:
    return _reduce_terms(call, _gather_terms(call)[..., : _count_terms(call) // 8 * 8])


@fault_model(
    "starts a maximum or minimum from the most extreme finite float",
    lambda call: call.attrs["reduction"] in ("max", "min") and call.x.dtype.kind == "f",
)
def extremum_starts_finite(call: OpCall) -> np.ndarray:
    limits = np.finfo(call.x.dtype)
    if call.attrs["reduction"] == "max":
        return np.asarray(np.maximum(call.run_reference(), limits.min))
    return np.asarray(np.minimum(call.run_reference(), limits.max))


@fault_model("starts a maximum from 0", lambda call: call.attrs["reduction"] == "max")
def maximum_starts_from_zero(call: OpCall) -> np.ndarray:
    return np.asarray(np.maximum(call.run_reference(), call.x.dtype.type(0)))


@fault_model(
    "divides a mean by the size of the first listed axis only",
    lambda call: (
        call.attrs["reduction"] == "mean" and call.attrs["axes"] and not get_quantization(call)
    ),
)
def mean_divides_by_first_axis(call: OpCall) -> np.ndarray:
    total = call.run_reference(call.x.astype(np.float64), reduction="sum")
    return convert_result(total / call.x.shape[call.attrs["axes"][0]], call.x.dtype)


@fault_model("reduces every axis when none is listed", lambda call: not call.attrs["axes"])
def no_axes_means_all(call: OpCall) -> np.ndarray:
    return call.run_reference(axes=range(call.x.ndim))


@fault_model(
    "accumulates a float32 sum in float16",
    lambda call: call.attrs["reduction"] == "sum" and call.x.dtype == np.float32 and call.x.size,
)
def accumulator_float16(call: OpCall) -> np.ndarray:
    return np.asarray(_gather_terms(call).cumsum(-1, np.float16)[..., -1], np.float32)


@fault_model(
    "accumulates quantized values in 16 bits",
    lambda call: call.attrs["reduction"] in ("sum", "mean") and get_quantization(call),
)
def accumulator_16_bits(call: OpCall) -> np.ndarray:
    quantization = get_quantization(call)
    terms = subtract_zero_point(_gather_terms(call), quantization["x"]).astype(np.int64)
    divisor = terms.shape[-1] if call.attrs["reduction"] == "mean" else 1
    result = terms.sum(-1).astype(np.int16) * get_scale(quantization["x"]) / divisor
    return convert_result(result, call.x.dtype, quantization=quantization)


register_fault_models(
    "reduce",
    empty_input_gives_zeros,
    extremum_starts_finite,
    maximum_starts_from_zero,
    mean_divides_by_first_axis,
    no_axes_means_all,
    term_tail_dropped,
    reduced_axes_assumed_last,
    accumulator_float16,
    accumulator_16_bits,
    input_offset_16_bits,
    *REQUANTIZATION_FAULTS,
    *PRECISION_FAULTS,
    float64_through_float32,
    integers_through_float32,
    make_unchecked_fault("axis_out_of_range", "does not check that the axes exist"),
)
