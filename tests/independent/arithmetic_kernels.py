"""Correct kernels for the arithmetic ops that share no code with the reference ops or the oracle.

A variant chooses the order of summation, the accumulator's dtype and the requantization.
"""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import ml_dtypes
import numpy as np
from requantizers import round_in_float32, round_once, round_twice

CLAMP_LIMITS = {"relu": (0, None), "relu6": (0, 6), "relu_n1_to_1": (-1, 1)}


def fold_forward(combine, terms, identity):
    start = np.full((*terms.shape[:-1], 1), identity, terms.dtype)
    return combine.accumulate(np.concatenate([start, terms], -1), -1, terms.dtype)[..., -1]


def fold_backward(combine, terms, identity):
    return fold_forward(combine, terms[..., ::-1], identity)


def fold_pairwise(combine, terms, identity):
    while terms.shape[-1] > 1:
        half = terms.shape[-1] // 2
        pairs = combine(terms[..., :half], terms[..., half : 2 * half])
        terms = np.concatenate([pairs, terms[..., 2 * half :]], -1)
    return terms[..., 0] if terms.shape[-1] else fold_forward(combine, terms, identity)


class Variant(NamedTuple):
    fold: Callable
    # Maps the dtype of float inputs to the accumulator's.
    widen: Callable
    requantize: Callable
    flushes_subnormals: bool = False
    multiplies_by_reciprocal: bool = False

    @np.errstate(all="ignore")
    def run_op(self, op, *inputs, quantization=None, **attrs):
        if op == "select":
            condition, x, y = np.broadcast_arrays(*inputs)
            result = y.copy()
            result[condition] = x[condition]
            return result
        dtype, activation = inputs[0].dtype, attrs.get("activation", "none")
        if quantization and attrs.get("reduction", op)[:3] not in ("max", "min"):
            return self.run_quantized(op, inputs, attrs, quantization)
        is_float = dtype.kind not in "iu"
        if is_float:
            inputs = [self.flush_subnormals(values).astype(self.widen(dtype)) for values in inputs]
        result = np.asarray(self.compute_op(op, inputs, attrs)).astype(dtype)
        if attrs.get("reduction") == "mean":
            count = np.prod([inputs[0].shape[axis] for axis in attrs["axes"]])
            total = np.asarray(self.compute_op(op, inputs, attrs))
            total = total.astype(np.promote_types(total.dtype, np.float32))
            result = np.asarray(total * total.dtype.type(1 / np.float64(count))).astype(dtype)
        low, high = CLAMP_LIMITS.get(activation, (None, None))
        if low is not None and (low >= 0 or dtype.kind != "u"):
            result = np.where(result < low, dtype.type(low), result)
        if high is not None:
            result = np.where(result > high, dtype.type(high), result)
        return self.flush_subnormals(result) if is_float else result

    def flush_subnormals(self, values):
        if not self.flushes_subnormals:
            return values
        is_subnormal = abs(values) < ml_dtypes.finfo(values.dtype).smallest_normal
        return np.where(is_subnormal, values * values.dtype.type(0), values)

    def compute_op(self, op, inputs, attrs):
        x, y = inputs[0], inputs[-1 if op != "fully_connected" else 1]
        match op:
            case "add":
                return x + y
            case "subtract":
                return x - y
            case "multiply":
                return x * y
            case "divide":
                reciprocal = np.asarray(y.dtype.type(1) / y)
                is_normal = abs(reciprocal) >= ml_dtypes.finfo(y.dtype).smallest_normal
                is_usable = self.multiplies_by_reciprocal & is_normal & np.isfinite(reciprocal)
                return np.where(is_usable, x * reciprocal, x / y)
            case "squared_difference":
                return (y - x) * (y - x)
            case "maximum":
                return np.where(x > y, x, y)
            case "minimum":
                return np.where(x < y, x, y)
            case "matmul":
                rows = x.swapaxes(-1, -2) if attrs["transpose_x"] else x
                columns = y if attrs["transpose_y"] else y.swapaxes(-1, -2)
                return self.fold(np.add, rows[..., :, None, :] * columns[..., None, :, :], 0)
            case "fully_connected":
                products = x[..., None, :] * y
                bias = np.broadcast_to(inputs[2][:, None], (*products.shape[:-1], 1))
                return self.fold(np.add, np.concatenate([bias, products], -1), 0)
        return self.reduce_axes(x, **attrs)

    def reduce_axes(self, x, *, reduction, axes, keepdims):
        limits = np.iinfo(x.dtype) if x.dtype.kind in "iu" else None
        combine, identity = {
            "product": (np.multiply, 1),
            "max": (np.fmax, limits.min if limits else -np.inf),
            "min": (np.fmin, limits.max if limits else np.inf),
        }.get(reduction, (np.add, 0))
        for axis in axes:
            x = np.expand_dims(self.fold(combine, np.moveaxis(x, axis, -1), identity), axis)
        return x if keepdims else x.squeeze(tuple(axes))

    def run_quantized(self, op, inputs, attrs, quantization):
        dtype, activation = inputs[0].dtype, attrs.get("activation", "none")
        names = ("x", "weights", "bias") if op == "fully_connected" else ("x", "y")
        scales = {name: np.float32(each[0]) for name, each in quantization.items()}
        inputs = [
            values.astype(np.int64) - np.max(quantization[name][1])
            for name, values in zip(names, inputs, strict=False)
        ]
        output_scale, zero_point = scales["output"], quantization["output"][1]
        if op in ("add", "subtract", "squared_difference", "divide"):
            steps = self.combine_rescaled(op, *inputs, scales, dtype)
        else:
            other_scale = scales.get("weights", scales.get("y", np.float32(1)))
            multiplier = np.float64(scales["x"] * other_scale) / np.float64(output_scale)
            if attrs.get("reduction") == "mean":
                multiplier /= max(np.prod([inputs[0].shape[a] for a in attrs["axes"]]), 1)
            steps = self.requantize(self.compute_op(op, inputs, attrs), multiplier)
        low, high = (
            None if limit is None else int(np.rint(np.float32(limit) / output_scale))
            for limit in CLAMP_LIMITS.get(activation, (None, None))
        )
        stored = np.clip(steps, low, high) + zero_point
        return np.asarray(np.clip(stored, np.iinfo(dtype).min, np.iinfo(dtype).max)).astype(dtype)

    def combine_rescaled(self, op, x, y, scales, dtype):
        if op == "divide" or self.requantize is round_in_float32:
            reals = [x.astype(np.float32) * scales["x"], y.astype(np.float32) * scales["y"]]
            steps = np.rint(self.compute_op(op, reals, {}) / scales["output"])
            return np.clip(np.nan_to_num(steps), -1e6, 1e6).astype(np.int64)
        bits = 7 if op == "squared_difference" else 20 if dtype.itemsize == 1 else 15
        common_scale = 2 * float(max(scales["x"], scales["y"]))
        x = self.requantize(x << bits, float(scales["x"]) / common_scale)
        y = self.requantize(y << bits, float(scales["y"]) / common_scale)
        unit = (common_scale / 2**bits) ** (2 if op == "squared_difference" else 1)
        return self.requantize(self.compute_op(op, [x, y], {}), unit / float(scales["output"]))


VARIANTS = {
    "forward-native": Variant(fold_forward, lambda dtype: dtype, round_twice, False, True),
    "pairwise-float32": Variant(
        fold_pairwise, lambda dtype: np.promote_types(dtype, np.float32), round_in_float32, True
    ),
    "backward-float64": Variant(fold_backward, lambda dtype: np.float64, round_once),
}
OPS = (
    *("add", "subtract", "multiply", "divide", "squared_difference", "maximum", "minimum"),
    *("select", "matmul", "fully_connected", "reduce"),
)


def make_kernels(name, variant):
    """A namespace with a function per op, like a user's module."""
    return SimpleNamespace(__name__=name, **{op: partial(variant.run_op, op) for op in OPS})


CORRECT_KERNELS = tuple(make_kernels(name, variant) for name, variant in VARIANTS.items())
