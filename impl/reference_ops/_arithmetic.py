"""Fused activations, quantized arithmetic and the constraints that arithmetic ops share.

Quantization follows TFLite's specification: `real = scale * (stored - zero_point)`, with float32
scales. All arithmetic here is float64.
"""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from reference_ops._constraints import ConstraintError, require

# (scale, zero_point). Sequences hold one entry per index of the tensor's axis 0.
QuantizationParameters = tuple[float | Sequence[float], int | Sequence[int]]
# The parameters of each input, by parameter name, and of "output".
QuantizationMap = Mapping[str, QuantizationParameters]

ACTIVATION_RANGES = {
    "none": (-math.inf, math.inf),
    "relu": (0.0, math.inf),
    "relu6": (0.0, 6.0),
    "relu_n1_to_1": (-1.0, 1.0),
}
FLOAT_DTYPES = ("float32", "float16", "bfloat16", "float64")
INTEGER_DTYPES = ("int32", "int8", "uint8", "int16", "int64", "uint16", "uint32", "uint64")
NUMERIC_DTYPES = FLOAT_DTYPES + INTEGER_DTYPES
QUANTIZED_DTYPES = ("int8", "uint8", "int16")
# Per quantized dtype of x: the dtype of the weights, and the dtypes that the bias may have.
WEIGHT_DTYPES = {"int8": "int8", "uint8": "uint8", "int16": "int8"}
BIAS_DTYPES = {"int8": ("int32",), "uint8": ("int32",), "int16": ("int64", "int32")}
# TFLite's limit on |bias scale - x scale * weight scale| / output scale.
_BIAS_SCALE_TOLERANCE = 0.02
# Adding a full 0.5 would carry the largest value below 0.5 up to 1.
_ALMOST_HALF = math.nextafter(0.5, 0)


def get_dtype_name(values: np.ndarray) -> str:
    """`values.dtype.name`, with a fast path for the types whose C name is not ambiguous."""
    name: str = values.dtype.type.__name__
    return values.dtype.name if "long" in name else name


def apply_activation(values: np.ndarray, activation: str) -> np.ndarray:
    """Clamp `values` to the range of `activation`, in their own dtype. NaN propagates."""
    if activation == "none":
        return values
    low, high = ACTIVATION_RANGES[activation]
    if values.dtype.kind == "u":
        low = 0
    values = np.maximum(values, values.dtype.type(low))
    return np.asarray(values if high == math.inf else np.minimum(values, values.dtype.type(high)))


def get_scale(parameters: QuantizationParameters) -> np.ndarray:
    """The scale rounded to float32, as a float64 array of rank 0, or of rank 1 if per channel."""
    return np.asarray(parameters[0], np.float32).astype(np.float64)


def subtract_zero_point(values: np.ndarray, parameters: QuantizationParameters) -> np.ndarray:
    """`values - zero_point` as float64, in which sums of products of such integers are exact."""
    steps = np.asarray(values).astype(np.float64)
    steps -= _align_to_axis_0(parameters[1], values.ndim)
    return steps


def dequantize_values(values: np.ndarray, parameters: QuantizationParameters) -> np.ndarray:
    """`scale * (values - zero_point)` as float64."""
    real = subtract_zero_point(values, parameters)
    real *= _align_to_axis_0(get_scale(parameters), values.ndim)
    return real


def quantize_values(
    values: np.ndarray, parameters: QuantizationParameters, dtype: np.dtype
) -> np.ndarray:
    """`round(values / scale) + zero_point`, with ties away from zero, saturated to `dtype`."""
    steps = np.asarray(values / _align_to_axis_0(get_scale(parameters), values.ndim))
    steps += np.copysign(_ALMOST_HALF, steps)
    np.trunc(steps, out=steps)
    steps[np.isnan(steps)] = 0
    steps += _align_to_axis_0(parameters[1], values.ndim)
    limits = np.iinfo(dtype)
    return steps.clip(limits.min, limits.max, out=steps).astype(dtype)


def get_accumulator_scale(quantization: QuantizationMap, weights_name: str) -> np.ndarray:
    """The scale of a sum of products of "x" and `weights_name`, and so of the bias.

    With per-channel weights it has rank 1, and broadcasts along the result's last axis.
    """
    return np.asarray(get_scale(quantization["x"]) * get_scale(quantization[weights_name]))


def widen_operand(
    values: np.ndarray, name: str, quantization: QuantizationMap | None
) -> np.ndarray:
    """The input `name` in the dtype in which a sum accumulates.

    Floats become float64, and so do quantized values, less their zero point. Other integers keep
    their dtype, and wrap.
    """
    if quantization:
        return subtract_zero_point(values, quantization[name])
    return values if values.dtype.kind in "iu" else values.astype(np.float64)


@np.errstate(over="ignore", invalid="ignore")
def convert_result(
    values: np.ndarray,
    dtype: np.dtype,
    activation: str = "none",
    quantization: QuantizationMap | None = None,
) -> np.ndarray:
    """Apply `activation` to the real `values`, then round them to `dtype` or quantize them."""
    values = apply_activation(np.asarray(values), activation)
    if quantization:
        return quantize_values(values, quantization["output"], dtype)
    return values.astype(dtype, order="C")


def convert_accumulator(
    accumulator: np.ndarray,
    dtype: np.dtype,
    activation: str,
    quantization: QuantizationMap | None,
    weights_name: str,
) -> np.ndarray:
    """`convert_result` for a sum of products of the widened inputs "x" and `weights_name`."""
    if quantization:
        accumulator = accumulator * get_accumulator_scale(quantization, weights_name)
    return convert_result(accumulator, dtype, activation, quantization)


def require_activation(activation: str) -> None:
    """Check the constraint `activation`."""
    require(
        activation in ACTIVATION_RANGES,
        "activation",
        f"activation must be one of {', '.join(ACTIVATION_RANGES)}, not {activation!r}",
    )


def require_operands(
    inputs: Mapping[str, np.ndarray],
    dtypes: Collection[str],
    quantization: QuantizationMap | None = None,
) -> None:
    """Check `dtype`, `dtype_mismatch` and `quantization` for `inputs` that share one dtype.

    `dtypes` names the dtypes that are valid without quantization.
    """
    (first_name, first), *others = inputs.items()
    _require_dtype(first_name, first, QUANTIZED_DTYPES if quantization else dtypes, "dtype")
    for name, values in others:
        _require_dtype(name, values, (get_dtype_name(first),), "dtype_mismatch")
    if quantization:
        require_quantization(inputs, quantization)


def require_weighted_operands(
    x: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    weights_name: str,
    dtypes: Collection[str],
    quantization: QuantizationMap | None = None,
) -> None:
    """`require_operands` for an op with weights and a bias, whose quantized dtypes differ.

    Call it after the shape checks: `weights` and `bias` have one channel per index of axis 0.
    """
    inputs = {"x": x, weights_name: weights, "bias": bias}
    if not quantization:
        require_operands(inputs, dtypes)
        return
    _require_dtype("x", x, QUANTIZED_DTYPES, "dtype")
    _require_dtype(weights_name, weights, (WEIGHT_DTYPES[get_dtype_name(x)],), "dtype_mismatch")
    _require_dtype("bias", bias, BIAS_DTYPES[get_dtype_name(x)], "dtype_mismatch")
    require_quantization(inputs, quantization, per_channel=(weights_name, "bias"))
    difference = get_scale(quantization["bias"]) - get_accumulator_scale(quantization, weights_name)
    require(
        np.all(abs(difference) <= _BIAS_SCALE_TOLERANCE * get_scale(quantization["output"]))
        and not np.any(quantization["bias"][1]),
        "quantization",
        f"bias must have zero point 0 and the product of the scales of x and {weights_name}",
    )


def require_quantization(
    inputs: Mapping[str, np.ndarray],
    quantization: QuantizationMap,
    per_channel: Collection[str] = (),
) -> None:
    """Check that `inputs` and "output" have parameters, per tensor unless in `per_channel`."""
    for name in (*inputs, "output"):
        require(name in quantization, "quantization", f"quantization has no entry for {name!r}")
        scale, zero_point = map(np.asarray, quantization[name])
        shapes = [(), inputs[name].shape[:1]] if name in per_channel else [()]
        if scale.shape not in shapes or zero_point.shape not in shapes:
            message = f"the scale and zero point of {name} must have a shape in {shapes}"
            raise ConstraintError("quantization", message)
        require(
            all(0 < each < math.inf for each in scale.ravel().tolist()),
            "quantization",
            f"the scale of {name} must be positive and finite",
        )


def require_shared_quantization(quantization: QuantizationMap | None) -> None:
    """Check that all tensors have one scale and zero point, as ops that only select values need."""
    first, *others = list(quantization.values()) if quantization else [None]
    require(
        all(np.array_equal(first, other) for other in others),  # type: ignore[arg-type]
        "quantization",
        "the inputs and the output must have the same scale and zero point",
    )


def _require_dtype(name: str, values: np.ndarray, dtypes: Collection[str], label: str) -> None:
    actual = get_dtype_name(values)
    if actual not in dtypes:
        raise ConstraintError(label, f"{name} must be {' or '.join(dtypes)}, not {actual}")


def _align_to_axis_0(parameter: object, rank: int) -> np.ndarray:
    array = np.asarray(parameter)
    return array.reshape(-1, *[1] * (rank - 1)) if array.ndim else array
