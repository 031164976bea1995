"""The exception for user-facing errors."""

from collections.abc import Iterable
from difflib import get_close_matches


class ConformanceError(Exception):
    """Bad usage, a bad file or a backend that does not start. Commands print it and exit 2."""


def make_unknown_name_error(description: str, name: str, known: Iterable[str]) -> ConformanceError:
    """Return the error for a `name` that is not in `known`, suggesting the closest match."""
    names = list(known)
    close_matches = get_close_matches(name.lower(), names, n=1)
    hint = (
        f"did you mean {close_matches[0]}?" if close_matches else f"choose from {', '.join(names)}"
    )
    return ConformanceError(f"unknown {description} {name!r}; {hint}")


def require_utf8(text: str, description: str) -> None:
    """Reject a file name or argument that a report, which is UTF-8, could not record.

    Args:
        text: The value as the operating system decoded it, possibly with surrogate escapes.
        description: Names the value in the error message.
    """
    try:
        text.encode()
    except UnicodeEncodeError:
        escaped = text.encode(errors="surrogateescape").decode(errors="backslashreplace")
        raise ConformanceError(
            f"{description} {escaped} is not valid UTF-8; rename the file or directory"
        ) from None
