"""Parsers for the values of settings, from command-line text or from TOML."""

import math
import random
import re
from collections.abc import Iterable
from pathlib import Path

from conformance.core.errors import ConformanceError, make_unknown_name_error
from conformance.ops import get_op_names, get_selectable_names

_MAX_COUNT = 10**15


def parse_duration(value: str | float) -> float:
    """Seconds, from "90", "90s", "10m", "1.5h" or "1h30m"."""
    text = str(value)
    units = {"": 1, "s": 1, "m": 60, "h": 3600}
    term = r"(\d+(?:\.\d+)?) *([smh]|$)"
    lowered = text.strip().lower()
    seconds = sum(float(number) * units[unit] for number, unit in re.findall(term, lowered))
    if not re.fullmatch(f"(?:{term} *)+", lowered) or not seconds:
        raise ConformanceError(f"{text!r} is not a duration such as 90s, 10m or 2h")
    return seconds


def parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ConformanceError(f"{text!r} is not a shard I/N with I from 1 to N")
    return int(match[1]), int(match[2])


def parse_tolerance(text: str) -> tuple[str, float]:
    from conformance.core.dtypes import DTYPE_NAMES

    match = re.fullmatch(r"\s*(\w+)\s*:\s*(\w+)\s*=\s*(\d*\.?\d+(?:[eE][-+]?\d+)?)\s*", text)
    if not match or not math.isfinite(float(match[3])):
        raise ConformanceError(f"{text!r} is not a tolerance such as resize_bilinear:int8=2")
    for kind, name, known in (("op", match[1], get_op_names()), ("dtype", match[2], DTYPE_NAMES)):
        if name not in known:
            raise make_unknown_name_error(kind, name, known)
    return f"{match[1]}:{match[2]}", float(match[3])


def parse_names(values: Iterable[str]) -> tuple[str, ...]:
    """Split each of `values` at commas."""
    names = tuple(name.strip() for value in values for name in value.split(",") if name.strip())
    if not names:
        raise ConformanceError("expected at least one name, got an empty value")
    return names


def parse_seed(value: str | int) -> int:
    text = str(value)
    if text == "random":
        return random.SystemRandom().randrange(2**31)
    if not (text.isascii() and text.isdigit() and len(text) <= 15):
        raise ConformanceError(f"{text!r} is neither a number of up to 15 digits nor 'random'")
    return int(text)


def parse_tolerances(value: str | Iterable[str] | dict[str, float]) -> dict[str, float]:
    """Budgets by "op:dtype", from "OP:DTYPE=N" strings or a TOML table."""
    if isinstance(value, dict):
        value = [f"{key}={budget}" for key, budget in value.items()]
    return dict(map(parse_tolerance, parse_name_list(value)))


def parse_strings(value: str | Iterable[str]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value)


def parse_paths(value: str | Iterable[str]) -> tuple[Path, ...]:
    return tuple(map(Path, parse_strings(value)))


def parse_name_list(value: str | Iterable[str]) -> tuple[str, ...]:
    """Like `parse_names`, but `value` may be one string or an empty list."""
    strings = parse_strings(value)
    return parse_names(strings) if strings else ()


def parse_op_names(value: str | Iterable[str]) -> tuple[str, ...]:
    names = parse_name_list(value)
    for name in names:
        if name not in get_selectable_names():
            raise make_unknown_name_error("op", name, get_selectable_names())
    return names


def parse_count(value: str | int, maximum: int = _MAX_COUNT) -> int:
    """An integer from 1 to `maximum`."""
    if not re.fullmatch(r"\s*\+?\d(_?\d){0,18}\s*", str(value)) or not 1 <= int(value) <= maximum:
        raise ConformanceError(f"expected an integer from 1 to {maximum}, got {value!r}")
    return int(value)


def parse_byte_count(value: str | int) -> int:
    """Bytes, from "4G", "1.5GiB", "512M" or a plain byte count. Units are powers of 1024."""
    match = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) *(?:([kmgt])i?)?b?", str(value).strip().lower())
    byte_count = int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")) if match else 0
    if byte_count < 1 << 20:
        raise ConformanceError(f"expected a size of at least 1M, such as 4G, got {value!r}")
    return byte_count
