"""Differential conformance tests for tensor ops.

Workers load this file in environments that hold only a runtime, so it imports nothing until a
name is used.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from conformance.api.judging import assert_conforms as assert_conforms
    from conformance.api.judging import judge as judge
    from conformance.api.strategies import cases as cases
    from conformance.backends.catalog import register_backend as register_backend
    from conformance.backends.plugins import register_lowering as register_lowering
    from conformance.core.case import Case as Case
    from conformance.core.errors import ConformanceError as ConformanceError
    from conformance.faults import register_fault_models as register_fault_models
    from conformance.faults.model import OpCall as OpCall
    from conformance.faults.model import fault_model as fault_model
    from conformance.generation.sampler import Sampler as Sampler
    from conformance.ops import register_op as register_op
    from conformance.ops.features import Feature as Feature
    from conformance.ops.spec import OpSpec as OpSpec
    from conformance.oracle.accepted import Candidates as Candidates
    from conformance.oracle.accepted import Interval as Interval
    from conformance.oracle.summation import accept_element_sums as accept_element_sums
    from conformance.worker.lowering import Lowerings as Lowerings
    from conformance.worker.runtime import Runtime as Runtime
    from reference_ops._constraints import require as require

# The public API: each name's module.
_MODULES = {
    "Case": "conformance.core.case",
    "ConformanceError": "conformance.core.errors",
    "assert_conforms": "conformance.api.judging",
    "cases": "conformance.api.strategies",
    "judge": "conformance.api.judging",
    "Candidates": "conformance.oracle.accepted",
    "Interval": "conformance.oracle.accepted",
    "accept_element_sums": "conformance.oracle.summation",
    "Feature": "conformance.ops.features",
    "OpSpec": "conformance.ops.spec",
    "register_op": "conformance.ops",
    "Sampler": "conformance.generation.sampler",
    "OpCall": "conformance.faults.model",
    "fault_model": "conformance.faults.model",
    "register_fault_models": "conformance.faults",
    "register_lowering": "conformance.backends.plugins",
    "register_backend": "conformance.backends.catalog",
    "Runtime": "conformance.worker.runtime",
    "Lowerings": "conformance.worker.lowering",
    "require": "reference_ops._constraints",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(_MODULES[name]), name)
