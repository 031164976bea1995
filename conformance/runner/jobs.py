"""Forked jobs, which share the fork servers and each have their own workers."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from itertools import islice
from typing import Any, Self

from conformance.core.errors import ConformanceError

_state: Any = None


class Jobs[State]:
    """Calls `function(state, item)` on a copy of `state` in each job; one job runs in place."""

    def __init__(self, count: int, state: State) -> None:
        self._count, self._state = count, state
        self._pool: ProcessPoolExecutor | None = None

    def __enter__(self) -> Self:
        if self._count > 1:
            others = set(multiprocessing.active_children())
            context = multiprocessing.get_context("fork")
            self._pool = ProcessPoolExecutor(self._count, context, _initialize_job, (self._state,))
            # The first task forks every job, before a progress bar can start a thread.
            self._pool.submit(int).result()
            self._processes = set(multiprocessing.active_children()) - others
        return self

    def __exit__(self, *error: object) -> None:
        if self._pool:
            # A job has nothing to save, and its workers end with it.
            for process in self._processes:
                process.kill()
            self._pool.shutdown()

    def map[Item, Result](
        self, function: Callable[[State, Item], Result], items: Iterable[Item]
    ) -> Iterator[tuple[Item, Result]]:
        """Yield (item, result) in completion order. `items` is consumed lazily."""
        if self._pool is None:
            yield from ((item, function(self._state, item)) for item in items)
            return
        waiting = iter(items)
        running: dict[Future, Item] = {}
        try:
            while True:
                for item in islice(waiting, self._count + 1 - len(running)):
                    running[self._pool.submit(_call_with_state, function, item)] = item
                if not running:
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future), future.result()
        except BrokenProcessPool:
            raise ConformanceError("a job was killed, perhaps for lack of memory") from None


def _initialize_job(state: Any) -> None:
    global _state
    _state = state
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _call_with_state(function: Callable[[Any, Any], Any], item: Any) -> Any:
    return function(_state, item)
