"""`--python`: kernels in an environment that has only NumPy."""

import pytest
from environments import create_environment
from user_kernels import get_only_finding, run_repeat_command, write_kernels

TILE = """
import importlib.util, sys
import numpy as np

assert sys.version_info[:2] == (3, 11) and np.__version__.startswith("1.")
assert not any(map(importlib.util.find_spec, ["ml_dtypes", "msgspec"]))

def tile(x, *, multiples):
    return np.tile(x, [max(multiple, 1) for multiple in multiples])

LIMITS = {"tile": {"validates": False, "dtype": ["float32", "bfloat16"]}}
"""


@pytest.mark.registry
def test_kernel_runs_on_python_3_11_with_only_numpy(cli, tmp_path):
    create_environment(tmp_path / "venv", "3.11", "numpy<2")
    impl = write_kernels(tmp_path, {"kernels.py": TILE})
    result = cli("run", *impl, "--python", "venv/bin/python", "--cases", 200, "--jobs", 2)
    finding = get_only_finding(result, "kernels.py")
    assert (finding["kind"], finding["case"]["attrs"]) == ("shape", {"multiples": [0]})
    assert "lacks ml_dtypes" in str(result.get_count("tile", "kernels.py")["unsupported_reasons"])
    assert run_repeat_command(cli, result, finding).status == 1

    (tmp_path / "pyproject.toml").write_text('[tool.conformance]\npython = "venv"\n')
    assert "tile: native" in cli("backends", *impl).stdout


@pytest.mark.registry
def test_interpreter_without_numpy_is_rejected(cli, tmp_path):
    python = create_environment(tmp_path / "venv", "3.11")
    result = cli("run", *write_kernels(tmp_path, {"kernels.py": TILE}), "--python", python)
    assert result.status == 2
    assert "cannot import NumPy" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--impl", "kernels.py", "--python", "./missing"], "no such executable"),
        (["--impl", "kernels.py", "--python", "true"], "not a Python interpreter"),
        (["--python", "python3"], "--impl, which is not given"),
    ],
)
def test_invalid_interpreter_exits_2(cli, arguments, message):
    result = cli("run", *arguments)
    assert result.status == 2
    assert message in result.stderr
