"""Groups failures by cause, so that one cause is one finding and two causes are two.

Grouping is a pure function of the statistics, so merged shards have the findings of a single run.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from conformance.backends.catalog import REFERENCE
from conformance.core.conditions import Condition, Features
from conformance.evaluation.case_stream import CaseStream
from conformance.faults.matching import (
    DIAGNOSED_KINDS,
    SAMPLED_FAILURE_COUNT,
    get_diagnosis_models,
    is_sampled,
)
from conformance.ops.features import VALID
from conformance.oracle.symptoms import SYMPTOMS
from conformance.results.fingerprint import EXACT_PRECISION, encode_region, find_common_traits
from conformance.results.statistics import MAX_RECORDED_CASES, Failure, OpStatistics
from conformance.triage.partitioning import assign_to_parts, partition_by_model, partition_by_region
from conformance.triage.regions import FeatureTable, Region, widen_condition

# These kinds depend on more than the failing case, so its features say nothing about them.
TRANSIENT_KINDS = ("state", "flaky")


@dataclass
class FailureGroup:
    """The failures of one cause.

    Attributes:
        failures: Those that no other cause affects come first, and among them the smallest.
        model: The name of the fault model that predicts the backend's outputs.
        region: The condition that the failures meet, as fitted to the run's cases.
        competing_models: The models of other causes, which pass the leading failures.
        competing_regions: The regions of other causes, which the leading failures lie outside.
        count_passing: Counts the run's passing cases that meet a condition.
        duplicate_index: How many earlier groups of the run have the same fingerprint.
    """

    stream: CaseStream
    backend: str
    kind: str
    signature: str
    failures: list[Failure]
    model: str | None = None
    region: Region | None = None
    competing_models: list[str] = field(default_factory=list)
    competing_regions: list[Condition] = field(default_factory=list)
    count_passing: Callable[[Condition], int] = len
    duplicate_index: int = 0

    @property
    def traits(self) -> list[str]:
        return find_common_traits([failure.traits for failure in self.failures])

    @cached_property
    def fingerprint(self) -> str:
        """What distinguishes the fault from others of its op, backend and kind, under any seed."""
        model = self.model if self.kind in DIAGNOSED_KINDS else None
        key = repr((self.backend, self.signature, model, self.stream.limits or None))
        is_invalid = any(failure.features["invalid"] == self.signature for failure in self.failures)
        if self.backend == REFERENCE or self.kind in TRANSIENT_KINDS or is_invalid:
            return key
        if self.region and (not model or self.region.precision >= EXACT_PRECISION):
            key += encode_region(self.region.when, self.region.precision)
        if not model:
            key += ",".join(self.traits)
        return key

    @property
    def id(self) -> str:
        key = self.fingerprint + "'" * self.duplicate_index
        digest = hashlib.sha256(key.encode()).hexdigest()[:6]
        return f"{self.stream.op}-{make_slug(self.backend)}-{self.kind}-{digest}"

    @property
    def diagnosis(self) -> str | None:
        return self.model and get_diagnosis_models(self.stream.op)[self.model].description

    def widen_region(self, failing_cases: Iterable[Features]) -> Region | None:
        """Return the region, widened to contain further `failing_cases`, with the run's counts."""
        if self.region is None:
            return None
        when = widen_condition(self.region.when, failing_cases)
        return Region(when, self.region.failed, self.region.failed + self.count_passing(when))


def make_slug(name: str) -> str:
    """Return the backend name `name` in a form that suits a file name or a link."""
    return re.sub(r"[^A-Za-z0-9_.]+", "-", name)[-40:].strip("-.")


def find_failure_groups(op_statistics: OpStatistics) -> list[FailureGroup]:
    """Return the groups of every backend in `op_statistics`."""
    groups = [
        group
        for backend, backend_statistics in op_statistics.by_backend.items()
        if backend_statistics.failures
        for group in _Grouper(op_statistics, backend).iter_groups()
    ]
    counts: Counter[tuple[str, str]] = Counter()
    for group in sorted(groups, key=lambda group: repr(group.region and group.region.when)):
        group.duplicate_index = counts[group.kind, group.fingerprint]
        counts[group.kind, group.fingerprint] += 1
    return groups


class _Grouper:
    """One backend's cases as the rows of a table: the failures, then the passing cases."""

    def __init__(self, op_statistics: OpStatistics, backend: str) -> None:
        self._stream, self._backend = op_statistics.stream, backend
        statistics = op_statistics.by_backend[backend]
        self._failures = sorted(statistics.failures, key=lambda failure: failure.index)
        cases = [failure.features for failure in self._failures]
        cases += op_statistics.get_features(sorted(statistics.passed_indexes))
        self._table = FeatureTable(cases)
        self._passing = np.arange(len(cases)) >= len(self._failures)
        self._valid = np.array([case["invalid"] == VALID for case in cases])
        self._empty = np.array([bool(case.get("empty_output")) for case in cases])
        indexes = [failure.index for failure in self._failures]
        self._diagnosed = self._make_mask(
            each.index >= MAX_RECORDED_CASES
            or is_sampled(
                each.index,
                indexes[max(i - SAMPLED_FAILURE_COUNT, 0) : i],
                each.features["elements"],
            )
            for i, each in enumerate(self._failures)
        )

    def _make_mask(self, per_failure: Iterable[bool]) -> np.ndarray:
        mask = np.zeros(self._table.size, bool)
        mask[: len(self._failures)] = list(per_failure)
        return mask

    def iter_groups(self) -> Iterator[FailureGroup]:
        is_reference = self._backend == REFERENCE
        keys = [(each.kind, "" if is_reference else each.signature) for each in self._failures]
        for key in sorted(set(keys)):
            yield from self._split_group(*key, self._make_mask(each == key for each in keys))

    def _split_group(self, kind: str, signature: str, rows: np.ndarray) -> Iterator[FailureGroup]:
        table = self._table
        compared = self._passing & self._valid if self._valid[rows].all() else self._passing
        # An empty output cannot have a wrong value, which is not worth a test in the region.
        passing = compared & ~self._empty if kind == "values" else compared
        models = get_diagnosis_models(self._stream.op) if kind in DIAGNOSED_KINDS else {}
        matches = {m: self._make_mask(m in f.matching for f in self._failures) for m in models}
        fails = {m: self._make_mask(m in f.failing for f in self._failures) for m in models}
        by_model = partition_by_model(table, rows & self._diagnosed, passing, matches, fails)
        symptoms = {s: self._make_mask(s in f.symptoms for f in self._failures) for s in SYMPTOMS}
        by_model = assign_to_parts(table, by_model, rows & ~self._diagnosed, passing, symptoms)
        parts: list[tuple[str | None, np.ndarray]] = [
            (model, members) for model, members in by_model.items() if model
        ]
        if None in by_model:
            # The reference has one finding per kind, and a signature already names a cause.
            is_whole = self._backend == REFERENCE or signature or kind in TRANSIENT_KINDS
            rest = by_model[None]
            split = [rest] if is_whole else partition_by_region(table, rest, passing, symptoms)
            parts += [(None, members) for members in split]
        conditions = [
            {} if kind in TRANSIENT_KINDS else table.fit_rounded_condition(members, passing)
            for _, members in parts
        ]
        for (model, members), when in zip(parts, conditions, strict=True):
            leading, competing_models = _exclude_affected_cases(
                members & matches[model] if model else members,
                [other for other in by_model if other and other != model],
                lambda other: fails[other] | ~self._diagnosed,
            )
            others = [
                other_when
                for (other_model, _), other_when in zip(parts, conditions, strict=True)
                if other_when is not when and not (model and other_model)
            ]
            leading, competing_regions = _exclude_affected_cases(leading, others, table.select_rows)
            count_passing, count = table.make_counter(compared), int(members.sum())
            yield FailureGroup(
                self._stream,
                self._backend,
                kind,
                signature,
                self._list_failures(leading) + self._list_failures(members & ~leading),
                model or self._find_unchecked_model(kind, signature),
                Region(when, count, count + count_passing(when)),
                competing_models,
                competing_regions,
                count_passing,
            )

    def _list_failures(self, rows: np.ndarray) -> list[Failure]:
        failures = (self._failures[row] for row in np.flatnonzero(rows))
        return sorted(failures, key=lambda failure: failure.rank)

    def _find_unchecked_model(self, kind: str, signature: str) -> str | None:
        """Return the model that omits the check `signature`, if no such case was refused."""
        if kind != "accepts-invalid" or not signature:
            return None
        if (self._passing & self._table.select_rows({"invalid": signature})).any():
            return None
        models = get_diagnosis_models(self._stream.op).values()
        return next((model.name for model in models if model.unchecked == signature), None)


def _exclude_affected_cases[T](
    members: np.ndarray, alternatives: Sequence[T], select_affected: Callable[[T], np.ndarray]
) -> tuple[np.ndarray, list[T]]:
    """Remove from `members` those that each alternative affects, unless none would remain."""
    excluded = []
    for alternative in alternatives:
        if (unaffected := members & ~select_affected(alternative)).any():
            members = unaffected
            excluded.append(alternative)
    return members, excluded
