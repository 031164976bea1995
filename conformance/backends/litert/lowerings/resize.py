"""Both resizes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from conformance.backends.litert.lowerings import LITERT, XNNPACK
from conformance.backends.litert.model import Model, Tensor, make_options
from conformance.backends.nnapi import TO_NCHW, TO_NHWC, compute_target_size


def _make_resize_lowering(builtin: str, table: str, *, takes_float16: bool) -> Any:
    def lower(
        model: Model,
        x: Tensor,
        *,
        size: Sequence[int] | None,
        scale: Sequence[float] | None,
        layout: str,
        align_corners: bool,
        half_pixel_centers: bool,
    ) -> Tensor:
        flags = make_options(table, alignCorners=align_corners, halfPixelCenters=half_pixel_centers)
        image = _add_transpose(model, x, TO_NHWC) if layout == "NCHW" else x
        size = compute_target_size(model.input_types[0], layout, size, scale)
        needs_cast = x.dtype == np.float16 and not takes_float16
        if needs_cast:
            image = model.add_node("CAST", [image], dtype=np.float32, main=False)
        shape = [max(n, 1) for n in (*image.shape[:1], *size, *image.shape[-1:])]
        image = model.add_node(builtin, [image, model.add_operand(size)], flags, shape=shape)
        if needs_cast:
            image = model.add_node("CAST", [image], dtype=np.float16, main=False)
        return _add_transpose(model, image, TO_NCHW) if layout == "NCHW" else image

    return lower


def _add_transpose(model: Model, x: Tensor, order: Sequence[int]) -> Tensor:
    shape = [x.shape[axis] for axis in order] if len(x.shape) == len(order) else None
    return model.add_node("TRANSPOSE", [x, model.add_constant(order)], shape=shape, main=False)


_RESIZE_CONSTRAINTS = ["rank", "empty_image", "both_flags", "size_length", "size_not_positive"]
for _lowerings in (LITERT, XNNPACK):
    _lowerings.add(
        "resize_bilinear",
        validates=_RESIZE_CONSTRAINTS,
        composed="NCHW adds TRANSPOSE and float16 adds CAST, as on NNAPI's CPU path",
    )(_make_resize_lowering("RESIZE_BILINEAR", "ResizeBilinearOptions", takes_float16=False))
LITERT.add(
    "resize_nearest",
    validates=_RESIZE_CONSTRAINTS,
    composed="NCHW adds TRANSPOSE",
    unsupported={"by design, RESIZE_NEAREST_NEIGHBOR takes both flags": {"invalid": "both_flags"}},
)(
    _make_resize_lowering(
        "RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighborOptions", takes_float16=True
    )
)
