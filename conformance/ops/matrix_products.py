"""Specifications of `matmul` and `fully_connected`."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from conformance.core.case import Case
from conformance.core.dtypes import is_integer
from conformance.core.tensor import Quantization, Shape
from conformance.generation.arithmetic import (
    build_arithmetic_case,
    draw_activation,
    draw_arithmetic_dtype,
    draw_factors,
    draw_narrowed_inputs,
    draw_quantization,
    draw_quantized_values,
    draw_quantized_weighted_inputs,
    fit_output_quantization,
    inject_axis_size,
    inject_dtype_mismatch,
)
from conformance.generation.axes import drop_axis
from conformance.generation.broadcasting import (
    crop_axes,
    draw_broadcast_shapes,
    inject_axis_mismatch,
    simplify_broadcast,
)
from conformance.generation.sampler import Sampler
from conformance.ops import register_op
from conformance.ops.features import BIAS_DTYPE, Feature
from conformance.ops.spec import OpSpec
from conformance.oracle.matrix_products import accept_fully_connected, accept_matmul
from reference_ops._arithmetic import (
    ACTIVATION_RANGES,
    FLOAT_DTYPES,
    NUMERIC_DTYPES,
    dequantize_values,
)
from reference_ops.fully_connected import fully_connected
from reference_ops.fully_connected import infer_shape as infer_fully_connected_shape
from reference_ops.matmul import infer_shape as infer_matmul_shape
from reference_ops.matmul import matmul

_SIZE_FEATURES = ("rows", "depth", "columns")


def draw_product_sizes(sampler: Sampler) -> tuple[list[int], int, int, int]:
    """The batch shape, and the row count, contracted size and column count of each product."""
    rank = sampler.draw_feature("rank", (2, 2, 2, 3, 3, 4, sampler.draw_rank(2)))
    *batch, first, second = sampler.draw_shape(rank)
    is_wide = sampler.extent != "small" or sampler.draw_chance(4)
    third = (
        sampler.choose((sampler.draw_wide_length, sampler.draw_aligned_length))()
        if is_wide
        else sampler.draw_short_length()
    )
    # No input and no output exceeds the budget, unless the drawn shape already does.
    largest_third = sampler.budget // max(math.prod(batch) * max(first, second), 1)
    sizes = sampler.shuffle([first, second, min(third, max(largest_third, 1))])
    rows, depth, columns = (
        sampler.apply_limit(name, size) if size else 0
        for name, size in zip(_SIZE_FEATURES, sizes, strict=True)
    )
    return batch, rows, depth, columns


def _insert_nonfinite(sampler: Sampler, x: np.ndarray) -> None:
    """Sometimes make one element of the float `x` non-finite. No other row may be affected."""
    if x.size and not is_integer(x.dtype) and sampler.draw_chance(12):
        x.flat[sampler.draw_int(0, x.size - 1)] = sampler.choose((np.nan, np.inf, -np.inf))


def generate_matmul_case(sampler: Sampler) -> Case:
    """Draw a case of `matmul`."""
    dtype, is_quantized = draw_arithmetic_dtype(sampler, NUMERIC_DTYPES)
    batch, rows, depth, columns = draw_product_sizes(sampler)
    matrix_elements = max(rows * depth, depth * columns, rows * columns, 1)
    x_batch, y_batch = draw_broadcast_shapes(sampler, batch, 2, sampler.budget // matrix_elements)
    attrs: dict[str, Any] = {
        name: sampler.draw_feature(name, (False, False, True))
        for name in ("transpose_x", "transpose_y")
    }
    shapes = [
        [*x_batch, *((depth, rows) if attrs["transpose_x"] else (rows, depth))],
        [*y_batch, *((columns, depth) if attrs["transpose_y"] else (depth, columns))],
    ]
    quantization = {}
    if is_quantized:
        # Weights are symmetric; the second activation of an attention layer is not.
        is_symmetric = dtype.kind == "i" and sampler.draw_feature("symmetric_y", (True, False))
        x = draw_quantized_values(sampler, dtype, shapes[0])
        y = draw_quantized_values(sampler, dtype, shapes[1], symmetric=is_symmetric)
        x_parameters, y_parameters = (draw_quantization(sampler, dtype) for _ in shapes)
        if is_symmetric:
            y_parameters = Quantization(y_parameters.scale, 0)
        quantization = {"x": x_parameters, "y": y_parameters}
        x, y = draw_narrowed_inputs(sampler, {"x": x, "y": y}, quantization).values()
        result = matmul(
            dequantize_values(x, x_parameters), dequantize_values(y, y_parameters), **attrs
        )
        quantization["output"] = fit_output_quantization(
            sampler, result, dtype, x_parameters.scale * y_parameters.scale / 8
        )
    else:
        x, y = draw_factors(sampler, dtype, shapes, depth)
        _insert_nonfinite(sampler, x)
    return build_arithmetic_case(sampler, "matmul", {"x": x, "y": y}, quantization, **attrs)


def generate_fully_connected_case(sampler: Sampler) -> Case:
    """Draw a case of `fully_connected`."""
    dtype, is_quantized = draw_arithmetic_dtype(sampler, FLOAT_DTYPES)
    batch, rows, depth, columns = draw_product_sizes(sampler)
    is_vector = not batch and rows == 1 and sampler.draw_feature("rank", (2, 2, 1)) == 1
    x_shape = [depth] if is_vector else [*batch, rows, depth]
    activation = draw_activation(sampler)
    if is_quantized:
        compute_result = partial(fully_connected, activation=activation)
        inputs, quantization = draw_quantized_weighted_inputs(
            sampler, dtype, x_shape, [columns, depth], "weights", compute_result
        )
    else:
        arrays = draw_factors(
            sampler, dtype, [x_shape, [columns, depth]], depth, activation, [columns]
        )
        _insert_nonfinite(sampler, arrays[0])
        inputs, quantization = dict(zip(("x", "weights", "bias"), arrays, strict=True)), {}
    return build_arithmetic_case(
        sampler, "fully_connected", inputs, quantization, activation=activation
    )


def _get_depth_axes(case: Case) -> dict[str, int]:
    if case.op == "fully_connected":
        return {"x": -1, "weights": -1}
    return {
        "x": -2 if case.attrs["transpose_x"] else -1,
        "y": -1 if case.attrs["transpose_y"] else -2,
    }


def _inject_depth_mismatch(sampler: Sampler, case: Case) -> Case:
    name, axis = sampler.choose(list(_get_depth_axes(case).items()))
    depth = case.inputs[name].shape[axis]
    return inject_axis_size(case, name, axis, sampler.choose((depth + 1, 2 * depth or 1)))


def _inject_matmul_rank(sampler: Sampler, case: Case) -> Case:
    name, axis = sampler.choose(list(_get_depth_axes(case).items()))
    return case.with_inputs(**{name: np.resize(case.inputs[name], case.inputs[name].shape[axis])})


def _simplify_matmul(case: Case) -> Iterator[Case]:
    yield from simplify_broadcast(case, core_rank=2)
    if min(values.ndim for values in case.inputs.values()) >= 2:
        yield from crop_axes(case, _get_depth_axes(case))
        for name, values in case.inputs.items():
            if case.attrs[f"transpose_{name}"]:
                yield case.with_inputs(**{name: values.mT.copy()}).with_attrs(
                    **{f"transpose_{name}": False}
                )


def _simplify_fully_connected(case: Case) -> Iterator[Case]:
    if not all(values.ndim for values in case.inputs.values()):
        return
    if case.inputs["x"].ndim > 2:
        yield case.with_inputs(x=drop_axis(case.inputs["x"], 0))
    yield from crop_axes(case, _get_depth_axes(case))
    yield from crop_axes(case, {"weights": 0, "bias": 0})


def _compute_depth(case: Case, x: np.ndarray, shape: Shape) -> int:
    return x.shape[_get_depth_axes(case)["x"]]


_FEATURES = (
    Feature(
        "products",
        int,
        "the number of multiplications",
        lambda case, x, shape: math.prod(shape) * _compute_depth(case, x, shape),
    ),
    Feature(
        "rows",
        int,
        "the size of the output's second last axis",
        lambda case, x, shape: (1, *shape)[-2],
    ),
    Feature("depth", int, "the size of the contracted axis", _compute_depth),
    Feature("columns", int, "the size of the output's last axis", lambda case, x, shape: shape[-1]),
)

register_op(
    OpSpec(
        name="matmul",
        family="matrix",
        reference=matmul,
        infer_shape=infer_matmul_shape,
        generate=generate_matmul_case,
        invalidators={
            "rank": _inject_matmul_rank,
            "dtype_mismatch": lambda sampler, case: inject_dtype_mismatch(case, "y"),
            "depth_mismatch": _inject_depth_mismatch,
            "axis_mismatch": partial(inject_axis_mismatch, core_rank=2),
        },
        features=(
            *_FEATURES,
            Feature(
                "broadcasts",
                bool,
                "the batch shapes differ",
                lambda case, x, shape: x.shape[:-2] != case.inputs["y"].shape[:-2],
            ),
            Feature(
                "symmetric_y",
                bool,
                "y is quantized with zero point 0",
                lambda case, x, shape: (
                    case.quantization["y"].zero_point == 0 if case.quantization else None
                ),
            ),
        ),
        oracle=accept_matmul,
        simplify=_simplify_matmul,
    )
)

register_op(
    OpSpec(
        name="fully_connected",
        family="matrix",
        reference=fully_connected,
        infer_shape=infer_fully_connected_shape,
        generate=generate_fully_connected_case,
        invalidators={
            "weights_rank": lambda sampler, case: case.with_inputs(
                weights=case.inputs["weights"][..., None]
            ),
            "depth_mismatch": _inject_depth_mismatch,
            "bias_shape": lambda sampler, case: (
                None
                if case.quantization
                else inject_axis_size(case, "bias", 0, len(case.inputs["bias"]) + 1)
            ),
            "dtype_mismatch": lambda sampler, case: inject_dtype_mismatch(case, "bias"),
        },
        features=(
            *_FEATURES,
            BIAS_DTYPE,
            Feature(
                "empty_weights",
                bool,
                "the weights have no elements",
                lambda case, x, shape: case.inputs["weights"].size == 0,
                includes_invalid=True,
            ),
            Feature(
                "per_channel",
                bool,
                "the weights have a scale per output channel",
                lambda case, x, shape: (
                    "weights" in case.quantization
                    and np.ndim(case.quantization["weights"].scale) > 0
                ),
            ),
        ),
        oracle=accept_fully_connected,
        simplify=_simplify_fully_connected,
        modes={"activation": tuple(ACTIVATION_RANGES)},
    )
)
