"""Unary, softmax, conversion and reshaping kernels that share no code with the reference ops.

`make_kernels(style)` returns a namespace with one function per op. The styles differ in their
working precision, in the algebraic form of each function, and in how they round integers.
"""

import math
from types import SimpleNamespace

import numpy as np

STYLES = ("float32", "rearranged", "float64")

_erf = np.vectorize(math.erf, otypes=[np.float64])


def compute_textbook_function(name, x, approximate):
    one, half = x.dtype.type(1), x.dtype.type(0.5)
    if name == "gelu" and approximate:
        return half * x * (one + np.tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)))
    return {
        "relu": lambda: np.where(x > 0, x, 0),
        "sigmoid": lambda: one / (one + np.exp(-x)),
        "tanh": lambda: np.tanh(x),
        "exp": lambda: np.exp(x),
        "log": lambda: np.log(x),
        "rsqrt": lambda: one / np.sqrt(x),
        "gelu": lambda: half * x * (one + _erf(x * 0.7071067811865476).astype(x.dtype)),
        "hard_swish": lambda: x * np.minimum(np.maximum(x + 3, 0), 6) / 6,
    }[name]()


def compute_rearranged_function(name, x, approximate):
    """Other forms of the same functions, which flush subnormal inputs."""
    x = np.where(abs(x) < np.finfo(x.dtype).smallest_normal, x * 0, x)
    if name == "gelu" and approximate:
        return x / (1 + np.exp(x * (-1.5957691216057308 - 0.07135481627260025 * x * x)))
    decay = np.expm1(-2 * abs(x))
    return {
        "relu": lambda: np.maximum(x, 0),
        "sigmoid": lambda: (
            np.exp(np.minimum(x, 0).astype(float)).astype(x.dtype)
            / (1 + np.exp(-abs(x).astype(float)).astype(x.dtype))
        ),
        "tanh": lambda: np.copysign(-decay / (2 + decay), x),
        "exp": lambda: np.exp2(x * 1.4426950408889634),
        "log": lambda: np.log2(x) * 0.6931471805599453,
        "rsqrt": lambda: (1 / np.sqrt(x).astype(float)).astype(x.dtype),
        "gelu": lambda: x * (1 + _erf(x / 1.4142135623730951).astype(x.dtype)) / 2,
        "hard_swish": lambda: x * np.clip(x * (1 / 6) + 0.5, 0, 1),
    }[name]()


def multiply_by_fixed_point(value, multiplier, double_rounding):
    """`value * multiplier` for int64 `value`, with a 31-bit multiplier and a rounding shift."""
    fraction, exponent = math.frexp(multiplier)
    mantissa = round(fraction * 2**31)
    if not double_rounding or exponent >= 0:
        shift = 31 - exponent
        return (value * mantissa + (1 << (shift - 1))) >> shift
    high = (value * mantissa + (1 << 30)) >> 31
    return np.sign(high) * ((abs(high) + (1 << (-exponent - 1))) >> -exponent)


def saturate_values(values, dtype):
    limits = np.iinfo(dtype)
    return np.asarray(np.clip(np.nan_to_num(values), limits.min, limits.max)).astype(dtype)


def make_kernels(style):
    def get_working_dtype(x):
        return np.float64 if style == "float64" or x.dtype == np.float64 else np.float32

    def read_real(x, quantization):
        working = get_working_dtype(x)
        if not quantization or "x" not in quantization:
            return x.astype(working)
        scale, zero_point = (
            np.reshape(each, (-1, *[1] * (x.ndim - 1)) if np.ndim(each) else ())
            for each in quantization["x"]
        )
        scale, zero_point = np.float32(scale).astype(working), zero_point.astype(working)
        return np.asarray((x.astype(working) - zero_point) * scale)

    def write_real(real, dtype, quantization):
        if not quantization:
            return np.asarray(real).astype(dtype)
        scale, zero_point = quantization["output"]
        scale = real.dtype.type(np.float32(scale))
        if style == "rearranged":
            return saturate_values(np.rint(real * (1 / scale) + zero_point), dtype)
        return saturate_values(np.rint(real / scale) + zero_point, dtype)

    def rescale_values(x, dtype, quantization):
        if style == "float32":
            return write_real(read_real(x, quantization), dtype, quantization)
        (input_scale, input_zero), (scale, zero_point) = quantization["x"], quantization["output"]
        multiplier = float(np.float32(input_scale)) / float(np.float32(scale))
        value = x.astype(np.int64) - input_zero
        steps = multiply_by_fixed_point(value, multiplier, style == "rearranged")
        return saturate_values(steps + zero_point, dtype)

    def make_unary(name):
        compute = (
            compute_rearranged_function if style == "rearranged" else compute_textbook_function
        )

        @np.errstate(all="ignore")
        def run_kernel(x, *, approximate=False, quantization=None):
            if name == "relu" and quantization:
                return rescale_values(np.maximum(x, quantization["x"][1]), x.dtype, quantization)
            if x.dtype.kind in "iu" and not quantization:
                return np.asarray(x * (x > 0))
            real = np.asarray(compute(name, read_real(x, quantization), approximate))
            return write_real(real, x.dtype, quantization)

        return run_kernel

    @np.errstate(all="ignore")
    def softmax(x, *, beta=1.0, quantization=None):
        if not x.size:
            return x.copy()
        real = read_real(x, quantization)
        beta = real.dtype.type(np.float32(beta))
        if style == "rearranged":
            terms = np.exp(real * beta - (real * beta).max(-1, keepdims=True))
            result = terms * (1 / np.cumsum(terms[..., ::-1], -1)[..., -1:])
        else:
            terms = np.exp((real - real.max(-1, keepdims=True)) * beta)
            result = terms / np.cumsum(terms, -1)[..., -1:]
        return write_real(result, x.dtype, quantization)

    @np.errstate(all="ignore")
    def quantize(x, *, output_dtype="int8", quantization=None):
        if "x" in quantization:
            return rescale_values(x, output_dtype, quantization)
        return write_real(read_real(x, quantization), output_dtype, quantization)

    @np.errstate(all="ignore")
    def dequantize(x, *, quantization=None):
        if style == "rearranged" and quantization:
            scale, zero_point = quantization["x"]
            offset = read_real(np.zeros_like(x), quantization)
            return np.asarray(read_real(x, {"x": (scale, np.multiply(zero_point, 0))}) + offset)
        return read_real(x, quantization).astype(np.float32)

    names = ("relu", "sigmoid", "tanh", "exp", "log", "rsqrt", "gelu", "hard_swish")
    return SimpleNamespace(
        __name__=f"unary_kernels[{style}]",
        **{name: make_unary(name) for name in names},
        softmax=softmax,
        quantize=quantize,
        dequantize=dequantize,
        reshape=reshape,
        dynamic_slice=dynamic_slice,
        space_to_batch=space_to_batch,
        batch_to_space=batch_to_space,
    )


def reshape(x, *, shape):
    return x.flatten().reshape(shape)


def dynamic_slice(x, start_indices, *, slice_sizes):
    for axis, (start, size) in enumerate(zip(start_indices.tolist(), slice_sizes, strict=True)):
        first = sorted((0, start, x.shape[axis] - size))[1]
        x = x.take(np.arange(first, first + size), axis)
    return x.copy()


def space_to_batch(x, *, block_shape, paddings, quantization=None):
    """TensorFlow's documented steps: pad, reshape, transpose, reshape."""
    count = len(block_shape)
    widths = [(0, 0), *paddings] + [(0, 0)] * (x.ndim - count - 1)
    padded = np.pad(x, widths, constant_values=quantization["x"][1] if quantization else 0)
    sizes = [size // block for size, block in zip(padded.shape[1:], block_shape, strict=False)]
    remaining = x.shape[count + 1 :]
    split = padded.reshape(len(x), *np.transpose([sizes, block_shape]).ravel(), *remaining)
    moved = np.moveaxis(split, range(2, 2 * count + 1, 2), range(count))
    return moved.reshape(len(x) * math.prod(block_shape), *sizes, *remaining)


def batch_to_space(x, *, block_shape, crops):
    """TensorFlow's documented steps: reshape, transpose, reshape, crop."""
    count, batch_size = len(block_shape), len(x) // math.prod(block_shape)
    split = x.reshape(*block_shape, batch_size, *x.shape[1:])
    moved = np.moveaxis(split, range(count), range(2, 2 * count + 1, 2))
    sizes = [size * block for size, block in zip(x.shape[1:], block_shape, strict=False)]
    result = moved.reshape(batch_size, *sizes, *x.shape[count + 1 :])
    for axis, (low, high) in enumerate(crops, 1):
        result = result.take(np.arange(low, result.shape[axis] - high), axis)
    return result


CORRECT_KERNELS = [make_kernels(style) for style in STYLES]
OP_NAMES = [name for name in vars(CORRECT_KERNELS[0]) if name != "__name__"]
