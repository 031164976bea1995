"""Numbered cases. Generated case k depends only on the seed, the op, the limits and k."""

from functools import cached_property
from random import Random

import msgspec

from conformance.core.case import GRAPH
from conformance.core.conditions import Condition, format_condition, is_within_limits
from conformance.core.errors import ConformanceError
from conformance.evaluation.call_sequences import get_sequence_case, locate_case
from conformance.evaluation.case_candidates import draw_candidate
from conformance.evaluation.prepared_case import PreparedCase, PreparedGraph
from conformance.generation.strata import Stratum, get_stratum
from conformance.graphs.composition import GraphComposer, find_supported_dtypes
from conformance.graphs.support import GraphSupport, NodeSupport
from conformance.ops import get_op, get_op_names

_MAX_ATTEMPTS = 5000
# Attempts that keep the case's size class, which the limits may rule out.
_SAME_EXTENT_ATTEMPTS = 4


class _FastRandom(Random):
    def randint(self, a: int, b: int) -> int:
        # Faster than the original, and `random()` alone is promised across Python releases.
        return a + int(self.random() * (b - a + 1))


class CaseStream(msgspec.Struct, dict=True):
    """The generated cases of `op` for `seed`, within `limits`."""

    op: str
    seed: int
    limits: Condition = {}
    with_invalid: bool = True
    # Attributes that stay at their default, since the kernel does not take them.
    unread: tuple[str, ...] = ()
    # For graphs: the nodes that may be drawn. If empty, any may.
    graph_support: GraphSupport = {}

    @cached_property
    def _composer(self) -> GraphComposer:
        unlimited = dict.fromkeys(get_op_names(), NodeSupport())
        return GraphComposer(self.graph_support or find_supported_dtypes(unlimited), self.seed)

    def draw_graph(self, random: Random, index: int) -> PreparedCase:
        """Draw a graph from `random` that contains the idiom or the ops assigned to `index`."""
        graph = self._composer.draw_graph(random, index)
        return PreparedGraph(graph.case, graph=graph)

    def get_case(self, index: int) -> PreparedCase:
        """Generate case `index`: of a graph, of a call sequence, or drawn in its stratum."""
        if self.op == GRAPH:
            return self.draw_graph(_FastRandom(f"{self.seed}:{self.op}:{index}"), index)
        if prepared := get_sequence_case(self, index):
            return prepared
        op, key = get_op(self.op), f"{self.seed}:{self.op}"
        is_costly = not op.copies_values if op.is_costly is None else op.is_costly
        stratum = get_stratum(key, locate_case(index).independent_index, is_costly=is_costly)
        return draw_prepared_case(self, _FastRandom(f"{key}:{index}"), stratum)


def draw_prepared_case(
    stream: CaseStream, random: Random, stratum: Stratum | None = None
) -> PreparedCase:
    """Draw from `random` until a case is within the limits of `stream`, first in `stratum`."""
    for attempt in range(1, _MAX_ATTEMPTS + 1):
        if stream.op == GRAPH:
            graph = stream.draw_graph(random, random.randint(0, 1 << 20))
            if is_within_limits(stream.limits, graph.features):
                return graph
        elif prepared := draw_candidate(stream, random, stratum):
            return prepared
        stratum = stratum._replace(key="") if stratum and attempt < _SAME_EXTENT_ATTEMPTS else None
    raise ConformanceError(
        f"no {stream.op} case fits the declared limits: {format_condition(stream.limits)}"
    )
