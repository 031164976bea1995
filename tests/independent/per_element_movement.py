"""A second opinion on the data movement ops, one element at a time.

For valid input only. Nothing here uses the reference ops, or NumPy's slicing and reshaping.
"""

import itertools

import numpy as np


def build_array(shape, dtype, compute_element):
    result = np.empty(shape, dtype)
    for index in np.ndindex(*shape):
        result[index] = compute_element(index)
    return result


def gather(x, indices, *, axis=0, batch_dims=0):
    axis %= x.ndim
    if batch_dims < 0:
        batch_dims += indices.ndim
    index_shape = indices.shape[batch_dims:]
    after = axis + len(index_shape)

    def compute_element(index):
        source_index = indices[index[:batch_dims] + index[axis:after]]
        return x[(*index[:axis], source_index, *index[after:])]

    return build_array(x.shape[:axis] + index_shape + x.shape[axis + 1 :], x.dtype, compute_element)


def resolve_index(indices, index):
    """The element that `index` stands for, once its leading part is looked up in indices."""
    position, rest = index[: indices.ndim - 1], index[indices.ndim - 1 :]
    return (*(indices[(*position, k)] for k in range(indices.shape[-1])), *rest)


def gather_nd(x, indices):
    shape = indices.shape[:-1] + x.shape[indices.shape[-1] :]
    return build_array(shape, x.dtype, lambda index: x[resolve_index(indices, index)])


@np.errstate(all="ignore")
def scatter_nd(indices, updates, *, shape):
    result = np.zeros(shape, updates.dtype)
    for index in np.ndindex(*updates.shape):
        result[resolve_index(indices, index)] += updates[index]
    return result


def list_range_indexes(n, begin, end, stride):
    """The indices that one range visits on an axis of size n. None is an open end."""
    lowest, highest = (0, n) if stride > 0 else (-1, n - 1)

    def clamp_bound(value, default):
        if value is None:
            return default
        return min(max(value + n if value < 0 else value, lowest), highest)

    if stride > 0:
        return range(clamp_bound(begin, lowest), clamp_bound(end, highest), stride)
    return range(clamp_bound(begin, highest), clamp_bound(end, lowest), stride)


def strided_slice(
    x,
    *,
    begin,
    end,
    strides,
    begin_mask=0,
    end_mask=0,
    ellipsis_mask=0,
    new_axis_mask=0,
    shrink_axis_mask=0,
):
    visits = []  # Per axis of x, the indices that are read.
    shape = []

    def keep_whole(count):
        for _ in range(count):
            shape.append(x.shape[len(visits)])
            visits.append(range(shape[-1]))

    named = sum(not (ellipsis_mask | new_axis_mask) >> i & 1 for i in range(len(begin)))
    for i in range(len(begin)):
        if ellipsis_mask >> i & 1:
            keep_whole(x.ndim - named)
        elif new_axis_mask >> i & 1:
            shape.append(1)
        elif shrink_axis_mask >> i & 1:
            visits.append([begin[i] % x.shape[len(visits)]])
        else:
            first = None if begin_mask >> i & 1 else begin[i]
            stop = None if end_mask >> i & 1 else end[i]
            visits.append(list_range_indexes(x.shape[len(visits)], first, stop, strides[i]))
            shape.append(len(visits[-1]))
    keep_whole(x.ndim - len(visits))
    # Adding or dropping axes of size 1 leaves the order of the elements as it is.
    sources = itertools.product(*visits)
    return build_array(shape, x.dtype, lambda _: x[next(sources)])


def dynamic_update_slice(x, update, start_indices):
    starts = [
        max(0, min(int(start_indices[axis]), x.shape[axis] - update.shape[axis]))
        for axis in range(x.ndim)
    ]

    def compute_element(index):
        within = tuple(i - start for i, start in zip(index, starts, strict=True))
        covered = all(0 <= i < n for i, n in zip(within, update.shape, strict=True))
        return update[within] if covered else x[index]

    return build_array(x.shape, x.dtype, compute_element)


def concat(*xs, axis=0):
    shape = list(xs[0].shape)
    shape[axis] = sum(x.shape[axis] for x in xs)

    def compute_element(index):
        source = list(index)
        for x in xs:
            if source[axis] < x.shape[axis]:
                return x[tuple(source)]
            source[axis] -= x.shape[axis]

    return build_array(shape, xs[0].dtype, compute_element)


def mirror_pad(x, *, low, high, mode="reflect"):
    def get_source_index(i, before, n):
        i -= before
        if i < 0:
            return -i if mode == "reflect" else -i - 1
        if i >= n:
            beyond = i - n
            return n - 2 - beyond if mode == "reflect" else n - 1 - beyond
        return i

    shape = [sum(sizes) for sizes in zip(low, x.shape, high, strict=True)]
    return build_array(
        shape,
        x.dtype,
        lambda index: x[tuple(map(get_source_index, index, low, x.shape, strict=True))],
    )


def tile(x, *, multiples):
    def compute_element(index):
        return x[tuple(i % n for i, n in zip(index, x.shape, strict=True))]

    return build_array(
        [n * m for n, m in zip(x.shape, multiples, strict=True)], x.dtype, compute_element
    )


def transpose(x, *, permutation):
    def compute_element(index):
        source = [0] * x.ndim
        for i, axis in zip(index, permutation, strict=True):
            source[axis] = i
        return x[tuple(source)]

    return build_array([x.shape[axis] for axis in permutation], x.dtype, compute_element)


def reverse(x, *, axes):
    def compute_element(index):
        source = list(index)
        for axis in axes:
            source[axis] = x.shape[axis] - 1 - index[axis]
        return x[tuple(source)]

    return build_array(x.shape, x.dtype, compute_element)


def depth_to_space(x, *, block_size):
    batch, height, width, depth = x.shape
    channels = depth // (block_size * block_size)

    def compute_element(index):
        image, row, column, channel = index
        place = row % block_size * block_size + column % block_size
        return x[image, row // block_size, column // block_size, place * channels + channel]

    return build_array(
        (batch, height * block_size, width * block_size, channels), x.dtype, compute_element
    )
