"""The backend behind `--impl`."""

import shlex
import sys
from functools import partial

from conformance.backends.catalog import DEFAULT_BACKENDS, REFERENCE, Backend, MemoryLimit
from conformance.backends.user.interpreter import find_interpreter
from conformance.backends.user.signature import REQUIRED, OpSignature
from conformance.backends.user.targets import EXEC
from conformance.core.errors import ConformanceError, require_utf8
from conformance.core.json_values import encode_attrs
from conformance.ops import get_op, get_op_names

# A module may import a whole framework. A program without a handshake by then did not flush.
_IMPORT_SECONDS, _HANDSHAKE_SECONDS = 60, 10

_make_backend = partial(
    Backend,
    about="your implementation",
    family=None,
    is_builtin=False,
    keeps_process=True,
    warm_up_timeouts=5,
    memory_limit=MemoryLimit(3 << 30),
)


def get_user_backend_name(target: str) -> str:
    """Return the name of `--impl TARGET` in results, which differs from every built-in name."""
    return f"{target} (yours)" if target == REFERENCE or target in DEFAULT_BACKENDS else target


def make_user_backend(
    target: str, timeout: float = 0, python: str | None = None, *, allow_limits_only: bool = False
) -> Backend:
    """Return the backend for `--impl TARGET`.

    Args:
        target: A Python file or module, or `exec:COMMAND`.
        timeout: The timeout per case in seconds. A long one also extends the start timeout.
        python: The value of `--python`; None for this interpreter.
        allow_limits_only: Whether to accept a module with `LIMITS` and no function, for a caller
            that runs no case.
    """
    if not target.removeprefix(EXEC).strip():
        raise ConformanceError("--impl needs a Python file or module, or 'exec:COMMAND'")
    require_utf8(target, "--impl")
    if target.startswith(EXEC):
        try:
            launch_spec = {"command": shlex.split(target.removeprefix(EXEC))}
        except ValueError as error:
            raise ConformanceError(f"{target}: {str(error).lower()}") from None
        return _make_backend(
            target, launch_spec=launch_spec, start_timeout=max(timeout, _HANDSHAKE_SECONDS)
        )
    # The user's module is imported after the fork: it may start threads, which no fork survives.
    module = "conformance.backends.user.runtime"
    signatures = {name: _make_signature(name) for name in get_op_names()}
    return _make_backend(
        get_user_backend_name(target),
        launch_spec={"module": module, "arguments": [target, signatures, allow_limits_only]},
        preload=("conformance.worker.serve", module),
        python=find_interpreter(python) if python else sys.executable,
        # Only for a case whose model cannot be built; the user's code cannot decline.
        may_decline=True,
        may_run_models=True,
        start_timeout=max(timeout, _IMPORT_SECONDS),
    )


def _make_signature(op_name: str) -> OpSignature:
    op = get_op(op_name)
    return OpSignature(
        len(op.input_names),
        list(op.defaults),
        encode_attrs({k: v for k, v in op.defaults.items() if v is not REQUIRED}),
        op.data_index,
        op.takes_quantization,
        list(op.invalidators),
        list(op.feature_types),
    )
