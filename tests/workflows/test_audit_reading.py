"""From a file to the cases that stand for its nodes."""

import os
import subprocess
import sys
from dataclasses import replace
from random import Random

import numpy as np
import pytest
from tflite_files import ModelFile, build_int8_resize

import conformance
from conformance.backends.litert.lowerings import LITERT
from conformance.backends.litert.model import Model
from conformance.backends.litert.runtime import start
from conformance.backends.litert.special_builtins import SPECIAL_BUILTINS
from conformance.config.settings import Settings
from conformance.core.errors import ConformanceError
from conformance.evaluation.case_stream import CaseStream
from conformance.evaluation.prepared_case import PreparedCase
from conformance.workflows.audit.builtins import BUILTINS
from conformance.workflows.audit.case_template import CaseTemplate
from conformance.workflows.audit.flatbuffer import read_model
from conformance.workflows.audit.input_shapes import choose_input_shapes
from conformance.workflows.audit.model_audit import ModelAudit
from conformance.workflows.audit.shape_inference import iter_templates


def read_templates(path, shapes=None):
    """Those of subgraph 0, at the last batch size."""
    graph = read_model(path)
    shape_sets, _ = choose_input_shapes(graph, shapes or {}, 60)
    return list(iter_templates(graph, 0, shape_sets[-1]))


def lower_case(prepared):
    model = Model(prepared.request, LITERT)
    return model, model.serialize_flatbuffer()


def test_every_op_that_litert_runs_has_its_builtins():
    # The reduction of STABLEHLO_REDUCE_WINDOW is a subgraph, which `audit` does not read.
    audited_ops = {builtin.op for builtin in BUILTINS.values()}
    assert audited_ops == LITERT.functions.keys() - {"reduce_window"}


@pytest.mark.slow
@pytest.mark.parametrize("op", sorted({builtin.op for builtin in BUILTINS.values()}))
def test_a_node_is_lowered_to_the_very_same_model(op, tmp_path):
    stream, seen, path = CaseStream(op, 0), set(), tmp_path / "model.tflite"
    # `audit` reads no STABLEHLO_* operator.
    choices = {"operands": "all-constant", "indexing_kernel": "builtin"}
    for index in range(80):
        case = stream.get_case(index).case
        prepared = PreparedCase(replace(case, lowering=case.lowering | choices))
        if not prepared.is_valid or not all(
            a.size and a.ndim for a in list(case.inputs.values())[:1]
        ):
            continue
        model, content = lower_case(prepared)
        # An empty constant is fed at run time, and a composed case is several nodes.
        if len(model.nodes) > 1 or model.feeds:
            continue
        # A mapped file must not change.
        path.unlink(missing_ok=True)
        path.write_bytes(content)
        (template,) = read_templates(path)
        assert isinstance(template, CaseTemplate), template
        assert lower_case(PreparedCase(template.make_case(0, 0)))[1] == content
        seen.add(model.nodes[0][0])
    names = {name for name, builtin in BUILTINS.items() if builtin.op == op}
    assert seen == names - {name for name, _ in SPECIAL_BUILTINS}


@pytest.mark.parametrize(
    ("builtin", "shapes", "output_shape", "options"),
    [
        *((name, [[2, 3]], [2, 3], {}) for name in ("SQUARE", "NEG", "RELU6", "RELU_N1_TO_1")),
        ("SELECT", [[2, 3]] * 3, [2, 3], {}),
        ("SQUEEZE", [[1, 2, 1]], [1, 2], {"table": "SqueezeOptions", "squeezeDims": [-1]}),
        ("EXPAND_DIMS", [[2, 3]], [2, 1, 3], {}),
        ("PACK", [[2, 3]] * 2, [2, 3, 2], {"table": "PackOptions", "valuesCount": 2, "axis": -1}),
    ],
)
def test_a_special_builtin_runs_as_itself(builtin, shapes, output_shape, options, tmp_path):
    file = ModelFile()
    dtypes = ["bool" if builtin == "SELECT" else "float32", "float32", "float32"]
    inputs = [file.add_input(shape, dtype) for shape, dtype in zip(shapes, dtypes, strict=False)]
    inputs += [file.add_constant(1)] if builtin == "EXPAND_DIMS" else []
    file.add_node(builtin, inputs, file.add_tensor(output_shape), **options)
    (template,) = read_templates(file.save_model(tmp_path))
    prepared = PreparedCase(template.make_case(0, 0))
    assert [node.builtin for node in lower_case(prepared)[0].nodes] == [builtin]
    ((output,),) = start("litert").run([prepared.request])
    assert conformance.judge(prepared.case, output) is None


def test_quantized_inputs_are_scaled_so_that_outputs_do_not_saturate(tmp_path):
    file = ModelFile()
    weights = np.random.default_rng(0).integers(-127, 128, (8, 64))
    inputs = [
        file.add_input([16, 64], "int8", scale=1),
        file.add_constant(weights, "int8", scale=1),
    ]
    file.add_node(
        "FULLY_CONNECTED",
        inputs,
        file.add_tensor([16, 8], "int8", scale=64),
        "FullyConnectedOptions",
    )
    (template,) = read_templates(file.save_model(tmp_path))
    output = PreparedCase(template.make_case(0, 0)).reference_outcome.output
    assert np.isin(output, (-128, 127)).mean() < 0.3 and len(np.unique(output)) > 30


@pytest.mark.parametrize("dtype", ["float32", "float64", "uint16", "int16", "bool", "complex64"])
@pytest.mark.parametrize("rank", [1, 5, 6])
@pytest.mark.parametrize("low", [1, -1])
def test_pad_is_never_run_as_stablehlo_pad(dtype, rank, low, tmp_path):
    file = ModelFile()
    inputs = [file.add_input([2] * rank, dtype), file.add_constant([[low, 0]] * rank)]
    file.add_node("PAD", inputs, file.add_tensor([2 + low] * rank, dtype))
    (template,) = read_templates(file.save_model(tmp_path))
    if dtype in ("float32", "int16", "bool") and low > 0:
        builtin = lower_case(PreparedCase(template.make_case(0, 0)))[0].nodes[0].builtin
        assert (builtin == "PAD") == ("litert" not in template.unsupported) == (rank < 6)
    else:
        assert "PAD" in template


@pytest.mark.slow
@pytest.mark.parametrize(
    ("builtin", "shape", "operand", "result", "attrs"),
    [
        ("RESIZE_BILINEAR", [1, 2, 3, 1], [2], [1, 5, 7, 1], {"size": [5, 7]}),
        ("TILE", [2, 3], [2], [4, 9], {"multiples": [2, 3]}),
        ("BROADCAST_TO", [3], [2], [4, 3], {"shape": [4, 3]}),
        ("TRANSPOSE", [2, 3, 4], [3], [4, 2, 3], {"permutation": [2, 0, 1]}),
        ("TRANSPOSE", [2, 2, 4], [3], [4, 2, 2], None),
        ("RESIZE_BILINEAR", [1, 2, 3, 1], [2], [1, -1, -1, 1], None),
        ("PAD", [2], [1, 2], [5], None),
        ("REVERSE_V2", [2, 3], [1], [2, 3], None),
    ],
)
def test_a_run_time_operand_counts_only_if_the_shapes_settle_it(
    builtin, shape, operand, result, attrs, tmp_path
):
    file = ModelFile()
    file.add_node(
        builtin, [file.add_input(shape), file.add_input(operand, "int32")], file.add_tensor(result)
    )
    (template,) = read_templates(file.save_model(tmp_path))
    if attrs is None:
        assert "known only at run time" in template
    else:
        assert attrs.items() <= template.outline.attrs.items()
        assert template.outline.get_choice("operands") == "runtime"


@pytest.mark.parametrize(
    ("first", "second", "output", "activation", "reason"),
    [
        ({}, {}, {}, 1, "fused activation"),
        ({"scale": 0.5}, {"scale": 0.25}, {"scale": 0.5}, 0, "inputs differ in quantization"),
        ({"scale": 0.5}, {"scale": 0.5}, {"scale": 0.25}, 0, "output differs"),
        (*[{"scale": [0.5, 0.25]}] * 3, 0, "per-channel"),
        (*[{"scale": 0.5, "zero_point": 300}] * 3, 0, "do not suit int8"),
        (*[{"dtype": "string"}] * 3, 0, "no dtype string"),
        (*[{"dtype": "int4"}] * 3, 0, "no dtype int4"),
        ({"shape": [1 << 30]}, {}, {}, 0, "past the limit"),
        ({}, {}, {"shape": [5]}, 0, "states the output shape [5]"),
        ({}, {"shape": [2, 2]}, {}, 0, "not a valid concat"),
    ],
)
def test_a_node_is_not_tested_as_something_else(
    first, second, output, activation, reason, tmp_path
):
    file = ModelFile()
    inputs = [file.add_input(**{"shape": [2], "dtype": "int8"} | each) for each in (first, second)]
    result = file.add_tensor(**{"shape": [4], "dtype": "int8"} | output)
    file.add_node(
        "CONCATENATION", inputs, result, "ConcatenationOptions", fusedActivationFunction=activation
    )
    (template,) = read_templates(file.save_model(tmp_path))
    assert reason in template


@pytest.mark.parametrize("count", [1, 3, 7, 40])
def test_seeded_indices_are_in_range_and_reach_both_ends(count, tmp_path):
    file = ModelFile()
    table = np.arange(14).reshape(7, 2)
    inputs = [file.add_constant(table, "float32"), file.add_input([count], "int32")]
    file.add_node("GATHER", inputs, file.add_tensor([count, 2]))
    (template,) = read_templates(file.save_model(tmp_path))
    x, indices = template.make_case(0, 0).inputs.values()
    assert (x == table).all() and not x.flags.owndata
    assert set(indices) <= set(range(7)) and len(set(indices)) == min(count, 7)
    assert count == 1 or {0, 6} <= set(indices)


@pytest.mark.slow
def test_shapes_are_followed_in_a_model_that_cannot_run(tmp_path):
    file = ModelFile()
    x = file.add_node("CUSTOM", [file.add_input([-1, 3, 5, 2])], file.add_tensor([-1, 3, 5, 2]))
    shape = file.add_node("SHAPE", [x], file.add_tensor([4], "int32"))
    bounds = [file.add_constant([n]) for n in (1, 3, 1)]
    size = file.add_node("STRIDED_SLICE", [shape, *bounds], file.add_tensor([2], "int32"))
    size = file.add_node("MUL", [size, file.add_constant([2, 3])], file.add_tensor([2], "int32"))
    y = file.add_node("RESIZE_BILINEAR", [x, size], file.add_tensor([-1, -1, -1, 2]))
    rows = file.add_node("RESHAPE", [y, file.add_constant([-1, 2])], file.add_tensor([-1, 2]))
    file.add_node("REVERSE_V2", [rows, file.add_constant([0])], file.add_tensor([-1, 2]))
    found = read_templates(file.save_model(tmp_path))
    assert found[4].result_shape == (2, 6, 15, 2)
    assert found[6].result_shape == (180, 2)


@pytest.mark.slow
def test_a_shape_that_depends_on_data_is_not_taken_from_the_run(tmp_path):
    file = ModelFile()
    places = file.add_node(
        "WHERE", [file.add_input([6], "bool")], file.add_tensor([-1, 1], "int64")
    )
    file.add_node("REVERSE_V2", [places, file.add_constant([0])], file.add_tensor([-1, 1], "int64"))
    assert "known only at run time" in read_templates(file.save_model(tmp_path))[1]


def make_file_with_external_buffer():
    file = build_int8_resize()
    buffer = file.model.buffers[1]
    data, buffer.data, buffer.offset, buffer.size = buffer.data.tobytes(), None, 4096, 8
    return file.serialize_model().ljust(4096, b"\0") + data


def test_a_buffer_past_the_flatbuffer_is_read(tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(make_file_with_external_buffer())
    assert read_templates(path)[0].outline.attrs["size"] == [1, 513]


def make_changed_file(change):
    file = build_int8_resize()
    change(file)
    return file.serialize_model()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\x89HDF\r\n\x1a\n" + bytes(100), "not a TFLite model"),
        (make_file_with_external_buffer()[:-1], "truncated or damaged: buffer 1 ends"),
        (make_changed_file(lambda f: setattr(f.model, "version", 2)), "schema version is 2"),
        (make_changed_file(lambda f: f.model.subgraphs.clear()), "no subgraph"),
        (
            make_changed_file(lambda f: f.model.operatorCodes.clear()),
            "node 0 names operator code 0",
        ),
        (
            make_changed_file(lambda f: f.graph.operators[0].inputs.append(9)),
            "node 0 names tensor 9",
        ),
        (make_changed_file(lambda f: setattr(f.graph.tensors[0], "buffer", 7)), "names buffer 7"),
        (make_changed_file(lambda f: setattr(f.graph.tensors[0], "shape", [-5])), r"shape \[-5\]"),
        (
            make_changed_file(lambda f: setattr(f.graph.tensors[2], "shape", [1 << 30])),
            "buffer has 8",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(content, cause, tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(content)
    with pytest.raises(ConformanceError, match=f"model.tflite: .*{cause}"):
        read_model(path)


def test_what_is_not_a_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, cause in (("pipe", "regular"), (".", "regular"), ("missing", "No such file")):
        with pytest.raises(ConformanceError, match=cause):
            read_model(tmp_path / name)


def test_every_truncation_is_refused(tmp_path):
    content = build_int8_resize().serialize_model()
    # The last bytes of a flatbuffer can be padding.
    for length in range(len(content) - 4):
        path = tmp_path / f"{length}.tflite"
        path.write_bytes(content[:length])
        with pytest.raises(ConformanceError):
            read_model(path)


@pytest.mark.slow
def test_a_damaged_file_is_refused_or_surveyed(tmp_path):
    content, random, refused = build_int8_resize(nodes=2).serialize_model(), Random(0), 0
    for number in range(600):
        damaged = bytearray(content)
        damaged[random.randrange(8, len(content))] = random.choice((0, 1, 5, 127, 200))
        path = tmp_path / f"{number}.tflite"
        path.write_bytes(damaged)
        try:
            ModelAudit(read_model(path), Settings(), {})
        except ConformanceError:
            refused += 1
    assert 100 < refused < 600


@pytest.mark.slow
def test_reading_loads_no_runtime(tmp_path):
    script = (
        "import pathlib, sys\n"
        "from conformance.workflows.audit import flatbuffer, model_audit, terminal\n"
        "flatbuffer.read_model(pathlib.Path(sys.argv[1]))\n"
        "assert not {'ai_edge_litert', 'tensorflow', 'jax'} & set(sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", script, build_int8_resize().save_model(tmp_path)], check=True
    )
