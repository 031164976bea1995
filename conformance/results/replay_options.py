"""The options that reproduce a finding. Commands and scripts are rendered from them."""

import shlex
from itertools import pairwise

import msgspec


class ReplayOptions(msgspec.Struct, omit_defaults=True):
    """The settings of the original run that affect one finding."""

    backends: list[str] = []
    # The values of `--impl`.
    impls: list[str] = []
    python: str | None = None
    plugins: list[str] = []
    tolerances: dict[str, float] = {}
    # None for the defaults. `memory_limit` is in bytes.
    timeout: float | None = None
    memory_limit: int | None = None
    shipped_known: bool = True
    # For a finding whose case passes alone: the arguments of the whole run.
    run_arguments: list[str] = []

    def to_arguments(self) -> list[str]:
        """The options of `conformance replay`."""
        options = [
            *(("--backend", name) for name in self.backends),
            *(("--impl", target) for target in self.impls),
            *(("--plugin", target) for target in self.plugins),
            *(("--tolerance", f"{key}={value:g}") for key, value in self.tolerances.items()),
        ]
        if self.python is not None:
            options.append(("--python", self.python))
        if self.timeout is not None:
            options.append(("--timeout", f"{self.timeout:g}"))
        if self.memory_limit is not None:
            options.append(("--memory-limit", str(self.memory_limit)))
        arguments = [argument for option in options for argument in option]
        return arguments if self.shipped_known else [*arguments, "--no-known"]


def parse_legacy_command(command: str, *, is_whole_run: bool) -> ReplayOptions:
    """Convert a finding of release 0.1.0, which stored only the command.

    Args:
        command: `conformance ARGUMENTS --out DIRECTORY`.
        is_whole_run: Whether `command` repeats the run, and not one case.

    Raises:
        ValueError: `command` is malformed.
    """
    arguments = shlex.split(command)[1:-2]
    options = ReplayOptions(shipped_known="--no-known" not in arguments)
    if is_whole_run:
        options.run_arguments = arguments
        return options
    for option, value in pairwise(arguments):
        if option == "--backend":
            options.backends.append(value)
        elif option == "--impl":
            options.impls.append(value)
        elif option == "--timeout":
            options.timeout = float(value)
        elif option == "--tolerance":
            key, _, tolerance = value.partition("=")
            options.tolerances[key] = float(tolerance)
    return options
