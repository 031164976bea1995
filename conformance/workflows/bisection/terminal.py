"""What `conformance bisect` prints."""

from collections.abc import Sequence

from conformance.workflows.bisection.search import (
    FaultRange,
    ReleaseResult,
    Span,
    find_fault_range,
    group_into_spans,
)


def format_bisection(
    name: str, tested: dict[str, ReleaseResult], release_count: int, start: str | None
) -> list[str]:
    """Describe the fault of the release `start` if it fails, or else of the newest that does."""
    spans = group_into_spans(tested)
    width = max(len(_format_span(span)) for span in spans)
    lines = [f"{name}: tried {len(tested)} of {release_count} releases"]
    lines += [f"  {_format_span(span):{width}}  {span.result.detail}" for span in spans]
    failing = [version for version, result in tested.items() if result.status == "fails"]
    if failing:
        version_of_interest = start if start in failing else failing[-1]
        index = (
            len(
                group_into_spans(
                    dict(list(tested.items())[: list(tested).index(version_of_interest) + 1])
                )
            )
            - 1
        )
        return lines + _format_fault_range(find_fault_range(spans, index))
    if any(result.status == "passes" for result in tested.values()):
        hint = f"; name one that fails as {name}@VERSION, or give --every" * (
            len(tested) < release_count
        )
        lines.append(f"No release that was tried fails this case{hint}.")
    return lines


def _format_fault_range(fault_range: FaultRange) -> list[str]:
    if fault_range.last_good:
        origin = f"{fault_range.last_good} passes{_format_inconclusive(fault_range.before)}"
    elif any(span.result.status == "fails" for span in fault_range.before):
        origin = "older releases fail for another reason, which may hide this fault"
    else:
        origin = "no older release could be tested"
    lines = [f"first bad release: {fault_range.bad[0].first} ({origin})"]
    inconclusive = _format_inconclusive(fault_range.after)
    last_bad = f"the last with this fault is {fault_range.bad[-1].last}{inconclusive}"
    if fault_range.first_good:
        return [*lines, f"first good release: {fault_range.first_good} ({last_bad})"]
    if fault_range.after:
        return [*lines, f"first good release: none ({last_bad})"]
    return [*lines, f"first good release: none yet ({fault_range.bad[-1].last}, the newest, fails)"]


def _format_inconclusive(spans: Sequence[Span]) -> str:
    return f"; {', '.join(map(_format_span, spans))} cannot tell" if spans else ""


def _format_span(span: Span) -> str:
    return span.first if span.first == span.last else f"{span.first} to {span.last}"
