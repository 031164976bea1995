"""Measures whole commands, start-up included. It needs Linux."""

import ctypes
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_MEMORY_INTERVAL_SECONDS = 2


class Measurement(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float

    def __str__(self) -> str:
        memory = f", {self.peak_megabytes:,.0f} MB" if self.peak_megabytes else ""
        return f"{self.seconds:.2f} s, {self.cpu_seconds:.2f} CPU s{memory}"


def make_python_command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", *map(str, arguments)]


def make_suite_command(*arguments: object) -> list[str]:
    return make_python_command("conformance", *arguments)


def read_results(directory: Path) -> dict:
    return json.loads((directory / "reports" / "results.json").read_text())


def measure_command(
    command: list[str], directory: Path, *, with_memory: bool = False
) -> Measurement:
    """Run `command` in `directory`, and measure it with all of its descendants.

    Memory is the peak proportional set size, so shared pages count once.
    """
    # Orphaned workers become children of this process, so that their CPU time counts.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with (directory / "log").open("w+") as log:
        start_time, start_cpu, peak_bytes = time.perf_counter(), _get_children_cpu_seconds(), 0
        process = subprocess.Popen(command, cwd=directory, stdout=log, stderr=subprocess.STDOUT)
        while with_memory and process.poll() is None:
            with suppress(psutil.Error):
                descendants = psutil.Process().children(recursive=True)
                peak_bytes = max(
                    peak_bytes, sum(each.memory_full_info().pss for each in descendants)
                )
            with suppress(subprocess.TimeoutExpired):
                process.wait(_MEMORY_INTERVAL_SECONDS)
        status = process.wait()
        seconds = time.perf_counter() - start_time
        with suppress(ChildProcessError):
            while True:
                os.wait()
        if status == 1:
            print(f"note: {' '.join(command[2:])} exited with status 1", file=sys.stderr)
        elif status:
            log.seek(0)
            raise SystemExit(
                f"{' '.join(command)} exited with status {status}:\n{log.read()[-3000:]}"
            )
    return Measurement(seconds, _get_children_cpu_seconds() - start_cpu, peak_bytes / 2**20)


def measure_median(command: list[str], directory: Path, run_count: int = 3) -> Measurement:
    measurements = [measure_command(command, directory) for _ in range(run_count)]
    return Measurement(*map(statistics.median, zip(*measurements, strict=True)))


def run_benchmarks(benchmarks: Mapping[str, Callable[[Path], Iterable[str]]]) -> None:
    """Print the lines of the `benchmarks` that the command line names, or of all."""
    if unknown := set(sys.argv[1:]) - benchmarks.keys():
        raise SystemExit(f"unknown benchmark {min(unknown)!r}, expected: {', '.join(benchmarks)}")
    for name in sys.argv[1:] or benchmarks:
        with tempfile.TemporaryDirectory() as directory:
            for line in benchmarks[name](Path(directory)):
                print(line, flush=True)


def _get_children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
