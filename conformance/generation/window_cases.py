"""Valid cases of the window ops."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

from conformance.core.case import Case
from conformance.core.dtypes import is_integer
from conformance.core.tensor import Quantization
from conformance.generation.arithmetic import (
    build_arithmetic_case,
    draw_activation,
    draw_arithmetic_dtype,
    draw_factors,
    draw_quantization,
    draw_quantized_values,
    draw_quantized_weighted_inputs,
)
from conformance.generation.images import draw_image_sizes
from conformance.generation.magnitudes import draw_operands
from conformance.generation.sampler import Sampler
from conformance.generation.shapes import draw_channel_count
from conformance.generation.windows import draw_window_axes, get_tap_budget, get_window_attrs
from reference_ops._arithmetic import FLOAT_DTYPES, NUMERIC_DTYPES
from reference_ops.conv2d import conv2d
from reference_ops.conv2d_transpose import conv2d_transpose
from reference_ops.reduce import get_identity

# The reference convolutions loop over the taps. A 16x16 patch embedding has this many.
_MAX_FILTER_TAPS = 256


def draw_image_shape(sampler: Sampler) -> list[int]:
    """An NHWC shape. Windows need room to slide, so it has the larger of a resize's two sizes."""
    batch, size, result_size, channel_count = draw_image_sizes(sampler)
    if not (sampler.limits or sampler.is_huge) and math.prod(size) < math.prod(result_size):
        size = result_size
    return [batch, *size, channel_count]


def draw_conv2d(sampler: Sampler) -> Case:
    """A regular, depthwise or grouped convolution."""
    shape = draw_image_shape(sampler)
    channel_count = shape[3]
    axes, _ = draw_window_axes(
        sampler, shape[1:3], shape[0] * channel_count, is_general=True, max_taps=_MAX_FILTER_TAPS
    )
    groups = _draw_group_count(sampler, channel_count)
    tap_count = math.prod(max(axis.output_size, 1) * axis.window for axis in axes)
    pixel_count = math.prod(axis.output_size for axis in axes) * shape[0]
    depth = _draw_depth(sampler, shape, tap_count, pixel_count * groups, groups > 1)
    filter_shape = [groups * depth, *(axis.window for axis in axes), channel_count // groups]
    attrs = {**get_window_attrs(axes), "groups": groups, "activation": draw_activation(sampler)}
    case = _draw_convolution(sampler, conv2d, shape, filter_shape, attrs)
    if filter_shape[3] > 1:
        return case
    kernel = sampler.draw_feature(
        "conv_kernel", ("auto", "auto", "depthwise", "depthwise", "general")
    )
    return replace(case, lowering=case.lowering | {"conv_kernel": kernel})


def draw_conv2d_transpose(sampler: Sampler) -> Case:
    """The gradient of a convolution whose input has the drawn image size."""
    batch, *output_size, channel_count = shape = draw_image_shape(sampler)
    axes, mode = draw_window_axes(
        sampler, output_size, batch * channel_count, is_general=False, max_taps=_MAX_FILTER_TAPS
    )
    # The input of a transposed convolution has at least one pixel.
    axes = [axis if axis.output_size else axis._replace(window=1) for axis in axes]
    tap_count = math.prod(axis.output_size * axis.window for axis in axes)
    depth = _draw_depth(sampler, shape, tap_count, batch * math.prod(output_size), False)
    attrs = {
        "output_size": output_size,
        "strides": [axis.stride for axis in axes],
        "padding": mode,
        "activation": draw_activation(sampler),
    }
    x_shape = [batch, *(axis.output_size for axis in axes), channel_count]
    filter_shape = [depth, *(axis.window for axis in axes), channel_count]
    return _draw_convolution(sampler, conv2d_transpose, x_shape, filter_shape, attrs)


def _draw_group_count(sampler: Sampler, channel_count: int) -> int:
    divisors = [n for n in range(2, min(channel_count, 65)) if channel_count % n == 0]
    kinds = ["regular", "regular", "depthwise", "depthwise"] + ["grouped"] * bool(divisors)
    kind = sampler.draw_feature("grouping", kinds)
    return {"regular": 1, "depthwise": channel_count}.get(kind) or sampler.choose(divisors)


def _draw_depth(
    sampler: Sampler, shape: Sequence[int], tap_count: int, slice_size: int, is_grouped: bool
) -> int:
    """The output channels per group. Each costs `slice_size` elements and `tap_count` taps."""
    if is_grouped:
        depth = sampler.choose((1, 1, 1, 2, 1, 2, 3, 4, 8, sampler.draw_wide_length()))
    elif sampler.extent == "model":
        depth = draw_channel_count(sampler)
    elif sampler.fast_path:
        depth = sampler.draw_aligned_length()
    else:
        depth = (
            sampler.draw_wide_length() if sampler.draw_chance(5) else sampler.draw_short_length()
        )
    element_count = math.prod(shape)
    # A matrix product does several multiply-adds in the time of one window read.
    tap_budget = 4 * get_tap_budget(sampler, element_count)
    affordable = tap_budget // (tap_count * max(shape[0], 1) * shape[3])
    output_budget = element_count if sampler.is_huge else 2 * max(sampler.budget, element_count)
    fitting = output_budget // max(slice_size, 1)
    return max(min(depth, affordable, fitting), 1)


def _draw_convolution(
    sampler: Sampler,
    reference: Callable[..., np.ndarray],
    x_shape: Sequence[int],
    filter_shape: Sequence[int],
    attrs: dict[str, Any],
) -> Case:
    dtype, is_quantized = draw_arithmetic_dtype(sampler, NUMERIC_DTYPES)
    quantization: dict[str, Quantization] = {}
    if is_quantized:
        inputs, quantization = draw_quantized_weighted_inputs(
            sampler, dtype, x_shape, filter_shape, "filters", partial(reference, **attrs)
        )
    else:
        term_count, bias_shape = math.prod(filter_shape[1:]), filter_shape[:1]
        arrays = draw_factors(
            sampler, dtype, [x_shape, filter_shape], term_count, attrs["activation"], bias_shape
        )
        inputs = dict(zip(("x", "filters", "bias"), arrays, strict=True))
        _insert_outlier(sampler, inputs["x"])
    return build_arithmetic_case(sampler, reference.__name__, inputs, quantization, **attrs)


def draw_reduce_window(sampler: Sampler) -> Case:
    """A reduction over windows that span about two axes of a tensor of any rank."""
    rank = sampler.draw_rank()
    if sampler.extent in ("wide", "long"):
        # Signals and matrices have their own kernels.
        rank = sampler.draw_feature("rank", (1, 1, 2, rank))
    shape = sampler.draw_shape(rank)
    axes, _ = draw_window_axes(sampler, shape, 1, is_general=True, is_image=False)
    reduction = sampler.draw_feature("reduction", ("sum", "max", "sum", "min"))
    window = [axis.window for axis in axes]
    dtype = sampler.draw_dtype(("float32", "float32", *NUMERIC_DTYPES))
    x = _draw_reduced_values(sampler, dtype, shape, window, reduction)
    attrs = {"reduction": reduction, "window": window, **get_window_attrs(axes)}
    return build_arithmetic_case(sampler, "reduce_window", {"x": x}, {}, **attrs)


def draw_pool(sampler: Sampler, op: str) -> Case:
    """A case of `op`, which is `max_pool2d` or `average_pool2d`."""
    shape = draw_image_shape(sampler)
    axes, mode = draw_window_axes(sampler, shape[1:3], shape[0] * shape[3], is_general=False)
    reduction, dtypes = ("max", NUMERIC_DTYPES) if op == "max_pool2d" else ("mean", FLOAT_DTYPES)
    dtype, is_quantized = draw_arithmetic_dtype(sampler, dtypes)
    window, activation = [axis.window for axis in axes], draw_activation(sampler)
    quantization = {}
    if is_quantized:
        x = draw_quantized_values(sampler, dtype, shape)
        quantization = dict.fromkeys(("x", "output"), draw_quantization(sampler, dtype, 16))
    else:
        x = _draw_reduced_values(sampler, dtype, shape, window, reduction, activation)
    strides = [axis.stride for axis in axes]
    attrs = {"window": window, "strides": strides, "padding": mode, "activation": activation}
    return build_arithmetic_case(sampler, op, {"x": x}, quantization, **attrs)


def _draw_reduced_values(
    sampler: Sampler,
    dtype: np.dtype,
    shape: Sequence[int],
    window: Sequence[int],
    reduction: str,
    activation: str = "none",
) -> np.ndarray:
    is_extremum = reduction in ("max", "min")
    if (is_extremum or not is_integer(dtype)) and activation == "none" and sampler.draw_chance(5):
        return draw_operands(sampler, dtype, [shape])[0]
    if is_extremum and activation == "none" and sampler.draw_chance(2):
        # An extremum moves one element, so any bits are valid.
        x = sampler.draw_data(dtype, shape)
        if sampler.draw_chance(5):
            # A masked region fills windows with the identity, which shows a wrong initial value.
            x.reshape(-1)[: sampler.draw_int(x.size // 2, x.size)] = get_identity(reduction, dtype)
        return x
    term_count = math.prod(window) if reduction in ("sum", "mean") else 1
    if reduction != "sum" and activation != "none" and not is_integer(dtype):
        # The result has the magnitude of one element, which the activation's range must divide.
        term_count = 1
    (x,) = draw_factors(sampler, dtype, [shape], term_count, activation)
    if is_extremum and dtype.kind != "u" and sampler.draw_chance(2):
        # Values of one sign expose an extremum whose initial value is 0.
        x = np.asarray(-abs(x) if reduction == "max" else abs(x))
    _insert_outlier(sampler, x)
    return x


def _insert_outlier(sampler: Sampler, x: np.ndarray) -> None:
    """Sometimes set one element of `x`. It must not reach the windows that do not contain it."""
    if x.size > 1 and not is_integer(x.dtype) and sampler.draw_chance(4):
        limits = ml_dtypes.finfo(x.dtype)
        # In a running sum, this value absorbs every other element.
        large = min(float(abs(x).max()) * 4 / float(limits.eps), float(limits.max) / 2)
        nonfinite = sampler.choose((np.nan, np.inf, -np.inf))
        x.flat[sampler.draw_int(0, x.size - 1)] = sampler.choose((large, large, -large, nonfinite))
