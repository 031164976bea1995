"""Resolves and checks the value of `--python`."""

import os
import re
import shutil
import subprocess
from functools import cache

from conformance.core.errors import ConformanceError

_MIN_VERSION = (3, 11)
_PROBE_SECONDS = 60
_PROBE = "import sys; print('version %d.%d' % sys.version_info[:2]); import numpy; print('numpy')"


@cache
def find_interpreter(value: str) -> str:
    """Return the absolute path of an interpreter that can run a user's worker.

    Args:
        value: An executable's path, a command on PATH, or a virtual environment's directory.
    """
    path = os.path.expanduser(value)
    executable = shutil.which(os.path.join(path, "bin", "python") if os.path.isdir(path) else path)
    if executable is None:
        raise ConformanceError(f"--python {value}: no such executable or virtual environment")
    # A virtual environment's interpreter is a symbolic link, which must stay unresolved.
    executable = os.path.abspath(executable)
    try:
        process = subprocess.run(
            [executable, "-c", _PROBE],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PROBE_SECONDS,
            env=os.environ | {"PYTHONSAFEPATH": "1"},
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ConformanceError(f"--python {value}: {error}") from None
    match = re.search(r"^version (\d+)\.(\d+)$", process.stdout, re.MULTILINE)
    if match is None:
        raise ConformanceError(f"--python {value}: not a Python interpreter")
    if (int(match[1]), int(match[2])) < _MIN_VERSION:
        raise ConformanceError(f"--python {value}: needs Python 3.11 or later, got {match[0]}")
    if process.returncode:
        reason = process.stderr.strip().rpartition("\n")[2]
        raise ConformanceError(f"--python {value}: cannot import NumPy: {reason}")
    return executable
