"""The releases of a runtime in which a case's verdict changes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import Literal, NamedTuple

from conformance.backends.catalog import get_backend
from conformance.backends.environments import InstallError
from conformance.config.settings import Settings
from conformance.core.errors import ConformanceError
from conformance.evaluation.prepared_case import PreparedCase
from conformance.execution.checks import check_cases
from conformance.execution.session import Session

# A release can take a gigabyte, so the search for a first failing one is bounded.
MAX_PASSING_RELEASES = 12


@dataclass(frozen=True)
class ReleaseResult:
    """The result of the case on one release. Failures with different causes are unequal."""

    status: Literal["passes", "fails", "unsupported", "unavailable"]
    cause: tuple[str, ...] = ()
    detail: str = field(default="", compare=False)


class Span(NamedTuple):
    """Consecutive releases with equal results. `first` and `last` were both tested."""

    first: str
    last: str
    result: ReleaseResult


class FaultRange(NamedTuple):
    """The releases that have one fault. Those in `before` and `after` are inconclusive."""

    last_good: str | None
    before: list[Span]
    bad: list[Span]
    after: list[Span]
    first_good: str | None


def check_release(name: str, prepared: PreparedCase, settings: Settings) -> ReleaseResult:
    """Run `prepared` on the backend `name`, which has the form `NAME@VERSION`."""
    try:
        backend = get_backend(name)
    except InstallError as error:
        return ReleaseResult("unavailable", detail=str(error).removeprefix(f"{name} "))
    with Session([backend], settings) as session:
        try:
            verdict = check_cases(session, [prepared])[0][name]
        except ConformanceError as error:
            return ReleaseResult("unavailable", detail=str(error).removeprefix(f"{name} "))
    if verdict.discrepancy:
        discrepancy = verdict.discrepancy
        # A known finding's id tells it from another fault of the same kind.
        return ReleaseResult(
            "fails",
            (discrepancy.kind, discrepancy.signature, verdict.reason),
            verdict.format_summary(),
        )
    if verdict.status == "passed":
        return ReleaseResult("passes", detail="passes")
    return ReleaseResult("unsupported", detail=verdict.format_summary())


def bisect_releases(
    versions: Sequence[str],
    probe_release: Callable[[str], ReleaseResult],
    *,
    first: Sequence[str] = (),
) -> dict[str, ReleaseResult]:
    """Call `probe_release` on `versions` until each change of result is between adjacent releases.

    The releases `first` are always tested. Returns the tested releases, oldest first.
    """
    tested: dict[int, ReleaseResult] = {}
    for index in dict.fromkeys([*map(versions.index, first), len(versions) - 1, 0]):
        tested[index] = probe_release(versions[index])
    while (chosen := _select_next_index(tested)) is not None:
        tested[chosen] = probe_release(versions[chosen])
    return {versions[index]: tested[index] for index in sorted(tested)}


def _select_next_index(tested: dict[int, ReleaseResult]) -> int | None:
    gaps = [(low, high) for low, high in pairwise(sorted(tested)) if high - low > 1]
    chosen = [gap for gap in gaps if not _is_gap_resolved(tested[gap[0]], tested[gap[1]])]
    statuses = [result.status for result in tested.values()]
    if not chosen and "fails" not in statuses and statuses.count("passes") < MAX_PASSING_RELEASES:
        # The fault may have come and gone between two releases that pass.
        chosen = [gap for gap in gaps if tested[gap[0]].status == "passes"]
    if not chosen:
        return None
    low, high = max(chosen[::-1], key=lambda gap: gap[1] - gap[0])
    return (low + high) // 2


def _is_gap_resolved(older: ReleaseResult, newer: ReleaseResult) -> bool:
    if older.status == "unavailable":
        # An unavailable release is inconclusive, but older ones also lack what `newer` lacks.
        return newer.status == "unsupported"
    return older == newer


def group_into_spans(tested: dict[str, ReleaseResult]) -> list[Span]:
    groups = (list(versions) for _, versions in groupby(tested, tested.__getitem__))
    return [Span(versions[0], versions[-1], tested[versions[-1]]) for versions in groups]


def find_fault_range(spans: Sequence[Span], index: int) -> FaultRange:
    """Return the range of the fault of `spans[index]`. Only a passing release ends it."""
    passing = [i for i, span in enumerate(spans) if span.result.status == "passes"]
    start = max((i + 1 for i in passing if i < index), default=0)
    stop = min((i for i in passing if i > index), default=len(spans))
    bad = [i for i in range(start, stop) if spans[i].result == spans[index].result]
    return FaultRange(
        spans[start - 1].last if start else None,
        list(spans[start : bad[0]]),
        [spans[i] for i in bad],
        list(spans[bad[-1] + 1 : stop]),
        spans[stop].first if stop < len(spans) else None,
    )
