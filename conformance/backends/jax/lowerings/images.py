"""Both resizes and the projective transform.

Tracing is half the cost of a case, so these use one `vmap`, and `lax`, which traces no inner `jit`.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.scipy.ndimage import map_coordinates

from conformance.backends.jax.lowerings import JAX, Array
from conformance.backends.nnapi import TO_NCHW, TO_NHWC, compute_target_size
from conformance.worker.lowering import Context

_MAX_RESIZE_WEIGHTS = 1 << 25


def _lower_resize(
    method: str,
    context: Context,
    x: Array,
    *,
    size: Sequence[int] | None,
    scale: Sequence[float] | None,
    layout: str,
    align_corners: bool,
    half_pixel_centers: bool,
) -> Array:
    image = lax.transpose(x, TO_NHWC) if layout == "NCHW" else x
    size = tuple(compute_target_size(context.input_types[0], layout, size, scale))
    if method == "bilinear":
        image = lax.convert_element_type(image, np.float32)
    # jax.image.resize divides its weights by their sum, which perturbs exact int16 ties.
    perturbs_ties = method == "bilinear" and x.dtype == np.int16
    # For bilinear it builds a dense matrix per axis, of the input length times the output length.
    weight_count = max(n * m for n, m in zip(image.shape[1:3], size, strict=True))
    is_too_large = method == "bilinear" and weight_count > _MAX_RESIZE_WEIGHTS
    if half_pixel_centers and not (perturbs_ties or is_too_large):
        shape = (len(image), *size, image.shape[3])
        image = jax.image.resize(image, shape, method, antialias=False)
    else:
        points = [
            _compute_coordinates(
                image.shape[1 + axis], size, axis, align_corners, half_pixel_centers
            )
            for axis in (0, 1)
        ]
        if half_pixel_centers:
            points = [lax.sub(axis, np.float32(0.5)) for axis in points]
        elif method == "nearest" and not align_corners:
            points = [lax.floor(axis) for axis in points]
        image = _sample_planes(image, points, method, "nearest", 0)
    if image.dtype != x.dtype:
        image = lax.convert_element_type(
            lax.round(image) if x.dtype.kind in "iu" else image, x.dtype
        )
    return lax.transpose(image, TO_NCHW) if layout == "NCHW" else image


def _compute_coordinates(
    length: int, size: tuple[int, ...], axis: int, align_corners: bool, half_pixel_centers: bool
) -> Array:
    inset = int(align_corners and size[axis] > 1)
    step = np.float32((length - inset) / (size[axis] - inset))
    index = lax.broadcasted_iota(np.float32, size, axis)
    return lax.mul(lax.add(index, np.float32(0.5)) if half_pixel_centers else index, step)


def _sample_planes(
    images: Array, points: Sequence[Array], method: str, mode: str, fill: Any
) -> Array:
    """`map_coordinates` on each plane, at one grid of points for all or at one grid per plane."""
    batch, height, width, channels = images.shape
    planes = lax.reshape(images, (batch * channels, height, width), TO_NCHW)
    sample = partial(map_coordinates, order=int(method == "bilinear"), mode=mode, cval=fill)
    planes = jax.vmap(sample, (0, 0 if points[0].ndim == 3 else None))(planes, points)
    return lax.transpose(lax.reshape(planes, (batch, channels, *planes.shape[1:])), TO_NHWC)


for _method in ("bilinear", "nearest"):
    JAX.add(
        f"resize_{_method}",
        composed="map_coordinates, unless jax.image.resize means the same",
    )(partial(_lower_resize, _method))


_NONEMPTY_OUTPUT = {"output_height": {"min": 1}, "output_width": {"min": 1}}


@JAX.add(
    "transform",
    native=False,
    composed="coordinate arithmetic, then map_coordinates",
    unsupported={
        "map_coordinates cannot index an image of no rows": {"height": 0, **_NONEMPTY_OUTPUT},
        "map_coordinates cannot index an image of no columns": {"width": 0, **_NONEMPTY_OUTPUT},
        "map_coordinates rounds before it reflects": {
            "fill_mode": "reflect",
            "interpolation": "nearest",
        },
    },
)
def transform(
    context: Context,
    x: Array,
    transforms: Array,
    *,
    output_shape: Sequence[int] | None,
    interpolation: str,
    fill_mode: str,
    fill_value: float,
) -> Array:
    batch, channels = len(x), x.shape[3]
    size = tuple(output_shape or x.shape[1:3])
    grid = (len(transforms), *size)
    y_, x_ = (lax.broadcasted_iota(np.float32, grid, axis) for axis in (1, 2))
    a0, a1, a2, b0, b1, b2, c0, c1 = (
        lax.reshape(lax.slice_in_dim(transforms, i, i + 1, axis=1), (grid[0], 1, 1))
        for i in range(8)
    )

    def evaluate_affine(p: Array, q: Array, r: Array) -> Array:
        return lax.add(lax.add(lax.mul(p, x_), lax.mul(q, y_)), r)

    def repeat_per_plane(values: Array) -> Array:
        if len(transforms) == 1:
            return lax.reshape(values, size)
        repeated = lax.broadcast_in_dim(values, (batch, channels, *size), (0, 2, 3))
        return lax.reshape(repeated, (batch * channels, *size))

    k = evaluate_affine(c0, c1, np.float32(1))
    points = [
        repeat_per_plane(lax.div(evaluate_affine(*row), k)) for row in ((b0, b1, b2), (a0, a1, a2))
    ]
    # map_coordinates takes its fill as a static value.
    fill = np.float32(fill_value).astype(x.dtype)
    images = lax.convert_element_type(x, np.float32) if interpolation == "bilinear" else x
    pixels = _sample_planes(images, points, interpolation, fill_mode, fill.item())
    pixels = lax.convert_element_type(pixels, x.dtype)
    is_singular = lax.broadcast_in_dim(lax.eq(k, np.float32(0)), pixels.shape, (0, 1, 2))
    return lax.select(is_singular, lax.full_like(pixels, fill), pixels)


@JAX.add("crop_and_resize", native=False, composed="coordinate arithmetic, then map_coordinates")
def crop_and_resize(
    context: Context,
    x: Array,
    boxes: Array,
    box_indices: Array,
    *,
    crop_size: Sequence[int],
    method: str,
    extrapolation_value: float,
) -> Array:
    count, channels = len(boxes), x.shape[3]
    grid = (count, channels, *crop_size)

    def compute_coordinates(axis: int) -> Array:
        first, last = (lax.slice_in_dim(boxes, i, i + 1, axis=1) for i in (axis, axis + 2))
        span, samples = np.float32(x.shape[1 + axis] - 1), crop_size[axis]
        if samples == 1:
            point = lax.mul(lax.mul(lax.add(first, last), np.float32(0.5)), span)
        else:
            # XLA would turn a division by a constant into a product with its rounded reciprocal.
            interval_count = lax.add(lax.mul(first, np.float32(0)), np.float32(samples - 1))
            step = lax.div(lax.mul(lax.sub(last, first), span), interval_count)
            index = lax.broadcasted_iota(np.float32, (count, samples), 1)
            point = lax.add(lax.mul(first, span), lax.mul(index, step))
        return lax.broadcast_in_dim(point, grid, (0, 2 + axis))

    rows, columns = compute_coordinates(0), compute_coordinates(1)
    planes = [lax.reshape(each, (count * channels, *crop_size)) for each in (rows, columns)]
    images = lax.convert_element_type(x[box_indices], np.float32)
    pixels = _sample_planes(images, planes, method, "nearest", 0)
    inside = (rows >= 0) & (rows <= x.shape[1] - 1) & (columns >= 0) & (columns <= x.shape[2] - 1)
    fill = lax.full_like(pixels, np.float32(extrapolation_value))
    return lax.select(lax.transpose(inside, TO_NHWC), pixels, fill)
