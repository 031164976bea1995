"""Renders the part of a reproducer script that calls a user's Python function."""

import os
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from conformance.backends.user.model_runner import MODEL_SUFFIXES, read_model_request
from conformance.core.case import GRAPH
from conformance.core.literals import format_dtype, format_keywords, format_literal
from conformance.worker.protocol import Request

_HEADER = """\
import importlib, sys

sys.dont_write_bytecode = True
# Relative to the run's working directory, then absolute.
sys.path[:0] = [{relative!r}, {absolute!r}]
kernels = importlib.import_module({name!r})

def run({inputs}):
"""


def render_kernel_program(
    module: ModuleType, request: Request, keywords: dict[str, Any], *, takes_out: bool
) -> str:
    """Return source that calls the kernel; raise `LookupError` if only the suite can call it.

    Args:
        module: The user's module.
        request: The case.
        keywords: The keyword arguments that the kernel receives.
        takes_out: Whether the kernel fills a buffer.
    """
    case, output = request.case, request.output
    call = f"kernels.{case.op}({', '.join([*case.inputs, *format_keywords(keywords)])}"
    if output is None:
        if takes_out:
            raise LookupError("an invalid case needs a guarded buffer")
        lines = [f"return {call})"]
    elif takes_out:
        allocation = f"out = np.zeros({output.shape}, {format_dtype(output.dtype)})"
        lines = [allocation, f"{call}, out=out)", "return out"]
    else:
        # Python numbers have no dtype.
        typed = f"np.array(result, {format_dtype(output.dtype)})"
        lines = [f"result = {call})", f'return result if hasattr(result, "dtype") else {typed}']
    return _render_function(module, case.inputs, lines)


def render_model_program(module: ModuleType, model_format: str, request: Request) -> str:
    """Return source that passes the model file beside the script to `run_<model_format>`."""
    model = read_model_request(request)
    pairs = zip(model.input_names, model.inputs, strict=True)
    inputs = ", ".join(name or format_literal(value) for name, value in pairs)
    path = f'__file__.removesuffix(".py") + "{MODEL_SUFFIXES[model_format]}"'
    content = f'open({path}, "{"rb" if model_format == "tflite" else "r"}").read()'
    call = f"kernels.run_{model_format}({content}, [{inputs}])"
    line = f"return {call}" if request.case.op == GRAPH else f"return {call}[0]"
    return _render_function(module, request.case.attrs["parameters"], [line])


def _render_function(module: ModuleType, parameters: Iterable[str], body: Iterable[str]) -> str:
    path = Path(module.__file__ or "")
    path = path.parent if path.stem == "__init__" else path
    if path.name.partition(".")[0] != module.__name__.rpartition(".")[2]:
        raise LookupError("the file's name is not importable")
    root = path.parents[module.__name__.count(".")]
    header = _HEADER.format(
        relative=os.path.relpath(root),
        absolute=str(root),
        name=module.__name__,
        inputs=", ".join(parameters),
    )
    return header + "".join(f"    {line}\n" for line in body)
