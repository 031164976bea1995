"""Builds the .tflite model of a case."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from conformance.backends.litert.flatbuffer import Node, TensorEntry, serialize_model
from conformance.backends.litert.op_versions import get_op_version
from conformance.backends.litert.special_builtins import SPECIAL_BUILTINS
from conformance.core.case import Node as CaseNode
from conformance.core.tensor import Quantization
from conformance.worker.lowering import Context, Lowerings
from conformance.worker.protocol import Request


@dataclass(slots=True, eq=False)
class Tensor:
    index: int
    dtype: np.dtype
    shape: tuple[int, ...]
    quantization: Quantization | None
    constant: np.ndarray | None = None
    # The axis along which per-axis quantization runs.
    quantized_axis: int = 0


class Model(Context):
    """The model that lowerings add to. Constructing it lowers `request` with `lowerings`.

    Attributes:
        feeds: The value of each run-time input, by tensor index.
        main_node: The index of the node that computes the last op; others only convert for it.
        outputs: The tensor of each output of the case.
    """

    def __init__(self, request: Request, lowerings: Lowerings) -> None:
        case = request.case
        super().__init__(case.lowering)
        self.tensors: list[Tensor] = []
        self.feeds: dict[int, np.ndarray] = {}
        self.nodes: list[Node] = []
        self.main_node = 0
        self._has_constant_operands = case.is_graph or self.get_choice("operands") != "runtime"
        fed_inputs = case.fed_inputs
        inputs = {
            name: self._add_input(array, name not in fed_inputs, case.quantization.get(name))
            for name, array in case.inputs.items()
        }
        self.outputs: list[Tensor] = lowerings.lower_nodes(request, inputs, self)

    @property
    def next_subgraph_index(self) -> int:
        """The index of the subgraph that the next node with a `body` gets."""
        return 1 + sum(node.body is not None for node in self.nodes)

    def lower_node(
        self, node: CaseNode, lowering: Callable[..., Any], inputs: Sequence[Any]
    ) -> Tensor:
        special = SPECIAL_BUILTINS.get((self.get_choice("litert_builtin"), node.op))
        output = special and special(self, *inputs, **node.attrs)
        output = output or lowering(self, *inputs, **node.attrs)
        # A converted model states every shape, and XNNPACK and TFLite Micro rely on that.
        if self.output_type:
            output.shape = self.output_type.shape
        return output

    def add_operand(self, values: Any, *, wide: bool = False) -> Tensor:
        """Add the attribute `values` as an integer operand; `wide` if the op takes int64."""
        dtype = self.get_choice("index_dtype") if wide else "int32"
        return self._add_input(np.array(values, dtype), self._has_constant_operands)

    def add_constant(self, values: Any, dtype: Any = np.int32) -> Tensor:
        return self._add_input(np.array(values, dtype), constant=True)

    def add_node(
        self,
        builtin: str,
        inputs: Sequence[Tensor],
        options: Any = None,
        *,
        like: Tensor | None = None,
        dtype: Any = None,
        shape: Sequence[int] | None = None,
        quantization: Quantization | None = None,
        main: bool = True,
        body: str | None = None,
    ) -> Tensor:
        """Add a node. Its output is typed `like` its first input, and its kernel sets the shape.

        `body` is the builtin of a reduction body. `options` refers to it by `next_subgraph_index`.
        """
        like = like or inputs[0]
        output = self._add_tensor(
            like.dtype if dtype is None else np.dtype(dtype),
            like.shape if shape is None else tuple(shape),
            quantization or (like.quantization if dtype is None else None),
        )
        if main:
            self.main_node = len(self.nodes)
        version = get_op_version(builtin, inputs, output, options)
        operands = tuple(tensor.index for tensor in inputs)
        typed_body = (body, output.dtype) if body else None
        self.nodes.append(Node(builtin, operands, output.index, options, version, typed_body))
        return output

    def _add_tensor(
        self, dtype: np.dtype, shape: tuple[int, ...], quantization: Quantization | None
    ) -> Tensor:
        self.tensors.append(Tensor(len(self.tensors), dtype, shape, quantization))
        return self.tensors[-1]

    def _add_input(
        self, array: np.ndarray, constant: bool, quantization: Quantization | None = None
    ) -> Tensor:
        tensor = self._add_tensor(array.dtype, array.shape, quantization)
        # The format has no empty constant: a tensor whose buffer is empty is a variable one.
        if constant and array.size:
            tensor.constant = array
        else:
            self.feeds[tensor.index] = array
        return tensor

    def serialize_flatbuffer(self) -> bytes:
        entries = [
            TensorEntry(t.dtype, t.shape, t.quantization, t.constant, t.quantized_axis)
            for t in self.tensors
        ]
        return serialize_model(
            entries, self.nodes, list(self.feeds), [t.index for t in self.outputs]
        )


def make_options(table: str, **fields: Any) -> Any:
    """Return the schema's options table named `table`, with `fields` set."""
    value = getattr(schema, f"{table}T")()
    vars(value).update(fields)
    return value
