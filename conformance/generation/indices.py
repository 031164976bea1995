"""Sampling, invalidation and simplification of index tensors."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from conformance.core.case import Case
from conformance.core.dtypes import DTYPES
from conformance.generation.axes import drop_axis
from conformance.generation.extremes import (
    draw_out_of_range,
)
from conformance.generation.sampler import LARGE_ELEMENTS, MAX_LENGTH, Sampler
from conformance.generation.shapes import draw_layout, draw_model_shape
from conformance.generation.values import generate_words

_INDEX_DTYPES = (
    *["int32"] * 8,
    *["int64"] * 6,
    *("int8", "int8", "int8", "uint8", "uint8", "int16", "int16", "uint16", "uint32", "uint64"),
)
# Kernels detect the first five patterns in order to copy or accumulate runs of rows at once.
_INDEX_PATTERNS = (
    *("consecutive", "consecutive", "almost consecutive", "sorted", "sorted", "runs", "strided"),
    *("descending", "shuffled", "any", "any", "any", "any", "ends", "same"),
)
_MAX_INDEX_COUNT = 300_000


def draw_index_dtype(sampler: Sampler) -> np.dtype:
    """Draw any integer dtype, most often int32 or int64."""
    return DTYPES[sampler.draw_feature("index_dtype", _INDEX_DTYPES)]


def count_addressable(size: int, dtype: np.dtype) -> int:
    """Return how many entries of an axis of `size` an index of `dtype` can address."""
    return min(size, 1 << (8 * dtype.itemsize - (dtype.kind == "i")))


def extend_to_index_limit(
    sampler: Sampler, shape: Sequence[int], axis: int, dtype: np.dtype
) -> list[int]:
    """Often lengthen `axis` to the limit of a narrow index `dtype` or past it, within budget."""
    shape, limit = list(shape), count_addressable(1 << 32, dtype)
    is_affordable = limit <= (LARGE_ELEMENTS if sampler.extent in ("long", "large") else 256)
    if not is_affordable or not 0 < shape[axis] < limit or sampler.draw_chance(4):
        return shape
    excess = sampler.choose((0, 1, 2, *[sampler.draw_int(3, limit // 2)] * 2))
    length, shape[axis] = sampler.limit_length(limit + excess), 1
    while math.prod(n or 1 for n in shape) > max(sampler.element_count // length, 3):
        shape[shape.index(max(shape))] //= 2
    shape[axis] = length
    return shape


def draw_indexing_kernel(sampler: Sampler, case: Case) -> Case:
    """Select the StableHLO kernel for some cases whose indices are int32 or int64."""
    kernel = sampler.draw_feature("indexing_kernel", ("builtin", "builtin", "stablehlo"))
    indices = case.inputs["indices"]
    # These kernels compute several index vectors per element, which is too slow for large cases.
    if kernel == "builtin" or indices.dtype not in (np.int32, np.int64) or sampler.is_huge:
        return case
    return replace(case, lowering=case.lowering | {"indexing_kernel": kernel})


def draw_indexed_shape(sampler: Sampler) -> list[int]:
    """Draw a data shape. In a large case it may be a long table, or short with many indices."""
    rank = sampler.draw_rank(minimum=1)
    styles = ("any", "any", "any", "table", "short") if sampler.extent == "large" else ("any",)
    style = sampler.draw_stratified("indexed_shape", styles)
    if style == "any":
        return sampler.draw_shape(rank)
    if style == "short":
        return draw_model_shape(sampler, draw_layout(sampler, rank), 1000)
    rows = sampler.limit_length(LARGE_ELEMENTS + sampler.draw_int(10_000, 30_000))
    return [rows, *[1] * (rank - 2), sampler.draw_int(1, 3)][:rank]


def draw_random_integers(sampler: Sampler, count: int) -> np.ndarray:
    """Draw `count` integers in [0, 2^63)."""
    return (generate_words(sampler.draw_int(0, 2**32 - 1), count) >> 1).astype(np.int64)


def draw_index_shape(
    sampler: Sampler, row_count: int, row_size: int, *, ranks: Sequence[int]
) -> list[int]:
    """Draw the shape, of a rank from `ranks`, of indices into `row_count` rows of `row_size`."""
    maximum = min(sampler.budget // max(row_size, 1), _MAX_INDEX_COUNT)
    rank = sampler.draw_stratified("indices_rank", ranks)
    # Consecutive or distinct indices must not outnumber the rows.
    count_style = sampler.draw_stratified("index_count_style", ("any",) * 4 + ("fewer", "all"))
    if count_style != "any":
        maximum = min(maximum, row_count)
    if rank and count_style == "all":
        sizes = [1] * (rank - 1) + [max(maximum, 1)]
    elif rank and sampler.extent == "large":
        sizes = [sampler.choose((1, 3, 5)) if maximum > 100 else 1 for _ in range(rank - 1)]
        count = min(maximum, sampler.element_count // max(row_size, 1) + 1)
        sizes = sampler.shuffle([*sizes, count // math.prod(sizes) | 1])
    else:
        sizes = []
        for _ in range(rank):
            sizes.append(max(min(_draw_index_length(sampler), maximum // math.prod(sizes)), 1))
    if sizes and sampler.draw_feature("index_count", [1] * 19 + [0]) == 0:
        sizes[sampler.draw_int(0, len(sizes) - 1)] = 0
    return sizes


def _draw_index_length(sampler: Sampler) -> int:
    if sampler.extent == "small" or sampler.draw_chance(3):
        return sampler.draw_short_length()
    return sampler.draw_long_length() if sampler.extent == "long" else sampler.draw_wide_length()


def draw_indices(sampler: Sampler, count: int, size: int, *, distinct: bool = False) -> np.ndarray:
    """Draw `count` indices below `size`. If `distinct`, none repeats until all are used."""
    if count == 0:
        return np.zeros(0, np.int64)
    pattern, steps = sampler.draw_stratified("index_pattern", _INDEX_PATTERNS), np.arange(count)
    if pattern in ("consecutive", "almost consecutive", "descending", "strided"):
        stride = sampler.choose((2, 2, 3, 4)) if pattern == "strided" else 1
        stride = stride if (count - 1) * stride < size else 1
        last_start = max(size - 1 - (count - 1) * stride, 0)
        start = sampler.choose((0, last_start, sampler.draw_int(0, last_start)))
        indices = (start + steps * stride) % size
        if pattern == "almost consecutive" and count > 2:
            # The first and last index still span the count, which is all that some kernels test.
            i = sampler.draw_int(1, max(count - 3, 1))
            swaps = distinct or (count > 3 and sampler.draw_chance(2))
            indices[i], indices[i + 1] = indices[i + 1], indices[i + 1 - swaps]
        return indices[::-1] if pattern == "descending" else indices
    if distinct or pattern == "shuffled":
        indices = _draw_distinct_indices(sampler, count, size)
    elif pattern == "same":
        indices = np.full(count, sampler.draw_int(0, size - 1))
    elif pattern == "runs":
        run_length = sampler.choose((2, 3, 4, 8, 17))
        starts = draw_random_integers(sampler, count // run_length + 1) % size
        indices = (starts[steps // run_length] + steps % run_length * sampler.draw_int(0, 1)) % size
    else:
        words = draw_random_integers(sampler, count)
        indices = words % 2 * (size - 1) if pattern == "ends" else words % size
    return np.sort(indices) if pattern == "sorted" else indices


def _draw_distinct_indices(sampler: Sampler, count: int, size: int) -> np.ndarray:
    if size <= MAX_LENGTH:
        return np.resize(np.argsort(draw_random_integers(sampler, size), kind="stable"), count)
    # A coprime stride visits every index once, without sorting `size` keys.
    stride = sampler.draw_int(size // 4, size // 2)
    while math.gcd(stride, size) > 1:
        stride += 1
    return (sampler.draw_int(0, size - 1) + np.arange(count) * stride) % size


def draw_index_vectors(
    sampler: Sampler, shape: Sequence[int], dtype: np.dtype, *, distinct: bool = False
) -> np.ndarray:
    """Draw index vectors into the leading axes of `shape`, for `gather_nd` and `scatter_nd`."""
    rank = len(shape)
    depths = (1, rank, *[sampler.draw_int(1, rank)] * 2) * 5 + (0,)
    depth = sampler.draw_stratified("index_depth", depths)
    depth = min(sampler.apply_limit("index_depth", depth, minimum=0), rank)
    sizes = [count_addressable(size, dtype) for size in shape[:depth]]
    rows, row_size = math.prod(sizes), math.prod(n or 1 for n in shape[depth:])
    layout = draw_index_shape(sampler, rows, row_size, ranks=(1, 1, 1, 1, 2, 2, 3, 0))
    if rows == 0:
        layout = [0, *layout[1:]]
    positions = draw_indices(sampler, math.prod(layout), rows, distinct=distinct)
    vectors = np.empty((len(positions), depth), dtype)
    for axis in reversed(range(depth)):
        positions, vectors[:, axis] = np.divmod(positions, max(sizes[axis], 1))
    return vectors.reshape(*layout, depth)


def inject_float_indices(case: Case, name: str = "indices") -> Case:
    return case.with_inputs(**{name: case.inputs[name].astype(np.float32)})


def inject_out_of_range_index(
    sampler: Sampler, case: Case, sizes: Sequence[int], name: str = "indices"
) -> Case | None:
    """Move one index of input `name` out of range. `sizes` cycles over the flattened indices."""
    indices = case.inputs[name].copy()
    if not indices.size:
        return None
    if len(sizes) == 1 and sizes[0] <= np.iinfo(indices.dtype).max and sampler.draw_chance(5):
        # The pattern stays, so a fast path that checks only its first index reads past the end.
        return case.with_inputs(**{name: np.asarray(indices + (sizes[0] - int(indices.max())))})
    index = sampler.choose((indices.size - 1, sampler.draw_int(0, indices.size - 1)))
    value = draw_out_of_range(sampler, 0, sizes[index % len(sizes)] - 1, indices.dtype)
    if value is None:
        return None
    indices.flat[index] = value
    return case.with_inputs(**{name: indices})


def inject_scalar_indices(sampler: Sampler, case: Case) -> Case:
    return case.with_inputs(indices=np.zeros((), case.inputs["indices"].dtype))


def set_index_depth(case: Case, depth: int) -> Case:
    indices = case.inputs["indices"]
    return case.with_inputs(indices=np.zeros((*indices.shape[:-1], depth), indices.dtype))


def simplify_indices(case: Case, name: str = "indices") -> Iterator[Case]:
    """Yield cases with lower indices, so that the shrinker can crop the indexed axes."""
    indices = case.inputs[name]
    if indices.dtype.kind in "iu":
        yield case.with_inputs(**{name: np.asarray(indices // 2)})
        yield case.with_inputs(**{name: indices.astype(np.int32)})


def shrink_leading_axes(case: Case, *names: str, axes: int) -> Iterator[Case]:
    """Yield cases with fewer entries on the first `axes` axes, shared by the inputs `names`."""
    arrays = {name: case.inputs[name] for name in names}
    shapes = {array.shape[:axes] for array in arrays.values()}
    for axis, size in enumerate(shapes.pop() if len(shapes) == 1 else ()):
        yield case.with_inputs(**{k: drop_axis(v, axis) for k, v in arrays.items()})
        halves = (range(size // 2), range(size // 2, size), range(size - 1), range(1, size))
        for kept in halves if size > 1 else ():
            yield case.with_inputs(**{k: v.take(kept, axis) for k, v in arrays.items()})


def drop_coordinate(vectors: np.ndarray, axis: int) -> np.ndarray:
    return np.delete(vectors, axis, -1) if axis < vectors.shape[-1] else vectors


def wrap_coordinate(vectors: np.ndarray, axis: int, size: int) -> np.ndarray:
    folded = vectors.copy()
    if count_addressable(size + 1, vectors.dtype) > size:
        folded[..., axis : axis + 1] %= size
    return folded
