"""The reference ops: pure NumPy functions.

A public module defines the op of the same name, or a family of ops that it lists in `__all__`.
Each op has a shape inference function (`infer_shape` in a single-op module) that takes the same
arguments, validates the op's constraints and allocates nothing.
"""

from importlib import import_module
from pkgutil import iter_modules

_MODULES = {
    info.name: import_module(f"{__name__}.{info.name}")
    for info in iter_modules(__path__)
    if not info.name.startswith("_")
}
_OPS = {
    op_name: getattr(module, op_name)
    for module_name, module in _MODULES.items()
    for op_name in getattr(module, "__all__", [module_name])
}
__all__ = list(_OPS)
globals().update(_OPS)
