"""The main loop of a Python worker: send the handshake, then reply to each request."""

import json
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import IO, Any

import numpy as np

from conformance.core.case import MAX_ELEMENTS
from conformance.core.dtypes import DTYPES, get_dtype_name
from conformance.core.errors import ConformanceError
from conformance.core.tensor import TensorType
from conformance.core.text import truncate_middle
from conformance.worker.protocol import (
    PROTOCOL,
    Request,
    decode_request,
    encode_message,
    encode_type,
)
from conformance.worker.runtime import ReplyError, Runtime

_MAX_MESSAGE_LENGTH = 4000


def serve_requests(start: Callable[[], Runtime]) -> None:
    requests, replies = _redirect_standard_streams()
    try:
        runtime = start()
    except BaseException as error:
        traceback.print_exc()
        reason = str(error) if isinstance(error, ConformanceError) else _format_error(error)
        replies.write(encode_message({"protocol": PROTOCOL, "error": reason}))
        replies.flush()
        return
    handshake = {"version": runtime.version, "batch": runtime.batch, "lacks": runtime.lacks}
    handshake["graphs"] = runtime.graphs
    handshake["export_suffix"] = runtime.export_suffix
    handshake["ignored_functions"] = runtime.ignored_functions
    handshake |= {"missing_dtypes": runtime.missing_dtypes, "model_format": runtime.model_format}
    replies.write(encode_message({"protocol": PROTOCOL, "ops": runtime.ops} | handshake))
    replies.flush()
    while line := requests.readline():
        header = json.loads(line)
        if "batch" in header:
            batch = [
                _read_request(requests, json.loads(requests.readline()))
                for _ in range(header["batch"])
            ]
        else:
            batch = [_read_request(requests, header)]
        active_runtime = (
            _make_export_runtime(runtime, header["export"]) if "export" in header else runtime
        )
        replies.write(_run_batch(active_runtime, batch))
        replies.flush()


def _redirect_standard_streams() -> tuple[IO[bytes], IO[bytes]]:
    """Move the protocol off descriptors 0 and 1, so that a kernel may read and print."""
    streams = open(os.dup(0), "rb", 1 << 16), open(os.dup(1), "wb")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return streams


def _read_request(requests: IO[bytes], header: dict[str, Any]) -> Request:
    return decode_request(header, requests.read(header["bytes"]))


def _make_export_runtime(runtime: Runtime, export_kind: str) -> Runtime:
    """Return a runtime whose output is the bytes of the case's model or program."""

    def export_first(batch: Sequence[Request]) -> list[list[np.ndarray]]:
        write = runtime.program if export_kind == "program" else runtime.export
        if write is None:
            raise ReplyError("unsupported", f"it has no {export_kind}")
        content = write(batch[0])
        content = content.encode() if isinstance(content, str) else content
        return [[np.frombuffer(content, np.uint8)]]

    return replace(runtime, run=export_first)


def _run_batch(runtime: Runtime, batch: Sequence[Request]) -> bytes:
    """Return the encoded replies to `batch`. A batch that raises is bisected."""
    try:
        return b"".join(map(_encode_outputs, runtime.run(batch)))
    except Exception as error:
        if len(batch) == 1:
            if isinstance(error, ReplyError):
                message = truncate_middle(str(error), _MAX_MESSAGE_LENGTH)
                return encode_message({"status": error.status, "message": message})
            status = "refused" if runtime.is_refusal(error) else "error"
            return encode_message({"status": status, "message": _format_error(error)})
    half = len(batch) // 2
    return _run_batch(runtime, batch[:half]) + _run_batch(runtime, batch[half:])


def _encode_outputs(outputs: Sequence[Any]) -> bytes:
    """The `ok` reply. Several outputs are listed under `outputs`, with their bytes in order."""
    arrays = list(map(_convert_output, outputs))
    types = [encode_type(TensorType(array.dtype, array.shape)) for array in arrays]
    payload = b"".join(array.tobytes() for array in arrays if array.size <= MAX_ELEMENTS)
    fields = types[0] if len(types) == 1 else {"outputs": types}
    return encode_message({"status": "ok", **fields}, payload)


def _convert_output(output: Any) -> np.ndarray:
    array = np.asarray(output)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if get_dtype_name(array.dtype) not in DTYPES:
        raise ReplyError("error", f"returned {type(output).__name__}, which is not a numeric array")
    return array


def _format_error(error: BaseException) -> str:
    return truncate_middle(f"{type(error).__name__}: {error}", _MAX_MESSAGE_LENGTH)
