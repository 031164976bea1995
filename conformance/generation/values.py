"""Seeded array contents.

Only raw PCG64 output is used: NumPy keeps that stream stable across releases, unlike its
distributions.
"""

from functools import cache

import ml_dtypes
import numpy as np

from conformance.core.dtypes import is_inexact, is_integer


def generate_words(seed: int, count: int) -> np.ndarray:
    return np.random.PCG64(seed).random_raw(count)


@np.errstate(over="ignore")
def make_ramp(dtype: np.dtype, count: int) -> np.ndarray:
    """Return 1, 2, ..., `count`: the simplest data that exposes a misplaced element."""
    steps = np.arange(1, count + 1)
    if dtype.kind == "b":
        return steps % 3 == 1
    # A prime period keeps narrow dtypes from repeating at a power-of-two stride.
    period = {1: 127, 2: 251 if is_inexact(dtype) else 32749}.get(dtype.itemsize)
    values = (steps if period is None else (steps - 1) % period + 1).astype(dtype)
    return values - 1j * values if dtype.kind == "c" else values


def generate_bit_patterns(dtype: np.dtype, count: int, seed: int) -> np.ndarray:
    """Return uniform bit patterns, which expose any conversion through a narrower dtype."""
    words = generate_words(seed, -(-count * dtype.itemsize // 8))
    if dtype.kind == "b":
        return words.view(np.uint8)[:count] >= 128
    values = words.view(dtype)[:count]
    if is_inexact(dtype):
        # A case file cannot hold a NaN's payload, and replaying it must give the same case.
        reals = values.view(values.real.dtype)
        with np.errstate(invalid="ignore"):
            reals[np.isnan(reals)] = np.nan
    return values


def generate_uniform(dtype: np.dtype, count: int, seed: int, low: float, high: float) -> np.ndarray:
    """Return `count` values in [`low`, `high`), which must lie in the range of `dtype`."""
    values = low + (generate_words(seed, count) >> 11) * (2.0**-53 * (high - low))
    return (np.floor(values) if is_integer(dtype) else values).astype(dtype)


@cache
def get_extreme_values(dtype: np.dtype) -> np.ndarray:
    if dtype.kind == "b":
        return np.array([False, True])
    if is_integer(dtype):
        whole = np.iinfo(dtype)
        return np.array([whole.max, whole.min, 0, whole.max - 1, whole.min + 1], dtype)
    real = ml_dtypes.finfo(dtype)
    tiny = float(real.smallest_subnormal)
    values = [-0.0, np.nan, np.inf, -np.inf, float(real.max), float(real.min), tiny, -tiny, 0.0]
    if dtype.kind == "c":
        return np.array([complex(*pair) for pair in zip(values, values[::-1], strict=True)], dtype)
    return np.array(values, dtype)
