"""The unary functions in float64, and their error bounds from the TOSA 1.0 specification.

In the bounds, `eps` is the spacing of the dtype's values at 1. TOSA has no GELU or HARD_SWISH, so
those have the bound of their formula as a sequence of TOSA operators.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np


class Precision(NamedTuple):
    """The properties of a float dtype on which the bounds depend."""

    eps: float
    smallest_normal: float
    largest: float
    # The constant term of EXP's bound, in units of `eps`.
    exp_base: float

    @classmethod
    @cache
    def from_dtype(cls, dtype: Any) -> Precision:
        limits = ml_dtypes.finfo(dtype)
        exp_base = 3 if limits.bits >= 32 else 1
        return cls(float(limits.eps), float(limits.smallest_normal), float(limits.max), exp_base)

    def clip_exponent(self, x: np.ndarray, upper_limit: float) -> np.ndarray:
        """`|x|`, with `x` clipped to where `exp(x)` underflows and to `upper_limit`.

        TOSA's bounds grow with `|x|` without limit, so they accept any result for a large input.
        Here they stop growing where the correctly rounded result stops changing.
        """
        return abs(np.clip(x, math.log(self.smallest_normal * self.eps), upper_limit))


class UnaryFunction(NamedTuple):
    """A function and its bound."""

    evaluate: Callable[[np.ndarray], np.ndarray]
    # Takes x, the result's magnitude y and the precision; returns the absolute bound in `eps`.
    bound_error: Callable[[np.ndarray, np.ndarray, Precision], np.ndarray]
    # The largest ratio of an intermediate value of the formula to its result.
    intermediate_ratio: float = 1


def bound_exp_relative_error(x: np.ndarray, precision: Precision) -> np.ndarray:
    """The relative error bound of `exp(x)`, in `eps`."""
    return precision.exp_base + 2 * precision.clip_exponent(x, math.log(precision.largest))


def _evaluate_sigmoid(x: np.ndarray) -> np.ndarray:
    decay = np.exp(-abs(x))
    return np.where(x < 0, decay, 1) / (1 + decay)


def _bound_sigmoid(x: np.ndarray, y: np.ndarray, precision: Precision) -> np.ndarray:
    return 2 * (1 + precision.clip_exponent(x, math.log(4 / precision.eps))) * y


def _bound_tanh(x: np.ndarray, y: np.ndarray, precision: Precision) -> np.ndarray:
    magnitude = np.minimum(abs(x), math.log(8 / precision.eps) / 2)
    return np.maximum(4 * (precision.exp_base + 2 * magnitude) * y, 0.5)


def _bound_rsqrt(x: np.ndarray, y: np.ndarray, precision: Precision) -> np.ndarray:
    return 2 * np.ldexp(0.5, np.frexp(y)[1])


def _evaluate_gelu(x: np.ndarray) -> np.ndarray:
    arguments = np.ravel(x * math.sqrt(0.5))
    erf = np.fromiter(map(math.erf, arguments.data), np.float64, x.size).reshape(x.shape)
    return x / 2 * (1 + erf)


def _compute_tanh_argument(x: np.ndarray) -> np.ndarray:
    return math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x)


def _bound_gelu(x: np.ndarray, y: np.ndarray, precision: Precision) -> np.ndarray:
    # ERF has 5 ulp, and the rounding of its argument adds less than 1; both are scaled by x / 2.
    return 3 * abs(x) + 2 * y


def _bound_approximate_gelu(x: np.ndarray, y: np.ndarray, precision: Precision) -> np.ndarray:
    # The argument's seven roundings move TANH by less than 2 eps.
    argument = _compute_tanh_argument(x)
    return (_bound_tanh(argument, np.tanh(abs(argument)), precision) + 2) * abs(x / 2) + 2 * y


def _bound_hard_swish(x: np.ndarray, y: np.ndarray, precision: Precision) -> np.ndarray:
    # As `x / 6 + 1 / 2`, the factor has an absolute error, which dominates near x = -3.
    is_unclamped = abs(x) <= 3 * (1 + 2 * precision.eps)
    return 2 * y + np.where(is_unclamped, abs(x), 0)


FUNCTIONS = {
    "relu": UnaryFunction(lambda x: np.where(x < 0, 0, x), lambda x, y, _: np.zeros_like(y)),
    "sigmoid": UnaryFunction(_evaluate_sigmoid, _bound_sigmoid),
    "tanh": UnaryFunction(np.tanh, _bound_tanh),
    "exp": UnaryFunction(np.exp, lambda x, y, p: bound_exp_relative_error(x, p) * y),
    "log": UnaryFunction(np.log, lambda x, y, _: np.maximum(5 * y, 0.5)),
    "rsqrt": UnaryFunction(lambda x: np.reciprocal(np.sqrt(x)), _bound_rsqrt),
    "gelu": UnaryFunction(_evaluate_gelu, _bound_gelu, 2),
    "approximate_gelu": UnaryFunction(
        lambda x: x * _evaluate_sigmoid(2 * _compute_tanh_argument(x)), _bound_approximate_gelu, 2
    ),
    "hard_swish": UnaryFunction(lambda x: x * np.clip(x / 6 + 0.5, 0, 1), _bound_hard_swish, 6),
}
