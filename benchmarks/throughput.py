"""Distinct cases per CPU second, against the suite that users write today.

python benchmarks/throughput.py [BENCHMARK...]
"""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from baseline.runtimes import OPS
from timing import (
    make_python_command,
    make_suite_command,
    measure_command,
    read_results,
    run_benchmarks,
)

from conformance.backends.catalog import get_backend
from conformance.config.settings import Settings
from conformance.core.case import GRAPH, Case
from conformance.execution.session import Session
from conformance.runner.scheduling import schedule_generated_cases

BASELINE = Path(__file__).parent / "baseline"

# Per baseline: its examples per op, the suite's backend, and the suite's cases per op.
COMPARISONS = {
    "converter": (60, "litert", 4000),
    "flatbuffers": (1000, "litert", 4000),
    "tf": (800, "tf", 4000),
    "jax": (60, "jax", 100),
    "tf-xla": (60, "tf-xla", 100),
}
_GRAPH_COUNT = 300
# NNSmith 0.1.0 does not run with z3 5, and TensorFlow 2.22 does not import with NumPy 2.6.
_NNSMITH_REQUIREMENTS = "nnsmith==0.1.0", "z3-solver<5", "tensorflow-cpu==2.22.1", "numpy<2.6"
_NNSMITH_OPTIONS = "model.type=tensorflow", "backend.type=tflite", "mgen.max_nodes=5"
_NNSMITH_SECONDS = 60


def list_supported_cases(backend: str, ops: tuple[str, ...], case_count: int) -> list[Case]:
    settings = Settings(ops, (backend,), cases=case_count)
    with Session([get_backend(backend)], settings) as session:
        return [
            prepared.case
            for schedule in schedule_generated_cases(session)
            for prepared in map(schedule.get_case, range(case_count))
            if not session.get_unsupported_reason(backend, prepared)
        ]


def measure_suite(
    backend: str, ops: tuple[str, ...], case_count: int, directory: Path
) -> tuple[float, float]:
    """Return cases and nodes per CPU second, of cases with distinct shapes or attributes."""
    options = ("--op", ",".join(ops), "--backend", backend, "--cases", case_count, "--jobs", 2)
    seconds = measure_command(make_suite_command("run", *options), directory).cpu_seconds
    node_counts = {
        repr(([x.shape for x in case.inputs.values()], case.nodes)): len(case.nodes)
        for case in list_supported_cases(backend, ops, case_count)
    }
    return len(node_counts) / seconds, sum(node_counts.values()) / seconds


def compare_with_baseline(runtime: str, directory: Path) -> Iterator[str]:
    example_count, backend, case_count = COMPARISONS[runtime]
    options = [f"--runtime={runtime}", f"--examples={example_count}", f"--counts={directory}"]
    command = make_python_command("pytest", BASELINE, "-n2", "-pno:cacheprovider", *options)
    seconds = measure_command(command, directory).cpu_seconds
    baseline_rate = sum(int((directory / op).read_text()) for op in OPS[runtime]) / seconds
    rate, _ = measure_suite(backend, OPS[runtime], case_count, directory)
    ratio = rate / baseline_rate
    yield f"{runtime}: baseline {baseline_rate:.1f}, {backend} {rate:.1f}: {ratio:.1f}x"


def measure_graphs(backend: str, directory: Path) -> Iterator[str]:
    graph_rate, node_rate = measure_suite(backend, (GRAPH,), _GRAPH_COUNT, directory)
    yield f"{backend}: {graph_rate:.1f} graphs and {node_rate:.1f} nodes per CPU second"


def compare_with_nnsmith(directory: Path) -> Iterator[str]:
    """Give NNSmith and the suite the same time on the converter."""
    requirements = [f"--with={each}" for each in _NNSMITH_REQUIREMENTS]
    fuzz = make_python_command("uv", "run", "--no-project", "--isolated", "--python=3.12")
    fuzz += [*requirements, "nnsmith.fuzz", *_NNSMITH_OPTIONS]
    # The first run installs NNSmith, which then probes and caches the ops that convert.
    measure_command([*fuzz, "fuzz.time=1s", "fuzz.root=first"], directory)
    peer = measure_command([*fuzz, f"fuzz.time={_NNSMITH_SECONDS}s", "fuzz.root=timed"], directory)
    (peer_count,) = map(
        int, re.findall(r"Total (\d+) testcases g", (directory / "log").read_text())
    )
    options = ("--op", GRAPH, "--backend", "litert-converted", "--time", f"{_NNSMITH_SECONDS}s")
    own = measure_command(make_suite_command("run", *options), directory)
    count = sum(read_results(directory)["counts"][0][key] for key in ("passed", "known", "failed"))
    yield f"NNSmith: {peer_count} graphs in {peer}; the suite: {count} graphs in {own}"
    yield (
        f"{count / own.seconds / (peer_count / peer.seconds):.1f}x per second, "
        f"{count / own.cpu_seconds / (peer_count / peer.cpu_seconds):.1f}x per CPU second"
    )


if __name__ == "__main__":
    run_benchmarks(
        {name: partial(compare_with_baseline, name) for name in COMPARISONS}
        | {"nnsmith": compare_with_nnsmith}
        | {
            f"graphs-{name}": partial(measure_graphs, name)
            for name in ("litert-converted", "jax", "tf-xla")
        }
    )
