"""`pad` and `dilate`."""

from collections.abc import Sequence

import numpy as np

from conformance.backends.litert.lowerings import LITERT, XNNPACK
from conformance.backends.litert.model import Model, Tensor, make_options
from conformance.backends.litert.pad_limits import PAD_DTYPES, PAD_MAX_RANK, XNNPACK_MAX_RANK


@XNNPACK.add(
    "pad",
    unsupported={
        "PAD has no interior padding": {"dilates": True},
        "PAD does not crop": {"crops": True},
        "XNNPACK takes PAD, which pads with zero, and not PADV2": {"pads_with_real_zero": False},
        f"XNNPACK pads 1 to {XNNPACK_MAX_RANK} axes": {
            "rank": {"not": list(range(1, XNNPACK_MAX_RANK + 1))}
        },
        "XNNPACK pads float32, float16 and quantized 8-bit data": {
            "dtype": {"not": ["float32", "float16", "int8", "uint8"]}
        },
        "XNNPACK pads 8-bit data only if it is quantized": {
            "dtype": ["int8", "uint8"],
            "quantized": False,
        },
        "XNNPACK pads no empty input": {"empty_input": True},
    },
)
def pad_with_delegate(
    model: Model,
    x: Tensor,
    padding_value: Tensor,
    *,
    low: Sequence[int],
    high: Sequence[int],
    interior: Sequence[int],
) -> Tensor:
    """PAD with constant int32 paddings, the only form that XNNPACK takes, for any `lowering`."""
    paddings = model.add_constant(np.transpose([low, high]))
    return model.add_node("PAD", [x, paddings])


@LITERT.add(
    "pad",
    validates=[
        "entry_count",
        "negative_interior",
        "negative_size",
        "padding_rank",
        "padding_dtype",
    ],
    unsupported={
        "STABLEHLO_PAD takes no scalar": {"rank": 0, "pad_kernel": "general"},
        "STABLEHLO_PAD takes no scalar, and PAD lacks this dtype": {
            "rank": 0,
            "dtype": {"not": list(PAD_DTYPES)},
        },
        "STABLEHLO_PAD takes up to 8 axes": {"rank": {"min": 9}},
    },
)
def pad(
    model: Model,
    x: Tensor,
    padding_value: Tensor,
    *,
    low: Sequence[int],
    high: Sequence[int],
    interior: Sequence[int],
) -> Tensor:
    if _selects_edge_kernel(model, x, low, high, interior):
        paddings = model.add_operand(np.transpose([low, high]), wide=True)
        # PAD fills with the stored value that means zero.
        zero = np.array(x.quantization.zero_point if x.quantization else 0, x.dtype)
        value = model.input_values[1]
        if value is not None and (value.dtype, value.shape, value.tobytes()) == (
            zero.dtype,
            (),
            zero.tobytes(),
        ):
            return model.add_node("PAD", [x, paddings])
        return model.add_node("PADV2", [x, paddings, padding_value])
    padding = make_options(
        "StablehloPadOptions",
        edgePaddingLow=np.array(low, np.int64),
        edgePaddingHigh=np.array(high, np.int64),
        interiorPadding=np.array(interior, np.int64),
    )
    return model.add_node("STABLEHLO_PAD", [x, padding_value], padding)


def _selects_edge_kernel(
    model: Model, x: Tensor, low: Sequence[int], high: Sequence[int], interior: Sequence[int]
) -> bool:
    return (
        model.get_choice("pad_kernel") == "edge"
        and x.dtype.name in PAD_DTYPES
        and len(x.shape) == len(low) == len(high) == len(interior) <= PAD_MAX_RANK
        and not any(interior)
        and min((0, *low, *high)) == 0
    )


@LITERT.add(
    "dilate",
    validates=["entry_count", "factor_below_one", "padding_rank", "padding_dtype"],
    unsupported={
        "DILATE takes no scalar": {"rank": 0},
        "by design, DILATE sizes an axis as (n - 1) * factor + 1, negative for an empty one": {
            "dilates_empty_axis": True
        },
    },
)
def dilate(model: Model, x: Tensor, padding_value: Tensor, *, dilations: Sequence[int]) -> Tensor:
    return model.add_node("DILATE", [x, model.add_operand(dilations), padding_value])
