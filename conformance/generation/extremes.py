"""Integers at the limits of narrow types, for valid attributes and for invalid inputs."""

import numpy as np

from conformance.generation.sampler import Sampler

INT32_MAX = 2**31 - 1


def draw_extreme_size(sampler: Sampler) -> int:
    """Draw a positive int32 near 2^15, 2^16 or 2^31, for an attribute that allocates nothing."""
    limit = sampler.draw_stratified("extreme_size", (1 << 15, 1 << 16, 1 << 16, 1 << 30, 1 << 31))
    return min(limit + sampler.choose((0, 1, -1, 2, -2)), INT32_MAX)


def draw_excess(sampler: Sampler) -> int:
    """Draw by how much an invalid size misses its bound: by one, or by up to 64."""
    return sampler.draw_stratified("excess", (1, 1, 1, 1, 2, 3, 7, 16, 64))


def draw_other_size(sampler: Sampler, size: int) -> int:
    """Draw a positive size other than `size`: off by any excess, or one that would broadcast."""
    excess = draw_excess(sampler)
    sizes = (size + excess, size + excess, size - excess, size - excess, 1, 2 * size)
    return sampler.choose([other for other in sizes if 0 < other != size])


def draw_out_of_range(sampler: Sampler, low: int, high: int, dtype: type | np.dtype) -> int | None:
    """Draw a value of `dtype` outside [`low`, `high`], or return None if there is none.

    It is adjacent to the range, or far off, or a limit of `dtype`, or a valid value once it is
    truncated to 8, 16 or 32 bits.
    """
    info, span = np.iinfo(dtype), max(high - low + 1, 1)
    style = sampler.draw_stratified(
        "distance", ("above", "below", "far", "limit", "truncated", "truncated")
    )
    if style == "truncated":
        first = max(low, min(high, 0))
        valid = first + sampler.draw_int(0, min(max(high - first, 0), 100))
        values = [valid + sign * (1 << bits) for bits in (8, 16, 32, 32) for sign in (1, 1, -1)]
    else:
        values = {
            "above": [high + 1],
            "below": [low - 1],
            "far": [high + 2, low - span - 1, high + span + 1, high + 1000, low - 1000],
            "limit": [info.max, info.min, info.max // 2 + 1],
        }[style]
    for candidates in (values, [high + 1, low - 1]):
        if valid_values := [
            n for n in candidates if info.min <= n <= info.max and not low <= n <= high
        ]:
            return sampler.choose(valid_values)
    return None


def draw_int32_outside(sampler: Sampler, low: int, high: int = INT32_MAX) -> int:
    """Draw an invalid value for an attribute whose valid range is [`low`, `high`]."""
    value = draw_out_of_range(sampler, low, high, np.int32)
    assert value is not None
    return value
