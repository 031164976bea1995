"""A runtime that builds the .tflite model of a case as a converter would, and does not run it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from conformance.backends.litert.lowerings import LITERT
from conformance.backends.litert.model import Model
from conformance.backends.litert.runtime import start as start_litert
from conformance.backends.user.model_runner import BuiltModel, encode_model
from conformance.worker.protocol import Request
from conformance.worker.runtime import Runtime

# The ordinary builtin wherever it applies, and a size for every axis.
_LOWERING = {"pad_kernel": "edge", "indexing_kernel": "builtin", "shapes": "static"}


def start() -> Runtime:
    runtime = start_litert("litert")
    ops = {op: _select_builtin_limits(support) for op, support in runtime.ops.items()}
    return replace(runtime, ops=ops, run=_build_models)


def _select_builtin_limits(support: dict[str, Any]) -> dict[str, Any]:
    """Apply the limits of the ordinary indexing builtins, whichever kernel a case asks for."""
    limits = {
        reason: {name: test for name, test in condition.items() if name != "indexing_kernel"}
        for reason, condition in support["unsupported"].items()
        if condition.get("indexing_kernel") != "stablehlo"
    }
    return support | {"unsupported": limits}


def _build_models(requests: Sequence[Request]) -> list[list[np.ndarray]]:
    return [encode_model(_build_model(request)) for request in requests]


def _build_model(request: Request) -> BuiltModel:
    case = replace(request.case, lowering=request.case.lowering | _LOWERING)
    model = Model(Request(case, request.types), LITERT)
    names = {id(array): name for name, array in case.inputs.items()}
    # Attributes become constants. The format has no empty constant, so an empty one stays an input.
    for index, value in list(model.feeds.items()):
        if id(value) not in names and value.size:
            model.tensors[index].constant = model.feeds.pop(index)
    inputs = list(model.feeds.values())
    return BuiltModel(
        model.serialize_flatbuffer(), inputs, [names.get(id(value)) for value in inputs]
    )
