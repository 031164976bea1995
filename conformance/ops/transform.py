"""Specification of `transform`: generator, invalid cases and features."""

import math
from collections.abc import Iterator

import numpy as np

from conformance.core.case import Case
from conformance.core.dtypes import is_integer
from conformance.core.tensor import Shape
from conformance.generation.extremes import (
    draw_int32_outside,
)
from conformance.generation.images import MAX_DISTINCT_ROWS, draw_image_sizes, inject_wrong_rank
from conformance.generation.sampler import Sampler
from conformance.generation.sequences import replace_item
from conformance.ops import register_op
from conformance.ops.features import Feature
from conformance.ops.image_features import IMAGE_FEATURES
from conformance.ops.spec import OpSpec
from conformance.oracle.projective import compute_accepted_transform
from reference_ops.transform import infer_shape, transform

DTYPES = ("float32", "int32", "uint8", "int64", "float16", "bfloat16", "float64")
INTERPOLATIONS = ("nearest", "bilinear")
FILL_MODES = ("constant", "nearest", "reflect", "wrap")
IDENTITY = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0)
# Adding 0.5 to this rounds up to 1 in float32.
_ALMOST_HALF = 0.5 - 2**-25


def generate_case(sampler: Sampler) -> Case:
    dtype = sampler.draw_dtype(DTYPES)
    batch, size, result_size, channels = draw_image_sizes(sampler)
    output_shape: list[int] | None = result_size
    if not sampler.draw_feature("changes_size", (False, True, True)):
        if sampler.model_layout and not sampler.limits:
            size = max(size, result_size, key=math.prod)
        result_size = list(size)
        output_shape = result_size if sampler.draw_chance(3) else None
    elif sampler.draw_feature("empty_input", [False] * 49 + [True]):
        size[sampler.draw_int(0, 1)] = 0
    if sampler.draw_chance(150):
        channels = 0
    # Bilinear bounds on the largest cases would take seconds each.
    is_too_costly = sampler.element_count > 1 << 21 and "interpolation" not in sampler.limits
    interpolation = (
        "nearest" if is_too_costly else sampler.draw_feature("interpolation", INTERPOLATIONS)
    )
    draw_values = sampler.draw_data if interpolation == "nearest" else sampler.draw_pixels
    rows = batch if sampler.draw_feature("per_image", (False, True)) else 1
    transforms = [
        _draw_transform(sampler, size, result_size) for _ in range(min(rows, MAX_DISTINCT_ROWS))
    ]
    return sampler.build_case(
        "transform",
        {
            "x": draw_values(dtype, (batch, *size, channels)),
            "transforms": np.resize(np.array(transforms, np.float32), (rows, 8)),
        },
        output_shape=output_shape,
        interpolation=interpolation,
        fill_mode=sampler.draw_feature("fill_mode", ("constant", *FILL_MODES)),
        fill_value=_draw_fill_value(sampler, dtype),
    )


def _draw_transform(sampler: Sampler, size: list[int], result_size: list[int]) -> list[float]:
    (height, width), (rows, columns) = size, result_size
    styles = ("identity", "shift", "shift", "flip", "scale", "dyadic", "dyadic", "rotate")
    style = sampler.draw_stratified(
        "transform", (*styles, "rotate", "affine", "affine", "far", "one entry", "one entry")
    )
    if style == "one entry":
        # Fast paths for identity, shift and scaling can ignore an entry or a small change.
        index = sampler.draw_int(0, 7)
        change = sampler.choose((1, 0.5, 0.25, 2, 0.01, 5e-4, 2e-5, _ALMOST_HALF)) * sampler.choose(
            (1, -1)
        )
        return replace_item(IDENTITY, index, IDENTITY[index] + change)
    a0, a1, a2, b0, b1, b2, c0, c1 = IDENTITY
    if style == "shift":
        # Half-integers give exact ties; several periods cover every branch of reflect and wrap.
        parts, periods = sampler.choose((1, 2, 1, 4, 10)), sampler.choose((1, 1, 5))
        a2, b2 = (sampler.draw_signed(n * parts * periods) / parts for n in (width, height))
    elif style == "flip":
        a0, a2 = sampler.choose(((1, 0), (-1, width - 1)))
        b1, b2 = sampler.choose(((1, 0), (-1, height - 1)))
        if sampler.draw_chance(2):
            a0, a1, b0, b1 = 0, a0, b1, 0
    elif style == "scale":
        a0, b1 = width / columns, height / rows
        a2, b2 = ((a0 - 1) / 2, (b1 - 1) / 2) if sampler.draw_chance(2) else (0, 0)
    elif style == "dyadic":
        a0, a1, b0, b1 = (sampler.draw_signed(8) / 4 for _ in range(4))
        a2, b2 = sampler.draw_signed(2 * width) / 2, sampler.draw_signed(2 * height) / 2
    elif style == "rotate":
        angle, zoom = sampler.draw_float(math.pi), sampler.choose((1, 1, 0.5, 1.7))
        a0 = b1 = zoom * math.cos(angle)
        b0 = zoom * math.sin(angle)
        a1 = -b0
        a2 = (width - 1 - a0 * (columns - 1) - a1 * (rows - 1)) / 2
        b2 = (height - 1 - b0 * (columns - 1) - b1 * (rows - 1)) / 2
    elif style == "affine":
        a0, a1 = (
            (1 + sampler.draw_float(1)) * width / columns,
            sampler.draw_float(0.7) * width / rows,
        )
        b0, b1 = (
            sampler.draw_float(0.7) * height / columns,
            (1 + sampler.draw_float(1)) * height / rows,
        )
        a2, b2 = sampler.draw_float(width / 2), sampler.draw_float(height / 2)
    elif style == "far":
        shift = sampler.choose((1, -1)) * 2 ** sampler.choose(
            (8, 12, 15, 16, 20, 25, 31, 32, 40, 63, 127)
        )
        a2, b2 = sampler.choose(
            ((shift + sampler.draw_signed(3), 0), (0, shift + sampler.draw_signed(3)))
        )
    if sampler.draw_feature("projective", (False, False, False, True)):
        if sampler.draw_chance(2):
            # These make k zero or negative at whole pixels.
            c0, c1 = (sampler.choose((0, -1, -0.5, 0.5, -0.25, 1)) for _ in range(2))
        else:
            reach = sampler.choose((0.5, 2, 0.5, 2, 0.01, 0.0005))
            across, down = sampler.choose(((1, 1), (1, 1), (1, 0), (0, 1)))
            c0, c1 = (
                across * sampler.draw_float(reach / columns),
                down * sampler.draw_float(reach / rows),
            )
    return [a0, a1, a2, b0, b1, b2, c0, c1]


def _draw_fill_value(sampler: Sampler, dtype: np.dtype) -> float:
    if sampler.draw_feature("zero_fill", (True, False, False)):
        return 0
    if dtype == np.uint8:
        return sampler.choose((1.0, 255.0, 128.0, 7.75))
    if is_integer(dtype):
        widest = -(2.0 ** (8 * dtype.itemsize - 2))
        return sampler.choose((1.0, -1.0, 255.0, -7.75, 100_000.0, 16_777_217.0, widest))
    return sampler.choose((1.0, -1.0, 0.1, 255.0, -7.75, 0.5, 1000.0, -0.0, math.nan, -math.inf))


def _inject_transforms_shape(sampler: Sampler, case: Case) -> Case:
    batch = len(case.inputs["x"])
    shape = sampler.choose(((1, 6), (1, 9), (batch + 2, 8), (8,)))
    return case.with_inputs(transforms=np.resize(np.array(IDENTITY, np.float32), shape))


def _inject_size_not_positive(sampler: Sampler, case: Case) -> Case:
    return case.with_attrs(
        output_shape=replace_item([2, 2], sampler.draw_int(0, 1), draw_int32_outside(sampler, 1))
    )


def _compute_corner_divisors(case: Case, shape: Shape) -> np.ndarray:
    """Return the divisor k at the four output corners; it is linear between them."""
    corners = np.array([[0, shape[2] - 1, 0, shape[2] - 1], [0, 0, shape[1] - 1, shape[1] - 1]])
    return case.inputs["transforms"][:, 6:] @ corners + 1


@np.errstate(all="ignore")
def _round_to_fraction(values: np.ndarray, denominator: int) -> np.ndarray:
    """Round to multiples of `1 / denominator`. A value whose product overflows already is one."""
    rounded = np.round(values * denominator) / denominator
    return np.where(np.isfinite(rounded), rounded, values)


def _simplify_case(case: Case) -> Iterator[Case]:
    transforms = case.inputs["transforms"]
    if transforms.ndim != 2 or transforms.shape[1] != 8:
        return
    if case.attrs["output_shape"] is None and case.inputs["x"].ndim == 4:
        yield case.with_attrs(output_shape=[(n + 1) // 2 for n in case.inputs["x"].shape[1:3]])
    yield case.with_inputs(transforms=np.array([IDENTITY], transforms.dtype))
    for column, identity_value in enumerate(IDENTITY):
        rounded = (_round_to_fraction(transforms[:, column], n) for n in (1, 4))
        for value in (identity_value, *rounded):
            changed = transforms.copy()
            changed[:, column] = value
            yield case.with_inputs(transforms=changed)


register_op(
    OpSpec(
        name="transform",
        family="image",
        reference=transform,
        infer_shape=infer_shape,
        generate=generate_case,
        invalidators={
            "rank": inject_wrong_rank,
            "transforms_dtype": lambda sampler, case: case.with_inputs(
                transforms=case.inputs["transforms"].astype(np.float64)
            ),
            "transforms_shape": _inject_transforms_shape,
            "size_length": lambda sampler, case: case.with_attrs(
                output_shape=[2] * sampler.choose((1, 3))
            ),
            "size_not_positive": _inject_size_not_positive,
            "interpolation": lambda sampler, case: case.with_attrs(interpolation="cubic"),
            "fill_mode": lambda sampler, case: case.with_attrs(fill_mode="mirror"),
        },
        features=(
            *IMAGE_FEATURES,
            Feature(
                "per_image",
                bool,
                "each image has its own transform",
                lambda case, x, shape: len(case.inputs["transforms"]) > 1,
            ),
            Feature(
                "projective",
                bool,
                "c0 or c1 is not zero",
                lambda case, x, shape: bool(case.inputs["transforms"][:, 6:].any()),
            ),
            Feature(
                "crosses_horizon",
                bool,
                "k reaches zero or below inside the output",
                lambda case, x, shape: bool((_compute_corner_divisors(case, shape) <= 0).any()),
            ),
            Feature(
                "largest_coefficient",
                int,
                "the largest entry of `transforms`, without its sign, rounded down",
                lambda case, x, shape: int(
                    np.fmin(abs(case.inputs["transforms"]).max(initial=0), 2**53)
                ),
            ),
            Feature(
                "zero_fill",
                bool,
                "`fill_value` is zero",
                lambda case, x, shape: case.attrs["fill_value"] == 0,
            ),
            Feature(
                "nonfinite_fill",
                bool,
                "`fill_value` is NaN or infinite",
                lambda case, x, shape: not math.isfinite(case.attrs["fill_value"]),
            ),
        ),
        oracle=compute_accepted_transform,
        simplify=_simplify_case,
        modes={"interpolation": INTERPOLATIONS, "fill_mode": FILL_MODES},
    )
)
