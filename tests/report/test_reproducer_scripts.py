"""The scripts under repro/: each fails while its fault exists, and passes once it is fixed."""

import json
import os
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest
from op_families import list_one_op_per_family
from paths import TESTS

from conformance.backends.catalog import get_backend
from conformance.backends.user.backend import make_user_backend
from conformance.config.settings import Settings
from conformance.evaluation.case_format import decode_case
from conformance.evaluation.case_stream import CaseStream
from conformance.evaluation.prepared_case import PreparedCase
from conformance.execution.checks import check_case
from conformance.execution.session import Session
from conformance.ops import get_op_names
from conformance.report.directory import write_report
from conformance.results.schema import Finding, Results
from conformance.triage import examples
from conformance.triage.artifacts import collect_reproducer

KERNELS = TESTS / "report_kernels"

# Imports a runtime once and forks for each script, with the suite out of reach.
RUN_EACH = """
import importlib, json, os, runpy, sys, traceback
importlib.import_module(sys.argv[1])
sys.modules["conformance"] = sys.modules["reference_ops"] = None
statuses = {}
for script in sys.argv[2:]:
    if not (child := os.fork()):
        os.dup2(os.open(script + ".log", os.O_CREAT | os.O_WRONLY), 2)
        os.dup2(2, 1)
        try:
            runpy.run_path(script, run_name="__main__")
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    statuses[script] = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
print(json.dumps(statuses))
"""
# What the script's traceback must end with, so that a broken script is not taken for the fault.
ASSERTED_KINDS = ("values", "shape", "dtype", "accepts-invalid")


def list_witnesses_and_drawn_cases(session, backend, per_op):
    known = [entry for entry in session.known if backend in session.get_affected_backends(entry)]
    yield from (PreparedCase(entry.witness_case) for entry in known)
    handshake = session.workers[backend].handshake
    # These differ from tf and litert only in how a script runs the same lowering.
    is_variant = backend in ("tf-xla", "litert-xnnpack")
    for op in list_one_op_per_family() if is_variant else get_op_names():
        stream = CaseStream(op, 0, {"elements": {"max": 2000}})
        drawn = map(stream.get_case, range(4 * per_op if op in handshake.ops else 0))
        supported = (each for each in drawn if not handshake.get_unsupported_reason(each))
        yield from islice(supported, per_op)


def write_scripts(backend, per_op, out, list_cases=None, output_names=None):
    """Per script, the suite's verdict on its case. A case that passes stands for a fixed fault."""
    findings, verdicts = [], {}
    with Session([get_backend(backend)], Settings()) as session:
        for prepared in (list_cases or list_witnesses_and_drawn_cases)(session, backend, per_op):
            if session.get_known_timeout(backend, prepared):
                # Whether it hangs changes from one process to the next.
                continue
            verdict_by_backend = check_case(session, prepared, [backend])
            verdict = verdict_by_backend[backend]
            if verdict.outcome and verdict.outcome.signal == "memory":
                # Its script calls the suite, which enforces the memory limit.
                continue
            if verdict.discrepancy:
                session.workers[backend].stop()
            repro = collect_reproducer(session, prepared, backend)
            # StableHLO refuses some invalid cases before there is a module to write down.
            assert repro.program or verdict.status == "unsupported" or not prepared.is_valid
            if repro.program and verdict.status != "unsupported":
                name = f"{prepared.op.name}-{len(findings)}"
                verdicts[out / "repro" / name] = verdict
                fields = {"id": name, "op": prepared.op.name, "backend": backend, "status": "new"}
                fields |= {
                    "kind": verdict.discrepancy.kind if verdict.discrepancy else "values",
                    "count": 1,
                }
                example = examples.make_example(prepared, verdict_by_backend, backend)
                if output_names:
                    example.output_name = next(output_names)
                findings.append(examples.make_finding(example, repro=repro, **fields))
    write_report(Results(seed=0, counts=[], findings=findings), out)
    return verdicts


def assert_agrees(script, verdict, status, log):
    context = f"{verdict.format_summary()}\n{script.read_text()[:3000]}\n{log[-1500:]}"
    assert (status == 0) == (verdict.status == "passed"), context
    if verdict.discrepancy and verdict.discrepancy.kind in ASSERTED_KINDS:
        assert "AssertionError" in log or status < 0, context


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "runtime", "per_op"),
    [
        ("litert", "ai_edge_litert.interpreter", 1),
        ("litert-xnnpack", "ai_edge_litert.interpreter", 1),
        ("stablehlo", "jax", 1),
        ("tf", "tensorflow", 1),
        ("tf-xla", "tensorflow", 1),
        ("jax", "jax", 1),
    ],
)
def test_a_script_needs_only_its_runtime_and_agrees_with_the_suite(
    backend, runtime, per_op, tmp_path
):
    assert_scripts_agree(write_scripts(backend, per_op, tmp_path), runtime)


# Its tensor names are no identifiers, or collide with those of a script.
GRAPH = {
    "inputs": {
        "np": {"dtype": "float32", "shape": [2, 2], "data": [1, 2, 3, 4]},
        "'); exit(": {"dtype": "float32", "shape": [2, 1], "data": [1, 3], "constant": True},
    },
    "nodes": [
        {"op": "transpose", "inputs": ["np"], "attrs": {"permutation": [1, 0]}, "output": "t"},
        {"op": "matmul", "inputs": ["t", "'); exit("], "output": "y"},
    ],
    "outputs": ["y", "t"],
    "lowering": {"shapes": "dynamic"},
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "runtime"),
    [
        ("litert-xnnpack", "ai_edge_litert.interpreter"),
        *((name, "jax") for name in ("jax", "stablehlo")),
        *((name, "tensorflow") for name in ("tf", "tf-graph", "tf-xla", "litert-converted")),
    ],
)
def test_the_script_of_a_graph_checks_the_named_output(backend, runtime, tmp_path):
    graphs = [PreparedCase(decode_case(GRAPH))] * 2
    output_names = iter(GRAPH["outputs"])
    verdicts = write_scripts(backend, 0, tmp_path, lambda *_: graphs, output_names)
    assert [verdict.status for verdict in verdicts.values()] == ["passed"] * 2
    for index, stem in enumerate(verdicts):
        assert f"(run(input0, input1)[{index}])" in Path(f"{stem}.py").read_text()
    assert_scripts_agree(verdicts, runtime)


def assert_scripts_agree(verdicts, runtime):
    scripts = [f"{stem}.py" for stem in verdicts]
    command = [sys.executable, "-c", RUN_EACH, runtime, *scripts]
    statuses = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert 0 in statuses.values()
    for script, verdict in zip(scripts, verdicts.values(), strict=True):
        assert "conformance" not in Path(script).read_text()
        assert_agrees(Path(script), verdict, statuses[script], Path(f"{script}.log").read_text())


@pytest.mark.registry
@pytest.mark.needs_tool("npm")
def test_a_tfjs_script_fails_on_the_faulty_release_and_passes_on_a_fixed_one(cli, tmp_path):
    inputs = {
        "x": {"dtype": "float32", "shape": [1, 2, 3, 1], "data": [1, 2, 3, 4, 5, 6]},
        "transforms": {"dtype": "float32", "shape": [1, 8], "data": [1, 0, 0, 0, 1, 0, 0, 0]},
    }
    case = {"op": "transform", "inputs": inputs, "attrs": {"output_shape": [2, 2]}}
    (tmp_path / "case.json").write_text(json.dumps(case))
    result = cli("replay", "case.json", "--backend", "tfjs-cpu@3.18.0", "--no-known")
    [finding] = result.new_findings
    assert finding["picture"]["wrong_share"] > 0.5

    def run_on(backend):
        modules = Path(get_backend(backend).launch_spec["command"][-1]) / "node_modules"
        script = result.out / "repro" / f"{finding['id']}.js"
        environment = os.environ | {"NODE_PATH": str(modules)}
        return subprocess.run(["node", script], env=environment, capture_output=True, text=True)

    assert "is wrong" in run_on("tfjs-cpu@3.18.0").stderr
    assert run_on("tfjs-cpu").returncode == 0


def run_script(script, cwd):
    return subprocess.run([sys.executable, script], cwd=cwd, capture_output=True, text=True)


def test_scripts_call_the_users_function_until_it_is_fixed(cli, tmp_path):
    shutil.copy(KERNELS / "assorted.py", tmp_path / "mine.py")
    result = cli("run", "--impl", "mine.py", "--cases", 100, "--jobs", 1)
    by_kind = {(finding["op"], finding["kind"]): finding["id"] for finding in result.new_findings}
    evidence = {
        ("pad", "values"): "AssertionError: wrong at",
        ("resize_bilinear", "values"): "AssertionError: wrong at",
        ("broadcast_to", "accepts-invalid"): "it was accepted",
        ("dilate", "crash"): "about to crash",
        ("dilate", "error"): "RuntimeError: no kernel",
        ("dilate", "mutates-input"): "an input was changed",
    }
    scripts = {result.out / "repro" / f"{by_kind[key]}.py": text for key, text in evidence.items()}
    for script, text in scripts.items():
        done = run_script(script, result.out)
        assert done.returncode != 0 and text in done.stderr
        assert len(script.read_text().splitlines()) <= 30
    (tmp_path / "mine.py").write_text("from reference_ops import *\n")
    for script in scripts:
        assert run_script(script, tmp_path).returncode == 0


@pytest.mark.parametrize(
    ("kind", "fault"),
    [("hang", "while x.size > 1: pass"), ("unwritten", "if x.size > 1: return")],
)
def test_scripts_for_a_hang_and_for_what_only_the_suite_sees(cli, tmp_path, kind, fault):
    kernel = "def broadcast_to(x, *, shape, out):\n    {}\n    out[...] = x\n"
    (tmp_path / "mine.py").write_text(kernel.format(fault))
    x = {"dtype": "int8", "shape": [2], "data": [1, 2]}
    case = {"op": "broadcast_to", "inputs": {"x": x}, "attrs": {"shape": [2]}}
    (tmp_path / "case.json").write_text(json.dumps(case))
    result = cli("replay", "case.json", "--impl", "mine.py", "--timeout", 1)
    [finding] = result.new_findings
    script = result.out / "repro" / f"{finding['id']}.py"
    assert (finding["kind"], run_script(script, tmp_path).returncode) == (kind, 1)
    (tmp_path / "mine.py").write_text(kernel.format("pass"))
    assert run_script(script, tmp_path).returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "evidence"),
    [
        ("return CACHE.setdefault(x.shape, x[::-1].copy()).copy()", "wrong at"),
        ("y = CACHE.setdefault(x.shape, x.copy()); y[...] = x[::-1]; return y", "was overwritten"),
    ],
)
def test_the_script_of_a_state_finding_makes_the_earlier_calls(tmp_path, fault, evidence):
    kernel = tmp_path / "mine.py"
    source = "CACHE = {{}}\ndef reverse(x, *, axes):\n    {}\n"
    kernel.write_text(source.format(fault))
    inputs = [{"x": {"dtype": "int8", "shape": [2], "data": data}} for data in ([1, 2], [3, 4])]
    first, last = ({"op": "reverse", "inputs": each, "attrs": {"axes": [0]}} for each in inputs)
    backend = make_user_backend(str(kernel), 10)
    with Session([backend], Settings()) as session:
        prepared = PreparedCase(decode_case(last))
        repro = collect_reproducer(session, prepared, backend.name, [decode_case(first)])
    fields = {"id": "cached", "op": "reverse", "backend": backend.name, "status": "new", "count": 1}
    finding = Finding(case=last, kind="state", earlier_calls=[first], repro=repro, **fields)
    write_report(Results(seed=0, counts=[], findings=[finding]), tmp_path / "out")
    script = tmp_path / "out/repro/cached.py"
    assert evidence in run_script(script, tmp_path).stderr.partition("AssertionError: ")[2]
    kernel.write_text(source.format("return x[::-1].copy()"))
    assert run_script(script, tmp_path).returncode == 0
