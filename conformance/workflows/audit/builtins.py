"""The registry of TFLite builtins as calls of the suite's ops, and those that move data."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from conformance.backends.litert.pad_limits import PAD_DTYPES, PAD_MAX_RANK, XNNPACK_MAX_RANK
from conformance.core.case import MAX_RANK
from conformance.core.dtypes import DTYPES
from conformance.core.tensor import Shape
from conformance.workflows.audit.graph import Operand, UncheckedError, format_sizes

_BUILTIN_KERNEL_BACKENDS = ("litert", "litert-ref")
_XNNPACK_BACKEND = "litert-xnnpack"
_MASKS = {
    "begin_mask": "beginMask",
    "end_mask": "endMask",
    "ellipsis_mask": "ellipsisMask",
    "new_axis_mask": "newAxisMask",
    "shrink_axis_mask": "shrinkAxisMask",
}


@dataclass
class NodeOperands:
    """A node, with what is known of its tensors. Of the output, that is what the model states."""

    inputs: list[Operand]
    output: Operand
    options: dict[str, Any]
    # The inputs that have been read as attributes.
    attribute_operands: list[Operand] = field(default_factory=list)

    def get_inputs(self, count: int) -> list[Operand]:
        if len(self.inputs) != count:
            raise UncheckedError(f"it has {len(self.inputs)} inputs, not {count}")
        return self.inputs

    def read_integers(
        self,
        operand: Operand,
        operand_name: str,
        *,
        columns: Shape = (),
        fallback: Callable[[], Sequence[int | None]] = lambda: [None],
    ) -> Any:
        """An operand as a list. `fallback` infers it from the shapes, where it has no value."""
        self.attribute_operands.append(operand)
        if operand.tensor.dtype not in ("int32", "int64"):
            raise UncheckedError(f"its {operand_name} operand is {operand.tensor.dtype}")
        if operand.value is None:
            inferred = list(fallback())
            if None in inferred:
                raise UncheckedError(
                    operand.unknown_reason
                    or f"its {operand_name} operand is known only at run time"
                )
            return inferred
        shape = operand.value.shape
        if not shape or shape[1:] != columns or shape[0] > MAX_RANK:
            raise UncheckedError(f"its {operand_name} operand has the shape {list(shape)}")
        return operand.value.tolist()

    def get_output_sizes(self) -> Sequence[int | None]:
        return [None] if self.output.sizes is None else self.output.sizes

    def get_option(self, name: str) -> Any:
        """An option; the schema's default for each that is read here is zero."""
        return self.options.get(name, 0)


class Call(NamedTuple):
    inputs: Sequence[Operand]
    attrs: dict[str, Any]
    lowering: dict[str, str] | None = None
    # Per backend whose lowering of the case is not this node, why the backend cannot run the node.
    unsupported: dict[str, str] | None = None


class Builtin(NamedTuple):
    op: str
    read: Callable[[NodeOperands], Call]


BUILTINS: dict[str, Builtin] = {}


def register_builtin(
    name: str, op: str
) -> Callable[[Callable[[NodeOperands], Call]], Callable[[NodeOperands], Call]]:
    def register_reader(read: Callable[[NodeOperands], Call]) -> Callable[[NodeOperands], Call]:
        BUILTINS[name] = Builtin(op, read)
        return read

    return register_reader


@register_builtin("RESIZE_BILINEAR", "resize_bilinear")
def _read_resize_bilinear(node: NodeOperands) -> Call:
    # The lowering would add CAST nodes.
    if node.get_inputs(2)[0].tensor.dtype == "float16":
        raise UncheckedError("RESIZE_BILINEAR takes no float16")
    return _read_resize(node)


@register_builtin("RESIZE_NEAREST_NEIGHBOR", "resize_nearest")
def _read_resize(node: NodeOperands) -> Call:
    x, size = node.get_inputs(2)
    attrs = {
        "size": node.read_integers(
            size, "size", fallback=lambda: node.get_output_sizes()[1:3] or [None]
        ),
        "align_corners": bool(node.get_option("alignCorners")),
        "half_pixel_centers": bool(node.get_option("halfPixelCenters")),
    }
    return Call([x], attrs)


def _read_edge_padding(node: NodeOperands, paddings: Operand) -> dict[str, list[int]]:
    pairs = node.read_integers(paddings, "paddings", columns=(2,))
    return {"low": [low for low, _ in pairs], "high": [high for _, high in pairs]}


@register_builtin("PAD", "pad")
@register_builtin("PADV2", "pad")
def _read_pad(node: NodeOperands) -> Call:
    x, paddings, *padding_values = node.get_inputs(3 if len(node.inputs) > 2 else 2)
    edges = _read_edge_padding(node, paddings)
    if x.tensor.dtype not in PAD_DTYPES or len(x.shape) > XNNPACK_MAX_RANK:
        raise UncheckedError(f"LiteRT has no PAD of {x.tensor.dtype} at rank {len(x.shape)}")
    if min(edges["low"] + edges["high"], default=0) < 0:
        raise UncheckedError("its paddings are negative, which PAD refuses")
    value = _convert_to_scalar(padding_values[0]) if padding_values else make_zero_scalar(x)
    unsupported = {}
    if len(x.shape) > PAD_MAX_RANK:
        reason = f"the built-in PAD takes up to {PAD_MAX_RANK} axes"
        unsupported = dict.fromkeys(_BUILTIN_KERNEL_BACKENDS, reason)
    if padding_values or not paddings.tensor.is_constant or paddings.tensor.dtype != "int32":
        unsupported[_XNNPACK_BACKEND] = "XNNPACK takes only PAD with constant int32 paddings"
    attrs = edges | {"interior": [0] * len(edges["low"])}
    return Call([x, value], attrs, {"pad_kernel": "edge"}, unsupported)


def make_zero_scalar(x: Operand) -> Operand:
    """Return the scalar that PAD fills with: 0, or the zero point of `x`."""
    quantization = x.tensor.quantization
    zero = np.array(np.min(quantization.zero_point) if quantization else 0)
    return Operand(x.tensor, (), zero.astype(DTYPES[x.tensor.dtype]))


def _convert_to_scalar(operand: Operand) -> Operand:
    """The kernels take one element at any rank as a padding value."""
    if set(operand.shape) != {1}:
        return operand
    return reshape_operand(operand, ())


def reshape_operand(operand: Operand, shape: Shape) -> Operand:
    """Return `operand` with its elements in `shape`."""
    if math.prod(shape) != math.prod(operand.shape):
        raise UncheckedError(f"its input of shape {[*operand.shape]} cannot be read as {[*shape]}")
    value = None if operand.value is None else operand.value.reshape(shape)
    return Operand(operand.tensor, shape, value, operand.unknown_reason)


@register_builtin("STABLEHLO_PAD", "pad")
def _read_stablehlo_pad(node: NodeOperands) -> Call:
    x, value = node.get_inputs(2)
    fields = {"low": "edgePaddingLow", "high": "edgePaddingHigh", "interior": "interiorPadding"}
    vectors = {name: node.options.get(option) for name, option in fields.items()}
    return Call(
        [x, _convert_to_scalar(value)],
        {k: [] if v is None else v[: MAX_RANK + 1].tolist() for k, v in vectors.items()},
        unsupported={_XNNPACK_BACKEND: "XNNPACK takes PAD, not STABLEHLO_PAD"},
    )


@register_builtin("MIRROR_PAD", "mirror_pad")
def _read_mirror_pad(node: NodeOperands) -> Call:
    x, paddings = node.get_inputs(2)
    mode = {0: "reflect", 1: "symmetric"}.get(node.get_option("mode"), "unknown")
    return Call([x], _read_edge_padding(node, paddings) | {"mode": mode})


def _compute_ratios(sizes: Sequence[int | None], shape: Shape, offset: int = 0) -> list[int | None]:
    """Per axis, the factor from `shape` to `sizes`, after `offset` is taken from both."""
    return [
        (size - offset) // (n - offset) if size is not None and n > offset else None
        for size, n in zip(sizes, shape, strict=False)
    ]


@register_builtin("DILATE", "dilate")
def _read_dilate(node: NodeOperands) -> Call:
    x, dilations, value = node.get_inputs(3)

    def infer_dilations() -> list[int | None]:
        # No factor changes an axis of size 1.
        ratios = _compute_ratios(node.get_output_sizes(), x.shape, offset=1)
        return [1 if n == 1 else ratio for n, ratio in zip(x.shape, ratios, strict=False)]

    factors = node.read_integers(dilations, "dilations", fallback=infer_dilations)
    return Call([x, _convert_to_scalar(value)], {"dilations": factors})


@register_builtin("TILE", "tile")
def _read_tile(node: NodeOperands) -> Call:
    x, multiples = node.get_inputs(2)
    counts = node.read_integers(
        multiples, "multiples", fallback=lambda: _compute_ratios(node.get_output_sizes(), x.shape)
    )
    return Call([x], {"multiples": counts})


@register_builtin("BROADCAST_TO", "broadcast_to")
def _read_broadcast_to(node: NodeOperands) -> Call:
    x, shape = node.get_inputs(2)
    return Call([x], {"shape": node.read_integers(shape, "shape", fallback=node.get_output_sizes)})


@register_builtin("GATHER", "gather")
def _read_gather(node: NodeOperands) -> Call:
    return Call(
        node.get_inputs(2),
        {"axis": node.get_option("axis"), "batch_dims": node.get_option("batchDims")},
    )


@register_builtin("GATHER_ND", "gather_nd")
def _read_gather_nd(node: NodeOperands) -> Call:
    return Call(node.get_inputs(2), {})


@register_builtin("SCATTER_ND", "scatter_nd")
def _read_scatter_nd(node: NodeOperands) -> Call:
    *inputs, shape = node.get_inputs(3)
    return Call(
        inputs, {"shape": node.read_integers(shape, "shape", fallback=node.get_output_sizes)}
    )


@register_builtin("DYNAMIC_UPDATE_SLICE", "dynamic_update_slice")
def _read_dynamic_update_slice(node: NodeOperands) -> Call:
    return Call(node.get_inputs(3), {})


@register_builtin("STRIDED_SLICE", "strided_slice")
def _read_strided_slice(node: NodeOperands) -> Call:
    x, *operands = node.get_inputs(4)
    if node.get_option("offset"):
        raise UncheckedError(
            "its `offset` option, which makes `end` a length, is not part of the op"
        )
    named = zip(("begin", "end", "strides"), operands, strict=True)
    attrs = {name: node.read_integers(operand, name) for name, operand in named}
    return Call([x], attrs | {name: node.get_option(option) for name, option in _MASKS.items()})


@register_builtin("CONCATENATION", "concat")
def _read_concatenation(node: NodeOperands) -> Call:
    if node.get_option("fusedActivationFunction"):
        raise UncheckedError("it has a fused activation")
    return Call(node.get_inputs(len(node.inputs) or 1), {"axis": node.get_option("axis")})


@register_builtin("TRANSPOSE", "transpose")
def _read_transpose(node: NodeOperands) -> Call:
    x, permutation = node.get_inputs(2)

    def infer_permutation() -> list[int | None]:
        shape = x.shape
        return [
            shape.index(n) if n and shape.count(n) == 1 else None for n in node.get_output_sizes()
        ]

    return Call(
        [x],
        {"permutation": node.read_integers(permutation, "permutation", fallback=infer_permutation)},
    )


@register_builtin("REVERSE_V2", "reverse")
def _read_reverse(node: NodeOperands) -> Call:
    x, axes = node.get_inputs(2)
    return Call([x], {"axes": node.read_integers(axes, "axis")})


@register_builtin("DEPTH_TO_SPACE", "depth_to_space")
def _read_depth_to_space(node: NodeOperands) -> Call:
    return Call(node.get_inputs(1), {"block_size": node.get_option("blockSize")})


@register_builtin("RESHAPE", "reshape")
def _read_reshape(node: NodeOperands) -> Call:
    x, *operands = node.get_inputs(2 if len(node.inputs) > 1 else 1)
    if operands:
        shape = node.read_integers(operands[0], "shape", fallback=node.get_output_sizes)
    else:
        shape = format_sizes(node.output.sizes)
    return Call([x], {"shape": shape})


@register_builtin("SQUEEZE", "reshape")
def _read_squeeze(node: NodeOperands) -> Call:
    (x,) = node.get_inputs(1)
    squeezed_axes = node.options.get("squeezeDims")
    axes = {
        axis % (len(x.shape) or 1)
        for axis in ([] if squeezed_axes is None else squeezed_axes.tolist())
    }
    shape = [n for axis, n in enumerate(x.shape) if n != 1 or (axes and axis not in axes)]
    return Call([x], {"shape": shape}, {"litert_builtin": "SQUEEZE"})


def _insert_axis(shape: Shape, axis: int) -> Shape:
    index = axis % (len(shape) + 1)
    return (*shape[:index], 1, *shape[index:])


@register_builtin("EXPAND_DIMS", "reshape")
def _read_expand_dims(node: NodeOperands) -> Call:
    x, operand = node.get_inputs(2)
    (axis,) = node.read_integers(reshape_operand(operand, (1,)), "axis")
    return Call([x], {"shape": [*_insert_axis(x.shape, axis)]}, {"litert_builtin": "EXPAND_DIMS"})


@register_builtin("PACK", "concat")
def _read_pack(node: NodeOperands) -> Call:
    axis, operands = node.get_option("axis"), node.get_inputs(len(node.inputs) or 1)
    parts = [reshape_operand(x, _insert_axis(x.shape, axis)) for x in operands]
    return Call(parts, {"axis": axis}, {"litert_builtin": "PACK"})


@register_builtin("SLICE", "dynamic_slice")
def _read_slice(node: NodeOperands) -> Call:
    x, begin, size = node.get_inputs(3)
    sizes = node.read_integers(size, "size", fallback=node.get_output_sizes)
    if -1 in sizes:
        axes = zip(sizes, x.shape, node.read_integers(begin, "begin"), strict=False)
        sizes = [length - start if n == -1 else n for n, length, start in axes]
    node.attribute_operands[:] = [begin]
    return Call([x, begin], {"slice_sizes": sizes})


def _read_blocks(edges_name: str, node: NodeOperands) -> Call:
    x, block_shape, edges = node.get_inputs(3)
    attrs = {"block_shape": node.read_integers(block_shape, "block_shape")}
    return Call([x], attrs | {edges_name: node.read_integers(edges, edges_name, columns=(2,))})


register_builtin("SPACE_TO_BATCH_ND", "space_to_batch")(partial(_read_blocks, "paddings"))
register_builtin("BATCH_TO_SPACE_ND", "batch_to_space")(partial(_read_blocks, "crops"))
