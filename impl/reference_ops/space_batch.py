"""Spatial blocks moved to and from the batch, after TensorFlow's SpaceToBatchND and its inverse.

With one spatial axis and block size `b`, both ops relate a padded or uncropped tensor `space` to
`batched[offset * batch + n, i, ...] = space[n, i * b + offset, ...]`.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from reference_ops._arithmetic import QuantizationMap
from reference_ops._constraints import Shape, require

__all__ = ["batch_to_space", "space_to_batch"]


def space_to_batch(
    x: np.ndarray,
    *,
    block_shape: Sequence[int],
    paddings: Sequence[Sequence[int]],
    quantization: QuantizationMap | None = None,
) -> np.ndarray:
    """Pad the spatial axes with zero, or the zero point, and make each block offset a batch."""
    shape = infer_space_to_batch_shape(x, block_shape=block_shape, paddings=paddings)
    zero = quantization["x"][1] if quantization else 0
    space = np.full(_get_space_shape(shape, block_shape), zero, x.dtype)
    space[_get_interior(space, paddings)] = x
    batched = np.empty(shape, x.dtype)
    for batch_index, space_index in _pair_indices(len(x), block_shape):
        batched[batch_index] = space[space_index]
    return batched


def batch_to_space(
    x: np.ndarray, *, block_shape: Sequence[int], crops: Sequence[Sequence[int]]
) -> np.ndarray:
    """Interleave groups of batches along the spatial axes, and crop those axes."""
    infer_batch_to_space_shape(x, block_shape=block_shape, crops=crops)
    space = np.empty(_get_space_shape(x.shape, block_shape), x.dtype)
    for batch_index, space_index in _pair_indices(len(space), block_shape):
        space[space_index] = x[batch_index]
    return space[_get_interior(space, crops)].copy()


def infer_space_to_batch_shape(
    x: np.ndarray,
    *,
    block_shape: Sequence[int],
    paddings: Sequence[Sequence[int]],
    quantization: QuantizationMap | None = None,
) -> Shape:
    _require_blocks(x, block_shape, paddings, "paddings", "negative_padding")
    shape = [len(x) * math.prod(block_shape), *x.shape[1:]]
    for axis, (block_size, padding) in enumerate(zip(block_shape, paddings, strict=True), 1):
        padded_size = shape[axis] + sum(padding)
        require(
            padded_size % block_size == 0,
            "size_not_divisible",
            f"block size {block_size} must divide the padded size {padded_size} of axis {axis}",
        )
        shape[axis] = padded_size // block_size
    return tuple(shape)


def infer_batch_to_space_shape(
    x: np.ndarray, *, block_shape: Sequence[int], crops: Sequence[Sequence[int]]
) -> Shape:
    _require_blocks(x, block_shape, crops, "crops", "negative_crop")
    require(
        len(x) % math.prod(block_shape) == 0,
        "batch_not_divisible",
        f"the product of block_shape {list(block_shape)} must divide the batch size {len(x)}",
    )
    shape = _get_space_shape(x.shape, block_shape)
    for axis, crop in enumerate(crops, 1):
        require(
            sum(crop) <= shape[axis],
            "crop_too_large",
            f"crops {list(crop)} exceed the size {shape[axis]} of axis {axis}",
        )
        shape[axis] -= sum(crop)
    return tuple(shape)


def _require_blocks(
    x: np.ndarray,
    block_shape: Sequence[int],
    margins: Sequence[Sequence[int]],
    margins_name: str,
    negative_label: str,
) -> None:
    require(
        len(block_shape) == len(margins) >= 1 and all(len(pair) == 2 for pair in margins),
        "entry_count",
        f"block_shape must have an entry, and {margins_name} one (low, high) pair per entry",
    )
    require(x.ndim > len(block_shape), "rank", "x must have a batch axis and one axis per block")
    require(min(block_shape) >= 1, "block_not_positive", "each block size must be at least 1")
    require(min(map(min, margins)) >= 0, negative_label, f"{margins_name} must be at least 0")


def _get_space_shape(batched_shape: Shape, block_shape: Sequence[int]) -> list[int]:
    shape = [batched_shape[0] // math.prod(block_shape), *batched_shape[1:]]
    for axis, block_size in enumerate(block_shape, 1):
        shape[axis] *= block_size
    return shape


def _get_interior(space: np.ndarray, margins: Sequence[Sequence[int]]) -> tuple[slice, ...]:
    sizes = zip(margins, space.shape[1:], strict=False)
    return (slice(None), *(slice(low, size - high) for (low, high), size in sizes))


def _pair_indices(
    batch_size: int, block_shape: Sequence[int]
) -> Iterator[tuple[slice, tuple[slice, ...]]]:
    """Per offset in the block, in row-major order: its index in `batched` and in `space`."""
    for group, offsets in enumerate(np.ndindex(*block_shape) if batch_size else ()):
        strided = (slice(i, None, size) for i, size in zip(offsets, block_shape, strict=True))
        yield slice(group * batch_size, (group + 1) * batch_size), (slice(None), *strided)
