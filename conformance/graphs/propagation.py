"""Carries the accepted interval of each element through one node.

The op's own oracle bounds its error for exact inputs. The tables below say how an op responds to
inputs that are intervals. An op in none of them, such as a plugin's, is checked where its inputs
are exact, and its output is free elsewhere.

A compiler may also reassociate and distribute the sums and products of several nodes. So unless
every order is exact, such a node accepts `rounding_count * u * term_magnitude` more.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import product

import ml_dtypes
import numpy as np

from conformance.core.case import Case
from conformance.core.tensor import TensorType
from conformance.graphs.bounds import TensorBounds
from conformance.ops import get_op
from conformance.oracle.accepted import Candidates
from conformance.oracle.crop import IntervalOrFill
from conformance.oracle.summation import EXTRA_ROUNDINGS

_Interval = tuple[np.ndarray, np.ndarray]

# Each output element is one of the input elements, or a constant.
_SELECTIONS = {
    *("broadcast_to", "concat", "depth_to_space", "dilate", "mirror_pad", "pad", "reverse", "tile"),
    *("transpose", "reshape", "space_to_batch", "batch_to_space", "resize_nearest", "select"),
    *("gather", "gather_nd", "strided_slice", "dynamic_slice", "dynamic_update_slice"),
    *("maximum", "minimum", "relu", "max_pool2d"),
}
# Sums with nonnegative weights.
_SUMS = {
    *("add", "scatter_nd", "average_pool2d", "resize_bilinear", "crop_and_resize", "transform"),
}
# Sums of products of one element of each factor.
_CONTRACTIONS = {"matmul", "fully_connected", "conv2d", "conv2d_transpose"}
# Elementwise, and monotone in each input apart from `_CURVATURES` and the pole of `divide`.
_ARITHMETIC = {"subtract", "multiply", "divide", "squared_difference"}
_FUNCTIONS = {
    *("sigmoid", "tanh", "exp", "log", "rsqrt", "gelu", "hard_swish", "quantize", "dequantize"),
}
_CLASSES = {
    name: op_class
    for op_class, names in {
        "selection": _SELECTIONS,
        "sum": _SUMS,
        "contraction": _CONTRACTIONS,
        "arithmetic": _ARITHMETIC,
        "function": _FUNCTIONS,
        "softmax": {"softmax"},
    }.items()
    for name in names
}
_REDUCTION_CLASSES = {"max": "selection", "min": "selection", "product": "contraction"}
_POLYNOMIAL_CLASSES = ("sum", "contraction", "arithmetic")
# A bound on the second derivative, for the elementwise ops that have a minimum.
_CURVATURES = {"gelu": 1, "hard_swish": 1, "squared_difference": 2}
# Inputs that select positions. They are never computed by a node of a generated graph.
CONTROL_INPUTS = ("indices", "start_indices", "box_indices", "boxes", "transforms", "condition")

# The op on absolute values, where that is not the op itself.
_ABSOLUTE_FORMS: dict[str, Callable[..., np.ndarray]] = {
    "subtract": np.add,
    "minimum": np.maximum,
    "squared_difference": lambda x, y: np.square(x + y),
}
_ABSOLUTE_ATTRS = {"activation": "none", "fill_value": 0.0, "extrapolation_value": 0.0}
# Spare bits for scaling by a power of two, as in a mean.
_EXACTNESS_MARGIN = 4


@np.errstate(all="ignore")
def propagate_bounds(
    call: Case, inputs: Sequence[TensorBounds], output_type: TensorType
) -> TensorBounds:
    """Evaluate one node.

    Args:
        call: The node as a valid single-op case, on the reference values of its inputs.
        inputs: The bounds of those inputs.
        output_type: The inferred type of the output.
    """
    op, op_class = get_op(call.op), _get_class(call)
    value = np.asarray(op.reference(*call.inputs.values(), **op.get_keywords(call)))
    output = TensorBounds(value, output_type.quantization)
    is_exact = all(each.interval is None for each in inputs)
    if not is_exact or op_class == "softmax":
        output.interval = _bound_output(call, inputs, output, op_class)
        if output.is_float and op.oracle and not is_exact:
            underflow_error = _bound_underflow(call, output, op_class)
            output.interval = _widen_interval(output.interval, underflow_error, output)
    elif op.oracle:
        output.interval = _apply_oracle(call, output)
    if output.is_float and op_class in ("selection", *_POLYNOMIAL_CLASSES):
        _track_terms(call, inputs, output, op_class)
    if output.interval is None:
        return output
    stored = value.real.astype(np.float64)
    low, high = np.minimum(output.interval[0], stored), np.maximum(output.interval[1], stored)
    is_free = ~np.isfinite(high - low)
    is_point = bool((low == high).all())
    if is_point and (op_class == "selection" or not is_free.any()):
        output.interval = None
    else:
        output.interval = np.where(is_free, np.nan, low), np.where(is_free, np.nan, high)
    return output


def _get_class(call: Case) -> str | None:
    if call.op in ("reduce", "reduce_window"):
        return _REDUCTION_CLASSES.get(call.attrs["reduction"], "sum")
    return _CLASSES.get(call.op)


def _apply_oracle(call: Case, output: TensorBounds) -> _Interval | None:
    """Return the op's own interval, with the unrounded result; None if only `output` is in it."""
    op = get_op(call.op)
    assert op.oracle
    accepted = op.oracle(call, output.shape)
    if isinstance(accepted, Candidates):
        is_same = (np.array_equal(each, output.value) for each in accepted.candidates)
        if accepted.free is None and all(is_same):
            return None
        if output.dtype.kind in "bc":
            return _make_free_interval(output)
        low, high = _compute_hull((each, each) for each in accepted.candidates)
    elif output.is_float:
        low, high = (
            np.minimum(accepted.low, accepted.ideal),
            np.maximum(accepted.high, accepted.ideal),
        )
    else:
        low, high = accepted.low, accepted.high
    if isinstance(accepted, IntervalOrFill):
        fill = np.where(accepted.may_fill, accepted.fill.astype(np.float64), np.nan)
        low, high = np.fmin(low, fill), np.fmax(high, fill)
    free = False if accepted.free is None else accepted.free
    return np.where(free, np.nan, low), np.where(free, np.nan, high)


def _compute_hull(intervals: Iterable[_Interval]) -> _Interval:
    lows, highs = (np.array(ends, np.float64) for ends in zip(*intervals, strict=True))
    return lows.min(0), highs.max(0)


def _make_free_interval(output: TensorBounds) -> _Interval:
    return np.full(output.shape, np.nan), np.full(output.shape, np.nan)


def _bound_at(call: Case, arrays: Iterable[np.ndarray], output: TensorBounds) -> _Interval:
    """Return the interval of the op for the exact inputs `arrays`."""
    op = get_op(call.op)
    call = replace(call, inputs=dict(zip(call.inputs, arrays, strict=True)))
    if op.oracle:
        stored = output.value.astype(np.float64)
        return _apply_oracle(call, output) or (stored, stored)
    value = np.asarray(op.reference(*call.inputs.values(), **op.get_keywords(call)), np.float64)
    return value, value


def _bound_output(
    call: Case, inputs: Sequence[TensorBounds], output: TensorBounds, op_class: str | None
) -> _Interval:
    """Return the interval of a node of which some inputs are intervals."""
    has_inexact_control = any(
        each.interval and (name in CONTROL_INPUTS or each.dtype.kind in "bc")
        for name, each in zip(call.inputs, inputs, strict=True)
    )
    saturates = bool(call.quantization) and get_op(call.op).takes_quantization
    may_wrap = op_class in _POLYNOMIAL_CLASSES and not (output.is_float or saturates)
    if op_class is None or has_inexact_control or may_wrap:
        return _make_free_interval(output)
    if op_class in ("contraction", "softmax"):
        bound = _bound_softmax_change if op_class == "softmax" else _bound_product_change
        change = bound(call, inputs, output)
        return _widen_interval(_bound_at(call, call.inputs.values(), output), change, output)
    endpoints = [each.get_endpoints() for each in inputs]
    corners: Iterable[tuple[np.ndarray, ...]]
    if op_class in ("selection", "sum"):
        corners = zip(*endpoints, strict=True)
    else:
        corners = product(*(ends[: 1 + (ends[0] is not ends[1])] for ends in endpoints))
    corner_intervals = [_bound_at(call, corner, output) for corner in corners]
    interval = _compute_hull(corner_intervals)
    if output.is_float and (op_class == "sum" or call.op in _CURVATURES):
        # Between the corners, the extreme of one corner can meet the op's own error at another.
        widths = [high - low for low, high in corner_intervals]
        interval = _widen_interval(interval, np.max(widths, axis=0) / 2, output)
    if call.op == "divide":
        has_pole = ~(inputs[1].radius < abs(inputs[1].real))
        return _widen_interval(interval, np.where(has_pole, np.nan, 0), output)
    # Between points that are 2 r apart, a function is within `curvature * r^2 / 2` of its chord.
    # The other half covers the outward rounding of those points.
    if curvature := _CURVATURES.get(call.op):
        radius = np.asarray(sum(each.radius for each in inputs))
        return _widen_interval(interval, curvature * radius**2, output)
    return interval


def _bound_underflow(call: Case, output: TensorBounds, op_class: str | None) -> np.ndarray:
    """Bound the effect of subnormal values, which inputs may reach only inside their intervals."""
    is_polynomial = op_class in _POLYNOMIAL_CLASSES
    flush_count = 2 * (_count_terms(call, output) + EXTRA_ROUNDINGS) if is_polynomial else 0
    return np.asarray((flush_count + 1) * float(ml_dtypes.finfo(output.dtype).smallest_normal))


def _widen_interval(interval: _Interval, change: np.ndarray, output: TensorBounds) -> _Interval:
    """Extend `interval` by the real amount `change`."""
    if output.quantization:
        change = np.ceil(change / output.quantization.scale)
    return interval[0] - change, interval[1] + change


def _bound_product_change(
    call: Case, inputs: Sequence[TensorBounds], output: TensorBounds
) -> np.ndarray:
    """Bound the change of a sum of products whose inputs move within their intervals."""
    sizes = [abs(each.real) for each in inputs]
    grown = [size + each.radius for size, each in zip(sizes, inputs, strict=True)]
    return _evaluate_absolute(call, grown) - _evaluate_absolute(call, sizes)


def _bound_softmax_change(
    call: Case, inputs: Sequence[TensorBounds], output: TensorBounds
) -> np.ndarray:
    """Bound the change of a softmax. `beta` may be folded into the sum that precedes it."""
    (x,) = inputs
    radius = x.radius + (_bound_reassociation(x) if x.is_float else 0)
    growth = np.expm1(2 * call.attrs["beta"] * radius.max(-1, keepdims=True, initial=0))
    step = output.quantization.scale if output.quantization else 0
    return growth * (output.real + step)


def _evaluate_absolute(call: Case, arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Evaluate the op on the nonnegative `arrays`, such that no term cancels."""
    if call.op in _ABSOLUTE_FORMS:
        return np.asarray(_ABSOLUTE_FORMS[call.op](*arrays))
    attrs = {name: _ABSOLUTE_ATTRS.get(name, value) for name, value in call.attrs.items()}
    if attrs.get("reduction") == "min":
        attrs["reduction"] = "max"
    op = get_op(call.op)
    # Not every image op takes float64.
    dtype = np.float32 if op.family == "image" else np.float64
    arguments = [
        original if name in CONTROL_INPUTS else np.asarray(array, dtype)
        for (name, original), array in zip(call.inputs.items(), arrays, strict=True)
    ]
    return np.asarray(op.reference(*arguments, **attrs), np.float64)


def _track_terms(
    call: Case, inputs: Sequence[TensorBounds], output: TensorBounds, op_class: str | None
) -> None:
    """Set the term fields of `output`, and widen its interval if the order of terms matters."""
    operands = [
        x for name, x in zip(call.inputs, inputs, strict=True) if name not in CONTROL_INPUTS
    ]
    if op_class == "selection" and all(each.term_magnitude is None for each in operands):
        return
    magnitudes = [each.magnitude for each in inputs]
    grains = [each.grain for each in operands]
    output.rounding_count = max(each.rounding_count for each in operands)
    if call.op == "divide":
        magnitudes[1] = np.asarray(abs(inputs[1].real))
        grains = [grains[0] / max(float(magnitudes[1].max(initial=1)), 1)]
    elif call.op == "squared_difference":
        grains.append(min(grains) ** 2)
    elif call.op in ("multiply", *_CONTRACTIONS):
        grains.append(grains[0] * grains[1])
        output.rounding_count = sum(each.rounding_count for each in operands)
    output.term_magnitude = np.fmax(_evaluate_absolute(call, magnitudes), abs(output.real))
    output.term_grain = min(grains)
    if op_class == "selection":
        return
    output.rounding_count += _count_terms(call, output) + 2
    low, high = output.interval or (output.real, output.real)
    roundoff = float(ml_dtypes.finfo(output.dtype).eps) / 2
    largest = output.term_magnitude.max(initial=0) * _EXACTNESS_MARGIN
    if not (largest * roundoff < output.grain and (low == high).all()):
        output.interval = _widen_interval((low, high), _bound_reassociation(output), output)


def _bound_reassociation(tensor: TensorBounds) -> np.ndarray:
    roundoff = float(ml_dtypes.finfo(tensor.dtype).eps) / 2
    return tensor.rounding_count * roundoff * tensor.magnitude


def _count_terms(call: Case, output: TensorBounds) -> int:
    """Return an upper bound on the number of terms in an output element."""
    first, *others = call.inputs.values()
    if call.op == "matmul":
        return first.shape[-2 if call.attrs["transpose_x"] else -1]
    if call.op in _CONTRACTIONS:
        return math.prod(others[0].shape[1:]) + 1
    if call.op == "reduce":
        return first.size // max(output.value.size, 1)
    if call.op == "scatter_nd":
        return math.prod(first.shape[:-1])
    return math.prod(call.attrs.get("window", [len(call.inputs)]))
