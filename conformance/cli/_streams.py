"""Standard streams on which printing cannot fail, and so cannot change the exit status."""

import io
import sys
from collections.abc import Buffer


class _PipeTolerantFile(io.FileIO):
    """Discards output once the reader of the pipe has exited, as `head -1` does."""

    def write(self, data: Buffer, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return memoryview(data).nbytes


def configure_streams() -> None:
    """Make stdout and stderr ignore a closed pipe, and escape what their encoding lacks."""
    for name in ("stdout", "stderr"):
        if stream := getattr(sys, name):
            file = io.BufferedWriter(_PipeTolerantFile(stream.fileno(), "w", closefd=False))
            wrapper = io.TextIOWrapper(
                file, stream.encoding, errors="backslashreplace", line_buffering=True
            )
            setattr(sys, name, wrapper)
