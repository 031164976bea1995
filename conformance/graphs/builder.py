"""Builds a graph node by node, and rejects a node that is invalid or would test little."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from random import Random
from typing import Any, NamedTuple

import numpy as np

from conformance.core.case import Case, Node
from conformance.core.dtypes import DTYPES, get_dtype_name
from conformance.core.tensor import Shape, TensorType
from conformance.generation.sampler import Sampler
from conformance.generation.strata import Stratum
from conformance.graphs.analysis import (
    Graph,
    ReferenceFailureError,
    collect_quantization,
    evaluate_node,
    make_call,
)
from conformance.graphs.bounds import TensorBounds
from conformance.graphs.operands import Operand, draw_operand, list_output_quantizations
from conformance.graphs.support import GraphSupport
from conformance.ops import get_op

MAX_NODES = 8
MAX_TENSOR_ELEMENTS = 1200
_MAX_RANK = 6
# No product of two integers overflows, and floats stay far from their limits.
_MAX_MAGNITUDES = {"int32": 2**12, "float16": 2**7, "float32": 2**20}
# The widest median interval: in steps, and relative to the tensor's largest magnitude.
_MAX_STEP_WIDTH, _MAX_RELATIVE_WIDTH = 12, 0.02


class RejectedNodeError(Exception):
    """The drawn node cannot be added. The caller draws another."""


class PinnedSampler(Sampler):
    """A sampler of the smallest extent whose shape and dtype are those of `pinned`, if given."""

    def __init__(self, random: Random, pinned: TensorType | None = None) -> None:
        super().__init__(random, None, Stratum("small"))
        self.budget, self._pinned = MAX_TENSOR_ELEMENTS, pinned
        self.limits = dict.fromkeys(("quantized", "empty_input", "empty_output"), False)
        if pinned:
            self.limits["dtype"] = get_dtype_name(pinned.dtype)

    def draw_rank(self, minimum: int = 0) -> int:
        if self._pinned and len(self._pinned.shape) < minimum:
            raise RejectedNodeError
        return len(self._pinned.shape) if self._pinned else super().draw_rank(minimum)

    def draw_shape(self, rank: int, *arguments: Any, **keywords: Any) -> list[int]:
        if self._pinned and rank == len(self._pinned.shape):
            return list(self._pinned.shape)
        return super().draw_shape(rank, *arguments, **keywords)


class Tensor(NamedTuple):
    """A tensor of the graph that is being built."""

    name: str
    bounds: TensorBounds

    @property
    def shape(self) -> Shape:
        return self.bounds.shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def dtype_name(self) -> str:
        return get_dtype_name(self.bounds.dtype)


class GraphBuilder:
    """A graph under construction.

    Attributes:
        random: The source of random choices.
        sampler: Draws from `random`.
        support: The nodes that may be added.
        lowering: The graph's lowering choices.
        data_style: "exact", "positive" or "real"; see `draw_operand`.
        required_rank: If set, a node whose output has another rank is rejected.
    """

    def __init__(
        self, random: Random, support: GraphSupport, lowering: dict[str, str], data_style: str
    ) -> None:
        self.random, self.sampler, self.support = random, PinnedSampler(random), support
        self.lowering, self.data_style = lowering, data_style
        self.required_rank: int | None = None
        self.nodes: list[Node] = []
        self._calls: list[Case] = []
        self._tensors: dict[str, TensorBounds] = {}
        self._constants: set[str] = set()
        self._control_names: set[str] = set()

    def add_input(self, dtype_name: str, shape: Sequence[int], *, constant: bool = False) -> Tensor:
        """Add a graph input of a dtype in `GRAPH_DTYPES`."""
        bounds = draw_operand(self.sampler, Operand(shape), DTYPES[dtype_name], self.data_style)
        return self._add_value(bounds, constant=constant)

    def get_tensor(self, name: str) -> Tensor:
        return Tensor(name, self._tensors[name])

    def list_tensors(self, like: Tensor | None = None) -> list[Tensor]:
        """Return the data tensors that depend on a fed input, with the dtype of `like`."""
        return [
            Tensor(name, bounds)
            for name, bounds in self._tensors.items()
            if name not in self._constants
            and name not in self._control_names
            and (like is None or bounds.dtype == like.bounds.dtype)
        ]

    def add_node(
        self, op_name: str, *inputs: Tensor | Operand | np.ndarray, **attrs: Any
    ) -> Tensor:
        """Add a node, or raise `RejectedNodeError` and leave the graph unchanged.

        Args:
            op_name: The node's op.
            inputs: Per input: a tensor of the graph; an operand to draw, which is typed like the
                first such tensor; or the value of an input that selects positions.
            attrs: The attributes that differ from their defaults.
        """
        if op_name not in self.support or len(self.nodes) >= MAX_NODES:
            raise RejectedNodeError
        with self.roll_back_on_rejection():
            tensors = self._resolve_inputs(inputs)
            names = tuple(each.name for each in tensors)
            node = Node(op_name, names, get_op(op_name).defaults | attrs, f"t{len(self.nodes)}")
            call, output_type = self._infer_call(node)
            shape = output_type.shape
            if (
                not 0 < math.prod(shape) <= MAX_TENSOR_ELEMENTS
                or len(shape) > _MAX_RANK
                or self.required_rank not in (None, len(shape))
                or not self.support[op_name].allows_call(call, shape)
            ):
                raise RejectedNodeError
            try:
                output = evaluate_node(call, [each.bounds for each in tensors], output_type)
            except ReferenceFailureError as error:
                raise RejectedNodeError from error
            if not _is_tightly_bounded(output):
                raise RejectedNodeError
        self.nodes.append(node)
        self._calls.append(call)
        self._tensors[node.output] = output
        if self._constants.issuperset(names):
            self._constants.add(node.output)
        return Tensor(node.output, output)

    @contextmanager
    def roll_back_on_rejection(self) -> Iterator[None]:
        """Remove what the block has added if it raises `RejectedNodeError`."""
        node_count, tensor_count = len(self.nodes), len(self._tensors)
        try:
            yield
        except RejectedNodeError:
            del self.nodes[node_count:], self._calls[node_count:]
            while len(self._tensors) > tensor_count:
                name, _ = self._tensors.popitem()
                self._constants.discard(name)
                self._control_names.discard(name)
            raise

    def build_graph(self) -> Graph:
        """Return the graph, whose outputs are the node outputs that no node reads."""
        used = {name for node in self.nodes for name in node.inputs}
        computed = [node.output for node in self.nodes]
        tensors = {k: v for k, v in self._tensors.items() if k in used or k in computed}
        inputs = {name: each.value for name, each in tensors.items() if name not in computed}
        case = Case(
            inputs,
            tuple(self.nodes),
            tuple(name for name in computed if name not in used),
            self.lowering,
            collect_quantization(tensors),
            is_graph=True,
            constants=frozenset(self._constants & inputs.keys()),
        )
        return Graph(case, tensors, tuple(self._calls), frozenset(self._constants))

    def _add_value(self, bounds: TensorBounds, *, constant: bool) -> Tensor:
        name = f"{'c' if constant else 'x'}{len(self._tensors) - len(self.nodes)}"
        self._tensors[name] = bounds
        if constant:
            self._constants.add(name)
        return Tensor(name, bounds)

    def _resolve_inputs(self, inputs: Sequence[Tensor | Operand | np.ndarray]) -> list[Tensor]:
        source = next(each for each in inputs if isinstance(each, Tensor))
        tensors: list[Tensor] = []
        for each in inputs:
            if isinstance(each, Operand):
                each = self._resolve_operand(each, source, tensors)
            elif isinstance(each, np.ndarray):
                each = self._add_value(TensorBounds(each), constant=not self.sampler.draw_chance(4))
                self._control_names.add(each.name)
            tensors.append(each)
        return tensors

    def _resolve_operand(self, operand: Operand, source: Tensor, earlier: list[Tensor]) -> Tensor:
        sampler, shape = self.sampler, tuple(operand.shape)
        may_share = operand.role == "data" and operand.fill is None and sampler.draw_chance(3)
        if may_share and (shared := [x for x in self.list_tensors(source) if x.shape == shape]):
            return sampler.choose(shared)
        related = [source.bounds, *(each.bounds for each in earlier[-1:])]
        bounds = draw_operand(sampler, operand, source.bounds.dtype, self.data_style, related)
        is_weight = operand.role in ("weights", "bias")
        is_fed = operand.fill is None and sampler.draw_chance(10 if is_weight else 3)
        tensor = self._add_value(bounds, constant=not is_fed)
        if is_weight:
            self._control_names.add(tensor.name)
        return tensor

    def _infer_call(self, node: Node) -> tuple[Case, TensorType]:
        """Return `node` as a case with the first valid output quantization, and its type."""
        inputs = [self._tensors[name] for name in node.inputs]
        try:
            for quantization in list_output_quantizations(self.sampler, node, inputs):
                call = make_call(node, self._tensors, self._constants, self.lowering, quantization)
                try:
                    return call, get_op(node.op).infer_type(call)
                except ValueError:
                    continue
        except ValueError:
            pass
        raise RejectedNodeError


def _is_tightly_bounded(tensor: TensorBounds) -> bool:
    """Whether no element is free or near overflow, and most intervals are narrow."""
    largest = abs(tensor.real).max()
    if not largest <= _MAX_MAGNITUDES.get(get_dtype_name(tensor.dtype), math.inf):
        return False
    if tensor.interval is None:
        return True
    widths = tensor.interval[1] - tensor.interval[0]
    limit = _MAX_RELATIVE_WIDTH * largest if tensor.is_float else _MAX_STEP_WIDTH
    return not np.isnan(widths).any() and 2 * np.count_nonzero(widths > limit) <= widths.size
