"""Settings from `[tool.conformance]` in the nearest pyproject.toml."""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from conformance.backends.plugins import load_plugins
from conformance.config.settings import SETTING_SPECS
from conformance.core.errors import ConformanceError, make_unknown_name_error
from conformance.core.files import read_text

_MAX_FILE_BYTES = 4 << 20
_FIELD_BY_KEY = {
    key: name
    for name, spec in SETTING_SPECS.items()
    for key in (spec.key, spec.plural_key)
    if key and spec.toml_type
}

# Setting either field of a pair overrides both stored fields.
_EXCLUSIVE_PAIRS = ({"backends", "impls"}, {"cases", "seconds"})


def parse_setting(key: str, value: Any) -> tuple[str, Any]:
    """A key of the table and its value, as a field of `Settings` and its value."""
    if key not in _FIELD_BY_KEY:
        raise make_unknown_name_error("key", key, _FIELD_BY_KEY)
    name = _FIELD_BY_KEY[key]
    spec = SETTING_SPECS[name]
    try:
        return name, spec.parse(msgspec.convert(value, spec.toml_type))
    except (ConformanceError, msgspec.ValidationError) as error:
        raise ConformanceError(f"{key}: {error}") from None


def load_configured_plugins(start: Path, targets: Iterable[str] = ()) -> None:
    """Load the installed plugins, those of the project around `start`, and `targets`.

    Call it before parsing any setting that can name an op.
    """
    load_plugins([*read_project(start, only="plugins").get("plugins", ()), *targets])


def read_project(start: Path, only: str | None = None) -> dict[str, Any]:
    """Return fields of `Settings`, with their paths made relative to the working directory.

    Args:
        start: The first directory in which to look for pyproject.toml.
        only: The one field to read; None for all.
    """
    candidates = (directory / "pyproject.toml" for directory in (start, *start.parents))
    path = next(filter(os.path.isfile, candidates), None)
    if path is None:
        return {}
    text = read_text(path, _MAX_FILE_BYTES)
    try:
        tools = tomllib.loads(text).get("tool")
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConformanceError(f"{path}: {error}") from None
    table = tools.get("conformance", {}) if isinstance(tools, dict) else {}
    if not isinstance(table, dict):
        raise ConformanceError(f"{path}: tool.conformance must be a table")
    stored: dict[str, Any] = {}
    for key, value in table.items():
        if only and _FIELD_BY_KEY.get(key) != only:
            continue
        try:
            setting, parsed = parse_setting(key, value)
            if setting in stored:
                raise ConformanceError(f"{key} is set twice, in two spellings")
        except ConformanceError as error:
            location = f"{path}:{_find_line_number(key, text)}"
            raise ConformanceError(f"{location}: [tool.conformance]: {error}") from None
        stored[setting] = parsed
    return {name: SETTING_SPECS[name].rebase(value, path.parent) for name, value in stored.items()}


def merge_settings(stored: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Override `stored` with the values of `given` that are not None; tolerances merge by key."""
    given = {name: value for name, value in given.items() if value is not None}
    replaced = {name for choice in _EXCLUSIVE_PAIRS if choice & given.keys() for name in choice}
    if given.get("shipped_known") is False:
        replaced.add("known")
    merged = {name: value for name, value in stored.items() if name not in replaced} | given
    return merged | {"tolerances": stored.get("tolerances", {}) | given.get("tolerances", {})}


def _find_line_number(key: str, text: str) -> int:
    """tomllib keeps no positions."""
    start = max(text.find("tool.conformance"), 0)
    pattern = re.compile(rf"^[^#\n=]*?(?<![\w-]){re.escape(key)}[\"']?\s*[=.\]]", re.MULTILINE)
    match = pattern.search(text, text.rfind("\n", 0, start) + 1)
    return text.count("\n", 0, match.start() if match else start) + 1
