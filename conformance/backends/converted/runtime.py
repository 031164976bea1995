"""Converts a batch of TensorFlow lowerings as one model, and runs it with the default delegates."""

import re
from collections.abc import Sequence
from importlib.metadata import version

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from tensorflow.lite.python.convert_phase import ConverterError

from conformance.backends.converted.program import format_converted_program
from conformance.backends.converted.support import CONVERTED, LACKS
from conformance.backends.litert.invocation import allocate_tensors, invoke_model, read_output
from conformance.backends.tensorflow.functions import get_fed_arrays, split_outputs, trace_function
from conformance.worker.protocol import Request
from conformance.worker.runtime import ReplyError, Runtime, is_raised_in

_CASES_PER_CONVERSION = 25
_NO_BUILTIN_MESSAGE = "op is neither a custom op nor a flex op"
# By the lowering choice `delegate`, with which triage runs one graph without XNNPACK.
_RESOLVERS = {
    "default": OpResolverType.AUTO,
    "none": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
}


def start(name: str) -> Runtime:
    # Filtering would hide whether TensorFlow or a lowering raised an error.
    tf.debugging.disable_traceback_filtering()
    return Runtime(
        f"{tf.__version__} (LiteRT {version('ai-edge-litert')})",
        CONVERTED.support,
        _run_requests,
        lambda error: is_raised_in(error, "tensorflow", "ai_edge_litert"),
        _CASES_PER_CONVERSION,
        LACKS,
        export=lambda request: _convert_requests([request]),
        export_suffix=".tflite",
        program=_format_program,
    )


def _format_program(request: Request) -> str:
    return format_converted_program(request, _RESOLVERS[request.case.get_choice("delegate")].name)


def _convert_requests(requests: Sequence[Request]) -> bytes:
    """Return a model from the fed inputs of all `requests` to all their outputs."""
    function = trace_function(requests, CONVERTED)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
    # By default and by design, it would turn infinite constants into the largest finite float.
    converter.canonicalizing_inf_as_min_max_float = False
    try:
        return converter.convert()
    except ConverterError as error:
        # Some builtins need static sizes. The converter then asks for the TensorFlow op instead.
        if any(each.bounds for each in requests) and _NO_BUILTIN_MESSAGE in str(error):
            raise ReplyError("unsupported", "no builtin takes these unknown sizes") from None
        # Keep the diagnostics and drop the long lists of source locations between them.
        diagnostics = dict.fromkeys(re.findall(r"error: (?!failed while)(.*)", str(error)))
        raise ReplyError("refused", f"ConverterError: {'; '.join(diagnostics) or error}") from None


def _run_requests(requests: Sequence[Request]) -> list[list[np.ndarray]]:
    bounds = [each.bounds.get(name) for each in requests for name in each.case.fed_inputs]
    resolver = _RESOLVERS[requests[0].case.get_choice("delegate")]
    interpreter = Interpreter(
        model_content=_convert_requests(requests), experimental_op_resolver_type=resolver
    )
    input_indices = interpreter._interpreter.InputIndices()
    feeds = dict(zip(input_indices, get_fed_arrays(requests), strict=True))
    allocate_tensors(interpreter, feeds, {i: n for i, n in zip(feeds, bounds, strict=True) if n})
    invoke_model(interpreter, feeds)
    output_indices = interpreter._interpreter.OutputIndices()
    output_count = sum(len(request.case.outputs) for request in requests)
    if len(output_indices) != output_count:
        message = f"the model has {len(output_indices)} outputs, expected {output_count}"
        raise ReplyError("error", message)
    return split_outputs(requests, [read_output(interpreter, index) for index in output_indices])
