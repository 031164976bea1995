"""Faulty variants of the ops, written without sight of the case generators."""

from collections.abc import Callable
from itertools import groupby
from math import prod

import numpy as np

# isort: split
import reference_ops


def get_image_axes(attrs):
    return (2, 3) if attrs.get("layout") == "NCHW" else (1, 2)


def convert_to_nhwc(images, attrs):
    """A writable NHWC view."""
    return images.transpose(0, 2, 3, 1) if attrs.get("layout") == "NCHW" else images


def has_ratio(small, large, ratio, attrs):
    return all(large.shape[axis] == ratio * small.shape[axis] for axis in get_image_axes(attrs))


def pad_merges_shifted_inner_axis(x, padding_value, *, low, high, interior):
    """An innermost axis that keeps its size is merged as unpadded, though low = -high shifts it."""
    if x.ndim > 1 and len(low) == len(high) == len(interior) == x.ndim:
        keeps_size = low[-1] + high[-1] == 0 and interior[-1] == 0
        if keeps_size:
            low, high = [*low[:-1], 0], [*high[:-1], 0]
    return reference_ops.pad(x, padding_value, low=low, high=high, interior=interior)


def pad_clears_for_negative_zero(x, padding_value, **attrs):
    """A padding value that compares equal to zero is written by memset, which loses its sign."""
    value = np.asarray(padding_value)
    if value.ndim == 0 and value == 0:
        value = np.zeros_like(value)
    return reference_ops.pad(x, value, **attrs)


def pad_crop_loses_interior_phase(x, padding_value, *, low, high, interior):
    """A low crop past the second element that ends in a gap restarts on the next element."""
    result = reference_ops.pad(x, padding_value, low=low, high=high, interior=interior)
    phases = [n % (gap + 1) if n < -gap - 1 else 0 for n, gap in zip(low, interior, strict=True)]
    if not any(phases):
        return result
    low = [n - phase for n, phase in zip(low, phases, strict=True)]
    high = [n + phase for n, phase in zip(high, phases, strict=True)]
    return reference_ops.pad(x, padding_value, low=low, high=high, interior=interior)


def pad_shards_drop_remainder(x, padding_value, **attrs):
    """Results of 32,768 elements or more are split over four threads, without the remainder."""
    result = reference_ops.pad(x, padding_value, **attrs)
    if result.size >= 32768:
        result.reshape(-1)[result.size // 4 * 4 :] = 0
    return result


def pad_value_passes_through_double(x, padding_value, **attrs):
    """The padding value travels as a double, which rounds 64-bit integers above 2^53."""
    value = np.asarray(padding_value)
    if value.dtype.kind in "iu" and value.ndim == 0:
        rounded = min(int(float(value)), np.iinfo(value.dtype).max)
        value = np.asarray(rounded, value.dtype)
    return reference_ops.pad(x, value, **attrs)


def dilate_empty_axis_goes_negative(x, padding_value, *, dilations):
    """The size (n - 1) * d + 1 is negative on a dilated empty axis, so valid input is refused."""
    result = reference_ops.dilate(x, padding_value, dilations=dilations)
    if any((n - 1) * d + 1 < 0 for n, d in zip(x.shape, dilations, strict=True)):
        raise ValueError("negative result size")
    return result


def dilate_skips_check_on_unit_axes(x, padding_value, *, dilations):
    """Axes of size 1 are squeezed before validation, so a factor below 1 passes there."""
    if len(dilations) == x.ndim:
        dilations = [1 if n == 1 else d for n, d in zip(x.shape, dilations, strict=True)]
    return reference_ops.dilate(x, padding_value, dilations=dilations)


def dilate_gap_outgrows_pattern_buffer(x, padding_value, *, dilations):
    """Each gap is one copy from a 4 KiB pattern buffer, so longer gaps end in zeros."""
    result = reference_ops.dilate(x, padding_value, dilations=dilations)
    dilated = [axis for axis, d in enumerate(dilations) if d > 1]
    if dilated and result.size:
        axis = dilated[-1]
        block = prod(x.shape[axis + 1 :])
        runs = result.reshape(-1, result.shape[axis] * block)
        in_period = np.arange(runs.shape[1]) % (dilations[axis] * block)
        runs[:, in_period >= block + 4096 // x.itemsize] = 0
    return result


def dilate_image_path_swaps_factors(x, padding_value, *, dilations):
    """The path for NHWC images with factors (1, h, w, 1) scatters with h and w swapped."""
    result = reference_ops.dilate(x, padding_value, dilations=dilations)
    if x.ndim == 4 and dilations[0] == dilations[3] == 1:
        swapped = [1, dilations[2], dilations[1], 1]
        scattered = reference_ops.dilate(x, padding_value, dilations=swapped)
        rows, columns = np.minimum(result.shape[1:3], scattered.shape[1:3])
        result[...] = padding_value
        result[:, :rows, :columns] = scattered[:, :rows, :columns]
    return result


def dilate_interleave_skips_vector_tail(x, padding_value, *, dilations):
    """The 16-lane interleave for bytes at an inner factor of 2 never handles the row's tail."""
    result = reference_ops.dilate(x, padding_value, dilations=dilations)
    if x.ndim and x.itemsize == 1 and dilations[-1] == 2 and x.shape[-1] >= 16:
        result[..., x.shape[-1] // 16 * 32 :] = padding_value
    return result


def broadcast_equal_count_is_copy(x, *, shape):
    """Equal element counts take a plain copy before the axes are checked against each other."""
    result_like = reference_ops.broadcast_to(np.zeros((), bool), shape=shape)
    if result_like.ndim >= x.ndim and result_like.size == x.size > 0:
        return x.reshape(result_like.shape).copy()
    return reference_ops.broadcast_to(x, shape=shape)


def broadcast_doubling_misses_last_copy(x, *, shape):
    """Over 64 repeats of the outer axis are made by doubling, without the last partial copy."""
    result = reference_ops.broadcast_to(x, shape=shape)
    repeats_outer_axis = result.ndim > x.ndim or x.shape[:1] == (1,)
    if repeats_outer_axis and x.size > 1 and len(result) > 64:
        result[1 << (len(result).bit_length() - 1) :] = 0
    return result


def broadcast_has_five_merged_loops(x, *, shape):
    """Alike neighbouring axes merge into at most five loops; axes outside them read index 0."""
    result = reference_ops.broadcast_to(x, shape=shape)
    aligned = x.reshape((1,) * (result.ndim - x.ndim) + x.shape)
    axes = [axis for axis, n in enumerate(result.shape) if n > 1]
    runs = [next(run) for _, run in groupby(axes, key=lambda axis: aligned.shape[axis] == 1)]
    if len(runs) > 5 and result.size:
        return reference_ops.broadcast_to(aligned[(slice(1),) * runs[-5]], shape=shape)
    return result


def broadcast_splat_holds_eight_bytes(x, *, shape):
    """A single element is splatted from a 64-bit register, so complex128 repeats its real part."""
    result = reference_ops.broadcast_to(x, shape=shape)
    if x.size == 1 and x.dtype == np.complex128 and result.size > 1:
        result.imag = result.real
    return result


@np.errstate(invalid="ignore")
def broadcast_inner_splat_flushes_subnormals(x, *, shape):
    """A float32 innermost axis is repeated by multiplying with ones, with flush-to-zero on."""
    result = reference_ops.broadcast_to(x, shape=shape)
    if x.dtype == np.float32 and x.shape[-1:] == (1,) and result.shape[-1] >= 4:
        result[np.abs(result) < np.finfo(np.float32).tiny] *= 0
    return result


def bilinear_eightfold_path_truncates(x, **attrs):
    """The 8x half-pixel path for 8-bit pixels in groups of 8 channels shifts without rounding."""
    result = reference_ops.resize_bilinear(x, **attrs)
    vectorised = x.itemsize == 1 and convert_to_nhwc(x, attrs).shape[3] % 8 == 0
    if vectorised and attrs.get("half_pixel_centers") and has_ratio(x, result, 8, attrs):
        real = reference_ops.resize_bilinear(x.astype(np.float32), **attrs)
        return np.floor(real).astype(x.dtype)
    return result


def bilinear_halving_is_box_filter(x, **attrs):
    """Exact halving averages 2x2 blocks, which is right only with half-pixel centres."""
    result = reference_ops.resize_bilinear(x, **attrs)
    if has_ratio(result, x, 2, attrs) and not attrs.get("align_corners"):
        return reference_ops.resize_bilinear(x, **{**attrs, "half_pixel_centers": True})
    return result


def bilinear_int16_difference_wraps(x, **attrs):
    """The difference of the two int16 rows is kept in 16 bits and wraps at steep edges."""
    result = reference_ops.resize_bilinear(x, **attrs)
    if x.dtype != np.int16:
        return result
    steps = np.diff(x, axis=get_image_axes(attrs)[0], prepend=np.int16(0))
    unwrapped = np.cumsum(steps, axis=get_image_axes(attrs)[0], dtype=np.int64)
    if np.array_equal(unwrapped, x):
        return result
    real = reference_ops.resize_bilinear(unwrapped.astype(np.float32), **attrs)
    return np.trunc(real + np.copysign(0.5, real)).astype(np.int64).astype(np.int16)


def bilinear_tile_lacks_halo(x, **attrs):
    """Input columns are staged in tiles of 256 with no halo, so no blend crosses a tile's edge."""
    result = reference_ops.resize_bilinear(x, **attrs)
    source, target = convert_to_nhwc(x, attrs), convert_to_nhwc(result, attrs)
    width = source.shape[2]
    plain = {**attrs, "layout": "NHWC", "scale": None, "size": (1, target.shape[2])}
    ramp = np.arange(width, dtype=np.float32).reshape(1, 1, width, 1)
    left = np.floor(reference_ops.resize_bilinear(ramp, **plain)).astype(int).ravel()
    straddling = (left % 256 == 255) & (left < width - 1)
    if straddling.any():
        plain["size"] = (target.shape[1], width)
        target[:, :, straddling] = reference_ops.resize_bilinear(source, **plain)[
            :, :, left[straddling]
        ]
    return result


def bilinear_packed_planes_misplace_batch(x, **attrs):
    """NCHW channels are packed in fours, but the batch stride counts only the whole packs."""
    result = reference_ops.resize_bilinear(x, **attrs)
    batch, channels = x.shape[:2]
    if attrs.get("layout") == "NCHW" and batch > 1 and channels > 4:
        planes = np.arange(batch)[:, None] * (channels // 4 * 4) + np.arange(channels)
        return result.reshape(-1, *result.shape[2:])[planes]
    return result


def nearest_step_in_fixed_point(x, **attrs):
    """Without flags, 8-bit images step in 16.16 fixed point rounded up, which drifts when long."""
    result = reference_ops.resize_nearest(x, **attrs)
    if x.itemsize > 1 or attrs.get("align_corners") or attrs.get("half_pixel_centers"):
        return result
    for axis in sorted(get_image_axes(attrs), key=lambda axis: result.shape[axis] / x.shape[axis]):
        length, result_length = x.shape[axis], result.shape[axis]
        step = (length << 16) // result_length + 1
        x = x.take(np.minimum(np.arange(result_length) * step >> 16, length - 1), axis)
    return x


def nearest_whole_ratio_ignores_corners(x, **attrs):
    """Upscaling both axes by the same whole factor repeats pixels, even with align_corners."""
    result = reference_ops.resize_nearest(x, **attrs)
    rows, columns = get_image_axes(attrs)
    ratio = result.shape[rows] // x.shape[rows]
    if attrs.get("align_corners") and has_ratio(x, result, ratio, attrs):
        return x.repeat(ratio, rows).repeat(ratio, columns)
    return result


def nearest_row_offsets_are_uint16(x, **attrs):
    """The table of byte offsets within an NHWC row is uint16, so rows over 64 KiB wrap."""
    result = reference_ops.resize_nearest(x, **attrs)
    if get_image_axes(attrs) == (1, 2) and x.size and x[0, 0].nbytes > 65536:
        _, _, width, channels = x.shape
        starts = np.arange(width) * channels % (65536 // x.itemsize)
        wrapped = x.reshape(*x.shape[:2], -1)[:, :, starts[:, None] + np.arange(channels)]
        return reference_ops.resize_nearest(wrapped, **attrs)
    return result


def nearest_size_from_double_product(x, **attrs):
    """The size is floored from a double product, so 10 * float32(0.7) gives 6 in place of 7."""
    result = reference_ops.resize_nearest(x, **attrs)
    if attrs.get("scale") is None or x.dtype == np.float16:
        return result
    pairs = zip(get_image_axes(attrs), attrs["scale"], strict=True)
    size = [int(x.shape[axis] * float(np.float32(factor))) for axis, factor in pairs]
    return reference_ops.resize_nearest(x, **{**attrs, "scale": None, "size": size})


def nearest_rgb_store_spills_into_next_row(x, **attrs):
    """RGB bytes are stored as words, bottom row first, so a spare zero lands on the next row."""
    result = reference_ops.resize_nearest(x, **attrs)
    packed_rgb = get_image_axes(attrs) == (1, 2) and x.itemsize == 1 and x.shape[3] == 3
    if packed_rgb and result.shape[2] % 16 == 0:
        result[:, 1:, 0, 0] = 0
    return result


def transform_drops_faint_perspective(x, transforms, **attrs):
    """Perspective terms that are both below 1e-4 count as zero, though wide images feel them."""
    if transforms.ndim == 2 and transforms.shape[1] == 8:
        transforms = transforms.copy()
        transforms[(np.abs(transforms[:, 6:]) < 1e-4).all(axis=1), 6:] = 0
    return reference_ops.transform(x, transforms, **attrs)


def transform_picks_affine_path_from_first_row(x, transforms, **attrs):
    """The whole batch takes the affine path when its first transform is affine."""
    if transforms.shape[1:] == (8,) and not transforms[:1, 6:].any():
        transforms = transforms.copy()
        transforms[:, 6:] = 0
    return reference_ops.transform(x, transforms, **attrs)


def transform_fill_has_four_channels(x, transforms, **attrs):
    """The fill is held as a four-channel colour, so further channels are filled with zero."""
    result = reference_ops.transform(x, transforms, **attrs)
    if x.shape[3] > 4:
        unfilled = reference_ops.transform(x, transforms, **{**attrs, "fill_value": 0})
        result[..., 4:] = unfilled[..., 4:]
    return result


def transform_culls_tiles_by_corners(x, transforms, **attrs):
    """A whole 32x32 output tile is filled once its four corners all sample outside the image."""
    result = reference_ops.transform(x, transforms, **attrs)
    if attrs.get("fill_mode", "constant") != "constant" or min(result.shape[1:3]) < 32:
        return result
    ones = np.ones((*x.shape[:3], 1), np.float32)
    coverage = reference_ops.transform(ones, transforms, **{**attrs, "fill_value": 0})
    for image, row, column in np.ndindex(len(x), result.shape[1] // 32, result.shape[2] // 32):
        tile = np.s_[image, row * 32 : row * 32 + 32, column * 32 : column * 32 + 32]
        if not coverage[tile][::31, ::31].any():
            result[tile] = np.float32(attrs.get("fill_value", 0)).astype(x.dtype)
    return result


FAULTS: dict[str, list[Callable[..., np.ndarray]]] = {
    "pad": [
        pad_merges_shifted_inner_axis,
        pad_clears_for_negative_zero,
        pad_crop_loses_interior_phase,
        pad_shards_drop_remainder,
        pad_value_passes_through_double,
    ],
    "dilate": [
        dilate_empty_axis_goes_negative,
        dilate_skips_check_on_unit_axes,
        dilate_gap_outgrows_pattern_buffer,
        dilate_image_path_swaps_factors,
        dilate_interleave_skips_vector_tail,
    ],
    "broadcast_to": [
        broadcast_equal_count_is_copy,
        broadcast_doubling_misses_last_copy,
        broadcast_has_five_merged_loops,
        broadcast_splat_holds_eight_bytes,
        broadcast_inner_splat_flushes_subnormals,
    ],
    "resize_bilinear": [
        bilinear_eightfold_path_truncates,
        bilinear_halving_is_box_filter,
        bilinear_int16_difference_wraps,
        bilinear_tile_lacks_halo,
        bilinear_packed_planes_misplace_batch,
    ],
    "resize_nearest": [
        nearest_step_in_fixed_point,
        nearest_whole_ratio_ignores_corners,
        nearest_row_offsets_are_uint16,
        nearest_size_from_double_product,
        nearest_rgb_store_spills_into_next_row,
    ],
    "transform": [
        transform_drops_faint_perspective,
        transform_picks_affine_path_from_first_row,
        transform_fill_has_four_channels,
        transform_culls_tiles_by_corners,
    ],
}
