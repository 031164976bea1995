"""`golden export --impl` and `golden check --bundle --outputs`."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from paths import ROOT
from user_kernels import write_kernels

from conformance.core.case import OUTPUT
from conformance.core.errors import ConformanceError
from conformance.core.tensor import TensorType
from conformance.workflows.golden.bundle import read_bundle
from conformance.workflows.golden.tensor_files import encode_tensor_file, read_tensor_file

CHECK = ("golden", "check", "--bundle", "bundle", "--outputs", "outputs", "--jobs", 1)


def export_bundle(cli, *arguments):
    result = cli("golden", "export", "--out", "bundle", *arguments)
    assert result.status == 0, result.stderr
    return json.loads((result.out / "index.json").read_text())["cases"]


def copy_expected_outputs(directory, entries):
    for entry in entries:
        if "npy" in entry["expected"]:
            path = directory / "outputs" / f"{entry['name']}.npy"
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(directory / "bundle" / entry["expected"]["npy"], path)


@pytest.mark.needs_tool("cc")
def test_c_program_round_trip(cli, tmp_path):
    examples = ROOT / "examples"
    entries = export_bundle(cli, "--impl", examples / "board_limits.py", "--format", "raw")
    assert len(entries) >= 150
    assert {entry["inputs"]["x"]["dtype"] for entry in entries} == {"int8"}
    (tmp_path / "outputs" / "tile").mkdir(parents=True)
    build = ["cc", "-O2", "-Wall", "-Werror", "-o", "runner", examples / "board_runner.c"]
    for command in (build, ["./runner", "bundle", "outputs"]):
        subprocess.run(command, cwd=tmp_path, check=True)
    result = cli(*CHECK)
    assert (result.status, result.results["counts"][0]["passed"]) == (0, len(entries))

    paths = sorted((tmp_path / "outputs" / "tile").iterdir(), key=lambda path: path.stat().st_size)
    empty, (truncated, wrong) = paths[0], paths[-2:]
    assert not empty.read_bytes()
    empty.unlink()
    truncated.write_bytes(truncated.read_bytes()[:-1])
    wrong.write_bytes(bytes(byte ^ 1 for byte in wrong.read_bytes()))
    result = cli(*CHECK)
    assert (result.status, result.results["counts"][0]["failed"]) == (1, 3)
    assert all(f"tile/{path.stem}" in result.stdout for path in (empty, truncated, wrong))


def test_bundle_keeps_quantization_conventions_and_budgets(cli, tmp_path):
    limits = {
        "*": {"dtype": "int8", "elements": {"max": 60}, "validates": False},
        "fully_connected": {"quantized": True},
        "resize_bilinear": {"conventions": "truncates"},
    }
    impl = write_kernels(tmp_path, {"limits.py": f"LIMITS = {limits}"})
    budget = "fully_connected:int8=1"
    entries = export_bundle(cli, *impl, "--format", "npy", "--tolerance", budget)
    cases = [c for c in read_bundle(tmp_path / "bundle").cases if c.op == "fully_connected"]
    assert all(OUTPUT in case.quantization for case in cases)
    assert any(case.quantization["weights"].is_per_axis for case in cases)
    copy_expected_outputs(tmp_path, entries)
    result = cli(*CHECK)
    assert (result.status, result.results["tolerances"]) == (0, {"fully_connected:int8": 1}), (
        result.stdout
    )

    index = tmp_path / "bundle" / "index.json"
    index.write_text(index.read_text().replace('["truncates"]', "[]"))
    assert '"conventions": ["truncates"]' in cli(*CHECK, "--op", "resize_bilinear").stdout


def test_invalid_case_passes_only_with_a_recorded_refusal(cli, tmp_path):
    entries = export_bundle(cli, "--op", "tile", "--format", "npy")
    copy_expected_outputs(tmp_path, entries)
    refused, accepted, *unrecorded = (e["name"] for e in entries if "error" in e["expected"])
    (tmp_path / "outputs" / f"{refused}.error").touch()
    (tmp_path / "outputs" / f"{accepted}.bin").touch()
    result = cli(*CHECK)
    assert [finding["kind"] for finding in result.new_findings] == ["accepts-invalid"]
    count = result.results["counts"][0]
    assert (count["failed"], count["unsupported"]) == (1, len(unrecorded))


@pytest.mark.parametrize("shape", [(), (0, 2), (3, 2)])
def test_truncated_npy_file_is_rejected(tmp_path, shape):
    array, path = np.ones(shape, np.float32), tmp_path / "output.npy"
    content, expected = encode_tensor_file(array, "npy"), TensorType(array.dtype, shape)
    path.write_bytes(content)
    assert np.array_equal(read_tensor_file(path, expected), array)
    for length in range(len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(ConformanceError, match="truncated"):
            read_tensor_file(path, expected)


def test_name_outside_the_bundle_is_rejected(tmp_path):
    entry = {"name": "../other", "op": "tile", "inputs": {}, "attrs": {}, "expected": {}}
    (tmp_path / "index.json").write_text(json.dumps({"golden_export": 1, "cases": [entry]}))
    with pytest.raises(ConformanceError, match="expected a path inside the bundle"):
        read_bundle(tmp_path)
