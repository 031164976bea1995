"""The paths inside an `--impl` target: a Python file, a module, or `exec:COMMAND`."""

import os
import shlex
from collections.abc import Callable
from pathlib import Path

EXEC = "exec:"


def rebase_target(target: str, old: Path, new: Path) -> str:
    """A target as typed in the directory `old`, as it must be typed in the directory `new`."""
    if old.resolve() == new.resolve():
        return target

    def rebase_path(argument: str) -> str:
        return (
            argument
            if os.path.isabs(argument)
            else os.path.relpath(old.resolve() / argument, new.resolve())
        )

    return _map_paths(target, old, rebase_path)


def canonicalize_target(target: str, directory: Path) -> str:
    """The same text for every way to type one target."""
    return _map_paths(target, directory, lambda argument: os.path.realpath(directory / argument))


def _map_paths(target: str, directory: Path, convert: Callable[[str], str]) -> str:
    if target.endswith(".py") and not target.startswith(EXEC):
        return convert(target)
    if not target.startswith(EXEC):
        # A module inside a package needs that package, and so cannot be named by its file.
        is_file = target.isidentifier() and os.path.isfile(directory / f"{target}.py")
        return convert(f"{target}.py") if is_file else target
    try:
        program, *arguments = shlex.split(target.removeprefix(EXEC))
    except ValueError:
        # Starting the backend reports it.
        return target
    # A program without a slash is looked up in PATH.
    if "/" in program:
        program = os.path.join(".", convert(program))
    arguments = [
        convert(argument) if os.path.isfile(directory / argument) else argument
        for argument in arguments
    ]
    return EXEC + shlex.join([program, *arguments])
