"""Fault models of the sampling geometry, common to both resize ops."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from conformance.faults.model import FaultModel, OpCall, fault_model, make_unchecked_fault
from conformance.faults.shared import (
    first_image_for_all,
    input_offset_16_bits,
    output_offset_16_bits,
)
from reference_ops._resize import IMAGE_AXES, compute_step


class ResizeAxis(NamedTuple):
    length: int
    result_length: int
    step: np.float32
    positions: np.ndarray


# Resizes with the given steps for the rows and the columns.
ResizeWithSteps = Callable[[OpCall, list[np.float32]], np.ndarray]


def get_resize_axes(call: OpCall) -> list[ResizeAxis]:
    """Return the row axis and the column axis of `call`."""
    pairs = ((call.x.shape[axis], call.shape[axis]) for axis in IMAGE_AXES[call.attrs["layout"]])
    corners = call.attrs["align_corners"]
    return [
        ResizeAxis(n, m, compute_step(n, m, corners), np.arange(m, dtype=np.float32))
        for n, m in pairs
    ]


def is_upscaled_by(call: OpCall, factor: int) -> bool:
    axes = IMAGE_AXES[call.attrs["layout"]]
    return all(call.shape[axis] == factor * call.x.shape[axis] for axis in axes)


def make_geometry_faults(resize_with_steps: ResizeWithSteps) -> list[FaultModel]:
    """Return the models for a resize op that `resize_with_steps` computes."""

    @fault_model("steps along the columns with the rows' step")
    def one_step_for_both_axes(call: OpCall) -> np.ndarray:
        return resize_with_steps(call, [get_resize_axes(call)[0].step] * 2)

    @fault_model("steps by 1 / scale, not by the ratio of the sizes", _uses_scale_without_corners)
    def step_from_scale(call: OpCall) -> np.ndarray:
        return resize_with_steps(call, [1 / np.float32(scale) for scale in call.attrs["scale"]])

    @fault_model("rounds the scaled size to nearest", lambda call: call.attrs["scale"])
    def scaled_size_rounded(call: OpCall) -> np.ndarray:
        pairs = zip(get_resize_axes(call), call.attrs["scale"], strict=True)
        return call.run_reference(
            scale=None, size=[int(a.length * scale + 0.5) for a, scale in pairs]
        )

    @fault_model(
        "copies the input when the output has as many elements",
        lambda call: np.prod(call.shape) == call.x.size,
    )
    def same_count_shortcut(call: OpCall) -> np.ndarray:
        return call.x.reshape(call.shape).copy()

    @fault_model("writes an NCHW output in NHWC order", lambda call: call.attrs["layout"] == "NCHW")
    def nchw_output_not_transposed(call: OpCall) -> np.ndarray:
        return call.run_reference().transpose(0, 2, 3, 1).reshape(call.shape).copy()

    return [
        one_step_for_both_axes,
        step_from_scale,
        scaled_size_rounded,
        same_count_shortcut,
        nchw_output_not_transposed,
        first_image_for_all,
        input_offset_16_bits,
        output_offset_16_bits,
        make_unchecked_fault("both_flags", "does not refuse align_corners with half_pixel_centers"),
        make_unchecked_fault("size_not_positive", "does not check that the size is positive"),
    ]


def _uses_scale_without_corners(call: OpCall) -> bool:
    return call.attrs["scale"] is not None and not call.attrs["align_corners"]
