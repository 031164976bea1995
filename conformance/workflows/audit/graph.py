"""A model as plain values."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from conformance.core.tensor import Quantization, Shape

# None stands for a size that is not known.
Sizes = tuple[int | None, ...]


def matches_sizes(shape: Shape, sizes: Sizes | None) -> bool:
    if sizes is None:
        return True
    return len(shape) == len(sizes) and all(
        b in (None, a) for a, b in zip(shape, sizes, strict=True)
    )


def format_sizes(sizes: Sizes | None) -> list[int]:
    """Sizes as TFLite's tools print them."""
    return [-1 if n is None else n for n in sizes or ()]


class UncheckedError(Exception):
    """The reason why a node has no equivalent case."""


@dataclass(frozen=True, slots=True, eq=False)
class Tensor:
    name: str
    # In lower case, so that it is the suite's name wherever the suite has the dtype.
    dtype: str
    # A converter writes 1 for each dynamic size.
    stored_shape: Shape
    # The sizes that hold for every input; None if even the rank is dynamic.
    static_sizes: Sizes | None
    quantization: Quantization | None
    is_constant: bool
    # A view of the file. A constant has none if it is packed, sparse or in another file.
    value: np.ndarray | None
    # The axis along which per-axis quantization runs.
    quantized_axis: int = 0

    @property
    def is_dynamic(self) -> bool:
        return self.static_sizes is None or None in self.static_sizes


class Node(NamedTuple):
    builtin: str
    # Tensor numbers, without the optional inputs that are left out.
    inputs: list[int]
    outputs: list[int]
    # The fields of its options table, as the schema's Python classes spell them.
    options: dict[str, Any]


class Subgraph(NamedTuple):
    tensors: list[Tensor]
    inputs: list[int]
    nodes: list[Node]


class Entry(NamedTuple):
    """A subgraph that users call; the others are called by control flow."""

    subgraph: int
    signature: str | None
    # Tensor numbers, by the names that the caller uses.
    inputs: dict[str, int]


class Graph(NamedTuple):
    path: Path
    subgraphs: list[Subgraph]
    entries: list[Entry]


@dataclass(frozen=True, slots=True, eq=False)
class Operand:
    """What is known of a tensor at one size of the model's inputs."""

    tensor: Tensor
    sizes: Sizes | None
    # A constant's, or one that follows from shapes.
    value: np.ndarray | None = None
    # Why a size is not known.
    unknown_reason: str = ""

    @property
    def has_shape(self) -> bool:
        return self.sizes is not None and None not in self.sizes

    @property
    def shape(self) -> Shape:
        if self.sizes is None or None in self.sizes:
            raise UncheckedError(self.unknown_reason)
        return tuple(n for n in self.sizes if n is not None)
