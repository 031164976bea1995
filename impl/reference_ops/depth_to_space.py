"""Channels unfolded into square blocks of pixels, following TensorFlow's DepthToSpace."""

import numpy as np

from reference_ops._constraints import Shape, require


def depth_to_space(x: np.ndarray, *, block_size: int) -> np.ndarray:
    """Each NHWC pixel becomes a block; its channels are read as (block row, block column, rest)."""
    shape = infer_shape(x, block_size=block_size)
    batch, height, width, _ = x.shape
    blocks = x.reshape(batch, height, width, block_size, block_size, shape[3])
    return blocks.swapaxes(2, 3).copy().reshape(shape)


def infer_shape(x: np.ndarray, *, block_size: int) -> Shape:
    require(x.ndim == 4, "rank", "x must have rank 4")
    require(block_size >= 2, "block_below_two", "block_size must be at least 2")
    batch, height, width, depth = x.shape
    channels, remainder = divmod(depth, block_size**2)
    require(remainder == 0, "depth_not_divisible", "block_size squared must divide the channels")
    return (batch, height * block_size, width * block_size, channels)
