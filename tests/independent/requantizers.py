"""Three ways to multiply an integer accumulator by a real multiplier and round the product.

Each takes an int64 array and a positive multiplier that broadcasts against it. The fixed-point
ones use Python integers, so that no intermediate overflows.
"""

import numpy as np


def split_multiplier(multiplier):
    """(significand, exponent), with `multiplier ~ significand * 2 ** (exponent - 31)`."""
    fraction, exponent = np.frexp(np.asarray(multiplier, np.float64))
    significand = np.rint(fraction * 2**31).astype(np.int64)
    return np.asarray(significand).astype(object), np.asarray(exponent).astype(object)


def round_once(accumulator, multiplier):
    significand, exponent = split_multiplier(multiplier)
    shift = 31 - exponent
    product = np.asarray(accumulator).astype(object) * significand
    return np.asarray((product + 2 ** (shift - 1)) >> shift).astype(np.int64)


def round_twice(accumulator, multiplier):
    significand, exponent = split_multiplier(multiplier)
    left_shift, right_shift = (abs(exponent) + exponent) // 2, (abs(exponent) - exponent) // 2
    high = (np.asarray(accumulator).astype(object) * 2**left_shift * significand + 2**30) >> 31
    magnitude = (abs(high) + 2**right_shift // 2) >> right_shift
    return np.where(high < 0, -1, 1) * np.asarray(magnitude).astype(np.int64)


def round_in_float32(accumulator, multiplier):
    product = np.asarray(accumulator).astype(np.float32) * np.asarray(multiplier, np.float32)
    return np.rint(product).astype(np.int64)
