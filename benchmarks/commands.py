"""The time and memory of whole commands. Most run at a usual size and at ten times that size.

python benchmarks/commands.py [BENCHMARK...]
"""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from timing import (
    make_python_command,
    make_suite_command,
    measure_command,
    measure_median,
    read_results,
    run_benchmarks,
)

from conformance.backends.litert.lowerings import LITERT
from conformance.backends.litert.model import Model
from conformance.core.case import GRAPH, Case, Node
from conformance.evaluation.case_format import encode_case
from conformance.evaluation.case_stream import CaseStream
from conformance.ops import get_op, get_op_names
from conformance.worker.protocol import Request

ROOT = Path(__file__).resolve().parents[1]
KERNELS = ROOT / "tests" / "independent" / "float32_kernels.py"
_CASE_COUNT, _GRAPH_COUNT, _LAYER_COUNT = 500, 20, 5
_MODEL_RUNNER = """
from ai_edge_litert.interpreter import Interpreter, OpResolverType

LIMITS = {"add": {"dtype": "float32", "rank": {"max": 4}, "nonfinite": False}}

def run_tflite(model, inputs):
    resolver = OpResolverType.BUILTIN_REF
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    for details, value in zip(interpreter.get_input_details(), inputs):
        interpreter.set_tensor(details["index"], value)
    interpreter.invoke()
    return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]
"""


def measure_latency(directory: Path) -> Iterator[str]:
    x = {"dtype": "int8", "shape": [2], "data": [1, 2]}
    case = {"op": "broadcast_to", "inputs": {"x": x}, "attrs": {"shape": [3, 2]}}
    (directory / "case.json").write_text(json.dumps(case))
    for line in ("--help", "replay case.json", "replay case.json --backend litert", "golden check"):
        yield f"{line}: {measure_median(make_suite_command(*line.split()), directory)}"


def measure_run(arguments: tuple[object, ...], directory: Path) -> Iterator[str]:
    command = make_suite_command("run", *arguments)
    measurement = measure_command(command, directory, with_memory=True)
    counts = [each for each in read_results(directory)["counts"] if each["backend"] != "impl"]
    check_count = sum(each["cases"] - each["unsupported"] for each in counts)
    yield f"{' '.join(command[3:])}: {check_count:,} checks in {measurement}"


def measure_memory_growth(directory: Path) -> Iterator[str]:
    for case_count in (5000, 50_000):
        yield from measure_run(
            ("--op", "pad", "--backend", "litert", "--cases", case_count), directory
        )


# Writes the inputs for a size factor into a directory, and returns a label and the command.
type Setup = Callable[[Path, int], tuple[str, list[str]]]


def measure_scaling(set_up: Setup, directory: Path) -> Iterator[str]:
    for factor in (1, 10):
        label, command = set_up(directory, factor)
        yield f"{label}: {measure_command(command, directory)}"


def set_up_run(
    arguments: tuple[object, ...], directory: Path, factor: int
) -> tuple[str, list[str]]:
    command = make_suite_command("run", *arguments, "--cases", _CASE_COUNT * factor)
    return " ".join(command[3:]).replace(f"{ROOT}/", ""), command


def set_up_executable(directory: Path, factor: int) -> tuple[str, list[str]]:
    subprocess.run(
        ["cc", "-O2", "-o", directory / "dilate", ROOT / "examples" / "dilate.c"], check=True
    )
    return set_up_run(("--impl", "exec:./dilate"), directory, factor)


def set_up_model_runner(directory: Path, factor: int) -> tuple[str, list[str]]:
    (directory / "runner.py").write_text(_MODEL_RUNNER)
    return set_up_run(("--impl", "runner.py", "--op", "add"), directory, factor)


def set_up_pytest(directory: Path, factor: int) -> tuple[str, list[str]]:
    (directory / "conftest.py").write_text('pytest_plugins = ["conformance.pytest_plugin"]\n')
    (directory / "test_ops.py").write_text(
        "def test_op(conformance_pair):\n    conformance_pair.check()\n"
    )
    options = ("op=pad", "backend=litert", f"cases={_CASE_COUNT * factor}")
    command = make_python_command("pytest", *(f"--conformance-{each}" for each in options))
    return f"pytest, {_CASE_COUNT * factor} cases", command


def set_up_report(directory: Path, factor: int) -> tuple[str, list[str]]:
    for shard in (1, 2):
        options = ("--op", "pad", "--backend", "litert", "--shard", f"{shard}/2", "--out", shard)
        measure_command(set_up_run(options, directory, factor)[1], directory)
    return f"report, merging {_CASE_COUNT * factor} cases", make_suite_command("report", 1, 2)


def set_up_graph_replay(directory: Path, factor: int) -> tuple[str, list[str]]:
    graphs = map(CaseStream(GRAPH, 0).get_case, range(_GRAPH_COUNT * factor))
    lines = [json.dumps(encode_case(each.case)) + "\n" for each in graphs]
    (directory / "graphs.jsonl").write_text("".join(lines))
    command = make_suite_command("replay", "graphs.jsonl", "--backend", "litert")
    return f"replay, {len(lines)} graphs", command


def set_up_graph_shrinking(directory: Path, factor: int) -> tuple[str, list[str]]:
    """Write a graph of eight nodes, of which XNNPACK gets the middle two wrong."""
    size = round(10 * factor ** (1 / 3))
    x = {"dtype": "float32", "shape": [size] * 3, "data": [n % 13 for n in range(size**3)]}
    ops = ["relu", "add", "maximum", "transpose", "matmul", "relu", "add", "minimum"]
    nodes = [
        {
            "op": op,
            "inputs": [f"t{index}"] * len(get_op(op).input_names),
            "attrs": {"permutation": [2, 0, 1]} if op == "transpose" else {},
            "output": f"t{index + 1}",
        }
        for index, op in enumerate(ops)
    ]
    graph = {"inputs": {"t0": x}, "nodes": nodes, "outputs": [nodes[-1]["output"]]}
    (directory / "graph.json").write_text(json.dumps(graph))
    options = ("--backend", "litert-xnnpack", "--no-known")
    return f"shrinking, {size**3} elements", make_suite_command("replay", "graph.json", *options)


def set_up_audit(directory: Path, factor: int) -> tuple[str, list[str]]:
    """Write a chain of 3x3 convolutions on a 56x56 image with 32 channels."""
    random, shape, op = np.random.default_rng(0), (1, 56, 56, 32), get_op("conv2d")
    attrs = op.defaults | {"padding": [[1, 1], [1, 1]], "activation": "relu"}
    weights, nodes = {}, []
    for index in range(_LAYER_COUNT * factor):
        weights[f"w{index}"] = random.normal(0, 0.08, (32, 3, 3, 32)).astype(np.float32)
        weights[f"b{index}"] = random.normal(0, 0.08, 32).astype(np.float32)
        nodes.append(Node(op.name, (f"x{index}", f"w{index}", f"b{index}"), attrs, f"x{index + 1}"))
    inputs = {"x0": np.zeros(shape, np.float32)} | weights
    case = Case(
        inputs, tuple(nodes), (nodes[-1].output,), is_graph=True, constants=frozenset(weights)
    )
    types = {node.output: case.input_types["x0"] for node in nodes}
    (directory / "model.tflite").write_bytes(
        Model(Request(case, types), LITERT).serialize_flatbuffer()
    )
    return f"audit, {len(nodes)} convolutions", make_suite_command("audit", "model.tflite")


def set_up_golden(subcommand: str, directory: Path, factor: int) -> tuple[str, list[str]]:
    output_option = "--out" if subcommand == "export" else "--dir"
    options = ("--op", ",".join(get_op_names()[:factor]), output_option, f"golden{factor}")
    return f"golden {subcommand}, {factor} ops", make_suite_command("golden", subcommand, *options)


_KERNEL_OPTIONS = ("--impl", KERNELS, "--op", "transform")
_PLUGIN_OPTIONS = ("--plugin", ROOT / "examples" / "cumsum_plugin.py", "--op", "cumsum")
SETUPS: dict[str, Setup] = {
    "impl": partial(set_up_run, _KERNEL_OPTIONS),
    "python": partial(set_up_run, (*_KERNEL_OPTIONS, "--python", sys.executable)),
    "exec": set_up_executable,
    "run_tflite": set_up_model_runner,
    "plugin": partial(set_up_run, (*_PLUGIN_OPTIONS, "--backend", "litert")),
    "pytest": set_up_pytest,
    "report": set_up_report,
    "graph-replay": set_up_graph_replay,
    "graph-shrinking": set_up_graph_shrinking,
    "audit": set_up_audit,
    "golden-export": partial(set_up_golden, "export"),
    "golden-regenerate": partial(set_up_golden, "regenerate"),
}

if __name__ == "__main__":
    run_benchmarks(
        {"latency": measure_latency}
        | {name: partial(measure_scaling, set_up) for name, set_up in SETUPS.items()}
        | {
            "memory": measure_memory_growth,
            "timed": partial(measure_run, ("--time", "60s")),
            "default": partial(measure_run, ()),
        }
    )
