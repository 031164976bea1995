"""Interpolation arithmetic for the image ops."""

from collections.abc import Iterator

import numpy as np

# Adding a full 0.5 would carry 0.49999997 up to 1.
_ALMOST_HALF = np.nextafter(np.float32(0.5), np.float32(0))
_BLOCK_ELEMENTS = 1 << 16


def round_half_away(values: np.ndarray) -> np.ndarray:
    """Round float32 values to the nearest integer, ties away from zero."""
    return np.trunc(values + np.copysign(_ALMOST_HALF, values))


def compute_taps(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the indices on either side of each point, and the weight of the second."""
    before = np.floor(points)
    return before.astype(np.intp), np.ceil(points).astype(np.intp), points - before


def lerp(
    start: np.ndarray, end: np.ndarray, fraction: np.ndarray, out: np.ndarray | None = None
) -> np.ndarray:
    """`start + (end - start) * fraction` in float32, with no temporary but the result."""
    blend = np.subtract(end, start, out=out, dtype=np.float32)
    blend *= fraction
    return np.add(blend, start, out=blend, dtype=np.float32)


def split_row_blocks(rows: int, row_elements: int) -> Iterator[slice]:
    """Split `rows` into slices whose temporary arrays fit in the CPU cache."""
    step = max(1, _BLOCK_ELEMENTS // max(row_elements, 1))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))
