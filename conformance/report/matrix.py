"""The op by backend matrix, as all kinds of report arrange it."""

from collections.abc import Iterable
from dataclasses import dataclass

from conformance.backends.catalog import BACKENDS, REFERENCE, strip_release
from conformance.core.case import GRAPH
from conformance.ops import get_op, get_op_names
from conformance.results.schema import Count

# A cell in which a smaller share of the cases ran is marked as thin.
THIN_SHARE = 0.25


@dataclass
class Matrix:
    """Counts by op and backend name, with the ops grouped by family."""

    backends: list[str]
    families: dict[str, list[str]]
    rows: dict[str, dict[str, Count]]


def build_matrix(counts: Iterable[Count]) -> Matrix:
    """Arrange `counts`: built-in backends in catalog order, then users', then the reference."""
    counts = list(counts)
    order = {name: index for index, name in enumerate(BACKENDS)}
    backends = sorted(
        dict.fromkeys(count.backend for count in counts),
        key=lambda name: (name == REFERENCE, order.get(strip_release(name), len(order))),
    )
    rows: dict[str, dict[str, Count]] = {}
    for count in sorted(counts, key=lambda c: (_get_family(c.op), c.op, backends.index(c.backend))):
        rows.setdefault(count.op, {})[count.backend] = count
    families: dict[str, list[str]] = {}
    for op in rows:
        families.setdefault(_get_family(op), []).append(op)
    return Matrix(backends, families, rows)


def is_thin(count: Count) -> bool:
    """Whether some cases ran, but fewer than `THIN_SHARE` of those that were drawn."""
    return 0 < count.checks < THIN_SHARE * count.cases


def _get_family(op: str) -> str:
    """Saved results may name a plugin's op that is not loaded."""
    if op == GRAPH:
        return "graphs"
    return get_op(op).family if op in get_op_names() else "other"
