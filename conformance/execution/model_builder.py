"""Builds the models for a user's `run_tflite` or `run_stablehlo`, and for exported bundles.

The builder is a worker of its own, so the user's environment needs neither LiteRT nor JAX.
"""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from conformance.backends.catalog import Backend, get_backend
from conformance.backends.handshake import Handshake, OpSupport
from conformance.backends.user.model_runner import BuiltModel, decode_model, make_model_request
from conformance.evaluation.prepared_case import PreparedCase
from conformance.execution.worker import Worker
from conformance.worker.protocol import Request

# Per model format, the built-in backend whose environment and lowerings build it.
_SOURCE_BACKENDS = {"tflite": "litert", "stablehlo": "stablehlo"}
# Every StableHLO module costs a compilation.
_STABLEHLO_QUOTA = 100


def get_builder_backend(model_format: str) -> Backend:
    """Return the backend that builds models of `model_format`, installing it if necessary."""
    backend = get_backend(_SOURCE_BACKENDS[model_format])
    module = f"conformance.backends.user.{model_format}_builder"
    return replace(
        backend,
        name=f"the {model_format} builder",
        launch_spec=backend.launch_spec | {"module": module, "arguments": []},
        preload=(*backend.preload, module),
    )


def build_models(builder: Worker, prepared_cases: Sequence[PreparedCase]) -> list[BuiltModel | str]:
    """Return the model of each case, or the error message where `builder` fails."""
    return [
        decode_model(outcome.outputs) if outcome.status == "ok" else outcome.message
        for outcome in builder.run(prepared_cases)
    ]


def connect_builder(worker: Worker, builder: Worker) -> None:
    """Make `worker`, whose handshake names a model format, run the models of `builder`."""

    def make_requests(prepared_cases: Sequence[PreparedCase]) -> list[Request]:
        pairs = zip(prepared_cases, build_models(builder, prepared_cases), strict=True)
        return [make_model_request(prepared.case, model) for prepared, model in pairs]

    if worker.handshake.model_format == "stablehlo":
        worker.backend = replace(worker.backend, compiles=True, quota=_STABLEHLO_QUOTA)
    worker.translate_requests(
        make_requests, _intersect_handshakes(worker.handshake, builder.handshake)
    )


def _intersect_handshakes(user: Handshake, builder: Handshake) -> Handshake:
    """Return the handshake for the cases that are within the user's limits and have a model."""
    ops = {
        op: _intersect_support(support, builder.ops[op])
        for op, support in user.ops.items()
        if op in builder.ops
    }
    lacks = {op: builder.get_missing_op_reason(op) for op in user.ops if op not in ops}
    return msgspec.structs.replace(user, ops=ops, lacks=lacks)


def _intersect_support(user: OpSupport, builder: OpSupport) -> OpSupport:
    expressible = builder.validates if isinstance(builder.validates, list) else []
    requested = expressible if user.validates is True else user.validates or []
    return msgspec.structs.replace(
        user,
        how=builder.how,
        composed=builder.composed,
        unsupported=builder.unsupported,
        validates=[label for label in requested if label in expressible] or False,
    )
