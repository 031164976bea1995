"""Fault models of `crop_and_resize`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from conformance.faults import register_fault_models
from conformance.faults.model import FaultModel, OpCall, fault_model
from reference_ops.crop_and_resize import compute_sample_points


@fault_model(
    "copies from the start of a row where a box is as wide as its crop, and loses its place"
)
def whole_width_copied(call: OpCall) -> np.ndarray:
    x, boxes, box_indices = call.inputs
    result = call.run_reference()
    (height, width), (_, rows, columns, channels) = call.attrs["crop_size"], x.shape
    for k, (top, left, bottom, right) in enumerate(boxes):
        copies = 0 <= left < right and 1 + (right - left) * np.float32(columns - 1) == width
        points, inside = compute_sample_points(top, bottom, rows, np.arange(height))
        inside = np.broadcast_to(inside, height)
        if (
            copies
            and result.size
            and inside.any()
            and not _needs_interpolation(boxes[k], x.shape, **call.attrs)
        ):
            # The copy has one value per pixel, and every later read starts where the last one did.
            masked = np.ma.masked_array(result, False)
            masked[k, inside] = masked[k + 1 :] = np.ma.masked
            first = int(np.argmax(inside))
            row = x[box_indices[k], int(np.broadcast_to(points, height)[first])].ravel()
            indices = np.divmod(np.arange(min(width, row.size)), channels)
            masked[k, first, *indices] = row[:width].astype(np.float32)
            return masked
    return result


def _needs_interpolation(box: np.ndarray, shape: tuple[int, ...], **attrs: Any) -> bool:
    """Reproduce the TensorFlow.js kernel's test, which checks one point per axis."""
    top, left, bottom, right = box
    (height, width), (rows, columns) = attrs["crop_size"], np.array(shape[1:3], np.float32)
    down = top * rows + (bottom - top) * (rows - 1) / (height - 1) if height > 1 else None
    across = left * (columns - 1) + (right - left) * (columns - 1) / max(width - 1, 1)
    points = (
        (top + bottom) / 2 * (rows - 1) if down is None else down,
        across if width > 1 else (left + right) / 2 * (columns - 1),
    )
    return attrs["method"] == "bilinear" and any(point % 1 for point in points)


def _make_box_fault(name: str, description: str, misread: Callable[..., np.ndarray]) -> FaultModel:
    """`misread` takes the boxes, and the image size and crop size for each box column."""

    def predict_output(call: OpCall) -> np.ndarray:
        x, boxes, _ = call.inputs
        moved = misread(boxes, np.tile(x.shape[1:3], 2), np.tile(call.attrs["crop_size"], 2))
        return call.run_reference(x, moved.astype(np.float32))

    return FaultModel(name, description, predict_output)


def _exclude_end(boxes: np.ndarray, n: np.ndarray, m: np.ndarray) -> np.ndarray:
    first = boxes[:, [0, 1, 0, 1]]
    return first + (boxes - first) * (m - 1) / m


@fault_model("crops every box from the first image")
def first_image_only(call: OpCall) -> np.ndarray:
    x, boxes, indices = call.inputs
    return call.run_reference(x, boxes, np.zeros_like(indices))


@fault_model("truncates the result to the input's integer dtype")
def result_truncated(call: OpCall) -> np.ndarray:
    result = call.run_reference()
    return np.trunc(result) if call.x.dtype.kind in "iu" else result


register_fault_models(
    "crop_and_resize",
    _make_box_fault(
        "boxes_as_xy", "reads a box as left, top, right, bottom", lambda b, n, m: b[:, [1, 0, 3, 2]]
    ),
    _make_box_fault(
        "scales_by_size",
        "scales a box by the image's size, not by the size less one",
        lambda b, n, m: b * n / np.maximum(n - 1, 1),
    ),
    _make_box_fault("end_excluded", "steps by 1 / m of the box, not 1 / (m - 1)", _exclude_end),
    _make_box_fault("boxes_clipped", "clips boxes to the image", lambda b, n, m: b.clip(0, 1)),
    _make_box_fault(
        "flip_ignored",
        "sorts the corners of a flipped box",
        lambda b, n, m: np.sort(b.reshape(-1, 2, 2), 1).reshape(-1, 4),
    ),
    _make_box_fault(
        "lone_sample_at_corner",
        "takes a lone sample at the box's corner, not its centre",
        lambda b, n, m: np.where(m == 1, b[:, [0, 1, 0, 1]], b),
    ),
    first_image_only,
    result_truncated,
    whole_width_copied,
)
