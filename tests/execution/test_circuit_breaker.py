"""When the circuit breaker opens, and which cases it then skips."""

import copy
import weakref

import pytest

from conformance.core.outcome import Outcome
from conformance.evaluation.case_stream import CaseStream
from conformance.execution.circuit_breaker import CircuitBreaker

HANG = Outcome("hang")
SEGFAULT = Outcome("crash", signal="SIGSEGV")
OUT_OF_MEMORY = Outcome("crash", signal="memory")
FAST_START, SLOW_START = 0.01, 1.0


def generate_cases(dtype):
    stream = CaseStream("broadcast_to", 0, {"dtype": dtype}, False)
    return [stream.get_case(index) for index in range(40)]


INT8, FLOAT32 = generate_cases("int8"), generate_cases("float32")


def make_breaker(batch=INT8, *, built_in=False):
    breaker = CircuitBreaker()
    breaker.begin_batch(batch, built_in=built_in)
    return breaker


@pytest.mark.parametrize(
    ("outcome", "start_seconds", "threshold"),
    [
        (HANG, FAST_START, 3),
        (OUT_OF_MEMORY, FAST_START, 3),
        (SEGFAULT, SLOW_START, 10),
        (SEGFAULT, FAST_START, 20),
    ],
)
def test_opens_at_the_threshold_for_similar_cases_only(outcome, start_seconds, threshold):
    breaker = make_breaker()
    for case in INT8[:threshold]:
        assert not any(map(breaker.should_skip, INT8))
        breaker.record_loss(case, outcome, start_seconds)
    assert all(map(breaker.should_skip, INT8[:threshold]))
    assert not any(map(breaker.should_skip, FLOAT32))


def test_cheap_crashes_in_a_small_share_of_the_batch_do_not_open_it():
    breaker = make_breaker(FLOAT32 * 3 + INT8)
    for case in INT8:
        breaker.record_loss(case, SEGFAULT, FAST_START)
    assert not any(map(breaker.should_skip, INT8))


def test_crashes_of_a_builtin_backend_do_not_open_it():
    breaker = make_breaker(built_in=True)
    for case in INT8:
        breaker.record_loss(case, SEGFAULT, SLOW_START)
    assert not any(map(breaker.should_skip, INT8))


@pytest.mark.parametrize("built_in", [True, False])
def test_hangs_carry_over_to_the_next_batch_only_for_a_user_kernel(built_in):
    breaker = make_breaker(built_in=built_in)
    for case in INT8[:3]:
        breaker.record_loss(case, HANG, FAST_START)
    assert breaker.should_skip(INT8[0])
    breaker.begin_batch(INT8, built_in=built_in)
    assert breaker.should_skip(INT8[0]) is not built_in


def test_hangs_on_invalid_cases_skip_no_valid_case():
    cases = list(map(CaseStream("broadcast_to", 0).get_case, range(200)))
    invalid = [case for case in cases if not case.is_valid]
    breaker = make_breaker(cases)
    for case in invalid:
        breaker.record_loss(case, HANG, FAST_START)
    assert [case for case in cases if breaker.should_skip(case)] == invalid != []


@pytest.mark.parametrize(("full", "reduced"), [(10, 0.5), (1, 0.25), (0.1, 0.1)])
def test_timeout_is_reduced_after_a_hang(full, reduced):
    breaker = make_breaker()
    assert breaker.get_timeout(full) == full
    breaker.has_hung = True
    assert breaker.get_timeout(full) == reduced


def test_a_breaker_does_not_keep_its_batch_alive():
    batch = [copy.copy(INT8[0])]
    breaker, reference = make_breaker(batch), weakref.ref(batch[0])
    batch.clear()
    assert reference() is None and not breaker.should_skip(INT8[0])
