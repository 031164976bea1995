"""`FaultModel`: a deliberately incorrect variant of an op."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from conformance.core.tensor import Shape
from conformance.ops.spec import OpSpec, Oracle

# Per op, model names of earlier releases that user files may hold. They describe correct behavior.
RETIRED_FAULT_NAMES = {"transform": ("periodic_wrap",)}


class OpCall:
    """The arguments of one call of `op`. `attrs` includes defaults; `x` is the first input."""

    def __init__(self, op: OpSpec, inputs: Iterable[np.ndarray], attrs: dict[str, Any]) -> None:
        self.op, self.inputs, self.attrs = op, tuple(inputs), attrs
        self.x = self.inputs[0]

    @cached_property
    def shape(self) -> Shape:
        """The correct output shape."""
        return self.op.infer_shape(*self.inputs, **self.attrs)

    def run_reference(self, *inputs: np.ndarray, **attrs: Any) -> np.ndarray:
        """Run the reference op, overriding the leading inputs and the given attributes."""
        return self.op.reference(*inputs, *self.inputs[len(inputs) :], **self.attrs | attrs)


Predictor = Callable[[OpCall], np.ndarray]
CallPredicate = Callable[[OpCall], object]


class FaultModel(NamedTuple):
    """A model of one kernel defect.

    Attributes:
        name: The identifier used in reports and known findings.
        description: A phrase that completes "The kernel ...".
        predict: Returns the faulty output, with unpredictable elements masked.
        when: Whether a valid call triggers the defect. Diagnosis skips other calls.
        unchecked: The label of the constraint that the kernel does not validate, if any.
        oracle: For a defect whose output depends on rounding, returns all possible outputs. A known
            finding then matches these instead of the bits of `predict`.
    """

    name: str
    description: str
    predict: Predictor
    when: CallPredicate = lambda call: True
    unchecked: str = ""
    oracle: Oracle | None = None

    def compute_output(self, call: OpCall) -> np.ndarray:
        """Return the faulty kernel's output, which is correct unless `call` triggers the defect."""
        return self.predict(call) if self.unchecked or self.when(call) else call.run_reference()


def fault_model(
    description: str, when: CallPredicate = lambda call: True, *, oracle: Oracle | None = None
) -> Callable[[Predictor], FaultModel]:
    """Return a decorator that turns a function into the `FaultModel` of the same name."""
    return lambda predict: FaultModel(predict.__name__, description, predict, when, oracle=oracle)


def make_unchecked_fault(label: str, description: str) -> FaultModel:
    """Model a kernel that returns arbitrary output instead of validating constraint `label`."""

    def predict_output(call: OpCall) -> np.ndarray:
        try:
            return call.run_reference()
        except ValueError as error:
            if getattr(error, "label", None) != label:
                raise
            return np.ma.masked_array(call.x.copy(), True)

    return FaultModel(f"unchecked_{label}", description, predict_output, lambda call: False, label)
