"""The `run` function of a reproducer script that evaluates a case's .mlir file."""

from conformance.core.literals import format_dtype, format_program, get_variable_names
from conformance.worker.protocol import Request

_PREAMBLE = """\
from pathlib import Path
from jax.interpreters.mlir import make_ir_context
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

def make_attribute(array, argument):
    raw = array if array.dtype == bool else np.frombuffer(array.tobytes(), np.uint8)
    return ir.DenseElementsAttr.get(raw, type=argument.type.element_type, shape=array.shape)
"""


def format_stablehlo_program(request: Request) -> str:
    """Return Python source that evaluates the module of `request` on the reference interpreter."""
    case, values, index = request.case, [], 0
    types = case.input_types | dict(request.types)
    # The module returns bool, bfloat16 and complex results in forms that the binding can read.
    for dtype, _, _ in (types[name] for name in case.outputs if name in types):
        value = f"outputs[{index}]"
        if dtype.kind == "c":
            parts = f"np.stack(outputs[{index}:{index + 2}], -1)"
            value = f"{parts}.view({format_dtype(dtype)})[..., 0]"
        elif dtype.kind in "bV":
            value += f".view({format_dtype(dtype)})"
        values.append(value)
        index += 2 if dtype.kind == "c" else 1
    inputs = ", ".join(get_variable_names(case).values())
    lines = [
        "with make_ir_context(), ir.Location.unknown():",
        '    module = ir.Module.parse(Path(__file__).with_suffix(".mlir").read_text())',
        "    main = module.body.operations[0]",
        f"    arguments = list(map(make_attribute, [{inputs}], main.arguments))",
        "    outputs = [np.array(value) for value in stablehlo.eval_module(module, arguments)]",
        f"return [{', '.join(values)}]" if case.is_graph else f"return {''.join(values)}",
    ]
    return format_program(case, _PREAMBLE.splitlines(), lines)
