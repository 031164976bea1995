"""The backends of one pytest process. Each runtime starts when a test first needs it, and stays."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import Any

from conformance.backends.catalog import Backend
from conformance.execution.session import Session, choose_backends
from conformance.execution.worker import Worker
from conformance.pytest_plugin.reporter import Reporter
from conformance.results.schema import RequiredCheck
from conformance.runner.required_checks import list_required_checks


class WorkerPool:
    def __init__(self, reporter: Reporter) -> None:
        self.options, self.reporter = reporter.options, reporter
        self.backends = choose_backends(self.options.settings, with_graphs=True)
        self._workers: dict[str, Worker] = {}
        self._cleanup = ExitStack()

    def get_worker(self, backend: Backend) -> Worker:
        if backend.name not in self._workers:
            # Backends of one runtime share its import.
            runtime = backend.python, backend.preload
            siblings = [each for each in self.backends if (each.python, each.preload) == runtime]
            session = self._cleanup.enter_context(Session(siblings, self.options.settings))
            self._workers |= session.workers
        return self._workers[backend.name]

    def create_session(self, backends: Sequence[Backend], **changes: Any) -> Session:
        """Return a session that uses the pool's workers, and so needs no `with` block."""
        workers = {backend.name: self.get_worker(backend) for backend in backends}
        session = Session(
            [each.backend for each in workers.values()], replace(self.options.settings, **changes)
        )
        session.workers = workers
        return session

    @cached_property
    def required_checks(self) -> list[RequiredCheck]:
        handshakes = {
            each.name: self.get_worker(each).handshake
            for each in self.backends
            if not each.is_builtin
        }
        names = [backend.name for backend in self.backends]
        return list_required_checks(names, handshakes, self.options.settings.ops)

    def close(self) -> None:
        self._cleanup.close()
