"""Reads files of JSON documents, with the line of each for error messages."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from conformance.core.case import Case
from conformance.core.errors import ConformanceError
from conformance.core.files import read_text
from conformance.evaluation.case_format import decode_case

MAX_FILE_BYTES = 64 << 20
_WHITESPACE = re.compile(r"\s*")


def read_cases(path: Path) -> list[Case]:
    """The cases of a file that holds one, a list, or one per line."""
    cases = []
    for line, document in read_documents(path):
        try:
            cases.append(decode_case(document))
        except ConformanceError as error:
            raise ConformanceError(f"{path}:{line}: {error}") from None
    if not cases:
        raise ConformanceError(f"{path}:1: the file holds no case")
    return cases


def read_documents(path: Path) -> Iterator[tuple[int, Any]]:
    """Each JSON value of the file, or of a list in it, with the line on which it starts."""
    text = read_text(path, MAX_FILE_BYTES)
    line, counted = 1, 0
    try:
        for start, document in _iter_documents(text):
            line += text.count("\n", counted, start)
            counted = start
            yield line, document
    except json.JSONDecodeError as error:
        raise ConformanceError(f"{path}:{error.lineno}: malformed JSON: {error.msg}") from None


def _iter_documents(text: str) -> Iterator[tuple[int, Any]]:
    def skip_space(offset: int) -> int:
        return _WHITESPACE.match(text, offset).end()  # type: ignore[union-attr]

    def decode_value(offset: int, decoder: json.JSONDecoder) -> tuple[Any, int]:
        try:
            return decoder.raw_decode(text, offset)
        except json.JSONDecodeError:
            raise
        except (RecursionError, ValueError) as error:
            raise json.JSONDecodeError(str(error), text, offset) from None

    strict = json.JSONDecoder(object_pairs_hook=_reject_duplicate_keys)
    offset = skip_space(0)
    while offset < len(text):
        is_list = text[offset] == "["
        document, end = decode_value(offset, json.JSONDecoder() if is_list else strict)
        if is_list:
            # A second pass over the list finds where each of its items starts.
            for _ in document:
                start = skip_space(offset + 1)
                item, offset = decode_value(start, strict)
                yield start, item
                offset = skip_space(offset)
        else:
            yield offset, document
        offset = skip_space(end)


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {key!r} is given twice")
        members[key] = value
    return members


def format_json_line(document: Any) -> str:
    return json.dumps(document, separators=(",", ":"), allow_nan=False)
