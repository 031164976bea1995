"""The test image, and tensors as PNG files."""

import io
from dataclasses import dataclass
from functools import cache

import numpy as np

from conformance.core.dtypes import is_integer
from conformance.core.tensor import Shape

# From an error near zero to the largest; right pixels are black. Lightness alone tells them apart.
_HEAT_COLORS = np.array([(120, 30, 140), (225, 70, 80), (255, 170, 30), (255, 255, 200)])


@cache
def render_scene(side: int) -> np.ndarray:
    """A house in a landscape, as RGB from 0 to 1: asymmetric, with ramps, edges and fine detail."""
    from PIL import Image, ImageDraw

    image = Image.new("RGB", (384, 384))
    draw = ImageDraw.Draw(image)
    for row in range(288):
        draw.line((0, row, 384, row), (40 + row // 2, 120 + row // 3, 235))
    draw.ellipse((32, 28, 120, 116), "#ffd92e")
    draw.polygon((0, 288, 0, 230, 70, 150, 190, 288), "#4b5d87")
    draw.polygon((70, 150, 44, 180, 96, 180), "white")
    for row in range(4):
        for column in range(16):
            left, top = 24 * column, 288 + 24 * row
            draw.rectangle(
                (left, top, left + 24, top + 24), ("#1d6b2f", "#7fd05a")[row + column & 1]
            )
    draw.rectangle((296, 92, 324, 160), "#3a2a24")
    draw.rectangle((168, 180, 344, 312), "#fff4dc")
    draw.polygon((148, 184, 256, 84, 364, 184), "#d4301f")
    draw.rectangle((192, 224, 236, 312), "#6b3d1c")
    for left, top in ((264, 212), (296, 212), (264, 244), (296, 244)):
        draw.rectangle((left, top, left + 23, top + 23), "#10306b")
    return np.asarray(image.resize((side, side), Image.Resampling.BOX)) / 255


@dataclass(frozen=True)
class Levels:
    """The values that stand for black and white."""

    dtype: np.dtype
    black: float
    white: float

    @classmethod
    def from_array(cls, x: np.ndarray) -> Levels:
        """Match the magnitude of the values of `x`, on which a fault may depend."""
        values = abs(x.astype(np.float64))
        largest = float(values[np.isfinite(values)].max(initial=0))
        if not is_integer(x.dtype):
            return cls(x.dtype, 0, min(max(largest, 1), 1e30))
        limits = np.iinfo(x.dtype)
        if x.itemsize <= 2:
            return cls(x.dtype, limits.min, limits.max)
        return cls(x.dtype, 0, min(max(8 * largest, 255), limits.max // 2))

    def render_batch(self, shape: Shape) -> np.ndarray:
        """An NHWC batch of the scene; each image is the mirror of the last, and darker."""
        batch, side, _, channels = shape
        first = render_scene(side)[..., np.arange(channels) % 3]
        images = [first[:, :: (-1) ** i] * 0.8**i for i in range(batch)]
        values = self.black + np.array(images) * (self.white - self.black)
        return (values.round() if is_integer(self.dtype) else values).astype(self.dtype)

    @np.errstate(all="ignore")
    def encode_png(self, image: np.ndarray) -> bytes:
        """Encode one HWC `image`. NaN and infinities are magenta, which the scene lacks."""
        shown = image[..., [0, 1, 2] if image.shape[-1] >= 3 else [0, 0, 0]].astype(np.float64)
        rgb = (shown - self.black) / (self.white - self.black) * 255
        rgb[~np.isfinite(shown).all(-1)] = (255, 0, 255)
        return _encode_png(rgb.clip(0, 255).round())


def render_heat_map(wrong: np.ndarray, error: np.ndarray) -> tuple[bytes, float | None]:
    """Return the PNG heat map of one HWC image, and the largest finite error."""
    error = error.max(-1)
    largest = float(error[np.isfinite(error)].max(initial=0))
    level = np.minimum(error, largest or 1) / (largest or 1)
    stops = np.linspace(0, 1, len(_HEAT_COLORS))
    rgb = np.stack([np.interp(level, stops, channel) for channel in _HEAT_COLORS.T], -1)
    return _encode_png(rgb * wrong.any(-1, keepdims=True)), largest or None


def _encode_png(rgb: np.ndarray) -> bytes:
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(rgb.astype(np.uint8)).save(file, "PNG")
    return file.getvalue()
