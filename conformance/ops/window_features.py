"""Features of the window ops."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from conformance.core.case import Case
from conformance.core.tensor import Shape
from conformance.core.windows import get_padding_mode, uses_depthwise_kernel
from conformance.ops.features import BIAS_DTYPE, Feature, make_lowering_feature
from conformance.ops.image_features import IMAGE_FEATURES
from conformance.oracle.windows import get_window_axes
from reference_ops._windows import WindowAxis


@lru_cache(maxsize=1)
def _get_axes(case: Case) -> list[WindowAxis]:
    axes = get_window_axes(case.inputs.values(), case.attrs)
    return axes[1:3] if case.op.endswith("pool2d") else axes


def _make_any_axis_feature(
    name: str, description: str, test: Callable[[WindowAxis], bool]
) -> Feature:
    return Feature(name, bool, description, lambda case, x, shape: any(map(test, _get_axes(case))))


def _make_maximum_feature(
    name: str, description: str, measure: Callable[[WindowAxis], int]
) -> Feature:
    return Feature(
        name, int, description, lambda case, x, shape: max(map(measure, _get_axes(case)), default=1)
    )


def _get_padding_mode(case: Case) -> str:
    axes, attrs = _get_axes(case), case.attrs
    sizes, window = [axis.size for axis in axes], [axis.window for axis in axes]
    geometry = (attrs[name] for name in ("strides", "padding", "dilations", "input_dilations"))
    return get_padding_mode(sizes, window, *geometry).lower()


def _count_window_reads(case: Case, x: np.ndarray, shape: Shape) -> int:
    filters = case.inputs.get("filters")
    return math.prod(shape) * math.prod(
        case.attrs["window"] if filters is None else filters.shape[1:]
    )


def _get_grouping(case: Case) -> str:
    if case.attrs["groups"] == 1:
        return "regular"
    return "depthwise" if case.inputs["filters"].shape[3] == 1 else "grouped"


WINDOW_FEATURES = (
    Feature(
        "taps",
        int,
        "the number of taps in a window",
        lambda case, x, shape: math.prod(axis.window for axis in _get_axes(case)),
    ),
    _make_maximum_feature(
        "largest_window", "the most taps along one axis", lambda axis: axis.window
    ),
    _make_maximum_feature("largest_stride", "the largest stride", lambda axis: axis.stride),
    _make_any_axis_feature(
        "pads", "an axis has positive padding", lambda axis: max(axis.low, axis.high) > 0
    ),
    _make_any_axis_feature(
        "stride_exceeds_window",
        "a stride is larger than the dilated window",
        lambda axis: axis.stride > axis.dilated_window,
    ),
    _make_any_axis_feature(
        "window_exceeds_input",
        "the dilated window is larger than the dilated input along an axis",
        lambda axis: axis.dilated_window > axis.dilated_size,
    ),
    _make_any_axis_feature(
        "window_exceeds_padded_input",
        "no window fits along an axis",
        lambda axis: not axis.output_size,
    ),
    Feature(
        "window_reads", int, "the number of terms in all windows together", _count_window_reads
    ),
    _make_any_axis_feature(
        "negative_window_count",
        "the dilated window exceeds the padded input by two strides or more",
        lambda axis: axis.dilated_window - axis.padded_size >= 2 * axis.stride,
    ),
)

# Of the ops that have StableHLO's attributes.
GENERAL_WINDOW_FEATURES = (
    *WINDOW_FEATURES,
    Feature(
        "padding_mode",
        str,
        "`valid` or `same` if that mode gives the padding of an undilated input, else `explicit`",
        lambda case, x, shape: _get_padding_mode(case),
    ),
    _make_any_axis_feature(
        "dilates_window", "an entry of `dilations` is over 1", lambda axis: axis.dilation > 1
    ),
    _make_any_axis_feature(
        "dilates_input",
        "an entry of `input_dilations` is over 1",
        lambda axis: axis.input_dilation > 1,
    ),
    _make_any_axis_feature(
        "crops", "an axis has negative padding", lambda axis: min(axis.low, axis.high) < 0
    ),
    _make_any_axis_feature(
        "dilates_empty_axis",
        "an empty axis has an input dilation over 1",
        lambda axis: axis.size == 0 and axis.input_dilation > 1,
    ),
    _make_maximum_feature(
        "largest_dilation", "the largest entry of `dilations`", lambda axis: axis.dilation
    ),
    Feature(
        "smallest_padded_size",
        int,
        "the shortest windowed axis after dilation and padding; negative if a crop exceeds it",
        lambda case, x, shape: min((axis.padded_size for axis in _get_axes(case)), default=1),
    ),
)

EMPTY_FACTORS = Feature(
    "empty_factors",
    bool,
    "`strides`, `dilations` or `input_dilations` has no entry",
    lambda case, x, shape: (
        not all(len(case.attrs[name]) for name in ("strides", "dilations", "input_dilations"))
    ),
    includes_invalid=True,
)

# The sizes of the input and of the output.
SIZE_FEATURES = tuple(feature for feature in IMAGE_FEATURES if feature.value_type is int)

FILTER_FEATURES = (
    Feature("output_channels", int, "of the output", lambda case, x, shape: shape[3]),
    Feature(
        "per_channel",
        bool,
        "the filters have a scale per output channel",
        lambda case, x, shape: bool(case.quantization) and case.quantization["filters"].is_per_axis,
    ),
    BIAS_DTYPE,
)

GROUP_FEATURES = (
    Feature(
        "grouping",
        str,
        "`regular` for one group, `depthwise` for one input channel per group, else `grouped`",
        lambda case, x, shape: _get_grouping(case),
    ),
    Feature(
        "group_channels",
        int,
        "the number of input channels per group",
        lambda case, x, shape: case.inputs["filters"].shape[3],
    ),
    Feature(
        "depth_multiplier",
        int,
        "the number of output channels per group",
        lambda case, x, shape: shape[3] // case.attrs["groups"],
    ),
    make_lowering_feature("conv_kernel", "`auto`, `general` or `depthwise`"),
    Feature(
        "depthwise_kernel",
        bool,
        "`conv_kernel` selects a runtime's depthwise op",
        lambda case, x, shape: uses_depthwise_kernel(
            case.get_choice("conv_kernel"), case.inputs["filters"].shape, case.attrs["groups"]
        ),
    ),
)
