"""What a run did not test."""

from collections import Counter

from conformance.backends.catalog import BACKENDS, REFERENCE, strip_release
from conformance.core.case import GRAPH
from conformance.report.matrix import THIN_SHARE, is_thin
from conformance.report.wording import format_count, format_list
from conformance.results.schema import Results

_NAMED_CELLS = 3


def describe_gaps(results: Results) -> list[str]:
    """Return one sentence per kind of gap: missing ops, thin cells and small case counts."""
    counts = [count for count in results.counts if count.backend != REFERENCE]
    sentences = []
    if empty := [count for count in counts if not count.checks]:
        tested_ops = {count.op for count in counts if count.checks}
        untested_ops = sorted({count.op for count in empty} - tested_ops)
        by_backend = Counter(count.backend for count in empty).most_common()
        sentences.append(
            f"{len(empty):,} of {len(counts):,} cells have no check: "
            + format_list([f"{format_count(n, 'op')} on {name}" for name, n in by_backend])
            + (f". No backend ran {format_list(untested_ops)}." if untested_ops else ".")
        )
    if thin := sorted(filter(is_thin, counts), key=lambda count: count.checks / count.cases):
        named = [f"{c.op} on {c.backend} ({c.checks:,} of {c.cases:,})" for c in thin]
        sentences.append(
            f"In {format_count(len(thin), 'cell')}, over {1 - THIN_SHARE:.0%} of the cases are "
            f"unsupported: {format_list(named, _NAMED_CELLS)}."
        )
    most_cases: Counter[str] = Counter()
    for count in counts:
        most_cases[count.op] = max(most_cases[count.op], count.cases)
    compiling = [
        count.backend
        for count in counts
        if count.op != GRAPH
        and 0 < count.checks <= count.cases < most_cases[count.op] / 2
        and (backend := BACKENDS.get(strip_release(count.backend)))
        and backend.compiles
    ]
    if compiling:
        sentences.append(
            f"Each case costs a compilation on {format_list(list(dict.fromkeys(compiling)))}, "
            "so fewer cases run there. --cases gives every backend the same number."
        )
    return sentences
