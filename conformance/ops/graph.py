"""The pseudo-op `graph`, which gives graph cases a name and features. It is not registered."""

from typing import NoReturn

from conformance.core.case import GRAPH
from conformance.ops.features import Feature
from conformance.ops.spec import OpSpec


def _reject_call(*arguments: object) -> NoReturn:
    raise TypeError("a graph is generated and evaluated by conformance.graphs, node by node")


GRAPH_SPEC = OpSpec(
    name=GRAPH,
    family=GRAPH,
    reference=_reject_call,
    infer_shape=_reject_call,
    generate=_reject_call,
    features=(
        Feature(
            "node_count", int, "how many nodes there are", lambda case, x, shape: len(case.nodes)
        ),
        Feature(
            "output_count",
            int,
            "how many outputs there are",
            lambda case, x, shape: len(case.outputs),
        ),
    ),
)
