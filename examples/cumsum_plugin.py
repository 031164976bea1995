"""Adds an op: conformance run --plugin examples/cumsum_plugin.py --op cumsum --backend jax"""

import numpy as np

from conformance import OpSpec, accept_element_sums, register_lowering, register_op, require


def infer_shape(x, *, axis: int):
    require(0 <= axis < x.ndim, "axis", f"axis {axis} is outside rank {x.ndim}")
    return x.shape


def cumsum(x, *, axis: int):
    infer_shape(x, axis=axis)
    return np.cumsum(x, axis, np.float64).astype(x.dtype)


def generate_case(sampler):
    shape = sampler.draw_shape(sampler.draw_rank(1))
    x = sampler.draw_pixels(sampler.draw_dtype(["float32"]), shape)
    return sampler.build_case("cumsum", {"x": x}, axis=sampler.draw_int(0, len(shape) - 1))


def accept_sums(case, shape):
    axis = case.attrs["axis"]
    return accept_element_sums(lambda x: np.cumsum(x, axis), case.inputs["x"], shape[axis])


functions = {"reference": cumsum, "infer_shape": infer_shape, "generate": generate_case}
register_op(OpSpec(name="cumsum", family="scan", oracle=accept_sums, **functions))


@register_lowering("jax", "cumsum")
def lower_on_jax(context, x, *, axis):
    return x.cumsum(axis)


@register_lowering("litert", "cumsum")
def lower_on_litert(model, x, *, axis):
    return model.add_node("CUMSUM", [x, model.add_constant(axis)])
