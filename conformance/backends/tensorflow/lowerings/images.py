"""Both resizes and the projective transform."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from conformance.backends.nnapi import TO_NCHW, TO_NHWC, compute_target_size
from conformance.backends.tensorflow.lowerings import EAGER, XLA, Tensor, raw
from conformance.worker.lowering import Context


def _make_resize_lowering(kernel: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def lower(
        context: Context,
        x: Tensor,
        *,
        size: Sequence[int] | None,
        scale: Sequence[float] | None,
        layout: str,
        **flags: bool,
    ) -> Tensor:
        image = raw.Transpose(x=x, perm=TO_NHWC) if layout == "NCHW" else x
        size = compute_target_size(context.input_types[0], layout, size, scale)
        image = kernel(images=image, size=size, **flags)
        # ResizeBilinear returns float32 for every dtype.
        if image.dtype != x.dtype:
            image = tf.cast(_round_half_away(image) if x.dtype.is_integer else image, x.dtype)
        return raw.Transpose(x=image, perm=TO_NCHW) if layout == "NCHW" else image

    return lower


def _round_half_away(values: Tensor) -> Tensor:
    """Offset `values` so that a truncating Cast rounds half away from zero, unlike Round."""
    return raw.AddV2(x=values, y=raw.Mul(x=raw.Sign(x=values), y=0.49999997))


_RESIZE_CONSTRAINTS = ["rank", "empty_image", "both_flags", "size_length", "size_not_positive"]
for _lowerings in (EAGER, XLA):
    _lowerings.add(
        "resize_bilinear",
        validates=_RESIZE_CONSTRAINTS,
        composed="NCHW adds Transpose, and dtypes other than float32 add rounding and Cast",
    )(_make_resize_lowering(raw.ResizeBilinear))
    _lowerings.add("resize_nearest", validates=_RESIZE_CONSTRAINTS, composed="NCHW adds Transpose")(
        _make_resize_lowering(raw.ResizeNearestNeighbor)
    )


@EAGER.add(
    "transform",
    validates=[
        *("rank", "transforms_dtype", "transforms_shape", "size_length", "size_not_positive"),
        *("interpolation", "fill_mode"),
    ],
)
def transform(
    context: Context,
    x: Tensor,
    transforms: Tensor,
    *,
    output_shape: Sequence[int] | None,
    interpolation: str,
    fill_mode: str,
    fill_value: float,
) -> Tensor:
    return raw.ImageProjectiveTransformV3(
        images=x,
        transforms=transforms,
        output_shape=list(context.input_types[0].shape[1:3])
        if output_shape is None
        else output_shape,
        fill_value=tf.constant(np.float32(fill_value)),
        interpolation=interpolation.upper(),
        fill_mode=fill_mode.upper(),
    )
