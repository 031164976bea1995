"""Shapes as models have them, and shapes large enough to be split across threads."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from conformance.generation.sampler import Sampler

# One letter per axis: N batch, S spatial, C channels, P pixel components, H heads, T tokens,
# B a small block, 1 a unit axis.
IMAGE_LAYOUTS = ("NSSC", "NSSP", "NSSC")
MODEL_LAYOUTS = (
    *("NSSC", "NSSC", "NSSC", "NSSC", "NSSP", "NSSP", "NSSP", "NSSP", "NCSS", "NCSS", "NPSS"),
    *("NHTC", "NTHC", "NHTC", "NH1C", "N1HC", "N11C", "NT1C"),
    *("NTC", "NTC", "N1C", "SSP", "PSS", "NCT"),
    *("TC", "TC", "TC", "1C", "TP"),
    *("C", "NBSSC", "NBHTC", "NSBSBC"),
)
_OTHER_LAYOUTS = ("T", "T1", "TT1", "NSS1", "NCBSS")
_CHANNEL_MULTIPLES = (4, 8, 8, 16, 16, 32, 32, 64, 64, 128, 0)
# Added to the multiple. None is any remainder.
_CHANNEL_REMAINDERS = (0, 0, 0, 1, 1, -1, -1, 2, 3, 4, None)
_AXIS_LENGTHS = {
    "1": (1,),
    "N": (1, 1, 1, 2, 2, 3, 4, 8),
    "B": (2, 2, 3, 4),
    "H": (2, 3, 4, 8, 12, 16),
    "S": (7, 8, 14, 16, 28, 32, 56, 64, 10, 19, 112),
    "T": (8, 16, 32, 64, 128, 256, 49, 77, 100, 197),
}


def draw_channel_count(sampler: Sampler) -> int:
    """Draw a length at or just off a multiple of a vector width."""
    multiple = sampler.draw_stratified("channel_multiple", _CHANNEL_MULTIPLES) or sampler.choose(
        (12, 24, 40, 48, 96, 192, 256, 512)
    )
    remainder = sampler.draw_stratified("channel_remainder", _CHANNEL_REMAINDERS)
    return multiple + (sampler.draw_int(1, multiple - 1) if remainder is None else remainder)


def draw_layout(sampler: Sampler, rank: int) -> str:
    """Return the case's layout if it has `rank` axes, or else draw one that has."""
    if len(sampler.model_layout) == rank:
        return sampler.model_layout
    layouts = [layout for layout in MODEL_LAYOUTS + _OTHER_LAYOUTS if len(layout) == rank]
    return sampler.choose(layouts) if layouts else "N" + "B" * (rank - 2) + "C"


def draw_model_shape(sampler: Sampler, layout: str, max_elements: int) -> list[int]:
    """Draw a shape for `layout`, of at most `max_elements` unless its channels exceed that."""
    sizes = [_draw_axis_length(sampler, role) for role in layout]
    # Halving keeps aligned lengths aligned. It takes the longest axis, but never the channels.
    axes = [axis for axis, role in enumerate(layout) if role not in "CP"]
    while axes and math.prod(sizes) > max_elements:
        axis = max(axes, key=lambda axis: sizes[axis] * (3 if layout[axis] == "N" else 1))
        if sizes[axis] == 1:
            axes.remove(axis)
        sizes[axis] = sizes[axis] // 2 or 1
    for axis, role in enumerate(layout):
        if role in "ST" and sampler.draw_chance(3):
            sizes[axis] += sampler.choose((1, 1, -1, 2, 3)) if sizes[axis] > 2 else 1
    if "SS" in layout and sampler.draw_chance(3):
        axis = layout.index("SS")
        sizes[axis] = sizes[axis + 1] = (sizes[axis] + sizes[axis + 1]) // 2
    return sizes


def _draw_axis_length(sampler: Sampler, role: str) -> int:
    if role == "C":
        return draw_channel_count(sampler)
    if role == "P":
        return sampler.draw_stratified("pixel_components", (3, 3, 3, 3, 4, 4, 1, 2))
    return sampler.choose(_AXIS_LENGTHS[role])


def draw_large_shape(
    sampler: Sampler, layout: str, min_elements: int, max_lengths: Sequence[float]
) -> list[int]:
    """Draw a shape of just over `min_elements` elements, if `max_lengths` allow as many.

    The other axes are short, or as in `layout`, or about as long as the case's large axis.
    """
    rank = len(layout)
    large_axis = sampler.draw_large_axis(rank)
    others = [axis for axis in sampler.shuffle(range(rank)) if axis != large_axis]
    style = sampler.draw_stratified("large_style", ("thin", "thin", "model", "model", "balanced"))
    remainders = sampler.draw_stratified("large_remainders", ("all",) * 4 + ("one", "one", "none"))
    sizes = [1] * rank
    if style == "model":
        unit_layout = layout[:large_axis] + "1" + layout[large_axis + 1 :]
        sizes = draw_model_shape(sampler, unit_layout, min_elements // 64)
    for count, axis in enumerate(others):
        available = min_elements / math.prod(sizes)
        if style == "balanced":
            sizes[axis] = round(available ** (1 / (rank - count)) * sampler.draw_int(5, 11) / 8)
        elif style == "thin":
            # The large axis stays past 2^15, and mostly past 2^16.
            sizes[axis] = min(sampler.choose((2, 3, 3, 5, 7)), int(available) >> 15)
        sizes[axis] = max(sizes[axis], 1)
        if remainders == "all" and sizes[axis] > 3:
            sizes[axis] = _round_to_coprime(sizes[axis], 6)
        elif remainders == "all" and sizes[axis] == 2 and style != "thin":
            sizes[axis] = 3
    sizes = [int(min(size, limit)) for size, limit in zip(sizes, max_lengths, strict=True)]
    for axis in (large_axis, *others):
        if math.prod(sizes) < min_elements:
            length = -(-min_elements * sizes[axis] // math.prod(sizes))
            if remainders == "none":
                length += -length % (64 if length > 512 else 2)
            elif length > 3:
                # No usual thread count or tile size divides it.
                length = _round_to_coprime(length, 210)
            sizes[axis] = int(min(length, max_lengths[axis]))
    return sizes


def _round_to_coprime(length: int, modulus: int) -> int:
    while math.gcd(length, modulus) > 1:
        length += 1
    return length
