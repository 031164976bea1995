"""TFLite Micro as a whole runtime: pip install tflite-micro"""

from tflite_micro.python.tflite_micro import runtime

SHAPES = {"rank": range(1, 5), "elements": range(20_000), "empty_output": False}
TENSORS = {"dtype": ["float32", "int8"], "operands": "constant", "index_dtype": "int32"}
MISSING = ["dequantize", "dilate", "gelu", "reduce_window", "scatter_nd", "tile"]
LIMITS = {
    "*": {"op": {"not": MISSING}, "empty_input": False, **SHAPES, **TENSORS},
    "pad": {"crops": False, "dilates": False},
    "strided_slice": {"new_axes": 0, "ellipsis": False, "omits_axes": False},
}


def run_tflite(model, inputs):
    interpreter = runtime.Interpreter.from_bytes(model, arena_size=1 << 22)
    for index, value in enumerate(inputs):
        interpreter.set_input(value, index)
    interpreter.invoke()
    output_count = len(runtime.convert_bytearray_to_object(model).subgraphs[0].outputs)
    return [interpreter.get_output(index) for index in range(output_count)]
