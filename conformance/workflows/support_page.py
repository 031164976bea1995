"""Generates docs/support.md from the op specifications and the backends' handshakes."""

import sys
from collections.abc import Iterable, Mapping

from conformance.backends.catalog import BACKENDS, get_backend
from conformance.backends.handshake import Handshake
from conformance.config.settings import Settings
from conformance.execution.session import Session
from conformance.ops import get_op, get_op_names
from conformance.ops.spec import REQUIRED, OpSpec
from conformance.workflows.audit.builtins import BUILTINS

_INTRODUCTION = """\
# Ops and their support

This page is generated from the op specifications and from what each backend declares, and a test
checks that it is current:

```sh
python -m conformance.workflows.support_page > docs/support.md
```

## Ops

[The ops](ops.md) gives their meaning. A constraint is listed if a run generates cases that violate
it. The builtins are those that [`audit`](audit.md) reads as the op.
"""
_SUPPORT_INTRODUCTION = """
## Support

● is one kernel of the runtime, and ○ a composition of its ops. `conformance backends` also lists
the dtypes, ranks and attributes that each backend excludes, with the reasons.
"""


def render_support_page(handshakes: Mapping[str, Handshake]) -> str:
    """Return the page, given each backend's handshake by name."""
    ops = sorted(map(get_op, get_op_names()), key=lambda op: op.family)
    op_rows = [
        [
            op.family,
            f"`{_format_signature(op)}`",
            ", ".join(f"`{label}`" for label in op.invalidators),
            ", ".join(name for name, builtin in BUILTINS.items() if builtin.op == op.name),
        ]
        for op in ops
    ]
    marks = {"native": "●", "composed": "○"}
    support_rows = [
        [
            f"`{op.name}`",
            *(marks[h.ops[op.name].how] if op.name in h.ops else "" for h in handshakes.values()),
        ]
        for op in ops
    ]
    return "\n".join(
        [
            _INTRODUCTION,
            *_render_table(["family", "signature", "constraints", "TFLite builtins"], op_rows),
            _SUPPORT_INTRODUCTION,
            *_render_table(["op", *handshakes], support_rows),
            "",
        ]
    )


def _format_signature(op: OpSpec) -> str:
    inputs = op.input_names or ["*xs"]
    attrs = [
        name if value is REQUIRED else f"{name}={value!r}" for name, value in op.defaults.items()
    ]
    attrs += ["quantization=None"] * op.takes_quantization
    separator = ["*"] if attrs and op.input_names else []
    return f"{op.name}({', '.join([*inputs, *separator, *attrs])})"


def _render_table(header: list[str], rows: Iterable[list[str]]) -> list[str]:
    return [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]


def collect_handshakes() -> dict[str, Handshake]:
    """Start every built-in backend, and return its handshake by name."""
    with Session(list(map(get_backend, BACKENDS)), Settings()) as session:
        return {name: worker.handshake for name, worker in session.workers.items()}


if __name__ == "__main__":
    sys.stdout.write(render_support_page(collect_handshakes()))
