"""Constraints and result shapes, shared by the implementations in this directory.

They are written from the ops' specification alone, so agreeing with the suite is evidence.
"""

from numbers import Integral, Real

import numpy as np


def _require_constraint(condition, constraint):
    if not condition:
        raise ValueError(constraint)


def _parse_entries(name, values, kind=Integral, count=None):
    entries = np.asarray(values, dtype=object)
    _require_constraint(entries.ndim == 1, f"{name} must be 1-D")
    _require_constraint(count is None or len(entries) == count, f"{name} must have {count} entries")
    _require_constraint(
        all(isinstance(entry, kind) for entry in entries),
        f"{name} must hold {kind.__name__.lower()} numbers",
    )
    return tuple(int(entry) if kind is Integral else float(entry) for entry in entries)


def compute_pad_shape(x, padding_value, low, high, interior):
    padding_value = np.asarray(padding_value)
    _require_constraint(padding_value.ndim == 0, "padding_value must have rank 0")
    _require_constraint(padding_value.dtype == x.dtype, "padding_value must have x's dtype")
    low = _parse_entries("low", low, count=x.ndim)
    high = _parse_entries("high", high, count=x.ndim)
    interior = _parse_entries("interior", interior, count=x.ndim)
    _require_constraint(all(gap >= 0 for gap in interior), "interior must not be negative")
    shape = tuple(
        length + before + after + max(length - 1, 0) * gap
        for length, before, after, gap in zip(x.shape, low, high, interior, strict=True)
    )
    _require_constraint(all(length >= 0 for length in shape), "no result size may be negative")
    return shape


def convert_dilation_to_padding(x, dilations):
    """The keywords with which `pad` dilates."""
    dilations = _parse_entries("dilations", dilations, count=x.ndim)
    _require_constraint(all(factor >= 1 for factor in dilations), "dilations must be at least 1")
    no_edge = [0] * x.ndim
    return {"low": no_edge, "high": no_edge, "interior": [factor - 1 for factor in dilations]}


def compute_broadcast_shape(x, shape):
    shape = _parse_entries("shape", shape)
    _require_constraint(all(length >= 0 for length in shape), "no size in shape may be negative")
    _require_constraint(len(shape) >= x.ndim, "shape must have at least x's rank")
    aligned = zip(x.shape, shape[len(shape) - x.ndim :], strict=True)
    _require_constraint(
        all(length in (1, target) for length, target in aligned),
        "each axis of x must be 1 or equal the target",
    )
    return shape


def compute_resize_size(x, size, scale, layout, align_corners, half_pixel_centers):
    """The result's height and width."""
    _require_constraint(x.ndim == 4, "x must have rank 4")
    _require_constraint(layout in ("NHWC", "NCHW"), "layout must be NHWC or NCHW")
    _require_constraint(0 not in x.shape[1:], "only the batch may be empty")
    _require_constraint(
        not (align_corners and half_pixel_centers),
        "align_corners and half_pixel_centers exclude each other",
    )
    _require_constraint(
        (size is None) != (scale is None), "exactly one of size and scale is needed"
    )
    if size is None:
        lengths = x.shape[1:3] if layout == "NHWC" else x.shape[2:]
        size = _compute_scaled_size(lengths, _parse_entries("scale", scale, Real, count=2), x.dtype)
    size = _parse_entries("size", size, count=2)
    _require_constraint(min(size) > 0, "the result size must be positive")
    return size


@np.errstate(all="ignore")
def _compute_scaled_size(lengths, scale, dtype):
    factors = np.array(scale, np.float16 if dtype == np.float16 else np.float32)
    size = np.floor(np.array(lengths, np.float32) * factors.astype(np.float32))
    _require_constraint(np.isfinite(size).all(), "scale must give a finite size")
    return [int(length) for length in size]


def compute_transform_shape(x, transforms, output_shape, interpolation, fill_mode):
    _require_constraint(x.ndim == 4, "x must have rank 4")
    batch, height, width, channels = x.shape
    transforms = np.asarray(transforms)
    _require_constraint(transforms.dtype == np.float32, "transforms must be float32")
    _require_constraint(
        transforms.shape in ((1, 8), (batch, 8)), "transforms must be [1, 8] or [batch, 8]"
    )
    _require_constraint(interpolation in ("nearest", "bilinear"), "unknown interpolation")
    _require_constraint(
        fill_mode in ("constant", "nearest", "reflect", "wrap"), "unknown fill_mode"
    )
    if output_shape is not None:
        height, width = _parse_entries("output_shape", output_shape, count=2)
    _require_constraint(height > 0 and width > 0, "output_shape must be positive")
    return batch, height, width, channels


@np.errstate(all="ignore")
def convert_fill_value(fill_value, dtype):
    return np.array(fill_value, np.float32).astype(dtype)[()]
