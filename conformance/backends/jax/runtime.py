"""Compiles a batch of JAX lowerings as one program."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from conformance.backends.jax.lowerings import JAX
from conformance.backends.jax.program import format_jax_program
from conformance.core.case import Case
from conformance.worker.protocol import Request
from conformance.worker.runtime import Runtime, is_raised_in

_CASES_PER_COMPILE = 25


def start(name: str) -> Runtime:
    jax.config.update("jax_platforms", "cpu")
    # Filtering would hide whether JAX or a lowering raised an error.
    jax.config.update("jax_traceback_filtering", "off")
    # This starts the client, which no case's timeout should pay for.
    jax.devices()
    return Runtime(
        jax.__version__,
        JAX.support,
        _run_requests,
        lambda error: is_raised_in(error, "jax", "jaxlib"),
        _CASES_PER_COMPILE,
        program=_format_program,
    )


def _format_program(request: Request) -> str:
    return format_jax_program(request, enable_x64=needs_x64(request.case))


def needs_x64(case: Case) -> bool:
    return any(array.real.itemsize == 8 for array in case.inputs.values())


def _run_requests(requests: Sequence[Request]) -> list[list[np.ndarray]]:
    """Run `requests`, with x64 enabled only for 64-bit inputs, since it is off by default."""
    outputs: dict[Case, list[np.ndarray]] = {}
    for x64 in (False, True):
        if batch := [request for request in requests if needs_x64(request.case) == x64]:
            jax.config.update("jax_enable_x64", x64)
            outputs.update(zip((each.case for each in batch), _run_batch(batch), strict=True))
    return [outputs[request.case] for request in requests]


def _run_batch(requests: list[Request]) -> list[list[np.ndarray]]:
    def compute_outputs(arguments: list[list[Any]]) -> list[list[Any]]:
        return [
            JAX.lower_case(request, fed_tensors, jax.numpy.asarray)
            for request, fed_tensors in zip(requests, arguments, strict=True)
        ]

    outputs = jax.jit(compute_outputs)([list(each.case.fed_inputs.values()) for each in requests])
    return jax.tree_util.tree_map(np.asarray, outputs)
