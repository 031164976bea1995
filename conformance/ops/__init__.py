"""The op registry. Its first lookup imports all modules of this package, and with them NumPy."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING

from conformance.core.errors import ConformanceError, make_unknown_name_error

if TYPE_CHECKING:
    from conformance.ops.spec import OpSpec

_SPECS: dict[str, OpSpec] = {}
# `core.case.GRAPH`, whose module would import NumPy.
_GRAPH = "graph"


def register_op(spec: OpSpec) -> None:
    """Add `spec` to the registry. Its name must be unique."""
    if spec.name in (*_SPECS, _GRAPH):
        raise ConformanceError(f"op {spec.name!r} is registered twice")
    _SPECS[spec.name] = spec


def get_op(name: str) -> OpSpec:
    """Return the op registered as `name`, or raise `ConformanceError`."""
    _load_builtin_ops()
    if name == _GRAPH:
        return import_module(f"{__name__}.graph").GRAPH_SPEC
    if name not in _SPECS:
        raise make_unknown_name_error("op", name, get_op_names())
    return _SPECS[name]


def get_op_names() -> tuple[str, ...]:
    """Return the names of all registered ops in alphabetical order."""
    _load_builtin_ops()
    return tuple(sorted(_SPECS))


def get_selectable_names() -> tuple[str, ...]:
    """Return the valid values of `--op`: the registered ops, and "graph"."""
    return (*get_op_names(), _GRAPH)


@cache
def _load_builtin_ops() -> None:
    for module in iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
