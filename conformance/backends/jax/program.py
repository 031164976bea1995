"""The `run` function of a reproducer script for JAX."""

import jax

from conformance.core.literals import format_program, get_variable_names, indent_lines
from conformance.worker.protocol import Request
from conformance.worker.recording import Recorder


def format_jax_program(request: Request, *, enable_x64: bool) -> str:
    """Return source that runs the case of `request` under `jax.jit`, with 64-bit types or not."""
    case, recorder = request.case, Recorder("jax", {"jax.numpy": "jnp"})
    lowerings = recorder.import_lowerings("conformance.backends.jax.lowerings").JAX
    body: list[str] = []

    def trace_case(fed_tensors: dict[str, jax.Array]) -> None:
        constants = {
            k: jax.numpy.asarray(x) for k, x in case.inputs.items() if k not in fed_tensors
        }
        body.extend(
            recorder.record_case(request, lowerings, constants | fed_tensors, "jnp.asarray({})")
        )

    jax.config.update("jax_enable_x64", enable_x64)
    jax.eval_shape(trace_case, case.fed_inputs)
    variables = get_variable_names(case)
    parameters = ", ".join(variables[name] for name in case.fed_inputs)
    lines = [
        *(['jax.config.update("jax_enable_x64", True)', ""] if enable_x64 else []),
        "@jax.jit",
        f"def compute({parameters}):",
        *indent_lines(body),
        "",
        f"return jax.block_until_ready(compute({parameters}))",
    ]
    return format_program(case, recorder.format_imports(lines), lines)
