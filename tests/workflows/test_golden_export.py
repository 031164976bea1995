"""Exported files, read as a runner would read them: without the suite."""

import json

import numpy as np
import pytest

from conformance import judge
from conformance.core.dtypes import DTYPES
from conformance.workflows.golden.provenance import compute_case_id
from conformance.workflows.golden.store import read_golden_cases


def read_tensor(out, tensor):
    return np.fromfile(out / tensor["raw"], DTYPES[tensor["dtype"]]).reshape(tensor["shape"])


@np.errstate(invalid="ignore")
def is_accepted(out, entry, actual):
    """The rule in docs/golden.md."""
    if list(actual.shape) != entry["expected"]["shape"]:
        return False
    right = np.zeros(actual.shape, bool)
    for tensor in (entry["expected"], *entry["alternatives"]):
        other = read_tensor(out, tensor)
        bits = f"V{actual.itemsize}"
        right |= (actual.view(bits) == other.view(bits)) | ((actual != actual) & (other != other))
    for bound in entry["bounds"]:
        value = actual.astype(np.float64)
        right |= (read_tensor(out, bound["low"]) <= value) & (
            value <= read_tensor(out, bound["high"])
        )
    return bool((right | read_tensor(out, entry["free"]) if entry["free"] else right).all())


def export_bundle(cli, *arguments):
    result = cli("golden", "export", "--out", "out", *arguments)
    assert result.status == 0, result.stderr
    cases = json.loads((result.out / "index.json").read_text())["cases"]
    return result.out, [entry for entry in cases if "error" not in entry["expected"]]


@pytest.mark.parametrize("budget", [0, 2])
def test_the_bounds_accept_what_the_judge_accepts(cli, budget):
    ops = ["resize_bilinear", "resize_nearest", "transform"]
    budgets = ",".join(f"{op}:uint8={budget}" for op in ops)
    out, entries = export_bundle(
        cli, "--op", ",".join(ops), "--format", "raw", "--tolerance", budgets
    )
    cases = {f"{op}/{compute_case_id(case)}": case for op in ops for case in read_golden_cases(op)}
    random, verdicts = np.random.default_rng(0), []
    for entry in entries:
        case = cases[entry["name"]]
        assert is_accepted(out, entry, case.expected)
        for step in (1, 2, 3) if case.expected.size else ():
            actual = case.expected.copy()
            actual.view(f"u{actual.itemsize}").reshape(-1)[random.integers(actual.size)] ^= step
            tolerance = budget if actual.dtype == np.uint8 else 0
            verdicts.append(judge(case, actual, tolerance=tolerance) is None)
            assert is_accepted(out, entry, actual) == verdicts[-1], entry["name"]
    assert 100 < sum(verdicts) < len(verdicts) - 100


def test_the_models_run_on_the_exported_inputs(cli):
    from ai_edge_litert.interpreter import Interpreter
    from jaxlib.mlir import ir
    from jaxlib.mlir.dialects import stablehlo

    from conformance.backends.stablehlo.runtime import create_context

    out, entries = export_bundle(cli, "--op", "tile")
    result = {"tflite": 0, "stablehlo": 0}
    for entry in entries:
        inputs = {name: np.load(out / each["npy"]) for name, each in entry["inputs"].items()}
        assert all(
            a.tobytes() == read_tensor(out, entry["inputs"][k]).tobytes() for k, a in inputs.items()
        )
        if (
            entry["expected"]["dtype"] not in ("float32", "int32")
            or 0 in entry["expected"]["shape"]
        ):
            continue
        if model := entry.get("tflite"):
            interpreter = Interpreter(str(out / model["file"]))
            interpreter.allocate_tensors()
            slots = interpreter.get_input_details()
            assert all(0 in details["shape"] for details in slots[len(model["inputs"]) :])
            for details, name in zip(slots, model["inputs"], strict=False):
                interpreter.set_tensor(details["index"], inputs[name])
            interpreter.invoke()
            assert is_accepted(
                out,
                entry,
                interpreter.tensor(interpreter.get_output_details()[0]["index"])().copy(),
            )
            result["tflite"] += 1
        if model := entry.get("stablehlo"):
            with create_context():
                module = ir.Module.parse((out / model["file"]).read_text())
                arguments = [ir.DenseElementsAttr.get(inputs[name]) for name in model["inputs"]]
                assert is_accepted(
                    out, entry, np.array(stablehlo.eval_module(module, arguments)[0])
                )
            result["stablehlo"] += 1
    assert min(result.values()) > 10


def test_an_export_replaces_the_last_one_and_nothing_else(cli):
    out, _ = export_bundle(cli, "--op", "tile", "--format", "npy")
    (out / "tile" / "notes.txt").write_text("mine")
    export_bundle(cli, "--op", "reverse", "--format", "npy")
    assert [path.name for path in (out / "tile").iterdir()] == ["notes.txt"]
    (out / "index.json").write_text("{}")
    assert cli("golden", "export", "--out", "out", "--format", "npy", "--op", "tile").status == 2
    assert (out / "index.json").read_text() == "{}"
