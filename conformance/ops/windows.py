"""Specifications of the convolutions, the pools and `reduce_window`."""

from collections.abc import Callable
from functools import partial

from conformance.core.case import Case
from conformance.generation.arithmetic import inject_axis_size, inject_dtype_mismatch
from conformance.generation.images import inject_wrong_rank
from conformance.generation.padding import inject_wrong_entry_count
from conformance.generation.sampler import MAX_LENGTH, Sampler
from conformance.generation.sequences import replace_item
from conformance.generation.window_cases import (
    draw_conv2d,
    draw_conv2d_transpose,
    draw_pool,
    draw_reduce_window,
)
from conformance.generation.window_shrinking import simplify_window_case
from conformance.ops import register_op
from conformance.ops.spec import OpSpec
from conformance.ops.window_features import (
    EMPTY_FACTORS,
    FILTER_FEATURES,
    GENERAL_WINDOW_FEATURES,
    GROUP_FEATURES,
    SIZE_FEATURES,
    WINDOW_FEATURES,
)
from conformance.oracle.windows import (
    accept_average_pool,
    accept_convolution,
    accept_max_pool,
    accept_reduce_window,
)
from reference_ops._arithmetic import ACTIVATION_RANGES
from reference_ops._windows import PADDING_MODES, REDUCERS
from reference_ops.average_pool2d import average_pool2d
from reference_ops.average_pool2d import infer_shape as infer_average_pool_shape
from reference_ops.conv2d import conv2d
from reference_ops.conv2d import infer_shape as infer_conv2d_shape
from reference_ops.conv2d_transpose import conv2d_transpose
from reference_ops.conv2d_transpose import infer_shape as infer_conv2d_transpose_shape
from reference_ops.max_pool2d import infer_shape as infer_max_pool_shape
from reference_ops.max_pool2d import max_pool2d
from reference_ops.reduce_window import infer_shape as infer_reduce_window_shape
from reference_ops.reduce_window import reduce_window

Invalidator = Callable[[Sampler, Case], Case | None]


def _inject_factor_below_one(name: str, sampler: Sampler, case: Case) -> Case | None:
    if not (factors := case.attrs[name]):
        return None
    index = sampler.draw_int(0, len(factors) - 1)
    return case.with_attrs(**{name: replace_item(factors, index, sampler.choose((0, 0, -1)))})


def _make_factor_invalidators(*names: str) -> dict[str, Invalidator]:
    return {
        "entry_count": lambda sampler, case: inject_wrong_entry_count(
            sampler, case, sampler.choose(names), 1
        ),
        **{f"{name}_below_one": partial(_inject_factor_below_one, name) for name in names},
    }


def _inject_input_channels(sampler: Sampler, case: Case) -> Case:
    return inject_axis_size(case, "x", 3, case.inputs["x"].shape[3] + 1)


def _inject_bias_shape(sampler: Sampler, case: Case) -> Case | None:
    size = len(case.inputs["bias"]) + 1
    return None if case.quantization else inject_axis_size(case, "bias", 0, size)


def _inject_groups(sampler: Sampler, case: Case) -> Case | None:
    """Add one output channel, which the groups then do not divide."""
    if case.quantization or case.attrs["groups"] == 1:
        return None
    size = len(case.inputs["bias"]) + 1
    return inject_axis_size(inject_axis_size(case, "filters", 0, size), "bias", 0, size)


def _inject_output_size(sampler: Sampler, case: Case) -> Case | None:
    axis, size = sampler.draw_int(0, 1), case.attrs["output_size"]
    larger = size[axis] + case.attrs["strides"][axis]
    if larger > MAX_LENGTH:
        return None
    return case.with_attrs(output_size=replace_item(size, axis, larger))


_CONVOLUTION_INVALIDATORS: dict[str, Invalidator] = {
    "input_rank": inject_wrong_rank,
    "filter_rank": lambda sampler, case: case.with_inputs(
        filters=case.inputs["filters"][..., None]
    ),
    "input_channels": _inject_input_channels,
    "bias_shape": _inject_bias_shape,
    "dtype_mismatch": lambda sampler, case: inject_dtype_mismatch(case, "bias"),
}
_ACTIVATION_MODES = {"activation": tuple(ACTIVATION_RANGES)}
_make_spec = partial(OpSpec, family="windows", simplify=simplify_window_case)
_make_pool_spec = partial(
    _make_spec,
    invalidators={
        "input_rank": inject_wrong_rank,
        **_make_factor_invalidators("window", "strides"),
    },
    features=(*SIZE_FEATURES, *WINDOW_FEATURES),
    modes={**_ACTIVATION_MODES, "padding": PADDING_MODES},
)

register_op(
    _make_spec(
        name="conv2d",
        reference=conv2d,
        infer_shape=infer_conv2d_shape,
        generate=draw_conv2d,
        invalidators={
            **_CONVOLUTION_INVALIDATORS,
            **_make_factor_invalidators("strides", "dilations", "input_dilations"),
            "groups": _inject_groups,
        },
        features=(*SIZE_FEATURES, *GENERAL_WINDOW_FEATURES, *FILTER_FEATURES, *GROUP_FEATURES),
        oracle=accept_convolution,
        modes=_ACTIVATION_MODES,
    )
)
register_op(
    _make_spec(
        name="conv2d_transpose",
        reference=conv2d_transpose,
        infer_shape=infer_conv2d_transpose_shape,
        generate=draw_conv2d_transpose,
        invalidators={
            **_CONVOLUTION_INVALIDATORS,
            **_make_factor_invalidators("strides"),
            "output_size": _inject_output_size,
        },
        features=(*SIZE_FEATURES, *WINDOW_FEATURES, *FILTER_FEATURES),
        oracle=accept_convolution,
        modes={**_ACTIVATION_MODES, "padding": PADDING_MODES},
    )
)
register_op(
    _make_spec(
        name="reduce_window",
        reference=reduce_window,
        infer_shape=infer_reduce_window_shape,
        generate=draw_reduce_window,
        invalidators=_make_factor_invalidators("window", "strides", "dilations", "input_dilations"),
        features=(*GENERAL_WINDOW_FEATURES, EMPTY_FACTORS),
        oracle=accept_reduce_window,
        modes={"reduction": tuple(REDUCERS)},
    )
)
register_op(
    _make_pool_spec(
        name="max_pool2d",
        reference=max_pool2d,
        infer_shape=infer_max_pool_shape,
        generate=partial(draw_pool, op="max_pool2d"),
        oracle=accept_max_pool,
    )
)
register_op(
    _make_pool_spec(
        name="average_pool2d",
        reference=average_pool2d,
        infer_shape=infer_average_pool_shape,
        generate=partial(draw_pool, op="average_pool2d"),
        oracle=accept_average_pool,
    )
)
