"""Default case counts. They depend only on the selected ops, so a run is repeatable."""

import math
from collections.abc import Collection

from conformance.backends.catalog import Backend
from conformance.core.case import GRAPH
from conformance.ops import get_op, get_op_names

MAX_DEFAULT_CASES = 6500
DEFAULT_CASES_FOR_USERS = 4000

_BASE_CASES, _CASES_PER_FEATURE = 420, 44
_COSTLY_OP_FACTOR = 0.7
_BASE_GRAPHS, _GRAPHS_FOR_USERS = 800, 1000
_MAX_GRAPH_SCALE = 4
# Backends that rewrite graphs have the most graph faults, so they get the largest counts.
_GRAPH_COUNTS = {"litert-xnnpack": 800, "litert-converted": 1000, "tf-graph": 600, "tf-xla": 200}
_OTHER_GRAPH_COUNT = 400
# The share of the usual graph count for any other backend with a quota.
_QUOTA_GRAPH_SHARE = 0.25


def compute_base_count(op: str) -> int:
    """Return the number of cases of `op` in a run of all ops and graphs."""
    if op == GRAPH:
        return _BASE_GRAPHS
    spec = get_op(op)
    feature_count = len(spec.features) + len(spec.attribute_features) + len(spec.invalidators)
    count = _BASE_CASES + _CASES_PER_FEATURE * feature_count
    return round(count if spec.copies_values else count * _COSTLY_OP_FACTOR)


def compute_selection_scale(ops: Collection[str]) -> float:
    """Return the factor on the base counts with which `ops` fill a run. Empty `ops` means all."""
    if not ops:
        return 1
    total = sum(map(compute_base_count, (*get_op_names(), GRAPH)))
    return total / sum(map(compute_base_count, ops))


def compute_default_count(op: str, backend: Backend, scale: float) -> int:
    """Return the number of cases of `op` for `backend`, unsupported ones included.

    Args:
        op: An op's name, or `GRAPH`.
        backend: The backend, whose `quota` lowers the count.
        scale: The result of `compute_selection_scale`.
    """
    if op == GRAPH:
        share = _QUOTA_GRAPH_SHARE if backend.quota else 1
        if not backend.is_builtin:
            return round(_GRAPHS_FOR_USERS * share)
        count = _GRAPH_COUNTS.get(backend.base_name, _OTHER_GRAPH_COUNT * share)
        return round(count * min(scale, _MAX_GRAPH_SCALE))
    if not backend.is_builtin:
        return backend.quota or DEFAULT_CASES_FOR_USERS
    share = min(math.ceil(compute_base_count(op) * scale) / MAX_DEFAULT_CASES, 1)
    return round(share * (backend.quota or MAX_DEFAULT_CASES)) or 1
