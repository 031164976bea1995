"""The nodes that graphs for one backend may contain."""

import msgspec

from conformance.core.case import Case
from conformance.core.conditions import Condition, is_within_limits, satisfies_condition
from conformance.core.tensor import Shape
from conformance.ops import get_op
from conformance.ops.features import VALID

# The dtypes of the tensors that connect nodes, with their weights. The 8-bit ones are quantized.
GRAPH_DTYPES = {"float32": 14, "int8": 5, "int32": 2, "float16": 1, "uint8": 1}


class NodeSupport(msgspec.Struct, omit_defaults=True):
    """The nodes of one op that are drawn.

    Attributes:
        dtypes: The names in `GRAPH_DTYPES` for which the op is supported.
        limits: A condition that every node satisfies.
        excluded: Conditions that no node satisfies.
        attributes: The only attributes that may differ from their defaults; None for all.
    """

    dtypes: list[str] = []
    limits: Condition = {}
    excluded: list[Condition] = []
    attributes: list[str] | None = None

    def allows_call(self, call: Case, shape: Shape) -> bool:
        """Whether the valid single-op case `call`, with the output `shape`, may be drawn."""
        op = get_op(call.op)
        if self.attributes is not None and op.get_explicit_attrs(call).keys() - self.attributes:
            return False
        if not self.limits and not self.excluded:
            return True
        features = {"invalid": VALID} | op.compute_features(call, shape)
        return is_within_limits(self.limits, features) and not any(
            satisfies_condition(condition, features) for condition in self.excluded
        )


# By op name.
GraphSupport = dict[str, NodeSupport]
