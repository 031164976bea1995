"""Evaluation of an oracle in blocks, which bounds the size of its float64 temporaries."""

import math
from collections.abc import Callable
from dataclasses import fields, replace
from functools import wraps
from typing import Any

import numpy as np

from conformance.core.tensor import Shape
from conformance.oracle.accepted import AcceptedValues, Candidates, Interval

MAX_BLOCK_ELEMENTS = 1 << 18
# An elementwise rule has almost no cost per block, so its temporaries can fit in the CPU cache.
ELEMENTWISE_BLOCK_ELEMENTS = 1 << 14
_INTERVAL_ARRAYS = ("low", "high", "free", "ideal", "magnitude")

# One slice per output axis, each with a start and a stop.
Block = tuple[slice, ...]


def get_block_shape(block: Block) -> Shape:
    return tuple(part.stop - part.start for part in block)


def compute_in_blocks[T: AcceptedValues](shape: Shape, compute: Callable[[Block], T]) -> T:
    """Join the results of `compute` for blocks that split the longest axis of `shape`."""
    whole = tuple(slice(0, n) for n in shape)
    if math.prod(shape) <= MAX_BLOCK_ELEMENTS:
        return compute(whole)
    length = max(shape)
    axis, step = shape.index(length), max(MAX_BLOCK_ELEMENTS * length // math.prod(shape), 1)
    blocks = [
        (*whole[:axis], slice(start, min(start + step, length)), *whole[axis + 1 :])
        for start in range(0, length, step)
    ]
    parts = [compute(block) for block in blocks]

    def join_arrays(arrays: list[np.ndarray]) -> np.ndarray:
        pairs = zip(arrays, map(get_block_shape, blocks), strict=True)
        return np.concatenate([np.broadcast_to(*pair) for pair in pairs], axis)

    joined: dict = {}
    for field in fields(parts[0]):
        values = [getattr(part, field.name) for part in parts]
        if isinstance(parts[0], Candidates) and field.name == "candidates":
            # A block with fewer candidates repeats them.
            joined[field.name] = [
                join_arrays([each[i % len(each)] for each in values])
                for i in range(max(map(len, values)))
            ]
        elif any(isinstance(value, np.ndarray) and value.ndim for value in values):
            joined[field.name] = join_arrays(
                [np.zeros((), bool) if v is None else v for v in values]
            )
    return replace(parts[0], **joined)


def evaluate_elementwise[**P](rule: Callable[P, Interval]) -> Callable[P, Interval]:
    """Decorate `rule` to run on flat blocks of its array arguments, which broadcast together.

    An element of its result must depend only on the elements of those arrays at the same index.
    """

    @wraps(rule)
    def evaluate_blocks(*arguments: Any, **keywords: Any) -> Interval:
        arrays = {
            key: value
            for key, value in (*enumerate(arguments), *keywords.items())
            if isinstance(value, np.ndarray) and value.ndim
        }
        broadcast = np.broadcast(*arrays.values())
        if broadcast.size <= ELEMENTWISE_BLOCK_ELEMENTS:
            return rule(*arguments, **keywords)
        flat = {key: np.broadcast_to(each, broadcast.shape).ravel() for key, each in arrays.items()}
        joined = {
            name: np.empty(broadcast.shape, bool if name == "free" else np.float64)
            for name in _INTERVAL_ARRAYS
        }
        for start in range(0, broadcast.size, ELEMENTWISE_BLOCK_ELEMENTS):
            block = slice(start, start + ELEMENTWISE_BLOCK_ELEMENTS)
            parts = {key: each[block] for key, each in flat.items()}
            positional: Any = [parts.get(index, value) for index, value in enumerate(arguments)]
            named: Any = {name: parts.get(name, value) for name, value in keywords.items()}
            interval = rule(*positional, **named)
            for name, array in joined.items():
                array.ravel()[block] = getattr(interval, name)
        return Interval(interval.dtype, **joined)

    return evaluate_blocks
