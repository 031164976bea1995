"""Builds one StableHLO module per case and evaluates it."""

from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import func, stablehlo

from conformance.backends.stablehlo.lowerings import STABLEHLO, Value, get_shape
from conformance.backends.stablehlo.program import format_stablehlo_program
from conformance.core.dtypes import DTYPES
from conformance.worker.lowering import Context
from conformance.worker.protocol import Request
from conformance.worker.runtime import ReplyError, Runtime

_ELEMENT_TYPES = {
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"ui{bits}" for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    "bfloat16": "bf16",
    "bool": "i1",
    "complex64": "complex<f32>",
    "complex128": "complex<f64>",
}
_TYPE_BY_DTYPE = {DTYPES[name]: text for name, text in _ELEMENT_TYPES.items()}
_DTYPE_BY_TYPE = {text: dtype for dtype, text in _TYPE_BY_DTYPE.items()}
_VERSION = version("jaxlib")


def start(name: str) -> Runtime:
    reason = "StableHLO has no such op"
    lacks = dict.fromkeys(("resize_bilinear", "resize_nearest", "transform"), reason)
    return Runtime(
        _VERSION,
        STABLEHLO.support,
        _run_requests,
        lambda error: False,
        lacks=lacks,
        export=_export_request,
        export_suffix=".mlir",
        program=_format_program,
    )


def create_context() -> Any:
    registry = ir.DialectRegistry()
    # The module that registers the func dialect had the second name in older releases.
    names = [f"jaxlib.mlir._mlir_libs.{n}" for n in ("_jax_mlir_ext", "register_jax_dialects")]
    import_module(next(filter(find_spec, names))).register_dialects(registry)
    context = ir.Context()
    context.enable_multithreading(False)
    context.append_dialect_registry(registry)
    context.load_all_available_dialects()
    stablehlo.register_dialect(context)
    return context


def build_module(request: Request, *, readable: bool = False) -> tuple[Any, list[Value]]:
    """Return a verified module whose `main` takes the case's inputs, and the case's results in it.

    With `readable`, `main` returns those results in the forms that the Python binding can read.
    """
    case, module = request.case, ir.Module.create()
    types = [
        ir.RankedTensorType.get(a.shape, _parse_element_type(a.dtype)) for a in case.inputs.values()
    ]
    with ir.InsertionPoint(module.body):
        main = func.FuncOp("main", (types, []))
    diagnostics: list[str] = []

    def record_diagnostic(diagnostic: Any) -> bool:
        diagnostics.append(diagnostic.message)
        return True

    with (
        module.context.attach_diagnostic_handler(record_diagnostic),
        ir.InsertionPoint(main.add_entry_block()),
    ):
        try:
            inputs = dict(zip(case.inputs, main.arguments, strict=True))
            results = STABLEHLO.lower_nodes(request, inputs, Context(case.lowering))
            returned = (
                [part for each in results for part in _convert_for_binding(each)]
                if readable
                else results
            )
            func.ReturnOp(returned)
            signature = ir.FunctionType.get(types, [value.type for value in returned])
            main.function_type = ir.TypeAttr.get(signature)
            module.operation.verify()
        except ir.MLIRError as error:
            raise ReplyError("refused", str(error)) from None
        except ValueError:
            # A failed type inference raises this, with the reason in a diagnostic.
            if not diagnostics:
                raise
            raise ReplyError("refused", diagnostics[0]) from None
    return module, results


def _parse_element_type(dtype: np.dtype) -> Any:
    return ir.Type.parse(_TYPE_BY_DTYPE[dtype])


def _convert_for_binding(result: Value) -> list[Value]:
    """Return `result` in dtypes that the binding can read, so not bfloat16, bool or complex."""
    element = str(result.type.element_type)
    if element.startswith("complex"):
        return [stablehlo.real(result), stablehlo.imag(result)]
    if element == "bf16":
        bits = ir.RankedTensorType.get(get_shape(result), ir.Type.parse("ui16"))
        return [stablehlo.bitcast_convert(bits, result)]
    if element == "i1":
        wider = ir.RankedTensorType.get(get_shape(result), ir.Type.parse("ui8"))
        return [stablehlo.convert(wider, result)]
    return [result]


def _make_attribute(array: np.ndarray) -> Any:
    if array.dtype.kind == "b":
        return ir.DenseElementsAttr.get(array, shape=array.shape)
    raw = np.frombuffer(array.tobytes(), np.uint8)
    return ir.DenseElementsAttr.get(raw, type=_parse_element_type(array.dtype), shape=array.shape)


def _run_requests(requests: Sequence[Request]) -> list[list[np.ndarray]]:
    return list(map(_evaluate_request, requests))


_CONTEXT = create_context()


def _export_request(request: Request) -> bytes:
    with _CONTEXT, ir.Location.unknown():
        return str(build_module(request, readable=True)[0]).encode()


def _format_program(request: Request) -> str:
    # The program loads the module, so it exists only if the module can be built.
    _export_request(request)
    return format_stablehlo_program(request)


def _evaluate_request(request: Request) -> list[np.ndarray]:
    with _CONTEXT, ir.Location.unknown():
        module, results = build_module(request, readable=True)
        arguments = list(map(_make_attribute, request.case.inputs.values()))
        values = map(np.array, stablehlo.eval_module(module, arguments))
        outputs = []
        for result in results:
            dtype = _DTYPE_BY_TYPE[str(result.type.element_type)]
            parts = [next(values) for _ in range(2 if dtype.kind == "c" else 1)]
            outputs.append(np.stack(parts, -1).view(dtype).reshape(parts[0].shape))
        return outputs
