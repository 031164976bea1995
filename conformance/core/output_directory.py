"""Replaces the files that the suite wrote to a directory, and never any other file.

A manifest in the directory records the SHA-256 digest of every file that the suite wrote. A file
belongs to the suite only while its content has the recorded digest.
"""

import hashlib
import json
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from conformance.core.errors import ConformanceError
from conformance.core.files import lock_directory, write_atomically


@dataclass(frozen=True)
class OutputDirectory:
    """One kind of output in one directory. File names are relative POSIX paths.

    Attributes:
        path: The directory.
        kind: Names the manifest, so that a report and an export can share a directory.
        index_name: The file that describes the whole output. It is deleted first and written last.
        find_unrecorded: Given `path`, recognizes by content the output that has no manifest: that
            of release 0.1.0, or a copy that was made without hidden files.
    """

    path: Path
    kind: str
    index_name: str
    find_unrecorded: Callable[[Path], Iterable[str]]

    def find_owned_files(self) -> dict[str, str]:
        """Map each existing file that the suite wrote to its digest."""
        recorded = self._read_manifest()
        digests = self._compute_digests(recorded)
        owned = {name: digest for name, digest in digests.items() if digest in recorded[name]}
        has_other_index = self.index_name in digests.keys() - owned.keys()
        if has_other_index or not recorded:
            owned |= self._compute_digests(self.find_unrecorded(self.path))
        return owned

    def check_replaceable(self, names: Iterable[str]) -> None:
        """Raise ConformanceError if a user's file has one of `names`, or is an edited output."""
        self._reject_foreign_files([*names, *self._read_manifest()], self.find_owned_files())

    def replace_files(self, files: Mapping[str, bytes], keep: Collection[Path] = ()) -> None:
        """Replace the previous output. Nothing changes if a user's file is in the way.

        Args:
            files: The content of each new file, by name.
            keep: Files of the previous output that must not be deleted.
        """
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with lock_directory(self.path):
                self._replace_files(files, {os.path.realpath(path) for path in keep})
        except OSError as error:
            path = error.filename or self.path
            raise ConformanceError(f"{path}: cannot write: {error.strerror}") from None

    def _replace_files(self, files: Mapping[str, bytes], kept_paths: Collection[str]) -> None:
        owned = self.find_owned_files()
        self._reject_foreign_files(files, owned)
        kept = {k: v for k, v in owned.items() if os.path.realpath(self.path / k) in kept_paths}
        digests = kept | {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
        # If the process is killed from here on, both old and new files are recognized.
        self._write_manifest(owned, digests)
        for name in sorted(owned.keys() - kept.keys(), key=lambda name: name != self.index_name):
            (self.path / name).unlink()
        for name in sorted(files, key=lambda name: name == self.index_name):
            write_atomically(self.path / name, files[name])
        for name in owned.keys() - digests.keys():
            for parent in Path(name).parents[:-1]:
                with suppress(OSError):
                    (self.path / parent).rmdir()
        self._write_manifest(digests)

    def _reject_foreign_files(self, names: Iterable[str], owned: Collection[str]) -> None:
        for name in names:
            if name not in owned and os.path.lexists(self.path / name):
                raise _make_foreign_file_error(self.path / name)

    def _compute_digests(self, names: Iterable[str]) -> dict[str, str]:
        """Omits every name that is not a readable regular file inside the directory."""
        digests = {}
        for name in names:
            path = self.path / name
            if os.path.isabs(name) or ".." in Path(name).parts:
                continue
            if os.path.isfile(path) and not os.path.islink(path):
                with suppress(OSError), path.open("rb") as file:
                    digests[name] = hashlib.file_digest(file, "sha256").hexdigest()
        return digests

    @property
    def _manifest_path(self) -> Path:
        return self.path / f".conformance-{self.kind}.json"

    def _read_manifest(self) -> dict[str, list[str]]:
        if not os.path.lexists(self._manifest_path):
            return {}
        try:
            return msgspec.json.decode(self._manifest_path.read_bytes(), type=dict[str, list[str]])
        except (OSError, msgspec.DecodeError):
            raise _make_foreign_file_error(self._manifest_path) from None

    def _write_manifest(self, *versions: Mapping[str, str]) -> None:
        manifest: dict[str, list[str]] = {}
        for digests in versions:
            for name, digest in digests.items():
                manifest.setdefault(name, []).append(digest)
        write_atomically(self._manifest_path, json.dumps(manifest, sort_keys=True) + "\n")


def _make_foreign_file_error(path: Path) -> ConformanceError:
    return ConformanceError(
        f"{path} was not written by conformance, or was edited since; "
        "move it, or choose another --out"
    )
