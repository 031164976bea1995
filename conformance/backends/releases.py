"""Lists and installs the releases of a runtime. Only uv and npm access a registry."""

import json
import re
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path
from subprocess import CompletedProcess

from conformance.backends.environments import (
    InstallError,
    ensure_environment,
    get_environment_directory,
    run_client,
)
from conformance.core.errors import ConformanceError
from conformance.core.text import truncate_middle

# What workers need beside their runtime. TensorFlow 2.22 does not import with NumPy 2.6, and
# msgspec is for plugins.
_WORKER_REQUIREMENTS = ("numpy<2.6", "ml-dtypes", "msgspec")
# Building from source would run a package's own code during the install.
_WHEELS_ONLY = ("--only-binary", ":all:")
_THIS_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
# In order of preference. Each supported release has a wheel for one of them.
_PYTHONS = tuple(dict.fromkeys([_THIS_PYTHON, "3.14", "3.11"]))
_UNSATISFIABLE = "No solution found"


@dataclass(frozen=True)
class PythonReleases:
    """The releases of a runtime on PyPI."""

    package: str
    # The first release that the lowerings can drive; `bisect` looks no further back.
    oldest: str
    # The release that the known findings describe.
    pinned: str
    # The extra of op-conformance that installs it.
    extra: str
    # Further runtimes that the backend needs, at their pinned releases.
    dependencies: tuple[PythonReleases, ...] = ()

    def is_installed(self) -> bool:
        """Whether this environment has the pinned release, or a later patch of it."""
        from packaging.specifiers import SpecifierSet

        names = {self.package, self.package.removesuffix("-cpu")}
        versions = [each.version for name in names for each in distributions(name=name)]
        is_compatible = any(SpecifierSet(f"~={self.pinned}").filter(versions))
        return is_compatible and all(each.is_installed() for each in self.dependencies)

    def check_version(self, version: str) -> None:
        if not re.fullmatch(r"\d{1,9}(\.\d{1,9}){0,3}((a|b|rc|\.post|\.dev)\d{1,9})?", version):
            raise ConformanceError(f"{version!r} is not a release number such as {self.oldest}")

    def get_directory(self, version: str) -> Path:
        # An environment links to the interpreter that made it.
        key_parts = [*self._get_requirements(version), sys.base_prefix, sys.version]
        return get_environment_directory(f"{self.package}-{version}", key_parts)

    def install_version(self, version: str) -> Path:
        requirements = self._get_requirements(version)

        def create_environment(directory: Path) -> None:
            python = directory / "bin" / "python"
            steps: list[list[str | Path]] = [
                ["venv", "--no-project", "--python", _select_python(requirements), directory],
                ["pip", "install", "--python", python, *_WHEELS_ONLY, *requirements],
            ]
            for arguments in steps:
                if (process := run_client(*_get_uv_command(), *arguments)).returncode:
                    raise InstallError(_format_uv_error(process.stderr))

        directory = self.get_directory(version)
        ensure_environment(directory, f"{self.package} {version}", create_environment)
        return directory

    def list_versions(self) -> list[str]:
        """The final releases that have a wheel for a usable Python, oldest first."""
        from packaging.version import Version

        return sorted(
            {v for python in _PYTHONS for v in self._iter_versions_descending(python)}, key=Version
        )

    def _iter_versions_descending(self, python: str) -> Iterator[str]:
        # uv cannot list releases, but it quickly resolves the newest one below a bound.
        bound = ""
        while True:
            requirements = [f"{self.package}>={self.oldest}{bound}"]
            process = _resolve_requirements(
                requirements, python, "--no-deps", "--prerelease", "disallow"
            )
            if bound and _UNSATISFIABLE in process.stderr:
                return
            if process.returncode:
                raise ConformanceError(
                    f"cannot list {self.package}: {_format_uv_error(process.stderr)}"
                )
            version = process.stdout.partition("==")[2].split()[0]
            yield version
            bound = f",<{version}"

    def _get_requirements(self, version: str) -> list[str]:
        dependencies = [f"{each.package}=={each.pinned}" for each in self.dependencies]
        return [f"{self.package}=={version}", *dependencies, *_WORKER_REQUIREMENTS]


def _select_python(requirements: list[str]) -> str:
    """Return the first of `_PYTHONS` with wheels of `requirements`; uv finds or downloads it."""
    for python in _PYTHONS:
        process = _resolve_requirements(requirements, python)
        if not process.returncode:
            return sys.executable if python == _THIS_PYTHON else python
        if _UNSATISFIABLE not in process.stderr:
            break
    raise InstallError(_format_uv_error(process.stderr))


def _resolve_requirements(
    requirements: list[str], python: str, *options: str
) -> CompletedProcess[str]:
    return run_client(
        *(
            *_get_uv_command(),
            "pip",
            "compile",
            "-",
            "--python",
            sys.executable,
            "--python-version",
            python,
        ),
        *(*_WHEELS_ONLY, "--no-header", "--no-annotate", *options),
        stdin="\n".join(requirements),
    )


def _get_uv_command() -> tuple[str, ...]:
    from uv import find_uv_bin

    return find_uv_bin(), "--quiet", "--color", "never"


def _format_uv_error(stderr: str) -> str:
    return truncate_middle(" ".join(stderr.split()).removeprefix("error: "), 600)


@dataclass(frozen=True)
class NodeReleases:
    """Packages that are released together. The first has the fewest releases."""

    packages: tuple[str, ...]
    oldest: str
    # What the name without a release stands for.
    pinned: str

    def check_version(self, version: str) -> None:
        # npm would take anything else for a range, a tag or an address.
        if not re.fullmatch(r"\d{1,9}(\.\d{1,9}){2}(-[a-z]{1,9}\.?\d{1,9})?", version):
            raise ConformanceError(f"{version!r} is not a release number such as {self.pinned}")

    def get_directory(self, version: str) -> Path:
        return get_environment_directory(
            f"{self.packages[0].rpartition('/')[2]}-{version}", self.packages
        )

    def install_version(self, version: str) -> Path:
        def install_packages(directory: Path) -> None:
            _run_npm(
                *("install", "--prefix", directory, "--global=false", "--ignore-scripts"),
                *("--no-package-lock", "--no-audit", "--no-fund"),
                *(f"{package}@{version}" for package in self.packages),
            )

        if not shutil.which("node"):
            raise ConformanceError("TensorFlow.js needs Node.js, and node is not on PATH")
        ensure_environment(
            directory := self.get_directory(version),
            f"{self.packages[0]} {version}",
            install_packages,
        )
        return directory

    def list_versions(self) -> list[str]:
        """The final releases, oldest first."""
        from packaging.version import Version

        try:
            listed = json.loads(_run_npm("view", self.packages[0], "versions"))
        except InstallError as error:
            raise ConformanceError(f"cannot list {self.packages[0]}: {error}") from None
        final = sorted(Version(version) for version in listed if "-" not in version)
        return [str(version) for version in final if version >= Version(self.oldest)]


def _run_npm(*arguments: str | Path) -> str:
    if not shutil.which("npm"):
        raise ConformanceError("TensorFlow.js is installed with npm, which is not on PATH")
    process = run_client("npm", *arguments, "--json")
    if not process.returncode:
        return process.stdout
    try:
        reason = json.loads(process.stdout)["error"]["summary"]
    except ValueError, KeyError:
        # It failed before it had read its options.
        reason = process.stderr
    raise InstallError(truncate_middle(" ".join(reason.split()), 600))


Releases = PythonReleases | NodeReleases
