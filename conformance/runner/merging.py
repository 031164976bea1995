"""Merges saved results: shards of one run, and runs of other ops, backends or seeds."""

import shlex
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from conformance.core.errors import ConformanceError
from conformance.results.schema import Count, Finding, Results
from conformance.runner.shards import (
    Part,
    group_shards,
    merge_shard_statistics,
    remove_shard_option,
)
from conformance.runner.summary import merge_counts, sort_findings


def merge_parts(parts: Sequence[Part]) -> Results:
    """Merge whole runs and complete sets of shards, in any order.

    Raises:
        ConformanceError: A part is repeated, has no results, or cannot be merged with the others.
    """
    whole = [part for part in parts if part.results.shard[1] == 1]
    for index, (name, results) in enumerate(whole):
        if results.errors and not results.counts:
            raise ConformanceError(f"{name} has no results: {'; '.join(results.errors)}")
        if results.audit and len(parts) > 1:
            raise ConformanceError(f"{name}: an audit is of one model, and merges with nothing")
        if duplicate := next((part for part in whole[:index] if part.results == results), None):
            raise ConformanceError(
                f"{name}: these results are repeated; {duplicate.name} has them too"
            )
    sharded_runs = group_shards([part for part in parts if part.results.shard[1] != 1])
    return merge_runs([*map(_merge_shards, sharded_runs), *(part.results for part in whole)])


def merge_runs(runs: Sequence[Results]) -> Results:
    """Merge whole runs. Cases that several of them drew count once."""
    if len(runs) == 1:
        return runs[0]
    counts = _merge_rows(runs, lambda run: run.counts, merge_counts)
    findings = sort_findings(_merge_rows(runs, lambda run: run.findings, _add_findings))
    return _merge_metadata(runs, counts, findings)


def _merge_shards(shards: Sequence[Results]) -> Results:
    """The results that the unsharded run would have given."""
    results = _merge_metadata(shards, *merge_shard_statistics(shards))
    results.arguments = remove_shard_option(shards[0].arguments)
    results.command = shlex.join(["conformance", *results.arguments])
    return results


def _merge_metadata(
    runs: Sequence[Results], counts: list[Count], findings: list[Finding]
) -> Results:
    """Merge every field other than `counts` and `findings`, which are given."""
    reproduced = {(f.cause, f.backend) for f in findings if f.status == "known"}
    fixed = {(each.id, each.backend): each for run in runs for each in run.fixed}
    seeds = sorted({seed for run in runs for seed in run.seeds or [run.seed]})
    required = {(each.op, *each.backends): each for run in runs for each in run.required_checks}
    versions: dict[str, dict[str, None]] = {}
    tolerances: dict[str, float] = {}
    for run in runs:
        for name, version in run.versions.items():
            versions.setdefault(name, {})[version] = None
        for key, budget in run.tolerances.items():
            tolerances[key] = max(budget, tolerances.get(key, 0))
    return Results(
        seed=runs[0].seed,
        seeds=seeds if len(seeds) > 1 else [],
        counts=counts,
        findings=findings,
        fixed=[fixed[key] for key in sorted(fixed.keys() - reproduced)],
        versions={name: "; ".join(each) for name, each in versions.items()},
        tolerances=tolerances,
        cases=runs[0].cases if len({run.cases for run in runs}) == 1 else None,
        plan=runs[0].plan if len(seeds) == 1 and all(run.plan for run in runs) else "",
        interrupted=any(run.interrupted for run in runs),
        seconds=round(sum(run.seconds for run in runs), 2),
        required_checks=list(required.values()),
        conventions={k: v for run in runs for k, v in run.conventions.items()},
        ignored_functions={k: v for run in runs for k, v in run.ignored_functions.items()},
        errors=list(dict.fromkeys(error for run in runs for error in run.errors)),
        snapshot_differences=sum(run.snapshot_differences for run in runs),
    )


def _merge_rows[Row: (Count, Finding)](
    runs: Sequence[Results],
    get_rows: Callable[[Results], Iterable[Row]],
    add_rows: Callable[[Row, Row], Row],
) -> list[Row]:
    """Add the rows of `runs`. Runs of one seed share cases, so only their largest row counts."""
    largest: dict[tuple[tuple[str, str], object], Row] = {}
    for run_index, run in enumerate(runs):
        # Only a run of drawn cases has a plan.
        source = ("seed", run.seed) if run.plan else run_index
        for row in get_rows(run):
            key = (row.id if isinstance(row, Finding) else row.op, row.backend), source
            largest[key] = max(largest.get(key, row), row, key=_get_row_size)
    totals: dict[tuple[str, str], Row] = {}
    for (name, _), row in largest.items():
        totals[name] = add_rows(totals[name], row) if name in totals else row
    return list(totals.values())


def _get_row_size(row: Count | Finding) -> tuple[int, int]:
    return (row.count, 0) if isinstance(row, Finding) else (row.failed, row.cases)


def _add_findings(first: Finding, second: Finding) -> Finding:
    """Add two findings, keeping the case and the region of the one with the higher count."""
    decided = [finding.blame for finding in (first, second) if finding.blame != "undecided"]
    worst_examples = [finding.worst for finding in (first, second) if finding.worst]
    return replace(
        max(first, second, key=lambda finding: finding.count),
        count=first.count + second.count,
        blame=decided[0] if decided else "undecided",
        witnesses=sorted({*first.witnesses, *second.witnesses}),
        worst=max(worst_examples, key=lambda example: example.error or float("inf"), default=None),
    )
