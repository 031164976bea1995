"""Detects a kernel call that overwrites the output of an earlier call."""

import zlib
from collections import defaultdict, deque

import numpy as np

from conformance.worker.runtime import ReplyError

# Per size class, so that a rare large output is still retained when the next large call comes.
_RETAINED_COUNT = 4
_MAX_SMALL_BYTES = 1 << 20


class RetainedOutputs:
    """Keeps references to recent outputs, as a caller would, with their checksums."""

    def __init__(self) -> None:
        self._by_size_class: defaultdict[int, deque[tuple[np.ndarray, int]]] = defaultdict(deque)
        self._previous: list[tuple[np.ndarray, int]] = []

    def check_output(self, output: np.ndarray) -> np.ndarray:
        """Retain and return `output`; raise `ReplyError` if its call changed a retained one."""
        similar = self._by_size_class[output.nbytes.bit_length() // 4]
        for earlier, checksum in {id(each): each for each in (*self._previous, *similar)}.values():
            if _compute_checksum(earlier) != checksum:
                self._by_size_class.clear()
                self._previous = []
                raise ReplyError("overwrites-output", "overwrites the output of an earlier call")
        self._previous = [(output, _compute_checksum(output))]
        similar += self._previous
        while len(similar) > (_RETAINED_COUNT if output.nbytes <= _MAX_SMALL_BYTES else 1):
            similar.popleft()
        return output


def _compute_checksum(array: np.ndarray) -> int:
    return zlib.crc32(array.tobytes())
