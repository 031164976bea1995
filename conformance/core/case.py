"""A case: a typed graph of op calls with its input values. A single op is a graph of one node."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from conformance.core.tensor import Quantization, TensorType

MAX_RANK = 32
MAX_ELEMENTS = 1 << 25
# With `shapes: dynamic`, the bound of a dynamic axis exceeds its size by this much.
DYNAMIC_AXIS_GROWTH = 2

# The `op` of a graph case in options and results.
GRAPH = "graph"
# The name of the output tensor of a single-op case.
OUTPUT = "output"

# Choices that only some backends have. The first value of each is the default.
LOWERING_CHOICES = {
    "operands": ("runtime", "constant", "all-constant"),
    "index_dtype": ("int32", "int64"),
    "pad_kernel": ("general", "edge"),
    "indexing_kernel": ("builtin", "stablehlo"),
    "delegate": ("default", "none"),
    "conv_kernel": ("auto", "general", "depthwise"),
    "shapes": ("static", "dynamic"),
    "jax_api": ("lax", "numpy"),
    "litert_builtin": (
        "auto",
        "EXPAND_DIMS",
        "NEG",
        "PACK",
        "RELU6",
        "RELU_N1_TO_1",
        "SELECT",
        "SQUARE",
        "SQUEEZE",
    ),
}
# Per value of `operands`, how many leading inputs of a single-op case are fed at run time.
_FED_INPUT_COUNTS = {"runtime": None, "constant": 1, "all-constant": 0}


class Node(NamedTuple):
    """One op call. `inputs` and `output` are tensor names, and `attrs` includes the defaults."""

    op: str
    inputs: tuple[str, ...]
    attrs: dict[str, Any]
    output: str


@dataclass(frozen=True, slots=True, eq=False)
class Case:
    """An immutable test input.

    Attributes:
        inputs: The input values by name; for a single op, in argument order.
        nodes: The op calls in topological order.
        outputs: The names of the tensors that are returned and compared.
        lowering: The selected values of `LOWERING_CHOICES`.
        quantization: Quantization by tensor name, for inputs and node outputs.
        is_graph: Whether the case is stored and reported as a graph.
        constants: The inputs of a graph that are compiled in. For a single op, the lowering
            choice `operands` selects them.
        expected: An output stated by the case's source.
        expects_error: Whether the case is meant to violate a constraint.
        atol: The allowed distance between `expected` and the reference output.
        source: Free text that names the origin of the case.
    """

    inputs: dict[str, np.ndarray]
    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]
    lowering: dict[str, str] = field(default_factory=dict)
    quantization: dict[str, Quantization] = field(default_factory=dict)
    is_graph: bool = False
    constants: frozenset[str] = frozenset()
    expected: np.ndarray | None = None
    expects_error: bool = False
    atol: float | None = None
    source: str | None = None

    @classmethod
    def from_op(
        cls, op: str, inputs: dict[str, np.ndarray], attrs: dict[str, Any], **fields: Any
    ) -> Self:
        """Create a single-op case. `fields` are further attributes of `Case`."""
        return cls(inputs, (Node(op, tuple(inputs), attrs, OUTPUT),), (OUTPUT,), **fields)

    @property
    def op(self) -> str:
        """The op's name, or `GRAPH`."""
        return GRAPH if self.is_graph else self.nodes[0].op

    @property
    def attrs(self) -> dict[str, Any]:
        """The attributes of a single op. A graph has them per node, and none here."""
        return {} if self.is_graph else self.nodes[0].attrs

    @property
    def fed_inputs(self) -> dict[str, np.ndarray]:
        """The inputs that a compiled program receives as arguments; the others are constants."""
        if self.is_graph:
            return {name: x for name, x in self.inputs.items() if name not in self.constants}
        return dict(list(self.inputs.items())[: _FED_INPUT_COUNTS[self.get_choice("operands")]])

    @property
    def input_types(self) -> dict[str, TensorType]:
        return {
            name: TensorType(x.dtype, x.shape, self.quantization.get(name))
            for name, x in self.inputs.items()
        }

    def get_choice(self, name: str) -> str:
        """Return the value of the lowering choice `name`."""
        return self.lowering.get(name, LOWERING_CHOICES[name][0])

    def with_attrs(self, **attrs: Any) -> Self:
        """Return a single-op case with these attributes replaced."""
        (node,) = self.nodes
        return replace(self, nodes=(Node(node.op, node.inputs, node.attrs | attrs, node.output),))

    def with_inputs(self, **inputs: np.ndarray) -> Self:
        """Return the case with these inputs replaced. A changed dtype drops the quantization."""
        retyped = {name for name, x in inputs.items() if x.dtype != self.inputs[name].dtype}
        quantization = {k: v for k, v in self.quantization.items() if k not in retyped}
        if quantization.keys() == {OUTPUT} and len(self.quantization) > 1:
            quantization = {}
        return replace(self, inputs=self.inputs | inputs, quantization=quantization)
