"""Writes a bundle: cases with their accepted outputs and models, for a runner without Python."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from conformance.backends.user.model_runner import MODEL_SUFFIXES
from conformance.core.case import OUTPUT
from conformance.core.dtypes import get_dtype_name
from conformance.core.errors import ConformanceError
from conformance.core.files import read_text
from conformance.core.json_values import encode_attrs
from conformance.core.output_directory import OutputDirectory
from conformance.core.tensor import Quantization
from conformance.evaluation.judge import judge_reference
from conformance.evaluation.prepared_case import PreparedCase
from conformance.execution.model_builder import build_models
from conformance.execution.session import Session
from conformance.execution.worker import Worker
from conformance.faults.conventions import apply_conventions
from conformance.runner.run import Progress
from conformance.workflows.golden.bounds import compute_bound_arrays
from conformance.workflows.golden.provenance import compute_case_id
from conformance.workflows.golden.tensor_files import SUFFIXES, encode_tensor_file

FORMAT = 1
FORMAT_KEY = "golden_export"
INDEX = "index.json"
MAX_INDEX_BYTES = 512 << 20


class BundleWriter:
    """Collects the files of a bundle, and writes them all at once.

    Args:
        output_directory: The bundle's directory.
        tensor_formats: One or both of "raw" and "npy".
        session: Supplies the accuracy budgets.
        builders: The worker that builds each model format to include.

    Attributes:
        entries: The index's entry of each case, by name.
    """

    def __init__(
        self,
        output_directory: Path,
        tensor_formats: Collection[str],
        session: Session,
        builders: Mapping[str, Worker],
    ) -> None:
        self._directory = OutputDirectory(output_directory, "export", INDEX, _find_unrecorded_files)
        self._directory.check_replaceable([INDEX])
        self._tensor_formats, self._session, self._builders = tensor_formats, session, builders
        self._files: dict[str, bytes] = {}
        self.entries: dict[str, dict[str, Any]] = {}

    def add_cases(
        self,
        prepared_cases: Iterable[PreparedCase],
        progress: Progress,
        conventions: Sequence[str] = (),
    ) -> None:
        """Add single-op cases, whose accepted outputs follow `conventions`."""
        for prepared in prepared_cases:
            name = f"{prepared.op.name}/{compute_case_id(prepared.case)}"
            if judge_reference(prepared):
                raise ConformanceError(
                    f"{name}: the reference disagrees, so its bounds cannot be trusted; "
                    "see `golden check`"
                )
            self.entries[name] = {
                **self._add_call(name, prepared),
                **self._add_expectation(name, prepared, conventions),
                **self._add_models(name, prepared),
            }
            progress.advance(1)

    def write_bundle(self) -> None:
        """Replace the previous bundle. The index is written last, so it marks a complete one."""
        lines = ",\n".join(json.dumps(entry, allow_nan=False) for entry in self.entries.values())
        index = f'{{"{FORMAT_KEY}": {FORMAT}, "cases": [\n{lines}\n]}}\n'
        self._directory.replace_files(self._files | {INDEX: index.encode()})

    def _add_file(self, path: str, content: bytes) -> str:
        self._files[path] = content
        return path

    def _add_tensor(
        self, stem: str, array: np.ndarray, quantization: Quantization | None = None
    ) -> dict[str, Any]:
        entry: dict[str, Any] = {"dtype": get_dtype_name(array.dtype), "shape": list(array.shape)}
        for name, suffix in SUFFIXES.items():
            if name in self._tensor_formats:
                entry[name] = self._add_file(stem + suffix, encode_tensor_file(array, name))
        return entry | (quantization._asdict() if quantization else {})

    def _add_call(self, name: str, prepared: PreparedCase) -> dict[str, Any]:
        case = prepared.case
        inputs = {
            key: self._add_tensor(f"{name}/{key}", array, case.quantization.get(key))
            for key, array in case.inputs.items()
        }
        entry = {"name": name, "op": case.op, "inputs": inputs, "attrs": encode_attrs(case.attrs)}
        if OUTPUT in case.quantization:
            entry["output_quantization"] = case.quantization[OUTPUT]._asdict()
        return entry | {"lowering": case.lowering, "source": case.source}

    def _add_expectation(
        self, name: str, prepared: PreparedCase, conventions: Sequence[str]
    ) -> dict[str, Any]:
        prepared = apply_conventions(prepared, conventions)
        if prepared.accepted is None or prepared.output_type is None:
            return {"expected": {"error": True}}
        stored = prepared.case.expected
        expected = prepared.reference_outcome.output if stored is None else stored
        assert expected is not None
        tolerance = self._session.get_tolerance(prepared)
        alternatives, ranges, free = compute_bound_arrays(prepared.accepted, expected, tolerance)
        suffixes = ["", *map(str, range(2, len(ranges) + 1))]
        return {
            "expected": self._add_tensor(
                f"{name}/expected", expected, prepared.output_type.quantization
            ),
            "alternatives": [
                self._add_tensor(f"{name}/alternative{number}", array)
                for number, array in enumerate(alternatives, 1)
            ],
            "bounds": [
                {
                    "low": self._add_tensor(f"{name}/low{suffix}", low),
                    "high": self._add_tensor(f"{name}/high{suffix}", high),
                }
                for suffix, (low, high) in zip(suffixes, ranges, strict=False)
            ],
            "free": None if free is None else self._add_tensor(f"{name}/free", free),
            "tolerance": tolerance,
            "conventions": list(conventions),
        }

    def _add_models(self, name: str, prepared: PreparedCase) -> dict[str, Any]:
        entries = {}
        for model_format, builder in self._builders.items():
            if builder.handshake.get_unsupported_reason(prepared):
                continue
            (model,) = build_models(builder, [prepared])
            if not isinstance(model, str):
                path = self._add_file(f"{name}/model{MODEL_SUFFIXES[model_format]}", model.content)
                entries[model_format] = {"file": path, "inputs": [*filter(None, model.input_names)]}
        return entries


def _find_unrecorded_files(directory: Path) -> list[str]:
    """Return the index of a bundle in `directory`, and the files that it names."""
    names = [INDEX]

    def collect_names(member: dict[str, Any]) -> dict[str, Any]:
        names.extend(member[k] for k in ("raw", "npy", "file") if isinstance(member.get(k), str))
        return member

    with suppress(ConformanceError, ValueError, RecursionError):
        text = read_text(directory / INDEX, MAX_INDEX_BYTES)
        index = json.loads(text, object_hook=collect_names)
        if isinstance(index, dict) and FORMAT_KEY in index:
            return names
    return []
