"""The share of the shipped known findings that a run finds by itself, under `--no-known`.

python benchmarks/detection.py [--seed N] [--time SECONDS]

An entry is found if it matches a generated case's failure on one of its backends. The run stops
before it shrinks its findings.
"""

import argparse

from conformance.config.settings import Settings
from conformance.evaluation.prepared_case import PreparedCase
from conformance.evaluation.verdict import Verdict
from conformance.execution.session import Session, choose_backends
from conformance.known import SHIPPED, count_causes, load_known
from conformance.runner.run import Progress, execute_run
from conformance.runner.scheduling import schedule_generated_cases

ENTRIES = load_known(SHIPPED)


class StopBeforeShrinking(Progress):
    def start_stage(self, name: str, total: int | None) -> None:
        if name == "shrinking":
            raise KeyboardInterrupt


def list_matching_ids(prepared: PreparedCase, verdict: Verdict) -> list[str]:
    """For a graph, its smallest failing part must be covered and fail with a listed kind."""
    outcome, discrepancy = verdict.outcome, verdict.discrepancy
    if not (verdict.status == "failed" and outcome and discrepancy):
        return []
    case = verdict.minimal or prepared
    return [
        entry.id
        for entry in ENTRIES
        if entry.op == case.op.name
        and (
            discrepancy.kind in entry.kinds and entry.covers_case(case)
            if verdict.minimal
            else entry.matches_failure(case, outcome, discrepancy)
        )
    ]


def print_detection(settings: Settings) -> None:
    """An entry counts if the run has cases of its op on one of its backends."""
    with Session(choose_backends(settings, with_graphs=True), settings) as session:
        schedules = schedule_generated_cases(session)
        for schedule in schedules:
            schedule.keep = list_matching_ids
        execute_run(session, schedules, StopBeforeShrinking())
    pairs = {(each.stream.op, name) for each in schedules for name in each.lengths}
    matches = {
        (entry_id, name)
        for schedule in schedules
        for (_, name), entry_ids in schedule.kept.items()
        for entry_id in entry_ids
    }
    entries = [each for each in ENTRIES if any((each.op, name) in pairs for name in each.backends)]
    found = [each for each in entries if any((each.id, name) in matches for name in each.backends)]
    print(
        f"{len(found)} of {len(entries)} entries, "
        f"{count_causes(found)} of {count_causes(entries)} root causes"
    )
    for entry in entries:
        if entry not in found:
            print(f"  missed {entry.id} ({entry.op} on {', '.join(entry.backends)})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--time", type=float)
    options = parser.parse_args()
    print_detection(Settings(seed=options.seed, seconds=options.time, shipped_known=False))
