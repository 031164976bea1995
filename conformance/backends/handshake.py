"""A backend's handshake: the ops and cases that it declares support for."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import msgspec

from conformance.core.case import GRAPH
from conformance.core.conditions import (
    Condition,
    check_condition,
    is_within_limits,
    satisfies_condition,
    satisfies_test,
)
from conformance.core.errors import ConformanceError, make_unknown_name_error
from conformance.evaluation.case_stream import CaseStream
from conformance.evaluation.prepared_case import PreparedCase, PreparedGraph
from conformance.faults.conventions import check_conventions
from conformance.ops import get_op
from conformance.ops.features import VALID
from conformance.ops.spec import REQUIRED, OpSpec
from conformance.worker.protocol import PROTOCOL


class OpSupport(msgspec.Struct, forbid_unknown_fields=True):
    """One op on one backend."""

    how: Literal["native", "composed"] = "native"
    # Which cases take several of the runtime's ops.
    composed: str = ""
    # Whether it refuses invalid cases, or the constraints that it can be asked to check.
    validates: bool | list[str] = True
    # Per reason, the cases that it cannot run. They are generated, and counted as unsupported.
    unsupported: dict[str, Condition] = {}
    # The only cases that it is meant for. No others are generated for it.
    limits: Condition = {}
    # The attributes that it takes, if not all.
    attributes: list[str] | None = None
    # The names of its deliberate deviations from the op's definition.
    conventions: list[str] = []

    def create_stream(self, op: str, seed: int) -> CaseStream:
        """The cases to draw for it. Where it declares limits, it supports every one of them."""
        if not self.limits:
            return CaseStream(op, seed, with_invalid=self.validates is not False)
        limits = dict(self.limits)
        if isinstance(self.validates, list):
            limits.setdefault("invalid", [VALID, *self.validates])
        fixed_attributes = self._get_unsupported_attributes(get_op(op))
        return CaseStream(op, seed, limits, self.validates is not False, tuple(fixed_attributes))

    def _get_unsupported_attributes(self, op: OpSpec) -> dict[str, Any]:
        accepted = op.defaults if self.attributes is None else self.attributes
        return {name: default for name, default in op.defaults.items() if name not in accepted}

    def check_declaration(self, op: OpSpec) -> None:
        check_conventions(op.name, self.conventions)
        for condition in (self.limits, *self.unsupported.values()):
            check_condition(condition, op.feature_types)
        for attribute in self.attributes or ():
            if attribute not in op.defaults:
                raise make_unknown_name_error("attribute", attribute, op.defaults)
        for name, test in self.limits.items():
            _check_limit(name, test, op.modes.get(name))
        # A missing keyword must not silently narrow the declared limits.
        for name, default in self._get_unsupported_attributes(op).items() if self.limits else ():
            values = op.modes.get(name, (False, True))
            others = [value for value in values if value != default]
            is_declared = name in self.limits and any(
                satisfies_test(self.limits[name], v) for v in others
            )
            if is_declared or default is REQUIRED:
                raise ConformanceError(f"they need the keyword {name}, which the kernel lacks")

    def get_unsupported_reason(self, prepared: PreparedCase) -> str | None:
        """Why the case is unsupported, if it is."""
        features = prepared.features
        violated = features["invalid"]
        if violated != VALID and self.validates is not True:
            if not self.validates:
                return "it does not take invalid cases"
            if violated not in self.validates:
                return f"its API cannot express a case that breaks {violated}"
        for reason, condition in self.unsupported.items():
            if satisfies_condition(condition, features):
                return reason
        if self.limits and not is_within_limits(self.limits, features):
            return "outside its declared limits"
        if self.attributes is not None:
            for name in prepared.op.get_explicit_attrs(prepared.case):
                if name not in self.attributes:
                    return f"it takes no keyword {name}"
        return None


def _check_limit(name: str, test: Any, modes: Sequence[str] | None) -> None:
    if isinstance(test, dict) and "not" not in test:
        if test.get("min", -math.inf) > test.get("max", math.inf):
            raise ConformanceError(f"{name}: min is above max in {test}")
        return
    if test == []:
        raise ConformanceError(f"{name}: the list is empty")
    values = test["not"] if isinstance(test, dict) else test if isinstance(test, list) else [test]
    for value in values:
        if modes and value not in modes:
            raise make_unknown_name_error(name, value, modes)


class Handshake(msgspec.Struct, forbid_unknown_fields=True):
    """A worker's first message."""

    protocol: int
    ops: dict[str, OpSupport] = {}
    version: str = ""
    # Why it lacks an op.
    lacks: dict[str, str] = {}
    # Public functions that are not ops. The value is the op whose name one misspells, or "".
    ignored_functions: dict[str, str] = {}
    # The maximum number of cases that it compiles together.
    batch: Annotated[int, msgspec.Meta(ge=1)] = 1
    # Whether it runs graphs of its ops.
    graphs: bool = False
    # The suffix of the model file that it can write for a case, if any.
    export_suffix: str = ""
    # Per dtype that no tensor of a case may have, the reason.
    missing_dtypes: dict[str, str] = {}
    # The format of the models that it runs in place of cases; only for Python modules.
    model_format: Literal["tflite", "stablehlo"] | None = None
    # Why it cannot start.
    error: str | None = None
    bytes: Literal[0] = 0

    def check_declarations(self) -> None:
        if self.error is not None:
            raise ConformanceError(self.error)
        if self.protocol != PROTOCOL:
            raise ConformanceError(f"it speaks protocol {self.protocol}, not {PROTOCOL}")
        if not self.ops:
            raise ConformanceError("its handshake declares no op")
        if GRAPH in self.ops:
            raise ConformanceError(
                'graph is not an op; a worker that runs graphs sets "graphs": true'
            )
        for name, support in self.ops.items():
            op = get_op(name)
            try:
                support.check_declaration(op)
            except ConformanceError as error:
                raise ConformanceError(f"the limits of {name}: {error}") from None

    def get_unsupported_reason(self, prepared: PreparedCase) -> str | None:
        if self.graphs and isinstance(prepared, PreparedGraph):
            if ops := [node.op for node in prepared.case.nodes if self.get_conventions(node.op)]:
                return f"{ops[0]}: a graph's bounds do not follow conventions"
            reasons = ((each, self.get_unsupported_reason(each)) for each in prepared.node_cases)
            return next((f"{each.op.name}: {reason}" for each, reason in reasons if reason), None)
        if support := self.ops.get(prepared.op.name):
            return support.get_unsupported_reason(prepared) or self._get_dtype_reason(prepared)
        return self.get_missing_op_reason(prepared.op.name)

    def _get_dtype_reason(self, prepared: PreparedCase) -> str | None:
        if not self.missing_dtypes:
            return None
        tensors = (*prepared.case.input_types.values(), *prepared.request.types.values())
        return next(filter(None, (self.missing_dtypes.get(x.dtype.name) for x in tensors)), None)

    def get_conventions(self, op: str) -> list[str]:
        return self.ops[op].conventions if op in self.ops else []

    def has_op(self, op: str) -> bool:
        return self.graphs if op == GRAPH else op in self.ops

    def get_missing_op_reason(self, op: str) -> str:
        default = "it does not run graphs" if op == GRAPH else "it does not have this op"
        return self.lacks.get(op, default)
