"""Follows shapes, and the values that come from them, through one subgraph."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from conformance.core.tensor import Shape
from conformance.ops import get_op
from conformance.workflows.audit.builtins import BUILTINS, NodeOperands
from conformance.workflows.audit.case_template import CaseTemplate, make_template
from conformance.workflows.audit.folding import MAX_FOLDED_ELEMENTS, fold_node
from conformance.workflows.audit.graph import (
    Graph,
    Node,
    Operand,
    Subgraph,
    Tensor,
    UncheckedError,
    matches_sizes,
)
from conformance.workflows.audit.input_shapes import InputShapes

_OPEN_INPUT = "its shape depends on an input with open sizes; give --shape"
_FROM_DATA = "its shape depends on values known only at run time"
_NOT_OBSERVED = "its shape is dynamic, and no run of the model showed it"

# The inputs whose values, not only their shapes, set a builtin's output shape.
_SHAPING_INPUTS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("FILL", "WHERE", "UNIQUE", "RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"), (0,)),
    **dict.fromkeys(
        ("RESHAPE", "EXPAND_DIMS", "TILE", "BROADCAST_TO", "TRANSPOSE", "DILATE"), (1,)
    ),
    **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "ONE_HOT", "TOPK_V2"), (1,)),
    **dict.fromkeys(("PAD", "PADV2", "MIRROR_PAD", "SEGMENT_SUM", "SPARSE_TO_DENSE"), (1,)),
    **dict.fromkeys(("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND", "SLICE", "SPLIT_V"), (1, 2)),
    **dict.fromkeys(("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", "SCATTER_ND"), (2,)),
    **dict.fromkeys((f"UNSORTED_SEGMENT_{how}" for how in ("SUM", "PROD", "MAX", "MIN")), (2,)),
    **dict.fromkeys(("TRANSPOSE_CONV", "CONV_3D_TRANSPOSE"), (0,)),
    "RANGE": (0, 1, 2),
    "STRIDED_SLICE": (1, 2, 3),
}


def iter_templates(
    graph: Graph, subgraph_index: int, input_shapes: InputShapes
) -> Iterator[CaseTemplate | str]:
    """Yield per node of subgraph `subgraph_index` its template, or why it has none."""
    propagator = _ShapePropagator(graph, subgraph_index, input_shapes)
    return map(propagator.process_node, graph.subgraphs[subgraph_index].nodes)


def find_shape_nodes(subgraph: Subgraph) -> set[int]:
    """Return the indexes of the nodes that compute sizes, and read no tensor's elements."""
    size_tensors: set[int] = set()
    indexes = set()
    for index, node in enumerate(subgraph.nodes):
        variables = {each for each in node.inputs if not subgraph.tensors[each].is_constant}
        outputs = [subgraph.tensors[each] for each in node.outputs]
        # Sizes are scalars, vectors or lists of pairs, of a static length.
        is_size_list = all(len(each.stored_shape) <= 2 and not each.is_dynamic for each in outputs)
        if node.builtin in ("SHAPE", "RANK") or (
            variables and variables <= size_tensors and is_size_list
        ):
            size_tensors.update(node.outputs)
            indexes.add(index)
    return indexes


class _ShapePropagator:
    def __init__(self, graph: Graph, subgraph_index: int, input_shapes: InputShapes) -> None:
        subgraph = graph.subgraphs[subgraph_index]
        self._tensors = subgraph.tensors
        self._observed = input_shapes.observed[subgraph_index] if input_shapes.observed else {}
        self._is_entry = any(entry.subgraph == subgraph_index for entry in graph.entries)
        self._known = [Operand(t, t.static_sizes, t.value) for t in subgraph.tensors]
        open_inputs = input_shapes.has_open_inputs
        for index, tensor in enumerate(subgraph.tensors):
            if (subgraph_index, index) in input_shapes.inputs:
                sizes = input_shapes.inputs[subgraph_index, index]
                unknown_reason = _OPEN_INPUT if sizes is None or None in sizes else ""
                self._known[index] = Operand(tensor, sizes, tensor.value, unknown_reason)
            elif tensor.is_dynamic and index in subgraph.inputs and not open_inputs:
                self._set_shape(
                    index,
                    self._get_observed_shape(index)
                    or _fill_dynamic_size(tensor, input_shapes.batch),
                )
            elif tensor.is_dynamic:
                self._set_shape(
                    index, None, unknown_reason=_OPEN_INPUT if open_inputs else _NOT_OBSERVED
                )

    def process_node(self, node: Node) -> CaseTemplate | str:
        inputs = [self._known[index] for index in node.inputs]
        template = self._make_template(node, inputs)
        values = fold_node(node, inputs, [self._tensors[index] for index in node.outputs])
        if isinstance(template, CaseTemplate) and not template.open_inputs:
            values = _compute_values(template)
        unknown_reason = next(
            (operand.unknown_reason for operand in inputs if not operand.has_shape), ""
        )
        for operand in _get_shaping_inputs(node, inputs):
            if operand.value is None:
                unknown_reason = unknown_reason or operand.unknown_reason or _FROM_DATA
        for output_index, index in enumerate(node.outputs):
            tensor = self._tensors[index]
            if output_index < len(values) and matches_sizes(
                values[output_index].shape, tensor.static_sizes
            ):
                self._known[index] = Operand(
                    tensor, values[output_index].shape, values[output_index]
                )
            elif not tensor.is_dynamic:
                # Its value may be unknown only because an input shape is.
                inherited_reason = next(
                    (each.unknown_reason for each in inputs if each.unknown_reason == _OPEN_INPUT),
                    "",
                )
                self._set_shape(index, tensor.stored_shape, unknown_reason=inherited_reason)
            elif isinstance(template, CaseTemplate):
                self._set_shape(index, template.result_shape)
            elif unknown_reason:
                self._set_shape(index, None, unknown_reason=unknown_reason)
            else:
                self._set_shape(
                    index, self._get_observed_shape(index) or _infer_shape(node, inputs, tensor)
                )
        return template

    def _make_template(self, node: Node, inputs: list[Operand]) -> CaseTemplate | str:
        if node.builtin not in BUILTINS:
            return "not an op of the suite"
        if len(node.outputs) != 1:
            return f"it has {len(node.outputs)} outputs, not 1"
        output = self._tensors[node.outputs[0]]
        operands = NodeOperands(inputs, Operand(output, output.static_sizes), node.options)
        try:
            return make_template(BUILTINS[node.builtin], operands)
        except UncheckedError as reason:
            return str(reason)

    def _get_observed_shape(self, index: int) -> Shape | None:
        shape, tensor = self._observed.get(index), self._tensors[index]
        # A branch that was not taken still has its placeholders.
        if shape is None or (not self._is_entry and shape == tensor.stored_shape):
            return None
        return shape if matches_sizes(shape, tensor.static_sizes) else None

    def _set_shape(self, index: int, shape: Shape | None, *, unknown_reason: str = "") -> None:
        tensor = self._tensors[index]
        if shape is None:
            self._known[index] = Operand(
                tensor, tensor.static_sizes, unknown_reason=unknown_reason or _NOT_OBSERVED
            )
        else:
            self._known[index] = Operand(tensor, shape, unknown_reason=unknown_reason)


def _get_shaping_inputs(node: Node, inputs: Sequence[Operand]) -> list[Operand]:
    return [inputs[i] for i in _SHAPING_INPUTS.get(node.builtin, ()) if i < len(inputs)]


def _compute_values(template: CaseTemplate) -> list[np.ndarray]:
    if template.element_count > MAX_FOLDED_ELEMENTS:
        return []
    case = template.outline
    op = get_op(case.op)
    return [op.reference(*case.inputs.values(), **op.get_keywords(case))]


def _infer_shape(node: Node, inputs: Sequence[Operand], output: Tensor) -> Shape | None:
    """Without observed shapes, assume that a single dynamic size is the batch size."""
    if node.builtin in ("RESHAPE", "EXPAND_DIMS", "SQUEEZE", "FULLY_CONNECTED") and inputs:
        return _infer_from_element_count(node, inputs, output)
    sizes = {
        n
        for operand in inputs
        for n, static in zip(operand.shape, operand.tensor.static_sizes or (), strict=False)
        if static is None
    }
    if len(sizes) != 1 or (node.builtin in _SHAPING_INPUTS and node.builtin != "TRANSPOSE_CONV"):
        return None
    return _fill_dynamic_size(output, sizes.pop())


def _infer_from_element_count(
    node: Node, inputs: Sequence[Operand], output: Tensor
) -> Shape | None:
    """These builtins can fold other axes into the batch."""
    count = math.prod(inputs[0].shape)
    if node.builtin == "FULLY_CONNECTED":
        if len(inputs) < 2 or len(inputs[1].shape) != 2 or 0 in inputs[1].shape:
            return None
        units, depth = inputs[1].shape
        count = count // depth * units
    static = math.prod(n for n in output.static_sizes or () if n is not None)
    return _fill_dynamic_size(output, count // static) if static else None


def _fill_dynamic_size(tensor: Tensor, size: int) -> Shape | None:
    """The shape of a tensor that has just one dynamic size."""
    if tensor.static_sizes is None or tensor.static_sizes.count(None) != 1:
        return None
    return tuple(size if n is None else n for n in tensor.static_sizes)
