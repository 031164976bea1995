"""Hypothesis strategies as a user would write them: small, valid, float32."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

ELEMENTS = st.floats(-100, 100, width=32, allow_subnormal=False)
SIDE = st.integers(1, 12)


def _make_tensor_strategy(shape):
    return arrays.arrays(np.float32, shape, elements=ELEMENTS)


def _per_axis(values, rank):
    return st.lists(values, min_size=rank, max_size=rank)


_SHAPES = arrays.array_shapes(min_dims=1, max_dims=5, max_side=5)
_IMAGES = _make_tensor_strategy(st.tuples(st.integers(1, 3), SIDE, SIDE, st.integers(1, 4)))


@st.composite
def pad(draw):
    x = draw(_make_tensor_strategy(_SHAPES))
    attrs = {name: draw(_per_axis(st.integers(0, 3), x.ndim)) for name in ("low", "high")}
    return [x, draw(_make_tensor_strategy(()))], attrs | {"interior": [0] * x.ndim}


@st.composite
def dilate(draw):
    x = draw(_make_tensor_strategy(_SHAPES))
    return [x, draw(_make_tensor_strategy(()))], {
        "dilations": draw(_per_axis(st.integers(1, 3), x.ndim))
    }


@st.composite
def broadcast_to(draw):
    shape = draw(_SHAPES)
    kept = draw(_per_axis(st.booleans(), len(shape)))
    x = draw(_make_tensor_strategy([n if keep else 1 for n, keep in zip(shape, kept, strict=True)]))
    return [x], {"shape": list(shape)}


@st.composite
def resize(draw):
    return [draw(_IMAGES)], {"size": [draw(SIDE), draw(SIDE)], "half_pixel_centers": True}


@st.composite
def transform(draw):
    row = [*draw(_per_axis(st.floats(-2, 2, width=32), 6)), 0, 0]
    attrs = {"output_shape": [draw(SIDE), draw(SIDE)], "interpolation": "bilinear"}
    return [draw(_IMAGES), np.float32([row])], attrs


STRATEGIES = {
    "pad": pad(),
    "dilate": dilate(),
    "broadcast_to": broadcast_to(),
    "resize_bilinear": resize(),
    "resize_nearest": resize(),
    "transform": transform(),
}
