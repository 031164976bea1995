"""Limits that the arithmetic ops have on several backends."""

from conformance.core.conditions import Condition

NO_QUANTIZED_ARITHMETIC: dict[str, Condition] = {
    "the runtime has no kernel for TFLite's quantized arithmetic": {"quantized": True}
}
FUSED_ACTIVATION = "a fused activation is a separate clamp"
