"""Environments in the user's cache. Each one appears atomically, when it is complete."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from conformance.core.errors import ConformanceError

CACHE_VARIABLE = "CONFORMANCE_CACHE"


class InstallError(ConformanceError):
    """The package manager could not install a release."""


def get_cache_directory() -> Path:
    from platformdirs import user_cache_path

    configured = os.environ.get(CACHE_VARIABLE)
    return (
        Path(configured).expanduser().absolute()
        if configured
        else user_cache_path("op-conformance")
    )


def get_environment_directory(title: str, key_parts: Sequence[str]) -> Path:
    """Return the directory of the environment `title`, which is unique to `key_parts`."""
    digest = hashlib.sha256("\n".join(key_parts).encode()).hexdigest()[:8]
    return get_cache_directory() / f"{title}-{digest}"


def ensure_environment(directory: Path, title: str, install: Callable[[Path], None]) -> None:
    """Unless `directory` exists, call `install` on a temporary directory and rename that."""
    from filelock import FileLock

    if directory.is_dir():
        return
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{directory}.lock"):
            if not directory.is_dir():
                print(f"installing {title} into {directory}", file=sys.stderr, flush=True)
                _install_atomically(directory, install)
    except OSError as error:
        raise ConformanceError(
            f"{directory.parent}: cannot install {title} there: {error.strerror}; "
            f"{CACHE_VARIABLE} selects another directory"
        ) from None


def _install_atomically(directory: Path, install: Callable[[Path], None]) -> None:
    # The installer of a killed run may still be writing, so its directory is not reused.
    prefix = f"{directory.name}.partial-"
    for leftover in directory.parent.glob(f"{prefix}*"):
        shutil.rmtree(leftover, ignore_errors=True)
    with tempfile.TemporaryDirectory(
        prefix=prefix, dir=directory.parent, ignore_cleanup_errors=True
    ) as temporary_directory:
        partial = Path(temporary_directory, "environment")
        partial.mkdir()
        install(partial)
        partial.rename(directory)


def run_client(*command: str | Path, stdin: str = "") -> subprocess.CompletedProcess[str]:
    """Run a package manager, with the user's own settings for it."""
    return subprocess.run(command, input=stdin, capture_output=True, text=True, errors="replace")
