"""NNAPI's resize attributes, for runtimes that take only a size and only NHWC."""

from collections.abc import Sequence

import numpy as np

from conformance.core.tensor import TensorType

TO_NHWC = (0, 2, 3, 1)
TO_NCHW = (0, 3, 1, 2)


def compute_target_size(
    image: TensorType, layout: str, size: Sequence[int] | None, scale: Sequence[float] | None
) -> Sequence[int]:
    """Return `size`, or else the size of `image` times `scale`, as NNAPI computes it."""
    if size is not None:
        return size
    factors: np.ndarray = np.array(scale, np.float16 if image.dtype == np.float16 else np.float32)
    source_size = image.shape[2:4] if layout == "NCHW" else image.shape[1:3]
    return np.floor(np.array(source_size, np.float32) * factors).astype(int).tolist()
