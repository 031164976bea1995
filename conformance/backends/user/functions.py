"""Finds the public functions of a user's module that are not ops, and the misspelt ops in them."""

import inspect
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from types import CodeType, ModuleType
from typing import Any

from conformance.backends.user.loading import LIBRARY_PATH_PREFIXES

# The least difflib ratio between the name of a function and the op that it misspells.
_MIN_SIMILARITY = 0.75
# A module that defines no op is an error in any case, so a weaker match serves as a hint.
_MIN_HINT_SIMILARITY = 0.5


def find_ignored_functions(
    module: ModuleType, defined_ops: Collection[str], op_names: Collection[str]
) -> dict[str, str]:
    """Map each public function that is not an op to the op whose name it misspells, or to "".

    Args:
        module: The user's module.
        defined_ops: The ops that the module defines.
        op_names: All ops.
    """
    helper_names = find_referenced_names(module)
    ignored = {}
    for name, function in _get_user_functions(module).items():
        if name.startswith("_") or name in defined_ops:
            continue
        if any(function is getattr(module, op) for op in defined_ops):
            continue
        if not defined_ops:
            op = _guess_op(name.lower(), op_names)
        else:
            op = "" if name in helper_names else _find_misspelt_op(name.lower(), op_names)
        ignored[name] = "" if op in defined_ops else op
    return ignored


def find_referenced_names(module: ModuleType) -> set[str]:
    """Return the global names that the functions of `module` use, apart from their own."""
    return {
        referenced
        for name, function in _get_user_functions(module).items()
        for referenced in _iter_referenced_names(_get_code(function))
        if referenced != name
    }


def _get_user_functions(module: ModuleType) -> dict[str, Any]:
    return {k: v for k, v in vars(module).items() if _is_user_function(k, v, module)}


def _is_user_function(name: str, value: Any, module: ModuleType) -> bool:
    """False for a class, and for a library function that is imported under its own name."""
    if not callable(value) or inspect.isclass(value):
        return False
    package = str(getattr(value, "__module__", "")).partition(".")[0]
    if package == module.__name__.partition(".")[0]:
        return True
    if package in ("numpy", "typing"):
        return False
    code = _get_code(value)
    if code and not code.co_filename.startswith(LIBRARY_PATH_PREFIXES):
        return True
    return getattr(value, "__name__", None) != name


def _get_code(function: Any) -> CodeType | None:
    """The code of a Python function, or of the function that a decorator wraps."""
    code = getattr(getattr(function, "__wrapped__", function), "__code__", None)
    return code if isinstance(code, CodeType) else None


def _iter_referenced_names(code: CodeType | None) -> Iterator[str]:
    if code:
        yield from code.co_names
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                yield from _iter_referenced_names(constant)


def _find_misspelt_op(name: str, op_names: Collection[str]) -> str:
    """A name with more words than the op's, such as `compute_tile`, is not a misspelling."""
    for op in get_close_matches(name, op_names, 1, _MIN_SIMILARITY):
        if name.strip("_").count("_") <= op.count("_") or name.replace("_", "") == op:
            # Neither is a complete name with a prefix or suffix, such as `pad2d`.
            return "" if op in name and len(name) > len(op) + 1 else op
    return ""


def _guess_op(name: str, op_names: Collection[str]) -> str:
    similar = get_close_matches(name, op_names, 1, _MIN_HINT_SIMILARITY)
    return next(iter(similar or (op for op in op_names if op in name)), "")
