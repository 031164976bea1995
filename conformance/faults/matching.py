"""Finds the fault models that give the same output as a failing backend."""

from collections.abc import Iterable, Sequence
from functools import cache, cached_property

import ml_dtypes
import numpy as np

from conformance.core.dtypes import is_integer
from conformance.evaluation.prepared_case import PreparedCase
from conformance.faults import get_fault_models
from conformance.faults.attributes import make_attribute_faults
from conformance.faults.model import RETIRED_FAULT_NAMES, FaultModel, OpCall
from conformance.ops import get_op
from conformance.oracle.accepted import Interval, compare_bits, compute_distance
from conformance.oracle.comparison import Discrepancy

DIAGNOSED_KINDS = ("values", "shape", "dtype")
# Where a kernel may round a sample point to the other pixel, its model may not have.
_AMBIGUOUS_SHARE = 0.1
# The error of a blend due to float32 sample points, relative to the pixels' magnitude.
_POINT_ROUNDING_SHARE = 1e-3
# Of each block of consecutive cases, only the first few failures are diagnosed.
_BLOCK_LENGTH, SAMPLED_FAILURE_COUNT = 100, 10
# Each model recomputes the output. So a large case is diagnosed only as the first failure of a
# longer block, and a still larger one never.
_LARGE_ELEMENTS, _LARGE_BLOCK_LENGTH, _MAX_ELEMENTS = 30_000, 400, 300_000


def is_sampled(index: int, earlier: Sequence[int], element_count: int) -> bool:
    """Whether a failure is diagnosed, given the rising indexes of the failures before it.

    A rare fault has all its failures diagnosed, and a common one costs no more than a rare one.
    A shard or a chunk knows of fewer earlier failures, so it diagnoses all that a whole run would.
    """
    if element_count > _LARGE_ELEMENTS:
        is_first = not earlier or earlier[-1] // _LARGE_BLOCK_LENGTH != index // _LARGE_BLOCK_LENGTH
        return is_first and element_count <= _MAX_ELEMENTS
    return (
        len(earlier) < SAMPLED_FAILURE_COUNT
        or earlier[-SAMPLED_FAILURE_COUNT] // _BLOCK_LENGTH != index // _BLOCK_LENGTH
    )


@cache
def get_diagnosis_models(op_name: str) -> dict[str, FaultModel]:
    """Return by name the attribute faults of `op_name`, then its registered fault models.

    Of models that fit equally well the first is named, so a special case precedes its general one.
    """
    op = get_op(op_name)
    retired = (
        FaultModel(name, "is right", OpCall.run_reference, when=lambda call: False)
        for name in RETIRED_FAULT_NAMES.get(op_name, ())
    )
    return {
        model.name: model
        for model in (*make_attribute_faults(op), *get_fault_models(op.name), *retired)
    }


def predict_output(model: FaultModel, prepared: PreparedCase) -> np.ndarray | None:
    try:
        with np.errstate(all="ignore"):
            inputs, attrs = prepared.case.inputs.values(), prepared.op.get_keywords(prepared.case)
            if not model.when(OpCall(prepared.op, inputs, attrs)):
                return None
            return np.asanyarray(
                model.compute_output(OpCall(prepared.op, (a.copy() for a in inputs), attrs))
            )
    except ValueError, IndexError, ZeroDivisionError:
        return None


def is_predicted(
    model: FaultModel, prepared: PreparedCase, actual: np.ndarray, discrepancy: Discrepancy
) -> bool:
    """Whether the output is exactly what the model predicts, as a known finding requires."""
    predicted = predict_output(model, prepared)
    if predicted is None or (predicted.dtype, predicted.shape) != (actual.dtype, actual.shape):
        return False
    if model.oracle:
        return not model.oracle(prepared.case, actual.shape).find_mismatches(actual).any()
    return not _find_unexplained_elements(prepared, predicted, actual, discrepancy).any()


def match_fault_models(
    prepared: PreparedCase,
    actual: np.ndarray,
    discrepancy: Discrepancy,
    tolerance: float,
    among: Iterable[str] | None = None,
) -> tuple[list[str], list[str]]:
    """Return the names of the models that match `actual`, and of all that fail the case."""
    accepted = prepared.accepted
    assert accepted
    reference_bytes = (
        None
        if prepared.reference_outcome.output is None
        else prepared.reference_outcome.output.tobytes()
    )
    matcher = _ApproximateMatcher(prepared, actual, discrepancy, tolerance)
    matching, failing = [], []
    models = get_diagnosis_models(prepared.op.name)
    for name in models if among is None else among:
        predicted = predict_output(models[name], prepared)
        if predicted is None:
            continue
        if (predicted.dtype, predicted.shape) == (accepted.dtype, accepted.shape):
            values = np.ma.getdata(predicted)
            if (
                values.tobytes() == reference_bytes
                or not (wrong := accepted.find_mismatches(values)).any()
            ):
                if not np.ma.is_masked(predicted):
                    continue
                wrong = np.zeros(values.shape, bool)
            matches = discrepancy.wrong is not None and matcher.matches_values(predicted, wrong)
        else:
            matches = matcher.matches_type(predicted)
        failing.append(name)
        if matches:
            matching.append(name)
    return matching, failing


def _find_unexplained_elements(
    prepared: PreparedCase, predicted: np.ndarray, actual: np.ndarray, discrepancy: Discrepancy
) -> np.ndarray:
    """The elements that differ from the model's, other than where both are right."""
    values = np.ma.getdata(predicted)
    differs = ~compare_bits(values, actual) & ~np.ma.getmaskarray(predicted)
    if discrepancy.wrong is not None and differs.any():
        assert prepared.accepted
        differs = differs & (discrepancy.wrong | prepared.accepted.find_mismatches(values))
    return differs


class _ApproximateMatcher:
    """Like `is_predicted`, but allows the kernel's rounding to differ from the model's."""

    def __init__(
        self, prepared: PreparedCase, actual: np.ndarray, discrepancy: Discrepancy, tolerance: float
    ):
        self._prepared, self._actual, self._discrepancy, self._tolerance = (
            prepared,
            actual,
            discrepancy,
            tolerance,
        )

    def matches_type(self, predicted: np.ndarray) -> bool:
        """Match a `predicted` output of a wrong dtype or shape, which has no accepted values."""
        actual = self._actual
        if (predicted.dtype, predicted.shape) != (actual.dtype, actual.shape):
            return False
        same = compare_bits(np.ma.getdata(predicted), actual) | np.ma.getmaskarray(predicted)
        return bool(self._prepared.op.oracle or same.all())

    @np.errstate(all="ignore")
    def matches_values(self, predicted: np.ndarray, model_wrong: np.ndarray) -> bool:
        actual, wrong, accepted = self._actual, self._discrepancy.wrong, self._prepared.accepted
        assert wrong is not None and accepted
        values, known = np.ma.getdata(predicted), ~np.ma.getmaskarray(predicted)
        mismatches = wrong | model_wrong
        if not (mismatches & known).any():
            # Errors just where the model cannot predict are evidence, unless that is everywhere.
            return bool(known.any() or compare_bits(values, actual).all())
        mismatches &= known
        values, actual_values = values[mismatches], actual[mismatches]
        differs = ~compare_bits(values, actual_values)
        if not differs.any() or not self._prepared.op.oracle:
            return not differs.any()
        if isinstance(accepted, Interval):
            distance = compute_distance(values, actual_values)
            # A prediction that is about as far off as the error itself is no match.
            error = compute_distance(accepted.ideal[mismatches], actual_values.astype(np.float64))
            differs &= (distance > self._rounding_allowance) | (distance > np.max(error) / 4)
        # Taken together, a model's many slight errors would outweigh a kernel's few gross ones.
        sides = wrong[mismatches], model_wrong[mismatches]
        return all(differs[side].sum() <= _AMBIGUOUS_SHARE * side.sum() for side in sides)

    @cached_property
    def _rounding_allowance(self) -> float:
        accepted = self._prepared.accepted
        assert isinstance(accepted, Interval)
        widths = accepted.high - accepted.low
        is_bounded = ~accepted.free & np.isfinite(widths)
        width = np.max(widths, where=is_bounded, initial=0)
        if is_integer(accepted.dtype):
            return max(width, 1) + self._tolerance
        # The right op may be exact on a case where the wrong one rounds.
        size = np.max(accepted.magnitude, where=is_bounded, initial=0)
        unit = max(float(ml_dtypes.finfo(accepted.dtype).eps), _POINT_ROUNDING_SHARE)
        return max(width, size * unit) + self._tolerance
