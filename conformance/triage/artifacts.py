"""Collects from running workers a finding's picture and the parts of its reproducer."""

import subprocess
from collections.abc import Callable, Sequence

import numpy as np

from conformance.backends.catalog import REFERENCE, Backend
from conformance.core.case import Case
from conformance.evaluation.prepared_case import PreparedCase
from conformance.evaluation.verdict import Verdict
from conformance.execution.checks import check_case
from conformance.execution.session import Session
from conformance.ops.image_features import is_image_op
from conformance.ops.image_variants import generate_image_variants, get_source_image_index
from conformance.oracle.accepted import Candidates
from conformance.results.schema import Picture, Reproducer
from conformance.triage.examples import format_call, get_expected_output
from conformance.triage.images import Levels, render_heat_map

_PICTURED_KINDS = ("values", "shape")
# With this share of its pixels wrong, no further image variant is tried.
_SUFFICIENT_WRONG_SHARE = 0.05
_MAX_PIXELS = 400 * 400
# These do not indicate an out-of-bounds write, so a slow worker is not restarted.
_NON_CORRUPTING_KINDS = ("values", "shape", "dtype", "error")


def run_isolated_case(
    session: Session, prepared: PreparedCase, names: Sequence[str], suspects: Sequence[str]
) -> dict[str, Verdict]:
    """Run a case that `suspects` are likely to fail, and leave no corrupted process running."""
    restartable_names = [name for name in suspects if session.workers[name].starts_quickly]
    verdicts = check_case(session, prepared, names, fresh=restartable_names)
    for name in names:
        if (discrepancy := verdicts[name].discrepancy) and (
            name in restartable_names or discrepancy.kind not in _NON_CORRUPTING_KINDS
        ):
            session.workers[name].stop()
    return verdicts


def collect_reproducer(
    session: Session, prepared: PreparedCase, backend: str, earlier_calls: Sequence[Case] = ()
) -> Reproducer:
    """Ask the worker of `backend` for the programs and models of `earlier_calls` and `prepared`."""
    if backend == REFERENCE:
        return Reproducer(refusal="ValueError", timeout=session.settings.timeout)
    worker = session.workers[backend]
    program, model = worker.export_program(prepared), worker.export_model(prepared)
    return Reproducer(
        program,
        _generate_javascript(worker.backend, prepared, session.settings.timeout),
        model,
        worker.handshake.export_suffix if model else "",
        "Exception" if worker.backend.is_builtin else "ValueError",
        session.settings.timeout,
        [collect_reproducer(session, PreparedCase(case), backend) for case in earlier_calls],
    )


def _generate_javascript(backend: Backend, prepared: PreparedCase, timeout: float) -> str | None:
    if backend.javascript_generator is None:
        return None
    node, _, *arguments = backend.launch_spec["command"]
    command = [node, backend.javascript_generator, *arguments]
    try:
        process = subprocess.run(
            command,
            input=prepared.encoded_request,
            capture_output=True,
            timeout=timeout,
            check=True,
        )
    except subprocess.SubprocessError:
        return None
    return process.stdout.decode()


def collect_picture(
    session: Session,
    prepared: PreparedCase,
    backend: str,
    kind: str,
    names: Sequence[str],
    shows_fault: Callable[[PreparedCase, Verdict], bool],
) -> Picture | None:
    """The case's settings on the test image; None unless the same fault shows there.

    `names` are the backends to run: `backend`, or the witnesses against the reference.
    """
    if kind not in _PICTURED_KINDS or not is_image_op(prepared.op) or prepared.shape is None:
        return None
    levels = Levels.from_array(prepared.case.inputs["x"])

    def render_input(shape: tuple[int, ...]) -> np.ndarray:
        x = levels.render_batch(shape)
        if prepared.features.get("nonfinite"):
            x[:, shape[1] // 3, shape[2] // 3] = np.inf
        return x

    pictures = []
    for case in generate_image_variants(prepared.case, prepared.shape, render_input):
        variant = PreparedCase(case)
        verdicts = run_isolated_case(session, variant, names, names)
        outcome = verdicts[backend].outcome
        if outcome and shows_fault(variant, verdicts[backend]):
            expected = get_expected_output(variant, verdicts, backend)
            if picture := _render_picture(variant, levels, expected, outcome.output, backend):
                pictures.append(picture)
                if picture.wrong_share >= _SUFFICIENT_WRONG_SHARE:
                    break
    return max(pictures, key=lambda picture: picture.wrong_share, default=None)


def _render_picture(
    prepared: PreparedCase,
    levels: Levels,
    expected: np.ndarray | None,
    actual: np.ndarray | None,
    backend: str,
) -> Picture | None:
    if expected is None or actual is None or not (_is_drawable(expected) and _is_drawable(actual)):
        return None
    order = (0, 2, 3, 1) if prepared.case.attrs.get("layout") == "NCHW" else (0, 1, 2, 3)
    x = prepared.case.inputs["x"].transpose(order)
    image_index, heat_map, largest, share = 0, None, None, 1.0
    if actual.shape == expected.shape:
        accepted = prepared.accepted
        if accepted is None or (backend == REFERENCE and isinstance(accepted, Candidates)):
            accepted = Candidates([expected])
        wrong, error = (
            a.transpose(order)
            for a in (accepted.find_mismatches(actual), accepted.compute_excess(actual))
        )
        image_index = int(wrong.sum((1, 2, 3)).argmax())
        heat_map, largest = render_heat_map(wrong[image_index], error[image_index])
        share = float(wrong[image_index].any(-1).mean())
    images = (
        x[get_source_image_index(prepared.case, image_index)],
        expected.transpose(order)[image_index],
        actual.transpose(order)[image_index],
    )
    input_png, expected_png, actual_png = map(levels.encode_png, images)
    return Picture(
        format_call(prepared.case),
        input_png,
        expected_png,
        actual_png,
        heat_map,
        round(share, 4),
        largest,
    )


def _is_drawable(output: np.ndarray) -> bool:
    return output.ndim == 4 and output.size > 0 and max(output.shape) ** 2 <= _MAX_PIXELS
