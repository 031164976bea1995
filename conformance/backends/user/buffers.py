"""Arrays between guard zones, for kernels that fill a buffer that they are given."""

import math

import numpy as np

from conformance.core.dtypes import is_inexact
from conformance.core.tensor import TensorType

GUARD_BYTES = 4096
_ALIGNMENT = 64
_GUARD = 0xA5


def get_poison_bytes(dtype: np.dtype) -> tuple[int, int]:
    """Return two fill bytes for an output. For floats the first gives NaN, which propagates."""
    return (0xFF, 0xA5) if is_inexact(dtype) else (0xA5, 0x5A)


class GuardedBuffer:
    """Each zone is longer than the array, so a write that is a whole stride off lands in it."""

    def __init__(
        self, tensor_type: TensorType, poison: int = 0, min_guard_bytes: int = GUARD_BYTES
    ) -> None:
        dtype, shape, _ = tensor_type
        size = math.prod(shape) * dtype.itemsize
        guard = max(min_guard_bytes, min(size, 1 << 24))
        self._memory = np.full(size + 2 * guard + _ALIGNMENT, _GUARD, np.uint8)
        self._start = guard + -(self._memory.ctypes.data + guard) % _ALIGNMENT
        self._stop = self._start + size
        self._tensor_type, self._poison = tensor_type, poison
        self._memory[self._start : self._stop] = poison

    def get_array(self) -> np.ndarray:
        dtype, shape, _ = self._tensor_type
        return np.ndarray(shape, dtype, self._memory.data, self._start)

    def find_overrun(self) -> str | None:
        """Return the extent of a write to a guard zone, as a phrase before the buffer's name."""
        after = np.flatnonzero(self._memory[self._stop :] != _GUARD)
        if after.size:
            return f"{_format_byte_count(after[-1] + 1)} past the end of"
        before = np.flatnonzero(self._memory[: self._start] != _GUARD)
        if before.size:
            return f"{_format_byte_count(self._start - before[0])} before the start of"
        return None

    def find_unwritten(self) -> np.ndarray:
        dtype, shape, _ = self._tensor_type
        cells = self._memory[self._start : self._stop].reshape(-1, dtype.itemsize)
        return (cells == self._poison).all(axis=1).reshape(shape)


def _format_byte_count(count: int) -> str:
    return "1 byte" if count == 1 else f"{count} bytes"
