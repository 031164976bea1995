"""Specifications of `quantize` and `dequantize`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from conformance.core.case import OUTPUT, Case
from conformance.core.dtypes import DTYPES, is_integer
from conformance.core.tensor import Quantization, Shape
from conformance.generation.arithmetic import (
    build_arithmetic_case,
    draw_quantization,
    draw_quantized_values,
    draw_uniform,
)
from conformance.generation.sampler import Sampler
from conformance.generation.unary import insert_special_values
from conformance.ops import register_op
from conformance.ops.elementwise import inject_bool_input
from conformance.ops.features import Feature
from conformance.ops.spec import OpSpec
from conformance.oracle.conversion import accept_dequantize, accept_quantize
from reference_ops._arithmetic import QUANTIZED_DTYPES
from reference_ops.dequantize import dequantize
from reference_ops.dequantize import infer_shape as infer_dequantize_shape
from reference_ops.quantize import infer_shape as infer_quantize_shape
from reference_ops.quantize import quantize

# Where a conversion to int32 can overflow, with a margin for the zero point and for rounding.
INT32_STEP_LIMIT = 2**31 - 2**10
_FLOAT64 = DTYPES["float64"]


@np.errstate(over="ignore")
def _draw_real_values(
    sampler: Sampler, dtype: np.dtype, shape: Sequence[int], output: Quantization, bit_count: int
) -> np.ndarray:
    """Values over the output's range, or beyond it; sometimes on ties and next to them."""
    bound = 2 ** (bit_count - 1) * sampler.choose((1, 2, 1.1, 0.1, 4, 300))
    steps = draw_uniform(sampler, _FLOAT64, shape, -bound, bound)
    if sampler.draw_chance(4):
        steps = np.rint(steps * 4) / 4
    return insert_special_values(sampler, np.asarray(steps * output.scale).astype(dtype))


def _generate_quantize_case(sampler: Sampler) -> Case:
    requantizes = sampler.draw_feature("requantizes", (False, True))
    preferred = ("int8", *QUANTIZED_DTYPES) if requantizes else ("float32",) * 4 + ("float16",)
    dtype = DTYPES[sampler.draw_feature("dtype", [*preferred * 20, "float32", *QUANTIZED_DTYPES])]
    output_name = sampler.draw_feature("output_dtype", ("int8", *QUANTIZED_DTYPES))
    output_dtype, shape = DTYPES[output_name], sampler.draw_shape(sampler.draw_rank())
    output = draw_quantization(sampler, output_dtype, sampler.choose((8, 1, 256)))
    quantization = {OUTPUT: output}
    if not is_integer(dtype):
        x = _draw_real_values(sampler, dtype, shape, output, 8 * output_dtype.itemsize)
    else:
        x = draw_quantized_values(sampler, dtype, shape)
        output_range = output.scale * 256**output_dtype.itemsize
        quantization["x"] = draw_quantization(sampler, dtype, output_range * sampler.choose((1, 2)))
        if dtype.itemsize == output_dtype.itemsize == 1 and sampler.draw_chance(4):
            # A model's uint8 interface only changes the sign bit, for which kernels have a path.
            offset = np.iinfo(dtype).min - np.iinfo(output_dtype).min
            quantization["x"] = Quantization(output.scale, output.zero_point + offset)
    return build_arithmetic_case(
        sampler, "quantize", {"x": x}, quantization, output_dtype=output_name
    )


def _generate_dequantize_case(sampler: Sampler) -> Case:
    is_quantized = sampler.draw_feature("quantized", [True] * 6 + [False])
    preferred = ("int8", *QUANTIZED_DTYPES) if is_quantized else ("float16",) * 4
    dtype = DTYPES[sampler.draw_feature("dtype", [*preferred * 20, "float16", *QUANTIZED_DTYPES])]
    shape = sampler.draw_shape(sampler.draw_rank())
    if not is_integer(dtype):
        x = sampler.draw_data(dtype, shape)
        return build_arithmetic_case(sampler, "dequantize", {"x": x}, {})
    parameters = draw_quantization(sampler, dtype, sampler.choose((8, 1, 256, 2.0**-20)))
    has_channels = dtype.itemsize == 1 and bool(shape) and shape[0] > 1
    if has_channels and sampler.draw_feature("per_channel", (False, False, True)):
        factors = draw_uniform(sampler, _FLOAT64, shape[:1], 0.25, 2)
        zero_points = draw_quantized_values(sampler, dtype, shape[:1]) * sampler.draw_int(0, 1)
        scales = (parameters.scale * factors).astype(np.float32)
        parameters = Quantization(tuple(scales.tolist()), tuple(zero_points.tolist()))
    x = draw_quantized_values(sampler, dtype, shape)
    return build_arithmetic_case(sampler, "dequantize", {"x": x}, {"x": parameters})


def _simplify_channels(case: Case) -> Iterator[Case]:
    """Yield cases with fewer channels, whose parameters the generic shrinker does not crop."""
    parameters, x = case.quantization.get("x"), case.inputs["x"]
    if parameters and parameters.is_per_axis:
        scales, zero_points = (tuple(np.ravel(each).tolist()) for each in parameters)
        yield replace(case, quantization={"x": Quantization(scales[0], zero_points[0])})
        for kept in (slice(max(len(x) // 2, 2)), slice(len(x) // 2 - 1, None)):
            quantization = {"x": Quantization(scales[kept], zero_points[kept])}
            yield replace(case, inputs={"x": x[kept]}, quantization=quantization)


@np.errstate(all="ignore")
def _exceeds_int32(case: Case, x: np.ndarray, shape: Shape) -> bool:
    steps = x.astype(np.float64) / case.quantization[OUTPUT].scale
    return not is_integer(x.dtype) and bool((abs(steps) >= INT32_STEP_LIMIT).any())


register_op(
    OpSpec(
        name="quantize",
        family="conversion",
        reference=quantize,
        infer_shape=infer_quantize_shape,
        infer_dtype=lambda x, *, output_dtype, quantization: DTYPES[output_dtype],
        generate=_generate_quantize_case,
        invalidators={
            "dtype": lambda sampler, case: replace(
                inject_bool_input(sampler, case), quantization={OUTPUT: case.quantization[OUTPUT]}
            ),
            "output_dtype": lambda sampler, case: case.with_attrs(output_dtype="int64"),
        },
        features=(
            Feature(
                "requantizes",
                bool,
                "the input is quantized",
                lambda case, x, shape: "x" in case.quantization,
            ),
            Feature(
                "exceeds_int32",
                bool,
                "an input divided by the output's scale is outside the int32 range",
                _exceeds_int32,
            ),
        ),
        oracle=accept_quantize,
        modes={"output_dtype": QUANTIZED_DTYPES},
    )
)
register_op(
    OpSpec(
        name="dequantize",
        family="conversion",
        reference=dequantize,
        infer_shape=infer_dequantize_shape,
        infer_dtype=lambda x, **keywords: DTYPES["float32"],
        generate=_generate_dequantize_case,
        invalidators={"dtype": inject_bool_input},
        features=(
            Feature(
                "per_channel",
                bool,
                "the input has one scale per index of axis 0",
                lambda case, x, shape: any(q.is_per_axis for q in case.quantization.values()),
            ),
        ),
        oracle=accept_dequantize,
        simplify=_simplify_channels,
    )
)
