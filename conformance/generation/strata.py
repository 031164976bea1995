"""Stratified sampling: the case index selects a size class and a cell of each named factor.

Within a size class, cases come in blocks of `LEVELS ** 2` that form a Latin hypercube. Each factor
takes all of its levels in every `LEVELS` consecutive cases, and all of its cells in every block.
Any two `CROSSED_FACTORS` also take every pair of levels in every block (an orthogonal array).
"""

from collections import Counter
from functools import cache, lru_cache
from random import Random
from typing import NamedTuple

# A prime, so that distinct slopes give orthogonal Latin squares. It bounds the crossed factors.
LEVELS = 11
CELLS = LEVELS**2
CROSSED_FACTORS = (
    *("model_layout", "dtype", "channel_remainder", "channel_multiple", "element_count"),
    *("fast_path", "axis", "style", "index_dtype", "index_pattern", "invalid"),
)

# Cases per period of the schedule, by whether the op is costly per element.
_PERIOD = 200
_EXTENT_COUNTS = {
    False: {"small": 74, "model": 66, "wide": 28, "long": 16, "large": 16},
    True: {"small": 98, "model": 54, "wide": 28, "long": 14, "large": 6},
}
# The first huge cases lie within a default run, but past the quota of a compiling backend.
_FIRST_HUGE_INDEXES = range(150, 650, 160)
_LATER_HUGE_INTERVALS = {False: 241, True: 991}


class Stratum(NamedTuple):
    """The position of one case in the sampling plan.

    Attributes:
        extent: The size class; see `Sampler.extent`.
        ordinal: How many earlier cases have this size class. Huge cases count separately.
        key: The seed of the plan. If empty, factors are drawn independently.
        is_huge: Whether a "large" case has over 2^20 elements.
        is_costly: Whether the op is costly per element, which lowers the element counts.
    """

    extent: str
    ordinal: int = 0
    key: str = ""
    is_huge: bool = False
    is_costly: bool = False

    def get_cell(self, factor: str) -> int:
        """Return the cell of `factor`, in [0, `CELLS`)."""
        block, position = divmod(self.ordinal, CELLS)
        return _build_cells(self.key, block, factor)[position]


def get_stratum(key: str, index: int, *, is_costly: bool) -> Stratum:
    """Return the stratum of case `index` in the plan seeded by `key`."""
    if index in _FIRST_HUGE_INDEXES:
        return Stratum("large", _FIRST_HUGE_INDEXES.index(index), f"{key}:huge", True, is_costly)
    later, offset = divmod(index - _FIRST_HUGE_INDEXES[-1], _LATER_HUGE_INTERVALS[is_costly])
    if later > 0 and offset == 0:
        ordinal = len(_FIRST_HUGE_INDEXES) - 1 + later
        return Stratum("large", ordinal, f"{key}:huge", True, is_costly)
    period, position = divmod(index, _PERIOD)
    extent, ordinal = _build_schedule(is_costly)[position]
    ordinal += period * _EXTENT_COUNTS[is_costly][extent]
    return Stratum(extent, ordinal, f"{key}:{extent}", False, is_costly)


@cache
def _build_schedule(is_costly: bool) -> list[tuple[str, int]]:
    """Return one period of (extent, ordinal), with each extent evenly spaced."""
    counts = _EXTENT_COUNTS[is_costly]
    slots = [(extent, ordinal) for extent, count in counts.items() for ordinal in range(count)]
    return sorted(slots, key=lambda slot: (slot[1] + 0.5) / counts[slot[0]])


@lru_cache(maxsize=2048)
def _build_cells(key: str, block: int, factor: str) -> list[int]:
    # Only `random()` is promised to be stable across Python releases.
    random = Random(f"{key}:{block}:{factor}").random

    def draw_permutation() -> list[int]:
        return sorted(range(LEVELS), key=lambda _: random())

    if factor in CROSSED_FACTORS:
        slope, order = CROSSED_FACTORS.index(factor), draw_permutation()
        rows = [[order[(i + slope * row) % LEVELS] for i in range(LEVELS)] for row in range(LEVELS)]
    else:
        rows = [draw_permutation() for _ in range(LEVELS)]
    offsets = [draw_permutation() for _ in range(LEVELS)]
    return [
        level * LEVELS + offsets[level][row] for row, levels in enumerate(rows) for level in levels
    ]


def drop_rare_options[T](options: list[T]) -> list[T]:
    """Return `options` without those that occur at most a third as often as the most common."""
    counts = Counter(map(repr, options))
    threshold = max(counts.values())
    return [option for option in options if 3 * counts[repr(option)] > threshold]
