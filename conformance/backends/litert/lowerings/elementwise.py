"""Unary elementwise ops, softmax and the conversions between real and quantized values."""

from functools import partial
from typing import Any

from conformance.backends.litert.lowerings import LITERT, XNNPACK, exclude_dtypes
from conformance.backends.litert.model import Model, Tensor, make_options
from conformance.core.conditions import Condition

# The builtins read every integer tensor as quantized.
_UNQUANTIZED: dict[str, Condition] = {
    "RELU takes only quantized integers": {
        "quantized": False,
        "dtype": {"not": ["float32", "float16", "bfloat16", "float64", "bool"]},
    }
}
_NEGATIVE: dict[str, Condition] = {
    "a quantized RSQRT refuses negative values": {"quantized": True, "negative_input": True}
}
_UNDELEGATED_FLOAT16: dict[str, Condition] = {
    "XNNPACK takes up to 6 axes": {"dtype": "float16", "rank": {"min": 7}},
    "XNNPACK takes no empty tensor": {"dtype": "float16", "empty_input": True},
}
# Per op: its builtin, the dtypes besides float64 that its kernel refuses by name, and other limits.
_BUILTINS: dict[str, tuple[str, tuple[str, ...], dict[str, Condition]]] = {
    "relu": ("RELU", ("float16", "bfloat16"), _UNQUANTIZED),
    "sigmoid": ("LOGISTIC", (), {}),
    "tanh": ("TANH", (), {}),
    "exp": ("EXP", ("float16", "bfloat16", "uint8"), {}),
    "log": ("LOG", ("float16", "bfloat16", "uint8"), {}),
    "rsqrt": ("RSQRT", ("float16", "bfloat16", "uint8"), _NEGATIVE),
    "gelu": ("GELU", ("bfloat16",), {}),
    "hard_swish": ("HARD_SWISH", ("float16", "bfloat16", "int16"), {}),
    "softmax": ("SOFTMAX", ("bfloat16",), {}),
}
_OPTIONS = {"GELU": "GeluOptions", "SOFTMAX": "SoftmaxOptions"}


def lower_unary(builtin: str, model: Model, x: Tensor, **attrs: Any) -> Tensor:
    options = make_options(_OPTIONS[builtin], **attrs) if attrs else None
    return model.add_node(builtin, [x], options, quantization=model.output_quantization)


for _op, (_builtin, _refused, _limits) in _BUILTINS.items():
    _validates = ["dtype", "rank"] if _op == "softmax" else ["dtype"]
    _lower = partial(lower_unary, _builtin)
    _unsupported = exclude_dtypes(_builtin, *_refused, "float64") | _limits
    LITERT.add(_op, validates=_validates, unsupported=_unsupported)(_lower)
    # XNNPACK has float16 kernels for all of them, but only for the shapes that it takes over.
    _unsupported = exclude_dtypes(_builtin, *sorted({*_refused} - {"float16"}), "float64") | _limits
    _unsupported |= _UNDELEGATED_FLOAT16 if "float16" in _refused else {}
    XNNPACK.add(_op, validates=_validates, unsupported=_unsupported)(_lower)


_QUANTIZE: dict[str, Any] = {
    "validates": ["dtype", "output_dtype"],
    "unsupported": {
        **exclude_dtypes("QUANTIZE", "bfloat16", "float64"),
        "QUANTIZE does not convert int16 to uint8": {"dtype": "int16", "output_dtype": "uint8"},
    },
}


@XNNPACK.add("quantize", **_QUANTIZE)
@LITERT.add("quantize", **_QUANTIZE)
def quantize(model: Model, x: Tensor, *, output_dtype: str) -> Tensor:
    return model.add_node(
        "QUANTIZE", [x], dtype=output_dtype, quantization=model.output_quantization
    )


@XNNPACK.add("dequantize", validates=["dtype"])
@LITERT.add("dequantize", validates=["dtype"])
def dequantize(model: Model, x: Tensor) -> Tensor:
    return model.add_node("DEQUANTIZE", [x], dtype="float32")
