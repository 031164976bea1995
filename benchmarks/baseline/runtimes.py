"""One call of a runtime per example, the way that each runtime's docs suggest."""

from functools import partial

import numpy as np

# The ops that each way of running has a direct call for.
_FOUR = ("pad", "broadcast_to", "resize_bilinear", "resize_nearest")
OPS = {
    "tf": (*_FOUR, "transform"),
    "tf-xla": _FOUR,
    "jax": (*_FOUR, "dilate"),
    "converter": _FOUR,
    "flatbuffers": _FOUR,
}


def run_tf(op, inputs, attrs):
    import tensorflow as tf

    x = inputs[0]
    if op == "pad":
        return tf.pad(x, _list_paddings(attrs), constant_values=inputs[1])
    if op == "broadcast_to":
        return tf.broadcast_to(x, attrs["shape"])
    if op == "transform":
        return tf.raw_ops.ImageProjectiveTransformV3(
            images=x,
            transforms=inputs[1],
            output_shape=attrs["output_shape"],
            fill_value=0.0,
            interpolation="BILINEAR",
        )
    return tf.image.resize(x, attrs["size"], op.removeprefix("resize_"))


def _trace_op(op, inputs, attrs, **options):
    import tensorflow as tf

    return tf.function(lambda x: run_tf(op, [x, *inputs[1:]], attrs), autograph=False, **options)


def run_tf_xla(op, inputs, attrs):
    return _trace_op(op, inputs, attrs, jit_compile=True)(inputs[0])


def run_jax(op, inputs, attrs):
    import jax

    x = inputs[0]
    if op == "pad":
        return jax.lax.pad(x, inputs[1], [(*pair, 0) for pair in _list_paddings(attrs)])
    if op == "dilate":
        return jax.lax.pad(x, inputs[1], [(0, 0, d - 1) for d in attrs["dilations"]])
    if op == "broadcast_to":
        return jax.numpy.broadcast_to(x, attrs["shape"])
    shape = (len(x), *attrs["size"], x.shape[3])
    return jax.image.resize(x, shape, op.removeprefix("resize_"), antialias=False)


def _convert_op(op, inputs, attrs):
    import tensorflow as tf

    function = _trace_op(op, inputs, attrs).get_concrete_function(tf.TensorSpec(inputs[0].shape))
    return tf.lite.TFLiteConverter.from_concrete_functions([function], tf.Module()).convert()


def _pack_model(op, inputs, attrs):
    """A one-op model through the schema's object API."""
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    operator = schema.OperatorT()
    if op == "pad":
        builtin, constants = "PADV2", [np.int32(_list_paddings(attrs)), inputs[1]]
    elif op == "broadcast_to":
        builtin, constants = "BROADCAST_TO", [np.int32(attrs["shape"])]
    else:
        table = "ResizeBilinear" if op == "resize_bilinear" else "ResizeNearestNeighbor"
        builtin = "RESIZE_BILINEAR" if op == "resize_bilinear" else "RESIZE_NEAREST_NEIGHBOR"
        constants = [np.int32(attrs["size"])]
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{table}Options")
        operator.builtinOptions = getattr(schema, f"{table}OptionsT")(halfPixelCenters=True)
    tensors = [schema.TensorT(shape=list(inputs[0].shape))]
    buffers = [schema.BufferT()]
    for value in constants:
        kind = getattr(schema.TensorType, value.dtype.name.upper())
        tensors.append(schema.TensorT(shape=list(value.shape), type=kind, buffer=len(buffers)))
        buffers.append(schema.BufferT(data=np.frombuffer(value.tobytes(), np.uint8)))
    operator.inputs, operator.outputs = list(range(len(tensors))), [len(tensors)]
    graph = schema.SubGraphT(
        [*tensors, schema.TensorT(shape=[])], [0], operator.outputs, [operator]
    )
    code = getattr(schema.BuiltinOperator, builtin)
    codes = [schema.OperatorCodeT(min(code, 127), version=2, builtinCode=code)]
    builder = flatbuffers.Builder(1024)
    builder.Finish(schema.ModelT(3, codes, [graph], buffers=buffers).Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _run_interpreter(build, op, inputs, attrs):
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        model_content=build(op, inputs, attrs),
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], inputs[0])
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def _list_paddings(attrs):
    return list(zip(attrs["low"], attrs["high"], strict=True))


RUNNERS = {
    "tf": run_tf,
    "tf-xla": run_tf_xla,
    "jax": run_jax,
    "converter": partial(_run_interpreter, _convert_op),
    "flatbuffers": partial(_run_interpreter, _pack_model),
}
