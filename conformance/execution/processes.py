"""Worker processes, started through one fork server per runtime."""

import fcntl
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import psutil

from conformance.core.errors import ConformanceError

_FORK_SERVER_SCRIPT = Path(__file__).parents[1] / "worker" / "fork_server.py"
_LOG_TAIL_BYTES = 2000
_PIPE_BYTES = 1 << 20
# Listing a process's children reads every process of the machine.
_CHILD_LIST_SECONDS = 0.5
_ENVIRONMENT = {
    # Jobs already fill the cores.
    "OPENBLAS_NUM_THREADS": "1",
    # glibc then fills fresh and freed memory, so a kernel that reads it fails repeatably.
    "MALLOC_PERTURB_": "165",
}


def _read_tail(log: IO[bytes]) -> str:
    size = os.fstat(log.fileno()).st_size
    start = max(size - _LOG_TAIL_BYTES, 0)
    return os.pread(log.fileno(), _LOG_TAIL_BYTES, start).decode(errors="replace").strip()


class ForkServer:
    """The client of a fork server, which imports `preload` at once. Forked jobs share it."""

    def __init__(
        self, python: str, preload: tuple[str, ...], environment: tuple[tuple[str, str], ...] = ()
    ) -> None:
        self._control, child_socket = socket.socketpair()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        with child_socket:
            self._process = subprocess.Popen(
                [python, "-P", _FORK_SERVER_SCRIPT, str(child_socket.fileno()), *preload],
                pass_fds=[child_socket.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env=_ENVIRONMENT | dict(environment) | os.environ,
                # Ctrl-C then reaches only the command, which ends the workers itself.
                start_new_session=True,
            )

    def send(self, descriptors: list[int]) -> None:
        # If the fork server has exited, the caller detects that by the worker's closed pipes.
        with suppress(OSError):
            socket.send_fds(self._control, [b"w"], descriptors)

    def read_log(self) -> str:
        return _read_tail(self._log)

    def close(self) -> None:
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        try:
            self._process.wait(0.5)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._control.close()
        self._log.close()


class Process:
    """One worker. `requests` and `replies` are the descriptors of its standard input and output."""

    def __init__(
        self, fork_server: ForkServer, launch_spec: dict[str, Any], timeout: float
    ) -> None:
        self._status_socket, child_socket = socket.socketpair()
        self._control_messages = self._status_socket.makefile("rb")
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        child_input, self.requests = _create_pipe()
        self.replies, child_output = _create_pipe()
        os.set_blocking(self.requests, False)
        self._status_socket.sendall(json.dumps(launch_spec).encode() + b"\n")
        with child_socket:
            fork_server.send([child_socket.fileno(), child_input, child_output, self._log.fileno()])
        os.close(child_input)
        os.close(child_output)
        self._status: int | None = None
        self._children: list[psutil.Process] = []
        self._child_list_time = time.monotonic()
        pid = self._read_control_message(timeout)
        if pid is None:
            self.close()
            last_line = fork_server.read_log().rpartition("\n")[2]
            raise ConformanceError(f"its runtime did not load: {last_line or 'no message'}")
        self._pid = pid

    def _read_control_message(self, timeout: float) -> int | None:
        self._status_socket.settimeout(timeout)
        with suppress(OSError, ValueError):
            return int(self._control_messages.readline())
        return None

    def measure_memory(self, *, with_children: bool = True, threshold: float = 0) -> int:
        """Resident bytes of the worker, with each page that its processes share counted once.

        Args:
            with_children: Whether to include the worker's descendants.
            threshold: A result up to this may count shared pages repeatedly, which is far quicker.
        """
        processes = []
        with suppress(psutil.Error):
            processes = [psutil.Process(self._pid)]
            if with_children and time.monotonic() - self._child_list_time > _CHILD_LIST_SECONDS:
                self._children = processes[0].children(recursive=True)
                self._child_list_time = time.monotonic()
            processes += self._children if with_children else ()
        total = _sum_memory(processes, lambda process: process.memory_info().rss)
        if len(processes) == 1 or total <= threshold:
            return total
        # A process that exits between two readings raises the share of those that are read later.
        return min(_sum_memory(processes, _measure_proportional_memory) for _ in range(2))

    def wait_for_exit(self, timeout: float) -> int | None:
        """Return the exit status, negative for a signal, or None after `timeout` seconds."""
        if self._status is None:
            self._status = self._read_control_message(timeout)
        return self._status

    def read_log(self) -> str:
        return _read_tail(self._log)

    def close(self) -> None:
        self._control_messages.close()
        self._status_socket.close()
        self._log.close()
        os.close(self.requests)
        os.close(self.replies)


def _sum_memory(processes: list[psutil.Process], measure: Callable[[psutil.Process], int]) -> int:
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += measure(process)
    return total


def _measure_proportional_memory(process: psutil.Process) -> int:
    """The proportional set size; outside Linux, which alone reports it, the unique set size."""
    memory = process.memory_full_info()
    return int(getattr(memory, "pss", memory.uss))


def _create_pipe() -> tuple[int, int]:
    read_end, write_end = os.pipe()
    # A deep pipe lets a worker run ahead; only Linux can set the depth, and may refuse.
    with suppress(AttributeError, OSError):
        fcntl.fcntl(write_end, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return read_end, write_end
