"""Input values and quantization parameters for arithmetic ops.

Exact data consists of small integers times a power of two, so that every order of summation gives
the same value. Real-valued data fills the significand, and shows lost precision.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from conformance.core.case import Case
from conformance.core.dtypes import DTYPES, get_dtype_name, is_integer
from conformance.core.tensor import Quantization
from conformance.generation.magnitudes import draw_bit_width, draw_exponent
from conformance.generation.sampler import Sampler
from conformance.generation.values import generate_uniform
from reference_ops._arithmetic import (
    ACTIVATION_RANGES,
    BIAS_DTYPES,
    QUANTIZED_DTYPES,
    WEIGHT_DTYPES,
    dequantize_values,
)

# The largest requantization multiplier that is drawn. XNNPACK's limit is 256.
_MAX_MULTIPLIER = 8
# TFLite refuses an output scale at which the limit of relu6 overflows int32.
_MIN_OUTPUT_SCALE = 2.0**-28
# The widest bias, by its item size. TFLite requantizes accumulators of 32 or 48 bits, with a
# multiplier of at least 2^-32.
_MAX_BIAS_WIDTHS = {4: 30, 8: 40}
# The typical magnitude of a result under a bounded activation, which then clamps only some.
_CLAMPED_RESULT_MAGNITUDE = {"relu6": 4.0, "relu_n1_to_1": 0.75}


def draw_activation(sampler: Sampler) -> str:
    """A fused activation; "none" in more than half of the cases."""
    return sampler.draw_feature("activation", ["none"] * 3 + list(ACTIVATION_RANGES))


def draw_arithmetic_dtype(sampler: Sampler, names: Sequence[str]) -> tuple[np.dtype, bool]:
    """One of the dtypes `names` or a quantized dtype, and whether it is quantized.

    Most cases have the dtypes of real models, for which runtimes have specialized kernels.
    """
    if sampler.draw_feature("quantized", (False, False, False, True, True)):
        return DTYPES[sampler.draw_feature("dtype", ("int8", "int8", *QUANTIZED_DTYPES))], True
    common = ["float32"] * len(names) + [name for name in ("float16", "int32") if name in names]
    name = sampler.draw_feature(
        "dtype", [*common, *names, *QUANTIZED_DTYPES * ("dtype" in sampler.limits)]
    )
    if name in QUANTIZED_DTYPES and name not in names:
        return DTYPES[name], True
    return DTYPES[name], False


def draw_uniform(
    sampler: Sampler, dtype: np.dtype, shape: Sequence[int], low: float, high: float
) -> np.ndarray:
    """An array of `dtype` and `shape` with values in [low, high)."""
    seed = sampler.draw_int(0, 2**32 - 1)
    return generate_uniform(dtype, math.prod(shape), seed, low, high).reshape(shape)


def draw_factors(
    sampler: Sampler,
    dtype: np.dtype,
    shapes: Sequence[Sequence[int]],
    term_count: int,
    activation: str = "none",
    bias_shape: Sequence[int] | None = None,
) -> list[np.ndarray]:
    """The unquantized inputs of a sum whose terms are products of one element of each input.

    Args:
        sampler: The source of random choices.
        dtype: A float or integer dtype. Integer sums do not overflow it, unless it has 8 bits.
        shapes: One shape for a plain sum, two for a sum of products.
        term_count: The number of terms in each sum.
        activation: The fused activation, to whose range float results are scaled.
        bias_shape: If given, a bias of the results' magnitude is appended to the returned list.
    """
    term_count, factor_count = max(term_count, 1), len(shapes)
    is_exact = is_integer(dtype) or not sampler.draw_chance(3)
    # Terms of one sign give the largest partial sums.
    is_nonnegative = dtype.kind == "u" or (activation == "none" and sampler.draw_chance(5))
    limit = 1.0
    if is_exact:
        exact_range = np.iinfo(dtype).max if is_integer(dtype) else 2 / ml_dtypes.finfo(dtype).eps
        largest = (min(float(exact_range), 2.0**52) / (2 * term_count)) ** (1 / factor_count)
        any_limit = 2 ** draw_bit_width(sampler, 1, max(int(largest).bit_length(), 1))
        limit = max(int(min(largest, sampler.choose((4, 9, 100, largest, any_limit)))), 1)
    result_magnitude = math.sqrt(term_count) * (limit / math.sqrt(3)) ** factor_count
    if is_integer(dtype):
        exponent = 0
    elif activation in _CLAMPED_RESULT_MAGNITUDE:
        exponent = round(math.log2(_CLAMPED_RESULT_MAGNITUDE[activation] / result_magnitude))
    elif sampler.draw_chance(3):
        # From the smallest normal terms to the largest at which no partial sum overflows.
        limits, sum_width = ml_dtypes.finfo(dtype), math.log2(2 * term_count * limit**factor_count)
        max_exponent = max(int(limits.maxexp) - 1 - math.ceil(sum_width), 0)
        exponent = draw_exponent(sampler, int(limits.minexp) + 2, max_exponent)
    else:
        exponent = sampler.choose((0, 0, 0, -3, 2))
    has_outliers = not is_exact and sampler.draw_chance(2)

    def draw_array(shape: Sequence[int], bound: float, scale_exponent: int) -> np.ndarray:
        low = 0 if is_nonnegative else -bound
        if is_exact:
            values = draw_uniform(sampler, DTYPES["int64"], shape, low, bound + 1)
        else:
            values = draw_uniform(sampler, DTYPES["float64"], shape, low, bound)
        if has_outliers:
            # A large term absorbs the small ones, and must not affect the sums that exclude it.
            is_outlier = draw_uniform(sampler, DTYPES["float64"], shape, 0, 1) < 0.05
            shift = sampler.draw_int(4, int(ml_dtypes.finfo(dtype).nmant) + 2) // factor_count
            values = np.where(is_outlier, values, values * 2.0**-shift)
        return np.asarray(values * 2.0**scale_exponent).astype(dtype)

    exponents = [(exponent + index) // factor_count for index in range(factor_count)]
    arrays = [draw_array(shape, limit, each) for shape, each in zip(shapes, exponents, strict=True)]
    if bias_shape is not None:
        arrays.append(draw_array(bias_shape, math.ceil(result_magnitude), exponent))
    return arrays


def draw_quantized_values(
    sampler: Sampler, dtype: np.dtype, shape: Sequence[int], *, symmetric: bool = False
) -> np.ndarray:
    """Stored integers over the range of `dtype`; without its minimum if `symmetric`."""
    limits = np.iinfo(dtype)
    low = limits.min + symmetric
    values = draw_uniform(sampler, dtype, shape, low, limits.max + 1)
    style = sampler.choose(("uniform",) * 7 + ("extremes", "saturated", "saturated"))
    # Both give the largest products and sums, on which narrow accumulators overflow.
    if style == "extremes":
        return np.where(values % sampler.choose((2, 8)), limits.max, low).astype(dtype)
    if style == "saturated":
        offsets = values % sampler.choose((4, 32))
        return np.asarray(low + offsets if sampler.draw_chance(3) else limits.max - offsets)
    return values


def draw_narrowed_inputs(
    sampler: Sampler, inputs: dict[str, np.ndarray], quantization: dict[str, Quantization]
) -> dict[str, np.ndarray]:
    """Return `inputs` or, sometimes, values within a few steps of their zero points.

    A sum of such products is small, so that its requantization multiplier is near or above 1, and
    a single wrong term changes the output.
    """
    if not sampler.draw_chance(6):
        return inputs
    radius, narrowed = sampler.choose((1, 2, 4)), {}
    for name, values in inputs.items():
        limits, zero_point = np.iinfo(values.dtype), int(np.max(quantization[name].zero_point))
        low, high = max(zero_point - radius, limits.min), min(zero_point + radius, limits.max)
        narrowed[name] = draw_uniform(sampler, values.dtype, values.shape, low, high + 1)
    return narrowed


def draw_quantization(sampler: Sampler, dtype: np.dtype, real_range: float = 8) -> Quantization:
    """Per-tensor parameters with which `dtype` spans between 1/4 and 2 times `real_range`."""
    limits = np.iinfo(dtype)
    scale = real_range / 2**limits.bits * sampler.choose((1, 0.5, 2))
    if not sampler.draw_chance(4):
        scale *= sampler.draw_int(500, 1000) / 1000
    midpoint = (limits.min + limits.max + 1) // 2
    zero_points = (midpoint, limits.min, *[sampler.draw_int(limits.min, limits.max)] * 3)
    # TFLite's 16-bit quantization is symmetric.
    zero_point = sampler.choose(zero_points) if limits.bits == 8 else 0
    return Quantization(_round_to_float32(scale), zero_point)


def fit_output_quantization(
    sampler: Sampler, result: np.ndarray, dtype: np.dtype, min_scale: float
) -> Quantization:
    """Parameters that cover the real `result`, as calibration gives; sometimes a part saturates.

    Args:
        sampler: The source of random choices.
        result: The op's real result, after its activation. Non-finite values are ignored.
        dtype: The output's dtype.
        min_scale: The smallest scale to return, which bounds the requantization multiplier.
    """
    limits, finite = np.iinfo(dtype), result[np.isfinite(result)]
    low, high = float(finite.min(initial=0)), float(finite.max(initial=0))
    if limits.bits > 8:
        low, high = min(low, -high), max(high, -low)
    # Above 1, the range leaves room on both sides, so that an activation has values to clamp.
    coverage = sampler.choose((1.0, 1.1, 1.5, 2.0, 0.8, 0.5)) * sampler.draw_int(950, 1050) / 1000
    scale = max(coverage * (high - low) / (limits.max - limits.min), min_scale, _MIN_OUTPUT_SCALE)
    if sampler.draw_chance(6):
        scale = 2.0 ** math.ceil(math.log2(scale))
    centered = round((limits.min + limits.max - (low + high) / scale) / 2)
    zero_point = min(max(centered, limits.min), limits.max) if limits.bits == 8 else 0
    return Quantization(_round_to_float32(scale), zero_point)


def draw_quantized_weighted_inputs(
    sampler: Sampler,
    dtype: np.dtype,
    x_shape: Sequence[int],
    weights_shape: Sequence[int],
    weights_name: str,
    compute_result: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray],
) -> tuple[dict[str, np.ndarray], dict[str, Quantization]]:
    """The inputs "x", `weights_name` and "bias" of a quantized op, and the case's quantization.

    Args:
        sampler: The source of random choices.
        dtype: The dtype of x and of the output.
        x_shape: The shape of x.
        weights_shape: The shape of the weights, with the output channels on axis 0.
        weights_name: The op's name for its weights.
        compute_result: The op, with its attributes bound, for float64 x, weights and bias.
    """
    weights_dtype = DTYPES[WEIGHT_DTYPES[get_dtype_name(dtype)]]
    is_symmetric = weights_dtype.kind == "i"
    channel_count, term_count = weights_shape[0], max(math.prod(weights_shape[1:]), 1)
    x_parameters = draw_quantization(sampler, dtype)
    weight_scale, weight_zero_point = draw_quantization(sampler, weights_dtype, 4 / term_count**0.5)
    if (
        is_symmetric
        and channel_count > 1
        and sampler.draw_feature("per_channel", (False, True, True))
    ):
        scales = weight_scale * draw_uniform(sampler, DTYPES["float64"], [channel_count], 0.25, 1.5)
        zeros = (0,) * channel_count
        weight_parameters = Quantization(tuple(map(_round_to_float32, scales)), zeros)
        bias_scales = (x_parameters.scale * scale for scale in np.ravel(weight_parameters.scale))
        bias_parameters = Quantization(tuple(map(_round_to_float32, bias_scales)), zeros)
    else:
        weight_parameters = Quantization(weight_scale, 0 if is_symmetric else weight_zero_point)
        bias_parameters = Quantization(_round_to_float32(x_parameters.scale * weight_scale), 0)
    bias_limit = 2 ** (8 * dtype.itemsize + 4) * min(term_count**0.5, 256)
    bias_dtype = DTYPES[sampler.choose(BIAS_DTYPES[get_dtype_name(dtype)])]
    has_wide_bias = sampler.draw_chance(2 if bias_dtype.itemsize == 8 else 6)
    if has_wide_bias:
        max_width = _MAX_BIAS_WIDTHS[bias_dtype.itemsize]
        bias_limit = 2 ** min(draw_bit_width(sampler, max_width - 16, max_width) + 1, max_width)
    inputs = {
        "x": draw_quantized_values(sampler, dtype, x_shape),
        weights_name: draw_quantized_values(
            sampler, weights_dtype, weights_shape, symmetric=is_symmetric
        ),
        "bias": draw_uniform(sampler, bias_dtype, [channel_count], -bias_limit, bias_limit),
    }
    quantization = {"x": x_parameters, weights_name: weight_parameters, "bias": bias_parameters}
    if not has_wide_bias:
        inputs = draw_narrowed_inputs(sampler, inputs, quantization)
    result = compute_result(*(dequantize_values(inputs[k], quantization[k]) for k in inputs))
    min_scale = float(np.max(bias_parameters.scale)) / _MAX_MULTIPLIER
    if has_wide_bias:
        # An activation may clamp every result. The requantized bias must still fit in 32 bits.
        min_scale *= max(_MAX_MULTIPLIER * bias_limit / 2**24, 1)
    output = fit_output_quantization(sampler, result, dtype, min_scale)
    return inputs, quantization | {"output": output}


def build_arithmetic_case(
    sampler: Sampler,
    op: str,
    inputs: dict[str, np.ndarray],
    quantization: dict[str, Quantization],
    *choices: str,
    **attrs: Any,
) -> Case:
    """`sampler.build_case`, with the given `quantization` instead of a drawn one."""
    lowering = sampler.build_case(op, {}, *choices).lowering
    return Case.from_op(op, inputs, attrs, lowering=lowering, quantization=quantization)


def inject_dtype_mismatch(case: Case, name: str) -> Case | None:
    """Give the input `name` of an unquantized `case` another dtype."""
    if case.quantization:
        return None
    values = case.inputs[name]
    dtype = np.int32 if values.dtype == np.float32 else np.float32
    return case.with_inputs(**{name: np.ones(values.shape, dtype)})


def inject_axis_size(case: Case, name: str, axis: int, size: int) -> Case:
    """Resize `axis` of the input `name` to `size`."""
    shape = list(case.inputs[name].shape)
    shape[axis] = size
    return case.with_inputs(**{name: np.resize(case.inputs[name], shape)})


def _round_to_float32(value: float) -> float:
    return float(np.float32(value))
