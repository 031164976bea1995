"""Every op on every backend, against the real runtimes."""

import pytest
from hypothesis import HealthCheck, given, settings


def test_conformance(conformance_pair):
    conformance_pair.check()


@pytest.mark.one_op_per_family
def test_hypothesis(conformance_pair):
    statuses = set()

    @settings(
        max_examples=5 if conformance_pair.compiles else 15,
        # Some backends support only a small share of an op's cases.
        suppress_health_check=[HealthCheck.filter_too_much, HealthCheck.too_slow],
    )
    @given(conformance_pair.cases())
    def agrees_with_the_reference(case):
        statuses.add(conformance_pair.check_case(case))

    agrees_with_the_reference()
    if statuses == {"unsupported"}:
        pytest.skip("the backend declined every case")
