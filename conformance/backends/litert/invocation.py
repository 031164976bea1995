"""Invokes a LiteRT interpreter. A dynamic case is first invoked at the shapes of its bounds."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from conformance.core.case import MAX_ELEMENTS
from conformance.core.tensor import Shape, extend_array
from conformance.worker.protocol import Request
from conformance.worker.runtime import ReplyError

# Three threads divide few sizes evenly.
_DYNAMIC_THREAD_COUNT = 3


def get_thread_count(request: Request) -> int | None:
    """Return the interpreter's `num_threads` for `request`; None selects the default."""
    return _DYNAMIC_THREAD_COUNT if request.case.get_choice("shapes") == "dynamic" else None


def get_bounds_by_index(request: Request) -> dict[int, Shape]:
    """Return `request.bounds` by tensor index in a `Model`, whose first tensors are the inputs."""
    names = list(request.case.inputs)
    return {names.index(name): bound for name, bound in request.bounds.items()}


def allocate_tensors(
    interpreter: Any, feeds: Mapping[int, np.ndarray], bounds: Mapping[int, Shape]
) -> None:
    """Allocate tensors for `feeds`, after one invocation at the larger shapes `bounds`, if any.

    Both mappings are by tensor index. The earlier invocation exposes kernels that keep sizes or
    scratch data across `resize_tensor_input`.
    """
    if bounds:
        for index, bound in bounds.items():
            interpreter.resize_tensor_input(index, bound)
        extended = {index: extend_array(feeds[index], bound) for index, bound in bounds.items()}
        # A model whose operands contain the case's sizes refuses any other size.
        with suppress(RuntimeError):
            interpreter.allocate_tensors()
            invoke_model(interpreter, {**feeds, **extended})
        for index in bounds:
            interpreter.resize_tensor_input(index, feeds[index].shape)
    interpreter.allocate_tensors()


def invoke_model(interpreter: Any, feeds: Mapping[int, np.ndarray]) -> None:
    """Set the input tensors to `feeds`, by tensor index, and invoke `interpreter`."""
    for index, value in feeds.items():
        if value.size:
            interpreter.set_tensor(index, value)
    interpreter.invoke()


def read_output(interpreter: Any, index: int) -> np.ndarray:
    """Return the tensor at `index`, or a placeholder of its type if it is empty or too large."""
    details = interpreter._get_tensor_details(index, 0)
    shape = details["shape"].tolist()
    # NumPy cannot describe an array whose axes multiply past 63 bits, even an empty one.
    if min(shape, default=0) < 0 or math.prod(n or 1 for n in shape) >> 59:
        raise ReplyError("negative-shape", f"returned the shape {shape}")
    if 0 < math.prod(shape) <= MAX_ELEMENTS:
        return interpreter.get_tensor(index)
    # The binding cannot read some empty tensors, and a huge one is wrong by its shape alone.
    return np.broadcast_to(np.zeros((), details["dtype"]), shape)
