"""The `run` function of a reproducer script that converts a `tf.function` and runs it on LiteRT."""

from conformance.backends.litert.program import format_invocation
from conformance.backends.tensorflow.program import format_function, get_fed_variables, record_body
from conformance.core.literals import format_program
from conformance.worker.protocol import Request


def format_converted_program(request: Request, resolver: str) -> str:
    """Return source that converts `request` and invokes it with the `OpResolverType` `resolver`."""
    recorder, body = record_body(request, "conformance.backends.converted.support", "CONVERTED")
    lines = [
        *format_function(request, body),
        "function = compute.get_concrete_function()",
        "converter = tf.lite.TFLiteConverter.from_concrete_functions([function])",
        "converter.canonicalizing_inf_as_min_max_float = False",
        "interpreter = Interpreter(",
        "    model_content=converter.convert(),",
        f"    experimental_op_resolver_type=OpResolverType.{resolver},",
        ")",
        *format_invocation(request, list(get_fed_variables(request).items())),
    ]
    imports = [
        *recorder.format_imports(lines),
        "from ai_edge_litert.interpreter import Interpreter, OpResolverType",
    ]
    return format_program(request.case, imports, lines)
