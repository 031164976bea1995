"""Variants of an image op's case that keep its attributes and take a test image as input."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from conformance.core.case import Case
from conformance.core.tensor import Shape
from conformance.ops.image_features import get_nhwc_shape

IMAGE_SIZE = 96
_SIZE_ATTRIBUTES = ("size", "output_shape", "crop_size")
_MAX_BATCH, _MAX_CHANNELS = 3, 17


def generate_image_variants(
    case: Case, shape: Shape, render_image: Callable[[Shape], np.ndarray]
) -> Iterator[Case]:
    """Yield variants of a valid `case` with output `shape`, the most legible first.

    `render_image` returns the NHWC input for a shape.
    """
    batch, *size, channels = get_nhwc_shape(case, case.inputs["x"].shape)
    # The ratios of a shrunk case only indicate upscaling, downscaling or neither.
    ratios = [
        after / max(before, 1)
        for before, after in zip(size, get_nhwc_shape(case, shape)[1:3], strict=True)
    ]
    similar_size = [round(IMAGE_SIZE * min(max(ratio, 0.5), 2)) for ratio in ratios]
    # These ratios match no fast path and have no exact fixed-point step.
    irregular_size = 67 if max(ratios) <= 1 and min(ratios) < 1 else 139
    square = IMAGE_SIZE if similar_size == [IMAGE_SIZE, IMAGE_SIZE] else irregular_size
    case_batch, channels = min(max(batch, 1), _MAX_BATCH), min(max(channels, 1), _MAX_CHANNELS)
    color_channels = 3 if channels == 1 else channels
    for batch, result_size, depth, keep_geometry in (
        (1, [square, square], color_channels, False),
        (case_batch, similar_size, color_channels, False),
        (case_batch, similar_size, channels, True),
    ):
        x = render_image((batch, IMAGE_SIZE, IMAGE_SIZE, depth))
        if case.attrs.get("layout") == "NCHW":
            x = x.transpose(0, 3, 1, 2).copy()
        inputs = case.inputs | {"x": x}
        if "transforms" in inputs:
            rows = inputs["transforms"][:batch]
            inputs["transforms"] = (
                _scale_transforms(rows, size)
                if keep_geometry
                else _make_rotations(rows, result_size)
            )
        if "boxes" in inputs:
            boxes = inputs["boxes"][:_MAX_BATCH]
            inputs["boxes"] = boxes if keep_geometry else np.full_like(boxes, (0.1, 0.05, 1.1, 0.9))
            inputs["box_indices"] = inputs["box_indices"][:_MAX_BATCH] % batch
        yield Case.from_op(
            case.op,
            inputs,
            _get_resized_attrs(case, result_size),
            lowering=case.lowering,
            quantization=case.quantization,
        )


def get_source_image_index(case: Case, index: int) -> int:
    """Return the batch index of the input image that output image `index` samples."""
    return int(case.inputs["box_indices"][index]) if "box_indices" in case.inputs else index


def _get_resized_attrs(case: Case, size: list[int]) -> dict[str, object]:
    if case.attrs.get("scale") is not None:
        return case.attrs | {"scale": [(n + 0.25) / IMAGE_SIZE for n in size]}
    return case.attrs | {name: size for name in _SIZE_ATTRIBUTES if case.attrs.get(name)}


@np.errstate(all="ignore")
def _scale_transforms(transforms: np.ndarray, size: list[int]) -> np.ndarray:
    """Scale `transforms` to the test image. The factor is odd, which preserves rounding ties."""
    factor = IMAGE_SIZE // (2 * max(*size, 1)) | 1
    scaled = transforms * np.array([1, 1, factor, 1, 1, factor, 1 / factor, 1 / factor], np.float32)
    # A shift that would overflow is far outside the image without scaling.
    return np.where(np.isfinite(scaled), scaled, transforms)


def _make_rotations(transforms: np.ndarray, result_size: list[int]) -> np.ndarray:
    """Return small rotations that show the image and some fill; projective rows stay so."""
    height, width = result_size
    rows = []
    for index, row in enumerate(transforms):
        angle = 0.15 - 0.3 * index
        cos, sin = 1.15 * IMAGE_SIZE * math.cos(angle), 1.15 * IMAGE_SIZE * math.sin(angle)
        across = [cos / width, -sin / height, (IMAGE_SIZE - cos + sin) / 2]
        down = [sin / width, cos / height, (IMAGE_SIZE - cos - sin) / 2]
        rows.append([*across, *down, 0.3 / width if row[6:].any() else 0, 0])
    return np.array(rows, np.float32)
