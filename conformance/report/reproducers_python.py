"""A standalone reproducer script: a backend's program, the inputs, and a check of the result."""

import io

import numpy as np

from conformance.backends.catalog import REFERENCE
from conformance.core.case import Case
from conformance.core.dtypes import is_inexact
from conformance.core.literals import format_dtype, format_literal, get_variable_names
from conformance.evaluation.case_format import decode_case
from conformance.oracle.accepted import AcceptedValues, Candidates, Interval
from conformance.report.decoded_finding import DecodedFinding
from conformance.results.schema import Reproducer

# Larger arrays go into an .npz file beside the script.
_MAX_LITERAL_ELEMENTS = 400
_USER_REFUSALS = "(ValueError, TypeError)"
_RUN_DEFINITION = "def run("


class PythonScript:
    """Renders the script of one finding.

    Args:
        decoded: The finding.
        repro: Its programs, each of which ends with the definition of `run`.
    """

    def __init__(self, decoded: DecodedFinding, repro: Reproducer) -> None:
        self._decoded, self._repro = decoded, repro
        self._stored_arrays: dict[str, np.ndarray] = {}

    def render_source(self) -> str:
        """Return the script's source."""
        finding, case = self._decoded.finding, self._decoded.prepared.case
        imports, lines = ["import numpy as np"], []
        if finding.kind == "hang":
            imports.insert(0, "import faulthandler")
            lines.append(f"faulthandler.dump_traceback_later({self._repro.timeout:g}, exit=True)")
        retained_checks = []
        for number, document in enumerate(finding.earlier_calls, 1):
            call, checks = self._format_earlier_call(number, decode_case(document))
            lines += [*call, ""]
            retained_checks += checks
        lines += self._format_input_assignments(case)
        arguments = ", ".join(get_variable_names(case).values())
        check = self._format_check(f"run({arguments})")
        if finding.kind == "mutates-input":
            snapshot = f"[(a.shape, a.tobytes()) for a in [{arguments}]]"
            check = [f"before = {snapshot}", *check]
            check.append(f'assert before == {snapshot}, "an input was changed"')
        if self._stored_arrays:
            lines.insert(0, 'stored = np.load(__file__.removesuffix(".py") + ".npz")')
        statements = [*lines, *check, *retained_checks, 'print("passed")']
        body = "\n".join([self._join_programs(), *statements, ""])
        if "ml_dtypes." in body:
            imports.insert(0, "import ml_dtypes")
        return "\n".join([*(line for line in imports if line not in body), body])

    def get_data_files(self) -> dict[str, bytes]:
        """Return, by suffix, the files that the rendered script loads besides the case's model."""
        files = {
            f".{number}{each.suffix}": each.model
            for number, each in enumerate(self._repro.earlier, 1)
            if each.model
        }
        if self._stored_arrays:
            archive = io.BytesIO()
            np.savez_compressed(archive, allow_pickle=False, **self._stored_arrays)
            files[".npz"] = archive.getvalue()
        return files

    def _join_programs(self) -> str:
        """Return the distinct preambles, `run1`, `run2`, ... for earlier calls, and `run`."""
        preambles, functions = [], []
        for number, each in [*enumerate(self._repro.earlier, 1), ("", self._repro)]:
            preamble, _, function = (each.program or "").rpartition(_RUN_DEFINITION)
            if number and each.model:
                function = function.replace(f'("{each.suffix}")', f'(".{number}{each.suffix}")')
            preambles.append(preamble)
            functions.append(f"def run{number}({function.rstrip()}\n")
        return "".join(dict.fromkeys(preambles)) + "\n".join(functions)

    def _format_earlier_call(self, number: int, case: Case) -> tuple[list[str], list[str]]:
        """Return the statements of an earlier call, and those that check its output afterwards."""
        lines = [f"# Earlier call {number}.", *self._format_input_assignments(case, f"_{number}")]
        call = f"run{number}({', '.join(get_variable_names(case).values())})"
        if case.expects_error:
            handler = ["except Exception as error:", '    print("refused:", error)']
            return [*lines, "try:", f"    {call}", *handler], []
        if case.is_graph:
            return [*lines, call], []
        output, copy = f"output{number}", f"output{number}_bytes"
        lines += [f"{output} = np.asarray({call})", f"{copy} = {output}.tobytes()"]
        message = f"the output of call {number} was overwritten"
        return lines, [f'assert {output}.tobytes() == {copy}, "{message}"']

    def _format_input_assignments(self, case: Case, key_suffix: str = "") -> list[str]:
        variables = get_variable_names(case)
        return [
            self._format_assignment(variables[name], x, key_suffix)
            for name, x in case.inputs.items()
        ]

    def _format_assignment(self, variable: str, array: np.ndarray, key_suffix: str = "") -> str:
        array, key = np.asarray(array), variable + key_suffix
        if array.size <= _MAX_LITERAL_ELEMENTS:
            return f"{variable} = {format_literal(array)}"
        if array.dtype.kind != "V":
            self._stored_arrays[key] = array
            return f'{variable} = stored["{key}"]'
        # The .npz format has no bfloat16.
        self._stored_arrays[key] = array.view(np.uint16)
        return f'{variable} = stored["{key}"].view({format_dtype(array.dtype)})'

    def _format_check(self, call: str) -> list[str]:
        decoded, refusal = self._decoded, self._repro.refusal
        finding, case = decoded.finding, decoded.prepared.case
        if decoded.must_refuse:
            is_user_kernel = refusal == "ValueError" and finding.backend != REFERENCE
            return [
                "try:",
                f"    {call}",
                f"except {_USER_REFUSALS if is_user_kernel else refusal} as error:",
                '    print("refused:", error)',
                "else:",
                '    raise AssertionError("this input is invalid, but it was accepted")',
            ]
        if case.is_graph:
            call += f"[{decoded.output_index}]"
        return [f"actual = np.asarray({call})", *self._format_output_check(decoded.accepted)]

    def _format_output_check(self, accepted: AcceptedValues | None) -> list[str]:
        if accepted is None:
            return []
        dtype, shape = format_dtype(accepted.dtype), accepted.shape
        lines = [
            f'assert actual.dtype == {dtype}, f"dtype {{actual.dtype}}, not {accepted.dtype}"',
            f'assert actual.shape == {shape}, f"shape {{actual.shape}}, not {shape}"',
        ]
        if not all(shape):
            return lines
        if isinstance(accepted, Interval):
            lines += self._format_interval_test(accepted, self._decoded.tolerance)
        else:
            lines += self._format_candidates_test(accepted, self._decoded.tolerance)
        if accepted.free is not None and accepted.free.any():
            lines += [
                self._format_assignment("free", accepted.free),
                "matches |= free  # Any value is valid.",
            ]
        message = "wrong at {np.argwhere(~matches).tolist()}:\\n{actual}"
        return [*lines, f'assert matches.all(), f"{message}"']

    def _format_interval_test(self, accepted: Interval, tolerance: float) -> list[str]:
        lines = [
            "# The range that rounding allows for each element.",
            self._format_assignment("low", accepted.low - tolerance),
            self._format_assignment("high", accepted.high + tolerance),
            "matches = (low <= actual.astype(float)) & (actual.astype(float) <= high)",
        ]
        if np.isnan(accepted.low).any():
            lines.append("matches |= np.isnan(low) & np.isnan(actual.astype(float))")
        return lines

    def _format_candidates_test(self, accepted: Candidates, tolerance: float) -> list[str]:
        candidates = list({each.tobytes(): each for each in accepted.candidates}.values())
        test = _format_equality(accepted)
        if tolerance:
            test += f" | (abs(actual.astype(complex) - expected.astype(complex)) <= {tolerance})"
        if len(candidates) == 1:
            return [self._format_assignment("expected", candidates[0]), f"matches = {test}"]
        return [
            "# Each element may match any of these, depending on rounding.",
            self._format_assignment("expected", np.stack(candidates)),
            f"matches = ({test}).any(axis=0)",
        ]


def _format_equality(accepted: Candidates) -> str:
    """Return the simplest exact test for these values: NaN equals NaN, and zeros have signs."""
    if not is_inexact(accepted.dtype):
        return "(actual == expected)"
    values = np.stack(accepted.candidates).astype(np.complex128)
    if accepted.dtype.kind != "c" and not (np.isnan(values) | (values == 0)).any():
        return "(actual == expected)"
    # Strings distinguish -0.0 from 0.0, and have one spelling of NaN.
    wide = "complex" if accepted.dtype.kind == "c" else "float"
    return f"(actual.astype({wide}).astype(str) == expected.astype({wide}).astype(str))"
