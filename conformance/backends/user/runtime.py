"""A user's Python module as a runtime. It runs on Python 3.11 and later, with only NumPy."""

import inspect
import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any

from conformance.backends.user.functions import find_ignored_functions, find_referenced_names
from conformance.backends.user.kernel import Kernel
from conformance.backends.user.limits import includes_graphs, read_declarations
from conformance.backends.user.loading import load_module
from conformance.backends.user.model_runner import MODEL_SUFFIXES, read_model_request, run_model
from conformance.backends.user.program import render_kernel_program, render_model_program
from conformance.backends.user.retained_outputs import RetainedOutputs
from conformance.backends.user.signature import REQUIRED, OpSignature, Signatures
from conformance.core.dtypes import DTYPE_NAMES, DTYPES
from conformance.core.errors import ConformanceError
from conformance.worker.protocol import Request
from conformance.worker.runtime import Runtime

# A refusal by the user's code arrives as a `ReplyError`.
_make_runtime = partial(Runtime, version="", is_refusal=lambda error: False)


def start(target: str, encoded_signatures: Mapping[str, Any], allow_limits_only: bool) -> Runtime:
    """Import `target`. The arguments are those that `make_user_backend` describes."""
    signatures = {op: OpSignature(*fields) for op, fields in encoded_signatures.items()}
    sys.argv = [target]
    module = load_module(target)
    kernels = {
        op: Kernel(signature, getattr(module, op))
        for op, signature in signatures.items()
        if _is_kernel(getattr(module, op, None), signature)
    }
    # A helper may share an op's name, as `quantize(x, scale)` does.
    referenced = find_referenced_names(module)
    kernels = {op: k for op, k in kernels.items() if op not in referenced or k.is_callable_as_op()}
    formats = [name for name in MODEL_SUFFIXES if callable(getattr(module, f"run_{name}", None))]
    if kernels:
        # Kernels may have a helper of such a name.
        formats = [name for name in formats if f"run_{name}" not in referenced]
    if len(formats) > 1:
        raise ConformanceError(
            "it defines both run_tflite and run_stablehlo; use one file for each"
        )
    if formats:
        runtime = _make_model_runtime(module, signatures, formats[0])
    elif allow_limits_only and not kernels and hasattr(module, "LIMITS"):
        runtime = _make_runtime(ops=read_declarations(module, signatures, None), run=lambda _: [])
    else:
        runtime = _make_kernel_runtime(module, signatures, kernels)
    reason = "the environment of --python lacks ml_dtypes, which bfloat16 needs"
    return replace(
        runtime,
        version=str(getattr(module, "__version__", "")),
        graphs=bool(formats) and includes_graphs(module, signatures),
        missing_dtypes={name: reason for name in DTYPE_NAMES if name not in DTYPES},
    )


def _make_model_runtime(module: ModuleType, signatures: Signatures, model_format: str) -> Runtime:
    function = getattr(module, f"run_{model_format}")
    return _make_runtime(
        # An invalid case is a malformed model, which no converter writes.
        ops=read_declarations(module, signatures, signatures, validates=False),
        run=lambda requests: [run_model(function, model_format, each) for each in requests],
        model_format=model_format,
        export=lambda request: read_model_request(request).content,
        export_suffix=MODEL_SUFFIXES[model_format],
        program=partial(render_model_program, module, model_format),
    )


def _make_kernel_runtime(
    module: ModuleType, signatures: Signatures, kernels: Mapping[str, Kernel]
) -> Runtime:
    ignored = find_ignored_functions(module, defined_ops=kernels, op_names=list(signatures))
    if not kernels:
        hints = [
            f"did you mean {op} for the function {name}?" for name, op in ignored.items() if op
        ]
        names = ", ".join([*signatures, *(f"run_{name}" for name in MODEL_SUFFIXES)])
        raise ConformanceError(
            f"it defines no op; {'; '.join(hints) or f'name a function one of {names}'}"
        )
    declarations = read_declarations(module, signatures, kernels)
    for op, declaration in declarations.items():
        declaration["attributes"] = kernels[op].attributes
        if signatures[op].takes_quantization and not kernels[op].takes_quantization:
            declaration["unsupported"] = {"it takes no keyword quantization": {"quantized": True}}

    retained = RetainedOutputs()

    def run_request(request: Request) -> list[Any]:
        return [retained.check_output(kernels[request.case.op].run_request(request))]

    def render_program(request: Request) -> str:
        kernel = kernels[request.case.op]
        keywords = kernel.get_keywords(request.case)
        return render_kernel_program(module, request, keywords, takes_out=kernel.takes_out)

    return _make_runtime(
        ops=declarations,
        run=lambda requests: list(map(run_request, requests)),
        ignored_functions=ignored,
        program=render_program,
    )


def _is_kernel(value: Any, signature: OpSignature) -> bool:
    """False for a constant, and for an import such as `functools.reduce` or `numpy.pad`."""
    package = str(getattr(value, "__module__", type(value).__module__)).partition(".")[0]
    if inspect.isbuiltin(value) and package in sys.stdlib_module_names:
        return False
    if package != "numpy":
        return callable(value)
    required = {name for name, default in signature.defaults.items() if default is REQUIRED}
    try:
        return bool(required) and required <= set(inspect.signature(value).parameters)
    except (ValueError, TypeError):
        return False
