"""Specification of `reduce`: generator, invalid cases and features."""

import math
from itertools import groupby
from typing import Any

import numpy as np

from conformance.core.case import Case
from conformance.core.dtypes import DTYPES, is_integer
from conformance.core.tensor import Shape
from conformance.generation.arithmetic import (
    build_arithmetic_case,
    draw_arithmetic_dtype,
    draw_factors,
    draw_quantization,
    draw_quantized_values,
    draw_uniform,
    fit_output_quantization,
)
from conformance.generation.axes import (
    draw_axis_signs,
)
from conformance.generation.magnitudes import draw_operands
from conformance.generation.sampler import Sampler
from conformance.ops import register_op
from conformance.ops.axis_lists import AXIS_LIST_INVALIDATORS, simplify_axis_list
from conformance.ops.features import INDEX_DTYPE, Feature, make_negative_axis_feature
from conformance.ops.spec import OpSpec
from conformance.oracle.reduce import accept_reduce
from reference_ops._arithmetic import FLOAT_DTYPES, NUMERIC_DTYPES, dequantize_values
from reference_ops.reduce import REDUCTIONS, get_identity, infer_shape, reduce

# About this many factors of a product differ from 1 and -1, so that it stays in range.
_NONTRIVIAL_FACTOR_COUNT = 4


def generate_case(sampler: Sampler) -> Case:
    """Draw a case of `reduce`."""
    reduction = sampler.draw_feature("reduction", ("sum", "mean", *REDUCTIONS))
    dtype, is_quantized = draw_arithmetic_dtype(
        sampler, FLOAT_DTYPES if reduction == "mean" else NUMERIC_DTYPES
    )
    if is_quantized and reduction == "product":
        reduction = sampler.draw_feature("reduction", ("sum", "mean"))
    shape = sampler.draw_shape(sampler.draw_rank())
    axes = _draw_axes(sampler, len(shape))
    term_count = math.prod(shape[axis] for axis in axes)
    attrs: dict[str, Any] = {
        "reduction": reduction,
        "axes": draw_axis_signs(sampler, axes, len(shape)),
        "keepdims": sampler.draw_feature("keepdims", (False, True)),
    }
    quantization = {}
    if is_quantized:
        x = draw_quantized_values(sampler, dtype, shape)
        parameters = output = draw_quantization(sampler, dtype)
        if reduction == "sum" or (reduction == "mean" and not sampler.draw_chance(3)):
            result = reduce(dequantize_values(x, parameters), **attrs)
            output = fit_output_quantization(sampler, result, dtype, parameters.scale / 8)
        quantization = {"x": parameters, "output": output}
    elif sampler.draw_chance(4 if reduction in ("max", "min") else 10):
        (x,) = draw_operands(sampler, dtype, [shape])
    elif sampler.draw_chance(2 if reduction in ("max", "min") else 10):
        x = sampler.draw_data(dtype, shape)
        if sampler.draw_chance(4):
            # Masked entries hold the identity, and some output elements have no others.
            is_masked = draw_uniform(sampler, DTYPES["float64"], shape, 0, 1) < 0.5 ** (
                1 / max(term_count, 1)
            )
            x[is_masked] = get_identity(reduction, dtype)
    elif reduction == "product":
        x = _draw_product_factors(sampler, dtype, shape, term_count)
    else:
        (x,) = draw_factors(sampler, dtype, [shape], term_count)
        if reduction == "max" and dtype.kind != "u" and sampler.draw_chance(2):
            # Negative values show a maximum that starts from 0.
            x = np.asarray(-abs(x))
    return build_arithmetic_case(sampler, "reduce", {"x": x}, quantization, "index_dtype", **attrs)


def _draw_axes(sampler: Sampler, rank: int) -> list[int]:
    axes = list(range(rank))
    if rank == 4 and sampler.draw_chance(3):
        # Global pooling of an NHWC image.
        return [1, 2]
    subset = sampler.shuffle(axes)
    alternating = axes[sampler.draw_int(0, 1) :: 2]
    any_subset = subset[: sampler.draw_int(0, rank)]
    return sampler.choose(
        (axes[-1:], axes[-1:], subset[:1], axes, alternating, any_subset, any_subset)
    )


def _draw_product_factors(
    sampler: Sampler, dtype: np.dtype, shape: list[int], term_count: int
) -> np.ndarray:
    def draw_reals(low: float, high: float) -> np.ndarray:
        return draw_uniform(sampler, DTYPES["float64"], shape, low, high)

    signs = 1 if dtype.kind == "u" else np.where(draw_reals(0, 1) < 0.3, -1, 1)
    if not is_integer(dtype) and sampler.draw_chance(3):
        spread = min(1, _NONTRIVIAL_FACTOR_COUNT / max(term_count, 1))
        return np.asarray(signs * np.exp(draw_reals(-spread, spread))).astype(dtype)
    is_nontrivial = draw_reals(0, term_count) < _NONTRIVIAL_FACTOR_COUNT
    factors = np.floor(draw_reals(0 if sampler.draw_chance(8) else 2, 6))
    return np.asarray(signs * np.where(is_nontrivial, factors, 1)).astype(dtype)


def _count_axis_runs(case: Case, x: np.ndarray, shape: Shape) -> int:
    reduced = {axis % x.ndim for axis in case.attrs["axes"]}
    return len(list(groupby(axis in reduced for axis, size in enumerate(x.shape) if size != 1)))


def _exceeds_int32(case: Case, x: np.ndarray, shape: Shape) -> bool:
    if not case.quantization or case.attrs["reduction"] not in ("sum", "mean"):
        return False
    totals = x.sum(tuple(case.attrs["axes"]), np.int64)
    return bool((totals != totals.astype(np.int32)).any())


register_op(
    OpSpec(
        name="reduce",
        family="reduction",
        reference=reduce,
        infer_shape=infer_shape,
        generate=generate_case,
        invalidators=AXIS_LIST_INVALIDATORS,
        features=(
            Feature(
                "reduced_axes",
                int,
                "the length of `axes`",
                lambda case, x, shape: len(case.attrs["axes"]),
            ),
            Feature(
                "term_count",
                int,
                "how many elements each output element combines",
                lambda case, x, shape: math.prod(x.shape[axis] for axis in case.attrs["axes"]),
            ),
            Feature(
                "along_last_axis",
                bool,
                "`axes` includes the last axis",
                lambda case, x, shape: not {-1, x.ndim - 1}.isdisjoint(case.attrs["axes"]),
            ),
            Feature(
                "axis_runs",
                int,
                "how many runs of reduced and of kept axes there are",
                _count_axis_runs,
            ),
            Feature(
                "spatial",
                bool,
                "`axes` are the height and width of an NHWC image",
                lambda case, x, shape: (
                    x.ndim == 4 and {axis % 4 for axis in case.attrs["axes"]} == {1, 2}
                ),
            ),
            Feature(
                "exceeds_int32",
                bool,
                "a sum of the stored integers of a quantized input is outside the int32 range",
                _exceeds_int32,
            ),
            make_negative_axis_feature("axes"),
            INDEX_DTYPE,
        ),
        oracle=accept_reduce,
        simplify=simplify_axis_list,
        modes={"reduction": tuple(REDUCTIONS)},
    )
)
