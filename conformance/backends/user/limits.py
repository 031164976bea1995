"""Converts a module's `LIMITS` to the op declarations of a handshake."""

from collections.abc import Collection, Mapping
from types import ModuleType
from typing import Any

import numpy as np

from conformance.backends.user.signature import OpSignature, Signatures
from conformance.core.case import GRAPH
from conformance.core.conditions import check_condition, satisfies_test
from conformance.core.errors import ConformanceError, make_unknown_name_error

# The key of the entry that applies to every op. Its key `op` is a test on the op's name.
ALL_OPS = "*"
_KEYWORDS = ("validates", "conventions")


def read_declarations(
    module: ModuleType,
    signatures: Signatures,
    defined_ops: Collection[str] | None,
    *,
    validates: bool = True,
) -> dict[str, dict[str, Any]]:
    """Return the declaration of each op that `module` supports.

    Args:
        module: The user's module.
        signatures: All ops.
        defined_ops: The ops that the module implements; None for those that `LIMITS` names.
        validates: The default of the keyword `validates`.
    """
    entries = _read_entries(module, signatures)
    common = entries.pop(ALL_OPS, {})
    op_test = common.pop("op", None)
    try:
        _check_common_entry(common, op_test, signatures)
    except ConformanceError as error:
        raise ConformanceError(f"the limits of {ALL_OPS}: {error}") from None
    if defined_ops is None:
        defined_ops = entries if op_test is None else signatures
    ops = [op for op in defined_ops if op_test is None or satisfies_test(op_test, op)]
    for op in entries:
        if op not in ops:
            cause = (
                "its op test excludes it"
                if op in defined_ops
                else "there is no function of that name"
            )
            raise ConformanceError(f"LIMITS declares {op}, but {cause}")
    declarations = {}
    for op in ops:
        names = (*signatures[op].features, *_KEYWORDS)
        entry = {"validates": validates} | {k: v for k, v in common.items() if k in names}
        try:
            declarations[op] = _make_declaration(entry | entries.get(op, {}), signatures[op])
        except ConformanceError as error:
            raise ConformanceError(f"the limits of {op}: {error}") from None
    return declarations


def includes_graphs(module: ModuleType, signatures: Signatures) -> bool:
    """Whether the op test of `LIMITS`, if there is one, admits graphs."""
    op_test = _read_entries(module, signatures).get(ALL_OPS, {}).get("op")
    return op_test is None or satisfies_test(op_test, GRAPH)


def _read_entries(module: ModuleType, signatures: Signatures) -> dict[str, dict[str, Any]]:
    limits = getattr(module, "LIMITS", {})
    if not isinstance(limits, Mapping):
        raise ConformanceError('LIMITS must be a dict such as {"pad": {"dtype": "int8"}}')
    entries = {}
    for op, entry in limits.items():
        if op != ALL_OPS and op not in signatures:
            raise ConformanceError(f"LIMITS: {make_unknown_name_error('op', str(op), signatures)}")
        try:
            if not isinstance(entry, Mapping):
                raise ConformanceError('expected a dict such as {"dtype": "int8"}')
            entries[op] = _convert_to_json(entry)
        except ConformanceError as error:
            raise ConformanceError(f"the limits of {op}: {error}") from None
    return entries


def _check_common_entry(entry: Mapping[str, Any], op_test: Any, signatures: Signatures) -> None:
    if entry:
        features = {name: None for each in signatures.values() for name in each.features}
        _check_names("feature", entry, [*features, *_KEYWORDS])
    if op_test is not None:
        check_condition({"op": op_test}, {"op": str})
        ops = op_test["not"] if isinstance(op_test, dict) else op_test
        _check_names("op", [ops] if isinstance(ops, str) else ops, [*signatures, GRAPH])


def _make_declaration(entry: dict[str, Any], signature: OpSignature) -> dict[str, Any]:
    _check_names("feature", entry, [*signature.features, *_KEYWORDS])
    validates, conventions = entry.pop("validates"), entry.pop("conventions", [])
    if not isinstance(validates, bool | list):
        labels = ", ".join(signature.constraints)
        raise ConformanceError(f"validates is True, False or a list of some of {labels}")
    if isinstance(validates, list):
        _check_names("constraint", validates, signature.constraints)
    conventions = list(map(str, conventions if isinstance(conventions, list) else [conventions]))
    return {"limits": entry, "validates": validates, "conventions": conventions}


def _check_names(kind: str, names: Collection[Any], known: Collection[str]) -> None:
    for name in map(str, names):
        if name not in known:
            raise make_unknown_name_error(kind, name, known)


def _convert_to_json(value: Any) -> Any:
    """Convert NumPy dtypes and scalars, tuples, sets and ranges to their JSON form."""
    if isinstance(value, Mapping):
        return {str(key): _convert_to_json(item) for key, item in value.items()}
    if isinstance(value, range) and value.step == 1:
        return {"min": value.start, "max": value.stop - 1}
    if isinstance(value, list | tuple | range):
        return [_convert_to_json(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(_convert_to_json, value), key=str)
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name
    if isinstance(value, np.integer | np.bool_):
        return value.item()
    if not isinstance(value, str | int):
        raise ConformanceError(f"{value!r} is not a string, an integer or a bool")
    return value
