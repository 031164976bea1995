"""Calls one of a user's functions, and checks its effects on its inputs and its output buffer."""

import copy
import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from conformance.backends.user.buffers import GuardedBuffer, get_poison_bytes
from conformance.backends.user.loading import format_exception
from conformance.backends.user.signature import OpSignature
from conformance.core.case import Case
from conformance.core.dtypes import is_inexact
from conformance.core.json_values import is_default
from conformance.core.tensor import TensorType
from conformance.worker.protocol import Request
from conformance.worker.runtime import ReplyError

# The guard zone for a kernel that writes an output instead of refusing an invalid case.
_INVALID_CASE_GUARD_BYTES = 1 << 18


class Kernel:
    """A user's `function` for the op that `signature` describes."""

    def __init__(self, signature: OpSignature, function: Callable[..., Any]) -> None:
        self._function = function
        self._defaults, self._data_index = signature.defaults, signature.data_index
        self._parameters: Mapping[str, inspect.Parameter] = {}
        takes_any = True
        # A function from an extension module may have no signature.
        with suppress(ValueError, TypeError):
            self._parameters = inspect.signature(function).parameters
            takes_any = any(p.kind is p.VAR_KEYWORD for p in self._parameters.values())
        self.attributes = [k for k in self._defaults if takes_any or k in self._parameters]
        self.takes_out = "out" in self._parameters
        self.takes_quantization = "quantization" in self._parameters
        self._input_count = signature.input_count
        self._required = {name for name, p in self._parameters.items() if p.default is p.empty}

    def is_callable_as_op(self) -> bool:
        """Whether the op's inputs and attributes can fill the function's required parameters."""
        if not self._parameters or not self._input_count:
            return True
        optional = [name for name in ("out", "quantization") if name in self._parameters]
        keywords = dict.fromkeys([*self.attributes, *optional])
        try:
            inspect.signature(self._function).bind(*[None] * self._input_count, **keywords)
        except TypeError:
            return False
        return True

    def get_keywords(self, case: Case) -> dict[str, Any]:
        """Return the keyword arguments for `case`, without defaults unless they are required."""
        attrs = {
            name: copy.deepcopy(value) if isinstance(value, list) else value
            for name, value in case.attrs.items()
            if name in self._required or not is_default(value, self._defaults[name])
        }
        if self.takes_quantization and (case.quantization or "quantization" in self._required):
            attrs["quantization"] = dict(case.quantization) or None
        return attrs

    def run_request(self, request: Request) -> np.ndarray:
        case, output_type = request.case, request.output
        if not self.takes_out:
            return convert_to_array(self._call_function(case), output_type)
        return self._fill_buffer(case, output_type) if output_type else self._run_invalid_case(case)

    def _fill_buffer(self, case: Case, output_type: TensorType) -> np.ndarray:
        first_poison, second_poison = get_poison_bytes(output_type[0])
        buffer = self._fill_buffer_once(case, GuardedBuffer(output_type, first_poison))
        unwritten = buffer.find_unwritten()
        if unwritten.any():
            # A right value may equal one poison, but not both.
            unwritten = (
                unwritten
                & self._fill_buffer_once(
                    case, GuardedBuffer(output_type, second_poison)
                ).find_unwritten()
            )
        if unwritten.any():
            index = [*map(int, np.unravel_index(np.argmax(unwritten), unwritten.shape))]
            share = f"{np.count_nonzero(unwritten)} of {unwritten.size} elements"
            raise ReplyError("unwritten", f"leaves {share} of out unwritten, the first at {index}")
        return buffer.get_array()

    def _fill_buffer_once(self, case: Case, buffer: GuardedBuffer) -> GuardedBuffer:
        self._call_function(case, out=buffer.get_array())
        if overrun := buffer.find_overrun():
            raise ReplyError("overrun", f"writes as far as {overrun} out")
        return buffer

    def _run_invalid_case(self, case: Case) -> np.ndarray:
        """Call with an empty `out`, as an invalid case has no output. Returning accepts it."""
        x = list(case.inputs.values())[self._data_index]
        out = GuardedBuffer(
            TensorType(x.dtype, (0,) * max(x.ndim, 1)), min_guard_bytes=_INVALID_CASE_GUARD_BYTES
        )
        try:
            self._call_function(case, out=out.get_array())
        except ReplyError as reply:
            # The refusal may be NumPy's, of a result that did not fit into the empty buffer.
            if reply.status != "refused" or not self._returns_without_out(case):
                raise
        return out.get_array()

    def _returns_without_out(self, case: Case) -> bool:
        with suppress(ReplyError):
            return "out" not in self._required and isinstance(self._call_function(case), np.ndarray)
        return False

    def _call_function(self, case: Case, **out: np.ndarray) -> Any:
        attrs = self.get_keywords(case)
        copies = [_copy_with_guards(x) if out else x.copy() for x in case.inputs.values()]
        try:
            returned = self._function(*copies, **attrs, **out)
        except Exception as error:
            status = "refused" if isinstance(error, ValueError | TypeError) else "error"
            raise ReplyError(status, format_exception(error)) from None
        check_inputs_unchanged(case.inputs, case.inputs.values(), copies)
        return returned


def check_inputs_unchanged(
    names: Iterable[str], originals: Iterable[np.ndarray], arguments: Iterable[np.ndarray]
) -> None:
    """Raise `ReplyError` if one of `arguments` differs from its original after a call."""
    for name, x, argument in zip(names, originals, arguments, strict=True):
        if (x.dtype, x.shape, x.tobytes()) != (argument.dtype, argument.shape, argument.tobytes()):
            raise ReplyError("mutates-input", f"changes its input {name}")


def _copy_with_guards(array: np.ndarray) -> np.ndarray:
    """Return a copy between guard zones, so that an out-of-bounds read is deterministic."""
    guarded = GuardedBuffer(TensorType(array.dtype, array.shape)).get_array()
    guarded[...] = array
    return guarded


def convert_to_array(returned: Any, output_type: TensorType | None) -> np.ndarray:
    """Convert a returned value. Python numbers get the dtype of `output_type`, if it is given."""
    if returned is None:
        raise ReplyError("error", "returned None; return the result, or take a keyword out")
    try:
        if output_type and type(returned) in (list, tuple, bool, int, float, complex):
            return _convert_python_numbers(returned, output_type.dtype, output_type.shape)
        if hasattr(returned, "__dlpack__") and not hasattr(returned, "__array__"):
            return np.from_dlpack(returned)
        return np.asarray(returned)
    except Exception as error:
        type_name = type(returned).__name__
        raise ReplyError(
            "error", f"NumPy cannot read the returned {type_name}: {format_exception(error)}"
        ) from None


def _convert_python_numbers(numbers: Any, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    """Python numbers have no dtype, so they get the right one if it can hold them."""
    inferred = np.asarray(numbers)
    if not inferred.size and inferred.shape == shape[: inferred.ndim]:
        # Nested lists cannot spell the axes after an empty one.
        return np.empty(shape, dtype)
    if inferred.dtype.kind in "biuf" or inferred.dtype.kind == dtype.kind:
        with suppress(OverflowError, ValueError):
            converted = np.array(numbers, dtype)
            if is_inexact(dtype) or np.array_equal(converted, inferred):
                return converted
    return inferred
