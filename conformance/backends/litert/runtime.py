"""Runs models on one of LiteRT's kernel sets."""

from collections.abc import Sequence
from functools import cache, partial
from importlib.metadata import version
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from conformance.backends.litert.flatbuffer import Node, TensorEntry, serialize_model
from conformance.backends.litert.invocation import (
    allocate_tensors,
    get_bounds_by_index,
    get_thread_count,
    invoke_model,
    read_output,
)
from conformance.backends.litert.lowerings import LITERT, XNNPACK
from conformance.backends.litert.model import Model
from conformance.backends.litert.op_versions import RULES_RELEASE
from conformance.backends.litert.program import format_litert_program
from conformance.backends.version_compatibility import parse_release
from conformance.worker.protocol import Request
from conformance.worker.runtime import ReplyError, Runtime, is_raised_in

RESOLVERS = {
    "litert": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "litert-ref": OpResolverType.BUILTIN_REF,
    "litert-xnnpack": OpResolverType.BUILTIN,
}
_VERSION = version("ai-edge-litert")
_PREDATES_VERSION_RULES = parse_release(_VERSION) < RULES_RELEASE


def start(name: str) -> Runtime:
    lowerings = XNNPACK if name == "litert-xnnpack" else LITERT

    def build_model(request: Request) -> Model:
        model = Model(request, lowerings)
        if _PREDATES_VERSION_RULES:
            model.nodes = [
                node._replace(version=_get_registered_version(node.builtin, node.version, name))
                for node in model.nodes
            ]
        return model

    def run_requests(requests: Sequence[Request]) -> list[list[np.ndarray]]:
        return [_run_model(request, build_model(request), name) for request in requests]

    def export_model(request: Request) -> bytes:
        return build_model(request).serialize_flatbuffer()

    def format_program(request: Request) -> str:
        return format_litert_program(
            request, build_model(request), RESOLVERS[_select_kernel_set(request, name)].name
        )

    support = lowerings.support
    lacks = dict.fromkeys(LITERT.support.keys() - support.keys(), "XNNPACK never takes it over")
    lacks["transform"] = "TFLite has no builtin for it"
    return Runtime(
        _VERSION,
        support,
        run_requests,
        lambda error: is_raised_in(error, "ai_edge_litert"),
        lacks=lacks,
        export=export_model,
        export_suffix=".tflite",
        program=format_program,
    )


@cache
def _get_registered_version(builtin: str, op_version: int, name: str) -> int:
    """Return the highest version up to `op_version` that the resolver of backend `name` has.

    An earlier release may have a kernel for a dtype that got its own version number only later.
    """
    tensors = [TensorEntry(np.dtype(np.float32), (), None, None)] * 2
    for candidate in range(op_version, 0, -1):
        content = serialize_model(tensors, [Node(builtin, (0,), 1, None, candidate)], [0], [1])
        try:
            Interpreter(model_content=content, experimental_op_resolver_type=RESOLVERS[name])
        except ValueError as error:
            if "Didn't find op for builtin opcode" in str(error):
                continue
        return candidate
    return op_version


def _select_kernel_set(request: Request, name: str) -> str:
    """Return the key of `RESOLVERS` that runs `request` on the backend `name`."""
    is_disabled = name == "litert-xnnpack" and request.case.get_choice("delegate") == "none"
    return "litert" if is_disabled else name


def _run_model(request: Request, model: Model, name: str) -> list[np.ndarray]:
    name = _select_kernel_set(request, name)
    create_interpreter = partial(
        Interpreter,
        model_content=model.serialize_flatbuffer(),
        experimental_op_resolver_type=RESOLVERS[name],
        num_threads=get_thread_count(request),
    )
    interpreter = create_interpreter()
    if name == "litert-xnnpack":
        interpreter.allocate_tensors()
        if not _is_delegated(interpreter, model, request.case.is_graph):
            raise ReplyError("unsupported", "XNNPACK left the op to the built-in kernels")
        if request.bounds:
            # The delegate must see the bounds first.
            interpreter = create_interpreter()
    allocate_tensors(interpreter, model.feeds, get_bounds_by_index(request))
    invoke_model(interpreter, model.feeds)
    return [read_output(interpreter, output.index) for output in model.outputs]


def _is_delegated(interpreter: Any, model: Model, is_graph: bool) -> bool:
    """Whether a DELEGATE node computes the main node, or any node of a graph."""
    _, inputs, output, *_ = model.nodes[model.main_node]
    return any(
        node["op_name"] == "DELEGATE"
        and (is_graph or (min(node["inputs"]) <= inputs[0] and output <= max(node["outputs"])))
        for node in interpreter._get_ops_details()
    )
