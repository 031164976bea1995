"""A known finding must not hide a second fault inside its region."""

from dataclasses import replace
from functools import lru_cache
from itertools import islice
from operator import attrgetter

import numpy as np
import pytest

from conformance.backends.catalog import get_backend
from conformance.config.settings import Settings
from conformance.core.conditions import satisfies_condition
from conformance.evaluation.case_stream import CaseStream
from conformance.evaluation.prepared_case import PreparedCase
from conformance.execution.checks import check_case
from conformance.execution.session import Session
from conformance.faults.matching import get_diagnosis_models, predict_output
from conformance.known import SHIPPED, load_known
from conformance.known.bounds import find_missing_bound

# In their regions the output comes from stray memory or signed overflow, so it is not checked.
UNDEFINED_OUTPUT = {
    "converter-conv-transpose-scalar-bias-overread",
    "converter-dynamic-gelu-infinity",
    "converter-slice-ellipsis-int64",
    "litert-reduce-int16-accumulator",
    "litert-reverse-no-axes",
    "litert-sum-no-terms",
    "litert-slice-empty-ellipsis-new-axis",
    "litert-stablehlo-gather-implicit-vector-axis",
    "litert-transpose-scalar",
    "tfjs-wasm-crop-overflowing-box",
    "tfjs-wasm-matmul-no-terms",
    "tfjs-wasm-pad-rank",
    *(f"tfjs-{op}-negative-size" for op in ("conv", "max-pool", "average-pool")),
    *(f"tfjs-wasm-{op}-window-exceeds-input" for op in ("conv", "max-pool", "average-pool")),
    "tf-gather-nd-int16-count",
    "tf-xla-graph-dynamic-space-batch",
    "tf-xla-graph-dynamic-space-batch-cast",
    "tf-xla-graph-dynamic-update-size",
    "xnnpack-depth-to-space-empty",
    *(entry.id for entry in load_known(SHIPPED) if entry.id.startswith("tf-xla-dynamic-")),
}
ENTRIES = [
    entry
    for entry in load_known(SHIPPED)
    if {"values", "shape"} & set(entry.kinds) and entry.id not in UNDEFINED_OUTPUT
]


@pytest.fixture(scope="module")
def session():
    names = sorted({entry.backends[0] for entry in ENTRIES})
    with Session([get_backend(name) for name in names], Settings()) as session:
        yield session


@lru_cache(maxsize=1)
def draw_small_cases(op):
    stream = CaseStream(op, 0, {"elements": {"max": 5000}}, with_invalid=False)
    return [stream.get_case(index) for index in range(400)]


def draw_covered_cases(entry, handshake):
    drawn = [] if entry.pattern else draw_small_cases(entry.op)
    inside = (
        t
        for t in drawn
        if satisfies_condition(entry.when, t.features) and not handshake.get_unsupported_reason(t)
    )
    return [PreparedCase(entry.witness_case), *islice(inside, 4)]


def compute_predictable_mask(entry, prepared, shape):
    """A model leaves open the elements that the kernel reads from outside its input."""
    if entry.pattern:
        return np.ones(shape, bool)
    predicted = entry.predicts and predict_output(
        get_diagnosis_models(entry.op)[entry.predicts], prepared
    )
    if predicted is None or predicted.shape != shape:
        return np.ones(shape, bool)
    return ~np.ma.getmaskarray(predicted)


def iter_second_faults(entry, prepared, output):
    yield "another dtype", np.zeros(output.shape, np.int8 if output.dtype != np.int8 else bool)
    # It could turn a wrong shape into the right one.
    if (*output.shape, 1) != prepared.accepted.shape:
        yield "a new axis", output[..., None]
    yield "a longer axis", np.zeros([n + 7 for n in output.shape[-1:] or [0]], output.dtype)
    other = ~output if output.dtype == bool else np.where(output == 77, 3, 77).astype(output.dtype)
    corruptible = compute_predictable_mask(entry, prepared, output.shape)
    if output.shape == prepared.accepted.shape:
        corruptible = corruptible & prepared.accepted.find_mismatches(other)
        if entry.pattern and output.any() and prepared.accepted.find_mismatches(0 * output).any():
            yield "zeros", np.zeros_like(output)
    positions = np.flatnonzero(corruptible)
    for name, chosen in (("every element", positions), ("one element", positions[-1:])):
        if chosen.size:
            corrupted = output.copy()
            corrupted.flat[chosen] = other.flat[chosen]
            yield f"{name} wrong", corrupted


def test_only_entries_for_undefined_output_lack_a_bound():
    unbounded = {entry.id for entry in load_known(SHIPPED) if find_missing_bound(entry)}
    assert unbounded == UNDEFINED_OUTPUT


@pytest.mark.slow
@pytest.mark.parametrize("entry", sorted(ENTRIES, key=attrgetter("op")), ids=attrgetter("id"))
def test_a_second_fault_inside_the_region_is_new(session, entry):
    backend = entry.backends[0]
    statuses = {}
    for number, prepared in enumerate(
        draw_covered_cases(entry, session.workers[backend].handshake)
    ):
        verdict = check_case(session, prepared, [backend], fresh=[backend])[backend]
        outcome = verdict.outcome
        if verdict.status == "failed" or verdict.reason not in ("", entry.id):
            continue
        if outcome.output is None:
            outcome = prepared.reference_outcome
        for name, output in iter_second_faults(entry, prepared, outcome.output):
            corrupted = replace(outcome, outputs=(np.asarray(output),))
            statuses[number, name] = session.judge_outcome(backend, prepared, corrupted).status
    assert set(statuses.values()) == {"failed"}, [k for k, v in statuses.items() if v != "failed"]
