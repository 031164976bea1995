"""A case with the derived values that all backends share."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from conformance.core.case import MAX_ELEMENTS, OUTPUT, Case
from conformance.core.conditions import Features
from conformance.core.outcome import Outcome
from conformance.core.tensor import Shape, TensorType
from conformance.evaluation.dynamic_shapes import compute_bounds
from conformance.graphs.analysis import Graph, analyze_graph
from conformance.ops import get_op
from conformance.ops.features import VALID
from conformance.oracle.accepted import AcceptedValues, Candidates
from conformance.oracle.comparison import ErrorSums, compute_error_sums
from conformance.worker.protocol import Request, encode_request

UNLABELLED = "unlabelled"


class PreparedCase:
    """A case with its output type and features, and lazily its reference and accepted outputs.

    Args:
        case: The case. For a graph, the constructor returns a `PreparedGraph`.
        intent: The label of the constraint that `case` is meant to violate, or `VALID`. If None,
            the reference's shape inference decides validity.
    """

    def __new__(cls, case: Case | None = None, *arguments: object, **keywords: object) -> Any:
        return super().__new__(PreparedGraph if case and case.is_graph else cls)

    def __init__(self, case: Case, intent: str | None = None) -> None:
        self.case = case
        self.op = get_op(case.op)
        self.intent = intent
        self._latest_errors: tuple[AcceptedValues, np.ndarray, ErrorSums] | None = None
        # None if the case is invalid.
        self.output_type: TensorType | None = None
        self._refusal: Outcome | None = None
        self.violated_constraint = VALID
        try:
            self.output_type = self._infer_type()
            self.features = self._compute_features()
        except Exception as error:
            refused = isinstance(error, ValueError) and self.shape is None
            self._refusal = _make_error_outcome("refused" if refused else "error", error)
            self.violated_constraint = getattr(error, "label", UNLABELLED) if refused else VALID
            self.output_type = None
            self.features = self._compute_features()
        self.is_valid = self.features["invalid"] == VALID

    @property
    def shape(self) -> Shape | None:
        return self.output_type and self.output_type.shape

    def _infer_type(self) -> TensorType:
        output_type = self.op.infer_type(self.case)
        if math.prod(output_type.shape) > MAX_ELEMENTS:
            raise MemoryError(f"the result would have the shape {list(output_type.shape)}")
        return output_type

    def _compute_features(self) -> Features:
        invalid = {"invalid": self.intent or self.violated_constraint}
        return invalid | self.op.compute_features(self.case, self.shape)

    @cached_property
    def reference_outcome(self) -> Outcome:
        """The outcome of the reference on the case."""
        inputs = self.case.inputs.values()
        copies = [array.copy() for array in inputs]
        if self._refusal and self._refusal.status == "error":
            return self._refusal
        try:
            # Cases overflow on purpose, which a plugin's reference need not silence.
            with np.errstate(all="ignore"):
                output = np.asarray(self.op.reference(*copies, **self.op.get_keywords(self.case)))
        except Exception as error:
            refused = isinstance(error, ValueError) and self._refusal
            return _make_error_outcome("refused" if refused else "error", error)
        if any(a.tobytes() != b.tobytes() for a, b in zip(inputs, copies, strict=True)):
            return Outcome("mutates-input", message="changed its input")
        return Outcome("ok", (output,))

    @cached_property
    def accepted(self) -> AcceptedValues | None:
        """The accepted values; None if the case is invalid or the reference has no output."""
        if not self.is_valid:
            return None
        if self.op.oracle and self.shape is not None:
            return self.op.oracle(self.case, self.shape)
        return (
            None
            if self.reference_outcome.output is None
            else Candidates([self.reference_outcome.output])
        )

    @property
    def accepted_outputs(self) -> list[AcceptedValues]:
        """The accepted values of each of `case.outputs`; empty where `accepted` is None."""
        return [self.accepted] if self.accepted else []

    def compute_error_sums(self, output: np.ndarray) -> ErrorSums:
        """Return the errors of `output`, which has the dtype and shape of `accepted`.

        Backends mostly return the same bits, so the latest result is cached.
        """
        assert self.accepted
        accepted, previous, sums = self._latest_errors or (None, output, ErrorSums())
        if accepted is not self.accepted or previous.tobytes() != output.tobytes():
            sums = compute_error_sums(self.accepted, output)
            self._latest_errors = self.accepted, output, sums
        return sums

    @property
    def request(self) -> Request:
        types = {OUTPUT: self.output_type} if self.output_type and self.accepted else {}
        return Request(self.case, types, compute_bounds(self.case) if types else {})

    @cached_property
    def encoded_request(self) -> bytes:
        return encode_request(self.request)


class PreparedGraph(PreparedCase):
    """A graph, which `PreparedCase(case)` also returns. `accepted` is that of its first output.

    Args:
        case: The graph. If it is invalid, this raises `InvalidGraphError`.
        intent: Ignored, since a graph is always valid.
        graph: The evaluation of `case`, if the caller has it.
    """

    def __init__(self, case: Case, intent: str | None = None, graph: Graph | None = None) -> None:
        self.graph = graph or analyze_graph(case)
        super().__init__(self.graph.case, VALID)

    def _infer_type(self) -> TensorType:
        return self.graph.tensors[self.case.outputs[0]].type

    @cached_property
    def node_cases(self) -> list[PreparedCase]:
        """Each node as a single-op case on the reference values of its inputs."""
        return [PreparedCase(call, VALID) for call in self.graph.calls]

    @cached_property
    def reference_outcome(self) -> Outcome:
        return Outcome("ok", tuple(self.graph.tensors[name].value for name in self.case.outputs))

    @cached_property
    def accepted(self) -> AcceptedValues:
        return self.accepted_outputs[0]

    @cached_property
    def accepted_outputs(self) -> list[AcceptedValues]:
        return [self.graph.tensors[name].get_accepted() for name in self.case.outputs]

    @property
    def request(self) -> Request:
        types = {node.output: self.graph.tensors[node.output].type for node in self.case.nodes}
        return Request(self.case, types, compute_bounds(self.case))


def _make_error_outcome(status: str, error: Exception) -> Outcome:
    return Outcome(status, message=f"{type(error).__name__}: {error}")
