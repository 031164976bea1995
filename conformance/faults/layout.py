"""Fault models of `concat`, `depth_to_space`, `reverse` and `transpose`."""

from collections.abc import Sequence

import numpy as np

from conformance.faults import register_fault_models
from conformance.faults.model import FaultModel, OpCall, fault_model
from conformance.faults.shared import gather_flat, integers_through_float32
from reference_ops.concat import concat


@fault_model("moves bools four at a time, as if they were float32")
def bools_moved_as_floats(call: OpCall) -> np.ndarray:
    x = call.x
    if x.dtype != bool or not x.size:
        return call.run_reference()
    word, byte = np.divmod(np.arange(x.size).reshape(x.shape), 4)
    sources = call.run_reference(np.arange(x.size).reshape(x.shape))
    return gather_flat(x, np.asarray(4 * sources.take(word) + byte))


@fault_model("joins the inputs in reverse order")
def inputs_reversed(call: OpCall) -> np.ndarray:
    return call.run_reference(*call.inputs[::-1])


@fault_model("joins the whole buffers, whatever the axis")
def joins_buffers(call: OpCall) -> np.ndarray:
    return concat(*map(np.ravel, call.inputs)).reshape(call.run_reference().shape)


def _concat_at_offsets(xs: Sequence[np.ndarray], axis: int, starts: Sequence[int]) -> np.ndarray:
    result = np.zeros_like(concat(*xs, axis=axis))
    for x, start in zip(xs, starts, strict=False):
        window = np.moveaxis(result, axis, 0)[start : start + x.shape[axis]]
        window[...] = np.moveaxis(x, axis, 0)[: len(window)]
    return result


@fault_model("places each input as if all had the size of the first")
def equal_sizes_assumed(call: OpCall) -> np.ndarray:
    xs, axis = call.inputs, call.attrs["axis"]
    return _concat_at_offsets(xs, axis, [i * xs[0].shape[axis] for i in range(len(xs))])


@fault_model("starts each input at the size of the one before, not at the sum of all before")
def offset_not_summed(call: OpCall) -> np.ndarray:
    axis = call.attrs["axis"]
    return _concat_at_offsets(call.inputs, axis, [0, *(x.shape[axis] for x in call.inputs)])


@fault_model("stops at the first empty input")
def stops_at_empty_input(call: OpCall) -> np.ndarray:
    axis = call.attrs["axis"]
    sizes = [x.shape[axis] for x in call.inputs]
    return _concat_at_offsets(
        call.inputs, axis, np.cumsum([0, *sizes])[: [*sizes, 0].index(0)].tolist()
    )


def _make_axis_order_fault(name: str, description: str, depth: str, order: str) -> FaultModel:
    """`depth` and `order` list axes: i and j are the block row and column, c is the channel."""

    def predict_output(call: OpCall) -> np.ndarray:
        shape = call.shape
        sizes = [shape[3] if letter == "c" else call.attrs["block_size"] for letter in depth]
        axes = [f"nhw{depth}".index(letter) for letter in order]
        return call.x.reshape(*call.x.shape[:3], *sizes).transpose(axes).reshape(shape)

    return FaultModel(name, description, predict_output)


@fault_model("reads every image from the first of the batch")
def first_image_only(call: OpCall) -> np.ndarray:
    return call.run_reference(call.x[:1].repeat(len(call.x), 0))


@fault_model("reverses only the first listed axis")
def first_axis_only(call: OpCall) -> np.ndarray:
    return call.run_reference(axes=call.attrs["axes"][:1])


@fault_model("reverses every axis when none is listed")
def no_axes_means_all(call: OpCall) -> np.ndarray:
    return call.run_reference(axes=call.attrs["axes"] or range(call.x.ndim))


@fault_model("skips axes that are counted from the back")
def negative_axes_skipped(call: OpCall) -> np.ndarray:
    return call.run_reference(axes=[axis for axis in call.attrs["axes"] if axis >= 0])


@fault_model("also reverses the axes between the listed ones")
def axes_between_reversed(call: OpCall) -> np.ndarray:
    listed = [axis % call.x.ndim for axis in call.attrs["axes"]]
    return call.run_reference(axes=range(min(listed, default=0), max(listed, default=-1) + 1))


@fault_model("reads index n - i in place of n - 1 - i")
def off_by_one(call: OpCall) -> np.ndarray:
    axes = call.attrs["axes"]
    return np.roll(call.run_reference(), 1, axes) if axes else call.x


@fault_model("swaps pairs from both ends and leaves the middle of an odd axis zero")
def middle_skipped(call: OpCall) -> np.ndarray:
    result = call.run_reference()
    for axis in call.attrs["axes"]:
        if call.x.shape[axis] % 2:
            np.moveaxis(result, axis, 0)[call.x.shape[axis] // 2] = 0
    return result


@fault_model("applies the inverse permutation")
def inverse_permutation(call: OpCall) -> np.ndarray:
    return call.x.transpose(np.argsort([axis % call.x.ndim for axis in call.attrs["permutation"]]))


@fault_model("sets the shape but moves no element")
def only_reshapes(call: OpCall) -> np.ndarray:
    return call.x.reshape(call.x.transpose(call.attrs["permutation"]).shape)


@fault_model("moves the elements but keeps the input's shape")
def keeps_shape(call: OpCall) -> np.ndarray:
    return call.x.transpose(call.attrs["permutation"]).reshape(call.x.shape)


@fault_model("copies whole rows even when the last axis moves")
def last_axis_taken_as_contiguous(call: OpCall) -> np.ndarray:
    x = call.x
    sources: np.ndarray = np.arange(x.size).reshape(x.shape).transpose(call.attrs["permutation"])
    if x.ndim:
        sources = sources[..., :1] + np.arange(sources.shape[-1])
    return np.asarray(x.take(sources, mode="clip"))


@fault_model("works in blocks of 4 by 4 and leaves the remaining corner zero")
def block_corner_skipped(call: OpCall) -> np.ndarray:
    result = call.run_reference()
    if call.x.ndim > 1 and min(result.shape[-2:]) > 4:
        result[..., result.shape[-2] // 4 * 4 :, result.shape[-1] // 4 * 4 :] = 0
    return result


@fault_model("copies the first 16 by 16 tile of bytes without transposing it")
def byte_tile_not_transposed(call: OpCall) -> np.ndarray:
    x = call.x
    result = call.run_reference()
    order = [axis % x.ndim for axis in call.attrs["permutation"]]
    if x.ndim > 1 and x.itemsize == 1 and order[-1] != x.ndim - 1:
        tile = np.moveaxis(result, order.index(x.ndim - 1), -2)[..., :16, :16]
        if tile.shape[-2:] == (16, 16):
            tile[...] = tile.swapaxes(-1, -2).copy()
    return result


@fault_model("conjugates complex values")
def conjugates(call: OpCall) -> np.ndarray:
    return np.asarray(call.x.conj() if call.x.dtype.kind == "c" else call.x).transpose(
        call.attrs["permutation"]
    )


register_fault_models(
    "concat",
    inputs_reversed,
    joins_buffers,
    equal_sizes_assumed,
    offset_not_summed,
    stops_at_empty_input,
)
register_fault_models(
    "depth_to_space",
    _make_axis_order_fault(
        "channels_first", "reads the depth in PixelShuffle's order", "cij", "nhiwjc"
    ),
    _make_axis_order_fault(
        "block_transposed", "swaps the rows and columns of a block", "jic", "nhiwjc"
    ),
    _make_axis_order_fault("only_reshapes", "sets the shape but moves no element", "ijc", "nhwijc"),
    _make_axis_order_fault("tiles_images", "lays whole images side by side", "ijc", "nihjwc"),
    first_image_only,
)
register_fault_models(
    "reverse",
    first_axis_only,
    no_axes_means_all,
    negative_axes_skipped,
    axes_between_reversed,
    off_by_one,
    middle_skipped,
    integers_through_float32,
    bools_moved_as_floats,
)
register_fault_models(
    "transpose",
    inverse_permutation,
    only_reshapes,
    keeps_shape,
    last_axis_taken_as_contiguous,
    block_corner_skipped,
    byte_tile_not_transposed,
    conjugates,
)
