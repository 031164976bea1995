"""`gather`, `gather_nd` and `scatter_nd` as STABLEHLO_GATHER and STABLEHLO_SCATTER."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from conformance.backends.litert.model import Model, Tensor, make_options
from conformance.core.conditions import Condition


def uses_stablehlo_kernel(model: Model) -> bool:
    """Whether the case asks for these kernels. They cannot express an invalid case."""
    return model.get_choice("indexing_kernel") == "stablehlo" and model.output_type is not None


def restrict_limits(kernel: str, limits: Mapping[str, Condition]) -> dict[str, Condition]:
    """Return `limits` for only those cases whose `indexing_kernel` is `kernel`."""
    return {reason: {**when, "indexing_kernel": kernel} for reason, when in limits.items()}


def make_stablehlo_limits(builtin: str, *dtypes: str) -> dict[str, Condition]:
    """Return the limits of the kernel `builtin`, which refuses `dtypes` by name."""
    limits: dict[str, Condition] = {
        f"{builtin} takes no {', '.join(dtypes)}": {"dtype": list(dtypes)},
        f"{builtin} takes int32 and int64 indices": {"index_dtype": {"not": ["int32", "int64"]}},
        f"{builtin} takes up to 8 axes": {"rank": {"min": 9}},
    }
    return restrict_limits("stablehlo", limits)


def _make_dimension_options(table: str, axes: Mapping[str, Sequence[int]], **fields: int) -> Any:
    return make_options(table, **{k: np.array(v, np.int64) for k, v in axes.items()}, **fields)


def add_gather(
    model: Model, x: Tensor, indices: Tensor, indexed_axes: range, index_vector_axis: int
) -> Tensor:
    """Add a STABLEHLO_GATHER whose index axes replace the consecutive `indexed_axes` of `x`.

    Args:
        model: The model to add to.
        x: The data.
        indices: The indices.
        indexed_axes: The axes of `x` that the coordinates of an index vector address.
        index_vector_axis: The axis of `indices` that holds the coordinates, or its rank if each
            index is one coordinate. All axes before it are index axes.
    """
    first, trailing_count = indexed_axes.start, len(x.shape) - indexed_axes.stop
    after = first + index_vector_axis
    axes = {
        "offsetDims": [*range(first), *range(after, after + trailing_count)],
        "collapsedSliceDims": indexed_axes,
        "startIndexMap": indexed_axes,
        "sliceSizes": [min(n, 1) if i in indexed_axes else n for i, n in enumerate(x.shape)],
    }
    options = _make_dimension_options(
        "StablehloGatherOptions", axes, indexVectorDim=index_vector_axis
    )
    return model.add_node("STABLEHLO_GATHER", [x, indices], options)


def add_scatter(model: Model, indices: Tensor, updates: Tensor, shape: Sequence[int]) -> Tensor:
    """Add a STABLEHLO_SCATTER that sums `updates` at `indices` into zeros of `shape`."""
    *index_shape, depth = indices.shape
    axes = {
        "updateWindowDims": range(len(index_shape), len(updates.shape)),
        "insertedWindowDims": range(depth),
        "scatterDimsToOperandDims": range(depth),
    }
    options = _make_dimension_options(
        "StablehloScatterOptions",
        axes,
        indexVectorDim=len(index_shape),
        updateComputationSubgraphIndex=model.next_subgraph_index,
    )
    zeros = model.add_constant(np.zeros(shape, updates.dtype), updates.dtype)
    inputs = [zeros, indices, updates]
    return model.add_node("STABLEHLO_SCATTER", inputs, options, like=updates, body="STABLEHLO_ADD")
