"""Backends skip only what their runtime lacks, and export what it expects."""

import json
import shutil

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from paths import ROOT

from conformance.backends.xla import UNSUPPORTED, may_flush_bfloat16


def make_tensor(shape, dtype="float32", data=None):
    data = list(range(int(np.prod(shape)))) if data is None else data
    return {"dtype": dtype, "shape": shape, "data": data}


def make_case(op, attrs=None, **inputs):
    return {"op": op, "inputs": inputs, "attrs": attrs or {}}


def write_cases(path, cases):
    path.write_text("".join(f"{json.dumps(case)}\n" for case in cases))
    return path


def count_passed(cli, tmp_path, backend, cases):
    path = write_cases(tmp_path / "cases.jsonl", cases)
    result = cli("replay", path, "--backend", backend, "--jobs", 1)
    assert not result.new_findings, result.stdout
    return sum(count["passed"] for count in result.results["counts"] if count["backend"] == backend)


def test_the_converter_has_no_limits_of_eager_kernels(cli, tmp_path):
    shape, vector = [2] * 8, make_tensor([1, 8], "int32", [1, 0] * 4)
    mirror = {"low": [1] + [0] * 7, "high": [0] * 8, "mode": "reflect"}
    cases = [
        make_case("mirror_pad", mirror, x=make_tensor(shape)),
        make_case("gather_nd", x=make_tensor(shape), indices=vector),
        make_case(
            "scatter_nd", {"shape": shape}, indices=vector, updates=make_tensor([1], data=[7])
        ),
        make_case("broadcast_to", {"shape": shape}, x=make_tensor([1, 2] * 4)),
        make_case(
            "dynamic_update_slice",
            x=make_tensor([4]),
            update=make_tensor([2]),
            start_indices=make_tensor([1], "int32", [1]),
        ),
    ]
    assert count_passed(cli, tmp_path, "litert-converted", cases) == len(cases)


def test_xnnpack_runs_pad_under_any_lowering_choices(cli, tmp_path):
    cases = [
        make_case(
            "pad",
            {"low": [1] * rank, "high": [0] * rank, "interior": [0] * rank},
            x=make_tensor([2] * rank),
            padding_value=make_tensor([]),
        )
        | {"lowering": lowering}
        for rank in (1, 6)
        for lowering in ({}, {"pad_kernel": "edge"}, {"index_dtype": "int64"})
    ]
    assert count_passed(cli, tmp_path, "litert-xnnpack", cases) == len(cases)


def test_exported_models_declare_their_op_versions(cli, tmp_path):
    def make_transpose(rank, dtype):
        permutation = list(range(rank))[::-1]
        return make_case(
            "transpose", {"permutation": permutation}, x=make_tensor([1] * rank, dtype)
        )

    resize = {"size": [2, 2], "half_pixel_centers": True}
    cases_and_versions = [
        (make_transpose(2, "float32"), 1),
        (make_transpose(2, "int8"), 2),
        (make_transpose(5, "int8"), 4),
        (make_transpose(6, "int16"), 6),
        (make_transpose(2, "float16"), 9),
        (make_case("resize_bilinear", resize, x=make_tensor([1, 1, 1, 1])), 3),
        (make_case("broadcast_to", {"shape": [2]}, x=make_tensor([1], "int8")), 3),
    ]
    golden = shutil.copytree(ROOT / "golden", tmp_path / "golden")
    cases = []
    for case, version in cases_and_versions:
        x = case["inputs"]["x"]
        shape = {"resize_bilinear": [1, 2, 2, 1], "broadcast_to": [2]}.get(case["op"], x["shape"])
        expected = make_tensor(shape, x["dtype"], [0] * int(np.prod(shape)))
        cases.append(case | {"expected": expected, "source": str(version)})
    write_cases(golden / "versions.jsonl", cases)
    ops = "transpose,resize_bilinear,broadcast_to"
    result = cli(
        "golden", "export", "--dir", golden, "--op", ops, "--format", "tflite", "--out", "bundle"
    )
    assert result.status == 0, result.stderr
    index = json.loads((result.out / "index.json").read_text())
    exported = [case for case in index["cases"] if case["source"].isdigit()]
    assert len(exported) == len(cases)
    for case in exported:
        model = schema.Model.GetRootAs((result.out / case["tflite"]["file"]).read_bytes())
        assert model.OperatorCodes(0).Version() == int(case["source"]), case["name"]


@pytest.mark.parametrize(
    ("cpuinfo", "expected"),
    [
        ("flags\t\t: sse2 avx2 avx512f avx512_vnni", False),
        ("flags\t\t: sse2 avx2 avx512f avx512_bf16", True),
        ("flags\t\t: sse2 avx2 avx_vnni", True),
        ("Features\t: fp asimd bf16", True),
        ("", True),
    ],
)
def test_processors_that_may_flush_bfloat16(cpuinfo, expected):
    assert may_flush_bfloat16(cpuinfo) == expected


def test_a_bfloat16_subnormal_runs_unless_the_processor_may_flush_it(cli, tmp_path):
    cases = [
        make_case("reverse", {"axes": [0]}, x=make_tensor([2], "bfloat16", [1, value]))
        for value in (2, 2.0**-130)
    ]
    assert count_passed(cli, tmp_path, "jax", cases) == (1 if UNSUPPORTED else 2)
