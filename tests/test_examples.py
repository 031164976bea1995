"""The examples, built and run as docs/your-kernel.md says."""

import shutil
import subprocess

import pytest
from paths import ROOT
from user_kernels import get_finding_kinds, get_only_finding, run_repeat_command

needs_compiler = pytest.mark.needs_tool("cc")
BUDGET = "resize_bilinear:int8=1"
SHORT_RUN = ("--cases", 300, "--jobs", 1)


@pytest.fixture(autouse=True)
def examples(tmp_path):
    return shutil.copytree(ROOT / "examples", tmp_path / "examples")


def replace_in_file(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def build_example(directory, *arguments):
    subprocess.run(["cc", "-O2", "-Wall", "-Werror", *arguments], cwd=directory, check=True)


def build_resize(examples, *flags):
    build_example(
        examples, *flags, "-shared", "-fPIC", "-o", "libfixed_resize.so", "fixed_resize.c"
    )
    return "run", "--impl", "examples/fixed_resize.py", *SHORT_RUN


def test_the_numpy_kernels_bug_is_found_and_its_fix_passes(cli, examples):
    target = "examples/numpy_pad.py"
    result = cli("run", "--impl", target, *SHORT_RUN)
    finding = get_only_finding(result, target)
    assert (finding["kind"], finding["case"]["inputs"]["x"]["shape"]) == ("shape", [0])
    assert run_repeat_command(cli, result, finding).status == 1
    replace_in_file(examples / "numpy_pad.py", "(size - 1) * gap", "max(size - 1, 0) * gap")
    assert cli("run", "--impl", target, *SHORT_RUN).status == 0


@needs_compiler
def test_the_fixed_point_resize_needs_its_budget(cli, examples):
    command = build_resize(examples)
    finding = get_only_finding(cli(*command), "examples/fixed_resize.py")
    assert finding["kind"] == "values"
    assert 0 < finding["error"] <= finding["worst"]["error"] <= 1
    result = cli(*command, "--tolerance", BUDGET)
    count = result.get_count("resize_bilinear", "examples/fixed_resize.py")
    assert (result.status, count["passed"]) == (0, 300)
    assert abs(count["errors"]["int8"]["mean"]) < 0.03
    assert BUDGET in result.stdout


@needs_compiler
def test_truncation_passes_a_budget_but_shows_as_bias(cli, examples):
    result = cli(*build_resize(examples, "-DTRUNCATE"), "--tolerance", "resize_bilinear:int8=2")
    mean = result.get_count("resize_bilinear", "examples/fixed_resize.py")["errors"]["int8"]["mean"]
    assert result.status == 0
    assert mean < -0.1
    assert f"mean {mean:+.2g}" in result.stdout


@needs_compiler
def test_a_row_too_many_in_c_is_an_overrun(cli, examples):
    replace_in_file(examples / "fixed_resize.c", "i < out_height", "i <= out_height")
    replace_in_file(examples / "fixed_resize.c", "taps(i, height", "taps(i % out_height, height")
    result = cli(*build_resize(examples), "--tolerance", BUDGET)
    assert [finding["kind"] for finding in result.new_findings] == ["overrun"]


@needs_compiler
def test_the_c_program_passes_and_a_broken_one_does_not(cli, examples):
    build_example(examples, "-o", "../dilate", "dilate.c")
    replace_in_file(examples / "dilate.c", "inputs + count * item", "inputs")
    build_example(examples, "-o", "../broken one", "dilate.c")
    right, broken = "exec:./dilate", "exec:'./broken one'"
    result = cli("run", "--impl", right, "--impl", broken, *SHORT_RUN)
    assert result.get_count("dilate", right)["passed"] == 300
    assert get_finding_kinds(result, [right, broken]) == {right: [], broken: ["values"]}
    assert run_repeat_command(cli, result, get_only_finding(result, broken)).status == 1
