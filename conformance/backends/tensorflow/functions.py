"""Wraps the lowerings of a batch of cases in one `tf.function`, with static or dynamic shapes."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops

from conformance.core.tensor import Shape
from conformance.worker.lowering import Lowerings
from conformance.worker.protocol import Request

# Fills an XLA buffer beyond its dynamic size. It fits every dtype and is neutral in no reduction.
BOUND_FILL_VALUE = 101


def get_fed_arrays(requests: Sequence[Request]) -> list[np.ndarray]:
    """Return the fed inputs of all `requests`, in order."""
    return [array for request in requests for array in request.case.fed_inputs.values()]


def split_outputs(requests: Sequence[Request], arrays: Sequence[Any]) -> list[list[Any]]:
    """Group the flat list `arrays` by the request that each belongs to."""
    remaining = iter(arrays)
    return [list(islice(remaining, len(request.case.outputs))) for request in requests]


def trace_function(requests: Sequence[Request], lowerings: Lowerings) -> Any:
    """Return a concrete function from all fed inputs to all outputs, with dynamic sizes unknown."""

    def compute_outputs(*arguments: Any) -> list[Any]:
        remaining, outputs = iter(arguments), []
        for request in requests:
            fed_tensors = islice(remaining, len(request.case.fed_inputs))
            outputs += lowerings.lower_case(request, fed_tensors, tf.constant)
        return outputs

    signature = [
        tf.TensorSpec(request.get_signature(name), array.dtype)
        for request in requests
        for name, array in request.case.fed_inputs.items()
    ]
    return tf.function(compute_outputs, autograph=False).get_concrete_function(*signature)


def run_with_xla(requests: Sequence[Request], lowerings: Lowerings) -> list[Any]:
    """Compile and run `requests`, and return all outputs.

    A dynamic input is a buffer of its bound's shape with a run-time size, which is how XLA
    represents the result of `tf.boolean_mask`, `tf.where` or `tf.unique`.
    """

    def compute_outputs(arguments: list[list[Any]]) -> list[Any]:
        outputs = []
        for request, buffers in zip(requests, arguments, strict=True):
            fed_tensors = [
                _set_dynamic_sizes(buffer, sizes, request.get_signature(name))
                for name, (buffer, sizes) in zip(request.case.fed_inputs, buffers, strict=True)
            ]
            outputs += lowerings.lower_case(request, fed_tensors, tf.constant)
        return outputs

    arguments = [
        [_make_buffer(x, request.bounds.get(name)) for name, x in request.case.fed_inputs.items()]
        for request in requests
    ]
    return tf.function(compute_outputs, jit_compile=True, autograph=False)(arguments)


def _make_buffer(array: np.ndarray, bound: Shape | None) -> tuple[Any, Any]:
    """Return `array` padded to `bound` and its real shape as tensors; a static one has no shape."""
    if bound is None:
        return tf.constant(array), None
    padding = [(0, size) for size in np.subtract(bound, array.shape)]
    buffer = np.pad(array, padding, constant_values=BOUND_FILL_VALUE)
    return tf.constant(buffer), tf.constant(array.shape)


def _set_dynamic_sizes(buffer: Any, sizes: Any, signature: Sequence[int | None]) -> Any:
    for axis, size in enumerate(signature):
        if size is None:
            buffer = gen_xla_ops.xla_set_dynamic_dimension_size(buffer, axis, sizes[axis])
    buffer.set_shape(signature)
    return buffer
