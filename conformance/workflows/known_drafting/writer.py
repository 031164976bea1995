"""Appends an entry to a user's known-findings file, preserving the existing text."""

import tomllib
from pathlib import Path
from typing import Any

import msgspec
import tomli_w

from conformance.core.files import read_text, write_atomically
from conformance.known import FORMAT, MAX_FILE_BYTES, KnownFinding, parse_known

_TRAILING_FIELDS = ("explanation", "witness", "pinned")
_MAX_INLINE_ITEMS = 20


def format_entry(entry: KnownFinding) -> str:
    fields = msgspec.to_builtins(entry)
    names = sorted(
        fields, key=lambda name: _TRAILING_FIELDS.index(name) if name in _TRAILING_FIELDS else -1
    )
    return "[[finding]]\n" + "".join(f"{name} = {_format_inline(fields[name])}\n" for name in names)


def append_entry(path: Path, entry: KnownFinding) -> None:
    old = read_text(path, MAX_FILE_BYTES) if path.exists() else ""
    newline = "\r\n" if "\r\n" in old else "\n"
    existing_text = old.rstrip()
    if not parse_known(old, path) and not tomllib.loads(old):
        existing_text = f"{existing_text}{newline}format = {FORMAT}".lstrip()
    text = existing_text + f"\n\n{format_entry(entry)}".replace("\n", newline)
    parse_known(text, path)
    write_atomically(path.resolve(), text)


def _format_inline(value: Any) -> str:
    """Format `value` as inline TOML; tomli-w writes tables and lists on several lines."""
    if isinstance(value, dict):
        return (
            "{ "
            + ", ".join(f"{key} = {_format_inline(each)}" for key, each in value.items())
            + " }"
        )
    if isinstance(value, list) and len(value) > _MAX_INLINE_ITEMS:
        return "[\n" + "".join(f"  {_format_inline(item)},\n" for item in value) + "]"
    if isinstance(value, list):
        return f"[{', '.join(map(_format_inline, value))}]"
    if isinstance(value, str) and '"' in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    return tomli_w.dumps({"v": value}).removeprefix("v = ").removesuffix("\n")
