"""Joins the shards of one run into the results that the single run would have given."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from msgspec.structs import replace

from conformance.core.errors import ConformanceError
from conformance.results.schema import Count, Finding, Results
from conformance.results.statistics import OpStatistics
from conformance.runner.summary import assemble_results, find_all_failure_groups
from conformance.triage.graph_findings import has_minimal_case, select_shard_finding
from conformance.triage.grouping import FailureGroup
from conformance.triage.reduction import (
    find_worst_failure,
    make_group_finding,
    make_unshrunk_finding,
)
from conformance.triage.verification import Explanation

# What depends on all the failures of a cause, and not on the one that was shrunk.
_GROUP_FIELDS = (
    "id",
    "cause",
    "count",
    "traits",
    "region",
    "blame",
    "witnesses",
)
_MAX_NAMED_SHARDS = 10


class Part(NamedTuple):
    """Saved results, and their name in error messages."""

    name: str
    results: Results


def group_shards(parts: Sequence[Part]) -> list[list[Results]]:
    """Group shards by run, in shard order. Every run must have each of its shards once."""
    runs: dict[str, list[Part]] = {}
    for part in parts:
        if part.results.statistics is None:
            raise ConformanceError(f"{part.name}: this shard has no statistics, so it cannot merge")
        runs.setdefault(repr(_describe_run(part.results)), []).append(part)
    for shards in runs.values():
        other_run = next((others[0] for others in runs.values() if others is not shards), None)
        _check_complete(shards, other_run)
    return [
        sorted((part.results for part in shards), key=lambda results: results.shard)
        for shards in runs.values()
    ]


def _describe_run(results: Results) -> dict[str, Any]:
    return {
        "seed": results.seed,
        "number of shards": results.shard[1],
        "number of cases": results.cases,
        "ops": sorted({count.op for count in results.counts}),
        "backends": sorted(results.versions),
        "backends' versions": sorted(results.versions.items()),
        "declared limits": sorted(
            repr(op_statistics.stream) for op_statistics in results.statistics or ()
        ),
        "tolerances": sorted(results.tolerances.items()),
        "known findings, time limit or release of the suite": results.plan,
    }


def _check_complete(shards: Sequence[Part], other_run: Part | None) -> None:
    first, seen = shards[0], dict[int, str]()
    total = first.results.shard[1]
    for name, results in shards:
        number = results.shard[0]
        if not 1 <= number <= total:
            raise ConformanceError(f"{name}: {number}/{total} is not a shard")
        if number in seen:
            raise ConformanceError(
                f"{name}: shard {number}/{total} is repeated; it is also in {seen[number]}"
            )
        seen[number] = name
    if len(seen) == total:
        return
    if other_run:
        ours, theirs = _describe_run(first.results), _describe_run(other_run.results)
        what = next(key for key in ours if ours[key] != theirs[key])
        raise ConformanceError(
            f"{first.name} and {other_run.name} are shards of different runs: not the same {what}"
        )
    leading = range(1, min(total, len(seen) + _MAX_NAMED_SHARDS) + 1)
    missing = [f"{number}/{total}" for number in leading if number not in seen]
    more = " and more" if len(missing) < total - len(seen) else ""
    raise ConformanceError(f"{first.name}: its run is missing shard {', '.join(missing)}{more}")


def merge_shard_statistics(shards: Sequence[Results]) -> tuple[list[Count], list[Finding]]:
    """Compute the counts and findings of a run from the statistics of all its `shards`."""
    by_stream: dict[str, OpStatistics] = {}
    for shard in shards:
        for op_statistics in shard.statistics or ():
            by_stream.setdefault(
                repr(op_statistics.stream), OpStatistics(op_statistics.stream)
            ).merge(op_statistics)
    statistics = list(by_stream.values())
    return assemble_results(
        statistics,
        {(count.op, count.backend): count for count in shards[0].counts},
        [_merge_group_finding(group, shards) for _, group in find_all_failure_groups(statistics)],
        [finding for shard in shards for finding in shard.findings if finding.status == "known"],
    )


def remove_shard_option(arguments: Sequence[str]) -> list[str]:
    """Return command-line `arguments` without `--shard I/N` or `--shard=I/N`."""
    return [
        argument
        for previous, argument in pairwise(["", *arguments])
        if "--shard" not in (previous, argument.partition("=")[0])
    ]


def _merge_group_finding(group: FailureGroup, shards: Sequence[Results]) -> Finding:
    """Return the finding of `group`, with the smallest failure that a shard has shrunk."""
    if has_minimal_case(group):
        return select_shard_finding(
            group, [each for shard in shards for each in shard.new_findings]
        )
    members = {failure.index: failure for failure in group.failures}
    candidates = [
        (finding, members[finding.origin])
        for shard in shards
        for finding in shard.new_findings
        if (finding.op, finding.backend, finding.kind)
        == (group.stream.op, group.backend, group.kind)
        and finding.origin in members
    ]
    if not candidates:
        return make_unshrunk_finding(group, group.stream.get_case)
    shown, origin = min(candidates, key=lambda each: (each[1].rank, each[0].id != group.id))
    whole = make_group_finding(
        group,
        shown,
        origin,
        explanation=Explanation(shown.model, shown.diagnosis, shown.failing_features),
        is_reference_confirmed=shown.blame == "backend",
    )
    worst_index = (find_worst_failure(group) or origin).index
    same_shard = (
        f for f, failure in candidates if (failure.index - worst_index) % len(shards) == 0
    )
    return replace(
        shown,
        worst=next(same_shard, shown).worst,
        **{name: getattr(whole, name) for name in _GROUP_FIELDS},
    )
