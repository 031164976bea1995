"""Unary elementwise ops, softmax and the conversions between real and quantized values."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from conformance.backends.arithmetic_limits import NO_QUANTIZED_ARITHMETIC
from conformance.backends.tensorflow.lowerings import EAGER, XLA, Tensor, raw
from conformance.core.conditions import Condition
from conformance.core.tensor import Quantization
from conformance.worker.lowering import Context


def _lower_softmax(context: Context, x: Tensor, *, beta: float) -> Tensor:
    return raw.Softmax(logits=x if beta == 1 else x * float(np.float32(beta)))


_LOWERINGS: dict[str, Callable[..., Tensor]] = {
    "relu": lambda context, x: raw.Relu(features=x),
    "sigmoid": lambda context, x: raw.Sigmoid(x=x),
    "tanh": lambda context, x: raw.Tanh(x=x),
    "exp": lambda context, x: raw.Exp(x=x),
    "log": lambda context, x: raw.Log(x=x),
    "rsqrt": lambda context, x: raw.Rsqrt(x=x),
    "gelu": lambda context, x, approximate: tf.nn.gelu(x, approximate),
    # The converter fuses this expression into HARD_SWISH.
    "hard_swish": lambda context, x: x * raw.Relu6(features=x + 3) * (1 / 6),
    "softmax": _lower_softmax,
}
_COMPOSED: dict[str, dict[str, Any]] = {
    "gelu": {"native": False, "composed": "tf.nn.gelu is a formula of Erfc or Tanh"},
    "hard_swish": {"native": False, "composed": "x * Relu6(x + 3) * (1 / 6)"},
    "softmax": {"composed": "beta is a separate Mul", "validates": ["dtype", "rank"]},
}

for _op, _lower in _LOWERINGS.items():
    _support: dict[str, Any] = {"validates": ["dtype"], "unsupported": NO_QUANTIZED_ARITHMETIC}
    for _lowerings in (EAGER, XLA):
        _lowerings.add(_op, **_support | _COMPOSED.get(_op, {}))(_lower)


def _get_quantized_dtype(dtype: Any) -> Any:
    return tf.as_dtype("quint8" if np.dtype(dtype) == np.uint8 else "qint8")


def _make_arguments(
    parameters: Quantization | None, dtype: Any, prefix: str = ""
) -> dict[str, Any]:
    """The arguments with which a Uniform op describes one quantized tensor."""
    assert parameters
    arguments = {
        "scales": tf.constant(np.float32(parameters.scale)),
        "zero_points": tf.constant(np.int32(parameters.zero_point)),
        "quantization_axis": 0 if parameters.is_per_axis else -1,
        "quantization_min_val": np.iinfo(dtype).min,
        "quantization_max_val": np.iinfo(dtype).max,
    }
    return {prefix + name: value for name, value in arguments.items()}


_NO_INT16: dict[str, Condition] = {"the Uniform ops take no int16 input": {"dtype": "int16"}}
_QUANTIZE_LIMITS: dict[str, Condition] = {
    **_NO_INT16,
    "the Uniform ops have no int16 output": {"output_dtype": "int16"},
    "UniformQuantize takes float32": {"dtype": ["float16", "bfloat16", "float64"]},
    "UniformRequantize takes no uint8 input": {"dtype": "uint8"},
    "UniformRequantize has no uint8 output": {"requantizes": True, "output_dtype": "uint8"},
}


@XLA.add("quantize", validates=["dtype"], unsupported=_QUANTIZE_LIMITS)
@EAGER.add("quantize", validates=["dtype"], unsupported=_QUANTIZE_LIMITS)
def quantize(context: Context, x: Tensor, *, output_dtype: str) -> Tensor:
    (input_type,), output = context.input_types, context.output_quantization
    quantized_dtype = _get_quantized_dtype(output_dtype)
    if input_type.quantization:
        result = raw.UniformRequantize(
            input=tf.bitcast(x, _get_quantized_dtype(input_type.dtype)),
            Tout=quantized_dtype,
            **_make_arguments(input_type.quantization, input_type.dtype, "input_"),
            **_make_arguments(output, output_dtype, "output_"),
        )
    else:
        arguments = _make_arguments(output, output_dtype)
        result = raw.UniformQuantize(input=x, Tout=quantized_dtype, **arguments)
    return tf.bitcast(result, tf.as_dtype(output_dtype))


@XLA.add("dequantize", unsupported=_NO_INT16)
@EAGER.add("dequantize", unsupported=_NO_INT16)
def dequantize(context: Context, x: Tensor) -> Tensor:
    dtype, _, parameters = context.input_types[0]
    if not parameters:
        return raw.Cast(x=x, DstT=tf.float32)
    stored = tf.bitcast(x, _get_quantized_dtype(dtype))
    return raw.UniformDequantize(
        input=stored, Tout=tf.float32, **_make_arguments(parameters, dtype)
    )
