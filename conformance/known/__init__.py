"""Known findings: faults of a backend that are understood, and so do not fail a run."""

import json
import logging
import os
import tomllib
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from conformance.backends.catalog import REFERENCE, Backend
from conformance.backends.user.targets import canonicalize_target
from conformance.core.case import GRAPH, Case
from conformance.core.conditions import Condition, check_condition, satisfies_condition
from conformance.core.errors import ConformanceError, make_unknown_name_error
from conformance.core.files import read_text
from conformance.core.outcome import Outcome
from conformance.evaluation.case_format import decode_case
from conformance.evaluation.judge import judge_outcome
from conformance.evaluation.prepared_case import PreparedCase, PreparedGraph
from conformance.evaluation.verdict import Stage
from conformance.faults.matching import get_diagnosis_models, is_predicted, match_fault_models
from conformance.graphs.patterns import PatternNode, check_pattern, match_pattern
from conformance.graphs.rewrites import FAULTY_REWRITES, apply_faulty_rewrite
from conformance.known.pins import PIN_PATTERN, hash_case, make_pin
from conformance.ops import get_op
from conformance.oracle.comparison import Discrepancy, Kind

FORMAT = 1
SHIPPED = sorted(Path(__file__).parent.glob("*.toml"))
MAX_FILE_BYTES = 16 << 20
_Text = Annotated[str, msgspec.Meta(min_length=1)]
_logger = logging.getLogger(__name__)

# Per kind, the fields of which an entry needs one, so that it cannot hide another fault.
EVIDENCE = {
    "values": ("predicts", "resembles", "max_error", "max_wrong", "wrong_value"),
    "shape": ("predicts", "message"),
    "dtype": ("predicts", "message"),
    "error": ("message",),
    "crash": ("signals",),
}


class KnownFinding(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, dict=True):
    id: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9][\w.-]{0,99}\Z")]
    backends: Annotated[list[str], msgspec.Meta(min_length=1)]
    op: str
    # Several only if one out-of-bounds memory access has different symptoms.
    kinds: Annotated[list[Kind], msgspec.Meta(min_length=1)]
    explanation: _Text
    # A case, as JSON text.
    witness: str
    # Required, except beside a `pattern`.
    when: Condition = {}
    # For graphs: the nodes of the smallest failing graph, and the stage that is at fault.
    pattern: list[PatternNode] = []
    stage: Stage | None = None
    # The fault model, or the attribute value, whose output the backend returns. For graphs: the
    # faulty rewrite of the nodes of `pattern`.
    predicts: str | None = None
    # Like `predicts`, for a kernel whose rounding differs from the model's.
    resembles: str | None = None
    max_error: Annotated[float, msgspec.Meta(ge=0)] | None = None
    # How many elements of one output are wrong, at most.
    max_wrong: Annotated[int, msgspec.Meta(ge=1)] | None = None
    # What every wrong element is.
    wrong_value: Literal["NaN", "zero"] | None = None
    # Text in the failure's detail, or several texts of which one is.
    message: _Text | list[_Text] | None = None
    signals: list[str] | None = None
    # The timeout in seconds of each covered case, which bounds the cost of a known hang.
    timeout: Annotated[float, msgspec.Meta(gt=0)] | None = None
    # The measured share of the cases under `when` that fail.
    failure_rate: Annotated[float, msgspec.Meta(gt=0, le=1)] | None = None
    # The only cases and outcomes that it excuses; see `make_pin`.
    pinned: list[Annotated[str, msgspec.Meta(pattern=PIN_PATTERN)]] = []
    # The name that entries with one root cause share.
    cause: _Text | None = None

    def __post_init__(self) -> None:
        # The directory of its file, to which the paths in `backends` are relative.
        self.directory = Path()
        self.is_shipped = False
        self._applies: dict[str, bool] = {}

    def applies_to(self, backend: Backend) -> bool:
        if backend.name in self.backends or backend.base_name in self.backends:
            return True
        if backend.family:
            return False
        if backend.name not in self._applies:
            targets = {canonicalize_target(name, self.directory) for name in self.backends}
            self._applies[backend.name] = canonicalize_target(backend.name, Path()) in targets
        return self._applies[backend.name]

    @cached_property
    def witness_case(self) -> Case:
        try:
            return decode_case(json.loads(self.witness))
        except (ConformanceError, ValueError, RecursionError) as error:
            raise ConformanceError(f"its witness: {error}") from None

    @cached_property
    def _witness_digest(self) -> str:
        return hash_case(self.witness_case)

    @cached_property
    def _pinned_case_digests(self) -> frozenset[str]:
        return frozenset(pin.partition(":")[0] for pin in self.pinned)

    @property
    def messages(self) -> list[str]:
        return [self.message] if isinstance(self.message, str) else self.message or []

    def find_kind_without_evidence(self) -> Kind | None:
        """Return the first of `kinds` for which none of the fields in `EVIDENCE` is given."""
        for kind in () if self.pinned else self.kinds:
            if kind in EVIDENCE and all(getattr(self, name) is None for name in EVIDENCE[kind]):
                return kind
        return None

    def is_witness(self, prepared: PreparedCase) -> bool:
        inputs = self.witness_case.inputs.values(), prepared.case.inputs.values()
        # Comparing shapes first spares most cases the digest.
        first, second = (sorted(array.shape for array in arrays) for arrays in inputs)
        return first == second and hash_case(prepared.case) == self._witness_digest

    def match_nodes(self, prepared: PreparedGraph) -> list[str] | None:
        """Return the outputs of the nodes that match `pattern`, if any do."""
        op_names = {node.op for node in prepared.case.nodes}
        if any(op_names.isdisjoint(node.op_names) for node in self.pattern):
            return None
        features = [each.features for each in prepared.node_cases]
        return match_pattern(prepared.graph, features, self.pattern)

    def covers_case(self, prepared: PreparedCase) -> bool:
        """Whether `prepared` meets the entry's condition, pattern and pins."""
        if not (
            satisfies_condition(self.when, prepared.features)
            and (prepared.is_valid or "invalid" in self.when)
        ):
            return False
        if isinstance(prepared, PreparedGraph) and not self.match_nodes(prepared):
            return False
        return not self.pinned or hash_case(prepared.case) in self._pinned_case_digests

    def matches_failure(
        self,
        prepared: PreparedCase,
        outcome: Outcome,
        discrepancy: Discrepancy,
        tolerance: float = 0,
    ) -> bool:
        """Whether the entry covers `prepared` and its evidence matches the failure."""
        if discrepancy.kind not in self.kinds or not self.covers_case(prepared):
            return False
        # Without a message or a signal, only the smallest failing graph identifies a fault.
        evidence = {"error": self.message, "crash": self.signals}.get(discrepancy.kind)
        has_other_nodes = 0 < len(self.pattern) < len(prepared.case.nodes)
        if has_other_nodes and not (evidence or self.pinned):
            return False
        if self.pinned and make_pin(prepared.case, outcome, discrepancy) not in self.pinned:
            return False
        given = (
            name for name in EVIDENCE.get(discrepancy.kind, ()) if getattr(self, name) is not None
        )
        return all(
            self._matches_evidence(name, prepared, outcome, discrepancy, tolerance)
            for name in given
        )

    def _matches_evidence(
        self,
        evidence: str,
        prepared: PreparedCase,
        outcome: Outcome,
        discrepancy: Discrepancy,
        tolerance: float,
    ) -> bool:
        if evidence == "signals":
            return outcome.signal in (self.signals or ())
        if evidence == "message":
            return any(text in discrepancy.detail for text in self.messages)
        if evidence == "max_error":
            return discrepancy.excess <= (self.max_error or 0)
        if outcome.output is None:
            return False
        if evidence == "max_wrong":
            return count_wrong_elements(discrepancy) <= (self.max_wrong or 0)
        if evidence == "wrong_value":
            return (
                classify_wrong_values(outcome.outputs[discrepancy.output_index], discrepancy)
                == self.wrong_value
            )
        if evidence == "predicts" and isinstance(prepared, PreparedGraph):
            return self._matches_rewrite(prepared, outcome, tolerance)
        if evidence == "resembles":
            return bool(
                match_fault_models(
                    prepared, outcome.output, discrepancy, tolerance, [self.resembles or ""]
                )[0]
            )
        return is_predicted(
            get_diagnosis_models(self.op)[self.predicts or ""],
            prepared,
            outcome.output,
            discrepancy,
        )

    def _matches_rewrite(self, prepared: PreparedGraph, outcome: Outcome, tolerance: float) -> bool:
        """Whether `outcome` is correct for `prepared` after the rewrite that `predicts` names."""
        node_outputs = self.match_nodes(prepared)
        assert self.predicts and node_outputs
        return any(
            judge_outcome(PreparedGraph(graph.case, graph=graph), outcome, tolerance) is None
            for graph in apply_faulty_rewrite(self.predicts, prepared.graph, node_outputs)
        )

    def check_fields(self) -> None:
        """Raise `ConformanceError` if the fields are invalid or disagree with the witness."""
        op = get_op(self.op)
        if REFERENCE in self.backends:
            raise ConformanceError("a fault of the reference cannot be a known finding")
        if self.op == GRAPH:
            check_pattern(self.pattern)
        elif self.pattern or self.stage:
            raise ConformanceError('pattern and stage are for an entry with op = "graph"')
        elif not self.when:
            raise ConformanceError("when is required, with at least one feature")
        check_condition(self.when, op.feature_types)
        if self.op == GRAPH and self.resembles:
            raise ConformanceError('resembles is not for an entry with op = "graph"; use predicts')
        for model in (self.predicts, self.resembles):
            models = FAULTY_REWRITES if self.op == GRAPH else get_diagnosis_models(self.op)
            if model is not None and model not in models:
                raise make_unknown_name_error(f"fault of {self.op}", model, models)
        # A pattern without evidence loads, and is unbounded; see `find_missing_bound`.
        if not self.pattern and (kind := self.find_kind_without_evidence()):
            raise ConformanceError(f"kind {kind} needs one of {', '.join(EVIDENCE[kind])}")
        if self.timeout and "hang" not in self.kinds:
            raise ConformanceError("timeout is for an entry of kind hang")
        case = self.witness_case
        if case.op != self.op or not satisfies_condition(self.when, PreparedCase(case).features):
            raise ConformanceError("its witness is not a case of its op that meets its condition")
        if self.pattern and not self.covers_case(PreparedCase(case)):
            raise ConformanceError("its witness does not contain its pattern")
        if self.pinned and self._witness_digest not in self._pinned_case_digests:
            raise ConformanceError("its witness is not one of its pinned cases")


def count_causes(entries: Iterable[KnownFinding]) -> int:
    """The number of distinct root causes. An entry without `cause` is its own."""
    return len({entry.cause or entry.id for entry in entries})


def count_wrong_elements(discrepancy: Discrepancy) -> int:
    return 0 if discrepancy.wrong is None else int(np.count_nonzero(discrepancy.wrong))


def classify_wrong_values(
    output: np.ndarray, discrepancy: Discrepancy
) -> Literal["NaN", "zero"] | None:
    """Return "NaN" or "zero" if every wrong element of `output` has that value."""
    wrong = output[discrepancy.wrong]
    return "NaN" if np.isnan(wrong).all() else "zero" if (wrong == 0).all() else None


class _KnownFile(msgspec.Struct, forbid_unknown_fields=True):
    format: int
    finding: list[dict[str, Any]] = []


def read_known(path: Path) -> list[KnownFinding]:
    """The entries of the file at `path`. A missing or empty file has none."""
    if not os.path.lexists(path):
        _logger.warning("%s does not exist, so it adds no known finding.", path)
        return []
    return parse_known(read_text(path, MAX_FILE_BYTES), path)


def parse_known(text: str, path: Path) -> list[KnownFinding]:
    try:
        document = tomllib.loads(text)
        if not document:
            return []
        if isinstance(document.get("format"), int) and document["format"] != FORMAT:
            raise ConformanceError(
                f"{path}: format {document['format']} is not {FORMAT}; upgrade op-conformance"
            )
        tables = msgspec.convert(document, _KnownFile).finding
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, RecursionError) as error:
        raise ConformanceError(f"{path}: {error}") from None
    entries = []
    for number, table in enumerate(tables, 1):
        try:
            entries.append(msgspec.convert(table, KnownFinding))
            entries[-1].directory = path.parent
            entries[-1].is_shipped = path in SHIPPED
            # The shipped entries are checked by the tests; here that would slow every start.
            if not entries[-1].is_shipped:
                entries[-1].check_fields()
        except (ConformanceError, msgspec.ValidationError) as error:
            raise ConformanceError(f"{path}: finding {table.get('id', number)}: {error}") from None
    return entries


def load_known(paths: Iterable[Path]) -> list[KnownFinding]:
    entries: dict[str, KnownFinding] = {}
    for path in {os.path.realpath(path): path for path in paths}.values():
        for entry in read_known(path):
            if entries.setdefault(entry.id, entry) is not entry:
                raise ConformanceError(f"{path}: the id {entry.id} is used twice")
    return list(entries.values())
