"""Composes the graphs of a stream.

Every second graph is built around an idiom. The others go through all ordered pairs of ops that
can connect. Each pass over the pairs appends another third op, and so covers the triples.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from random import Random

from msgspec.structs import replace

from conformance.core.errors import ConformanceError
from conformance.generation.sampler import Sampler
from conformance.graphs.analysis import Graph
from conformance.graphs.builder import MAX_NODES, GraphBuilder, RejectedNodeError, Tensor
from conformance.graphs.idioms import IDIOMS
from conformance.graphs.nodes import IMAGE_OPS, append_chain, append_node, draw_node
from conformance.graphs.support import GRAPH_DTYPES, GraphSupport

_MIN_NODES = 2
_TARGETED_ATTEMPTS, _MAX_ATTEMPTS, _PROBE_ATTEMPTS = 12, 500, 16
_MAX_INPUT_ELEMENTS = 300
_RANKS = (2, 3, 4, 4, 2, 3, 4, 1, 5)
_OUTPUT_DTYPES = {"quantize": ("int8", "uint8"), "dequantize": ("float32",)}
# These are finite only for positive inputs.
_POSITIVE_OPS = ("log", "rsqrt")


def find_supported_dtypes(support: GraphSupport) -> GraphSupport:
    """Return `support` with the `dtypes` of each op filled in, without the ops that have none."""
    result = {}
    for op_name, node_support in sorted(support.items()):
        dtypes = [name for name in GRAPH_DTYPES if _can_draw_node(support, op_name, name)]
        if dtypes:
            result[op_name] = replace(node_support, dtypes=dtypes)
    return result


def _can_draw_node(support: GraphSupport, op_name: str, dtype_name: str) -> bool:
    random = Random(0)
    for attempt in range(_PROBE_ATTEMPTS):
        lowering = {"pad_kernel": ("general", "edge")[attempt % 2]}
        builder = GraphBuilder(random, support, lowering, "positive")
        shape = (1, 3, 3, 4) if op_name in IMAGE_OPS or attempt % 3 else (2, 3)
        with suppress(RejectedNodeError):
            draw_node(builder, op_name, builder.add_input(dtype_name, shape))
            return True
    return False


def list_connectable_pairs(support: GraphSupport) -> list[tuple[str, str]]:
    """Return the ordered pairs of ops of which the second takes a dtype that the first returns."""
    return [pair for pair in product(support, support) if _list_input_dtypes(support, pair)]


def _list_input_dtypes(support: GraphSupport, chain: Sequence[str]) -> list[str]:
    """Return the input dtypes with which each op of `chain` can read the one before."""
    dtypes = list(GRAPH_DTYPES)
    for op_name in reversed(chain):
        supported = support[op_name].dtypes
        if op_name in _OUTPUT_DTYPES:
            dtypes = supported if {*_OUTPUT_DTYPES[op_name]} & {*dtypes} else []
        else:
            dtypes = [name for name in supported if name in dtypes]
    return dtypes


class GraphComposer:
    """Draws graphs within `support`, whose `dtypes` are filled in. `seed` orders the pairs."""

    def __init__(self, support: GraphSupport, seed: int) -> None:
        self._support, self._op_names = support, list(support)
        random = Random(seed)
        self._pairs = sorted(list_connectable_pairs(support), key=lambda pair: random.random())
        self._offsets = {name: int(random.random() * len(support)) for name in support}
        self._ops_by_dtype = {
            dtype: [name for name in support if dtype in support[name].dtypes]
            for dtype in GRAPH_DTYPES
        }

    def draw_graph(self, random: Random, index: int) -> Graph:
        """Draw graph number `index`, making every choice through `random.randint`."""
        for attempt in range(_MAX_ATTEMPTS if self._pairs else 0):
            # A target that keeps failing gives way to a random one.
            if attempt and attempt % _TARGETED_ATTEMPTS == 0:
                index = random.randint(0, 1 << 30)
            with suppress(RejectedNodeError):
                return self._compose_graph(random, index, attempt % _TARGETED_ATTEMPTS)
        raise ConformanceError("no graph of two nodes fits the declared limits")

    def _select_chain(self, number: int) -> list[str]:
        pass_index, pair_index = divmod(number, len(self._pairs))
        first, second = self._pairs[pair_index]
        third_index = self._op_names.index(first) + self._offsets[second] + pass_index
        return [first, second, self._op_names[third_index % len(self._op_names)]]

    def _compose_graph(self, random: Random, index: int, attempt: int) -> Graph:
        number, is_idiom = divmod(index, 2)
        chain = [] if is_idiom else self._select_chain(number)
        if attempt >= _TARGETED_ATTEMPTS // 3 or not _list_input_dtypes(self._support, chain):
            chain = chain[:2]
        builder = GraphBuilder(random, self._support, {}, "exact")
        sampler = builder.sampler
        builder.lowering = _draw_lowering(sampler)
        is_positive = not {*chain}.isdisjoint(_POSITIVE_OPS) or sampler.draw_chance(8)
        builder.data_style = (
            "positive" if is_positive else "real" if sampler.draw_chance(8) else "exact"
        )
        dtypes = [
            name for name in _list_input_dtypes(self._support, chain) if self._ops_by_dtype[name]
        ]
        dtype_name = sampler.choose([name for name in dtypes for _ in range(GRAPH_DTYPES[name])])
        idiom = IDIOMS[number % len(IDIOMS)]
        ranks = idiom.ranks if is_idiom else _RANKS if {*chain}.isdisjoint(IMAGE_OPS) else [4]
        shape = _draw_input_shape(sampler, sampler.choose(ranks))
        if "depth_to_space" in chain:
            shape[3] = sampler.choose((4, 4, 8))
        x = builder.add_input(dtype_name, shape, constant=sampler.draw_chance(16))
        append = idiom.append if is_idiom else partial(_append_chain, chain)
        x = append(builder, x)
        extra_count = sampler.choose((0, 0, 0, 1, 2) if is_idiom else (0, 1, 1, 2, 2, 3, 5))
        self._append_random_nodes(builder, x, extra_count)
        graph = builder.build_graph()
        if len(builder.nodes) < _MIN_NODES or _has_constant_outputs(graph):
            raise RejectedNodeError
        return graph

    def _append_random_nodes(self, builder: GraphBuilder, x: Tensor, count: int) -> None:
        """Add about `count` nodes, of which some branch off an earlier tensor."""
        sampler, node_count = builder.sampler, min(len(builder.nodes) + count, MAX_NODES)
        for _ in range(2 * count):
            if len(builder.nodes) == node_count:
                break
            source = sampler.choose([x, *builder.list_tensors()]) if sampler.draw_chance(3) else x
            if op_names := self._ops_by_dtype.get(source.dtype_name):
                with suppress(RejectedNodeError):
                    x = append_node(builder, sampler.choose(op_names), source, attempts=2)


def _append_chain(chain: Sequence[str], builder: GraphBuilder, x: Tensor) -> Tensor:
    return append_chain(builder, chain, x)


def _draw_lowering(sampler: Sampler) -> dict[str, str]:
    return {
        "pad_kernel": sampler.choose(("edge", "edge", "general")),
        "shapes": "dynamic" if sampler.draw_chance(8) else "static",
        "jax_api": sampler.choose(("lax", "numpy")),
        "index_dtype": "int64" if sampler.draw_chance(8) else "int32",
    }


def _draw_input_shape(sampler: Sampler, rank: int) -> list[int]:
    """Draw a shape. Equal sizes let a rewrite confuse two axes and still pass shape checks."""
    style = sampler.choose(("distinct", "distinct", "equal", "ones", "image", "image"))
    if style == "image" and rank == 4:
        height = sampler.draw_int(3, 6)
        width = sampler.choose((height, sampler.draw_int(2, 7)))
        return [sampler.choose((1, 1, 2)), height, width, sampler.choose((2, 3, 4, 1, 8))]
    if style == "equal":
        return [sampler.choose((2, 3, 4) if rank < 4 else (2, 2, 3))] * rank
    sizes = (1, 1, 2, 3, 4) if style == "ones" else (2, 3, 4, 5, 2, 3, 1, 6, 8)
    shape = [sampler.choose(sizes) for _ in range(rank)]
    while math.prod(shape) > _MAX_INPUT_ELEMENTS:
        shape[shape.index(max(shape))] //= 2
    return shape


def _has_constant_outputs(graph: Graph) -> bool:
    """Whether most outputs have several elements that are all equal."""
    values = [graph.tensors[name].value for name in graph.case.outputs]
    constant_count = sum(each.size > 1 and each.min() == each.max() for each in values)
    return 2 * constant_count > len(values)
