"""The interface between a Python backend and its worker."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from conformance.worker.protocol import Request


class ReplyError(Exception):
    """Ends a case with a protocol status other than `ok`."""

    def __init__(self, status: str, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class Runtime:
    """`run` gets up to `batch` valid cases at a time, and returns the list of outputs of each."""

    version: str
    ops: dict[str, dict[str, Any]]
    run: Callable[[Sequence[Request]], Sequence[Sequence[Any]]]
    # Whether an exception is the runtime's own way to refuse an input.
    is_refusal: Callable[[Exception], bool]
    batch: int = 1
    # Whether it runs graphs of its ops.
    graphs: bool = field(default=True, kw_only=True)
    # Why each op that is not in `ops` is missing.
    lacks: dict[str, str] = field(default_factory=dict)
    # Public functions that are not ops. The value is the op whose name one misspells, or "".
    ignored_functions: dict[str, str] = field(default_factory=dict)
    # Per dtype that no tensor of a case may have, the reason.
    missing_dtypes: dict[str, str] = field(default_factory=dict)
    # "tflite" or "stablehlo" if `run` takes the requests of `make_model_request`.
    model_format: str | None = None
    # The file that the runtime would be given for a case, and that file's suffix.
    export: Callable[[Request], bytes] | None = None
    export_suffix: str = ""
    # For a case's repro script: Python source that defines `run`, which takes the case's inputs.
    program: Callable[[Request], str] | None = None


def is_raised_in(error: Exception, *packages: str) -> bool:
    """Whether the error comes from inside one of the packages, and not from a lowering."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    modules = [
        type(error).__module__,
        trace.tb_frame.f_globals.get("__name__", "") if trace else "",
    ]
    return any(module.partition(".")[0] in packages for module in modules)
