"""Imports plugins in a worker, and adds their lowerings to the worker's runtime."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location

# The plugin API needs this version. Some older releases of a runtime run on Python 3.11.
_MIN_VERSION = (3, 14)


def start(runtime: str | None, paths: Sequence[str], reference_ops_path: str) -> None:
    """Import each file of `paths`, and register the lowerings for `runtime`, if there is one.

    Args:
        runtime: A key of `REGISTRY_NAMES`, or None.
        paths: The plugins' files.
        reference_ops_path: The `__init__.py` of `reference_ops`, which a cached environment lacks.
    """
    if sys.version_info < _MIN_VERSION:
        return
    spec = spec_from_file_location("reference_ops", reference_ops_path)
    assert spec and spec.loader
    sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])

    from conformance.backends.plugins import LOWERINGS, REGISTRY_NAMES, import_plugin

    for path in paths:
        import_plugin(path)
    for lowering in LOWERINGS:
        if lowering.runtime == runtime:
            module = import_module(f"conformance.backends.{runtime}.lowerings")
            for name in REGISTRY_NAMES[runtime]:
                getattr(module, name).add(lowering.op, **lowering.support)(lowering.function)
