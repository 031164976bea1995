"""Runs TensorFlow lowerings one at a time, or compiles a batch of them as one XLA program."""

# ruff: noqa: E402
import sys
from collections.abc import Sequence
from typing import Any

# TensorFlow imports Keras if it can, which takes a third of its start. No kernel needs it.
sys.modules.setdefault("keras", None)  # type: ignore[arg-type]

import numpy as np
import tensorflow as tf

from conformance.backends.tensorflow.functions import (
    get_fed_arrays,
    run_with_xla,
    split_outputs,
    trace_function,
)
from conformance.backends.tensorflow.lowerings import EAGER, XLA
from conformance.backends.tensorflow.program import (
    format_eager_program,
    format_graph_program,
    format_xla_program,
)
from conformance.worker.protocol import Request
from conformance.worker.runtime import ReplyError, Runtime, is_raised_in

_CASES_PER_COMPILE = 25


def start(name: str) -> Runtime:
    # Filtering would hide whether TensorFlow or a lowering raised an error.
    tf.debugging.disable_traceback_filtering()
    # The first op sets up the devices, which no case's timeout should pay for.
    with tf.device("CPU"):
        tf.raw_ops.Identity(input=tf.constant(0))
    if name == "tf":
        return Runtime(
            tf.__version__, EAGER.support, _run_eagerly, _is_refusal, program=format_eager_program
        )
    if name == "tf-graph":
        return Runtime(
            tf.__version__,
            EAGER.support,
            _run_graph,
            _is_refusal,
            _CASES_PER_COMPILE,
            program=format_graph_program,
        )
    lacks = {"transform": "XLA has no kernel for it"}
    return Runtime(
        tf.__version__,
        XLA.support,
        _run_xla,
        _is_refusal,
        _CASES_PER_COMPILE,
        lacks,
        program=format_xla_program,
    )


def _is_refusal(error: Exception) -> bool:
    return is_raised_in(error, "tensorflow")


def _run_eagerly(requests: Sequence[Request]) -> list[list[np.ndarray]]:
    tensors = []
    for request in requests:
        fed_tensors = map(tf.constant, request.case.fed_inputs.values())
        tensors += EAGER.lower_case(request, fed_tensors, tf.constant)
    return _read_outputs(requests, tensors)


def _run_graph(requests: Sequence[Request]) -> list[list[np.ndarray]]:
    function = trace_function(requests, EAGER)
    return _read_outputs(requests, function(*map(tf.constant, get_fed_arrays(requests))))


def _run_xla(requests: Sequence[Request]) -> list[list[np.ndarray]]:
    try:
        return _read_outputs(requests, run_with_xla(requests, XLA))
    except tf.errors.OpError as error:
        # XLA implements dynamic dimensions op by op, and refuses to compile the other uses. A
        # failed batch is bisected, so this status reaches only the case that causes it.
        if any(request.bounds for request in requests):
            raise ReplyError("unsupported", "XLA refuses these dynamic dimensions") from error
        raise


def _read_outputs(requests: Sequence[Request], tensors: Sequence[Any]) -> list[list[np.ndarray]]:
    return split_outputs(requests, [tensor.numpy() for tensor in tensors])
