"""The witness of an entry that only graphs match is checked after the graphs have run."""

import json

import pytest

MODEL_RUNNER = """
from ai_edge_litert.interpreter import Interpreter, OpResolverType

def run_tflite(model, inputs):
    resolver = OpResolverType.BUILTIN_REF
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=resolver)
    has_add = any(node["op_name"] == "ADD" for node in interpreter._get_ops_details())
    if has_add and [array.tolist() for array in inputs[:1]] != [[41.0]]:
        raise RuntimeError("arena exhausted")
    interpreter.allocate_tensors()
    for details, value in zip(interpreter.get_input_details(), inputs):
        interpreter.set_tensor(details["index"], value)
    interpreter.invoke()
    return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]
"""


@pytest.mark.parametrize(("value", "fixed_ids"), [(41, ["arena"]), (7, [])])
def test_an_entry_excuses_graphs_only_if_its_witness_fails(cli, tmp_path, value, fixed_ids):
    x, y = ({"dtype": "float32", "shape": [1], "data": [each]} for each in (value, 1))
    witness = json.dumps({"op": "add", "inputs": {"x": x, "y": y}})
    (tmp_path / "runner.py").write_text(MODEL_RUNNER)
    (tmp_path / "known.toml").write_text(
        "format = 1\n[[finding]]\nid = 'arena'\nbackends = ['runner.py']\nop = 'add'\n"
        "kinds = ['error']\nmessage = 'arena exhausted'\n"
        "when = {invalid = 'no'}\nfailure_rate = 1.0\n"
        f"explanation = 'The arena is too small.'\nwitness = '{witness}'\n"
    )
    options = ("--op", "graph", "--cases", 16, "--known", "known.toml", "--jobs", 1)
    result = cli("run", "--impl", "runner.py", *options)
    assert [each["id"] for each in result.results["fixed"]] == fixed_ids
    count = result.get_count("graph", "runner.py")
    assert count["cases"] == 16
    assert (count["known"] == 0) == bool(fixed_ids)
    assert any(each["op"] == "add" for each in result.new_findings) == bool(fixed_ids)
