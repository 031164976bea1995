"""Seeded data for the inputs of a node that are not constants."""

import math
from collections.abc import Iterator, Mapping
from random import Random

import numpy as np

from conformance.core.case import OUTPUT, Case
from conformance.core.dtypes import is_integer
from conformance.generation.values import generate_bit_patterns, generate_uniform, generate_words
from conformance.ops import get_op

# Shares of a quantized input's range, of which the one with the most varied output is used.
_AMPLITUDES = (1, 1 / 4, 1 / 16, 1 / 64)
_MAX_SATURATED_SHARE = 0.1
# By op and parameter, the inputs that models keep positive.
_POSITIVE_INPUTS = {("log", "x"), ("rsqrt", "x"), ("divide", "y")}


def is_index_input(name: str) -> bool:
    return name.endswith("indices")


def fill_inputs(outline: Case, sources: Mapping[str, int], seed: str) -> Case:
    """Return `outline` with data in the inputs named in `sources`.

    Args:
        outline: A single-op case.
        sources: Per input to fill, a number. Inputs with one number get the same data.
        seed: Selects the data.
    """

    def fill_with_amplitude(amplitude: float) -> Case:
        return outline.with_inputs(
            **{
                name: _generate_input(outline, name, Random(f"{seed}:{source}"), amplitude)
                for name, source in sources.items()
            }
        )

    op = get_op(outline.op)
    if not sources or op.copies_values or OUTPUT not in outline.quantization:
        return fill_with_amplitude(1)
    best_entropy, best_case = -1.0, outline
    for case in map(fill_with_amplitude, _AMPLITUDES):
        output = op.reference(*case.inputs.values(), **op.get_keywords(case))
        if not output.size:
            return case
        limits = np.iinfo(output.dtype)
        shares = (
            np.bincount(
                output.ravel().astype(np.intp) - limits.min, minlength=limits.max - limits.min + 1
            )
            / output.size
        )
        # A fused ReLU sends half of the values to the lower limit at any amplitude.
        if shares[-1] < _MAX_SATURATED_SHARE and shares[0] < 0.5 + _MAX_SATURATED_SHARE:
            return case
        entropy = -float(shares[shares > 0] @ np.log(shares[shares > 0]))
        if entropy > best_entropy:
            best_entropy, best_case = entropy, case
    return best_case


def _generate_input(case: Case, name: str, random: Random, amplitude: float) -> np.ndarray:
    outline, seed = case.inputs[name], random.getrandbits(32)
    dtype, quantization = outline.dtype, case.quantization.get(name)
    is_positive = (case.op, name) in _POSITIVE_INPUTS
    if is_index_input(name):
        values = _generate_indices(case, outline, seed)
    elif quantization and not quantization.is_per_axis:
        limits, zero = np.iinfo(dtype), quantization.zero_point
        radius = max(amplitude * (limits.max - limits.min), 2)
        low = min(zero + 1, limits.max) if is_positive else max(zero - radius, limits.min)
        values = generate_uniform(
            dtype, outline.size, seed, low, min(zero + radius, limits.max) + 1
        )
    elif is_integer(dtype) and not get_op(case.op).copies_values:
        # Overflow is undefined, so plain integer arithmetic gets small values.
        values = generate_uniform(dtype, outline.size, seed, 1, 10)
    elif dtype.kind in "iub":
        values = generate_bit_patterns(dtype, outline.size, seed)
    else:
        bound = 1.0
        if OUTPUT in case.quantization:
            bound = float(np.max(case.quantization[OUTPUT].scale)) * 256 * amplitude
        real = outline.real.dtype
        low = 1 / 64 if is_positive else -bound
        values = generate_uniform(real, outline.nbytes // real.itemsize, seed, low, bound).view(
            dtype
        )
    return values.reshape(outline.shape)


def _generate_indices(case: Case, outline: np.ndarray, seed: int) -> np.ndarray:
    """Indices in range, with both ends among them; distinct, where there are enough."""
    largest = np.iinfo(outline.dtype).max
    sizes = [min(size, largest + 1) for size in _iter_index_ranges(case, outline)]
    if not outline.size:
        return np.zeros(0, outline.dtype)
    count, limit = outline.size // len(sizes), math.prod(sizes)
    words = generate_words(seed, count)
    if count == 1:
        offsets = words % limit
    else:
        # One from each of `count` equal intervals, shuffled.
        starts = np.arange(count + 1) * limit // count
        offsets = starts[:-1] + (words >> 1).astype(np.int64) % np.maximum(np.diff(starts), 1)
        offsets[[0, -1]] = 0, limit - 1
        offsets = offsets[np.argsort(words, kind="stable")]
    return np.stack(np.unravel_index(offsets.astype(np.intp), sizes), -1).astype(outline.dtype)


def _iter_index_ranges(case: Case, indices: np.ndarray) -> Iterator[int]:
    """How many values each entry of one index vector can take."""
    indexed = case.attrs["shape"] if case.op == "scatter_nd" else case.inputs["x"].shape
    if case.op == "gather":
        yield indexed[case.attrs["axis"]]
    elif "start_indices" in case.inputs:
        block = (
            case.inputs["update"].shape if "update" in case.inputs else case.attrs["slice_sizes"]
        )
        yield from (n - m + 1 for n, m in zip(indexed, block, strict=True))
    else:
        yield from indexed[: indices.shape[-1]]
