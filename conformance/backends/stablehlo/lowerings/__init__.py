"""Each op as StableHLO operations, whose result types StableHLO itself infers or verifies."""

from collections.abc import Mapping, Sequence
from typing import Any

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from conformance.worker.lowering import Lowerings, import_modules

Value = Any

STABLEHLO = Lowerings()


def get_shape(value: Value) -> list[int]:
    return value.type.shape


def make_type_like(value: Value, shape: Sequence[int]) -> Any:
    return ir.RankedTensorType.get(shape, value.type.element_type)


def make_int_array(values: Sequence[int]) -> Any:
    return ir.DenseI64ArrayAttr.get(list(values))


def normalize_axis(value: Value, axis: int) -> int:
    """Return `axis` counted from the front. An axis that is out of range stays out of range."""
    return axis + len(get_shape(value)) if axis < 0 else axis


def emit_reshape(value: Value, shape: Sequence[int]) -> Value:
    return stablehlo.reshape(make_type_like(value, shape), value)


def emit_slice(value: Value, axis_ranges: Mapping[int, range]) -> Value:
    """Slice `value` to an increasing range per axis; the other axes are kept whole."""
    ranges = [axis_ranges.get(axis, range(n)) for axis, n in enumerate(get_shape(value))]
    starts, limits = [r.start for r in ranges], [r.stop for r in ranges]
    return stablehlo.slice(value, *map(make_int_array, (starts, limits, [r.step for r in ranges])))


def emit_scalars(vector: Value) -> list[Value]:
    """Split `vector` into its elements, each of rank 0."""
    indexes = range(get_shape(vector)[0])
    return [emit_reshape(emit_slice(vector, {0: range(i, i + 1)}), []) for i in indexes]


def emit_zero(like: Value) -> Value:
    """A zero of rank 0 with the element type of `like`, which may also be bool or complex."""
    zero = stablehlo.constant(ir.Attribute.parse("dense<0> : tensor<i8>"))
    return stablehlo.convert(make_type_like(like, []), zero)


import_modules(__name__, __path__)
