"""The accepted outputs of convolutions, pools and `reduce_window`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from conformance.core.case import Case
from conformance.oracle.accepted import AcceptedValues, Candidates, Interval
from conformance.oracle.extrema import accept_extremum
from conformance.oracle.requantization import FLOAT32_MULTIPLIER_ERROR, accept_quantized
from conformance.oracle.summation import accept_sum, accept_sum_of_products, compute_finest_grain
from reference_ops._arithmetic import apply_activation, subtract_zero_point
from reference_ops._constraints import Shape
from reference_ops._correlation import correlate_transposed, correlate_windows
from reference_ops._pooling import count_pixels, make_pool_axes
from reference_ops._windows import WindowAxis, make_axes, reduce_windows
from reference_ops.conv2d_transpose import make_forward_axes

CONTRACTIONS = {"conv2d": correlate_windows, "conv2d_transpose": correlate_transposed}


def get_window_axes(inputs: Iterable[np.ndarray], attrs: Mapping[str, Any]) -> list[WindowAxis]:
    """The geometry of a valid call: the height and width of a convolution, or else every axis."""
    (x, *weights), strides, padding = inputs, attrs["strides"], attrs["padding"]
    if "output_size" in attrs:
        return make_forward_axes(x, weights[0], attrs["output_size"], strides, padding)
    if "dilations" not in attrs:
        return make_pool_axes(x.shape, attrs["window"], strides, padding)
    sizes, window = (x.shape[1:3], weights[0].shape[1:3]) if weights else (x.shape, attrs["window"])
    return make_axes(sizes, window, strides, padding, attrs["dilations"], attrs["input_dilations"])


def accept_convolution(case: Case, shape: Shape) -> AcceptedValues:
    """The rule of `conv2d` and `conv2d_transpose`: a sum of products and a bias."""
    x, filters, bias = case.inputs.values()
    axes = get_window_axes(case.inputs.values(), case.attrs)
    contract = CONTRACTIONS[case.op]
    return accept_sum_of_products(
        lambda images, weights: contract(images, weights, axes),
        x,
        filters,
        bias,
        filters[0].size,
        case.attrs["activation"],
        case.quantization,
        "filters",
    )


def accept_reduce_window(case: Case, shape: Shape) -> AcceptedValues:
    """The rule of `reduce_window`."""
    return _accept_reduction(
        case.inputs["x"], get_window_axes(case.inputs.values(), case.attrs), case.attrs["reduction"]
    )


def accept_max_pool(case: Case, shape: Shape) -> AcceptedValues:
    """The rule of `max_pool2d`. Only the limits of a quantized activation are rounded."""
    x, axes, activation = (
        case.inputs["x"],
        get_window_axes(case.inputs.values(), case.attrs),
        case.attrs["activation"],
    )
    if not case.quantization:
        return _accept_reduction(x, axes, "max", activation)
    steps = reduce_windows(subtract_zero_point(x, case.quantization["x"]), axes, "max")
    return accept_quantized(steps, 0, case.quantization["output"], x.dtype, activation)


def accept_average_pool(case: Case, shape: Shape) -> AcceptedValues:
    """The rule of `average_pool2d`."""
    x, axes, activation = (
        case.inputs["x"],
        get_window_axes(case.inputs.values(), case.attrs),
        case.attrs["activation"],
    )
    pixel_counts = count_pixels(axes)
    if not case.quantization:
        return _accept_float_sum(x, axes, activation, pixel_counts)
    total = reduce_windows(subtract_zero_point(x, case.quantization["x"]), axes, "sum")
    steps = total / pixel_counts
    # A kernel may multiply by a float32 reciprocal, before or after it subtracts the zero point.
    error = FLOAT32_MULTIPLIER_ERROR * (abs(steps) + abs(np.asarray(case.quantization["x"][1])))
    return accept_quantized(steps, error, case.quantization["output"], x.dtype, activation)


def _accept_reduction(
    x: np.ndarray, axes: Sequence[WindowAxis], reduction: str, activation: str = "none"
) -> AcceptedValues:
    if x.dtype.kind in "iu":
        return Candidates([apply_activation(reduce_windows(x, axes, reduction), activation)])
    if reduction == "sum":
        return _accept_float_sum(x, axes, activation)
    return accept_extremum(
        lambda terms, name: reduce_windows(terms, axes, name), x, reduction, activation
    )


@np.errstate(invalid="ignore")
def _accept_float_sum(
    x: np.ndarray, axes: Sequence[WindowAxis], activation: str, divisor: np.ndarray | int = 1
) -> Interval:
    terms = x.astype(np.float64)
    total, magnitude = (reduce_windows(values, axes, "sum") for values in (terms, abs(terms)))
    # Adding the zeros of padding and holes is exact.
    term_count = math.prod(min(axis.window, axis.size) for axis in axes)
    grain = compute_finest_grain(terms)
    return accept_sum(total, magnitude, term_count, grain, x.dtype, activation, divisor=divisor)
