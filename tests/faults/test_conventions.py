"""Conventions: declared deviations, to which a kernel is held exactly."""

import numpy as np
import pytest
from environments import create_environment
from paths import ROOT
from user_kernels import KERNEL_PREAMBLE, get_only_finding, write_kernels

from conformance.core.case import Case
from conformance.core.errors import ConformanceError
from conformance.core.outcome import Outcome
from conformance.evaluation.case_stream import CaseStream
from conformance.evaluation.judge import judge_outcome
from conformance.evaluation.prepared_case import PreparedCase
from conformance.faults import get_fault_models
from conformance.faults.conventions import apply_conventions, check_conventions, get_conventions
from conformance.faults.matching import predict_output
from conformance.ops import get_op, get_op_names

LIBRARY_MODELS = [
    pytest.param(op, model, id=f"{op}-{model.name}")
    for op in get_op_names()
    for model in get_fault_models(op)
    if model.name in get_conventions(op)
]
TRUNCATING = """
LIMITS = {"resize_bilinear": {"dtype": "int8", "validates": False, "elements": {"max": 999}, %s}}

def resize_bilinear(x, **attrs):
    return reference_ops.resize_bilinear(x%s, **attrs).astype(x.dtype)
"""


def is_accepted(prepared, conventions, output):
    return not judge_outcome(apply_conventions(prepared, conventions), Outcome("ok", (output,)))


@pytest.mark.slow
@pytest.mark.parametrize(("op", "model"), LIBRARY_MODELS)
def test_convention_accepts_its_fault_model(op, model):
    limits = {"elements": {"max": 500}, "dtype": ["int16", "uint8"]}
    stream, deviating_count = CaseStream(op, 0, limits, with_invalid=False), 0
    for prepared in map(stream.get_case, range(300)):
        if (output := predict_output(model, prepared)) is not None:
            assert is_accepted(prepared, [model.name], output)
            deviating_count += not is_accepted(prepared, [], output)
    assert deviating_count


@pytest.mark.parametrize(
    ("conventions", "expected"),
    [
        ([], [[0, 1, 1, 2, 2]]),
        (["ties_to_even"], [[0, 0, 1, 2, 2]]),
        (["ties_round_down"], [[0, 0, 1, 1, 2]]),
        (["ties_either_way"], [[0, a, 1, b, 2] for a in (0, 1) for b in (1, 2)]),
    ],
)
def test_tie_conventions_accept_exactly_their_outputs(conventions, expected):
    attrs = get_op("resize_nearest").parse_attrs({"size": [1, 5], "align_corners": True})
    x = np.arange(3, dtype=np.uint8).reshape(1, 1, 3, 1)
    prepared = PreparedCase(Case.from_op("resize_nearest", {"x": x}, attrs))
    outputs = np.indices([3] * 5, np.uint8).reshape(5, -1).T
    accepted = [o for o in outputs if is_accepted(prepared, conventions, o.reshape(1, 1, 5, 1))]
    assert np.array(accepted).tolist() == expected


@pytest.mark.parametrize(
    ("op", "names", "message"),
    [
        ("resize_bilinear", ["truncate"], "did you mean truncates"),
        ("resize_bilinear", ["truncates", "floors"], "exclude each other"),
        ("pad", ["truncates"], "pad has none"),
    ],
)
def test_invalid_conventions_are_rejected(op, names, message):
    with pytest.raises(ConformanceError, match=message):
        check_conventions(op, names)


def test_printed_line_accepts_the_kernel_and_rejects_a_rounding_one(cli, tmp_path):
    def run_kernel(line, cast):
        impl = write_kernels(tmp_path, {"kernels.py": KERNEL_PREAMBLE + TRUNCATING % (line, cast)})
        return cli("run", *impl, "--cases", 60, "--jobs", 1)

    line = '"conventions": ["truncates"]'
    assert f'add to LIMITS["resize_bilinear"]: {line}' in run_kernel("", ".astype('f')").stdout
    result = run_kernel(line, ".astype('f')")
    assert (result.status, "Conventions: resize_bilinear:truncates." in result.stdout) == (0, True)
    finding = get_only_finding(run_kernel(line, ""), "kernels.py")
    assert finding["expected"]["data"] != finding["actual"]["data"]


@pytest.mark.registry
def test_opencv_passes_only_with_its_convention(cli, tmp_path):
    python = create_environment(tmp_path / "venv", "3.11", "opencv-python-headless==5.1.0.95")
    source = (ROOT / "examples" / "opencv_images.py").read_text()
    line = '"conventions": ["ties_either_way"]'
    impls = write_kernels(
        tmp_path, {"declared.py": source, "plain.py": source.replace(f"{line},", "")}
    )
    result = cli("run", *impls, "--python", python, "--cases", 200)
    assert {finding["backend"] for finding in result.new_findings} == {"plain.py"}
    assert f'by design, add to LIMITS["transform"]: {line}' in result.stdout
