"""Length limits for messages."""

_ELLIPSIS = " [...] "


def truncate_middle(text: str, max_length: int) -> str:
    """`text` in at most `max_length` characters, with its end, which states the cause."""
    if len(text) <= max_length:
        return text
    end_length = (max_length - len(_ELLIPSIS)) // 2
    return text[:end_length] + _ELLIPSIS + text[-end_length:]
