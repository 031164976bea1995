"""Operands at every bit width and exponent. Uniform bit patterns have almost only the extremes."""

import math
from collections.abc import Sequence

import ml_dtypes
import numpy as np

from conformance.core.dtypes import is_integer
from conformance.generation.sampler import Sampler
from conformance.generation.values import generate_words

# The widths of narrower integers, and of the significands of float16, float32 and float64.
_BOUNDARY_WIDTHS = (7, 8, 11, 15, 16, 16, 24, 24, 31, 31, 32, 32, 32, 33, 53)
_STYLES = ("one_magnitude", "mixed_magnitudes", "power_of_two", "shared_high_bits")


def draw_bit_width(sampler: Sampler, low: int, high: int) -> int:
    """Draw a bit width in [`low`, `high`], mostly one at which a narrower type overflows."""
    boundaries = [width for width in _BOUNDARY_WIDTHS if low <= width <= high]
    if boundaries and not sampler.draw_chance(3):
        return sampler.choose(boundaries)
    return sampler.draw_int(low, high)


def draw_exponent(sampler: Sampler, low: int, high: int) -> int:
    """Draw an exponent in [`low`, `high`], in half of the cases within 2 of either limit."""
    offset = sampler.draw_int(0, min(2, high - low))
    return sampler.choose((low + offset, high - offset, *[sampler.draw_int(low, high)] * 2))


def draw_operands(
    sampler: Sampler, dtype: np.dtype, shapes: Sequence[Sequence[int]]
) -> list[np.ndarray]:
    """Draw finite operands that have one magnitude, mixed magnitudes or equal high bits.

    Args:
        sampler: The source of random choices.
        dtype: An integer or float dtype. Arithmetic on the operands may overflow it.
        shapes: The shape of each operand.
    """
    style = sampler.draw_stratified("magnitude_style", _STYLES)
    sizes = [math.prod(shape) for shape in shapes]
    draw_values = _draw_integers if is_integer(dtype) else _draw_floats
    return [
        values.astype(dtype).reshape(shape)
        for values, shape in zip(draw_values(sampler, dtype, sizes, style), shapes, strict=True)
    ]


def _draw_words(sampler: Sampler, count: int) -> np.ndarray:
    return generate_words(sampler.draw_int(0, 2**32 - 1), count).view(np.int64)


def _draw_integers(
    sampler: Sampler, dtype: np.dtype, sizes: Sequence[int], style: str
) -> list[np.ndarray]:
    """Return one int64 array per size, to be truncated to `dtype`."""
    bit_count = 8 * dtype.itemsize
    width = draw_bit_width(sampler, 2, bit_count - 1)
    high_bits = _draw_words(sampler, 1) >> width << width
    operands = []
    for size in sizes:
        words = _draw_words(sampler, size)
        if style == "shared_high_bits":
            values = high_bits | (words & ((1 << width) - 1))
        elif style == "power_of_two":
            values = np.where(words & 3, 1 << (width - 1), -1 << (width - 1)) * 2 + (words >> 61)
        elif style == "mixed_magnitudes":
            values = words >> (63 - _draw_words(sampler, size) % bit_count)
        else:
            values = words >> (63 - width)
        is_centered = style in ("one_magnitude", "mixed_magnitudes")
        operands.append(abs(values) if dtype.kind == "u" and is_centered else values)
    return operands


def _draw_floats(
    sampler: Sampler, dtype: np.dtype, sizes: Sequence[int], style: str
) -> list[np.ndarray]:
    """Return one float64 array per size, whose values `dtype` represents unless subnormal."""
    limits = ml_dtypes.finfo(dtype)
    fraction_bits, low, high = int(limits.nmant), int(limits.minexp) - 1, int(limits.maxexp) - 1
    exponent = draw_exponent(sampler, low, high)
    shared_word = _draw_words(sampler, 1)
    operands = []
    for size in sizes:
        words = _draw_words(sampler, size)
        if style == "shared_high_bits":
            low_mask = (1 << sampler.draw_int(1, fraction_bits // 2)) - 1
            words = (shared_word & ~low_mask) | (words & low_mask)
        elif sampler.draw_chance(2):
            exponent = draw_exponent(sampler, low, high)
        exponents = np.full(size, exponent)
        significands = 1 + (words & ((1 << fraction_bits) - 1)) / (1 << fraction_bits)
        if style == "power_of_two":
            significands = 1 + (words % 5 - 2) / (1 << fraction_bits)
        elif style == "mixed_magnitudes":
            exponents = np.maximum(
                exponents - _draw_words(sampler, size) % (2 * fraction_bits), low
            )
        operands.append(np.ldexp(np.where(words < 0, -significands, significands), exponents))
    return operands
