"""Per-op statistics of a run. They merge in any order, across jobs and shards."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from conformance.core.conditions import Features
from conformance.evaluation.case_format import encode_case
from conformance.evaluation.case_stream import CaseStream
from conformance.evaluation.prepared_case import PreparedCase
from conformance.evaluation.verdict import Stage, Verdict
from conformance.faults.matching import (
    DIAGNOSED_KINDS,
    SAMPLED_FAILURE_COUNT,
    is_sampled,
    match_fault_models,
)
from conformance.graphs.patterns import count_chains
from conformance.oracle.comparison import ErrorSums
from conformance.oracle.symptoms import find_symptoms
from conformance.results.fingerprint import Traits, compute_traits

# Features are recorded for this many leading cases, which bounds memory. Regions and coverage are
# computed from them.
MAX_RECORDED_CASES = 10_000
_UNNAMED_FEATURES = Path(__file__).with_name("unnamed_features.toml")


class Failure(msgspec.Struct):
    index: int
    kind: str
    signature: str
    detail: str
    features: Features
    excess: float
    # The models that give this output, and all that would fail this case; see `is_sampled`.
    matching: list[str]
    failing: list[str]
    confirmed: bool
    undecided: bool
    witnesses: list[str]
    symptoms: list[str] = []
    # Past `MAX_RECORDED_CASES`, the number of similar failures that this one represents.
    weight: int = 1
    traits: Traits = {}
    # For a graph: its smallest failing part in the case format, and the stage at fault.
    minimal_case: dict[str, Any] | None = None
    stage: Stage | None = None

    @property
    def rank(self) -> tuple[int, int]:
        """The sort key that puts the smallest case first."""
        return self.features["elements"], self.index


class BackendStatistics(msgspec.Struct):
    """One op on one backend."""

    passed: int = 0
    skipped: int = 0
    unsupported: dict[str, int] = {}
    known: dict[str, int] = {}
    failures: list[Failure] = []
    errors: dict[str, ErrorSums] = {}
    # Only indexes below `MAX_RECORDED_CASES`.
    passed_indexes: list[int] = []
    known_indexes: list[int] = []
    # For graphs: how often each connected pair and triple of ops ran.
    chains: dict[str, int] = {}

    def record_verdict(
        self,
        index: int,
        prepared: PreparedCase,
        verdict: Verdict,
        tolerance: float,
        *,
        sample: bool = True,
    ) -> None:
        """Add the `verdict` of case `index`. Calls must have increasing `index`.

        If `sample` is false, every failure is matched with the fault models.
        """
        is_recorded = index < MAX_RECORDED_CASES
        output = verdict.outcome.output if verdict.outcome else None
        discrepancy, accepted = verdict.discrepancy, prepared.accepted
        if prepared.case.is_graph and verdict.status in ("passed", "known", "failed"):
            _add_counts(self.chains, count_chains(prepared.case))
        if verdict.status == "passed":
            self.passed += 1
            if is_recorded:
                self.passed_indexes.append(index)
        elif verdict.status == "skipped":
            self.skipped += 1
            return
        elif verdict.status == "unsupported":
            _add_counts(self.unsupported, {verdict.reason: 1})
        elif verdict.status == "known":
            _add_counts(self.known, {verdict.reason: 1})
            if is_recorded:
                self.known_indexes.append(index)
        elif discrepancy:
            models: tuple[list[str], list[str]] = [], []
            earlier = [failure.index for failure in self.failures[-SAMPLED_FAILURE_COUNT:]]
            should_diagnose = not (sample and is_recorded) or is_sampled(
                index, earlier, prepared.features["elements"]
            )
            diagnosable = discrepancy.kind in DIAGNOSED_KINDS and not verdict.witnesses
            if should_diagnose and diagnosable and output is not None:
                models = match_fault_models(prepared, output, discrepancy, tolerance)
            self.failures.append(
                Failure(
                    index,
                    discrepancy.kind,
                    discrepancy.signature,
                    discrepancy.detail,
                    prepared.features,
                    min(discrepancy.excess, 1e308),
                    *models,
                    verdict.confirmed,
                    verdict.undecided,
                    verdict.witnesses,
                    find_symptoms(output, discrepancy),
                    traits=compute_traits(
                        prepared.reference_outcome.output, output, discrepancy.wrong
                    ),
                )
            )
            if verdict.minimal:
                failure = self.failures[-1]
                failure.minimal_case, failure.stage = (
                    encode_case(verdict.minimal.case),
                    verdict.stage,
                )
                failure.traits = {}
        # A backend that outvotes the reference passes, whatever its dtype and shape.
        if (
            accepted
            and output is not None
            and (output.dtype, output.shape) == (accepted.dtype, accepted.shape)
        ):
            self._add_errors(prepared.features["dtype"], prepared.compute_error_sums(output))

    def _add_errors(self, dtype: str, new: ErrorSums) -> None:
        old = self.errors.get(dtype, ErrorSums())
        self.errors[dtype] = ErrorSums(
            old.elements + new.elements,
            old.free + new.free,
            max(old.worst, new.worst, key=lambda error: (abs(error), error)),
            old.total + new.total,
            old.total_away_from_zero + new.total_away_from_zero,
        )

    def merge(self, other: BackendStatistics) -> None:
        self.passed += other.passed
        self.skipped += other.skipped
        _add_counts(self.unsupported, other.unsupported)
        _add_counts(self.known, other.known)
        _add_counts(self.chains, other.chains)
        self.passed_indexes += other.passed_indexes
        self.known_indexes += other.known_indexes
        for dtype, sums in other.errors.items():
            self._add_errors(dtype, sums)
        self.failures += other.failures
        if any(failure.index >= MAX_RECORDED_CASES for failure in other.failures):
            self.failures = _condense_failures(self.failures)


class OpStatistics(msgspec.Struct):
    """One stream of cases on the backends that share it."""

    stream: CaseStream
    by_backend: dict[str, BackendStatistics] = msgspec.field(default_factory=dict, name="ledgers")
    # The features of each recorded case, in the order of `feature_names`.
    rows: dict[int, tuple[Any, ...]] = {}
    feature_names: list[str] = []

    def __post_init__(self) -> None:
        if self.rows and not self.feature_names:
            table = tomllib.loads(_UNNAMED_FEATURES.read_text("utf-8"))
            self.feature_names = table["common"] + table["ops"].get(self.stream.op, [])

    def record_features(self, index: int, prepared: PreparedCase) -> None:
        if index < MAX_RECORDED_CASES:
            self.feature_names = self.feature_names or list(prepared.op.feature_types)
            self.rows[index] = tuple(map(prepared.features.get, self.feature_names))

    def get_features(self, indexes: Iterable[int]) -> list[Features]:
        return [dict(zip(self.feature_names, self.rows[index], strict=False)) for index in indexes]

    def merge(self, other: OpStatistics) -> None:
        self.rows |= other.rows
        self.feature_names = self.feature_names or other.feature_names
        for name, backend_statistics in other.by_backend.items():
            self.by_backend.setdefault(name, BackendStatistics()).merge(backend_statistics)


def _add_counts(counts: dict[str, int], increments: dict[str, int]) -> None:
    for key, count in increments.items():
        counts[key] = counts.get(key, 0) + count


def _condense_failures(failures: list[Failure]) -> list[Failure]:
    """Past `MAX_RECORDED_CASES`, keep only the worst failure of each category."""
    kept: dict[object, Failure] = {}
    for failure in failures:
        category = (
            failure.kind,
            failure.signature,
            *failure.matching,
            *failure.symptoms,
            failure.undecided,
        )
        key = failure.index if failure.index < MAX_RECORDED_CASES else category
        if duplicate := kept.get(key):
            worst = max(duplicate, failure, key=lambda each: (each.excess, -each.index))
            failure = msgspec.structs.replace(worst, weight=duplicate.weight + failure.weight)
        kept[key] = failure
    return list(kept.values())
