"""The committed golden set: what it holds, and how `golden check` reads it."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from conformance.evaluation.case_files import format_json_line
from conformance.evaluation.case_format import encode_case
from conformance.faults import get_fault_models
from conformance.faults.mutation_testing import find_first_detections
from conformance.ops import get_op, get_op_names
from conformance.workflows.golden.provenance import is_generated
from conformance.workflows.golden.store import (
    compute_checksum,
    get_default_directory,
    prepare_golden_case,
    read_golden_cases,
)

GOLDEN_DIRECTORY = get_default_directory()


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(GOLDEN_DIRECTORY, tmp_path / "set")


def run_with(patch, *arguments):
    """The command, in a process that runs `patch` first."""
    source = f"{patch}\nfrom conformance.cli import main\nmain()"
    command = [sys.executable, "-c", source, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("name", get_op_names())
def test_an_op_has_confirmed_cases_for_every_constraint_and_small_fault(name):
    op, cases = get_op(name), read_golden_cases(name)
    prepared_cases = list(map(prepare_golden_case, cases))
    outputs = [case for case in cases if case.expected is not None and is_generated(case)]
    assert len(outputs) >= 150
    assert all("confirmed by" in case.source for case in outputs)
    assert {prepared.violated_constraint for prepared in prepared_cases} >= set(op.invalidators)
    valid = [prepared.features for prepared in prepared_cases if prepared.is_valid]
    for feature, kind in op.feature_types.items():
        assert kind is not bool or any(each[feature] is not None for each in valid), feature
    for mode, values in op.modes.items():
        assert {each[mode] for each in valid} == set(values)
    # 16-bit indices and thread splits go wrong only past 32,767 elements.
    small = [
        fault
        for fault in get_fault_models(op.name)
        if not (fault.name.endswith("16_bits") or fault.name.startswith("thread_split"))
        # It needs an int16 hard_swish, which no runtime has and so none can confirm.
        and (name, fault.name) != ("hard_swish", "table_not_interpolated")
    ]
    assert find_first_detections(op, small, prepared_cases).keys() == {
        fault.name for fault in small
    }


def test_the_set_is_small():
    assert sum(path.stat().st_size for path in GOLDEN_DIRECTORY.iterdir()) < 8_000_000


@pytest.mark.slow
def test_check_passes_without_any_runtime():
    block = "import sys; sys.modules |= dict.fromkeys(['tensorflow', 'jax', 'ai_edge_litert'])"
    done = run_with(f"{block}\nimport subprocess; subprocess.Popen = None", "golden", "check")
    assert done.returncode == 0, done.stderr
    assert "all match" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("corrupt", "expected_text", "unexpected_text"),
    [
        ("np.where(abs(y) > 1e-30, np.nextafter(y, 0), y)", "changed, but still within", "wrong"),
        ("y * np.float32(1.01)", " wrong", "all match"),
    ],
)
def test_check_tells_wrong_from_changed(corrupt, expected_text, unexpected_text):
    patch = f"""
import importlib, numpy as np
module = importlib.import_module("reference_ops.resize_bilinear")
right = module.resize_bilinear
def run_faulty_resize(x, **attrs):
    y = right(x, **attrs)
    blends = y.dtype == np.float32 and np.isfinite(x).all()
    return np.where(np.isin(y, x), y, {corrupt}) if blends else y
module.resize_bilinear = run_faulty_resize
"""
    done = run_with(patch, "golden", "check", "--op", "resize_bilinear")
    assert done.returncode == 1, done.stderr
    assert expected_text in done.stdout and unexpected_text not in done.stdout
    assert "resize_bilinear on reference:" in done.stdout
    assert "resize_bilinear.jsonl:" in done.stdout


def test_a_checkout_with_crlf_and_a_bom_passes(cli, copy):
    for path in copy.iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert cli("golden", "check", "--dir", copy, "--op", "pad").status == 0


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("dilate.jsonl", None, "cannot read"),
        ("dilate.jsonl", lambda text: "", "checksum"),
        ("dilate.jsonl", lambda text: text.partition("\n")[2], "checksum"),
        ("dilate.jsonl", lambda text: text.replace("[1", "[2", 1), "checksum"),
        ("manifest.json", None, "cannot read"),
        ("manifest.json", lambda text: text[:100], "damaged"),
        ("manifest.json", lambda text: '{"format": 1, "ops": {}}', "damaged"),
        ("manifest.json", lambda text: text.replace('"format": 1', '"format": 2'), "upgrade"),
    ],
)
def test_a_bad_file_is_named_and_never_passes(cli, copy, name, damage, cause):
    path = copy / name
    if damage:
        path.write_text(damage(path.read_text()))
    else:
        path.unlink()
    result = cli("golden", "check", "--dir", copy, "--op", "dilate")
    assert result.status == 2
    assert name in result.stderr and cause in result.stderr and result.stderr.count("\n") == 1


def test_a_file_that_the_manifest_forgot_is_named(cli, copy):
    manifest = json.loads((copy / "manifest.json").read_text())
    del manifest["ops"]["tile"]
    (copy / "manifest.json").write_text(json.dumps(manifest))
    result = cli("golden", "check", "--dir", copy)
    assert result.status == 2 and "tile.jsonl" in result.stderr


def test_a_wrong_output_fails_even_under_its_own_checksum(cli, copy):
    case = next(c for c in read_golden_cases("tile") if c.expected is not None and c.expected.any())
    text = (
        format_json_line(encode_case(replace(case, expected=np.zeros_like(case.expected)))) + "\n"
    )
    (copy / "tile.jsonl").write_text(text)
    record = {"cases": 1, "sha256": compute_checksum(text)}
    (copy / "manifest.json").write_text(json.dumps({"format": 1, "ops": {"tile": record}}))
    result = cli("golden", "check", "--dir", copy, "--op", "tile")
    assert result.status == 1 and "1 wrong" in result.stdout


def test_a_users_own_file_is_checked_too(cli, copy):
    case = next(c for c in read_golden_cases("tile") if c.expected is not None)
    wrong = replace(case, expected=None, expects_error=True)
    (copy / "mine.json").write_text(format_json_line(encode_case(wrong)))
    result = cli("golden", "check", "--dir", copy, "--op", "tile")
    assert result.status == 1 and "mine.json, case 1" in result.stdout


def test_check_judges_a_runtime_with_its_known_findings(cli):
    arguments = "golden", "check", "--op", "resize_bilinear", "--backend", "litert", "--jobs", 1
    result = cli(*arguments)
    assert result.status == 0, result.stdout
    assert result.get_count("resize_bilinear", "litert")["passed"] > 100
    assert "changed, but still within bounds" in result.stdout
