"""Reading and writing users' files, with errors that name the file."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from conformance.core.errors import ConformanceError


def read_text(path: Path, max_bytes: int) -> str:
    try:
        # One bounded read also holds pipes and devices to the limit.
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise ConformanceError(f"{path}: cannot read the file: {error.strerror}") from None
    if len(content) > max_bytes:
        raise ConformanceError(f"{path}:1: the file is over the limit of {max_bytes >> 20} MiB")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ConformanceError(f"{path}:{line}: the file is not UTF-8; save it as UTF-8") from None


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace the file in one step, so that a kill or a full disk leaves the old one whole."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(content.encode() if isinstance(content, str) else content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise ConformanceError(f"{path}: cannot write the file: {error.strerror}") from None


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Hold an exclusive lock on `directory` itself, which needs no lock file."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
