"""The judge, for users' own tests."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from conformance.core.case import Case
from conformance.core.errors import ConformanceError
from conformance.core.outcome import Outcome
from conformance.evaluation.case_files import format_json_line
from conformance.evaluation.case_format import encode_case
from conformance.evaluation.judge import judge_outcome
from conformance.evaluation.prepared_case import PreparedCase
from conformance.oracle.comparison import Discrepancy

_MAX_CASE_CHARACTERS = 4000


def judge(case: Case, output: ArrayLike, *, tolerance: float = 0) -> Discrepancy | None:
    """None if the op's rule accepts the output; else its `kind` and `detail` say what is wrong.

    `tolerance` is an accuracy budget, as in `--tolerance`. For a graph, `output` is a list with one
    array per name in `case.outputs`, or the only array.
    """
    if not tolerance >= 0:
        raise ConformanceError(f"tolerance must be at least 0, got {tolerance}")
    prepared = PreparedCase(case)
    if prepared.is_valid and prepared.accepted is None:
        raise ConformanceError(
            f"the reference {case.op} failed on this case: {prepared.reference_outcome.message}"
        )
    is_list = case.is_graph and isinstance(output, list | tuple)
    outputs = tuple(map(np.asarray, cast(Sequence[ArrayLike], output) if is_list else [output]))
    if not outputs:
        raise ConformanceError(f"output is empty; the graph returns {list(case.outputs)}")
    return judge_outcome(prepared, Outcome("ok", outputs), tolerance)


def assert_conforms(case: Case, output: ArrayLike, *, tolerance: float = 0) -> None:
    """Raise an AssertionError, with the case, unless the op's rule accepts the output."""
    __tracebackhide__ = True
    if discrepancy := judge(case, output, tolerance=tolerance):
        raise AssertionError(f"{case.op} {discrepancy.detail}\n{format_case_line(case)}")


def format_case_line(case: Case) -> str:
    line = format_json_line(encode_case(case))
    return f"case: {line if len(line) <= _MAX_CASE_CHARACTERS else 'too long to print'}"
