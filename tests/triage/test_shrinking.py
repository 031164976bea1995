"""The shrinker, in process, with predicates in place of kernels."""

import json

import numpy as np
import pytest

from conformance.core.case import Case
from conformance.evaluation.case_format import decode_case, encode_case
from conformance.evaluation.case_stream import CaseStream
from conformance.evaluation.prepared_case import PreparedCase
from conformance.ops import get_op
from conformance.ops.image_variants import generate_image_variants
from conformance.triage.sequence_shrinking import shrink_sequence
from conformance.triage.shrinking import shrink_case


def make_case(op, x, **attrs):
    return PreparedCase(Case.from_op(op, {"x": x}, get_op(op).defaults | attrs))


def make_noise(*shape, dtype=np.float32):
    return (np.random.default_rng(0).random(shape, np.float32) * 100).astype(dtype)


def get_x(prepared):
    return prepared.case.inputs["x"]


def test_axis_shrinks_to_the_exact_threshold():
    start = make_case("tile", make_noise(3, 300, 2, dtype=np.int16), multiples=[2, 1, 3])
    smallest = shrink_case(start, lambda case: get_x(case).size > 37 and all(case.shape), 1000)
    assert get_x(smallest).tolist() == list(range(1, 39))
    assert (get_x(smallest).dtype, smallest.case.attrs["multiples"]) == (np.float32, [1])


def test_value_that_the_failure_needs_is_kept():
    x = make_noise(5, 6)
    x[4, 5] = np.inf
    start = make_case("reverse", x, axes=[1])
    smallest = shrink_case(start, lambda case: np.isinf(get_x(case)).any(), 1000)
    assert get_x(smallest).ravel().tolist() == [np.inf]


def make_extreme_transform():
    transforms = np.array([[1, 0, 3e38, 0, 1, -3e38, 0, 0]], np.float32)
    inputs = {"x": make_noise(1, 2, 2, 1), "transforms": transforms}
    return PreparedCase(Case.from_op("transform", inputs, get_op("transform").defaults))


@pytest.mark.filterwarnings("error")
def test_coefficients_near_the_float32_maximum_shrink_without_overflow():
    start = make_extreme_transform()
    candidates = [
        *start.op.simplify(start.case),
        *generate_image_variants(start.case, start.shape, lambda shape: make_noise(*shape)),
    ]
    assert all(np.isfinite(case.inputs["transforms"]).all() for case in candidates)
    smallest = shrink_case(start, lambda case: case.case.inputs["transforms"].max() > 1e38, 1000)
    assert smallest.case.inputs["transforms"].max() == np.float32(3e38)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_signalling_nan_shrinks_without_a_warning(dtype):
    x = np.array([np.inf, 1.5], dtype)
    x.view(f"u{x.itemsize}")[0] += 1
    start = make_case("reverse", x, axes=[0])
    smallest = shrink_case(start, lambda case: x[:1].tobytes() in get_x(case).tobytes(), 100)
    assert get_x(smallest).size == 1


def test_invalid_case_keeps_its_constraint():
    start = make_case("tile", make_noise(4, 5), multiples=[3, -2])
    smallest = shrink_case(start, lambda case: True, 1000)
    assert (smallest.violated_constraint, smallest.case.attrs["multiples"]) == (
        "negative_multiple",
        [-1],
    )


def test_attempts_and_steps_bound_the_runs():
    start, runs = make_case("tile", make_noise(9, 9, 9), multiples=[2, 2, 2]), []
    assert shrink_case(start, lambda case: runs.append(case), 7) is start
    assert len({case.encoded_request for case in runs}) == len(runs) == 7
    runs.clear()
    shrink_case(start, lambda case: not runs.append(case), 100, steps=2)
    assert len(runs) == 2


@pytest.mark.slow
def test_case_that_must_stay_large_takes_few_runs_and_is_stored_compactly():
    start, sizes = make_case("reverse", make_noise(4, 1000, 1000), axes=[1]), []

    def still_fails(case):
        sizes.append(get_x(case).size)
        return sizes[-1] > 1 << 20

    smallest = shrink_case(start, still_fails, 1200)
    assert 1 << 20 < get_x(smallest).size < 1.1 * (1 << 20)
    assert sum(sizes) < 40_000_000
    text = json.dumps(encode_case(smallest.case))
    assert len(text) < 5000
    np.testing.assert_array_equal(decode_case(json.loads(text)).inputs["x"], get_x(smallest))


def is_per_axis(prepared):
    return any(each.is_per_axis for each in prepared.case.quantization.values())


@pytest.mark.parametrize(
    ("op", "predicate", "max_elements"),
    [
        ("conv2d", lambda case: is_per_axis(case) and case.shape[-1] > 1, 5),
        ("conv2d", lambda case: case.case.attrs["padding"][1][0] > 0, 3),
        ("matmul", lambda case: get_x(case).shape[-1] > 2, 6),
        ("add", lambda case: bool(case.case.quantization) and case.shape[-1:] > (2,), 6),
    ],
)
def test_coupled_inputs_shrink_together(op, predicate, max_elements):
    def still_fails(case):
        return case.is_valid and 0 not in case.shape and predicate(case)

    drawn = map(CaseStream(op, 0).get_case, range(200))
    start = next(case for case in drawn if still_fails(case) and get_x(case).size > 50)
    smallest = shrink_case(start, still_fails, 1200)
    assert sum(array.size for array in smallest.case.inputs.values()) <= max_elements
    assert still_fails(PreparedCase(decode_case(encode_case(smallest.case))))


def test_sequence_shrinks_to_the_two_calls_that_share_a_key():
    def has_stale_entry(calls):
        *earlier, last = calls
        return any(
            get_x(call).shape == get_x(last).shape
            and get_x(last).ndim > 1
            and call.case.attrs != last.case.attrs
            for call in earlier
        )

    calls = [make_case("reverse", make_noise(n), axes=[0]) for n in range(1, 60)]
    calls.insert(17, make_case("reverse", make_noise(6, 7, 8), axes=[0]))
    calls.append(make_case("reverse", make_noise(6, 7, 8), axes=[1]))
    shortest = shrink_sequence(calls, has_stale_entry, 300)
    assert [get_x(call).shape for call in shortest] == [(1, 1), (1, 1)]


def test_sequence_of_which_only_the_length_matters_gets_the_smallest_case():
    calls = [make_case("reverse", make_noise(n % 50 + 1, 3), axes=[0]) for n in range(200)]
    shortest = shrink_sequence(calls, lambda calls: len(calls) > 77, 100)
    assert [get_x(call).size for call in shortest] == [1] * 78
