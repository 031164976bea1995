"""Builtins that are special cases of an op, such as SQUARE of `multiply`.

The lowering choice `litert_builtin` names one. Its function returns None for a call that the
builtin cannot express, and the op's usual lowering then applies.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

if TYPE_CHECKING:
    from conformance.backends.litert.model import Model, Tensor


def _is_scalar_of(value: np.ndarray | None, expected: float) -> bool:
    return value is not None and value.shape == () and bool(value == expected)


def _lower_square(model: "Model", x: "Tensor", y: "Tensor", *, activation: str) -> "Tensor | None":
    first, second = model.input_values
    is_same = x is y or (first is not None and np.array_equal(first, second))  # type: ignore[arg-type]
    if not is_same or activation != "none" or x.dtype != np.float32:
        return None
    return model.add_node("SQUARE", [x])


def _lower_neg(model: "Model", x: "Tensor", y: "Tensor", *, activation: str) -> "Tensor | None":
    if not _is_scalar_of(model.input_values[1], -1) or activation != "none" or x.quantization:
        return None
    return model.add_node("NEG", [x])


def _lower_clamp(
    builtin: str, model: "Model", x: "Tensor", y: "Tensor", *, activation: str
) -> "Tensor | None":
    zero = y.quantization.zero_point if y.quantization else 0
    if not _is_scalar_of(model.input_values[1], zero) or activation != builtin.lower():
        return None
    return model.add_node(builtin, [x], quantization=model.output_quantization)


def _lower_select(model: "Model", condition: "Tensor", x: "Tensor", y: "Tensor") -> "Tensor | None":
    if not condition.shape == x.shape == y.shape:
        return None
    return model.add_node("SELECT", [condition, x, y], like=x)


def _find_unit_axes(longer: Sequence[int], shorter: Sequence[int]) -> list[int] | None:
    """The axes of size 1 whose removal turns `longer` into `shorter`, if there are such."""
    remaining, axes = list(shorter), []
    for axis, size in enumerate(longer):
        if remaining[:1] == [size]:
            del remaining[0]
        elif size == 1:
            axes.append(axis)
        else:
            return None
    return None if remaining else axes


def _lower_squeeze(model: "Model", x: "Tensor", *, shape: Sequence[int]) -> "Tensor | None":
    if not (axes := _find_unit_axes(x.shape, shape)):
        return None
    return model.add_node("SQUEEZE", [x], schema.SqueezeOptionsT(squeezeDims=axes))


def _lower_expand_dims(model: "Model", x: "Tensor", *, shape: Sequence[int]) -> "Tensor | None":
    axes = _find_unit_axes(shape, x.shape)
    if not axes or len(axes) > 1:
        return None
    return model.add_node("EXPAND_DIMS", [x, model.add_operand(axes[0])])


def _lower_pack(model: "Model", *xs: "Tensor", axis: int) -> "Tensor | None":
    """The inputs lose the joined axis, so no other node may read them."""
    if len(model.tensors) > len(xs) or not model.output_type or any(x.shape[axis] != 1 for x in xs):
        return None
    for x in xs:
        x.shape = tuple(np.delete(x.shape, axis).tolist())
        if x.index in model.feeds:
            model.feeds[x.index] = model.feeds[x.index].reshape(x.shape)
    return model.add_node("PACK", xs, schema.PackOptionsT(valuesCount=len(xs), axis=axis))


# By builtin and op.
SPECIAL_BUILTINS: dict[tuple[str, str], Callable[..., Any]] = {
    ("EXPAND_DIMS", "reshape"): _lower_expand_dims,
    ("NEG", "multiply"): _lower_neg,
    ("PACK", "concat"): _lower_pack,
    ("RELU6", "add"): partial(_lower_clamp, "RELU6"),
    ("RELU_N1_TO_1", "add"): partial(_lower_clamp, "RELU_N1_TO_1"),
    ("SELECT", "select"): _lower_select,
    ("SQUARE", "multiply"): _lower_square,
    ("SQUEEZE", "reshape"): _lower_squeeze,
}
