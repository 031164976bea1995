"""The arithmetic with which a model computes sizes from the results of SHAPE."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from conformance.core.dtypes import DTYPES
from conformance.workflows.audit.graph import Node, Operand, Tensor

# Enough for any shape or list of paddings, and for short runs of indices.
MAX_FOLDED_ELEMENTS = 4096


def _fold_slice(x: np.ndarray, begin: np.ndarray, size: np.ndarray) -> np.ndarray:
    spans = zip(begin.tolist(), size.tolist(), strict=True)
    return x[tuple(slice(start, None if n < 0 else start + n) for start, n in spans)]


def _fold_range(start: np.ndarray, limit: np.ndarray, delta: np.ndarray) -> np.ndarray:
    if not abs((limit.item() - start.item()) / delta.item()) <= MAX_FOLDED_ELEMENTS:
        raise ValueError
    return np.arange(start.item(), limit.item(), delta.item())


def _make_reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda options, x, axes: function(
        x, tuple(axes.ravel().tolist()), keepdims=options["keepDims"]
    )


def _ignore_options(function: Callable[..., Any], count: int) -> Callable[..., Any]:
    # A ufunc would take one more input as its `out` array.
    return lambda options, *inputs: function(*inputs[:count])


_BINARY: dict[str, Callable[..., Any]] = {
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    # The cast to the output's dtype truncates an integer quotient, as the kernel does.
    "DIV": np.divide,
    "FLOOR_DIV": np.floor_divide,
    "FLOOR_MOD": np.mod,
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
    "EQUAL": np.equal,
    "NOT_EQUAL": np.not_equal,
    "LESS": np.less,
    "GREATER": np.greater,
    "RESHAPE": lambda x, shape: x.reshape(shape.tolist()),
    "EXPAND_DIMS": lambda x, axis: np.expand_dims(x, axis.item()),
    "FILL": lambda shape, value: np.broadcast_to(value, shape.tolist()),
    "BROADCAST_ARGS": lambda first, second: np.broadcast_shapes(first.tolist(), second.tolist()),
}
_UNARY: dict[str, Callable[..., Any]] = {
    "CAST": np.asarray,
    # Only of float16 constants: no quantized tensor is folded.
    "DEQUANTIZE": np.asarray,
    "NEG": np.negative,
    "FLOOR": np.floor,
    "CEIL": np.ceil,
    "ROUND": np.rint,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _ignore_options(function, 1) for name, function in _UNARY.items()},
    **{name: _ignore_options(function, 2) for name, function in _BINARY.items()},
    "SELECT_V2": _ignore_options(np.where, 3),
    "SLICE": _ignore_options(_fold_slice, 3),
    "RANGE": _ignore_options(_fold_range, 3),
    "SUM": _make_reduction(np.sum),
    "REDUCE_PROD": _make_reduction(np.prod),
    "PACK": lambda options, *inputs: np.stack(inputs, options["axis"]),
    "UNPACK": lambda options, x: np.moveaxis(x, options["axis"], 0),
}


def is_small(operand: Operand) -> bool:
    return operand.value is not None and operand.value.size <= MAX_FOLDED_ELEMENTS


@np.errstate(all="ignore")
def fold_node(node: Node, inputs: Sequence[Operand], outputs: Sequence[Tensor]) -> list[np.ndarray]:
    """The value of each output; none unless they follow from constants and shapes."""
    tensors = [*outputs, *(operand.tensor for operand in inputs)]
    if not inputs or not outputs or any(tensor.dtype not in DTYPES for tensor in outputs):
        return []
    dtype = DTYPES[outputs[0].dtype]
    if node.builtin in ("SHAPE", "RANK") and inputs[0].has_shape:
        shape = inputs[0].shape
        return [np.array(shape if node.builtin == "SHAPE" else len(shape)).astype(dtype)]
    if (
        node.builtin in _FUNCTIONS
        and all(map(is_small, inputs))
        and not any(tensor.quantization for tensor in tensors)
        and not node.options.get("fusedActivationFunction")
    ):
        # A node that NumPy refuses is one that the runtime refuses too.
        with suppress(ArithmeticError, LookupError, TypeError, ValueError):
            result = np.asarray(_FUNCTIONS[node.builtin](node.options, *(x.value for x in inputs)))
            if math.prod(result.shape) <= MAX_FOLDED_ELEMENTS:
                parts = result if node.builtin == "UNPACK" else [result]
                return [np.array(part).astype(dtype) for part in parts]
    return []
