"""Specification of `crop_and_resize`: generator, invalid cases and features."""

from collections.abc import Callable, Iterator

import numpy as np

from conformance.core.case import Case
from conformance.generation.extremes import (
    draw_int32_outside,
)
from conformance.generation.images import MAX_DISTINCT_ROWS, draw_image_sizes, inject_wrong_rank
from conformance.generation.indices import (
    draw_indices,
    inject_float_indices,
    inject_out_of_range_index,
    shrink_leading_axes,
)
from conformance.generation.sampler import Sampler
from conformance.generation.sequences import replace_item
from conformance.ops import register_op
from conformance.ops.features import Feature, make_index_dtype_feature
from conformance.ops.image_features import IMAGE_FEATURES
from conformance.ops.spec import OpSpec
from conformance.oracle.crop import compute_accepted_crops, may_overflow
from reference_ops.crop_and_resize import DTYPES, crop_and_resize, infer_shape

METHODS = ("bilinear", "nearest")


def _draw_span(sampler: Sampler, n: int, style: str) -> tuple[float, float]:
    """Draw the start and end of a box on an axis of size `n`."""
    ends = {
        "whole": lambda: (0, 1),
        # These keep the arithmetic exact, so that ties and edges have one correct result.
        "eighths": lambda: (sampler.draw_int(0, 8) / 8, sampler.draw_int(0, 8) / 8),
        "pixels": lambda: [sampler.draw_int(0, n - 1) / max(n - 1, 1) for _ in range(2)],
        "inside": lambda: (abs(sampler.draw_float(1)), abs(sampler.draw_float(1))),
        "overhanging": lambda: (sampler.draw_float(0.5), 1 + sampler.draw_float(0.5)),
        "anywhere": lambda: (
            sampler.draw_signed(24) / 8,
            sampler.draw_float(sampler.choose((3, 1e6))),
        ),
        # The extent, or its product with the size, overflows a float32.
        "extreme": lambda: (
            sampler.choose((0, 0.5, -1e20, -3e38, -3e38)),
            sampler.choose((1e10, 2e38, 3e38)),
        ),
    }[style]()
    first, last = sorted(ends)
    return (last, first) if sampler.draw_chance(6) else (first, last)


def generate_case(sampler: Sampler) -> Case:
    batch, size, crop_size, channels = draw_image_sizes(sampler)
    count = sampler.choose((1, 2, 1, 3, 2, 4, 1, 9))
    if sampler.extent == "large":
        count = batch if sampler.is_huge or sampler.draw_chance(2) else count
    elif sampler.extent != "small" and sampler.draw_stratified("proposals", [False] * 7 + [True]):
        # A detector's proposals: many boxes and a small crop.
        count = sampler.draw_int(257, 300) if sampler.draw_chance(4) else sampler.draw_wide_length()
        crop_size = [sampler.choose((2, 3, 7))] * 2 if channels < 5 else [2, 2]
    x = sampler.draw_pixels(sampler.draw_dtype(DTYPES), (batch, *size, channels))
    count = sampler.apply_limit("box_count", count)
    count = min(count, max(sampler.budget // (crop_size[0] * crop_size[1] * channels), 1))
    if not batch or sampler.draw_feature("empty_output", [False] * 39 + [True]):
        count = 0
    boxes = np.empty((min(count, MAX_DISTINCT_ROWS), 4), np.float32)
    styles = ("whole", "eighths", "eighths", "pixels", "inside", "inside", "overhanging")
    for box in boxes:
        style = "anywhere" if sampler.draw_chance(16) else sampler.choose(styles)
        box[0::2], box[1::2] = (_draw_span(sampler, n, style) for n in size)
    if count and sampler.draw_stratified("extreme", [False] * 21 + [True]):
        axis = sampler.draw_int(0, 1)
        boxes[sampler.draw_int(0, len(boxes) - 1), axis::2] = _draw_span(sampler, 1, "extreme")
    boxes = np.resize(boxes, (count, 4))
    box_indices = draw_indices(sampler, count, batch).astype(np.int32)
    return sampler.build_case(
        "crop_and_resize",
        {"x": x, "boxes": boxes, "box_indices": box_indices},
        crop_size=crop_size,
        method=sampler.draw_feature("method", METHODS),
        extrapolation_value=sampler.choose((0.0, 0.0, 7.0, -1.5, 300.25, 1e30)),
    )


def _require_boxes(
    change: Callable[[Sampler, Case], Case | None],
) -> Callable[[Sampler, Case], Case | None]:
    """Skip cases without boxes, for which TensorFlow validates neither boxes nor indices."""
    return lambda sampler, case: change(sampler, case) if len(case.inputs["boxes"]) else None


def _inject_empty_image(sampler: Sampler, case: Case) -> Case:
    x = case.inputs["x"]
    return case.with_inputs(x=np.zeros(replace_item(x.shape, sampler.draw_int(1, 2), 0), x.dtype))


def _inject_boxes_shape(sampler: Sampler, case: Case) -> Case:
    boxes = case.inputs["boxes"]
    return case.with_inputs(boxes=sampler.choose((boxes[:, :3], boxes[None], boxes.ravel())).copy())


def _inject_boxes_not_finite(sampler: Sampler, case: Case) -> Case:
    boxes = case.inputs["boxes"].copy()
    boxes.flat[sampler.draw_int(0, boxes.size - 1)] = sampler.choose((np.nan, np.inf, -np.inf))
    return case.with_inputs(boxes=boxes)


def _inject_box_indices_shape(sampler: Sampler, case: Case) -> Case:
    indices = case.inputs["box_indices"]
    return case.with_inputs(box_indices=sampler.choose((indices[None], indices.repeat(2))))


def _inject_size_not_positive(sampler: Sampler, case: Case) -> Case:
    size = replace_item(
        case.attrs["crop_size"], sampler.draw_int(0, 1), draw_int32_outside(sampler, 1)
    )
    return case.with_attrs(crop_size=size)


def _has_overflowing_box(case: Case, x: np.ndarray, shape: object) -> bool:
    boxes = case.inputs["boxes"]
    if abs(boxes).max(initial=0) < 1e30:
        return False
    top, left, bottom, right = boxes.astype(np.float64).T
    return bool(
        (may_overflow(top, bottom, x.shape[1]) | may_overflow(left, right, x.shape[2])).any()
    )


def _simplify_case(case: Case) -> Iterator[Case]:
    x, boxes, indices = case.inputs.values()
    yield from shrink_leading_axes(case, "boxes", "box_indices", axes=1)
    if indices.size == 1 and x.ndim and 0 < indices.item() < len(x):
        yield case.with_inputs(x=x[indices.ravel().astype(int)], box_indices=indices * 0)
    for steps in (2, 8):
        rounded = np.rint(boxes.astype(np.float64) * steps) / steps
        yield case.with_inputs(boxes=rounded.astype(boxes.dtype))


register_op(
    OpSpec(
        name="crop_and_resize",
        family="image",
        reference=crop_and_resize,
        infer_shape=infer_shape,
        generate=generate_case,
        invalidators={
            "rank": inject_wrong_rank,
            "dtype": lambda sampler, case: case.with_inputs(
                x=np.ones(case.inputs["x"].shape, bool)
            ),
            "empty_image": _inject_empty_image,
            "boxes_dtype": lambda sampler, case: case.with_inputs(
                boxes=case.inputs["boxes"].astype(np.float64)
            ),
            "boxes_shape": _require_boxes(_inject_boxes_shape),
            "boxes_not_finite": _require_boxes(_inject_boxes_not_finite),
            "index_dtype": lambda sampler, case: inject_float_indices(case, "box_indices"),
            "box_indices_shape": _require_boxes(_inject_box_indices_shape),
            "index_out_of_range": lambda sampler, case: inject_out_of_range_index(
                sampler, case, [len(case.inputs["x"])], "box_indices"
            ),
            "size_length": lambda sampler, case: case.with_attrs(
                crop_size=(case.attrs["crop_size"] * 2)[: sampler.choose((1, 3))]
            ),
            "size_not_positive": _inject_size_not_positive,
            "method": lambda sampler, case: case.with_attrs(method="cubic"),
        },
        oracle=compute_accepted_crops,
        simplify=_simplify_case,
        modes={"method": METHODS},
        features=(
            *IMAGE_FEATURES,
            Feature("box_count", int, "how many boxes there are", lambda case, x, shape: shape[0]),
            Feature(
                "flips",
                bool,
                "a box ends before it starts",
                lambda case, x, shape: any(
                    top > bottom or left > right
                    for top, left, bottom, right in case.inputs["boxes"].tolist()
                ),
            ),
            Feature(
                "extrapolates",
                bool,
                "a box reaches outside the image",
                lambda case, x, shape: bool((abs(case.inputs["boxes"] - 0.5) > 0.5).any()),
            ),
            make_index_dtype_feature("box_indices"),
            Feature(
                "box_overflows",
                bool,
                "a box's corner or extent in pixels overflows a float32",
                _has_overflowing_box,
            ),
        ),
    )
)
