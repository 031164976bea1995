"""Fault models of the unary elementwise ops and of `softmax`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from conformance.core.case import Case
from conformance.core.dtypes import is_inexact
from conformance.core.tensor import Shape
from conformance.faults import register_fault_models
from conformance.faults.arithmetic import (
    PRECISION_FAULTS,
    REQUANTIZATION_FAULTS,
    get_quantization,
    input_zero_point_ignored,
)
from conformance.faults.model import FaultModel, OpCall, fault_model
from conformance.faults.shared import make_vector_tail_fault
from conformance.oracle.accepted import Interval
from conformance.oracle.rounding import ROUNDOFF
from conformance.oracle.unary import accept_unary
from reference_ops._unary import apply_function

_FLOAT32_MAX = float(np.finfo(np.float32).max)
_Formula = Callable[[np.ndarray], np.ndarray]


def _is_float32(call: OpCall) -> bool:
    return bool(call.x.dtype == np.float32)


def _make_formula_fault(name: str, description: str, formula: _Formula) -> FaultModel:
    """Model a kernel that correctly evaluates another `formula` of the real input."""
    return FaultModel(
        name,
        description,
        lambda call: apply_function(formula, call.x, get_quantization(call)),
        lambda call: call.x.size and (is_inexact(call.x.dtype) or get_quantization(call)),
    )


def _make_float32_fault(name: str, description: str, formula: _Formula) -> FaultModel:
    """Model a kernel whose `formula` goes wrong in float32 arithmetic."""
    return FaultModel(
        name,
        description,
        lambda call: np.asarray(formula(call.x), np.float32),
        lambda call: call.x.size and _is_float32(call),
    )


def _make_range_fault(
    name: str, description: str, is_affected: _Formula, formula: _Formula, *, masked: bool = False
) -> FaultModel:
    """Model a float32 kernel that returns `formula` where `is_affected`, roughly if `masked`."""

    def predict_output(call: OpCall) -> np.ndarray:
        affected = is_affected(call.x)
        values = np.where(affected, formula(call.x.astype(np.float64)), call.run_reference())
        return np.ma.masked_array(values.astype(np.float32), affected & masked)

    @np.errstate(all="ignore")
    def accept_faulty(case: Case, shape: Shape) -> Interval:
        accepted, x = accept_unary(case, shape), case.inputs["x"]
        assert isinstance(accepted, Interval)
        affected = is_affected(x)
        # The faulty results are positive, and have their own rounding error.
        values = np.where(affected, formula(x.astype(np.float64)), np.nan)
        low = np.fmin(accepted.low, values * (1 - 4 * ROUNDOFF))
        high = np.fmax(accepted.high, values * (1 + 4 * ROUNDOFF))
        return replace(accepted, low=low, high=high, free=accepted.free | affected & masked)

    return FaultModel(name, description, predict_output, _is_float32, oracle=accept_faulty)


def _find_log_overflows(x: np.ndarray) -> np.ndarray:
    return np.isnan(x) | (x > 2.0**127.5)


@np.errstate(invalid="ignore")
def _accept_approximate_log(case: Case, shape: Shape) -> Interval:
    accepted = accept_unary(case, shape)
    assert isinstance(accepted, Interval)
    free = accepted.free | _find_log_overflows(case.inputs["x"].astype(np.float32))
    return replace(accepted, low=accepted.low - 1e-7, high=accepted.high + 1e-7, free=free)


@fault_model(
    "exceeds the bound by up to 1e-7, and returns about 88 for NaN and above 2^127.5",
    lambda call: call.x.dtype in (np.float32, np.float16),
    oracle=_accept_approximate_log,
)
def log_without_special_cases(call: OpCall) -> np.ndarray:
    overflows = _find_log_overflows(call.x.astype(np.float32))
    result = call.run_reference()
    return np.ma.masked_array(np.where(overflows, result.dtype.type(88.376), result), overflows)


@fault_model("clamps the stored integers at 0 instead of at the zero point", get_quantization)
def clamp_ignores_zero_point(call: OpCall) -> np.ndarray:
    return call.run_reference(np.asarray(np.maximum(call.x, 0)))


@fault_model("keeps the input's scale", get_quantization)
def rescaling_skipped(call: OpCall) -> np.ndarray:
    quantization = get_quantization(call)
    output = (quantization["x"][0], quantization["output"][1])
    return call.run_reference(quantization={**quantization, "output": output})


@fault_model(
    "looks up a 16-bit input by its high byte, without interpolation",
    lambda call: get_quantization(call) and call.x.dtype == np.int16,
)
def table_not_interpolated(call: OpCall) -> np.ndarray:
    return call.run_reference(np.asarray(call.x & -256))


@fault_model(
    "indexes an int8 table with the unsigned byte",
    lambda call: get_quantization(call) and call.x.dtype == np.int8,
)
def table_index_sign_flipped(call: OpCall) -> np.ndarray:
    return call.run_reference(np.asarray(call.x ^ -128))


def _normalize_terms(terms: np.ndarray, axis: int | None = -1) -> np.ndarray:
    return terms / terms.sum(axis, keepdims=True)


def _make_softmax_fault(name: str, description: str, formula: _Formula) -> FaultModel:
    """Model a float32 softmax that evaluates `formula` on `beta * x`."""
    return FaultModel(
        name,
        description,
        lambda call: formula(call.x * np.float32(call.attrs["beta"])).astype(np.float32),
        lambda call: call.x.size and _is_float32(call),
    )


def _exponentiate_rows(logits: np.ndarray) -> np.ndarray:
    return np.exp(logits - logits.max(-1, keepdims=True))


def _sum_without_tail(terms: np.ndarray) -> np.ndarray:
    return terms[..., : terms.shape[-1] // 8 * 8 or None].sum(-1, keepdims=True)


register_fault_models("elementwise", *PRECISION_FAULTS, make_vector_tail_fault(8))
for _op in ("sigmoid", "tanh", "exp", "log", "rsqrt", "gelu", "hard_swish"):
    register_fault_models(
        _op, *REQUANTIZATION_FAULTS, table_not_interpolated, table_index_sign_flipped
    )
register_fault_models(
    "relu",
    _make_formula_fault("clamps_at_6", "applies relu6", lambda x: np.clip(x, 0, 6)),
    clamp_ignores_zero_point,
    rescaling_skipped,
    *REQUANTIZATION_FAULTS,
)
register_fault_models(
    "sigmoid",
    _make_range_fault("exp_below_minus_9", "returns exp(x) below -9", lambda x: x < -9, np.exp),
    _make_float32_fault(
        "exponential_overflows",
        "divides exp(x) by 1 + exp(x), which is NaN for a large x",
        lambda x: np.exp(x) / (1 + np.exp(x)),
    ),
    _make_float32_fault(
        "negative_tail_cancels",
        "adds 1 to tanh(x / 2), which cancels for a negative x",
        lambda x: (1 + np.tanh(x / 2)) / 2,
    ),
)
register_fault_models(
    "tanh",
    _make_float32_fault(
        "exponential_overflows",
        "divides exp(2x) - 1 by exp(2x) + 1, which is NaN for a large x",
        lambda x: np.expm1(2 * x) / (np.exp(2 * x) + 1),
    ),
    _make_formula_fault(
        "saturates_at_5", "clamps x to [-5, 5]", lambda x: np.tanh(np.clip(x, -5, 5))
    ),
)
register_fault_models(
    "exp",
    _make_range_fault(
        "overflows_early",
        "returns infinity from 2^127.5",
        lambda x: x >= np.float32(127.5 * np.log(2)),
        lambda x: x * np.inf,
    ),
    _make_formula_fault(
        "argument_clamped", "clamps x to [-80, 80]", lambda x: np.exp(np.clip(x, -80, 80))
    ),
)
register_fault_models(
    "log",
    log_without_special_cases,
    _make_formula_fault("sign_ignored", "takes the logarithm of |x|", lambda x: np.log(abs(x))),
    _make_formula_fault("epsilon_added", "adds 1e-12 to x", lambda x: np.log(x + 1e-12)),
)
register_fault_models(
    "rsqrt",
    _make_range_fault(
        "newton_step_out_of_range",
        "returns NaN for zero and subnormals, and 1.5 times the result above 2^126",
        lambda x: (abs(x) < 2.0**-126) | (np.isfinite(x) & (x >= 2.0**126)),
        lambda x: np.where(x > 1, 1.5 / np.sqrt(x), np.nan),
        masked=True,
    ),
    _make_float32_fault(
        "estimate_not_refined",
        "returns a 12-bit estimate",
        lambda x: (np.asarray(1 / np.sqrt(x)).view(np.uint32) & 0xFFFFF800).view(np.float32),
    ),
    _make_formula_fault("epsilon_added", "adds 1e-12 to x", lambda x: 1 / np.sqrt(x + 1e-12)),
)
register_fault_models(
    "gelu",
    _make_formula_fault(
        "sigmoid_approximation",
        "returns x * sigmoid(1.702 x)",
        lambda x: x / (1 + np.exp(-1.702 * x)),
    ),
)
register_fault_models(
    "hard_swish",
    _make_range_fault(
        "product_saturates",
        "saturates 6 * x at the largest float32 before it divides by 6",
        lambda x: x > _FLOAT32_MAX / 6,
        lambda x: np.float32(_FLOAT32_MAX) * np.float32(1 / 6) + np.zeros_like(x),
    ),
    _make_formula_fault(
        "slope_of_one_fifth",
        "uses the hard sigmoid with slope 0.2",
        lambda x: x * np.clip(0.2 * x + 0.5, 0, 1),
    ),
    _make_formula_fault(
        "sixth_rounded", "multiplies by 0.1667", lambda x: x * np.clip(x + 3, 0, 6) * 0.1667
    ),
)
register_fault_models(
    "softmax",
    _make_softmax_fault(
        "maximum_not_subtracted",
        "does not subtract the maximum",
        lambda x: _normalize_terms(np.exp(x)),
    ),
    _make_softmax_fault(
        "maximum_starts_at_zero",
        "starts its search for the maximum at 0",
        lambda x: _normalize_terms(np.exp(x - x.max(-1, keepdims=True, initial=0))),
    ),
    _make_softmax_fault(
        "one_maximum_for_all_rows",
        "subtracts the maximum of the whole tensor",
        lambda x: _normalize_terms(np.exp(x - x.max())),
    ),
    _make_softmax_fault(
        "normalizes_all_rows_together",
        "divides by the sum over all rows",
        lambda x: _normalize_terms(_exponentiate_rows(x), None),
    ),
    _make_softmax_fault(
        "sum_drops_tail",
        "leaves the elements after the last whole vector of 8 out of the sum",
        lambda x: _exponentiate_rows(x) / _sum_without_tail(_exponentiate_rows(x)),
    ),
    # Adding a constant to the input does not change the result.
    *(model for model in REQUANTIZATION_FAULTS if model is not input_zero_point_ignored),
)
