"""The input sizes at which a model is audited, and the shapes that its tensors then have."""

import json
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from conformance.backends.catalog import get_backend
from conformance.core.errors import ConformanceError
from conformance.core.tensor import Shape
from conformance.core.text import truncate_middle
from conformance.workflows.audit.graph import Graph, Sizes, Tensor, format_sizes, matches_sizes

# A second batch size shows a wrong batch stride.
BATCH_SIZES = (1, 2)

# (subgraph, tensor)
TensorKey = tuple[int, int]


@dataclass
class InputShapes:
    batch: int
    # The inputs of the subgraphs that users call.
    inputs: dict[TensorKey, Sizes | None]
    # Per subgraph, each tensor's shape after a run of the model; empty if it did not run.
    observed: list[dict[int, Shape]] = field(default_factory=list)

    @property
    def has_open_inputs(self) -> bool:
        return any(sizes is None or None in sizes for sizes in self.inputs.values())


def choose_input_shapes(
    graph: Graph, given: Mapping[str, Shape], timeout: float
) -> tuple[list[InputShapes], list[str]]:
    """Return the shape sets to audit, and notes on them. `given` is by input name, or empty."""
    fixed = _resolve_given_shapes(graph, given)
    tensors = dict(_iter_inputs(graph))
    notes = [f"Input {tensors[key].name} is {list(shape)}." for key, shape in fixed.items()]
    batched = [p for p, t in tensors.items() if t.static_sizes and t.static_sizes[0] is None]
    batches = [fixed[key][0] for key in batched if key in fixed][:1]
    shape_sets = [
        InputShapes(
            batch, {p: fixed.get(p) or _get_sizes_at_batch(t, batch) for p, t in tensors.items()}
        )
        for batch in batches or BATCH_SIZES[: 2 if batched else 1]
    ]
    for key, sizes in shape_sets[0].inputs.items():
        if sizes is None or None in sizes:
            stated = ",".join("?" if n is None else str(n) for n in sizes or [None])
            notes.append(f"An input has open sizes; give --shape {tensors[key].name}={stated}")
    dynamic = any(tensor.is_dynamic for subgraph in graph.subgraphs for tensor in subgraph.tensors)
    if dynamic and not shape_sets[0].has_open_inputs:
        notes += _observe_all_shapes(graph, shape_sets, timeout)
    if batched and not batches:
        batch_sizes = " and ".join(str(input_shapes.batch) for input_shapes in shape_sets)
        suffix = ", large ones only at the first" if len(shape_sets) > 1 else ""
        notes.append(f"The batch is dynamic; nodes are checked at batch {batch_sizes}{suffix}.")
    return shape_sets, notes


def _iter_inputs(graph: Graph) -> Iterator[tuple[TensorKey, Tensor]]:
    for entry in graph.entries:
        subgraph = graph.subgraphs[entry.subgraph]
        for index in (*subgraph.inputs, *entry.inputs.values()):
            yield (entry.subgraph, index), subgraph.tensors[index]


def _get_sizes_at_batch(tensor: Tensor, batch: int) -> Sizes | None:
    """A stored size other than 1 is no placeholder, but the size that the model starts with."""
    if tensor.static_sizes is None:
        return None
    return tuple(
        stored if size is not None or stored != 1 else None if axis else batch
        for axis, (size, stored) in enumerate(
            zip(tensor.static_sizes, tensor.stored_shape, strict=True)
        )
    )


def _resolve_given_shapes(graph: Graph, given: Mapping[str, Shape]) -> dict[TensorKey, Shape]:
    tensors = dict(_iter_inputs(graph))
    aliases = {
        (entry.subgraph, index): name
        for entry in graph.entries
        for name, index in entry.inputs.items()
        if entry.signature is not None
    }
    dynamic = [key for key, tensor in tensors.items() if tensor.is_dynamic]
    fixed = {}
    for name, shape in given.items():
        keys = (
            [p for p in tensors if name in (tensors[p].name, aliases.get(p))] if name else dynamic
        )
        if not keys or (not name and len(keys) > 1):
            names = ", ".join(repr(tensors[key].name) for key in dynamic) or "none"
            problem = f"has no input {name!r}" if name else "needs NAME= before the sizes"
            raise ConformanceError(f"{graph.path} {problem}; its dynamic inputs: {names}")
        for key in keys:
            if not matches_sizes(shape, tensors[key].static_sizes):
                stated = format_sizes(tensors[key].static_sizes)
                raise ConformanceError(
                    f"{graph.path}: input {tensors[key].name!r} is {stated}, "
                    f"so --shape cannot make it {list(shape)}"
                )
            fixed[key] = shape
    return fixed


def _observe_all_shapes(graph: Graph, shape_sets: list[InputShapes], timeout: float) -> list[str]:
    """Fill in what runs of the model show, and drop a batch size that only the model refuses."""
    for set_index, input_shapes in enumerate(shape_sets):
        try:
            input_shapes.observed = _observe_shapes(graph, input_shapes, timeout)
        except ConformanceError as error:
            if set_index:
                del shape_sets[set_index:]
                return [f"The model did not run at batch {input_shapes.batch}: {error}"]
            return [f"Dynamic shapes are inferred, since the model did not run: {error}"]
    return []


def _observe_shapes(
    graph: Graph, input_shapes: InputShapes, timeout: float
) -> list[dict[int, Shape]]:
    """Only the runtime knows every builtin's shape rule, so a child process runs the model."""
    entries = [
        (
            signature,
            {name: input_shapes.inputs[subgraph_index, index] for name, index in inputs.items()},
        )
        for subgraph_index, signature, inputs in graph.entries
    ]
    try:
        child = subprocess.run(
            [get_backend("litert").python, "-P", str(Path(__file__).with_name("shape_probe.py"))],
            input=json.dumps({"path": str(graph.path), "entries": entries}),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        raise ConformanceError(f"it took over {timeout:g} s; --timeout gives it longer") from None
    if child.returncode < 0:
        raise ConformanceError(f"it ended with signal {-child.returncode}")
    if child.returncode:
        raise ConformanceError(truncate_middle(child.stderr.strip().rpartition("\n")[2], 300))
    return msgspec.json.decode(child.stdout.splitlines()[-1], type=list[dict[int, Shape]])
