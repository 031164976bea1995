"""Non-mutating edits of shapes and list attributes."""

from collections.abc import Sequence
from typing import Any


def replace_item(values: Sequence[Any], index: int, value: Any) -> list[Any]:
    """Return a copy of `values` with `value` at `index`."""
    return [value if i == index else old for i, old in enumerate(values)]
