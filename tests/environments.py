"""Creates virtual environments for the tests of `--python`."""

import subprocess

from uv import find_uv_bin


def create_environment(directory, python, *requirements):
    """Install `requirements` for Python version `python`, and return the interpreter's path."""
    interpreter = directory / "bin" / "python"
    for arguments in (
        ["venv", "--no-project", "--python", python, directory],
        ["pip", "install", "--python", interpreter, *requirements],
    )[: 1 + bool(requirements)]:
        subprocess.run([find_uv_bin(), "--quiet", *arguments], check=True, cwd=directory.parent)
    return interpreter
