"""A backend that answers a bundle's cases with outputs that were recorded elsewhere."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from conformance.backends.catalog import Backend
from conformance.core.case import Case
from conformance.core.errors import ConformanceError
from conformance.core.outcome import Outcome
from conformance.evaluation.judge import judge_outcome
from conformance.evaluation.prepared_case import PreparedCase
from conformance.faults.conventions import apply_conventions
from conformance.worker.protocol import Request, encode_request
from conformance.worker.runtime import ReplyError, Runtime
from conformance.workflows.golden.bundle import Bundle
from conformance.workflows.golden.tensor_files import SUFFIXES, read_tensor_file

# A file with this suffix records that the kernel refused the case.
REFUSAL_SUFFIX = ".error"
_MAX_MESSAGE_BYTES = 400


@contextmanager
def open_recorded_backend(bundle: Bundle, output_directory: Path) -> Iterator[Backend]:
    """Yield the backend for the outputs of `bundle` in `output_directory`."""
    if not output_directory.is_dir():
        raise ConformanceError(f"--outputs {output_directory}: no such directory")
    names: defaultdict[str, list[str]] = defaultdict(list)
    for case in bundle.cases:
        names[_compute_key(case)].append(str(case.source))
    with TemporaryDirectory() as directory:
        # The table is too large for a worker's launch spec.
        table_path = Path(directory, "names.json")
        table_path.write_text(json.dumps(names), "utf-8")
        arguments = [str(table_path), str(output_directory), bundle.conventions]
        yield Backend(
            f"{output_directory} (recorded)",
            "recorded outputs",
            family=None,
            launch_spec={"module": __name__, "arguments": arguments},
            preload=("conformance.worker.serve", __name__),
            # Nothing is recorded for the variants that shrinking tries.
            may_decline=True,
            is_builtin=False,
        )


def start(table_path: str, output_directory: str, conventions: Mapping[str, list[str]]) -> Runtime:
    """Start the worker. The arguments are those that `open_recorded_backend` passes."""
    names_by_key = json.loads(Path(table_path).read_text("utf-8"))

    def read_outputs(request: Request) -> Sequence[np.ndarray]:
        names = names_by_key.get(_compute_key(request.case))
        if not names:
            raise ReplyError("unsupported", "the case is not in the bundle")
        outcome, *others = (_read_outcome(Path(output_directory), n, request) for n in names)
        if others:
            # A bundle of release 0.1.0 omits lowerings, so several names can denote one call.
            prepared = apply_conventions(PreparedCase(request.case), conventions[request.case.op])
            outcome = max(outcome, *others, key=lambda each: _rank_failure(prepared, each))
        if outcome.status != "ok":
            raise ReplyError(outcome.status, outcome.message)
        return outcome.outputs

    ops = {op: {"conventions": names} for op, names in conventions.items()}
    return Runtime("", ops, lambda requests: list(map(read_outputs, requests)), lambda error: False)


def _compute_key(case: Case) -> str:
    return hashlib.sha256(encode_request(Request(case, {}))).hexdigest()


def _rank_failure(prepared: PreparedCase, outcome: Outcome) -> float:
    """Return a key that is highest for the outcome that is furthest from passing."""
    discrepancy = None if outcome.status == "unsupported" else judge_outcome(prepared, outcome)
    if discrepancy is None:
        return 0
    return discrepancy.excess if discrepancy.kind == "values" and discrepancy.excess else np.inf


def _read_outcome(directory: Path, name: str, request: Request) -> Outcome:
    paths = [directory / f"{name}{suffix}" for suffix in SUFFIXES.values()]
    paths = [path for path in paths if path.exists()]
    refusal_path = directory / f"{name}{REFUSAL_SUFFIX}"
    if request.output is None and paths:
        return Outcome("ok", (np.zeros(0, np.float32),))
    if refusal_path.is_file():
        with refusal_path.open("rb") as file:
            message = file.read(_MAX_MESSAGE_BYTES).decode(errors="replace")
        return Outcome("refused", message=f"{refusal_path.name!r} exists: {message}")
    if request.output is None:
        return Outcome("unsupported", message=f"an invalid case has no {REFUSAL_SUFFIX} file")
    if not paths:
        return Outcome("error", message=f"the output is missing: no .npy or .bin file for {name!r}")
    try:
        output, *others = (read_tensor_file(path, request.output) for path in paths)
    except ConformanceError as error:
        return Outcome("error", message=f"the output {name!r}: {error}")
    if any(other.tobytes() != output.tobytes() for other in others):
        return Outcome("error", message=f"the .npy and .bin files of {name!r} differ")
    return Outcome("ok", (output,))
