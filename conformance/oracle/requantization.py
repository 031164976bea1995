"""The accepted outputs of quantized arithmetic. Errors are in output steps (units of its scale).

A kernel multiplies an exact integer accumulator by `multiplier = accumulator scale / output scale`
and rounds. With `r` the exact product, the three methods in use are off by at most:

| method | error |
| --- | --- |
| single rounding: one rounding shift of the product with a 31-bit multiplier | `1/2 + 2^-31 r` |
| double rounding: a rounding high multiply, then a rounding shift by `s >= 1` | `1/2 + 2^-(s+1)` |
| float32: the accumulator is converted, multiplied and rounded to an integer | `1/2 + 2u r` |

The multiplier itself may be computed in float32, which adds up to `3u r`.
"""

import math

import numpy as np

from conformance.oracle.accepted import Interval
from conformance.oracle.blocks import evaluate_elementwise
from conformance.oracle.rounding import ROUNDOFF
from reference_ops._arithmetic import ACTIVATION_RANGES, QuantizationParameters, get_scale

# Three roundings in the multiplier (a product, a reciprocal, a product), two in its use.
FLOAT32_MULTIPLIER_ERROR = 5 * ROUNDOFF
# For the 64-bit accumulators of int16 ops, TFLite rounds the multiplier to 15 fraction bits.
INT16_MULTIPLIER_ERROR = 2.0**-15 + FLOAT32_MULTIPLIER_ERROR


def bound_double_rounding(multiplier: np.ndarray | float) -> np.ndarray:
    """The error that the first of two roundings adds, for a positive real `multiplier`."""
    # A multiplier just below a power of two may be rounded up to it, which shortens the shift.
    _, exponent = np.frexp(np.asarray(multiplier) * (1 + FLOAT32_MULTIPLIER_ERROR))
    first_error = np.ldexp(0.5, np.minimum(exponent, -1))
    return np.where(np.asarray(multiplier) * (1 - FLOAT32_MULTIPLIER_ERROR) < 0.5, first_error, 0)


def accept_requantized(
    accumulator: np.ndarray,
    accumulator_scale: np.ndarray | float,
    output: QuantizationParameters,
    dtype: np.dtype,
    activation: str = "none",
    *,
    is_mean: bool = False,
) -> Interval:
    """The accepted outputs for an exact integer `accumulator`, given as float64.

    Args:
        accumulator: The sum, with zero points subtracted and the bias added.
        accumulator_scale: The real value of one unit of `accumulator`; it broadcasts against it.
        output: The output's scale and zero point.
        dtype: The output's dtype.
        activation: The fused activation.
        is_mean: Whether `accumulator_scale` includes a division by the term count. TFLite divides
            its fixed-point multiplier without normalizing it again, so its shift may be 1 shorter.
    """
    multiplier = accumulator_scale / get_scale(output)
    steps = accumulator * multiplier
    relative_error = INT16_MULTIPLIER_ERROR if dtype.itemsize > 1 else FLOAT32_MULTIPLIER_ERROR
    first_rounding = bound_double_rounding(multiplier)
    if is_mean:
        first_rounding = np.maximum(first_rounding, bound_double_rounding(2 * multiplier))
    error = relative_error * abs(steps) + first_rounding
    # 8-bit kernels accumulate in int32, where overflow is undefined.
    overflows = abs(accumulator) >= 2.0**31 if dtype.itemsize == 1 else False
    return accept_quantized(steps, error, output, dtype, activation, free=overflows)


@evaluate_elementwise
@np.errstate(invalid="ignore")
def accept_quantized(
    steps: np.ndarray,
    error: np.ndarray | float,
    output: QuantizationParameters,
    dtype: np.dtype,
    activation: str = "none",
    *,
    free: np.ndarray | bool = False,
) -> Interval:
    """The integers to which a value within `error` of `steps` rounds, with ties either way.

    Args:
        steps: The exact real result divided by the output's scale. NaN makes an element free.
        error: The bound on the kernel's error before its last rounding, in output steps.
        output: The output's scale and zero point.
        dtype: The output's dtype, to which results saturate.
        activation: The fused activation, whose limits are quantized in float32.
        free: The elements for which any value is accepted.
    """
    limits, zero_point, scale = np.iinfo(dtype), np.asarray(output[1]), float(get_scale(output))
    clamp = [limit / scale for limit in ACTIVATION_RANGES[activation]]
    stored_range = float(limits.min), float(limits.max)
    if (is_infinite := np.isinf(steps)).any():
        error = np.where(is_infinite, 0, error)

    def round_bound(shifted: np.ndarray, direction: int) -> np.ndarray:
        """The last integer that is reachable from `shifted` in `direction`, which is -1 or 1."""
        round_inward = np.floor if direction > 0 else np.ceil
        if activation != "none":
            low, high = (
                each * (1 + direction * math.copysign(2 * ROUNDOFF, each)) for each in clamp
            )
            shifted = shifted.clip(low, high)
        return np.asarray(
            (round_inward(shifted + direction * 0.5) + zero_point).clip(*stored_range)
        )

    clamped = steps if activation == "none" else np.clip(steps, clamp[0], clamp[1])
    ideal = np.asarray((clamped + zero_point).clip(*stored_range))
    low, high = round_bound(np.subtract(steps, error), -1), round_bound(np.add(steps, error), 1)
    return Interval(
        dtype, low, high, np.asarray(np.isnan(steps) | free), ideal, np.asarray(abs(ideal))
    )
