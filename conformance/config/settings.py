"""The settings of a run.

Each field of `Settings` is the only declaration of its setting. The command-line options, the keys
of `[tool.conformance]` and the pytest options are derived from its `SettingSpec`.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec

from conformance.backends.user.targets import rebase_target
from conformance.config import parsers as parsers

DEFAULT_TIMEOUT = 10.0
# Each job keeps its own workers, about 600 MB with all backends.
_MAX_DEFAULT_JOBS = 8
_MAX_JOBS = 256

_String = Annotated[str, msgspec.Meta(min_length=1)]
_Strings = _String | list[_String]


@dataclass(frozen=True)
class SettingSpec:
    """How the user interfaces spell and parse one field of `Settings`.

    Attributes:
        key: The name in `--KEY`, `--conformance-KEY` and `[tool.conformance]`.
        metavar: The value's placeholder in the help text; None for a flag.
        help: The help text.
        parse: Converts the command-line or TOML value to the field's value.
        toml_type: The type of the TOML value; None if the setting has no TOML key.
        multiple: Whether the option may be repeated. `parse` then receives a sequence.
        plural_key: A second spelling of the TOML key.
        in_pytest: Whether the pytest plugin has the option.
        rebase: Converts a value that is relative to the given directory to one that is relative
            to the working directory.
    """

    key: str
    metavar: str | None
    help: str
    parse: Callable[[Any], Any]
    toml_type: Any
    multiple: bool = False
    plural_key: str | None = None
    in_pytest: bool = True
    rebase: Callable[[Any, Path], Any] = lambda value, directory: value


def _declare_setting(*arguments: Any, **keywords: Any) -> dict[str, SettingSpec]:
    return {"spec": SettingSpec(*arguments, **keywords)}


def _rebase_path(path: Path, directory: Path) -> Path:
    return path if path.is_absolute() else Path(os.path.relpath(directory / path))


def _rebase_targets(targets: tuple[str, ...], directory: Path) -> tuple[str, ...]:
    return tuple(rebase_target(target, directory, Path.cwd()) for target in targets)


def _rebase_executable(value: str, directory: Path) -> str:
    """A value that names nothing in `directory` is a command on PATH."""
    return str(directory / value) if os.path.lexists(directory / value) else value


def get_default_job_count() -> int:
    return min(os.process_cpu_count() or 1, _MAX_DEFAULT_JOBS)


@dataclass(frozen=True)
class Settings:
    """Empty `ops` means all. Empty `backends` means the default ones, or none beside `impls`."""

    ops: tuple[str, ...] = field(
        default=(),
        metadata=_declare_setting(
            "op",
            "NAME",
            "Only these ops.",
            parsers.parse_op_names,
            _Strings,
            multiple=True,
            plural_key="ops",
        ),
    )
    backends: tuple[str, ...] = field(
        default=(),
        metadata=_declare_setting(
            "backend",
            "NAME",
            "Only these backends; NAME@VERSION is another release.",
            parsers.parse_name_list,
            _Strings,
            multiple=True,
            plural_key="backends",
        ),
    )
    impls: tuple[str, ...] = field(
        default=(),
        metadata=_declare_setting(
            "impl",
            "TARGET",
            "Your kernels: a Python file or module, or 'exec:COMMAND'.",
            parsers.parse_strings,
            _Strings,
            multiple=True,
            plural_key="impls",
            rebase=_rebase_targets,
        ),
    )
    python: str | None = field(
        default=None,
        metadata=_declare_setting(
            "python",
            "PATH",
            "The interpreter that runs --impl: Python 3.11 or later, with NumPy.",
            str,
            _String,
            rebase=_rebase_executable,
        ),
    )
    plugins: tuple[str, ...] = field(
        default=(),
        metadata=_declare_setting(
            "plugin",
            "TARGET",
            "A Python file or module that registers ops or backends.",
            parsers.parse_strings,
            _Strings,
            multiple=True,
            plural_key="plugins",
            rebase=_rebase_targets,
        ),
    )
    seed: int = field(
        default=0,
        metadata=_declare_setting(
            "seed", "N|random", "Picks the cases. [default: 0]", parsers.parse_seed, int | str
        ),
    )
    cases: int | None = field(
        default=None,
        metadata=_declare_setting(
            "cases", "N", "Cases per op and backend.", parsers.parse_count, int
        ),
    )
    seconds: float | None = field(
        default=None,
        metadata=_declare_setting(
            "time",
            "10m",
            "Draw cases for this long.",
            parsers.parse_duration,
            float | str,
            in_pytest=False,
        ),
    )
    timeout: float = field(
        default=DEFAULT_TIMEOUT,
        metadata=_declare_setting(
            "timeout",
            "SECONDS",
            f"A case that takes longer is a hang. [default: {DEFAULT_TIMEOUT:g}]",
            parsers.parse_duration,
            float | str,
        ),
    )
    # In bytes. None selects each backend's own limit.
    memory_limit: int | None = field(
        default=None,
        metadata=_declare_setting(
            "memory-limit",
            "SIZE",
            "A worker that grows by more has crashed. [default: 3G for your kernels]",
            parsers.parse_byte_count,
            int | str,
        ),
    )
    jobs: int = field(
        default_factory=get_default_job_count,
        metadata=_declare_setting(
            "jobs",
            "N",
            f"Parallel jobs. [default: one per core, up to {_MAX_DEFAULT_JOBS}]",
            partial(parsers.parse_count, maximum=_MAX_JOBS),
            int,
            in_pytest=False,
        ),
    )
    # (I, N), counted from 1.
    shard: tuple[int, int] = field(
        default=(1, 1),
        metadata=_declare_setting(
            "shard", "I/N", "Run one part of N.", parsers.parse_shard, None, in_pytest=False
        ),
    )
    known: tuple[Path, ...] = field(
        default=(),
        metadata=_declare_setting(
            "known",
            "FILE",
            "Your own known findings.",
            parsers.parse_paths,
            _Strings,
            multiple=True,
            rebase=lambda paths, base: tuple(_rebase_path(path, base) for path in paths),
        ),
    )
    # Whether the known findings that ship with the suite apply; those in `known` always do.
    shipped_known: bool = field(
        default=True,
        metadata=_declare_setting(
            "no-known",
            None,
            "Treat the runtimes' known findings as new.",
            lambda is_set: not is_set,
            bool,
        ),
    )
    # Accuracy budgets, by "op:dtype".
    tolerances: dict[str, float] = field(
        default_factory=dict,
        metadata=_declare_setting(
            "tolerance",
            "OP:DTYPE=N",
            "An accuracy budget, on top of what the op's rule accepts.",
            parsers.parse_tolerances,
            _Strings | dict[str, float],
            multiple=True,
            plural_key="tolerances",
        ),
    )
    out: Path = field(
        default=Path("reports"),
        metadata=_declare_setting(
            "out",
            "DIR",
            "Where the report goes. [default: reports]",
            Path,
            _String,
            rebase=_rebase_path,
        ),
    )

    def __post_init__(self) -> None:
        parsers.parse_op_names(self.ops)


# By field name.
SETTING_SPECS: dict[str, SettingSpec] = {
    each.name: each.metadata["spec"] for each in fields(Settings) if each.metadata
}
