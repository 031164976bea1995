"""The op and fault model registries, used as a plugin uses them."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from conformance import faults, ops
from conformance.core.errors import ConformanceError
from conformance.faults.model import OpCall, fault_model


@pytest.fixture
def plugin_op(monkeypatch):
    def negate(x, *, enabled: bool = True, quantization=None):
        return -x if enabled else x

    faults.get_fault_models("tile")
    monkeypatch.setattr(ops, "_SPECS", dict(ops._SPECS))
    monkeypatch.setattr(faults, "_MODELS", dict(faults._MODELS))
    spec = replace(
        ops.get_op("tile"), name="negate", family="layout", reference=negate, infer_shape=negate
    )
    ops.register_op(spec)
    return spec


@pytest.mark.slow
def test_importing_the_registry_does_not_import_numpy():
    script = "import sys, conformance.ops; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_registered_op_is_listed_and_unique(plugin_op):
    assert ops.get_op("negate") is plugin_op
    assert "negate" in ops.get_op_names()
    with pytest.raises(ConformanceError, match="'negate' is registered twice"):
        ops.register_op(plugin_op)


def test_quantization_is_not_an_attribute(plugin_op):
    assert plugin_op.defaults == {"enabled": True}


def test_op_models_precede_family_models(plugin_op):
    @fault_model("returns a matrix unchanged", when=lambda call: call.x.ndim == 2)
    def matrix_unchanged(call):
        return call.x

    faults.register_fault_models("negate", matrix_unchanged)
    names = [model.name for model in faults.get_fault_models("negate")]
    assert names[0] == "matrix_unchanged"
    assert "integers_through_float32" in names[1:]
    assert matrix_unchanged.compute_output(OpCall(plugin_op, [np.ones((1, 1))], {})) == 1
    assert matrix_unchanged.compute_output(OpCall(plugin_op, [np.ones(1)], {})) == -1
    with pytest.raises(ConformanceError, match="registered twice"):
        faults.register_fault_models("negate", matrix_unchanged._replace(description="differs"))
