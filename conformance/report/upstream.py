"""docs/upstream-faults.md. To renew it: python -m conformance.report.upstream > that file."""

import sys
from collections.abc import Iterable

import numpy as np

from conformance.core.case import Case
from conformance.core.conditions import format_condition
from conformance.evaluation.prepared_case import PreparedCase
from conformance.graphs.patterns import format_pattern
from conformance.known import SHIPPED, KnownFinding, count_causes, load_known
from conformance.known.bounds import find_missing_bound
from conformance.report import wording
from conformance.report.harm import HARM_TITLES, Harm

_INTRODUCTION = """\
# Upstream faults

The suite knows {cause_count} faults of the runtimes. They count as known and do not fail a run; see
[known findings](known-findings.md). A fault that shows in several ops or ways counts once, and has
an entry for each: {entry_count} in all. A difference that a runtime's own documentation or tests
prescribe is an unsupported case, and is not listed.

The most harmful faults come first. A fault counts as one that models meet if its witness has usual
dtypes, at most 5 axes, no empty tensor and no extreme value.

To get a script that shows a fault, run its op on its backend and look in `reports/repro/`:

```sh
conformance run --op pad --backend litert
```

This page is generated from `conformance/known/*.toml`, and a test checks that it is current:

```sh
python -m conformance.report.upstream > docs/upstream-faults.md
```
"""


_MODEL_DTYPES = ("float32", "float16", "int8", "uint8", "int16", "int32", "int64", "bool")
_MAX_MODEL_RANK = 5
_MAX_MODEL_INTEGER = 1 << 15
_MODEL_MAGNITUDES = (1e-6, 1e6)
_SECTIONS = (
    "Wrong results and crashes on inputs that models have",
    "Wrong results and crashes on unusual inputs",
    *(HARM_TITLES[harm] for harm in list(Harm)[1:]),
)


def render_upstream_faults(entries: Iterable[KnownFinding]) -> str:
    """Return the page for `entries`, with the most harmful first."""
    ordered = sorted(entries, key=lambda entry: (_is_tfjs_only(entry), entry.op, entry.id))
    sections: dict[str, list[str]] = {title: [] for title in _SECTIONS}
    for entry in ordered:
        sections[_choose_section(entry)].append(_render_row(entry))
    lines = [
        _INTRODUCTION.format(cause_count=count_causes(ordered), entry_count=len(ordered)).rstrip()
    ]
    for title, rows in sections.items():
        lines += ["", f"## {title}", "", "| op | backends | effect | when | what happens | id |"]
        lines += ["| --- | --- | --- | --- | --- | --- |", *rows]
    return "\n".join([*lines, ""])


def _is_tfjs_only(entry: KnownFinding) -> bool:
    return all(name.startswith("tfjs") for name in entry.backends)


def _choose_section(entry: KnownFinding) -> str:
    case = entry.witness_case
    if not PreparedCase(case).is_valid:
        return HARM_TITLES[Harm.INVALID_INPUT]
    if entry.kinds == ["error"]:
        return HARM_TITLES[Harm.REFUSES_VALID_INPUT]
    if entry.kinds == ["values"] and (
        entry.max_error == 0 or "negative_zero" in (entry.predicts or "")
    ):
        return HARM_TITLES[Harm.SIGN_OF_ZERO]
    return _SECTIONS[0] if _is_like_a_model(case) else _SECTIONS[1]


def _is_like_a_model(case: Case) -> bool:
    """Whether `case` has no empty or rare tensor type, and no extreme value or attribute."""
    for x in case.inputs.values():
        if x.dtype.name not in _MODEL_DTYPES or x.ndim > _MAX_MODEL_RANK or not x.size:
            return False
        values = x.astype(np.float64)
        magnitudes = abs(values[(values != 0) | np.signbit(values)])
        if not ((magnitudes >= _MODEL_MAGNITUDES[0]) & (magnitudes <= _MODEL_MAGNITUDES[1])).all():
            return False
    attrs = [np.ravel(value) for node in case.nodes for value in node.attrs.values()]
    is_extreme = any(
        x.dtype.kind in "if" and not (abs(x) < _MAX_MODEL_INTEGER).all() for x in attrs
    )
    return not is_extreme and not PreparedCase(case).features.get("empty_output")


def _render_row(entry: KnownFinding) -> str:
    sentences = entry.explanation.split()
    if entry.cause:
        sentences.append(f"Shared cause: `{entry.cause}`.")
    if find_missing_bound(entry):
        sentences.append("These cases are not checked.")
    cells = [
        f"`{entry.op}`",
        ", ".join(entry.backends),
        " or ".join(map(wording.format_kind, entry.kinds)),
        format_condition(entry.when) or format_pattern(entry.witness_case),
        " ".join(sentences),
        f"`{entry.id}`",
    ]
    escapes = str.maketrans({"|": r"\|", "*": r"\*", "<": "&lt;"})
    return f"| {' | '.join(cell.translate(escapes) for cell in cells)} |"


if __name__ == "__main__":
    sys.stdout.write(render_upstream_faults(load_known(SHIPPED)))
