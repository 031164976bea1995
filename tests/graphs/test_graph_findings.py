"""Faults between ops are found, attributed, grouped and excused by their pattern."""

import json

import pytest
from graph_documents import make_graph, make_node, make_tensor

from conformance.known import SHIPPED, load_known, read_known

# LiteRT, with a wrong last output wherever a model has one of the operator sequences in FAULTS.
RUNTIME = """
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

OPS = ["add", "multiply", "relu", "transpose", "reshape"]
LIMITS = {"*": {"op": [*OPS, "graph"], "dtype": "float32"}}
NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}


def _list_sequences(content):
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    producers = {}
    for node in model.subgraphs[0].operators:
        name = NAMES[model.operatorCodes[node.opcodeIndex].builtinCode]
        producers[node.outputs[0]] = name
        yield name
        yield from (f"{producers[index]}>{name}" for index in node.inputs if index in producers)


def run_tflite(model, inputs):
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    for details, value in zip(interpreter.get_input_details(), inputs):
        interpreter.set_tensor(details["index"], value)
    interpreter.invoke()
    outputs = [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]
    if set(FAULTS) & set(_list_sequences(model)):
        outputs[-1] = compute_wrong_output(outputs[-1])
    return outputs
"""
RUN = ("run", "--op", "graph", "--impl", "runtime.py", "--cases", 120, "--jobs", 1)
# Enough graphs for each pair of the runtime's ops.
SHORT_RUN = (*RUN, "--cases", 50)


@pytest.fixture
def write_runtime(tmp_path):
    def write_source(*faults, expression="y * 2 + 1000"):
        function = f"def compute_wrong_output(y):\n    return {expression}\n"
        (tmp_path / "runtime.py").write_text(f"{RUNTIME}\nFAULTS = {faults!r}\n{function}")

    return write_source


def list_patterns(result):
    return sorted([node["op"] for node in each["case"]["nodes"]] for each in result.new_findings)


def test_each_faulty_rewrite_is_one_finding_and_a_known_one_hides_no_other(
    cli, write_runtime, tmp_path
):
    write_runtime("TRANSPOSE>MUL", "RELU>RESHAPE")
    result = cli(*RUN)
    assert list_patterns(result) == [["relu", "reshape"], ["transpose", "multiply"]]
    assert all(each["count"] > 1 and each["stage"] == "runtime" for each in result.new_findings)
    coverage = next(c["coverage"] for c in result.results["counts"] if c["backend"] != "impl")
    assert coverage["pairs_run"] == coverage["pairs_drawn"] == 25

    shards = [cli(*RUN, "--shard", f"{n}/2", "--out", f"shard{n}").out for n in (1, 2)]
    merged = cli("report", *shards, "--out", "merged")
    counts = [{each["id"]: each["count"] for each in run.new_findings} for run in (result, merged)]
    assert counts[0] == counts[1]

    first = next(each for each in result.new_findings if "transpose" in each["cause"])
    assert cli("known", "add", first["id"]).status == 0
    assert list_patterns(cli(*RUN, "--known", "known.toml")) == [["relu", "reshape"]]

    both = make_graph(
        {"x": make_tensor([2, 3])},
        make_node("a", "relu", "x"),
        make_node("b", "reshape", "a", shape=[3, 2]),
        make_node("c", "transpose", "b", permutation=[1, 0]),
        make_node("d", "multiply", "c", "x"),
    )
    (tmp_path / "both.json").write_text(json.dumps(both))
    replayed = cli("replay", "both.json", "--impl", "runtime.py", "--known", "known.toml")
    assert list_patterns(replayed) == [["relu", "reshape"]]


def test_a_second_fault_on_a_pinned_pattern_is_new(cli, write_runtime, tmp_path):
    write_runtime("TRANSPOSE>MUL", "RELU>RESHAPE")
    assert cli("known", "add", *(each["id"] for each in cli(*SHORT_RUN).new_findings)).status == 0
    assert [bool(entry.pinned) for entry in read_known(tmp_path / "known.toml")] == [True, True]
    assert cli(*SHORT_RUN, "--known", "known.toml").status == 0

    write_runtime("TRANSPOSE>MUL", expression="y * 0")
    assert list_patterns(cli(*SHORT_RUN, "--known", "known.toml")) == [["transpose", "multiply"]]


def test_a_drafted_error_entry_excuses_only_its_message(cli, write_runtime, tmp_path):
    write_runtime("TRANSPOSE>MUL", expression="{}['scratch buffer']")
    (finding,) = cli(*SHORT_RUN).new_findings
    assert cli("known", "add", finding["id"]).status == 0
    (entry,) = read_known(tmp_path / "known.toml")
    assert "scratch buffer" in entry.message
    assert cli(*SHORT_RUN, "--known", "known.toml", "--seed", 1).status == 0

    write_runtime("TRANSPOSE>MUL", expression="{}['tensor arena']")
    assert list_patterns(cli(*SHORT_RUN, "--known", "known.toml")) == [["transpose", "multiply"]]


def make_reshaped_relu(data):
    return make_graph(
        {"x": make_tensor([2], data)},
        make_node("t", "relu", "x"),
        make_node("y", "reshape", "t", shape=[2, 1]),
    )


def test_a_fault_that_a_rewrite_predicts_needs_no_pins(cli, tmp_path):
    for size in (2, 3):
        graph = make_graph(
            {"x": make_tensor([size] * 3)},
            make_node("t", "transpose", "x", permutation=[2, 0, 1]),
            make_node("y", "matmul", "t", "t"),
        )
        (tmp_path / f"graph{size}.json").write_text(json.dumps(graph))
    options = ("--backend", "litert-xnnpack", "--no-known", "--jobs", 1, "--out", "reports")
    (finding,) = cli("replay", "graph2.json", *options).new_findings
    assert cli("known", "add", finding["id"]).status == 0
    (entry,) = read_known(tmp_path / "known.toml")
    assert (entry.predicts, entry.pinned) == ("transposes_first_operand", [])
    assert cli("replay", "graph3.json", *options, "--known", "known.toml").status == 0


@pytest.mark.parametrize(
    ("kind", "field", "expression", "reason"),
    [
        ("values", "", "y * 0", "kind values needs one of"),
        ("values", "max_error = 1e9", "y * 0", "accepts an output of zeros"),
        ("shape", "message = 'returns shape'", "y[None]", "no fault model"),
        ("error", "", "1 / 0", "kind error needs one of"),
    ],
)
def test_an_unbounded_pattern_excuses_only_its_witness(
    cli, write_runtime, tmp_path, kind, field, expression, reason
):
    write_runtime("RELU>RESHAPE", expression=expression)
    witness = make_reshaped_relu([1, 2])
    (tmp_path / "graphs.json").write_text(json.dumps([witness, make_reshaped_relu([3, 4])]))
    (tmp_path / "known.toml").write_text(
        "format = 1\n[[finding]]\nid = 'wide'\nbackends = ['runtime.py']\nop = 'graph'\n"
        "pattern = [{op = 'relu', name = 't'}, {op = 'reshape', inputs = ['t']}]\n"
        f"kinds = ['{kind}']\n{field}\nexplanation = 'Wrong.'\nwitness = '{json.dumps(witness)}'\n"
    )
    result = cli("replay", "graphs.json", "--impl", "runtime.py", "--known", "known.toml")
    counts = result.get_count("graph", "runtime.py")
    assert (result.status, counts["known"], counts["failed"]) == (1, 1, 1)
    assert reason in result.stderr


def test_a_shipped_pattern_with_undefined_output_is_not_checked(cli, tmp_path):
    entry_id = "converter-conv-transpose-scalar-bias-overread"
    graph = json.loads(next(each for each in load_known(SHIPPED) if each.id == entry_id).witness)
    graph["inputs"]["c"]["data"] = [9]
    (tmp_path / "graph.json").write_text(json.dumps([graph, make_reshaped_relu([1, 2])]))
    result = cli("replay", "graph.json", "--backend", "litert-converted", "--jobs", 1)
    counts = result.get_count("graph", "litert-converted")
    (reason,) = counts["unsupported_reasons"]
    assert (result.status, counts["known"]) == (0, 0)
    assert "not checked" in reason and entry_id in reason


def test_a_graph_that_only_the_delegate_runs_is_its_fault(cli, tmp_path):
    graph = make_graph(
        {"x": make_tensor([2, 2, 2], dtype="float16")},
        make_node("t", "transpose", "x", permutation=[2, 0, 1]),
        make_node("y", "matmul", "t", "t"),
    )
    (tmp_path / "graph.json").write_text(json.dumps(graph))
    result = cli("replay", "graph.json", "--backend", "litert-xnnpack", "--no-known", "--jobs", 1)
    assert [each["stage"] for each in result.new_findings] == ["delegate"]


def test_a_node_that_fails_alone_is_a_finding_of_its_op(cli, write_runtime):
    write_runtime("RELU")
    (finding,) = cli(*RUN).new_findings
    assert (finding["op"], finding["case"]["op"], finding["stage"]) == ("relu", "relu", None)


def test_a_kernel_file_gets_no_graphs(cli, tmp_path):
    (tmp_path / "kernels.py").write_text("def relu(x):\n    return x.clip(0)\n")
    result = cli("run", "--op", "graph", "--impl", "kernels.py")
    assert result.status == 2
    assert "graph" in result.stderr


def test_the_witness_of_each_shipped_pattern_is_known_on_its_backend(cli, tmp_path):
    entries = [entry for entry in load_known(SHIPPED) if entry.pattern]
    for backend in sorted({entry.backends[0] for entry in entries}):
        own = [entry for entry in entries if entry.backends[0] == backend]
        (tmp_path / "witnesses.jsonl").write_text("\n".join(entry.witness for entry in own))
        result = cli("replay", "witnesses.jsonl", "--backend", backend, "--jobs", 1)
        assert result.status == 0, result.stdout
        assert {each["cause"] for each in result.results["findings"]} == {each.id for each in own}


def test_the_stage_at_fault_is_the_converter_or_the_delegate(cli, tmp_path):
    squared_transpose = make_graph(
        {"x": make_tensor([2, 2, 2])},
        make_node("r", "relu", "x"),
        make_node("t", "transpose", "r", permutation=[2, 0, 1]),
        make_node("y", "matmul", "t", "t"),
    )
    expanding_bias = make_graph(
        {
            "x": make_tensor([1, 2]),
            "w": make_tensor([2, 1], [1, 3], constant=True),
            "b": make_tensor([1, 1, 2], [4, 4], constant=True),
        },
        make_node("t", "matmul", "x", "w"),
        make_node("y", "add", "t", "b"),
    )
    (tmp_path / "graphs.json").write_text(json.dumps([squared_transpose, expanding_bias]))
    result = cli(
        "replay", "graphs.json", "--backend", "litert-converted", "--no-known", "--jobs", 1
    )
    assert list_patterns(result) == [["matmul", "add"], ["transpose", "matmul"]]
    stages = {each["kind"]: each["stage"] for each in result.new_findings}
    assert stages == {"values": "delegate", "error": "converter"}
