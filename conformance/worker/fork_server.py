"""A process that imports a runtime once and forks a fresh worker for each request.

Run as a script: `fork_server.py SOCKET_FD MODULE...`. A request is one byte that carries four
descriptors: a status socket, then the worker's standard input, output and error. On the status
socket the client sends the launch spec, and receives the worker's process id and later its exit
status. Closing that socket, as the client's exit does, kills the worker's process group.
"""

import gc
import importlib
import importlib.util
import json
import os
import resource
import selectors
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any


def main(control: socket.socket, preload: list[str]) -> None:
    _import_this_package()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Collecting during a long import only costs time, and later it would copy the shared pages.
    gc.disable()
    for module in preload:
        # A worker imports the module again, and reports the failure in its handshake.
        with suppress(Exception):
            importlib.import_module(module)
    gc.freeze()
    gc.enable()
    _Supervisor(control).serve_forever()
    os._exit(0)


def _import_this_package() -> None:
    """Load `conformance` by path: its parent directory may hold another runtime release."""
    location = Path(__file__).parents[1] / "__init__.py"
    spec = importlib.util.spec_from_file_location("conformance", location)
    assert spec and spec.loader
    sys.modules["conformance"] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)


class _Supervisor:
    """One loop watches every worker: a process per worker would double the cost of a restart."""

    def __init__(self, control: socket.socket) -> None:
        self._control = control
        self._status_sockets: dict[int, socket.socket] = {}
        self._wakeup_reader, self._wakeup_writer = socket.socketpair()
        self._wakeup_writer.setblocking(False)
        signal.set_wakeup_fd(self._wakeup_writer.fileno())
        signal.signal(signal.SIGCHLD, lambda *_: None)
        # Unlike epoll, poll keeps no state in the kernel that a fork would share.
        self._selector = selectors.PollSelector()
        for each in (control, self._wakeup_reader):
            self._selector.register(each, selectors.EVENT_READ)

    def serve_forever(self) -> None:
        try:
            while True:
                # One event at a time, since handling it may close the socket of the next.
                key, _ = self._selector.select()[0]
                if key.fileobj is self._wakeup_reader:
                    self._wakeup_reader.recv(4096)
                    self._reap_workers()
                elif key.fileobj is not self._control:
                    self._kill_worker(key.data)
                elif descriptors := socket.recv_fds(self._control, 1, 4)[1]:
                    self._start_worker(*descriptors)
                else:
                    return
        finally:
            for worker in list(self._status_sockets):
                self._kill_worker(worker)

    def _start_worker(self, status_descriptor: int, *streams: int) -> None:
        status_socket = socket.socket(fileno=status_descriptor)
        with status_socket.makefile("rb") as lines:
            launch_spec = json.loads(lines.readline())
        worker = _fork_process(self._enter_worker_process, status_socket, launch_spec, streams)
        for stream in streams:
            os.close(stream)
        # The worker does the same; whichever comes first, its group exists before any kill.
        with suppress(OSError):
            os.setpgid(worker, worker)
        self._status_sockets[worker] = status_socket
        self._selector.register(status_socket, selectors.EVENT_READ, worker)
        _send_integer(status_socket, worker)

    def _enter_worker_process(self, status_socket: socket.socket, *arguments: Any) -> None:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for each in (
            status_socket,
            self._control,
            self._wakeup_reader,
            self._wakeup_writer,
            *self._status_sockets.values(),
        ):
            each.close()
        _run_worker(*arguments)

    def _reap_workers(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                worker, status = ended
                if worker in self._status_sockets:
                    _send_integer(self._status_sockets[worker], os.waitstatus_to_exitcode(status))
                    self._kill_worker(worker)

    def _kill_worker(self, worker: int) -> None:
        with suppress(OSError):
            os.killpg(worker, signal.SIGKILL)
        status_socket = self._status_sockets.pop(worker)
        self._selector.unregister(status_socket)
        status_socket.close()


def _send_integer(status_socket: socket.socket, value: int) -> None:
    with suppress(OSError):
        status_socket.sendall(b"%d\n" % value)


def _fork_process(function: Callable[..., None], *arguments: Any) -> int:
    if pid := os.fork():
        return pid
    try:
        function(*arguments)
    except SystemExit as exit_request:
        os._exit(exit_request.code if isinstance(exit_request.code, int) else 1)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def _run_worker(launch_spec: dict[str, Any], streams: tuple[int, ...]) -> None:
    os.setpgid(0, 0)
    for target, stream in enumerate(streams):
        os.dup2(stream, target)
        os.close(stream)
    if "command" in launch_spec:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        try:
            os.execvp(launch_spec["command"][0], launch_spec["command"])
        except OSError as error:
            print(
                f"cannot run {launch_spec['command'][0]}: {error.strerror}",
                file=sys.stderr,
                flush=True,
            )
            sys.exit(127)
    from conformance.worker.serve import serve_requests

    serve_requests(lambda: _call_start(launch_spec))


def _call_start(launch_spec: dict[str, Any]) -> Any:
    """Call `start(*arguments)` of the module in `launch_spec`, after that of its `setup`."""
    if "setup" in launch_spec:
        _call_start(launch_spec["setup"])
    return importlib.import_module(launch_spec["module"]).start(*launch_spec["arguments"])


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])), sys.argv[2:])
