"""A runtime that builds the StableHLO module of a case, and does not run it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxlib.mlir import ir

from conformance.backends.stablehlo import runtime as stablehlo
from conformance.backends.user.model_runner import BuiltModel, encode_model
from conformance.worker.protocol import Request
from conformance.worker.runtime import Runtime

_CONTEXT = stablehlo.create_context()


def start() -> Runtime:
    runtime = stablehlo.start("stablehlo")
    # The verifier refuses an invalid case, so there is no module to pass on.
    ops = {op: support | {"validates": False} for op, support in runtime.ops.items()}
    return replace(runtime, ops=ops, run=_build_modules)


def _build_modules(requests: Sequence[Request]) -> list[list[np.ndarray]]:
    return [encode_model(_build_module(request)) for request in requests]


def _build_module(request: Request) -> BuiltModel:
    case = replace(request.case, lowering=request.case.lowering | {"shapes": "static"})
    with _CONTEXT, ir.Location.unknown():
        module, _ = stablehlo.build_module(Request(case, request.types))
        return BuiltModel(str(module).encode(), list(case.inputs.values()), list(case.inputs))
