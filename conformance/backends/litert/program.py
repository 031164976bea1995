"""The `run` function of a reproducer script that invokes a case's .tflite file."""

from collections.abc import Sequence

import numpy as np

from conformance.backends.litert.invocation import get_thread_count
from conformance.backends.litert.model import Model
from conformance.core.literals import (
    format_literal,
    format_program,
    get_variable_names,
    indent_lines,
)
from conformance.worker.protocol import Request

_IMPORTS = (
    "from pathlib import Path",
    "from ai_edge_litert.interpreter import Interpreter, OpResolverType",
)


def format_litert_program(request: Request, model: Model, resolver: str) -> str:
    """Return Python source that runs `model` with the `OpResolverType` named `resolver`."""
    variables = dict(enumerate(get_variable_names(request.case).items()))
    feeds = [variables.get(index) or (None, format_literal(x)) for index, x in model.feeds.items()]
    thread_count = get_thread_count(request)
    lines = [
        "interpreter = Interpreter(",
        '    model_content=Path(__file__).with_suffix(".tflite").read_bytes(),',
        f"    experimental_op_resolver_type=OpResolverType.{resolver},",
        *([f"    num_threads={thread_count},"] if thread_count else []),
        ")",
        *format_invocation(request, feeds),
    ]
    return format_program(request.case, _IMPORTS, lines)


def format_invocation(request: Request, feeds: Sequence[tuple[str | None, str]]) -> list[str]:
    """Return statements that invoke `interpreter` as `invocation.py` does, and return its result.

    Args:
        request: The case.
        feeds: Per input of the model, its name in the case (None for an attribute operand) and
            the expression for its value.
    """
    inputs, bounds = request.case.inputs, request.bounds
    lines = ['inputs = [tensor["index"] for tensor in interpreter.get_input_details()]']
    grow, restore, set_extended, set_values = [], [], [], []
    for index, (name, value) in enumerate(feeds):
        statement = f"interpreter.set_tensor(inputs[{index}], {{}})".format
        is_empty = inputs[name].size == 0 if name else value.startswith("np.zeros")
        set_values += [] if is_empty else [statement(value)]
        if name is None or name not in bounds:
            set_extended += [] if is_empty else [statement(value)]
            continue
        grow.append(f"interpreter.resize_tensor_input(inputs[{index}], {list(bounds[name])})")
        restore.append(f"interpreter.resize_tensor_input(inputs[{index}], {value}.shape)")
        padding = [(0, n) for n in np.subtract(bounds[name], inputs[name].shape).tolist()]
        if not is_empty:
            set_extended.append(statement(f'np.pad({value}, {padding}, "wrap")'))
        elif all(bounds[name]):
            set_extended.append(statement(f"np.zeros({bounds[name]}, {value}.dtype)"))
    allocate, invoke = "interpreter.allocate_tensors()", "interpreter.invoke()"
    if bounds:
        lines += ["# First invoke the model at a larger size.", *grow, "try:"]
        lines += indent_lines([allocate, *set_extended, invoke])
        lines += ["except RuntimeError as error:", '    print("at the larger size:", error)']
    return [*lines, *restore, allocate, *set_values, invoke, *_format_outputs(request)]


def _format_outputs(request: Request) -> list[str]:
    if not request.types:
        return []
    types = request.case.input_types | dict(request.types)
    values = [
        f'interpreter.get_tensor(outputs[{index}]["index"])'
        if all(types[name].shape)
        # `get_tensor` cannot read every empty tensor.
        else f'np.zeros(outputs[{index}]["shape"], outputs[{index}]["dtype"])'
        for index, name in enumerate(request.case.outputs)
    ]
    result = f"[{', '.join(values)}]" if request.case.is_graph else values[0]
    return ["outputs = interpreter.get_output_details()", f"return {result}"]
