"""Loads plugins, and records the lowerings and backends that they register.

A plugin is a module that calls `register_op`, `register_lowering` or `register_backend` when it is
imported. The suite imports it, and so does each worker that needs one of its functions.
"""

import inspect
import os
import sys
from collections.abc import Callable, Iterable
from importlib.metadata import entry_points
from typing import Any, NamedTuple

from conformance.backends.user.loading import load_module
from conformance.core.errors import ConformanceError, make_unknown_name_error
from conformance.ops import get_op_names
from conformance.worker.runtime import Runtime

ENTRY_POINT_GROUP = "conformance.plugins"
# Per runtime, the names of its `Lowerings` in `conformance.backends.RUNTIME.lowerings`.
REGISTRY_NAMES = {
    "tensorflow": ("EAGER", "XLA"),
    "litert": ("LITERT",),
    "jax": ("JAX",),
    "stablehlo": ("STABLEHLO",),
}


class PluginLowering(NamedTuple):
    """The arguments of one `register_lowering` call, and the decorated function."""

    runtime: str
    op: str
    support: dict[str, Any]
    function: Callable[..., Any]


LOWERINGS: list[PluginLowering] = []
# Per plugin backend, the function that starts it.
START_FUNCTIONS: dict[str, Callable[[], Runtime]] = {}
_loaded_targets: dict[str, None] = {}


def load_plugins(targets: Iterable[str]) -> None:
    """Import the installed plugins, then each file or module of `targets`, at most once each."""
    installed = {each.module: each.name for each in entry_points(group=ENTRY_POINT_GROUP)}
    for target in (*installed, *targets):
        # The built-in ops come first, so that a name conflict is the plugin's error.
        get_op_names()
        import_plugin(target)
        if target not in installed:
            _loaded_targets[target] = None


def import_plugin(target: str) -> None:
    """Import the file or module `target`. Its directory goes last on `sys.path` afterwards."""
    original_path = list(sys.path)
    try:
        load_module(target)
    except ConformanceError as error:
        raise ConformanceError(f"plugin {target}: {error}") from None
    finally:
        sys.path[:] = dict.fromkeys([*original_path, *sys.path])


def get_plugin_targets() -> tuple[str, ...]:
    """Return the `targets` of all `load_plugins` calls."""
    return tuple(_loaded_targets)


def register_lowering[Function: Callable[..., Any]](
    runtime: str, op: str, **support: Any
) -> Callable[[Function], Function]:
    """Return a decorator that lowers `op` on a built-in runtime.

    The function is `function(context, *tensors, **attrs)`. It runs only in that runtime's workers,
    so it imports the runtime in its body.

    Args:
        runtime: "tensorflow", "litert", "jax" or "stablehlo".
        op: The op's name.
        **support: The keywords of `Lowerings.add`, such as `validates` and `unsupported`.
    """
    if runtime not in REGISTRY_NAMES:
        raise make_unknown_name_error("runtime", runtime, REGISTRY_NAMES)

    def record_lowering(function: Function) -> Function:
        LOWERINGS.append(PluginLowering(runtime, op, support, function))
        return function

    return record_lowering


def make_worker_setup(
    runtime: str | None, functions: Iterable[Callable[..., Any]] = ()
) -> dict[str, Any]:
    """Return the fields of a launch spec that import the plugins which a worker needs, if any.

    Args:
        runtime: The built-in runtime whose plugin lowerings the worker needs, if any.
        functions: Further plugin functions that it needs.
    """
    import reference_ops

    needed = [*functions, *(each.function for each in LOWERINGS if each.runtime == runtime)]
    paths = list(dict.fromkeys(map(_get_defining_file, needed)))
    arguments = [runtime, paths, reference_ops.__file__]
    return (
        {"setup": {"module": "conformance.backends.plugin_setup", "arguments": arguments}}
        if paths
        else {}
    )


def _get_defining_file(function: Callable[..., Any]) -> str:
    path = getattr(inspect.getmodule(function), "__file__", None)
    if not inspect.isfunction(function) or path is None:
        raise ConformanceError(f"{function!r} must be a function that a plugin's file defines")
    return os.path.abspath(path)


def start(name: str) -> Runtime:
    """Start the plugin backend `name` in its worker."""
    return START_FUNCTIONS[name]()
