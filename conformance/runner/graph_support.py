"""Derives the nodes to draw for a backend from its handshake and its known findings."""

from collections.abc import Iterable, Iterator

from conformance.core.conditions import Condition
from conformance.execution.session import Session
from conformance.graphs.composition import find_supported_dtypes
from conformance.graphs.patterns import PatternNode
from conformance.graphs.support import GraphSupport, NodeSupport
from conformance.known import KnownFinding
from conformance.known.bounds import find_missing_bound


def build_graph_support(session: Session, name: str) -> GraphSupport:
    """Return the nodes that the backend `name` supports and is not known to fail on outright."""
    backend = session.backends[name]
    entries = [each for each in session.known if each.applies_to(backend) and _is_fatal(each)]
    return find_supported_dtypes(
        {
            op: NodeSupport(
                limits=support.limits,
                excluded=[*support.unsupported.values(), *_list_conditions(entries, op)],
                attributes=support.attributes,
            )
            for op, support in session.workers[name].handshake.ops.items()
            # The interval oracle follows the suite's own conventions.
            if not support.conventions
        }
    )


def _list_conditions(entries: Iterable[KnownFinding], op: str) -> Iterator[Condition]:
    """Yield the condition of each entry that one node of `op` meets, whatever its neighbors."""
    for entry in entries:
        if entry.op == op:
            yield entry.when
        elif len(entry.pattern) == 1 and entry.pattern[0] == PatternNode(
            op, when=entry.pattern[0].when
        ):
            yield entry.when | entry.pattern[0].when


def _is_fatal(entry: KnownFinding) -> bool:
    """Whether a node with this shipped fault leaves nothing of its graph to check."""
    return entry.is_shipped and (entry.kinds != ["values"] or bool(find_missing_bound(entry)))
