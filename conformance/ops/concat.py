"""Specification of `concat`: generator, invalid cases and features."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from conformance.core.case import Case
from conformance.generation.axes import (
    draw_axis,
    draw_axis_signs,
    draw_invalid_axis,
    drop_axis,
    renumber_axes,
)
from conformance.generation.extremes import (
    draw_other_size,
)
from conformance.generation.sampler import Sampler
from conformance.generation.sequences import replace_item
from conformance.generation.shapes import draw_channel_count
from conformance.ops import register_op
from conformance.ops.features import (
    ALONG_LAST_AXIS,
    INDEX_DTYPE,
    Feature,
    make_negative_axis_feature,
)
from conformance.ops.spec import OpSpec
from reference_ops.concat import concat, infer_shape


def _assign_input_names(parts: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    return {f"x{index}": part for index, part in enumerate(parts)}


# Ranges of the input count. Kernels keep up to some power of two of inputs in fixed arrays.
_INPUT_COUNTS = (
    *[(2, 2)] * 14,
    *[(3, 4)] * 12,
    *[(5, 9)] * 5,
    *[(10, 18), (1, 1)] * 3,
    *[(19, 70), (19, 70), (65, 300)],
)


def _draw_part_sizes(sampler: Sampler, shape: list[int], axis: int, count: int) -> list[int]:
    is_whole = sampler.extent == "small" and count < 19
    size = shape[axis] if is_whole else -(-shape[axis] // count)
    style = sampler.draw_stratified(
        "style", ("any",) * 6 + ("equal", "equal", "equal", "unit", "append")
    )
    if style == "equal" or not size:
        return [size] * count
    if style in ("unit", "append"):
        # Stacking, or one more step of a key-value cache.
        return [shape[axis] if style == "append" else 1] + [1] * (count - 1)
    if sampler.extent == "model" and axis == len(shape) - 1 and count <= 4 < shape[axis]:
        sizes = [draw_channel_count(sampler) for _ in range(count - 1)]
        return sampler.shuffle([shape[axis], *(min(n, 2 * shape[axis]) for n in sizes)])
    sizes = [sampler.draw_int(1, size + 1) for _ in range(count)]
    if sampler.extent == "large":
        sizes[sampler.draw_int(0, count - 1)] += max(shape[axis] - sum(sizes), 0)
    return sizes


def generate_case(sampler: Sampler) -> Case:
    shape = sampler.draw_shape(sampler.draw_rank(minimum=1))
    axis = draw_axis(sampler, len(shape))
    count = sampler.draw_int(*sampler.draw_stratified("input_count", sorted(_INPUT_COUNTS)))
    count = sampler.apply_limit("input_count", count)
    if count * math.prod(shape) > max(sampler.budget, 20_000) * shape[axis]:
        # Each part has at least one slice, and so many slices of this axis exceed the budget.
        axis = shape.index(max(shape))
    sizes = _draw_part_sizes(sampler, shape, axis, count)
    if sampler.draw_feature("empty_part", [False] * 7 + [True]):
        sizes[sampler.draw_int(0, count - 1)] = 0
    # Parts of one array, so that no two inputs hold the same values.
    whole = sampler.draw_data(sampler.draw_dtype(), replace_item(shape, axis, sum(sizes)))
    parts = [part.copy() for part in np.split(whole, np.cumsum(sizes[:-1]), axis)]
    [axis] = draw_axis_signs(sampler, [axis], len(shape))
    return sampler.build_case("concat", _assign_input_names(parts), "index_dtype", axis=axis)


def _draw_later_input(sampler: Sampler, case: Case) -> tuple[str, np.ndarray]:
    """Draw an input other than the first; often the last, which a validation loop can miss."""
    last = len(case.inputs) - 1
    name = f"x{sampler.choose((last, sampler.draw_int(1, last)))}"
    return name, case.inputs[name]


def _inject_dtype_mismatch(sampler: Sampler, case: Case) -> Case | None:
    if len(case.inputs) == 1:
        return None
    name, x = _draw_later_input(sampler, case)
    dtype = np.int32 if x.dtype == np.float32 else np.float32
    return case.with_inputs(**{name: np.ones(x.shape, dtype)})


def _inject_rank_mismatch(sampler: Sampler, case: Case) -> Case | None:
    if len(case.inputs) == 1:
        return None
    name, x = _draw_later_input(sampler, case)
    return case.with_inputs(**{name: x[..., None] if sampler.draw_chance(2) else drop_axis(x, -1)})


def _inject_axis_out_of_range(sampler: Sampler, case: Case) -> Case | None:
    # With a single input, tf.concat does not validate the axis.
    if len(case.inputs) == 1:
        return None
    return case.with_attrs(axis=draw_invalid_axis(sampler, case.inputs["x0"].ndim))


def _inject_axis_mismatch(sampler: Sampler, case: Case) -> Case | None:
    if len(case.inputs) == 1 or case.inputs["x0"].ndim == 1:
        return None
    name, x = _draw_later_input(sampler, case)
    axis = (case.attrs["axis"] + sampler.draw_int(1, x.ndim - 1)) % x.ndim
    shape = replace_item(x.shape, axis, draw_other_size(sampler, x.shape[axis]))
    return case.with_inputs(**{name: sampler.draw_data(x.dtype, shape)})


def _simplify_case(case: Case) -> Iterator[Case]:
    parts, rank = list(case.inputs.values()), case.inputs["x0"].ndim
    for index in range(len(parts)) if len(parts) > 1 else ():
        kept = [name for name in case.inputs if name != f"x{index}"]
        scales = {f"x{i}": case.quantization.get(name) for i, name in enumerate(kept)}
        reduced = Case.from_op(
            case.op,
            _assign_input_names([case.inputs[name] for name in kept]),
            case.attrs,
            lowering=case.lowering,
            quantization={name: scale for name, scale in scales.items() if scale},
        )
        yield replace(reduced, expects_error=case.expects_error)
    for dropped in range(min(part.ndim for part in parts)):
        for axis in renumber_axes([case.attrs["axis"]], dropped, rank):
            smaller = _assign_input_names([drop_axis(part, dropped) for part in parts])
            yield case.with_inputs(**smaller).with_attrs(axis=axis)


register_op(
    OpSpec(
        name="concat",
        family="layout",
        reference=concat,
        infer_shape=infer_shape,
        generate=generate_case,
        # A case always has an input, so none violates `no_inputs`.
        invalidators={
            "dtype_mismatch": _inject_dtype_mismatch,
            "rank_mismatch": _inject_rank_mismatch,
            "axis_out_of_range": _inject_axis_out_of_range,
            "axis_mismatch": _inject_axis_mismatch,
        },
        simplify=_simplify_case,
        features=(
            Feature(
                "input_count",
                int,
                "how many inputs there are",
                lambda case, x, shape: len(case.inputs),
            ),
            Feature(
                "empty_part",
                bool,
                "some input has no elements",
                lambda case, x, shape: not all(part.size for part in case.inputs.values()),
            ),
            Feature(
                "equal_parts",
                bool,
                "all inputs have one shape",
                lambda case, x, shape: all(part.shape == x.shape for part in case.inputs.values()),
            ),
            ALONG_LAST_AXIS,
            make_negative_axis_feature("axis"),
            INDEX_DTYPE,
        ),
    )
)
