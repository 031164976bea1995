"""Calls a user's `run_tflite` or `run_stablehlo` with the model that the suite built for a case."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from conformance.backends.user.kernel import check_inputs_unchanged, convert_to_array
from conformance.backends.user.loading import format_exception
from conformance.core.case import Case
from conformance.worker.protocol import Request
from conformance.worker.runtime import ReplyError

MODEL_SUFFIXES = {"tflite": ".tflite", "stablehlo": ".mlir"}


class BuiltModel(NamedTuple):
    """The model of a case.

    Attributes:
        content: The .tflite file, or the StableHLO module's text in UTF-8.
        inputs: The value of each input of the model, in order.
        input_names: Per input, its name in the case; None for an empty operand.
    """

    content: bytes
    inputs: list[np.ndarray]
    input_names: list[str | None]


def encode_model(model: BuiltModel) -> list[np.ndarray]:
    """Return `model` as the outputs of a builder's reply."""
    fields = model.content, json.dumps(model.input_names).encode()
    return [*(np.frombuffer(field, np.uint8) for field in fields), *model.inputs]


def decode_model(arrays: Sequence[np.ndarray]) -> BuiltModel:
    """Invert `encode_model`."""
    content, names, *inputs = arrays
    return BuiltModel(content.tobytes(), inputs, json.loads(names.tobytes()))


def make_model_request(case: Case, model: BuiltModel | str) -> Request:
    """Return the request that runs `model`, which is the error message if it was not built."""
    if isinstance(model, str):
        return Request(Case.from_op(case.op, {}, {"build_error": model}), {})
    inputs = {str(index): array for index, array in enumerate(encode_model(model))}
    attrs = {"parameters": list(case.inputs), "output_count": len(case.outputs)}
    return Request(Case.from_op(case.op, inputs, attrs), {})


def read_model_request(request: Request) -> BuiltModel:
    """Invert `make_model_request`."""
    attrs: Mapping[str, Any] = request.case.attrs
    if "build_error" in attrs:
        raise ReplyError("unsupported", f"the suite cannot build the model: {attrs['build_error']}")
    return decode_model(list(request.case.inputs.values()))


def run_model(
    function: Callable[..., Any], model_format: str, request: Request
) -> list[np.ndarray]:
    """Call `function` with the model of `request`, and return its outputs."""
    content, inputs, names = read_model_request(request)
    copies = [x.copy() for x in inputs]
    try:
        outputs = function(content if model_format == "tflite" else content.decode(), list(copies))
    except Exception as error:
        # Runtimes have no common exception type for a model that they reject.
        raise ReplyError("refused", format_exception(error)) from None
    check_inputs_unchanged(map(str, names), inputs, copies)
    output_count = request.case.attrs["output_count"]
    if not isinstance(outputs, list | tuple):
        raise ReplyError("error", f"returned {type(outputs).__name__}, not a list of outputs")
    if len(outputs) != output_count:
        raise ReplyError("error", f"returned {len(outputs)} outputs, not {output_count}")
    return [convert_to_array(output, None) for output in outputs]
