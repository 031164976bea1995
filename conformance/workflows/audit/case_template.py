"""A node as a case whose data is generated on demand."""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from conformance.core.case import MAX_ELEMENTS, OUTPUT, Case
from conformance.core.dtypes import DTYPES, get_dtype_name, is_integer
from conformance.core.errors import ConformanceError
from conformance.core.tensor import Quantization, Shape, TensorType
from conformance.ops import get_op
from conformance.ops.spec import OpSpec
from conformance.workflows.audit.builtins import Builtin, Call, NodeOperands
from conformance.workflows.audit.graph import (
    Operand,
    Tensor,
    UncheckedError,
    format_sizes,
    matches_sizes,
)
from conformance.workflows.audit.input_data import fill_inputs, is_index_input


@dataclass(frozen=True)
class CaseTemplate:
    """One node's case.

    Attributes:
        outline: The case. Its open inputs are zeros that take no memory.
        open_inputs: The model's tensor behind each input that has no constant value.
        result_shape: The shape of the output.
        unsupported: Per backend that cannot run the node, the reason.
    """

    outline: Case
    open_inputs: dict[str, Tensor]
    result_shape: Shape
    unsupported: dict[str, str]

    @property
    def element_count(self) -> int:
        return max(sum(a.size for a in self.outline.inputs.values()), math.prod(self.result_shape))

    @property
    def _source_indexes(self) -> dict[str, int]:
        tensors = list(self.open_inputs.values())
        return {name: tensors.index(tensor) for name, tensor in self.open_inputs.items()}

    @cached_property
    def key(self) -> str:
        """The same for nodes that can share their cases."""
        case = self.outline
        key_parts = case.op, case.attrs, case.lowering, case.quantization, case.input_types
        digest = hashlib.sha256(repr((key_parts, self._source_indexes)).encode())
        for name, array in case.inputs.items():
            if name not in self.open_inputs:
                digest.update(array.ravel().view(np.uint8).data)
        return digest.hexdigest()

    def make_case(self, seed: int, variant: int) -> Case:
        """Return the case with the data that `seed` and `variant` select."""
        return fill_inputs(self.outline, self._source_indexes, f"{seed}:{self.key}:{variant}")


def make_template(builtin: Builtin, node: NodeOperands) -> CaseTemplate:
    """Return the template of `node`; raise `UncheckedError` unless it is a valid, equal case."""
    for operand in (*node.inputs, node.output):
        if operand.tensor.dtype not in DTYPES:
            raise UncheckedError(f"the suite has no dtype {operand.tensor.dtype}")
    op, call = get_op(builtin.op), builtin.read(node)
    inputs = dict(zip(op.get_parameter_names(len(call.inputs)), call.inputs, strict=True))
    arrays = {name: _make_outline(operand) for name, operand in inputs.items()}
    quantization = _collect_quantization(op, inputs, node.output)
    lowering = _choose_lowering(node, call)
    try:
        attrs = op.parse_attrs(call.attrs)
        case = Case.from_op(op.name, arrays, attrs, lowering=lowering, quantization=quantization)
        output_type = op.infer_type(case)
    except (ConformanceError, ValueError) as error:
        raise UncheckedError(f"it is not a valid {op.name}: {error}") from None
    _check_size(output_type.shape)
    _check_output(node.output, output_type)
    open_inputs = {name: each.tensor for name, each in inputs.items() if each.value is None}
    return CaseTemplate(case, open_inputs, output_type.shape, call.unsupported or {})


def _make_outline(operand: Operand) -> np.ndarray:
    _check_size(operand.shape)
    if operand.value is not None:
        return operand.value
    if operand.tensor.is_constant:
        raise UncheckedError("one of its constants is sparse, or stored in another file")
    return np.broadcast_to(np.zeros((), DTYPES[operand.tensor.dtype]), operand.shape)


def _check_size(shape: Shape) -> None:
    if math.prod(max(n, 1) for n in shape) > MAX_ELEMENTS:
        raise UncheckedError(f"the shape {[*shape]} is past the limit of {MAX_ELEMENTS:,} elements")


def _check_output(output: Operand, inferred: TensorType) -> None:
    if not matches_sizes(inferred.shape, output.sizes):
        stated, shape = format_sizes(output.sizes), list(inferred.shape)
        raise UncheckedError(f"the model states the output shape {stated}; its inputs give {shape}")
    if output.tensor.dtype != get_dtype_name(inferred.dtype):
        raise UncheckedError(f"its output is {output.tensor.dtype}, not {inferred.dtype}")


def _collect_quantization(
    op: OpSpec, inputs: dict[str, Operand], output: Operand
) -> dict[str, Quantization]:
    """An op that only moves stored values needs the same parameters on all of its tensors."""
    operands = {name: each for name, each in inputs.items() if not is_index_input(name)}
    by_name = {
        name: _get_quantization(each) for name, each in (operands | {OUTPUT: output}).items()
    }
    if not op.takes_quantization:
        output_quantization = by_name.pop(OUTPUT)
        if any(each and each.is_per_axis for each in by_name.values()):
            raise UncheckedError("it has per-channel quantization")
        if len(set(by_name.values())) > 1:
            raise UncheckedError("its inputs differ in quantization")
        if output_quantization not in by_name.values():
            raise UncheckedError("its output differs from its input in quantization")
    return {name: each for name, each in by_name.items() if each}


def _get_quantization(operand: Operand) -> Quantization | None:
    tensor, dtype = operand.tensor, DTYPES[operand.tensor.dtype]
    if tensor.quantization is None or not is_integer(dtype):
        return None
    scale, zero_point = map(np.asarray, tensor.quantization)
    if scale.ndim and (tensor.quantized_axis or (operand.sizes or ())[:1] != scale.shape):
        raise UncheckedError("its per-channel quantization is not along the output channels")
    limits = np.iinfo(dtype)
    is_valid = (
        (scale > 0) & (scale < 1e38) & (zero_point >= limits.min) & (zero_point <= limits.max)
    )
    if not is_valid.all():
        index = np.argmin(is_valid)
        parameters = f"scale {scale.flat[index]:g} and zero point {zero_point.flat[index]}"
        raise UncheckedError(f"{parameters} do not suit {dtype}")
    return tensor.quantization


def _choose_lowering(node: NodeOperands, call: Call) -> dict[str, str]:
    """Kernels choose their path by the operands that set the output's shape, if there are any."""
    shape_operands = node.attribute_operands or (call.inputs[1:] if len(node.inputs) > 1 else [])
    if all(operand.tensor.is_constant for operand in node.inputs):
        choices = {"operands": "all-constant"}
    elif shape_operands and all(operand.tensor.is_constant for operand in shape_operands):
        choices = {"operands": "constant"}
    else:
        choices = {}
    if any(operand.tensor.dtype == "int64" for operand in node.attribute_operands):
        choices["index_dtype"] = "int64"
    return choices | (call.lowering or {})
