"""The suite's end of the protocol: pipelined requests, under a time and a memory limit."""

import math
import os
import select
import signal
import time
from collections import deque
from collections.abc import Iterable
from typing import Annotated, Literal

import msgspec
import numpy as np

from conformance.backends.handshake import Handshake
from conformance.core.case import MAX_ELEMENTS
from conformance.core.dtypes import DTYPES
from conformance.core.outcome import Outcome
from conformance.execution.processes import Process

_LIMIT_CHECK_SECONDS = 0.05
_MAX_HEADER_BYTES = 1 << 20
_Count = Annotated[int, msgspec.Meta(ge=0)]


class _OutputType(msgspec.Struct, kw_only=True):
    dtype: str = ""
    shape: Annotated[list[_Count], msgspec.Meta(max_length=64)] = []


class _Reply(_OutputType):
    status: Literal[
        "ok",
        "refused",
        "error",
        "unsupported",
        "negative-shape",
        "mutates-input",
        "overwrites-output",
        "overrun",
        "unwritten",
        "crash",
    ]
    outputs: list[_OutputType] = []
    message: str = ""
    bytes: _Count = 0


_decode_reply = msgspec.json.Decoder(_Reply).decode


class WorkerLostError(Exception):
    """The worker died, hung, grew past the limit or broke the protocol."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.message)
        self.outcome = outcome


class Channel:
    def __init__(self, process: Process) -> None:
        self.process = process
        self._outgoing: deque[memoryview] = deque()
        self._incoming = bytearray()
        self._base_memory, self._allowed_growth = 0, math.inf
        self._deadline = self._next_limit_check = self._timeout = 0.0
        self._poll = select.poll()
        self._poll.register(process.replies, select.POLLIN)

    def send(self, messages: Iterable[bytes]) -> None:
        """Queue messages; they are written while replies are awaited."""
        self._outgoing.append(memoryview(b"".join(messages)))
        self._poll.register(self.process.requests, select.POLLOUT)

    def read_handshake(self, timeout: float) -> Handshake:
        line = self._read_line(timeout)
        try:
            return msgspec.json.decode(line, type=Handshake)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise self._make_protocol_error(line, error) from None

    def read_outcome(self, timeout: float) -> Outcome:
        line = self._read_line(timeout)
        try:
            reply = _decode_reply(line)
            if reply.status != "ok":
                self._read_exactly(reply.bytes)
                # A sandbox, such as WebAssembly's, outlives its kernel's crash.
                cause = "trap" if reply.status == "crash" else None
                return Outcome(reply.status, message=reply.message, signal=cause)
            return Outcome("ok", self._read_outputs(reply))
        except (msgspec.DecodeError, ValueError) as error:
            raise self._make_protocol_error(line, error) from None

    def _read_outputs(self, reply: _Reply) -> tuple[np.ndarray, ...]:
        types = reply.outputs or [reply]
        if unknown := [each.dtype for each in types if each.dtype not in DTYPES]:
            raise ValueError(f"unknown dtype {unknown[0]!r}")
        # An output over MAX_ELEMENTS has no bytes: its shape alone makes it wrong.
        counts = [math.prod(each.shape) for each in types]
        sizes = [
            count * DTYPES[each.dtype].itemsize if count <= MAX_ELEMENTS else 0
            for each, count in zip(types, counts, strict=True)
        ]
        if reply.bytes != sum(sizes):
            raise ValueError(f"bytes should be {sum(sizes)} for this dtype and shape")
        return tuple(
            np.frombuffer(self._read_exactly(size), DTYPES[each.dtype]).reshape(each.shape)
            if size
            else np.broadcast_to(np.zeros((), DTYPES[each.dtype]), each.shape)
            for each, size in zip(types, sizes, strict=True)
        )

    def _read_line(self, timeout: float) -> bytes:
        now = time.monotonic()
        self._timeout, self._deadline = timeout, now + timeout
        self._next_limit_check = now + _LIMIT_CHECK_SECONDS
        while (end := self._incoming.find(b"\n")) < 0:
            if len(self._incoming) > _MAX_HEADER_BYTES:
                raise self._make_protocol_error(bytes(self._incoming), "the line does not end")
            self._poll_pipes()
        return self._read_exactly(end + 1)

    def _read_exactly(self, count: int) -> bytes:
        while len(self._incoming) < count:
            self._poll_pipes()
        data = bytes(memoryview(self._incoming)[:count])
        del self._incoming[:count]
        return data

    def _poll_pipes(self) -> None:
        has_read = False
        for descriptor, _ in self._poll.poll(_LIMIT_CHECK_SECONDS * 1000):
            if descriptor == self.process.requests:
                self._write_requests()
            elif data := os.read(descriptor, 1 << 16):
                self._incoming += data
                has_read = True
            else:
                raise self._make_exit_error()
        if not has_read and (now := time.monotonic()) >= self._next_limit_check:
            self._next_limit_check = now + _LIMIT_CHECK_SECONDS
            self._enforce_limits(now)

    def _write_requests(self) -> None:
        try:
            written = os.write(self.process.requests, self._outgoing[0])
        except BlockingIOError:
            return
        except BrokenPipeError:
            # The replies that it sent before it died still count.
            written = len(self._outgoing[0])
        rest = self._outgoing.popleft()[written:]
        if rest:
            self._outgoing.appendleft(rest)
        if not self._outgoing:
            self._poll.unregister(self.process.requests)

    def limit_growth(self, from_bytes: int, by_bytes: int) -> None:
        self._base_memory, self._allowed_growth = from_bytes, by_bytes

    def _enforce_limits(self, now: float) -> None:
        limit = self._base_memory + self._allowed_growth
        if self.process.measure_memory(threshold=limit) > limit:
            size = f"{self._allowed_growth // 2**20} MiB"
            message = f"allocated over {size} (--memory-limit) and was stopped"
            raise self._make_lost_error("crash", message, "memory")
        if now > self._deadline:
            raise self._make_lost_error("hang", f"gave no answer in {self._timeout:g} s")

    def _make_exit_error(self) -> WorkerLostError:
        status = self.process.wait_for_exit(timeout=5)
        if status is None:
            return self._make_lost_error("crash", "closed its standard output", "exit")
        if status >= 0:
            return self._make_lost_error("crash", f"exited with status {status}", "exit")
        name = signal.Signals(-status).name if -status < signal.NSIG // 2 else f"signal {-status}"
        return self._make_lost_error("crash", f"died of {name}", name)

    def _make_protocol_error(self, line: bytes, reason: object) -> WorkerLostError:
        text = line[:80].decode(errors="replace").strip()
        message = f"wrote {text!r} on standard output, which is not the protocol ({reason})"
        return self._make_lost_error("crash", message, "protocol")

    def _make_lost_error(
        self, status: str, message: str, cause: str | None = None
    ) -> WorkerLostError:
        return WorkerLostError(
            Outcome(status, message=message, signal=cause, log=self.process.read_log())
        )
