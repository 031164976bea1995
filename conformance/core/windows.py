"""Which form of a runtime's API a window op's attributes select. Lowerings and features agree."""

from collections.abc import Sequence

Padding = Sequence[Sequence[int]]


def compute_same_padding(size: int, window: int, stride: int, dilation: int = 1) -> tuple[int, int]:
    """TensorFlow's SAME padding of one axis, as (low, high)."""
    total = max((window - 1) * dilation - (size - 1) % max(stride, 1), 0) if size else 0
    return total // 2, total - total // 2


def get_padding_mode(
    sizes: Sequence[int],
    window: Sequence[int],
    strides: Sequence[int],
    padding: Padding,
    dilations: Sequence[int],
    input_dilations: Sequence[int],
) -> str:
    """Return "VALID" or "SAME" if that mode gives `padding`, and "EXPLICIT" otherwise.

    Each argument has one entry per windowed axis. No mode applies to a dilated input.
    """
    if any(factor != 1 for factor in input_dilations):
        return "EXPLICIT"
    pairs = [tuple(pair) for pair in padding]
    if pairs == [(0, 0)] * len(sizes):
        return "VALID"
    same = list(map(compute_same_padding, sizes, window, strides, dilations))
    return "SAME" if pairs == same else "EXPLICIT"


def uses_depthwise_kernel(conv_kernel: str, filter_shape: Sequence[int], groups: int) -> bool:
    """Return whether a `conv2d` is lowered to a runtime's depthwise op, where it has one.

    Args:
        conv_kernel: The lowering choice. With one input channel, "auto" selects the general op.
        filter_shape: `[out, height, width, in / groups]`.
        groups: The attribute.
    """
    is_depthwise = tuple(filter_shape[3:]) == (1,) and groups > 0 and filter_shape[0] % groups == 0
    return is_depthwise and (conv_kernel == "depthwise" or (conv_kernel == "auto" and groups > 1))
