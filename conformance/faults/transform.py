"""Fault models of `transform`."""

from collections.abc import Callable

import numpy as np

from conformance.core.case import Case
from conformance.core.tensor import Shape
from conformance.faults import register_fault_models
from conformance.faults.model import CallPredicate, OpCall, fault_model, make_unchecked_fault
from conformance.faults.shared import (
    first_image_for_all,
    input_offset_16_bits,
    integers_through_float32,
    make_vector_tail_fault,
    output_offset_16_bits,
    round_integers_to_float32,
    scatter_flat,
)
from conformance.oracle.accepted import AcceptedValues, Candidates, compare_bits
from conformance.oracle.projective import (
    compute_accepted_nonperiodic_wrap,
    compute_accepted_transform,
)
from reference_ops._sampling import round_half_away
from reference_ops.transform import (
    FILL_MODES,
    INTERPOLATIONS,
    add_border,
    clamp_coordinate,
    compute_offsets,
    project_points,
    read_pixels,
    reflect_coordinate,
    sample_nearest,
)

_Fold = Callable[[np.ndarray, int], np.ndarray]
# In pixels. Nearer to the edge, float32 and float64 sample points may lie on opposite sides of it.
_EDGE_MARGIN = 2.0**-7


def _match_attrs(**expected: str) -> CallPredicate:
    return lambda call: call.x.size and all(call.attrs[k] == v for k, v in expected.items())


def _is_projective(call: OpCall) -> bool:
    return bool(call.inputs[1][:, 6:].any())


def _get_fill(call: OpCall) -> np.generic:
    return np.float32(call.attrs["fill_value"]).astype(call.x.dtype)


def _project_grid(call: OpCall) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return project_points(call.inputs[1], *map(np.arange, call.shape[1:3]))


def _get_reference_fold(call: OpCall) -> _Fold:
    return FILL_MODES[call.attrs["fill_mode"]]


def _sample_uncast(call: OpCall, fold: _Fold) -> np.ndarray:
    """Return the output with `fold` applied to each coordinate, before the cast to its dtype."""
    rows, columns, k = _project_grid(call)
    sample = INTERPOLATIONS[call.attrs["interpolation"]]
    height, width = call.x.shape[1:3]
    pixels = sample(add_border(call.x, _get_fill(call)), fold(rows, height), fold(columns, width))
    return np.where(k[..., None] == 0, _get_fill(call), pixels)


def _sample_with_fold(call: OpCall, fold: _Fold) -> np.ndarray:
    return _sample_uncast(call, fold).astype(call.x.dtype)


def _fill_where(call: OpCall, where: np.ndarray) -> np.ndarray:
    return np.where(where[..., None], _get_fill(call), call.run_reference())


@fault_model("indexes the output with the input's strides", lambda call: call.shape != call.x.shape)
def input_strides(call: OpCall) -> np.ndarray:
    """Models TensorFlow.js up to 3.18, whose output is initialized to the fill value."""
    _, height, width, channels = call.x.shape
    image, row, column, channel = np.indices(call.shape, sparse=True)
    offsets = ((image * height + row) * width + column) * channels + channel
    # Nothing is stored where k is zero.
    offsets = np.where(_project_grid(call)[2][..., None] == 0, -1, offsets)
    result = scatter_flat(np.full(call.shape, _get_fill(call)), offsets, call.run_reference())
    # Its cpu backend also stopped after the first image, so later stores may not happen.
    later = scatter_flat(np.zeros(call.shape, bool), offsets[1:], offsets[1:] >= 0)
    return np.ma.masked_where(later, result)


@fault_model("uses the first transform for every image", lambda call: len(call.inputs[1]) > 1)
def first_transform_for_all(call: OpCall) -> np.ndarray:
    return call.run_reference(call.x, call.inputs[1][:1])


@fault_model("swaps a1 and b0", lambda call: (call.inputs[1][:, 1] != call.inputs[1][:, 3]).any())
def matrix_transposed(call: OpCall) -> np.ndarray:
    return call.run_reference(call.x, call.inputs[1][:, [0, 3, 2, 1, 4, 5, 6, 7]])


@fault_model("does not divide by k", _is_projective)
def projection_ignored(call: OpCall) -> np.ndarray:
    return call.run_reference(call.x, call.inputs[1] * (np.arange(8) < 6))


@fault_model("takes a transform for affine when c0 is zero, whatever c1", _is_projective)
def affine_path_overlooks_c1(call: OpCall) -> np.ndarray:
    transforms = call.inputs[1].copy()
    transforms[transforms[:, 6] == 0, 7] = 0
    return call.run_reference(call.x, transforms)


@fault_model("gives the fill where k is negative", _is_projective)
def negative_k_filled(call: OpCall) -> np.ndarray:
    return _fill_where(call, _project_grid(call)[2] < 0)


@fault_model("gives 0 in place of the fill where k is zero", _is_projective)
def zero_k_unwritten(call: OpCall) -> np.ndarray:
    return np.where(
        _project_grid(call)[2][..., None] == 0, call.x.dtype.type(0), call.run_reference()
    )


@fault_model("rounds ties to even", _match_attrs(interpolation="nearest"))
def ties_to_even(call: OpCall) -> np.ndarray:
    return _sample_with_fold(call, lambda c, n: np.rint(_get_reference_fold(call)(c, n)))


@fault_model("truncates sample points", _match_attrs(interpolation="nearest"))
def nearest_truncates(call: OpCall) -> np.ndarray:
    return _sample_with_fold(call, lambda c, n: np.trunc(_get_reference_fold(call)(c, n)))


@fault_model("reflects without repeating the edge pixel", _match_attrs(fill_mode="reflect"))
def reflect_skips_edge(call: OpCall) -> np.ndarray:
    return _sample_with_fold(
        call, lambda c, n: clamp_coordinate(n - 1 - abs(c % max(2 * n - 2, 1) - (n - 1)), n)
    )


@fault_model("reflects only once, then clamps", _match_attrs(fill_mode="reflect"))
def reflects_once(call: OpCall) -> np.ndarray:
    return _sample_with_fold(call, lambda c, n: _get_reference_fold(call)(c.clip(-n, 2 * n - 1), n))


@fault_model(
    "wraps as TensorFlow's kernel does, which counts periods of n - 1 pixels but steps by n",
    _match_attrs(fill_mode="wrap"),
    oracle=compute_accepted_nonperiodic_wrap,
)
def nonperiodic_wrap(call: OpCall) -> np.ndarray:
    def wrap_coordinates(c: np.ndarray, n: int) -> np.ndarray:
        periods = np.trunc(c / max(n - 1, 1))
        above = np.where(c > n - 1, c - n * periods, c)
        return clamp_coordinate(np.where(c < 0, c + n * (1 - periods), above), n)

    return _sample_with_fold(call, wrap_coordinates)


@fault_model("wraps only once, then clamps", _match_attrs(fill_mode="wrap"))
def wraps_once(call: OpCall) -> np.ndarray:
    return _sample_with_fold(call, lambda c, n: _get_reference_fold(call)(c.clip(-n, 2 * n - 1), n))


@fault_model(
    "gives the fill at the border, where it should blend with it",
    _match_attrs(interpolation="bilinear", fill_mode="constant"),
)
def border_not_blended(call: OpCall) -> np.ndarray:
    rows, columns, _ = _project_grid(call)
    height, width = call.x.shape[1:3]
    return _fill_where(
        call,
        (clamp_coordinate(rows, height) != rows) | (clamp_coordinate(columns, width) != columns),
    )


@fault_model(
    "rounds integer results, where TensorFlow truncates them",
    lambda call: call.x.dtype.kind in "iu" and _match_attrs(interpolation="bilinear")(call),
)
def integers_rounded(call: OpCall) -> np.ndarray:
    blend = _sample_uncast(call, _get_reference_fold(call)).astype(np.float32)
    return round_half_away(blend).astype(call.x.dtype)


@fault_model(
    "lets sample points wrap around in 16 bits",
    lambda call: call.x.size and abs(call.inputs[1]).max() > 1 << 14,
)
def coordinates_16_bits(call: OpCall) -> np.ndarray:
    return _sample_with_fold(
        call, lambda c, n: _get_reference_fold(call)(c - 65536 * np.rint(c / 65536), n)
    )


@fault_model("drops the fraction of fill_value", lambda call: call.attrs["fill_value"] % 1 > 0)
def integer_fill(call: OpCall) -> np.ndarray:
    return call.run_reference(fill_value=int(call.attrs["fill_value"]))


@fault_model("rounds a sample point of -0.5 up into the image, as JavaScript's Math.round does")
def ties_round_up(call: OpCall) -> np.ndarray:
    x = call.x
    result = call.run_reference()
    if (call.attrs["interpolation"], call.attrs["fill_mode"]) != ("nearest", "constant"):
        return result
    rows, columns, _ = _project_grid(call)
    inside = (np.where(c == -0.5, np.float32(0), c) for c in (rows, columns))
    return sample_nearest(add_border(x, _get_fill(call)), *inside)


@fault_model("transforms only the first image of a batch, and leaves the others at the fill value")
def first_image_only(call: OpCall) -> np.ndarray:
    x = call.x
    result = call.run_reference()
    # Ties and wrapped points in the first image have faults of their own, and a case may meet both.
    is_masked = ~compare_bits(ties_round_up.predict(call), result)
    if call.attrs["fill_mode"] == "wrap":
        rows, columns, _ = _project_grid(call)
        for points, n in ((rows, x.shape[1]), (columns, x.shape[2])):
            # The kernel's float64 point may lie outside where this float32 one is on the edge.
            is_masked |= ((points < _EDGE_MARGIN) | (points > n - 1 - _EDGE_MARGIN))[..., None]
    is_masked[1:] = False
    result[1:] = _get_fill(call)
    return np.ma.masked_where(is_masked, result) if is_masked.any() else result


@fault_model("does not mirror before the image's start: it wraps to 2n further on, and clamps")
def reflect_skips_negative(call: OpCall) -> np.ndarray:
    x = call.x
    result = call.run_reference()
    if call.attrs["fill_mode"] != "reflect" or not x.size:
        return result

    def reflect_coordinates(c: np.ndarray, n: int) -> np.ndarray:
        wrapped = 2 * n * np.trunc(-c / (2 * n)) + c + 2 * n
        return np.where(c < 0, clamp_coordinate(wrapped, n), reflect_coordinate(c, n))

    rows, columns, k = _project_grid(call)
    sample = sample_nearest if call.attrs["interpolation"] == "nearest" else _sample_weighted_taps
    pixels = sample(
        add_border(x, _get_fill(call)),
        reflect_coordinates(rows, x.shape[1]),
        reflect_coordinates(columns, x.shape[2]),
    )
    is_affected = ((rows < 0) | (columns < 0)) & (k != 0)
    return np.where(is_affected[..., None], pixels.astype(x.dtype), result)


def _sample_weighted_taps(
    bordered: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Interpolate as a sum of products, which rounds differently from the reference's `lerp`."""

    def blend_taps(c: np.ndarray, tap: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        before = np.floor(c)
        return (before + 1 - c)[..., None] * tap(before) + (c - before)[..., None] * tap(before + 1)

    def interpolate_row(row: np.ndarray) -> np.ndarray:
        start = compute_offsets(bordered, 1, row)
        return blend_taps(
            columns,
            lambda column: read_pixels(bordered, start + compute_offsets(bordered, 2, column)),
        )

    return blend_taps(rows, interpolate_row)


@fault_model("indexes the output with the input's strides, and leaves what that misses unwritten")
def input_strides_unfilled(call: OpCall) -> np.ndarray:
    result = call.run_reference()
    if result.shape == call.x.shape or not result.size:
        return result
    _, height, width, channels = call.x.shape
    image, row, column, channel = np.ix_(*map(np.arange, result.shape))
    offsets = ((image * height + row) * width + column) * channels + channel
    is_missed = scatter_flat(np.ones(result.shape, bool), offsets, np.zeros(result.shape, bool))
    return np.ma.masked_where(is_missed, scatter_flat(np.zeros_like(result), offsets, result))


@fault_model("returns the input's shape for an empty batch")
def empty_batch_keeps_shape(call: OpCall) -> np.ndarray:
    result = call.run_reference()
    return result if len(call.x) else call.x


@fault_model(
    "gives both taps weight zero past 2^24, where float32 cannot tell floor + 1 from floor"
)
def far_taps_lose_weight(call: OpCall) -> np.ndarray:
    x = call.x
    result = call.run_reference()
    if (call.attrs["interpolation"], call.attrs["fill_mode"]) != ("bilinear", "constant"):
        return result
    rows, columns, k = _project_grid(call)
    magnitude = np.broadcast_to(
        (np.fmax(abs(rows), abs(columns)) * (k != 0))[..., None], result.shape
    )
    result[magnitude > 2**25] = np.asarray(_get_fill(call)) * 0
    # In between, floor + 1 is a tie that rounds either way.
    is_tie = (magnitude > 2**24 - 4) & (magnitude < 2**25 + 16)
    # The weights of an infinite point are NaN, whose conversion to an integer is undefined.
    if x.dtype.kind in "iu":
        return np.ma.masked_where(is_tie | np.isinf(magnitude), result)
    result[np.isinf(magnitude)] = np.nan
    return np.ma.masked_where(is_tie, result)


@np.errstate(invalid="ignore")
def _compute_accepted_rounded_integers(case: Case, shape: Shape) -> AcceptedValues:
    """Return the accepted outputs, and each accepted integer pixel after a cast to float32."""
    accepted = compute_accepted_transform(case, shape)
    if not isinstance(accepted, Candidates):
        return accepted
    rounded = [round_integers_to_float32(pixels) for pixels in accepted.candidates]
    free = np.any([np.ma.getmaskarray(pixels) for pixels in rounded], axis=0)
    if accepted.free is not None:
        free |= accepted.free
    return Candidates([*accepted.candidates, *map(np.ma.getdata, rounded)], free)


register_fault_models(
    "transform",
    far_taps_lose_weight,
    integers_through_float32._replace(oracle=_compute_accepted_rounded_integers),
    input_strides,
    first_transform_for_all,
    matrix_transposed,
    projection_ignored,
    affine_path_overlooks_c1,
    negative_k_filled,
    zero_k_unwritten,
    ties_to_even,
    nearest_truncates,
    reflect_skips_edge,
    reflects_once,
    nonperiodic_wrap,
    wraps_once,
    border_not_blended,
    integers_rounded,
    coordinates_16_bits,
    integer_fill,
    first_image_for_all,
    make_vector_tail_fault(4),
    input_offset_16_bits,
    output_offset_16_bits,
    make_unchecked_fault("transforms_shape", "does not check the shape of transforms"),
    make_unchecked_fault("fill_mode", "does not refuse an unknown fill_mode"),
    first_image_only,
    ties_round_up,
    reflect_skips_negative,
    input_strides_unfilled,
    empty_batch_keeps_shape,
)
