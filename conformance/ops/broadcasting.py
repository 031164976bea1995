"""Specifications of the elementwise ops that broadcast their inputs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from conformance.core.case import Case
from conformance.core.dtypes import DTYPES
from conformance.core.tensor import Quantization, Shape
from conformance.generation.arithmetic import (
    build_arithmetic_case,
    draw_activation,
    draw_arithmetic_dtype,
    draw_factors,
    draw_quantization,
    draw_quantized_values,
    draw_uniform,
    fit_output_quantization,
    inject_dtype_mismatch,
)
from conformance.generation.broadcasting import (
    count_axis_runs,
    draw_broadcast_shapes,
    inject_axis_mismatch,
    simplify_broadcast,
)
from conformance.generation.magnitudes import draw_operands
from conformance.generation.sampler import Sampler
from conformance.ops import register_op
from conformance.ops.features import Feature
from conformance.ops.spec import OpSpec
from conformance.oracle.broadcasting import accept_broadcast_arithmetic
from reference_ops import broadcasting
from reference_ops._arithmetic import (
    ACTIVATION_RANGES,
    FLOAT_DTYPES,
    NUMERIC_DTYPES,
    dequantize_values,
)


class BinaryOp(NamedTuple):
    """A row of the table of binary ops.

    Attributes:
        infer_shape: The op's shape inference function.
        get_min_scale: The smallest output scale to draw, given the scales of x and y. If None,
            the inputs and the output share their quantization parameters.
        has_activation: Whether the op has the attribute `activation`.
        dtypes: The dtypes that are valid without quantization.
    """

    infer_shape: Callable[..., Shape]
    get_min_scale: Callable[[float, float], float] | None = None
    has_activation: bool = False
    dtypes: Sequence[str] = NUMERIC_DTYPES


_BINARY_OPS = {
    "add": BinaryOp(broadcasting.infer_arithmetic_shape, lambda x, y: max(x, y) / 8, True),
    "subtract": BinaryOp(broadcasting.infer_arithmetic_shape, lambda x, y: max(x, y) / 8, True),
    "multiply": BinaryOp(broadcasting.infer_arithmetic_shape, lambda x, y: x * y / 8, True),
    "divide": BinaryOp(
        broadcasting.infer_divide_shape, lambda x, y: x / y / 2**15, True, FLOAT_DTYPES
    ),
    "squared_difference": BinaryOp(
        broadcasting.infer_squared_difference_shape, lambda x, y: max(x, y) ** 2
    ),
    "maximum": BinaryOp(broadcasting.infer_extremum_shape),
    "minimum": BinaryOp(broadcasting.infer_extremum_shape),
}


def generate_binary_case(op_name: str, sampler: Sampler) -> Case:
    """Draw a case of the op `op_name` of `_BINARY_OPS`."""
    op = _BINARY_OPS[op_name]
    dtype, is_quantized = draw_arithmetic_dtype(sampler, op.dtypes)
    shapes = draw_broadcast_shapes(
        sampler, sampler.draw_shape(sampler.draw_rank()), 2, sampler.budget // 2
    )
    attrs = {"activation": draw_activation(sampler)} if op.has_activation else {}
    quantization: dict[str, Quantization] = {}
    if is_quantized:
        x, y = (draw_quantized_values(sampler, dtype, shape) for shape in shapes)
        quantization = dict.fromkeys(("x", "y", "output"), draw_quantization(sampler, dtype))
    elif sampler.draw_chance(3):
        x, y = draw_operands(sampler, dtype, shapes)
    elif sampler.draw_chance(3):
        # Any bit patterns: overflow, subnormals, infinities and NaN.
        x, y = (sampler.draw_data(dtype, shape) for shape in shapes)
        if sampler.draw_chance(4):
            # Compilers simplify arithmetic with these constants.
            y = np.full(y.shape, sampler.choose((0, 0, 1, -1, 2))).astype(dtype)
    else:
        x, y = draw_factors(sampler, dtype, shapes, 1, attrs.get("activation", "none"))
        if op_name == "divide" and not sampler.draw_chance(8):
            y[y == 0] = 1
    if is_quantized and op.get_min_scale:
        if not sampler.draw_chance(5):
            quantization["y"] = draw_quantization(sampler, dtype, sampler.choose((8, 8, 1, 40)))
        if op_name == "divide":
            y[y == quantization["y"].zero_point] ^= 1
        reals = dequantize_values(x, quantization["x"]), dequantize_values(y, quantization["y"])
        result = getattr(broadcasting, op_name)(*reals, **attrs)
        if op_name == "divide" and result.size:
            # A few quotients are far larger than the rest, which would all round to zero.
            limit = 4 * np.median(abs(result))
            result = np.clip(result, -limit, limit)
        if sampler.draw_chance(12):
            # Most results then lie so far outside the output's range that 16 bits overflow.
            result = result / 512
        min_scale = op.get_min_scale(quantization["x"].scale, quantization["y"].scale)
        quantization["output"] = fit_output_quantization(sampler, result, dtype, min_scale)
        if op_name in ("add", "subtract") and sampler.draw_chance(6):
            # With one scale, a kernel skips requantization, but still has three zero points.
            scale = quantization["x"].scale
            quantization = {name: each._replace(scale=scale) for name, each in quantization.items()}
    return build_arithmetic_case(sampler, op_name, {"x": x, "y": y}, quantization, **attrs)


def generate_select_case(sampler: Sampler) -> Case:
    """Draw a case of `select`."""
    dtype = sampler.draw_dtype()
    shapes = draw_broadcast_shapes(
        sampler, sampler.draw_shape(sampler.draw_rank()), 3, sampler.budget // 2
    )
    true_percentage = sampler.choose((50, 50, 50, 90, 10))
    condition = np.asarray(
        draw_uniform(sampler, DTYPES["int32"], shapes[0], 0, 100) < true_percentage
    )
    x = sampler.draw_data(dtype, shapes[1])
    # The reversal keeps two ramps from being equal.
    y = sampler.draw_data(dtype, shapes[2]).ravel()[::-1].copy().reshape(shapes[2])
    quantization = {}
    if dtype.char in "bBh" and sampler.draw_feature("quantized", (False, True)):
        quantization = dict.fromkeys(("x", "y", "output"), draw_quantization(sampler, dtype))
    return build_arithmetic_case(
        sampler, "select", {"condition": condition, "x": x, "y": y}, quantization
    )


def _inject_condition_dtype(sampler: Sampler, case: Case) -> Case:
    return case.with_inputs(condition=case.inputs["condition"].astype(np.int32))


def _list_shapes(case: Case) -> list[Shape]:
    return [values.shape for values in case.inputs.values()]


_INVALIDATORS = {
    "axis_mismatch": inject_axis_mismatch,
    "dtype_mismatch": lambda sampler, case: inject_dtype_mismatch(case, "y"),
}
_FEATURES = (
    Feature(
        "broadcasts",
        bool,
        "the inputs' shapes differ",
        lambda case, x, shape: len(set(_list_shapes(case))) > 1,
    ),
    Feature(
        "axis_runs",
        int,
        "how many axes are left once neighbours that broadcast alike are merged",
        lambda case, x, shape: count_axis_runs(_list_shapes(case)),
    ),
    Feature(
        "scalar_input",
        bool,
        "an input has one element",
        lambda case, x, shape: any(values.size == 1 for values in case.inputs.values()),
    ),
)

for _name, _op in _BINARY_OPS.items():
    register_op(
        OpSpec(
            name=_name,
            family="broadcasting",
            reference=getattr(broadcasting, _name),
            infer_shape=_op.infer_shape,
            generate=partial(generate_binary_case, _name),
            invalidators=_INVALIDATORS,
            features=_FEATURES,
            oracle=accept_broadcast_arithmetic,
            simplify=simplify_broadcast,
            modes={"activation": tuple(ACTIVATION_RANGES)} if _op.has_activation else {},
        )
    )

register_op(
    OpSpec(
        name="select",
        family="broadcasting",
        reference=broadcasting.select,
        infer_shape=broadcasting.infer_select_shape,
        generate=generate_select_case,
        invalidators=_INVALIDATORS | {"condition_dtype": _inject_condition_dtype},
        features=_FEATURES,
        simplify=simplify_broadcast,
        data_index=1,
    )
)
