"""The contents of `results.json`."""

import shlex
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from conformance.backends.catalog import REFERENCE
from conformance.core.conditions import Condition, format_condition
from conformance.core.errors import ConformanceError
from conformance.core.files import read_text
from conformance.results.audit import Audit
from conformance.results.replay_options import ReplayOptions, parse_legacy_command
from conformance.results.statistics import OpStatistics

FORMAT = 1
_MAX_FILE_BYTES = 512 << 20
_LEGACY_STATUSES = {
    "passed": "passed",
    "refuses it": "passed",
    "unsupported": "unsupported",
    "skipped": "skipped",
}

# A case or a tensor, in the case format.
Document = dict[str, Any]


class ErrorStatistics(msgspec.Struct):
    """Signed errors for one dtype: in steps for integers, relative above 1 for floats."""

    elements: int
    worst: float
    mean: float
    # Negative for a kernel that truncates toward zero, whose plain mean cancels out.
    mean_away_from_zero: float
    # The share of elements for which the rule accepts any value.
    free_share: float


class Coverage(msgspec.Struct):
    """Which feature values, such as "dtype=int8", ran on a backend, of those that were drawn."""

    features: dict[str, int]
    holes: list[str]
    pairs_run: int
    pairs_drawn: int
    # The first pairs that did not run together, though each of the two did run.
    pair_holes: list[tuple[str, str]]
    # For graphs, `features` counts ops, a pair is a producer and its consumer, and `pairs_drawn`
    # is the number of pairs that can connect on the backend.
    triples_run: int = 0


class Count(msgspec.Struct):
    """`cases` is the sum of the next four. `skipped` cases were not judged, and are not in it."""

    op: str
    backend: str
    cases: int
    passed: int
    unsupported: int
    known: int
    failed: int
    skipped: int = 0
    how: Literal["native", "composed", "unsupported"] = "native"
    composed: str = ""
    unsupported_reasons: dict[str, int] = {}
    errors: dict[str, ErrorStatistics] = {}
    coverage: Coverage | None = None

    @property
    def checks(self) -> int:
        return self.cases - self.unsupported


class FailingRegion(msgspec.Struct):
    when: Condition
    failed: int
    total: int
    text: str

    @classmethod
    def from_counts(cls, when: Condition, failed: int, total: int) -> FailingRegion:
        text = f"only {format_condition(when)}; {failed} of {total} such cases fail"
        return cls(when, failed, total, text if when else f"{failed} of {total} cases fail")


class FailureExample(msgspec.Struct):
    """One failing case, and what the backend did with it."""

    case: Document
    # Completes a sentence that starts with the backend's name.
    detail: str = ""
    # Left out for large tensors.
    expected: Document | None = None
    actual: Document | None = None
    # The tolerance that would have passed.
    error: float | None = None
    signal: str | None = None
    log: str | None = None
    # For a graph, the output to which `expected` and `actual` belong.
    output_name: str | None = None


class Picture(msgspec.Struct):
    """A finding's settings on a test image, as the backend ran them. The images are PNG files."""

    call: str
    input: bytes
    expected: bytes
    actual: bytes
    # None where the two outputs differ in shape.
    heat_map: bytes | None = None
    wrong_share: float = 0
    # What the heat map's brightest colour stands for; None if every error is infinite.
    largest_error: float | None = None


class Reproducer(msgspec.Struct):
    """What only a worker can give to a finding's repro script."""

    # Python source that defines `run`, which takes the case's inputs and calls the backend.
    program: str | None = None
    # The same for Node.js.
    javascript: str | None = None
    # The .tflite or .mlir file.
    model: bytes | None = None
    suffix: Annotated[str, msgspec.Meta(pattern=r"^(\.[a-z]+)?\Z")] = ""
    # The exception with which the backend refuses an input.
    refusal: Literal["Exception", "ValueError"] = "Exception"
    timeout: float = 10
    # The same for each of `Finding.earlier_calls`.
    earlier: list[Reproducer] = []


class ConventionSuggestion(msgspec.Struct):
    """Conventions that accept `accepted` of the `examined` failures of a finding."""

    names: list[str]
    # Completes "The kernel ...".
    description: str
    accepted: int
    examined: int


class Finding(FailureExample, kw_only=True):
    """One fault. The inherited fields describe the shrunk case, or a known finding's witness."""

    id: str
    op: str
    backend: str
    kind: str
    status: Literal["new", "known"]
    count: int
    diagnosis: str | None = None
    # The name of the fault model, or the attribute value, behind the diagnosis.
    model: str | None = None
    explanation: str | None = None
    region: FailingRegion | None = None
    blame: Literal["backend", "impl", "undecided"] = "backend"
    witnesses: list[str] = []
    # The result of every other backend on the case: for display, and as a verdict's status.
    others: dict[str, str] = {}
    other_statuses: dict[str, str] = {}
    worst: FailureExample | None = None
    # The index of the case that was shrunk.
    origin: int | None = None
    replay: ReplayOptions | None = None
    # For display only: rendered from `replay` when a report is written.
    command: str = ""
    # What the finding keeps from release to release: a known finding's id, or a signature.
    cause: str = ""
    # What most wrong outputs of a new finding have in common; None if it was not recorded.
    traits: list[str] | None = None
    # The features of the shrunk case and of fresh failing cases, which `region` must contain.
    failing_features: list[dict[str, Any]] = []
    # For kind `state`: the calls that precede `case` in one process, in order.
    earlier_calls: list[Document] = []
    # For a graph: the stage that is at fault, though each node is right alone.
    stage: Literal["converter", "delegate", "compiler", "runtime"] | None = None
    # The conventions that the kernel declares for the op.
    conventions: list[str] = []
    suggestion: ConventionSuggestion | None = None
    picture: Picture | None = None
    repro: Reproducer | None = None


class FixedFinding(msgspec.Struct):
    """A known finding whose witness passes."""

    id: str
    op: str
    backend: str
    explanation: str


class RequiredCheck(msgspec.Struct):
    """An op that must get at least one check on at least one of `backends`."""

    op: str
    backends: list[str]


class Results(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    seed: int
    counts: list[Count]
    findings: list[Finding]
    fixed: list[FixedFinding] = []
    # For display only. `arguments` are those of the `conformance` command, and empty for pytest.
    command: str = ""
    arguments: list[str] = []
    versions: dict[str, str] = {}
    tolerances: dict[str, float] = {}
    cases: int | None = None
    shard: tuple[int, int] = (1, 1)
    interrupted: bool = False
    seconds: float = 0
    # What merging needs; only a shard has it.
    statistics: list[OpStatistics] | None = msgspec.field(default=None, name="tallies")
    # A digest of the run's settings without the shard; only shards of one run share it.
    plan: str = ""
    # The seeds of merged runs, where they differ.
    seeds: list[int] = []
    # Only `conformance audit` has it.
    audit: Audit | None = None
    required_checks: list[RequiredCheck] = []
    # Per user's implementation, its public functions that are not ops.
    ignored_functions: dict[str, list[str]] = {}
    # Per user's implementation and op, the conventions that it declares.
    conventions: dict[str, dict[str, list[str]]] = {}
    # Why the run, or a part of it, has no results.
    errors: list[str] = []
    # The number of golden cases on which a kernel differs from its own snapshot.
    snapshot_differences: int = 0

    @property
    def new_findings(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.status == "new"]

    @property
    def checks(self) -> int:
        """The number of cases that backends ran, or that the reference ran if it ran alone."""
        backends = [count for count in self.counts if count.backend != REFERENCE]
        return sum(count.checks for count in backends or self.counts)

    @property
    def incomplete_reasons(self) -> list[str]:
        """Why the results cannot be a pass even without a finding, apart from an interruption."""
        if self.errors or self.interrupted:
            return self.errors
        if self.audit:
            return self.audit.incomplete_reasons
        # Another shard may have the checks, so only the merged results decide.
        required_checks = self.required_checks if self.shard[1] == 1 else []
        reasons = [text for each in required_checks if (text := self._describe_unchecked(each))]
        if self.checks:
            return reasons
        return [f"nothing was checked: {'; '.join(reasons) or 'every case is unsupported'}"]

    def _describe_unchecked(self, required: RequiredCheck) -> str | None:
        counts = [c for c in self.counts if c.op == required.op and c.backend in required.backends]
        if any(count.checks or count.skipped for count in counts):
            return None
        reasons = sum((Counter(count.unsupported_reasons) for count in counts), Counter[str]())
        reason = reasons.most_common(1)[0][0] if reasons else "there is no case of this op"
        return f"{required.op} got no check on {', '.join(required.backends)}: {reason}"

    @property
    def exit_status(self) -> int:
        # For a model, a known fault counts as much as a new one.
        if self.new_findings or self.snapshot_differences or (self.audit and self.audit.affected):
            return 1
        return 2 if self.interrupted or self.incomplete_reasons else 0


def read_results(path: Path) -> Results:
    """Read `results.json`, given its path or its directory."""
    path = path / "results.json" if path.is_dir() else path
    try:
        document = msgspec.json.decode(read_text(path, _MAX_FILE_BYTES), type=dict)
        if document.get("format") != FORMAT:
            raise ConformanceError(
                f"{path}: its format is {document.get('format')}, and this release reads {FORMAT}"
            )
        results = msgspec.convert(document, Results, str_keys=True)
        if "arguments" not in document:
            _upgrade_legacy_results(results)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise ConformanceError(f"{path}: not a results file: {error}") from None
    return results


def _upgrade_legacy_results(results: Results) -> None:
    """Fill the structured fields that release 0.1.0 stored only as text."""
    program, *arguments = shlex.split(results.command) or [""]
    results.arguments = arguments if program == "conformance" else []
    for finding in results.findings:
        finding.other_statuses = {
            name: _LEGACY_STATUSES.get(text.partition(":")[0], "failed")
            for name, text in finding.others.items()
        }
        if finding.command:
            is_whole_run = finding.kind == "flaky" and program != "pytest"
            finding.replay = parse_legacy_command(finding.command, is_whole_run=is_whole_run)
