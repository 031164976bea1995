"""Fault models derived from an op's signature: the kernel uses a wrong attribute value."""

import math
from collections.abc import Iterator
from typing import Any

from conformance.core.json_values import is_default
from conformance.faults.model import FaultModel, OpCall
from conformance.ops.spec import REQUIRED, OpSpec

# A model may enlarge the output only up to this element count.
_MAX_OUTPUT_ELEMENTS = 1 << 20


def make_attribute_faults(op: OpSpec) -> Iterator[FaultModel]:
    """Yield a model for each flag value, mode value and other attribute default of `op`."""
    flags = [name for name, default in op.defaults.items() if isinstance(default, bool)]

    def make_model(name: str, value: Any) -> FaultModel:
        # An op's flags are mutually exclusive.
        changes = dict.fromkeys(flags if value is True else (), False) | {name: value}

        def is_triggered(call: OpCall) -> bool:
            if is_default(call.attrs[name], value):
                return False
            size = math.prod(op.infer_shape(*call.inputs, **call.attrs | changes))
            return size <= _MAX_OUTPUT_ELEMENTS or size <= math.prod(call.shape)

        text = "not given" if value is None else str(value).lower() if name in flags else value
        description = f"behaves as if {name} were {text}"
        return FaultModel(
            f"{name}={value}", description, lambda call: call.run_reference(**changes), is_triggered
        )

    for name, default in op.defaults.items():
        values = (False, True) if name in flags else op.modes.get(name, [default])
        yield from (make_model(name, value) for value in values if value is not REQUIRED)
