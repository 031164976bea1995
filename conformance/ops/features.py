"""Named case properties, used by limits, known findings and coverage.

User files store these names, so a released name keeps its meaning.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from conformance.core.case import Case
from conformance.core.dtypes import get_dtype_name, is_inexact
from conformance.core.tensor import Shape

# The value of the feature `invalid` for a case that breaks no constraint.
VALID = "no"


class Feature(NamedTuple):
    """`compute` takes the case, its data input and its output shape (`()` if invalid)."""

    name: str
    value_type: type
    description: str
    compute: Callable[[Case, np.ndarray, Shape], Any]
    # Whether the feature is also computed for invalid cases.
    includes_invalid: bool = False


def make_attribute_feature(name: str, kind: type) -> Feature:
    return Feature(name, kind, "the attribute", lambda case, x, shape: case.attrs[name])


def make_lowering_feature(name: str, description: str) -> Feature:
    return Feature(name, str, description, lambda case, x, shape: case.get_choice(name))


@np.errstate(invalid="ignore")
def _has_nonfinite(case: Case, x: np.ndarray, shape: Shape) -> bool:
    return is_inexact(x.dtype) and not np.isfinite(x).all()


def _has_bfloat16_subnormal(case: Case, x: np.ndarray, shape: Shape) -> bool:
    if get_dtype_name(x.dtype) != "bfloat16":
        return False
    magnitudes = (a.view(np.uint16) & 0x7FFF for a in case.inputs.values() if a.dtype == x.dtype)
    return any(((bits > 0) & (bits < 0x80)).any() for bits in magnitudes)


COMMON_FEATURES = (
    Feature("dtype", str, "the data's dtype", lambda case, x, shape: get_dtype_name(x.dtype)),
    Feature(
        "quantized",
        bool,
        "the data has a scale and a zero point",
        lambda case, x, shape: bool(case.quantization),
    ),
    Feature(
        "rank",
        int,
        "the higher of the data's and the output's rank",
        lambda case, x, shape: max(x.ndim, len(shape)),
    ),
    Feature("empty_input", bool, "the data has no elements", lambda case, x, shape: x.size == 0),
    Feature("empty_output", bool, "the output has no elements", lambda case, x, shape: 0 in shape),
    Feature(
        "elements",
        int,
        "the larger of the data's and the output's element count",
        lambda case, x, shape: max(x.size, math.prod(shape)),
    ),
    Feature(
        "longest_axis",
        int,
        "the longest axis of the data or the output",
        lambda case, x, shape: max((0, *x.shape, *shape)),
    ),
    Feature("nonfinite", bool, "the data holds NaN or an infinity", _has_nonfinite),
    Feature("bfloat16_subnormal", bool, "an input holds such a value", _has_bfloat16_subnormal),
    make_lowering_feature(
        "operands", "`runtime`; `constant` for all operands but the data; or `all-constant`"
    ),
    make_lowering_feature("shapes", "`static`, or `dynamic` if sizes are known only at run time"),
)

INDEX_DTYPE = make_lowering_feature("index_dtype", "`int32` or `int64`, for shapes and sizes")
INDEXING_KERNEL = make_lowering_feature(
    "indexing_kernel",
    "`builtin`, or `stablehlo` for LiteRT's STABLEHLO_GATHER and STABLEHLO_SCATTER",
)
JAX_API = make_lowering_feature(
    "jax_api", "`lax`, or `numpy`, which converts the indices first"
)._replace(includes_invalid=True)


def make_negative_axis_feature(attribute: str) -> Feature:
    def has_negative_axis(case: Case, x: np.ndarray, shape: object) -> bool:
        axes = case.attrs[attribute]
        return axes < 0 if isinstance(axes, int) else min(axes, default=0) < 0

    return Feature("negative_axis", bool, "an axis is counted from the back", has_negative_axis)


ALONG_LAST_AXIS = Feature(
    "along_last_axis",
    bool,
    "`axis` is the last one",
    lambda case, x, shape: case.attrs["axis"] in (-1, x.ndim - 1),
)


def make_index_dtype_feature(name: str = "indices") -> Feature:
    return Feature(
        "index_dtype",
        str,
        f"the dtype of `{name}`",
        lambda case, x, shape: get_dtype_name(case.inputs[name].dtype),
    )


BIAS_DTYPE = Feature(
    "bias_dtype", str, "the dtype of `bias`", lambda case, x, shape: case.inputs["bias"].dtype.name
)
INDICES_RANK = Feature(
    "indices_rank", int, "the rank of `indices`", lambda case, x, shape: case.inputs["indices"].ndim
)


def _count_index_vectors(case: Case, x: np.ndarray, shape: Shape) -> int:
    return math.prod(case.inputs["indices"].shape[:-1])


INDEX_VECTOR_FEATURES = (
    JAX_API,
    INDEXING_KERNEL,
    make_index_dtype_feature(),
    INDICES_RANK,
    Feature("index_count", int, "how many index vectors there are", _count_index_vectors),
    Feature(
        "index_depth",
        int,
        "how many coordinates an index vector has",
        lambda case, x, shape: next(reversed(case.inputs["indices"].shape), None),
        includes_invalid=True,
    ),
)

ZERO_PADDING_VALUE = Feature(
    "zero_padding_value",
    bool,
    "every bit of the padding value is zero",
    lambda case, x, shape: not any(case.inputs["padding_value"].tobytes()),
)
