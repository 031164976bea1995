"""The plugin and the public strategies, in a user's repository."""

import json
import socket
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest
from hypothesis import find, given, settings

import conformance
import reference_ops
from conformance.ops import get_selectable_names

pytestmark = pytest.mark.slow

KERNELS = """\
import numpy as np
import reference_ops
from reference_ops import tile

def reverse(x, *, axes):
    reference_ops.reverse(x, axes=axes)
    return reference_ops.reverse(x, axes=axes[:1])
"""


@pytest.fixture
def repository(tmp_path):
    files = {
        "pyproject.toml": "[tool.conformance]\nimpl = 'kernels.py'\ncases = 200\n",
        "conftest.py": "pytest_plugins = ['conformance.pytest_plugin']\n",
        "test_kernels.py": "def test_op(conformance_pair):\n    conformance_pair.check()\n",
        "kernels.py": KERNELS,
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def run_pytest(directory, *arguments):
    command = [sys.executable, "-m", "pytest", *arguments]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=600)


def check_merged_report(directory, done):
    assert "1 failed, 1 passed" in done.stdout
    assert "reverses only the first listed axis" in done.stdout
    assert '{"op":"reverse"' in done.stdout
    results = json.loads((directory / "reports" / "results.json").read_text())
    counts = {c["op"]: c["cases"] for c in results["counts"] if c["backend"] == "kernels.py"}
    assert counts == {"reverse": 200, "tile": 200}
    assert results["findings"][0]["id"] in (directory / "reports" / "index.html").read_text()


def test_xdist_gives_a_test_per_op_and_one_report(repository):
    check_merged_report(repository, run_pytest(repository, "-n", "2"))


def test_tests_are_selected_by_op_and_backend(repository):
    options = "--conformance-backend=litert,litert-ref", "-k", "tile and ref"
    done = run_pytest(repository, "-v", *options)
    assert "test_op[tile-litert-ref] PASSED" in done.stdout
    assert f"1 passed, {2 * len(get_selectable_names()) - 1} deselected" in done.stdout


def test_two_socket_gateways_give_the_same_report(repository):
    with ExitStack() as servers:
        gateways = []
        for _ in range(2):
            with socket.create_server(("127.0.0.1", 0)) as probe:
                address = f"127.0.0.1:{probe.getsockname()[1]}"
            command = [sys.executable, "-u", "-m", "execnet.script.socketserver", address]
            server = subprocess.Popen(command, cwd=repository, stdout=subprocess.PIPE, text=True)
            servers.enter_context(server)
            servers.callback(server.kill)
            assert any("Entering Accept loop" in line for line in server.stdout)
            gateways += ["--tx", f"socket={address}//chdir={repository}"]
        check_merged_report(repository, run_pytest(repository, "--dist=load", *gateways))


@given(conformance.cases("pad", limits={"dtype": ["int8", "uint8"]}))
def test_the_public_strategy_keeps_to_its_limits(case):
    assert case.inputs["x"].dtype in (np.int8, np.uint8)
    conformance.assert_conforms(case, reference_ops.pad(*case.inputs.values(), **case.attrs))


def test_hypothesis_shrinks_what_the_public_judge_rejects():
    def is_wrong_unreversed(case):
        return conformance.judge(case, case.inputs["x"]) is not None

    case = find(conformance.cases("reverse"), is_wrong_unreversed, settings=settings())
    assert case.inputs["x"].size <= 4
    with pytest.raises(AssertionError, match="elements wrong"):
        conformance.assert_conforms(case, case.inputs["x"])
