"""A reproducer script for Node.js, for findings of TensorFlow.js."""

import json

import numpy as np

from conformance.core.dtypes import view_real_parts
from conformance.oracle.accepted import AcceptedValues, Interval
from conformance.report.decoded_finding import DecodedFinding

_REFUSAL_CHECK = [
    "// The input is invalid, so it must be refused; a trap is no refusal.",
    "assert.throws(run, (e) => e instanceof Error && !(e instanceof WebAssembly.RuntimeError));",
]


def render_javascript(decoded: DecodedFinding, program: str) -> str:
    """Return the script for `decoded`. `program` defines `run` and the promise `ready`."""
    check = (
        _REFUSAL_CHECK
        if decoded.must_refuse
        else _format_output_check(decoded.accepted, decoded.tolerance)
    )
    lines = ['const assert = require("node:assert");', *check, 'console.log("passed");']
    body = "".join(f"  {line}\n" for line in lines)
    return f"{program}\nready.then(() => {{\n{body}}});\n"


def _format_output_check(accepted: AcceptedValues | None, tolerance: float) -> list[str]:
    lines = ["const output = run();", "const actual = Array.from(output.dataSync());"]
    if accepted is None:
        return lines
    lines += [
        f'assert.strictEqual(output.dtype, "{accepted.dtype}");',
        f"assert.deepStrictEqual(output.shape, {list(accepted.shape)});",
    ]
    if isinstance(accepted, Interval):
        lines.append(f"const low = {_format_numbers(accepted.low - tolerance)};")
        lines.append(f"const high = {_format_numbers(accepted.high + tolerance)};")
        test = "low[i] <= actual[i] && actual[i] <= high[i]"
        if np.isnan(accepted.low).any():
            test = f"isNaN(low[i]) ? isNaN(actual[i]) : {test}"
    else:
        choices = dict.fromkeys(
            _format_numbers(view_real_parts(each)) for each in accepted.candidates
        )
        lines.append(f"const accepted = [{', '.join(choices)}];")
        close = f" || Math.abs(actual[i] - values[i]) <= {tolerance}" if tolerance else ""
        test = f"accepted.some((values) => Object.is(actual[i], values[i]){close})"
    if accepted.free is not None and accepted.free.any():
        lines.append(f"const free = {_format_numbers(accepted.free)}; // Any value is valid.")
        test = f"free[i] || ({test})"
    count = int(np.prod(accepted.shape)) * (2 if accepted.dtype.kind == "c" else 1)
    return [
        *lines,
        f"for (let i = 0; i < {count}; i++) {{",
        f"  assert({test}, `element ${{i}} of [${{actual}}] is wrong`);",
        "}",
    ]


def _format_numbers(array: np.ndarray) -> str:
    """Python's JSON spells NaN and the infinities as JavaScript does."""
    return json.dumps(array.astype(np.float64).ravel().tolist())
