"""Sampling of input and output sizes for image ops."""

import math
from typing import NamedTuple

from conformance.core.case import Case
from conformance.generation.sampler import MAX_LENGTH, Sampler
from conformance.generation.shapes import IMAGE_LAYOUTS, draw_large_shape, draw_model_shape

# Boxes and transforms repeat with this prime period, so that a large batch is quick to draw.
MAX_DISTINCT_ROWS = 61


class ImageSizes(NamedTuple):
    batch: int
    size: list[int]
    result_size: list[int]
    channels: int


def draw_image_sizes(sampler: Sampler) -> ImageSizes:
    batch = sampler.choose((1, 1, 1, 2, 1, 2, 3, 5))
    if sampler.extent == "small" and sampler.fast_path:
        sizes = _draw_fast_path_sizes(sampler, min(batch, 2))
    elif sampler.extent == "model":
        sizes = _draw_model_sizes(sampler)
    elif sampler.extent == "large":
        is_thin = sampler.draw_stratified("thin_image", (False, False, False, True))
        sizes = _draw_thin_sizes(sampler) if is_thin else _draw_large_sizes(sampler)
    elif sampler.draw_chance(6):
        sizes = _draw_exact_ratio_sizes(sampler)
    else:
        sizes = _draw_general_sizes(sampler, batch)
    batch, size, result_size, channels = sizes
    batch, channels = sampler.apply_limit("batch", batch), sampler.apply_limit("channels", channels)
    size = [
        sampler.limit_length(n, name) for n, name in zip(size, ("height", "width"), strict=True)
    ]
    names = ("output_height", "output_width")
    result_size = [
        sampler.limit_length(n, name) for n, name in zip(result_size, names, strict=True)
    ]
    if full := sampler.draw_limit_shape(3):
        batch, (*size, channels) = 1, full
        result_size = [min(n, limit) for n, limit in zip(result_size, size, strict=True)]
        size, result_size = sampler.shuffle([size, result_size])
        return ImageSizes(batch, size, result_size, channels)
    batch, *size, channels = sampler.fit_budget(
        [batch, *size, channels], ("batch", "height", "width", "channels")
    )
    batch, *result_size, channels = sampler.fit_budget(
        [batch, *result_size, channels], ("batch", *names, "channels")
    )
    # Reduce the batch and channels first, to preserve the size ratios.
    pixels = max(math.prod(size), math.prod(result_size))
    if pixels * batch * channels > 3 * sampler.budget and "batch" not in sampler.limits:
        batch = 2 if batch > 2 and pixels * channels <= sampler.budget else 1
    if pixels * channels > 5 * sampler.budget and "channels" not in sampler.limits:
        channels = 1
    if sampler.draw_feature("empty_output", [False] * 49 + [True]):
        batch = 0
    return ImageSizes(batch, size, result_size, channels)


def _draw_fast_path_sizes(sampler: Sampler, batch: int) -> ImageSizes:
    """Draw a scaled-down model layer: one integer ratio on both axes, and aligned channels."""
    factor = sampler.choose((2, 2, 2, 4, 8, 8, 4, 8, 3, 2, 8, 16))
    channels = (
        sampler.choose((1, 3, 4, sampler.draw_wide_length())) if sampler.draw_chance(4) else 0
    )
    channels = channels or sampler.draw_aligned_length()
    smaller = [sampler.choose((2, 2, 3, 1, 4, 5)), sampler.choose((2, 3, 2, 1, 4, 5))]
    while math.prod(smaller) * factor**2 * channels > 3 * sampler.budget and math.prod(smaller) > 2:
        smaller[smaller.index(max(smaller))] -= 1
    style = sampler.choose(("up", "up", "up", "up", "up", "down", "corners"))
    larger = [(n - 1) * factor + 1 if style == "corners" else n * factor for n in smaller]
    size, result_size = (larger, smaller) if style == "down" else (smaller, larger)
    return ImageSizes(batch, size, result_size, channels)


def _draw_model_sizes(sampler: Sampler) -> ImageSizes:
    """Draw a layer's image, and a second size in one of the ratios that models use."""
    layout = sampler.draw_stratified("image_layout", IMAGE_LAYOUTS)
    batch, *size, channels = draw_model_shape(sampler, layout, 2 * sampler.element_count)
    return _draw_size_pair(sampler, batch, size, channels)


def _draw_large_sizes(sampler: Sampler) -> ImageSizes:
    # Coordinates in float32 lose precision on longer axes, which `_draw_thin_sizes` covers.
    max_lengths = [
        min(
            sampler.get_max_length(name),
            MAX_LENGTH + 3 if name in ("height", "width") else math.inf,
        )
        for name in ("batch", "height", "width", "channels")
    ]
    layout = sampler.draw_stratified("image_layout", IMAGE_LAYOUTS)
    batch, *size, channels = draw_large_shape(sampler, layout, sampler.element_count, max_lengths)
    if max(size) < 3 and not sampler.limits:
        # Interpolation needs neighboring pixels.
        excess = 9 // math.prod(size)
        size = [3, 3]
        batch, channels = (
            (batch // excess | 1, channels) if batch > channels else (batch, channels // excess | 1)
        )
    return _draw_size_pair(sampler, batch, size, channels)


def _draw_size_pair(sampler: Sampler, batch: int, size: list[int], channels: int) -> ImageSizes:
    """Pair about `size` with a size that is no larger, as the input or as the output."""
    styles = ("up", "up", "up", "up", "down", "down", "corners", "one axis", "free", "free", "near")
    style = sampler.draw_stratified("style", styles if sampler.fast_path else styles[5:])
    factor = sampler.choose((2, 2, 2, 2, 4, 4, 3, 8))
    factor = factor if factor <= max(size) else 2
    if sampler.extent == "large" and min(size) <= 8 * factor and style == "corners":
        style = "free"
    elif sampler.extent == "large" and max(size) <= 8 * factor and style in ("up", "down"):
        style, factor = (style, 2) if max(size) > 16 else ("free", factor)
    if style in ("free", "near"):
        smaller = [
            sampler.draw_int(-(-n // 4) if style == "free" else max(n - 2, 1), n) for n in size
        ]
    elif style == "corners":
        smaller = [-(-(n - 1) // factor) + 1 for n in size]
        size = [(n - 1) * factor + 1 for n in smaller]
    else:
        factors = sampler.shuffle((1, factor)) if style == "one axis" else [factor] * 2
        if sampler.extent == "large":
            # Rounding a short axis to a multiple would change the element count too much.
            pairs = zip(size, factors, strict=True)
            factors = [each if n > 8 * each or n % each == 0 else 1 for n, each in pairs]
        smaller = [-(-n // each) for n, each in zip(size, factors, strict=True)]
        size = [n * each for n, each in zip(smaller, factors, strict=True)]
    if smaller == size and sampler.extent == "large":
        smaller = [-(-2 * n // 3) for n in size]
    # Kernels split the output across threads, so the few huge cases have a huge output.
    shrinks = style == "down" or (style != "up" and sampler.draw_chance(2))
    if shrinks and not sampler.is_huge:
        return ImageSizes(batch, size, smaller, channels)
    return ImageSizes(batch, smaller, size, channels)


def _draw_thin_sizes(sampler: Sampler) -> ImageSizes:
    """Draw one axis past 16 bits. Its counterpart is short, or their product is past 31 bits."""
    channels = sampler.choose((1, 1, 1, 3, 32))
    pair = [[1, sampler.draw_huge_length() // channels + 1], [1, sampler.draw_int(2, 24)]]
    if channels == 1 and sampler.draw_chance(2):
        pair = [[1, sampler.draw_int(46_341, 70_000)] for _ in range(2)]
    if channels == 1 and sampler.draw_chance(2):
        pair = [size[::-1] for size in pair]
    size, result_size = pair[::-1] if sampler.draw_chance(3) else pair
    return ImageSizes(1, size, result_size, channels)


def _draw_exact_ratio_sizes(sampler: Sampler) -> ImageSizes:
    """Draw a simple ratio between arbitrary lengths, whose exact ties expose rounding errors."""
    ratio = sampler.choose(((2, 1), (2, 1), (4, 1), (6, 1), (3, 2), (5, 2), (3, 4), (1, 2)))
    unit, other = sampler.draw_int(10, 130), sampler.draw_int(1, 2)
    pair = [[other, unit * part] for part in ratio]
    size, result_size = [size[::-1] for size in pair] if sampler.draw_chance(2) else pair
    return ImageSizes(1, size, result_size, sampler.choose((1, 1, 3)))


def _draw_general_sizes(sampler: Sampler, batch: int) -> ImageSizes:
    channels = sampler.choose((1, 1, 2, 3, 1, 3, 4, 1, 2, 3, 4, sampler.draw_int(5, 9)))
    size = [sampler.draw_short_length(), sampler.draw_short_length()]
    main_axis = sampler.choose((1, 0))
    if sampler.extent == "wide":
        part = sampler.choose((*["channels"] * 5, *["axis"] * 3, *["both axes"] * 2, "batch"))
        if part == "axis":
            size[main_axis] = sampler.draw_wide_length()
        elif part == "both axes":
            size, channels = (
                [sampler.choose((16, 32, 32)) + sampler.draw_int(0, 6) for _ in size],
                1,
            )
        else:
            size = [sampler.draw_int(1, 4), sampler.draw_int(1, 4)]
            wide = sampler.draw_wide_length()
            batch, channels = (wide, min(channels, 2)) if part == "batch" else (batch, wide)
    elif sampler.extent == "long" and sampler.draw_chance(8):
        size, channels = (
            [sampler.draw_int(1, 2), sampler.draw_int(1, 3)],
            sampler.draw_long_length(),
        )
    elif sampler.extent == "long":
        size[main_axis], size[1 - main_axis] = sampler.draw_long_length(), sampler.draw_int(1, 3)
        channels = min(channels, 3)
    elif sampler.draw_chance(8):
        size = [sampler.draw_int(1, 20), sampler.draw_int(1, 20)]
    result_size = _draw_result_size(sampler, size)
    if sampler.extent != "small" and sampler.draw_chance(2):
        size, result_size = result_size, size
    return ImageSizes(batch, size, result_size, channels)


def _draw_result_size(sampler: Sampler, size: list[int]) -> list[int]:
    """Draw an output size, often with one ratio on both axes, which selects fast paths."""
    if sampler.extent != "long" and sampler.draw_chance(40):
        # The pixel count is unchanged, which can trigger an incorrect identity shortcut.
        return size[::-1]
    ratio = _draw_ratio(sampler)
    if sampler.extent in ("wide", "long") and sampler.draw_chance(4):
        # Models scale long axes by whole ratios, where each sample point can be an exact tie.
        ratio = "up", sampler.choose((2, 2, 4))
    ratios = (ratio, ratio if sampler.draw_chance(2) else _draw_ratio(sampler))
    near_budget = math.prod(size) > sampler.budget // 10
    result = []
    for n, (style, factor) in zip(size, ratios, strict=True):
        if near_budget and style in ("up", "corners"):
            factor = 2
        length = {
            "same": n,
            "up": n * factor,
            "down": n // factor,
            "corners": (n - 1) * factor + 1,
            "fraction": n + n // factor,
            "near": n + sampler.draw_signed(2),
            "free": sampler.draw_int(1, n + factor * 3),
            "round": sampler.choose((16, 8, 16, 32)),
            "tiny": sampler.draw_int(1, 3),
        }[style]
        result.append(min(max(length, 1), MAX_LENGTH))
    return result


def _draw_ratio(sampler: Sampler) -> tuple[str, int]:
    styles = ("same", "up", "down", "corners", "near", "free", "free", "free", "tiny", "fraction")
    style = "round" if sampler.draw_chance(16) else sampler.choose(styles)
    return style, sampler.choose((2, 2, 2, 3, 3, 4, 5, sampler.draw_int(6, 8)))


def inject_wrong_rank(sampler: Sampler, case: Case) -> Case:
    x = case.inputs["x"]
    others = [x[None], x[None, None], x[..., None]]
    others += [x[0], x[0], x[0, 0], x.ravel()] if x.size else []
    return case.with_inputs(x=sampler.choose(others))
