"""Specifications of `resize_bilinear` and `resize_nearest`."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from conformance.core.case import Case
from conformance.generation.extremes import (
    draw_int32_outside,
)
from conformance.generation.images import draw_image_sizes, inject_wrong_rank
from conformance.generation.sampler import MAX_LENGTH, Sampler
from conformance.generation.sequences import replace_item
from conformance.ops import register_op
from conformance.ops.features import Feature
from conformance.ops.image_features import IMAGE_FEATURES
from conformance.ops.spec import OpSpec
from conformance.oracle.resize import (
    compute_accepted_bilinear,
    compute_accepted_nearest,
    get_image_axes,
)
from reference_ops.resize_bilinear import infer_shape as infer_bilinear_shape
from reference_ops.resize_bilinear import resize_bilinear
from reference_ops.resize_nearest import infer_shape as infer_nearest_shape
from reference_ops.resize_nearest import resize_nearest

LAYOUTS = ("NHWC", "NCHW")
_DrawValues = Callable[[Sampler, np.dtype, Sequence[int]], np.ndarray]


def _make_resize_spec(
    name: str, dtypes: Sequence[str], draw_values: _DrawValues, **fields: Any
) -> OpSpec:
    def generate_case(sampler: Sampler) -> Case:
        dtype = sampler.draw_dtype(dtypes)
        batch, size, result_size, channels = draw_image_sizes(sampler)
        layout = sampler.draw_feature(
            "layout", ["NHWC"] * (6 if sampler.fast_path else 2) + ["NCHW"]
        )
        half_pixel_centers = sampler.draw_feature(
            "half_pixel_centers", (False, True, False, True, False)
        )
        align_corners = not half_pixel_centers and sampler.draw_feature(
            "align_corners", (False, True)
        )
        shape = (batch, *size, channels) if layout == "NHWC" else (batch, channels, *size)
        target: dict[str, Any] = {"size": result_size}
        # A float16 cannot hold the ratio of a huge axis to a short one.
        scalable = max(*size, *result_size) <= 2 * MAX_LENGTH
        if sampler.draw_feature("by_scale", (False, False, False, False, True)) and scalable:
            pairs = zip(size, result_size, strict=True)
            target = {"scale": [_draw_scale(sampler, *pair) for pair in pairs]}
        return sampler.build_case(
            name,
            {"x": draw_values(sampler, dtype, shape)},
            layout=layout,
            align_corners=align_corners,
            half_pixel_centers=half_pixel_centers,
            **target,
        )

    by_scale = Feature(
        "by_scale",
        bool,
        "`scale`, not `size`, sets the result size",
        lambda case, x, shape: case.attrs["scale"] is not None,
    )
    return OpSpec(
        name=name,
        family="image",
        generate=generate_case,
        invalidators=_INVALIDATORS,
        features=(*IMAGE_FEATURES, by_scale),
        simplify=_simplify_case,
        modes={"layout": LAYOUTS},
        **fields,
    )


def _draw_scale(sampler: Sampler, length: int, result_length: int) -> float:
    """Draw a scale. The exact ratio lies on the floor's boundary, exposing product precision."""
    extra = sampler.choose((0, 0, 0.25, 0.5, 0.9)) if result_length > 1 else 0.5
    return float(np.float32((result_length + extra) / length))


def _get_size_attribute(case: Case) -> str:
    return "size" if case.attrs["scale"] is None else "scale"


def _inject_empty_image(sampler: Sampler, case: Case) -> Case:
    x = case.inputs["x"]
    emptied = case.with_inputs(
        x=np.zeros(replace_item(x.shape, sampler.draw_int(1, 3), 0), x.dtype)
    )
    return emptied.with_attrs(size=case.attrs["size"] or [2, 2], scale=None)


def _inject_size_or_scale(sampler: Sampler, case: Case) -> Case:
    if sampler.draw_chance(2):
        return case.with_attrs(size=None, scale=None)
    return case.with_attrs(size=[2, 2], scale=[2.0, 2.0])


def _inject_size_length(sampler: Sampler, case: Case) -> Case:
    return case.with_attrs(size=[2] * sampler.choose((1, 3)), scale=None)


def _inject_size_not_positive(sampler: Sampler, case: Case) -> Case:
    name = _get_size_attribute(case)
    value = draw_int32_outside(sampler, 1) if name == "size" else sampler.choose((0.0, -1.0, 1e-6))
    return case.with_attrs(**{name: replace_item(case.attrs[name], sampler.draw_int(0, 1), value)})


_INVALIDATORS = {
    "rank": lambda sampler, case: inject_wrong_rank(sampler, case).with_attrs(
        size=[2, 2], scale=None
    ),
    "layout": lambda sampler, case: case.with_attrs(layout="HWCN"),
    "empty_image": _inject_empty_image,
    "both_flags": lambda sampler, case: case.with_attrs(
        align_corners=True, half_pixel_centers=True
    ),
    "size_or_scale": _inject_size_or_scale,
    "size_length": _inject_size_length,
    "size_not_positive": _inject_size_not_positive,
}


def _simplify_case(case: Case) -> Iterator[Case]:
    """Yield the same resize in NHWC, and with `size` instead of `scale`."""
    x, scale = case.inputs["x"], case.attrs["scale"]
    if x.ndim != 4:
        return
    if case.attrs["layout"] == "NCHW":
        yield case.with_inputs(x=x.transpose(0, 2, 3, 1).copy()).with_attrs(layout="NHWC")
    if scale is not None and len(scale) == 2 and np.isfinite(scale).all():
        size = [
            int(x.shape[a] * s + 1e-4) for a, s in zip(get_image_axes(case), scale, strict=True)
        ]
        yield case.with_attrs(size=size, scale=None)


_BILINEAR_DTYPES = ("float32", "int8", "uint8", "int16", "float16")


register_op(
    _make_resize_spec(
        "resize_bilinear",
        _BILINEAR_DTYPES,
        Sampler.draw_pixels,
        reference=resize_bilinear,
        infer_shape=infer_bilinear_shape,
        oracle=compute_accepted_bilinear,
    )
)

_NEAREST_DTYPES = ("float32", "int32", "int8", "uint8", "int16", "float16")


register_op(
    _make_resize_spec(
        "resize_nearest",
        _NEAREST_DTYPES,
        Sampler.draw_data,
        reference=resize_nearest,
        infer_shape=infer_nearest_shape,
        oracle=compute_accepted_nearest,
        selects_values=True,
    )
)
