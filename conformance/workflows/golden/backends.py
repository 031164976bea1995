"""Runs a golden set on backends, and records the outputs that differ from the stored ones."""

from collections.abc import Sequence
from dataclasses import replace

from conformance.backends.catalog import Backend
from conformance.evaluation.prepared_case import PreparedCase
from conformance.evaluation.verdict import Verdict
from conformance.execution.session import Session
from conformance.runner.scheduling import CaseSchedule, schedule_listed_cases
from conformance.workflows.golden.check import Difference, Entry, find_change


class BackendCheck:
    def __init__(self, entries: Sequence[Entry], *, is_snapshot: bool) -> None:
        # A snapshot's outputs are not expected of the reference.
        self._entries = {
            replace(entry.case, expected=None, atol=None)
            if is_snapshot and entry.is_exact
            else entry.case: entry
            for entry in entries
        }
        self._is_snapshot = is_snapshot
        self._schedules: list[CaseSchedule] = []

    def create_schedules(self, session: Session) -> list[CaseSchedule]:
        """Schedule the entries. Ops that a user's kernel lacks are skipped, except in snapshots."""
        handshakes = {name: worker.handshake for name, worker in session.workers.items()}
        self._schedules = schedule_listed_cases(session, list(self._entries))
        for schedule in self._schedules:
            schedule.keep = self._find_difference
            for name, backend in session.backends.items():
                lacks_op = not backend.is_builtin and not handshakes[name].has_op(
                    schedule.stream.op
                )
                if lacks_op and not self._is_snapshot:
                    del schedule.lengths[name]
        self._schedules = [schedule for schedule in self._schedules if len(schedule.lengths) > 1]
        return self._schedules

    def get_differences(self, backend: Backend) -> list[Difference]:
        return [
            difference
            for schedule in self._schedules
            for (_, name), difference in sorted(schedule.kept.items(), key=lambda item: item[0])
            if name == backend.name
            and difference
            and (difference.kind != "unsupported" or self.must_match(backend))
        ]

    def must_match(self, backend: Backend) -> bool:
        """Whether any difference fails the check, as it does for a kernel and its snapshot."""
        return self._is_snapshot and not backend.is_builtin

    def _find_difference(self, prepared: PreparedCase, verdict: Verdict) -> Difference | None:
        entry = self._entries[prepared.case]
        if verdict.status == "passed" and verdict.outcome:
            return find_change(entry, verdict.outcome.output)
        if verdict.status == "failed":
            return Difference("wrong", prepared.op.name, entry.location, verdict.format_summary())
        if verdict.status in ("known", "unsupported") and entry.is_exact:
            return Difference(
                verdict.status, prepared.op.name, entry.location, verdict.format_summary()
            )
        return None
