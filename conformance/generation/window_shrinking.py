"""Simpler variants of window cases, in which several inputs or attributes change together."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from conformance.core.case import Case
from conformance.core.tensor import Quantization
from conformance.generation.axes import drop_axis
from conformance.generation.sequences import replace_item
from conformance.oracle.windows import get_window_axes
from reference_ops._windows import WindowAxis

_AXIS_ATTRS = ("window", "strides", "padding", "dilations", "input_dilations", "output_size")


def simplify_window_case(case: Case) -> Iterator[Case]:
    """Yield variants of the window op `case`. The shrinker discards those that are not valid."""
    if "filters" in case.inputs and (case.inputs["x"].ndim, case.inputs["filters"].ndim) == (4, 4):
        yield from _drop_channels(case)
    if case.expects_error:
        return
    if case.op == "reduce_window":
        for index in range(case.inputs["x"].ndim):
            attrs = {
                name: [*values[:index], *values[index + 1 :]]
                for name, values in case.attrs.items()
                if name in _AXIS_ATTRS
            }
            yield case.with_inputs(x=drop_axis(case.inputs["x"], index)).with_attrs(**attrs)
    axes = get_window_axes(case.inputs.values(), case.attrs)
    for index, axis in enumerate(axes[1:3] if "pool" in case.op else axes):
        for simpler in _simplify_axis(axis):
            if simpler != axis:
                yield _replace_axis(case, index, simpler)


def _list_smaller(value: int, minimum: int) -> list[int]:
    """Values between `minimum` and `value`, or between `value` and 0 if it is negative."""
    if value < 0:
        return [-smaller for smaller in _list_smaller(-value, 0)]
    return [n for n in dict.fromkeys((minimum, value // 2, value - 1)) if minimum <= n < value]


def _simplify_axis(axis: WindowAxis) -> Iterator[WindowAxis]:
    yield WindowAxis(min(axis.size, 1), 1)
    yield WindowAxis(axis.size, 1)
    for name, value in axis._asdict().items():
        for smaller in _list_smaller(value, 0 if name in ("low", "high") else 1):
            simpler = axis._replace(**{name: smaller})
            yield simpler
            if name == "size":
                yield simpler._replace(window=max(axis.window - value + smaller, 1))
            # Keep the number of windows, or the padding mode, that the failure may depend on.
            yield simpler.apply_padding_mode("same")
            for side in ("low", "high"):
                surplus = simpler.padded_size - simpler.dilated_window
                surplus -= axis.padded_size - axis.dilated_window
                yield simpler._replace(**{side: getattr(simpler, side) - surplus})


def _replace_axis(case: Case, index: int, axis: WindowAxis) -> Case:
    """The case with `axis` as entry `index` of its per-axis attributes, and with cropped inputs."""
    entries = (
        axis.window,
        axis.stride,
        [axis.low, axis.high],
        axis.dilation,
        axis.input_dilation,
        axis.size,
    )
    attrs = {
        name: replace_item(case.attrs[name], index, entry)
        for name, entry in zip(_AXIS_ATTRS, entries, strict=True)
        if isinstance(case.attrs.get(name), list | tuple)
    }
    sizes = {"x": axis.size, "filters": axis.window}
    if case.op == "conv2d_transpose":
        sizes["x"] = axis.apply_padding_mode(case.attrs["padding"]).output_size
    leading = (slice(None),) * (index + (case.op != "reduce_window"))
    inputs = {
        k: v[(*leading, slice(sizes[k]))].copy() for k, v in case.inputs.items() if k in sizes
    }
    return case.with_inputs(**inputs).with_attrs(**attrs)


def _drop_channels(case: Case) -> Iterator[Case]:
    x, filters, bias = case.inputs.values()
    groups = case.attrs.get("groups", 1)
    if groups < 1 or len(filters) % groups or bias.shape != filters.shape[:1]:
        return
    counts = (groups, filters.shape[3], len(filters) // groups)
    if x.shape[3] != groups * counts[1]:
        return
    for index, count in enumerate(counts):
        for smaller in _list_smaller(count, 1):
            kept_groups, group_size, depth = replace_item(counts, index, smaller)
            starts = np.arange(kept_groups)[:, None]
            input_channels = (starts * counts[1] + np.arange(group_size)).ravel()
            channels = (starts * counts[2] + np.arange(depth)).ravel()
            simpler = case.with_inputs(
                x=x.take(input_channels, 3),
                filters=filters[channels, ..., :group_size].copy(),
                bias=bias[channels],
            )
            quantization = {
                name: Quantization(
                    *(tuple(np.take(v, channels).tolist()) if np.ndim(v) else v for v in parameters)
                )
                for name, parameters in case.quantization.items()
            }
            simpler = replace(simpler, quantization=quantization)
            yield simpler.with_attrs(groups=kept_groups) if groups > 1 else simpler
