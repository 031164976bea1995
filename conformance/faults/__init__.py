"""The registry of fault models, for mutation testing, diagnosis and known findings.

Any module of this package, or a plugin, adds a model like this:

    @fault_model("reads the multiples in reverse order", when=lambda call: call.x.ndim > 1)
    def multiples_reversed(call: OpCall) -> np.ndarray:
        return call.run_reference(multiples=call.attrs["multiples"][::-1])

    register_fault_models("tile", multiples_reversed)

Stored files refer to a model by its function's name, so a released name keeps its meaning.
"""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from conformance.core.errors import ConformanceError
from conformance.faults.model import FaultModel
from conformance.ops import get_op

_MODELS: dict[str, dict[str, FaultModel]] = {}


def register_fault_models(target: str, *models: FaultModel) -> None:
    """Add `models` to the op named `target`, or to every op of the family named `target`.

    Diagnosis reports the first of equally good matches, so list specific models first.
    """
    registered = _MODELS.setdefault(target, {})
    for model in models:
        if registered.setdefault(model.name, model) is not model:
            raise ConformanceError(f"fault model {model.name!r} of {target} is registered twice")


def get_fault_models(op_name: str) -> tuple[FaultModel, ...]:
    """Return the models of op `op_name`, then those of its family that have other names."""
    _load_builtin_models()
    own, family = _MODELS.get(op_name, {}), _MODELS.get(get_op(op_name).family, {})
    return (*own.values(), *(model for name, model in family.items() if name not in own))


@cache
def _load_builtin_models() -> None:
    for module in iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
