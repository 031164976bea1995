"""Decides which ops a run must check before it may exit with status 0."""

from collections.abc import Collection, Mapping, Sequence

from conformance.backends.catalog import REFERENCE
from conformance.backends.handshake import Handshake
from conformance.core.errors import ConformanceError
from conformance.ops import get_op_names
from conformance.results.schema import RequiredCheck


def list_required_checks(
    backend_names: Sequence[str],
    user_handshakes: Mapping[str, Handshake],
    requested_ops: Collection[str],
    default_ops: Collection[str] = get_op_names(),
) -> list[RequiredCheck]:
    """Require a check of each requested op, and of each op that a user's implementation defines.

    Args:
        backend_names: All backends of the run.
        user_handshakes: The handshake of each backend that is a user's implementation.
        requested_ops: The values of `--op`.
        default_ops: The ops that the command selects if `requested_ops` is empty.

    Raises:
        ConformanceError: The name of a selected op is misspelt in a user's implementation, or
            there are such implementations and none defines a requested op.
    """
    selected_ops = dict.fromkeys(requested_ops or default_ops)
    for name, handshake in user_handshakes.items():
        for function, op in handshake.ignored_functions.items():
            if op in selected_ops:
                raise ConformanceError(
                    f"{name} does not define {op}; did you mean {op} for the function {function}? "
                    f"If it is a helper, rename it to _{function}"
                )
    required = []
    for op in selected_ops:
        defining = [name for name, handshake in user_handshakes.items() if handshake.has_op(op)]
        required += [RequiredCheck(op, [name]) for name in defining]
        if requested_ops and not user_handshakes:
            required.append(RequiredCheck(op, list(backend_names) or [REFERENCE]))
        elif requested_ops and not defining:
            raise ConformanceError(
                "; ".join(_describe_missing_op(op, *item) for item in user_handshakes.items())
            )
    return required


def _describe_missing_op(op: str, name: str, handshake: Handshake) -> str:
    ignored = ", ".join(handshake.ignored_functions)
    detail = handshake.lacks.get(op) or (ignored and f"ignored functions: {ignored}")
    return f"{name} does not define {op}" + (f" ({detail})" if detail else "")
