"""The judge accepts what rounding allows, and nothing more."""

import numpy as np
import pytest

from conformance.core.case import Case
from conformance.core.dtypes import DTYPES
from conformance.evaluation.prepared_case import PreparedCase
from conformance.ops import get_op
from conformance.oracle.comparison import compare_output


def is_accepted(op, inputs, output, **attrs):
    accepted = PreparedCase(Case.from_op(op, inputs, get_op(op).defaults | attrs)).accepted
    return (
        compare_output(accepted, np.array(output, accepted.dtype).reshape(accepted.shape)) is None
    )


def make_row_inputs(values, dtype="float32"):
    return {"x": np.array(values, DTYPES[dtype]).reshape(1, 1, -1, 1)}


def make_shift_inputs(values, shift, dtype="float32"):
    return make_row_inputs(values, dtype) | {
        "transforms": np.float32([[1, 0, shift, 0, 1, 0, 0, 0]])
    }


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "complex64"])
def test_moved_data_keeps_zero_signs_and_any_nan_will_do(dtype):
    x = {"x": np.array([-0.0, np.nan], DTYPES[dtype])}
    assert is_accepted("broadcast_to", x, [-0.0, -np.nan], shape=[2])
    assert not is_accepted("broadcast_to", x, [0.0, np.nan], shape=[2])
    assert not is_accepted("broadcast_to", x, [-0.0, np.inf], shape=[2])


def test_an_exact_tie_has_one_right_pixel():
    attrs = {"size": [1, 3], "align_corners": True}
    assert is_accepted("resize_nearest", make_row_inputs([1, 2]), [1, 2, 2], **attrs)
    assert not is_accepted("resize_nearest", make_row_inputs([1, 2]), [1, 1, 2], **attrs)
    assert is_accepted("transform", make_shift_inputs([1, 2], 0.5), [2, 0])
    assert not is_accepted("transform", make_shift_inputs([1, 2], 0.5), [1, 0])


def test_a_rounded_step_allows_either_pixel_on_the_boundary_only():
    assert is_accepted("resize_nearest", make_row_inputs([1, 2]), [1, 1, 1, 2, 2, 2], size=[1, 6])
    assert is_accepted("resize_nearest", make_row_inputs([1, 2]), [1, 1, 1, 1, 2, 2], size=[1, 6])
    assert not is_accepted(
        "resize_nearest", make_row_inputs([1, 2]), [1, 1, 2, 2, 2, 2], size=[1, 6]
    )


def test_eight_bit_resize_may_round_a_tie_either_way_but_not_truncate():
    attrs = {"size": [1, 5], "align_corners": True}
    assert is_accepted(
        "resize_bilinear", make_row_inputs([0, 1], "uint8"), [0, 0, 0, 1, 1], **attrs
    )
    assert not is_accepted(
        "resize_bilinear", make_row_inputs([0, 1], "uint8"), [0, 0, 0, 0, 1], **attrs
    )


def test_int16_ties_go_away_from_zero():
    attrs = {"size": [1, 3], "align_corners": True}
    assert is_accepted("resize_bilinear", make_row_inputs([-2, -3], "int16"), [-2, -3, -3], **attrs)
    assert not is_accepted(
        "resize_bilinear", make_row_inputs([-2, -3], "int16"), [-2, -2, -3], **attrs
    )


def test_transform_truncates_integers():
    attrs = {"interpolation": "bilinear", "output_shape": [1, 1]}
    assert is_accepted("transform", make_shift_inputs([-1, -2], 0.75, "int32"), [-1], **attrs)
    assert not is_accepted("transform", make_shift_inputs([-1, -2], 0.75, "int32"), [-2], **attrs)


def test_a_nan_frees_outputs_within_one_pixel_and_no_others():
    x = make_row_inputs([np.nan, 2, 3, 4])
    assert is_accepted("resize_bilinear", x, [9, 9, 3, 4], size=[1, 4])
    assert not is_accepted("resize_bilinear", x, [np.nan, 2, np.nan, 4], size=[1, 4])


def test_the_bound_follows_the_size_of_nearby_pixels():
    x = make_row_inputs([1e-9, 1e-9, 1e-9, 1e9])
    assert is_accepted("resize_bilinear", x, [1e-9, 1e-9, 1e-9, 1e9 + 64], size=[1, 4])
    assert not is_accepted("resize_bilinear", x, [1.001e-9, 1e-9, 1e-9, 1e9], size=[1, 4])


def test_wrap_is_periodic():
    attrs = {"fill_mode": "wrap", "output_shape": [1, 10]}
    inputs = make_shift_inputs([0, 1, 2, 3], 0)
    assert is_accepted("transform", inputs, np.arange(10) % 4, **attrs)
    assert not is_accepted("transform", inputs, [0, 1, 2, 3, 0, 1, 0, 0, 0, 0], **attrs)
