"""Formats values as Python source for reproducer scripts, which import `np` and `ml_dtypes`."""

import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from conformance.core.case import Case
from conformance.core.dtypes import get_dtype_name
from conformance.core.json_values import SPECIAL_FLOATS, encode_tensor


def get_variable_names(case: Case) -> dict[str, str]:
    """Return a variable name per input of `case`. A graph's tensor names are arbitrary text."""
    return {
        name: name
        if not case.is_graph or re.fullmatch(r"[a-su-z][0-9]*", name)
        else f"input{index}"
        for index, name in enumerate(case.inputs)
    }


def indent_lines(lines: Iterable[str]) -> list[str]:
    return [line and f"    {line}" for line in lines]


def format_program(case: Case, preamble: Iterable[str], body: Iterable[str]) -> str:
    """Return the lines `preamble`, then a function `run` of the inputs of `case` with `body`."""
    parameters = ", ".join(get_variable_names(case).values())
    return "\n".join([*preamble, "", f"def run({parameters}):", *indent_lines(body), ""])


def format_literal(value: Any) -> str:
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return format_dtype(np.dtype(value))
    if isinstance(value, np.ndarray | np.generic):
        return _format_array(np.asarray(value))
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(format_literal, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key!r}: {format_literal(item)}' for key, item in value.items())}}}"
    if isinstance(value, float) and not math.isfinite(value):
        return repr(value).replace("inf", "np.inf").replace("nan", "np.nan")
    if value in (None, ...) or isinstance(value, int | float | str | bytes | slice | range):
        return repr(value)
    raise TypeError(f"no literal for {type(value).__name__}")


def format_keywords(values: dict[str, Any]) -> list[str]:
    return [f"{name}={format_literal(value)}" for name, value in values.items()]


def format_dtype(dtype: np.dtype) -> str:
    name = get_dtype_name(dtype)
    return {"bfloat16": "ml_dtypes.bfloat16", "bool": "bool"}.get(name, f"np.{name}")


def _format_array(array: np.ndarray) -> str:
    dtype = format_dtype(array.dtype)
    if not array.size:
        return f"np.zeros({array.shape}, {dtype})"
    items = [_format_element(item) for item in encode_tensor(array)["data"]]
    if not array.ndim:
        return f"np.array({items[0]}, {dtype})"
    flat = f"np.array([{', '.join(items)}], {dtype})"
    return flat if array.ndim == 1 else f"{flat}.reshape{array.shape}"


def _format_element(item: Any) -> str:
    """Format one element of the case format's `data`."""
    if isinstance(item, list):
        return f"complex({', '.join(map(_format_element, item))})"
    if isinstance(item, str):
        return format_literal(SPECIAL_FLOATS[item]) if item in SPECIAL_FLOATS else item
    return repr(item)
