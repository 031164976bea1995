"""The source of every random choice in a case generator.

All choices derive from `randint`, with the simplest outcome lowest, so one generator serves the
bulk run and Hypothesis. A choice that names its feature respects the kernel's declared limits, and
in the bulk run it is stratified.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from random import Random
from typing import Any

import numpy as np

from conformance.core.case import LOWERING_CHOICES, MAX_RANK, Case
from conformance.core.conditions import Condition, satisfies_test
from conformance.core.dtypes import DTYPE_NAMES, DTYPES, is_integer
from conformance.core.tensor import Quantization
from conformance.generation.shapes import (
    MODEL_LAYOUTS,
    draw_large_shape,
    draw_layout,
    draw_model_shape,
)
from conformance.generation.strata import CELLS, Stratum, drop_rare_options
from conformance.generation.values import (
    generate_bit_patterns,
    generate_uniform,
    get_extreme_values,
    make_ramp,
)

# Lengths at which kernels switch loops or narrow integers overflow.
VECTOR_WIDTHS = (4, 8, 16, 32, 64, 128)
COMMON_LONG_LENGTHS = (128, 224, 256, 512, 1024, 1920, 2048, 4095)
MAX_LENGTH = 4096
LARGE_ELEMENTS = 1 << 16

# The size classes of a case without a stratum, as under Hypothesis.
_EXTENTS = ("small",) * 140 + ("wide",) * 26 + ("model",) * 22 + ("long",) * 11 + ("large",)
_ELEMENT_BUDGETS = {"small": 1500, "wide": 3000, "long": 20_000}
# Input element counts, by whether the op is costly. Kernels' thresholds are powers of two.
_MODEL_ELEMENTS = {False: (2500, 5000, 5000, 10_000, 20_000), True: (1200, 1200, 2500, 2500, 6000)}
_LARGE_EXPONENTS = {
    False: (15, 15, 16, 16, 16, 16, 16, 17, 17, 18, 19),
    True: (15, *[16] * 6, 17, 18),
}
_HUGE_EXPONENTS = (20, 22, 20, 21, 20, 20, 20)
_MAX_BUDGET = 5_000_000
# Just below half the float32 maximum: a difference of two pixels is finite, a sum of four is not.
_LARGEST_PIXEL = 1.6e38

_RANKS = (1, 2, 3, 4, 2, 3, 4, 1, 2, 5, 6, 7, 8, 8, 5, 6, 4, 0) * 3 + (9, 10)
_LARGE_RANKS = (1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 4, 4, 4, 5, 6)
_DTYPE_WEIGHTS = {"float32": 4, "int8": 2, "uint8": 2}
# Each element size gets at least a fifth of the cases.
_FAST_PATH_DTYPE_WEIGHTS = {
    "float32": 7,
    "int32": 2,
    "int8": 4,
    "uint8": 4,
    "float16": 3,
    "int16": 2,
    "int64": 3,
    "float64": 2,
}
# RGB and RGBA images have their own kernels, mostly for these dtypes.
_PIXEL_DTYPE_WEIGHTS = _FAST_PATH_DTYPE_WEIGHTS | {"uint8": 20, "int8": 6, "float32": 14}
_ITEM_SIZE_ORDER = (4, 1, 2, 8, 16)
_FAST_PATH_OPTIONS = {"model": (False, True, True, True), "large": (False, True)}


@cache
def _weight_dtypes(names: tuple[str, ...], is_fast_path: bool, has_pixels: bool) -> list[str]:
    """Repeat `names` by weight, grouped by element size so that strata select the size."""
    weights = _FAST_PATH_DTYPE_WEIGHTS if is_fast_path else _DTYPE_WEIGHTS
    weights = _PIXEL_DTYPE_WEIGHTS if has_pixels else weights
    ordered = sorted(names, key=lambda name: _ITEM_SIZE_ORDER.index(DTYPES[name].itemsize))
    return [name for name in ordered for _ in range(weights.get(name, 1))]


@cache
def _weight_ranks(minimum: int, is_large: bool, is_fast_path: bool) -> list[int]:
    ranks = _LARGE_RANKS if is_large and minimum < 5 else _RANKS + (4,) * (30 * is_fast_path)
    return sorted((rank for rank in ranks if rank >= minimum), key=lambda rank: rank or MAX_RANK)


class Sampler:
    """Draws the parts of one case from `random`, within the feature conditions in `limits`.

    `stratum` fixes the size class and stratifies the named choices. Without it, all are random.

    Attributes:
        extent: The size class: "small" (short axes), "wide" (one axis near a vector width),
            "model" (a layer's layout), "long" (one long axis) or "large" (2^15 to 2^22 elements).
        is_huge: Whether a large case has over 2^20 elements. It takes no rare option.
        element_count: The approximate input element count of a model or large case.
        budget: The approximate maximum element count of the output.
        fast_path: Whether to target optimized kernel paths, with common model dtypes, aligned
            channel counts and regular attributes. Independent choices rarely combine these.
        model_layout: The roles of the axes in a model or large case; see `MODEL_LAYOUTS`.
    """

    def __init__(
        self, random: Random, limits: Condition | None = None, stratum: Stratum | None = None
    ) -> None:
        self.draw_int = random.randint
        self.limits = limits or {}
        self._stratum = stratum or Stratum(self.choose(_EXTENTS), is_costly=True)
        self._drawn_factors: set[str] = set()
        self.extent, self.is_huge = self._stratum.extent, self._stratum.is_huge
        self.fast_path = self.draw_stratified(
            "fast_path", _FAST_PATH_OPTIONS.get(self.extent, (False, False, False, False, True))
        )
        if self.extent in _ELEMENT_BUDGETS:
            self.model_layout = ""
            self.element_count = self.budget = _ELEMENT_BUDGETS[self.extent]
        else:
            self.model_layout = self.draw_stratified("model_layout", MODEL_LAYOUTS)
            self.element_count = self._draw_element_count()
            growth = 4 if self.extent == "model" else 3
            self.budget = min(growth * self.element_count, _MAX_BUDGET)
        # All limits at their maximum at once, which fills a kernel's static buffers.
        self._at_all_limits = bool(limits) and self.draw_chance(
            12 if self.extent == "large" else 50
        )
        if (max_elements := self._get_maximum("elements")) is not None:
            self.budget = max(min(self.budget, max_elements), 1)
            self.element_count = max(min(self.element_count, max_elements * 3 // 4), 1)

    def _draw_element_count(self) -> int:
        is_costly = self._stratum.is_costly
        if self.extent == "model":
            return self.draw_stratified("element_count", _MODEL_ELEMENTS[is_costly])
        if self.is_huge:
            exponent = _HUGE_EXPONENTS[self._stratum.ordinal % len(_HUGE_EXPONENTS)]
        else:
            exponent = self.draw_stratified("element_count", _LARGE_EXPONENTS[is_costly])
        # The margin keeps an output that is slightly smaller than the input past the threshold.
        return (1 << exponent) * self.draw_int(66, 72) // 64

    def choose[T](self, options: Sequence[T]) -> T:
        return options[self.draw_int(0, len(options) - 1)]

    def draw_stratified[T](self, factor: str, options: Sequence[T]) -> T:
        """Draw one of `options`. The case's first draw of `factor` is set by its stratum."""
        if self.is_huge:
            options = drop_rare_options(list(options))
        if not self._stratum.key or factor in self._drawn_factors:
            return self.choose(options)
        self._drawn_factors.add(factor)
        first = self._stratum.get_cell(factor) * len(options)
        return options[self.draw_int(first, first + len(options) - 1) // CELLS]

    def draw_large_axis(self, rank: int) -> int:
        """Draw the axis that makes a case large. Consecutive cases take the axes in turn."""
        if not self._stratum.key:
            return self.draw_int(0, rank - 1)
        return (
            self._stratum._replace(ordinal=0).get_cell("large_axis") + self._stratum.ordinal
        ) % rank

    def draw_chance(self, n: int) -> bool:
        """Return True with probability 1 / `n`."""
        return self.draw_int(1, n) == n

    def draw_signed(self, bound: int) -> int:
        """Draw an integer in [-`bound`, `bound`]."""
        magnitude = self.draw_int(0, bound)
        return -magnitude if self.draw_chance(2) else magnitude

    def draw_float(self, bound: float) -> float:
        """Draw a float in [-`bound`, `bound`]."""
        return self.draw_signed(1 << 24) * bound / (1 << 24)

    def shuffle[T](self, items: Iterable[T]) -> list[T]:
        pool = list(items)
        return [pool.pop(self.draw_int(0, len(pool) - 1)) for _ in range(len(pool))]

    def draw_feature[T](self, feature: str, options: Sequence[T]) -> T:
        """Draw one of `options` that satisfies the limit on `feature`."""
        if feature in self.limits:
            options = [o for o in options if satisfies_test(self.limits[feature], o)] or options
        return self.draw_stratified(feature, options)

    def apply_limit(self, feature: str, proposal: int, minimum: int = 1) -> int:
        """Return `proposal`, or a value within the limit on `feature`, often on its boundary."""
        test = self.limits.get(feature)
        if test is None or (
            satisfies_test(test, proposal) and not self._at_all_limits and not self.draw_chance(8)
        ):
            return proposal
        if not isinstance(test, dict):
            return self.choose(test) if isinstance(test, list | tuple) else test
        low, high = max(test.get("min", minimum), minimum), test.get("max")
        if high is None or high > LARGE_ELEMENTS:
            return self.choose((low, low + proposal))
        # A limit below `minimum` admits no value, and the caller rejects the case.
        high = max(high, minimum)
        if self._at_all_limits:
            return high
        return max(self.choose((high, low, high - 1, self.draw_int(min(low, high), high))), minimum)

    def fit_budget(self, lengths: Sequence[int], features: Sequence[str]) -> list[int]:
        """Reduce `lengths`, within the limits on `features`, until their product fits."""
        lengths = list(lengths)
        maximum = max(5 * self.budget, LARGE_ELEMENTS if self._at_all_limits else 0)
        for axis in self.shuffle(range(len(lengths))) if self.limits else ():
            if math.prod(lengths) <= maximum or sum(n > 1 for n in lengths) < 2:
                break
            test = self.limits.get(features[axis], {})
            allowed = test if isinstance(test, list | tuple) else [test]
            minimum = max(test.get("min", 1), 1) if isinstance(test, dict) else min(allowed)
            lengths[axis] = min(lengths[axis], minimum)
        return lengths

    def draw_limit_shape(self, rank: int) -> list[int] | None:
        """Occasionally draw a shape whose element count equals the `elements` limit."""
        left = self._get_maximum("elements")
        if (
            not rank
            or left is None
            or left < 1
            or left > max(5 * self.budget, MAX_LENGTH) * 4
            or not self.draw_chance(20)
        ):
            return None
        sizes = [1] * rank
        for factor in range(2, math.isqrt(left) + 1):
            while left % factor == 0:
                sizes[self.draw_int(0, rank - 1)] *= factor
                left //= factor
        sizes[self.draw_int(0, rank - 1)] *= left
        return sizes

    def _get_maximum(self, feature: str) -> int | None:
        test = self.limits.get(feature)
        if isinstance(test, dict):
            return test.get("max")
        return max(test) if isinstance(test, list | tuple) else test

    def limit_length(self, proposal: int, feature: str = "") -> int:
        """Apply the limit on `feature`, or else on `longest_axis`, to the length `proposal`."""
        if feature in self.limits:
            return self.apply_limit(feature, proposal)
        if "longest_axis" in self.limits and (self._at_all_limits or self.draw_chance(3)):
            return self.apply_limit("longest_axis", proposal)
        return proposal

    def draw_short_length(self) -> int:
        return self.choose((1, 2, 3, 2, 3, 4, 1, 5, 4, 6, 7, 8, 9))

    def draw_wide_length(self) -> int:
        if self.draw_chance(3):
            return self.draw_int(5, 72)
        return self.choose(VECTOR_WIDTHS) + self.choose((0, 1, -1, 0, 1, -1, 2, 3))

    def draw_long_length(self) -> int:
        if self.draw_chance(3):
            return self.choose(COMMON_LONG_LENGTHS) + self.draw_signed(1)
        return self.draw_int(33, self.choose((150, 400, 1200, MAX_LENGTH)))

    def draw_huge_length(self) -> int:
        """Draw a length that overflows a signed or an unsigned 16-bit integer."""
        excess = self.choose((0, 1, *[self.draw_int(2, 5000)] * 4))
        return self.choose((LARGE_ELEMENTS // 2, LARGE_ELEMENTS)) + excess

    def draw_aligned_length(self) -> int:
        return self.choose((8, 8, 16, 4, 8, 16, 32, 24))

    def draw_rank(self, minimum: int = 0) -> int:
        """Draw a rank of at least `minimum`."""
        rank = len(self.model_layout)
        is_allowed = rank >= minimum and satisfies_test(self.limits.get("rank", {}), rank)
        if self.extent == "model" and is_allowed:
            return rank
        ranks = _weight_ranks(minimum, self.extent == "large", self.fast_path)
        if 10 < (self._get_maximum("rank") or 0) <= MAX_RANK:
            ranks = ranks + [self.apply_limit("rank", 11) for _ in range(6)]
        elif "rank" in self.limits and not any(
            satisfies_test(self.limits["rank"], n) for n in ranks
        ):
            ranks = _weight_ranks(minimum, False, False)
        return self.draw_feature("rank", ranks)

    def get_max_length(self, feature: str = "") -> float:
        """Return the longest axis that the limits on `feature` and `longest_axis` allow."""
        return min(self._get_maximum(name) or math.inf for name in (feature, "longest_axis"))

    def draw_shape(self, rank: int, *, may_be_empty: bool = True, growth: int = 1) -> list[int]:
        """Draw a shape of this case's extent, leaving part of the budget for the op.

        A large shape leaves room for an output of at least `growth` times its size.
        """
        if not rank:
            return []
        if full := self.draw_limit_shape(rank):
            return full
        if self.extent == "model":
            sizes = draw_model_shape(self, draw_layout(self, rank), self.element_count)
        elif self.extent == "large":
            count = max(min(self.element_count, self.budget // growth), 1)
            max_lengths = [self.get_max_length()] * rank
            sizes = draw_large_shape(self, draw_layout(self, rank), count, max_lengths)
        else:
            sizes = self._draw_irregular_shape(rank)
        if self.limits:
            for axis in range(rank) if self._at_all_limits else [sizes.index(max(sizes))]:
                sizes[axis] = self.limit_length(sizes[axis])
            sizes = self.fit_budget(sizes, [""] * rank)
        if may_be_empty and self.draw_feature("empty_input", [False] * 13 + [True]):
            sizes[self.draw_int(0, rank - 1)] = 0
        return sizes

    def _draw_irregular_shape(self, rank: int) -> list[int]:
        sizes, axes = [1] * rank, self.shuffle(range(rank))
        if self.extent == "wide":
            sizes[-1 if self.draw_int(0, 2) < 2 else axes[0]] = self.draw_wide_length()
        elif self.extent == "long":
            sizes[self.draw_large_axis(rank)] = self.draw_long_length()
        elif self.fast_path and self.draw_chance(2):
            sizes[-1] = self.draw_aligned_length()
        dense = rank > 4 and self.draw_chance(3)
        for axis in axes:
            size = self.choose((2, 2, 2, 3)) if dense else self.draw_short_length()
            if sizes[axis] == 1 and math.prod(sizes) * size <= self.budget // (3 if dense else 8):
                sizes[axis] = size
        return sizes

    def draw_dtype(self, names: Sequence[str] = DTYPE_NAMES) -> np.dtype:
        """Draw one of the dtypes `names`, weighted toward those common in models."""
        weighted = _weight_dtypes(
            tuple(names), self.fast_path or bool(self.model_layout), "P" in self.model_layout
        )
        return DTYPES[self.draw_feature("dtype", weighted)]

    def draw_data(self, dtype: np.dtype, shape: Sequence[int]) -> np.ndarray:
        """Draw values for a data movement op: distinct, and often using every bit."""
        count = math.prod(shape)
        if self.draw_int(0, 2) == 0 and not self.is_huge:
            values = make_ramp(dtype, count)
        else:
            values = generate_bit_patterns(dtype, count, self._draw_seed())
        return self._insert_extremes(values, shape, extremes_one_in=3)

    def draw_pixels(self, dtype: np.dtype, shape: Sequence[int]) -> np.ndarray:
        """Draw values for interpolation, of similar magnitude so that a wrong weight shows."""
        count = math.prod(shape)
        styles = ("ramp", *["usual"] * 5, *["wide"] * 4, "flat", "contrast")
        style = self.draw_stratified("pixel_style", ("usual",) if self.is_huge else styles)
        if style == "ramp":
            values = make_ramp(dtype, count)
        elif is_integer(dtype):
            info = np.iinfo(dtype)
            bound = 200 if style == "usual" else self.choose((1 << 15, 1 << 22, 1 << 62))
            low, high = max(info.min, -bound), min(info.max + 1, bound)
            values = generate_uniform(dtype, count, self._draw_seed(), low, high)
        else:
            size = self.choose((1.0, 255.0) if style == "usual" else (1e-3, 60_000.0, 1e-6))
            if dtype.itemsize > 2 and style == "wide":
                size = self.choose((size, 1e12, 1e30, 1e-30, _LARGEST_PIXEL))
            values = generate_uniform(dtype, count, self._draw_seed(), -size, size)
        if style == "flat":
            values[:] = values[:1]
        elif style == "contrast" and is_integer(dtype) and dtype.itemsize <= 2:
            # The largest differences and sums, which overflow narrow accumulators.
            values = get_extreme_values(dtype)[values & 1]
        return self._insert_extremes(values, shape, extremes_one_in=7)

    def draw_scalar(self, dtype: np.dtype) -> np.ndarray:
        """Draw a padding value: zero, an extreme, a round number, or arbitrary bits."""
        style = self.draw_int(0, 4)
        if style == 0:
            return np.array(-0.0 if self.draw_chance(5) else 0.0).astype(dtype)
        if style == 1:
            return np.array(get_extreme_values(dtype)[self._draw_extreme_index(dtype)])
        if style == 2:
            # These have mostly equal bytes, which exposes an incorrect fill with memset.
            half_width = 1 << min(4 * dtype.itemsize, 32)
            return np.array(self.choose((1, -1, half_width, half_width + 1))).astype(dtype)
        return generate_bit_patterns(dtype, 1, self._draw_seed()).reshape(())

    def build_case(
        self, op: str, inputs: dict[str, np.ndarray], *choices: str, **attrs: Any
    ) -> Case:
        """Build a case, drawing the lowering `choices` and any 8 or 16-bit quantization."""
        lowering = {
            "operands": self.draw_feature(
                "operands", ["runtime", "constant"] * 3 + ["all-constant"]
            )
        }
        lowering |= {name: self.draw_feature(name, LOWERING_CHOICES[name]) for name in choices}
        lowering["shapes"] = self.draw_feature("shapes", ["static"] * 7 + ["dynamic"])
        narrow = [k for k, v in inputs.items() if v.dtype.char in "bBh" and "indices" not in k]
        quantization = {}
        if len(narrow) > 0 and self.draw_feature("quantized", (False, True)):
            info = np.iinfo(inputs[narrow[0]].dtype)
            # TFLite's 16-bit quantization is symmetric.
            zero_point = self.draw_int(info.min, info.max) if info.bits == 8 else 0
            shared = Quantization(self.choose((0.5, 0.0078125, 0.1, 3.0)), zero_point)
            quantization = dict.fromkeys(narrow, shared)
        return Case.from_op(op, inputs, attrs, lowering=lowering, quantization=quantization)

    def _draw_seed(self) -> int:
        return self.draw_int(0, 2**32 - 1)

    def _draw_extreme_index(self, dtype: np.dtype) -> int:
        return self.draw_int(0, len(get_extreme_values(dtype)) - 1)

    def _insert_extremes(
        self, values: np.ndarray, shape: Sequence[int], extremes_one_in: int
    ) -> np.ndarray:
        if values.size and self.draw_chance(extremes_one_in):
            for _ in range(self.draw_int(1, 4)):
                extreme = get_extreme_values(values.dtype)[self._draw_extreme_index(values.dtype)]
                values[self.draw_int(0, values.size - 1)] = extreme
        return values.reshape(shape)
