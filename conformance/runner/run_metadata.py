"""Adds to a run's results how to repeat its findings, and how to recognize its other shards."""

import hashlib
from collections.abc import Sequence
from importlib.metadata import version

import msgspec
from msgspec.structs import replace

from conformance.backends.catalog import REFERENCE
from conformance.backends.user.backend import get_user_backend_name
from conformance.config.settings import DEFAULT_TIMEOUT, Settings
from conformance.execution.session import Session
from conformance.results.replay_options import ReplayOptions
from conformance.results.schema import Finding, Results
from conformance.runner.scheduling import CaseSchedule


def add_run_metadata(results: Results, session: Session, schedules: Sequence[CaseSchedule]) -> None:
    for finding in results.findings:
        finding.replay = make_replay_options(finding, session.settings, results.arguments)
    for name, worker in session.workers.items():
        declared = {
            op: each.conventions for op, each in worker.handshake.ops.items() if each.conventions
        }
        if declared:
            results.conventions[name] = declared
    results.ignored_functions = {
        name: list(worker.handshake.ignored_functions)
        for name, worker in session.workers.items()
        if worker.handshake.ignored_functions
    }
    if all(schedule.listed is None for schedule in schedules):
        # Paths differ from machine to machine, and words change no verdict.
        known = [replace(entry, backends=[], explanation="") for entry in session.known]
        plan = version("op-conformance"), session.settings.seconds, known
        results.plan = hashlib.sha256(msgspec.json.encode(plan)).hexdigest()[:16]


def make_replay_options(
    finding: Finding, settings: Settings, run_arguments: Sequence[str] = ()
) -> ReplayOptions:
    """Select the settings that reproduce a finding.

    Args:
        finding: A finding of the run.
        settings: The settings of the run.
        run_arguments: The command-line arguments of the run, if it has any.
    """
    # Such a finding's case passes alone, and no call sequence is known to reproduce it.
    needs_whole_run = finding.kind in ("flaky", "state") and not finding.earlier_calls
    options = ReplayOptions(
        tolerances={k: v for k, v in settings.tolerances.items() if k.startswith(f"{finding.op}:")},
        timeout=None if settings.timeout == DEFAULT_TIMEOUT else settings.timeout,
        memory_limit=settings.memory_limit,
        plugins=list(settings.plugins),
        shipped_known=settings.shipped_known and finding.status != "known",
        run_arguments=list(run_arguments) if needs_whole_run else [],
    )
    targets = {get_user_backend_name(target): target for target in settings.impls}
    for name in finding.witnesses if finding.backend == REFERENCE else [finding.backend]:
        if name in targets:
            options.impls.append(targets[name])
            options.python = settings.python
        else:
            options.backends.append(name)
    return options
