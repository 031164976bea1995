"""Plugins: ops and backends from a user's file or package."""

import json
import os
import shutil

import pytest
from paths import ROOT
from user_kernels import get_only_finding, run_repeat_command, write_kernels

PLUGIN = ("--plugin", "cumsum_plugin.py")
KERNEL = """
import numpy as np

def cumsum(x, *, axis):
    with np.errstate(all="ignore"):
        return np.cumsum(x, axis if x.shape[axis] < 3 else 0)
"""
BACKEND = (ROOT / "docs" / "plugins.md").read_text().split("```python\n")[1].split("```")[0]


@pytest.fixture(autouse=True)
def copy_example(tmp_path):
    shutil.copy(ROOT / "examples" / "cumsum_plugin.py", tmp_path)


def test_plugin_op_is_shrunk_reported_and_replayed(cli, tmp_path):
    impl = write_kernels(tmp_path, {"kernels.py": KERNEL})
    result = cli("run", "--op", "cumsum", *PLUGIN, *impl, "--cases", 100, "--jobs", 2)
    finding = get_only_finding(result, "kernels.py")
    assert len(finding["case"]["inputs"]["x"]["data"]) == 3
    assert "cumsum" in (result.out / "index.html").read_text()
    assert run_repeat_command(cli, result, finding).status == 1


def test_plugin_op_has_goldens_and_joins_graphs(cli, tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.conformance]\nplugin = "cumsum_plugin.py"\n')
    result = cli("golden", "regenerate", "--op", "cumsum", "--backend", "litert", "--dir", "golden")
    assert result.status == 0, result.stderr
    assert "150 golden cases: all match" in cli("golden", "check", "--dir", "golden").stdout

    x = {"dtype": "float32", "shape": [2, 2], "data": [1, 2, 3, 4]}
    nodes = [
        {"op": "cumsum", "inputs": ["x"], "attrs": {"axis": 1}, "output": "t"},
        {"op": "add", "inputs": ["t", "x"], "output": "y"},
    ]
    graph = {"inputs": {"x": x}, "nodes": nodes, "outputs": ["y"]}
    (tmp_path / "graph.json").write_text(json.dumps(graph))
    assert cli("replay", "graph.json", "--backend", "jax").get_count("graph", "jax")["passed"] == 1


def test_generated_graphs_contain_plugin_op(cli, tmp_path):
    source = "def run_tflite(model, inputs): raise ValueError\nLIMITS = {'*': {'op': OPS}}"
    impl = write_kernels(tmp_path, {"runtime.py": f"OPS = ['cumsum', 'graph']\n{source}"})
    result = cli("run", "--op", "graph", *PLUGIN, *impl, "--cases", 2, "--jobs", 1)
    assert result.get_count("graph", "runtime.py")["failed"] == 2


def test_installed_plugin_adds_backend(cli, tmp_path):
    files = {
        "site/slicer_plugin.py": BACKEND,
        "site/slicer-1.dist-info/METADATA": "Name: slicer\nVersion: 1\n",
        "site/slicer-1.dist-info/entry_points.txt": "[conformance.plugins]\nx = slicer_plugin",
    }
    write_kernels(tmp_path, files)
    path = os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))
    arguments = "run", "--backend", "slicer", "--op", "reverse,graph", "--cases", 20
    result = cli(*arguments, env=os.environ | {"PYTHONPATH": path})
    assert (result.status, result.results["versions"]) == (0, {"slicer": "1.2"}), result.stderr
    assert result.get_count("graph", "slicer")["passed"] == 20


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("1 / 0", "plugin broken.py: ZeroDivisionError: division by zero (broken.py, line 1)"),
        (BACKEND.replace('"slicer"', '"tf"'), "backend 'tf' is registered twice"),
    ],
    ids=["exception", "name_conflict"],
)
def test_broken_plugin_exits_2(cli, tmp_path, source, message):
    write_kernels(tmp_path, {"broken.py": source})
    result = cli("features", "--plugin", "broken.py")
    assert result.status == 2
    assert message in result.stderr
