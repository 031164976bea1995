"""`transform` with `fill_mode="wrap"`, through the command line."""

import json

import pytest

# Samples a one-row image at `column + a2`. SAMPLE is an expression of `row`, `c` and `n`.
KERNEL = """\
import numpy as np

def transform(x, transforms, **attrs):
    row, n = x[0, 0, :, 0], x.shape[2]
    c = np.arange(n) + float(transforms[0, 2])
    return np.array(SAMPLE, x.dtype).reshape(x.shape)
"""
CLAMPED = "np.interp(c % n, np.arange(n), row)"
BLENDED = "np.interp(c, np.arange(n), row, period=n)"
ROUNDED_THEN_WRAPPED = "row[np.trunc(c + np.copysign(0.5, c)).astype(int) % n]"
WRAPPED_THEN_ROUNDED = "row[(c % n + 0.5).astype(int) % n]"
ROUNDED_AND_CLAMPED = "row[np.minimum(c % n + 0.5, n - 1).astype(int)]"
SHORT_PERIOD = "np.interp(c % (n - 1), np.arange(n), row)"
BLENDED_WITH_ZERO = "np.interp(c % n, np.arange(n + 1), [*row, 0])"


def make_case(shift, interpolation, **fields):
    inputs = {
        "x": {"dtype": "float32", "shape": [1, 1, 5, 1], "data": [70, 20, 30, 10, 50]},
        "transforms": {"dtype": "float32", "shape": [1, 8], "data": [1, 0, shift, 0, 1, 0, 0, 0]},
    }
    attrs = {"fill_mode": "wrap", "interpolation": interpolation}
    return json.dumps({"op": "transform", "inputs": inputs, "attrs": attrs, **fields}) + "\n"


@pytest.mark.parametrize(
    ("interpolation", "sample", "expected_status"),
    [
        ("bilinear", CLAMPED, 0),
        ("bilinear", BLENDED, 0),
        ("nearest", ROUNDED_THEN_WRAPPED, 0),
        ("nearest", WRAPPED_THEN_ROUNDED, 0),
        ("nearest", ROUNDED_AND_CLAMPED, 0),
        ("bilinear", SHORT_PERIOD, 1),
        ("bilinear", BLENDED_WITH_ZERO, 1),
    ],
)
def test_only_periodic_kernels_pass(cli, tmp_path, interpolation, sample, expected_status):
    (tmp_path / "kernel.py").write_text(KERNEL.replace("SAMPLE", sample))
    shifts = (-13, -4, -1.5, -0.25, 0.75, 2.5, 9.25)
    (tmp_path / "cases.jsonl").write_text("".join(make_case(s, interpolation) for s in shifts))
    result = cli("replay", "cases.jsonl", "--impl", "kernel.py", "--jobs", 1)
    assert result.status == expected_status, result.stdout + result.stderr
    assert {finding["backend"] for finding in result.new_findings} <= {"kernel.py"}


def test_jax_is_periodic_and_tensorflow_has_a_known_fault(cli, tmp_path):
    expected = {"dtype": "float32", "shape": [1, 1, 5, 1], "data": [20, 30, 10, 50, 70]}
    cases = make_case(-4, "nearest", expected=expected) + make_case(-4.3, "bilinear")
    (tmp_path / "cases.jsonl").write_text(cases)
    result = cli("replay", "cases.jsonl", "--backend", "jax,tf", "--jobs", 1)
    assert result.status == 0, result.stdout
    assert (
        result.get_count("transform", "jax")["passed"],
        result.get_count("transform", "tf")["known"],
    ) == (
        2,
        2,
    )


@pytest.mark.parametrize("fault", ["nonperiodic_wrap", "periodic_wrap"])
def test_a_wrap_entry_opens_and_excuses_no_other_fault(cli, tmp_path, fault):
    case = make_case(-4, "bilinear")
    (tmp_path / "kernel.py").write_text(KERNEL.replace("SAMPLE", SHORT_PERIOD))
    (tmp_path / "case.json").write_text(case)
    (tmp_path / "known.toml").write_text(
        'format = 1\n[[finding]]\nid = "wrap"\nbackends = ["kernel.py"]\nop = "transform"\n'
        f'kinds = ["values"]\nwhen = {{ fill_mode = "wrap" }}\npredicts = "{fault}"\n'
        f"explanation = 'Wraps otherwise.'\nwitness = '{case.strip()}'\n"
    )
    result = cli("replay", "case.json", "--impl", "kernel.py", "--known", "known.toml", "--jobs", 1)
    assert (result.status, len(result.new_findings)) == (1, 1), result.stderr
