"""`run_tflite` and `run_stablehlo`: a whole runtime in one function."""

import subprocess
import sys

import pytest
from environments import create_environment
from paths import ROOT
from user_kernels import get_finding_kinds, get_only_finding, write_kernels

LITERT = """
from math import exp
from ai_edge_litert.interpreter import Interpreter, OpResolverType

def quantize(value):
    raise AssertionError("a helper is not a kernel")

def run_tflite(model, inputs):
    resolver = OpResolverType.BUILTIN_REF
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    for details, value in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], value)
    interpreter.invoke()
    builtins = [node["op_name"] for node in interpreter._get_ops_details()]
    outputs = [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]
    {body}
    return outputs

COMMON = {{"dtype": "float32", "rank": {{"min": 1, "max": 4}}, "elements": {{"max": 500}}}}
LIMITS = {{
    "*": {{"op": {ops}, "empty_input": False, "empty_output": False, **COMMON}},
    "pad": {{"crops": False, "dilates": False}},
}}
"""
SHORT_RUN = ("--cases", 40, "--jobs", 1)


def write_litert_runtime(directory, body="", ops=("pad", "transpose", "graph")):
    return write_kernels(directory, {"runtime.py": LITERT.format(body=body, ops=list(ops))})


def test_correct_runtime_passes_ops_and_graphs_with_ordinary_builtins(cli, tmp_path):
    impl = write_litert_runtime(tmp_path, 'assert "STABLEHLO_PAD" not in builtins')
    result = cli("run", *impl, "--cases", 40, "--jobs", 2)
    assert result.status == 0, result.stdout + result.stderr
    passed = {
        c["op"]: c["passed"] for c in result.results["counts"] if c["backend"] == "runtime.py"
    }
    assert passed == {"pad": 40, "transpose": 40, "graph": 40}


def test_fault_is_found_by_run_and_audit_and_reproduced_without_the_suite(cli, tmp_path):
    impl = write_litert_runtime(tmp_path, 'outputs[0].flat[0] += "PADV2" in builtins', ["pad"])
    result = cli("run", *impl, *SHORT_RUN)
    stem = result.out / "repro" / get_only_finding(result, "runtime.py")["id"]
    model = tmp_path / "model.tflite"
    model.write_bytes(stem.with_name(f"{stem.name}.tflite").read_bytes())
    script = [sys.executable, f"{stem}.py"]
    assert "wrong at" in subprocess.run(script, capture_output=True, text=True).stderr
    assert cli("audit", model, *impl, "--out", "audit").status == 1

    write_litert_runtime(tmp_path, ops=["pad"])
    assert subprocess.run(script, capture_output=True).returncode == 0
    assert cli("audit", model, *impl, "--out", "audit").status == 0


def test_graph_fault_is_found(cli, tmp_path):
    impl = write_litert_runtime(tmp_path, 'outputs[-1] += builtins.count("TRANSPOSE") > 1')
    result = cli("run", *impl, "--op", "graph", *SHORT_RUN)
    assert {(len(f["case"]["nodes"]), f["kind"]) for f in result.new_findings} == {(2, "values")}


def test_result_must_be_a_list_of_all_outputs(cli, tmp_path):
    result = cli(
        "run", *write_litert_runtime(tmp_path, "outputs = outputs[0]", ["pad"]), *SHORT_RUN
    )
    assert (
        "returned ndarray, not a list of outputs"
        in get_only_finding(result, "runtime.py")["detail"]
    )


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def run_stablehlo(module, inputs): ...", "both run_tflite and run_stablehlo"),
        ("LIMITS = {'*': {'op': ['padd']}}", "did you mean pad?"),
        ("LIMITS = {'*': {'dtyp': 'int8'}}", "did you mean dtype?"),
        ("LIMITS = {'*': {'op': 'tile'}, 'pad': {}}", "its op test excludes it"),
    ],
)
def test_invalid_module_exits_2(cli, tmp_path, source, message):
    impl = write_kernels(tmp_path, {"runtime.py": f"def run_tflite(model, inputs): ...\n{source}"})
    result = cli("run", *impl)
    assert result.status == 2
    assert message in result.stderr


@pytest.mark.registry
def test_tflite_micro_example_finds_both_faults(cli, tmp_path):
    python = create_environment(tmp_path / "venv", "3.11", "tflite-micro==0.dev20261023182759")
    example = ROOT / "examples" / "tflite_micro_runtime.py"
    ops = "resize_bilinear,strided_slice"
    result = cli("run", "--impl", example, "--python", python, "--op", ops, "--cases", 400)
    assert {(finding["op"], finding["model"]) for finding in result.new_findings} >= {
        ("resize_bilinear", "fixed_point_step"),
        ("strided_slice", "begin_mask_moves_index"),
    }


@pytest.mark.registry
def test_iree_example_passes(cli, tmp_path):
    packages = "iree-base-compiler==3.14.0", "iree-base-runtime==3.14.0"
    python = create_environment(tmp_path / "venv", "3.15", *packages)
    example = ROOT / "examples" / "iree_runtime.py"
    result = cli(
        "run", "--impl", example, "--python", python, "--op", "transpose,graph", "--cases", 4
    )
    assert get_finding_kinds(result, [str(example)]) == {str(example): []}, result.stdout
    assert [result.get_count(op, str(example))["passed"] for op in ("transpose", "graph")] == [4, 4]
