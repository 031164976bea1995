"""What the cases catch, and what they let pass."""

from itertools import islice

import pytest
from blind_faults import FAULTS as BLIND_FAULTS
from false_alarms import MODULES, find_false_alarms
from measure_detection import find_missed_blind_faults, iter_default_cases

from conformance.faults import get_fault_models
from conformance.faults.mutation_testing import find_first_detections
from conformance.ops import get_op, get_op_names


@pytest.mark.slow
@pytest.mark.parametrize("name", get_op_names())
def test_the_default_run_catches_every_typical_fault(name):
    op = get_op(name)
    assert len(get_fault_models(op.name)) >= 5
    assert find_first_detections(
        op, get_fault_models(op.name), iter_default_cases(name, 0)
    ).keys() == {f.name for f in get_fault_models(op.name)}


@pytest.mark.slow
@pytest.mark.parametrize("op", BLIND_FAULTS)
def test_the_default_run_catches_faults_written_without_sight_of_it(op):
    assert find_missed_blind_faults(op, 0) == []


@pytest.mark.slow
@pytest.mark.parametrize("op", ["resize_bilinear", "resize_nearest", "transform"])
def test_correct_kernels_raise_no_alarm(op):
    assert list(find_false_alarms(enumerate(islice(iter_default_cases(op, 7), 400)), MODULES)) == []


def test_the_faults_command_counts_cases_and_fails_on_a_miss(cli):
    whole, short = (cli("faults", "--op", "reverse", *more) for more in ([], ["--cases", 1]))
    assert (whole.status, short.status) == (0, 1)
    assert "MISSED" in short.stdout
    assert whole.stdout.endswith("catches 13, and the golden set catches 11.\n")
