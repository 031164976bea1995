"""Runs the witnesses of the shipped known findings."""

from conformance.backends.catalog import get_backend
from conformance.config.settings import Settings
from conformance.evaluation.prepared_case import PreparedCase
from conformance.execution.checks import check_case
from conformance.execution.session import Session

# Their witnesses pass on some processors, or with the JAX that newer Pythons get.
PLATFORM_DEPENDENT = {"tf-transpose-subnormal", "jax-gather-empty-axis"}


def assert_witnesses_fail_as_known(name):
    with Session([get_backend(name)], Settings(timeout=60)) as session:
        own = (entry for entry in session.known if name in entry.backends)
        entries = [entry for entry in own if entry.id not in PLATFORM_DEPENDENT]
        verdicts = [
            check_case(session, PreparedCase(entry.witness_case), [name], fresh=[name])[name]
            for entry in entries
        ]
    assert entries
    mismatches = {
        entry.id: (verdict.status, verdict.reason)
        for entry, verdict in zip(entries, verdicts, strict=True)
        if (verdict.status, verdict.reason) != ("known", entry.id)
    }
    assert not mismatches, mismatches
