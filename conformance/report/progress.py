"""Progress output: a bar on a terminal, and otherwise a periodic line."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from conformance.runner.run import Progress

_LINE_INTERVAL_SECONDS = 10


class _LineProgress(Progress):
    def __init__(self) -> None:
        self._last_line_time = time.monotonic()
        self._name, self._done_count, self._failure_count = "", 0, 0
        self._total: int | None = None

    def start_stage(self, name: str, total: int | None) -> None:
        self._name, self._done_count, self._total = name, 0, total

    def advance(self, steps: int, failures: int = 0) -> None:
        self._done_count += steps
        self._failure_count += failures
        self._render_status()

    def _format_status(self) -> str:
        of_total = "" if self._total is None else f" of {self._total:,}"
        return f"{self._name}: {self._done_count:,}{of_total}; {self._failure_count:,} new failures"

    def _render_status(self) -> None:
        if time.monotonic() - self._last_line_time >= _LINE_INTERVAL_SECONDS:
            self._last_line_time = time.monotonic()
            print(self._format_status(), file=sys.stderr, flush=True)


class _BarProgress(_LineProgress):
    def __init__(self) -> None:
        from rich import console, progress

        super().__init__()
        # Without a refresh thread, jobs can be forked while the bar shows.
        self.bar = progress.Progress(
            progress.BarColumn(),
            progress.TimeElapsedColumn(),
            "{task.description}",
            console=console.Console(stderr=True),
            auto_refresh=False,
            transient=True,
        )
        self._task = self.bar.add_task("starting the backends", total=None)

    def start_stage(self, name: str, total: int | None) -> None:
        super().start_stage(name, total)
        self.bar.remove_task(self._task)
        self._task = self.bar.add_task(self._format_status(), total=total)

    def _render_status(self) -> None:
        self.bar.update(
            self._task, completed=self._done_count, description=self._format_status(), refresh=True
        )


@contextmanager
def show_progress() -> Iterator[Progress]:
    if sys.stderr.isatty():
        progress = _BarProgress()
        with progress.bar:
            yield progress
    else:
        yield _LineProgress()
