"""Dynamic shapes and `lax` lowerings reach the runtimes."""

import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

REFLECTED_PAIR = {
    "op": "mirror_pad",
    "inputs": {"x": {"dtype": "float32", "shape": [2], "data": [5, 6]}},
    "attrs": {"low": [1], "high": [1]},
}
DYNAMIC = {"lowering": {"shapes": "dynamic"}}

# Runs one request in this process, and prints what the runtime was given.
OBSERVE = """
import json, sys
from conformance.evaluation.case_format import decode_case
from conformance.evaluation.prepared_case import PreparedCase
request = PreparedCase(decode_case(json.loads(sys.argv[1]))).request
"""
OBSERVE_SIGNATURE = """
from conformance.backends.tensorflow.functions import trace_function
from conformance.backends.tensorflow.lowerings import EAGER
print(trace_function([request], EAGER).inputs[0].shape.as_list())
"""
OBSERVE_INVOCATIONS = """
from conformance.backends.litert import runtime
class Interpreter(runtime.Interpreter):
    def invoke(self):
        super().invoke()
        print(self._num_threads_given, self.get_output_details()[0]["shape"])
    def __init__(self, **options):
        super().__init__(**options)
        self._num_threads_given = options["num_threads"]
runtime.Interpreter = Interpreter
runtime.start("litert").run([request])
"""


def observe_runtime(source, case):
    command = [sys.executable, "-c", OBSERVE + source, json.dumps(case)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()


def test_litert_is_invoked_at_the_bound_and_then_at_the_real_size():
    assert observe_runtime(OBSERVE_INVOCATIONS, REFLECTED_PAIR | DYNAMIC) == ["3 [6]", "3 [4]"]
    assert observe_runtime(OBSERVE_INVOCATIONS, REFLECTED_PAIR) == ["None [4]"]


def test_a_dynamic_size_is_unknown_in_the_signature():
    assert observe_runtime(OBSERVE_SIGNATURE, REFLECTED_PAIR | DYNAMIC) == ["[None]"]


def test_only_xla_fails_to_reflect_a_dynamic_dimension(cli, tmp_path):
    (tmp_path / "cases.json").write_text(json.dumps([REFLECTED_PAIR, REFLECTED_PAIR | DYNAMIC]))
    backends = ("tf-xla", "tf-graph", "litert", "litert-converted")
    result = cli("replay", "cases.json", "--no-known", *(f"--backend={name}" for name in backends))
    assert [result.get_count("mirror_pad", name)["passed"] for name in backends] == [1, 2, 2, 2]
    [finding] = result.new_findings
    assert finding["case"]["lowering"]["shapes"] == "dynamic"
    script = result.out / "repro" / f"{finding['id']}.py"
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert "AssertionError" in done.stderr and "conformance" not in script.read_text()


def test_xla_declines_only_the_case_whose_dynamic_dimension_it_refuses(cli, tmp_path):
    cases = [
        {"op": "strided_slice", "inputs": REFLECTED_PAIR["inputs"], **DYNAMIC}
        | {"attrs": {"begin": [0], "end": [2], "strides": [stride]}}
        for stride in (1, 2, 1)
    ]
    (tmp_path / "cases.json").write_text(json.dumps(cases))
    count = cli("replay", "cases.json", "--backend", "tf-xla").get_count("strided_slice", "tf-xla")
    assert count["passed"] == 2
    assert count["unsupported_reasons"] == {"XLA refuses these dynamic dimensions": 1}


@pytest.mark.registry
def test_lax_scatter_with_int8_indices_fails_on_an_earlier_jax(cli, tmp_path):
    inputs = {
        "indices": {"dtype": "int8", "shape": [1, 1], "data": [3]},
        "updates": {"dtype": "float32", "shape": [1], "data": [2.5]},
    }
    case = {"op": "scatter_nd", "inputs": inputs, "attrs": {"shape": [130]}}
    (tmp_path / "case.json").write_text(json.dumps(case))
    result = cli("replay", "case.json", "--backend", "jax@0.10.2", "--backend", "jax")
    assert [result.get_count("scatter_nd", name)["failed"] for name in ("jax@0.10.2", "jax")] == [
        1,
        0,
    ]
