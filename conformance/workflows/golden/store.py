"""A golden set on disk: one case file per op, and a manifest with their checksums.

An update is written to a staging directory and committed by renaming that directory. Its files are
then moved into the set; until then, readers find them in the committed directory.
"""

import hashlib
import os
import shutil
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from conformance.core.case import Case
from conformance.core.errors import ConformanceError
from conformance.core.files import lock_directory, read_text
from conformance.evaluation.case_files import MAX_FILE_BYTES, read_cases
from conformance.evaluation.prepared_case import PreparedCase
from conformance.ops import get_selectable_names
from conformance.ops.features import VALID

FORMAT = 1
MANIFEST = "manifest.json"
_STAGING_DIRECTORY, _COMMITTED_DIRECTORY = ".unfinished", ".arriving"
_PACKAGE = Path(__file__).resolve().parents[2]
_SHIPPED = _PACKAGE / "workflows" / "golden" / "shipped"


class Record(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """The manifest entry of one op's file."""

    cases: int
    sha256: str
    # The version of each runtime that confirmed a case.
    versions: dict[str, str] = {}
    # The accuracy budgets under which a snapshot passed.
    tolerances: dict[str, float] = {}


class Manifest(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    format: int
    # The user's kernel that produced the outputs; None for the reference.
    snapshot_of: str | None = None
    ops: dict[str, Record]


def get_default_directory() -> Path:
    """Return the directory of the suite's set: the wheel's copy, or else the checkout's."""
    return _SHIPPED if _SHIPPED.is_dir() else _PACKAGE.parent / "golden"


def read_golden_cases(op: str) -> list[Case]:
    return GoldenSet().read_cases(op)


def prepare_golden_case(case: Case) -> PreparedCase:
    """Prepare `case`. A case that has `expected` is treated as valid."""
    return PreparedCase(case, None if case.expected is None else VALID)


def get_file_name(op: str) -> str:
    return f"{op}.jsonl"


def compute_checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


class GoldenSet:
    def __init__(self, directory: Path | None = None) -> None:
        self.directory = directory or get_default_directory()

    def get_path(self, name: str) -> Path:
        committed = self.directory / _COMMITTED_DIRECTORY / name
        return committed if os.path.exists(committed) else self.directory / name

    def has_file(self, name: str) -> bool:
        return os.path.exists(self.get_path(name))

    def read_file(self, name: str) -> str:
        """Return the text of the file `name`, with CRLF converted to LF."""
        return read_text(self.get_path(name), MAX_FILE_BYTES).replace("\r\n", "\n")

    def read_manifest(self) -> Manifest:
        path = self.get_path(MANIFEST)
        try:
            document = msgspec.json.decode(self.read_file(MANIFEST), type=dict)
            if type(version := document.get("format")) is int and version > FORMAT:
                raise ConformanceError(
                    f"{path}: its format is {version}, and this release reads {FORMAT}; "
                    "upgrade op-conformance"
                )
            manifest = msgspec.convert(document, Manifest)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ConformanceError(f"{path}: the manifest is damaged: {error}") from None
        if manifest.format != FORMAT or not manifest.ops:
            raise ConformanceError(f"{path}: the manifest is damaged: it lacks a format or an op")
        if unknown_ops := sorted(manifest.ops.keys() - get_selectable_names()):
            raise ConformanceError(f"{path}: this release has no op {unknown_ops[0]!r}")
        return manifest

    def list_ops(self, requested_ops: Sequence[str] = ()) -> list[str]:
        """Return `requested_ops`, or else every op that has a file or a manifest entry."""
        listed = self.read_manifest().ops
        present = (
            op for op in get_selectable_names() if op in listed or self.has_file(get_file_name(op))
        )
        return list(dict.fromkeys(requested_ops or present))

    def read_cases(self, op: str) -> list[Case]:
        """Return the cases of `op` after verifying the checksum. Case k is on line k + 1."""
        name, record = get_file_name(op), self.read_manifest().ops.get(op)
        if record is None:
            raise ConformanceError(f"{self.get_path(MANIFEST)}: it does not list {name}")
        path = self.get_path(name)
        if compute_checksum(self.read_file(name)) != record.sha256:
            raise ConformanceError(
                f"{path}: the file is damaged or edited, since its checksum differs; "
                "restore it, or run `golden regenerate`, which keeps the cases that you added"
            )
        cases = read_cases(path)
        if len(cases) != record.cases:
            raise ConformanceError(
                f"{path}: it has {len(cases)} cases; the manifest says {record.cases}"
            )
        return cases

    def list_user_files(self) -> list[Path]:
        """Return the case files that a user added to the directory. They have no checksums."""
        suite_file_names = {MANIFEST, *map(get_file_name, get_selectable_names())}
        return sorted(
            path
            for path in self.directory.glob("[!.]*.json*")
            if path.suffix in (".json", ".jsonl") and path.name not in suite_file_names
        )

    def check_writable(self) -> None:
        installed = (str(_PACKAGE), *map(sysconfig.get_path, ("purelib", "platlib")))
        if any(
            self.directory.resolve().is_relative_to(os.path.realpath(each)) for each in installed
        ):
            raise ConformanceError(
                f"{self.directory} is part of an installed package; choose a directory with --dir"
            )

    def read_files(self, names: Sequence[str]) -> dict[str, str | None]:
        return {name: self.read_file(name) if self.has_file(name) else None for name in names}

    def replace_files(self, new: Mapping[str, str], old: Mapping[str, str | None]) -> None:
        """Write the files `new` atomically, provided that the files `old` are unchanged."""
        staging = self.directory / _STAGING_DIRECTORY
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            with lock_directory(self.directory):
                self._apply_committed_files()
                if self.read_files(list(old)) != old:
                    raise ConformanceError(
                        f"{self.directory} changed meanwhile; run the command again"
                    )
                shutil.rmtree(staging, ignore_errors=True)
                try:
                    staging.mkdir()
                    for name, text in new.items():
                        if text != old[name]:
                            _write_durably(staging / name, text)
                    staging.rename(self.directory / _COMMITTED_DIRECTORY)
                finally:
                    shutil.rmtree(staging, ignore_errors=True)
                    self._apply_committed_files()
        except OSError as error:
            raise ConformanceError(f"{self.directory}: cannot write: {error.strerror}") from None

    def _apply_committed_files(self) -> None:
        committed = self.directory / _COMMITTED_DIRECTORY
        if committed.is_dir():
            for path in list(committed.iterdir()):
                path.replace(self.directory / path.name)
            committed.rmdir()


def _write_durably(path: Path, text: str) -> None:
    with path.open("wb") as file:
        file.write(text.encode())
        file.flush()
        os.fsync(file.fileno())
