"""A one-line bug in a reference op is a finding against it, and none against the runtimes."""

import os
import shutil
from pathlib import Path

import pytest

import reference_ops

BUGS = {
    "pad": ("pad", "start = low + first * step", "start = max(low, 0)"),
    "dilate": ("dilate", "[d - 1 for d in dilations]", "[d - 1 for d in dilations[::-1]]"),
    "broadcast_to": ("broadcast_to", "result[...] = x", "result[...] = np.flip(x)"),
    "resize_bilinear": ("resize_bilinear", "* step - 0.5", "* step"),
    "resize_nearest": ("resize_nearest", "round_half_away(point)", "np.rint(point)"),
    "transform": ("transform", "c0 * x + c1 * y + 1", "c1 * x + c0 * y + 1"),
    "resize-shape": ("_resize", "shape[axis] = int(length)", "shape[axis] = int(length) | 1"),
    "lost-check": (
        "pad",
        "all(gap >= 0 for gap in interior)",
        "all(gap >= -2 for gap in interior)",
    ),
    "false-refusal": ("pad", "all(n >= 0 for n in shape)", "all(n > 0 for n in shape)"),
    "exception": ("broadcast_to", "    return result\n", "    return result[:]\n"),
}


def run_with_bug(cli, tmp_path, name, *arguments):
    module, right, wrong = BUGS[name]
    copy = tmp_path / "buggy" / "reference_ops"
    shutil.copytree(Path(reference_ops.__file__).parent, copy)
    source = (copy / f"{module}.py").read_text()
    assert source.count(right) == 1
    (copy / f"{module}.py").write_text(source.replace(right, wrong))
    search_path = os.pathsep.join([str(copy.parent), os.environ.get("PYTHONPATH", "")])
    op = "resize_nearest" if module == "_resize" else module
    env = os.environ | {"PYTHONPATH": search_path}
    return cli("run", "--op", op, "--cases", 140, *arguments, env=env)


@pytest.mark.parametrize("name", BUGS)
def test_a_bug_in_impl_is_blamed_on_impl(cli, tmp_path, name):
    # TensorFlow takes the longest to start, and only these bugs need it as a witness.
    extra = ",tf" if name in ("transform", "resize-shape") else ""
    result = run_with_bug(cli, tmp_path, name, "--backend", f"litert,litert-ref,stablehlo{extra}")
    assert result.status == 1
    assert {finding["backend"] for finding in result.new_findings} == {"impl"}
    assert any(finding["witnesses"] for finding in result.new_findings)
    assert not result.results["fixed"]


def test_one_family_of_kernels_leaves_blame_undecided(cli, tmp_path):
    result = run_with_bug(cli, tmp_path, "broadcast_to", "--backend", "litert,litert-ref")
    found = {(finding["backend"], finding["blame"]) for finding in result.new_findings}
    assert found == {("litert", "undecided"), ("litert-ref", "undecided")}
