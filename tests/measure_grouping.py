"""The grouping figures of docs/faults.md: python tests/measure_grouping.py

Each kernel has one fault model or a pair. A hidden model is removed from the diagnosis library, to
stand for a fault that the suite has not seen. Where both faults apply, the output matches neither.
"""

from collections import Counter
from itertools import combinations

from in_process import collect_statistics, get_prepared_cases
from msgspec.structs import replace

from conformance.faults import get_fault_models
from conformance.faults.mutation_testing import make_kernel
from conformance.ops import get_op
from conformance.results.statistics import BackendStatistics
from conformance.triage.grouping import find_failure_groups

OPS = ("pad", "transpose", "gather", "strided_slice", "concat", "resize_nearest", "tile", "reverse")
CASE_COUNT, FAULTS_PER_OP, MIN_FAILURES, MIN_PURITY = 1000, 7, 5, 0.8


def collect_faults(op):
    """Return the statistics of evenly spaced fault models of `op`, by name."""
    faults = [fault for fault in get_fault_models(op) if not fault.unchecked]
    faults = faults[:: max(len(faults) // FAULTS_PER_OP, 1)][:FAULTS_PER_OP]
    by_name = {
        fault.name: collect_statistics(op, make_kernel(get_op(op), fault), CASE_COUNT)
        for fault in faults
    }
    get_prepared_cases.cache_clear()
    return by_name


def get_failures(statistics):
    failures = statistics.by_backend["kernel"].failures
    return {failure.index: failure for failure in failures if failure.kind == "values"}


def group_combined(parts, hidden):
    """Group the `values` failures of a kernel that has the faults of all `parts`."""
    failures = {}
    for part in parts:
        for index, failure in get_failures(part).items():
            matching = [] if index in failures else failure.matching
            failures[index] = replace(
                failure,
                matching=[name for name in matching if name not in hidden],
                failing=[name for name in failure.failing if name not in hidden],
            )
    passed = set.intersection(*(set(part.by_backend["kernel"].passed_indexes) for part in parts))
    combined = BackendStatistics(failures=list(failures.values()), passed_indexes=sorted(passed))
    return find_failure_groups(replace(parts[0], by_backend={"kernel": combined}))


def find_main_group(groups, indexes):
    sizes = [sum(failure.index in indexes for failure in group.failures) for group in groups]
    return sizes.index(max(sizes)) if max(sizes) >= MIN_PURITY * len(indexes) else None


def score_faults(by_name, scores):
    indexes = {name: set(get_failures(statistics)) for name, statistics in by_name.items()}
    names = [name for name in by_name if len(indexes[name]) >= MIN_FAILURES]
    for name in names:
        for hidden in ([], [name]):
            groups = group_combined([by_name[name]], hidden)
            scores[f"one fault, {len(hidden)} hidden"]["split" if groups[1:] else "whole"] += 1
    for pair in combinations(names, 2):
        exclusive = [indexes[a] - indexes[b] for a, b in (pair, pair[::-1])]
        if min(map(len, exclusive)) < MIN_FAILURES:
            continue
        for hidden in ((), pair[1:], pair):
            groups = group_combined([by_name[name] for name in pair], hidden)
            main = {find_main_group(groups, each) for each in exclusive}
            result = "separated" if len(main - {None}) == 2 else "mixed"
            scores[f"two faults, {len(hidden)} hidden"]["split" if groups[2:] else result] += 1


def print_scores(faults_per_op):
    scores = {
        f"{subject}, {count} hidden": Counter()
        for subject, counts in (("one fault", range(2)), ("two faults", range(3)))
        for count in counts
    }
    for by_name in faults_per_op:
        score_faults(by_name, scores)
    for label, counts in scores.items():
        print(f"{label}: {dict(sorted(counts.items()))}")


if __name__ == "__main__":
    print_scores(map(collect_faults, OPS))
