"""Measures which fault models a series of cases detects, and after how many cases."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from conformance.core.outcome import Outcome
from conformance.evaluation.judge import judge_outcome
from conformance.evaluation.prepared_case import PreparedCase
from conformance.faults.model import FaultModel, OpCall
from conformance.ops.spec import OpSpec


def make_kernel(op: OpSpec, fault: FaultModel) -> Callable[..., np.ndarray]:
    """The fault as a user's function, which is wrong in no other way."""

    @np.errstate(all="ignore")
    def run_faulty_kernel(*inputs: np.ndarray, **given: Any) -> np.ndarray:
        attrs = op.defaults | given
        if not fault.unchecked:
            op.infer_shape(*inputs, **attrs)
        return np.asarray(np.ma.getdata(fault.compute_output(OpCall(op, inputs, attrs))))

    return run_faulty_kernel


def run_kernel(kernel: Callable[..., np.ndarray], prepared: PreparedCase) -> Outcome:
    """Only a refusal is an outcome: any other exception is a defect of the kernel's model."""
    try:
        output = kernel(
            *(a.copy() for a in prepared.case.inputs.values()),
            **prepared.op.get_keywords(prepared.case),
        )
    except ValueError as error:
        return Outcome("refused", message=str(error))
    return Outcome("ok", (np.asarray(output),))


def find_first_detections(
    op: OpSpec, faults: Sequence[FaultModel], prepared_cases: Iterable[PreparedCase]
) -> dict[str, int]:
    """Per fault that is detected, how many cases it took. It draws no case more than it needs."""
    pending = {fault.name: (fault, make_kernel(op, fault)) for fault in faults}
    case_counts = {}
    for count, prepared in enumerate(prepared_cases, 1):
        for name, (fault, kernel) in list(pending.items()):
            if _may_detect(fault, prepared) and judge_outcome(
                prepared, run_kernel(kernel, prepared)
            ):
                case_counts[name] = count
                del pending[name]
        if not pending:
            break
    return case_counts


def _may_detect(fault: FaultModel, prepared: PreparedCase) -> bool:
    if not prepared.is_valid:
        return bool(fault.unchecked)
    return bool(
        fault.when(
            OpCall(
                prepared.op, prepared.case.inputs.values(), prepared.op.get_keywords(prepared.case)
            )
        )
    )
