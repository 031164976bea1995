"""Window geometries: what real models use, and what only StableHLO's general form can express."""

import math
from collections.abc import Sequence

from conformance.generation.extremes import draw_extreme_size
from conformance.generation.sampler import Sampler
from reference_ops._windows import PADDING_MODES, WindowAxis

# The most taps that a case may read, as a multiple of the sampler's element budget.
_TAPS_PER_ELEMENT = 30
# The most taps in any case, unless its input alone has more elements.
_MAX_TAPS = 12_000_000
# Compilers rewrite these degenerate windows as a reduction, a reshape, a slice, a pad or a scan.
# Independent choices of the attributes would rarely give one.
_UNPADDED_PATTERNS = ("whole_axis", "whole_axis", "tiles", "stride")
_PADDED_PATTERNS = ("crop", "crop", "pad", "input_dilation", "cumulative")


def get_tap_budget(sampler: Sampler, element_count: int) -> int:
    """The most multiply-adds or window reads for an input of `element_count` elements."""
    return max(
        min(max(_TAPS_PER_ELEMENT * sampler.budget, 9 * element_count), _MAX_TAPS), element_count
    )


def draw_window_axes(
    sampler: Sampler,
    sizes: Sequence[int],
    channel_count: int,
    *,
    is_general: bool,
    is_image: bool = True,
    max_taps: float = math.inf,
) -> tuple[list[WindowAxis], str]:
    """One `WindowAxis` per size, and their padding mode: `valid`, `same` or `explicit`.

    Args:
        sampler: The source of random choices.
        sizes: The input's lengths along the windowed axes.
        channel_count: The number of elements per position, which counts toward the cost.
        is_general: Whether the op has dilations and explicit padding.
        is_image: Whether `sizes` is a height and a width, which often share their attributes.
        max_taps: The most taps that one window may have.
    """
    patterns = _UNPADDED_PATTERNS + _PADDED_PATTERNS * is_general
    mixed_count = len(patterns) * (4 if is_image else 1)
    # A filter costs more per tap than a reduction, so it has long windows less often.
    long_one_in = 3 if math.isinf(max_taps) else 16
    if sampler.extent != "small" and sampler.draw_chance(long_one_in):
        axes = _draw_long_window_axes(sampler, sizes, is_image)
        feature = "padding_mode" if is_general else "padding"
        mode = sampler.draw_feature(feature, ("valid", "valid", "same"))
    elif pattern := sampler.draw_stratified("window_pattern", ("",) * mixed_count + patterns):
        axes = _draw_degenerate_axes(sampler, sizes, pattern, is_image)
        mode = "explicit" if pattern in _PADDED_PATTERNS else "valid"
    else:
        axes, mode = _draw_mixed_axes(sampler, sizes, is_general, is_image)
    if not sampler.draw_feature("empty_output", [False] * 24 + [True]):
        axes = [_fit_window(axis, mode) for axis in axes]
    elif axes and sampler.draw_chance(2):
        index = sampler.draw_int(0, len(axes) - 1)
        window = max(axes[index].padded_size, 0) + sampler.choose((1, 2 * axes[index].stride))
        axes[index] = axes[index]._replace(window=window)
    if axes and sampler.extent == "small" and sampler.draw_chance(40):
        index = sampler.draw_int(0, len(axes) - 1)
        # Neither allocates anything: the axis has one window, or the window has one tap.
        is_dilation = is_general and axes[index].window == 1 and sampler.draw_chance(2)
        name = "dilation" if is_dilation else "stride"
        axes[index] = axes[index]._replace(**{name: draw_extreme_size(sampler)})
    return _limit_cost(sampler, axes, mode, channel_count, max_taps), mode


def _draw_degenerate_axes(
    sampler: Sampler, sizes: Sequence[int], pattern: str, is_image: bool
) -> list[WindowAxis]:
    """Axes that differ from the identity only by `pattern`, along all of them or along a few."""
    axes = [WindowAxis(size, 1) for size in sizes]
    axis_count = sampler.choose((2, 2, 2, 1) if is_image else (1, 1, 2, len(sizes)))
    # The longest axes go first, since a pattern has no effect on an axis of one element.
    indices = sorted(sampler.shuffle(range(len(sizes))), key=lambda index: sizes[index] < 2)
    for index in indices[:axis_count]:
        size, factor = max(sizes[index], 1), sampler.choose((2, 2, 3, 4, 7, 8))
        side = sampler.choose(("low", "high"))
        fields = {
            "whole_axis": {"window": size},
            "tiles": {"window": factor, "stride": factor},
            "stride": {"stride": factor},
            "crop": {side: -sampler.draw_int(min(size - 1, 1), size - 1)},
            "pad": {side: factor - 1},
            "input_dilation": {"input_dilation": factor},
            "cumulative": {"window": size, side: size - 1},
        }
        axes[index] = axes[index]._replace(**fields[pattern])
    return axes


def _draw_long_window_axes(
    sampler: Sampler, sizes: Sequence[int], is_image: bool
) -> list[WindowAxis]:
    """Undilated long windows, which kernels compute in several passes or with running sums."""
    axes = [WindowAxis(size, 1) for size in sizes]
    is_global = is_image and sampler.draw_chance(2)
    axis_count = 2 if is_global else sampler.choose((1, 1, 2))
    for index in sorted(range(len(sizes)), key=lambda index: -sizes[index])[:axis_count]:
        size = max(sizes[index], 1)
        window = size if is_global else min(sampler.draw_int(5, 33), size // 2 + 1)
        axes[index] = axes[index]._replace(
            window=sampler.apply_limit("largest_window", window),
            stride=sampler.choose((1, 1, 1, 2, window)),
        )
    return axes


def _draw_mixed_axes(
    sampler: Sampler, sizes: Sequence[int], is_general: bool, is_image: bool
) -> tuple[list[WindowAxis], str]:
    modes = ["valid", "same", "same"] + ["explicit"] * is_general * (1 if is_image else 5)
    modes += ["explicit"] * (is_general and not sampler.fast_path)
    mode = sampler.draw_feature("padding_mode" if is_general else "padding", modes)
    # Each special attribute is absent from most cases, so that fast paths get the others.
    dilates = is_general and sampler.draw_feature("dilates_window", (False, False, True))
    dilates_input = mode == "explicit" and sampler.draw_feature(
        "dilates_input", (False, False, True)
    )
    crops = mode == "explicit" and sampler.draw_feature("crops", (False, True))
    is_square = is_image and (sampler.fast_path or sampler.draw_chance(3))
    axes: list[WindowAxis] = []
    for size in sizes:
        axis = WindowAxis(size, 1)
        if is_square and axes:
            axis = axes[0]._replace(size=size)
            # A fast path's condition may test an attribute on only one of the axes.
            if mode == "explicit" and sampler.draw_chance(2):
                name = sampler.choose(("low", "high"))
                axis = axis._replace(**{name: getattr(axis, name) ^ 1})
            elif sampler.draw_chance(4):
                name = sampler.choose(("stride", "stride", "window"))
                value = getattr(axis, name)
                axis = axis._replace(**{name: value - 1 or 2})
        elif is_image or len(sizes) < 2 or sampler.draw_int(1, len(sizes)) <= 2:
            axis = _draw_axis(sampler, size, dilates, dilates_input)
            if mode == "explicit":
                low, high = (_draw_padding_amount(sampler, axis, crops) for _ in range(2))
                axis = axis._replace(low=low, high=high)
        axes.append(axis)
    return axes, mode


def _draw_axis(sampler: Sampler, size: int, dilates: bool, dilates_input: bool) -> WindowAxis:
    if sampler.fast_path:
        window = sampler.choose((1, 3, 3, 3, 2, 5, 1, 7, 1))
        stride = sampler.choose((1, 1, 2, 1, 2, window))
    else:
        # Kernels split their taps into passes, such as 9 and then 8 at a time.
        rare_windows = (4, 5, 7, size, size + sampler.draw_int(1, 3), sampler.draw_int(6, 33))
        window = max(
            sampler.choose(
                (1, 2, 3, 2, 3, sampler.choose(rare_windows), sampler.choose(rare_windows))
            ),
            1,
        )
        rare_strides = (3, 4, window, window + sampler.draw_int(1, 2), size + 1)
        stride = sampler.choose(
            (1, 1, 2, 1, 2, sampler.choose(rare_strides), sampler.choose(rare_strides))
        )
    return WindowAxis(
        size,
        sampler.apply_limit("largest_window", window),
        sampler.apply_limit("largest_stride", stride),
        dilation=sampler.choose((1, 2, 2, 3, 2, sampler.draw_int(4, 18))) if dilates else 1,
        input_dilation=sampler.choose((1, 2, 2, 3, sampler.draw_int(4, 6))) if dilates_input else 1,
    )


def _draw_padding_amount(sampler: Sampler, axis: WindowAxis, crops: bool) -> int:
    if crops and sampler.draw_chance(2):
        return -sampler.choose((1, 1, 2, sampler.draw_int(1, axis.dilated_size + 1)))
    # From `dilated_window` on, a window holds nothing but padding.
    span = axis.dilated_window
    return sampler.choose((0, 0, 1, 1, 2, span // 2, span - 1, span + sampler.draw_int(0, 2)))


def _apply_mode(axis: WindowAxis, mode: str) -> WindowAxis:
    return axis.apply_padding_mode(mode) if mode in PADDING_MODES else axis


def _fit_window(axis: WindowAxis, mode: str) -> WindowAxis:
    """The axis with at least one window, unless its input is empty."""
    if _apply_mode(axis, mode).output_size or not axis.size:
        return axis
    if mode == "explicit":
        missing = axis.dilated_window - axis.padded_size
        side = "low" if axis.low > axis.high else "high"
        return axis._replace(**{side: getattr(axis, side) + missing})
    window = min(axis.window, axis.size)
    dilation = min(axis.dilation, (axis.size - 1) // (window - 1)) if window > 1 else axis.dilation
    return axis._replace(window=window, dilation=dilation)


def _limit_cost(
    sampler: Sampler, axes: list[WindowAxis], mode: str, channel_count: int, max_taps: float
) -> list[WindowAxis]:
    """Apply `mode`, and halve attributes until the padded input and the tap count are in budget."""
    element_count = max(channel_count, 1) * math.prod(axis.size or 1 for axis in axes)
    while True:
        axes = [_apply_mode(axis, mode) for axis in axes]
        extents = [max(axis.padded_size, axis.dilated_size, 1) for axis in axes]
        taps = [max(axis.output_size, 1) * axis.window for axis in axes]
        if max(channel_count, 1) * math.prod(extents) > 3 * max(
            min(sampler.budget, _MAX_TAPS // 30), element_count
        ):
            costs = [extent / (axis.size or 1) for extent, axis in zip(extents, axes, strict=True)]
        elif max(channel_count, 1) * math.prod(taps) > get_tap_budget(sampler, element_count):
            costs = [count / (axis.size or 1) for count, axis in zip(taps, axes, strict=True)]
        elif math.prod(axis.window for axis in axes) > max_taps:
            costs = [axis.window for axis in axes]
        else:
            return axes
        index = costs.index(max(costs))
        size, window, stride, low, high, dilation, input_dilation = axes[index]
        window, dilation, input_dilation = (-(-n // 2) for n in (window, dilation, input_dilation))
        halved = WindowAxis(
            size, window, stride, int(low / 2), int(high / 2), dilation, input_dilation
        )
        axes[index] = _fit_window(halved, mode)


def get_window_attrs(axes: Sequence[WindowAxis]) -> dict[str, list[int] | list[list[int]]]:
    """The attributes that `conv2d` and `reduce_window` share."""
    return {
        "strides": [axis.stride for axis in axes],
        "padding": [[axis.low, axis.high] for axis in axes],
        "dilations": [axis.dilation for axis in axes],
        "input_dilations": [axis.input_dilation for axis in axes],
    }
