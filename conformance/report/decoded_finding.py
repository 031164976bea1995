"""A saved finding's tensors as arrays again, with what each output element may be."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from conformance.backends.catalog import REFERENCE
from conformance.core.errors import ConformanceError
from conformance.evaluation.case_format import decode_case
from conformance.evaluation.prepared_case import PreparedCase
from conformance.evaluation.tensor_format import decode_tensor
from conformance.faults.conventions import apply_conventions, check_conventions
from conformance.oracle.accepted import AcceptedValues, Candidates
from conformance.results.schema import Document, Finding, Results


@dataclass
class DecodedFinding:
    finding: Finding
    prepared: PreparedCase
    # The run's accuracy budget for the case.
    tolerance: float

    @property
    def output_index(self) -> int:
        """The index of the output that the finding describes; 0 for a single op."""
        outputs, name = self.prepared.case.outputs, self.finding.output_name
        return outputs.index(name) if name in outputs else 0

    @cached_property
    def expected(self) -> np.ndarray | None:
        if self.finding.expected is None and self.finding.backend != REFERENCE:
            outputs = self.prepared.reference_outcome.outputs
            return outputs[self.output_index] if outputs else None
        return _decode_optional_tensor(self.finding.expected)

    @cached_property
    def actual(self) -> np.ndarray | None:
        return _decode_optional_tensor(self.finding.actual)

    @cached_property
    def accepted(self) -> AcceptedValues | None:
        """A saved output takes precedence over the reference, which may be faulty or changed."""
        if self.prepared.case.is_graph and self.finding.backend != REFERENCE:
            return self.prepared.accepted_outputs[self.output_index]
        if self.expected is None:
            return None if self.finding.backend == REFERENCE else self.prepared.accepted
        rule = self.prepared.accepted if self.prepared.op.oracle else None
        if (
            rule
            and rule.shape == self.expected.shape
            and not rule.find_mismatches(self.expected).any()
        ):
            return rule
        return Candidates([self.expected])

    @cached_property
    def wrong(self) -> np.ndarray | None:
        """None where the outputs cannot be compared element by element."""
        accepted, actual = self.accepted, self.actual
        if accepted is None or actual is None:
            return None
        if (accepted.dtype, accepted.shape) != (actual.dtype, actual.shape):
            return None
        wrong = accepted.find_mismatches(actual)
        if self.tolerance:
            wrong = wrong & (accepted.compute_excess(actual) > self.tolerance)
        return np.asarray(wrong)

    @property
    def must_refuse(self) -> bool:
        finding = self.finding
        if finding.kind == "accepts-invalid" or self.prepared.case.expects_error:
            return True
        return not self.prepared.is_valid and finding.backend != REFERENCE


def decode_finding(finding: Finding, results: Results) -> DecodedFinding | None:
    """None if this release cannot read the case, as when it lacks the op."""
    try:
        check_conventions(finding.op, finding.conventions)
        prepared = apply_conventions(PreparedCase(decode_case(finding.case)), finding.conventions)
    except ConformanceError:
        return None
    budget = results.tolerances.get(f"{prepared.op.name}:{prepared.features['dtype']}", 0)
    return DecodedFinding(finding, prepared, budget)


def _decode_optional_tensor(document: Document | None) -> np.ndarray | None:
    with suppress(ConformanceError):
        return decode_tensor(document) if document else None
    return None
