"""One cause is one finding, with its name if a model fits and none otherwise."""

import numpy as np
import pytest
from in_process import find_kernel_groups

import reference_ops
from conformance.faults.matching import get_diagnosis_models
from conformance.faults.mutation_testing import make_kernel
from conformance.ops import get_op

pytestmark = pytest.mark.slow


def make_faulty_kernel(op, fault):
    return make_kernel(get_op(op), get_diagnosis_models(op)[fault])


@pytest.mark.parametrize(
    ("op", "fault"),
    [
        ("resize_bilinear", "fixed_point_step"),
        ("resize_nearest", "fixed_point_step"),
        ("pad", "empty_result_zeroes_shape"),
        ("reverse", "first_axis_only"),
        ("transpose", "inverse_permutation"),
    ],
)
def test_a_typical_fault_is_one_named_finding(op, fault):
    causes = find_kernel_groups(op, make_faulty_kernel(op, fault), 1200)
    assert {cause.model for cause in causes} == {fault}
    assert len(causes) == len({cause.kind for cause in causes})


def test_an_ignored_attribute_is_named_in_plain_words():
    def run_faulty_kernel(x, **attrs):
        reference_ops.resize_bilinear(x, **attrs)
        return reference_ops.resize_bilinear(x, **attrs | {"half_pixel_centers": False})

    (cause,) = find_kernel_groups("resize_bilinear", run_faulty_kernel, 600)
    assert cause.diagnosis == "behaves as if half_pixel_centers were false"
    assert cause.region.when["half_pixel_centers"] is True


def corrupt_int16(x, *, shape):
    result = reference_ops.broadcast_to(x, shape=shape)
    return result ^ np.int16(0x155) if x.dtype == np.int16 and result.ndim > 2 else result


def test_a_fault_without_a_model_gets_its_region_and_no_name():
    (cause,) = find_kernel_groups("broadcast_to", corrupt_int16, 2000)
    assert cause.diagnosis is None
    assert cause.region.when == {"dtype": "int16", "rank": {"min": 3}}


def test_two_faults_without_a_model_are_two_findings():
    def run_faulty_kernel(x, *, shape):
        result = corrupt_int16(x, shape=shape)
        return np.full_like(result, np.nan) if x.dtype == np.float64 and x.ndim == 1 else result

    causes = find_kernel_groups("broadcast_to", run_faulty_kernel, 4000)
    assert sorted(cause.region.when["dtype"] for cause in causes) == ["float64", "int16"]


def test_a_named_fault_does_not_swallow_an_unnamed_one():
    first_axis_only = make_faulty_kernel("reverse", "first_axis_only")

    def run_faulty_kernel(x, *, axes):
        result = first_axis_only(x, axes=axes)
        return result ^ np.int16(0x155) if x.dtype == np.int16 else result

    causes = {
        cause.model: cause for cause in find_kernel_groups("reverse", run_faulty_kernel, 2000)
    }
    assert causes.keys() == {"first_axis_only", None}
    assert causes[None].region.when["dtype"] == "int16"


def test_coverage_counts_what_ran_and_shows_holes(cli):
    result = cli("run", "--op", "reverse", "--backend", "litert", "--cases", 300)
    on_litert, on_impl = (
        result.get_count("reverse", name)["coverage"] for name in ("litert", "impl")
    )
    assert "adjacent_axes=false" in on_litert["holes"]
    assert on_impl["holes"] == []
    assert on_litert["features"]["dtype=float32"] > 0
