"""`pad` and `dilate`."""

from collections.abc import Sequence

from jaxlib.mlir.dialects import stablehlo

from conformance.backends.stablehlo.lowerings import (
    STABLEHLO,
    Value,
    make_int_array,
)
from conformance.worker.lowering import Context


@STABLEHLO.add(
    "pad",
    validates=[
        "entry_count",
        "negative_interior",
        "negative_size",
        "padding_rank",
        "padding_dtype",
    ],
)
def pad(
    context: Context,
    x: Value,
    padding_value: Value,
    *,
    low: Sequence[int],
    high: Sequence[int],
    interior: Sequence[int],
) -> Value:
    return stablehlo.pad(
        x, padding_value, make_int_array(low), make_int_array(high), make_int_array(interior)
    )


@STABLEHLO.add(
    "dilate", validates=["entry_count", "factor_below_one", "padding_rank", "padding_dtype"]
)
def dilate(context: Context, x: Value, padding_value: Value, *, dilations: Sequence[int]) -> Value:
    edges = [0] * len(dilations)
    return pad(
        context, x, padding_value, low=edges, high=edges, interior=[d - 1 for d in dilations]
    )
