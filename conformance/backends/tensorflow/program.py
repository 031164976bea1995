"""The `run` function of a reproducer script for TensorFlow.

Each function takes a request and returns Python source.
"""

import numpy as np
import tensorflow as tf

from conformance.backends.tensorflow.functions import BOUND_FILL_VALUE
from conformance.core.literals import format_program, get_variable_names, indent_lines
from conformance.worker.protocol import Request
from conformance.worker.recording import Recorder

_LOWERINGS = "conformance.backends.tensorflow.lowerings"


def format_eager_program(request: Request) -> str:
    recorder, body = record_body(request._replace(bounds={}), _LOWERINGS, "EAGER")
    lines = [*(f"{x} = tf.constant({x})" for x in get_fed_variables(request).values()), *body]
    return format_program(request.case, recorder.format_imports(lines), lines)


def format_graph_program(request: Request) -> str:
    recorder, body = record_body(request, _LOWERINGS, "EAGER")
    arguments = ", ".join(get_fed_variables(request).values())
    lines = [*format_function(request, body), f"return compute({arguments})"]
    return format_program(request.case, recorder.format_imports(lines), lines)


def format_xla_program(request: Request) -> str:
    recorder, body = record_body(request, _LOWERINGS, "XLA")
    parameters, arguments, prologue, buffers = [], [], [], []
    for name, x in get_fed_variables(request).items():
        if name not in request.bounds:
            parameters.append(x)
            arguments.append(f"tf.constant({x})")
            continue
        signature = request.get_signature(name)
        parameters += [x, f"{x}_sizes"]
        arguments += [f"tf.constant({x}_buffer)", f"tf.constant({x}.shape)"]
        prologue += [
            f"{x} = gen_xla_ops.xla_set_dynamic_dimension_size({x}, {axis}, {x}_sizes[{axis}])"
            for axis, size in enumerate(signature)
            if size is None
        ]
        prologue.append(f"{x}.set_shape({signature})")
        excess = np.subtract(request.bounds[name], request.case.inputs[name].shape).tolist()
        padding = [(0, size) for size in excess]
        buffers.append(f"{x}_buffer = np.pad({x}, {padding}, constant_values={BOUND_FILL_VALUE})")
    if prologue:
        prologue.insert(0, "# Bounded dynamic dimensions, like those that tf.boolean_mask returns.")
    lines = [
        "@tf.function(jit_compile=True, autograph=False)",
        f"def compute({', '.join(parameters)}):",
        *indent_lines([*prologue, *body]),
        "",
        *buffers,
        f"return compute({', '.join(arguments)})",
    ]
    return format_program(request.case, recorder.format_imports(lines), lines)


def get_fed_variables(request: Request) -> dict[str, str]:
    """Return the variable name of each fed input."""
    variables = get_variable_names(request.case)
    return {name: variables[name] for name in request.case.fed_inputs}


def record_body(request: Request, module: str, registry: str) -> tuple[Recorder, list[str]]:
    """Trace the case with the `Lowerings` named `registry` in `module`; return its statements."""
    recorder = Recorder("tensorflow", {"tensorflow": "tf"})
    recorder.import_lowerings(_LOWERINGS)
    lowerings = getattr(recorder.import_lowerings(module), registry)
    with tf.Graph().as_default():
        tensors = {
            name: tf.raw_ops.Placeholder(dtype=x.dtype, shape=request.get_signature(name))
            for name, x in request.case.inputs.items()
        }
        return recorder, recorder.record_case(request, lowerings, tensors, "tf.constant({})")


def format_function(request: Request, body: list[str]) -> list[str]:
    """Return the definition of the `tf.function` named `compute`, with its input signature."""
    variables = get_fed_variables(request)
    specs = (
        f"tf.TensorSpec({request.get_signature(name)}, tf.{x.dtype.name})"
        for name, x in request.case.fed_inputs.items()
    )
    return [
        f"@tf.function(input_signature=[{', '.join(specs)}], autograph=False)",
        f"def compute({', '.join(variables.values())}):",
        *indent_lines(body),
        "",
    ]
