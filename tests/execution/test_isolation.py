"""A worker's death costs one case, and no process outlives the command."""

import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from user_kernels import SMALL_CASES

from conformance.backends.user.backend import make_user_backend
from conformance.config.settings import Settings
from conformance.evaluation.case_stream import CaseStream
from conformance.execution.checks import check_case
from conformance.execution.session import Session

KERNEL = """
import ctypes, os, time
import numpy as np
import reference_ops

def broadcast_to(x, *, shape):
    result = reference_ops.broadcast_to(x, shape=shape)
    if x.dtype == np.int16 and x.ndim >= 2:
        {fault}
    return result
"""
EXCESSIVE_ALLOCATION = "arrays = [np.ones(1 << 24) for _ in range(40)]; time.sleep(5)"


@pytest.mark.parametrize(
    ("fault", "kind", "cause"),
    [
        ("ctypes.string_at(0)", "crash", "SIGSEGV"),
        ("os.abort()", "crash", "SIGABRT"),
        ("time.sleep(1000)", "hang", None),
    ],
)
def test_a_lost_worker_is_one_shrunk_finding_and_the_run_goes_on(cli, tmp_path, fault, kind, cause):
    (tmp_path / "kernel.py").write_text(KERNEL.format(fault=fault))
    result = cli("run", "--impl", "kernel.py", "--cases", 200, "--timeout", 2)
    (finding,) = result.new_findings
    assert (result.status, finding["kind"], finding["signal"]) == (1, kind, cause)
    assert finding["case"]["inputs"]["x"]["dtype"] == "int16"
    assert result.get_count("broadcast_to", "kernel.py")["passed"] > 150
    if kind == "crash":
        assert finding["case"]["attrs"]["shape"] == [1, 1]


@pytest.mark.slow
def test_a_runaway_allocation_is_stopped(tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL.format(fault=EXCESSIVE_ALLOCATION))
    backend = make_user_backend(str(tmp_path / "kernel.py"))
    allocating_case, small_case = (
        CaseStream("broadcast_to", 0, {"dtype": dtype, "rank": 2, "new_axes": 0}, False).get_case(0)
        for dtype in ("int16", "int32")
    )
    with Session([backend], Settings(timeout=60)) as session:
        first_verdict = check_case(session, allocating_case, [backend.name])[backend.name]
        second_verdict = check_case(session, small_case, [backend.name])[backend.name]
    assert (
        first_verdict.discrepancy.kind,
        first_verdict.outcome.signal,
        second_verdict.status,
    ) == (
        "crash",
        "memory",
        "passed",
    )


def test_the_case_that_damages_a_worker_is_blamed_and_not_its_victims(cli, tmp_path):
    (tmp_path / "kernel.py").write_text(
        "import os, numpy as np, reference_ops\n"
        "damaged = []\n"
        "def broadcast_to(x, *, shape):\n"
        "    result = reference_ops.broadcast_to(x, shape=shape)\n"
        "    if damaged and x.dtype == np.float32:\n"
        "        os.abort()\n"
        "    if x.dtype == np.int16 and result.size:\n"
        "        damaged.append(True)\n"
        "        return result ^ np.int16(1)\n"
        "    return result\n"
    )
    result = cli("run", "--impl", "kernel.py", "--cases", 200)
    assert [finding["kind"] for finding in result.new_findings] == ["values"]


def test_victims_are_not_counted_among_the_cases_of_a_real_crash(cli, tmp_path):
    def get_failure_counts(corruption_count):
        (tmp_path / "kernel.py").write_text(
            "import os, numpy as np, reference_ops\n"
            f"LIMITS = {{'*': {SMALL_CASES}}}\n"
            "damaged = []\n"
            "def broadcast_to(x, *, shape):\n"
            "    result = reference_ops.broadcast_to(x, shape=shape)\n"
            "    if x.dtype == np.int8 or (damaged and x.dtype == np.float32):\n"
            "        os.abort()\n"
            "    if x.dtype == np.int16 and result.size:\n"
            f"        damaged.extend([True] * {corruption_count})\n"
            "        return result ^ np.int16(1)\n"
            "    return result\n"
        )
        result = cli("run", "--impl", "kernel.py", "--cases", 300)
        return sorted((finding["kind"], finding["count"]) for finding in result.new_findings)

    assert get_failure_counts(corruption_count=1) == get_failure_counts(corruption_count=0)


def test_damage_by_a_passing_case_that_is_known_to_crash_is_no_new_finding(cli, tmp_path):
    (tmp_path / "kernel.py").write_text(
        "import os, numpy as np, reference_ops\n"
        "damaged = []\n"
        "def broadcast_to(x, *, shape):\n"
        "    if (damaged and x.dtype == np.float32) or x.tolist() == [12345]:\n"
        "        os.abort()\n"
        "    if x.dtype == np.int16:\n"
        "        damaged.append(True)\n"
        "    return reference_ops.broadcast_to(x, shape=shape)\n"
    )
    x = {"dtype": "int16", "shape": [1], "data": [12345]}
    witness = json.dumps({"op": "broadcast_to", "inputs": {"x": x}, "attrs": {"shape": [2]}})
    (tmp_path / "known.toml").write_text(
        "format = 1\n[[finding]]\nid = 'overrun'\nbackends = ['kernel.py']\nop = 'broadcast_to'\n"
        "kinds = ['crash']\nsignals = ['SIGABRT']\n"
        "when = {dtype = 'int16', invalid = {not = []}}\n"
        f"explanation = 'It writes past the output.'\nwitness = '{witness}'\n"
    )
    run = ("run", "--impl", "kernel.py", "--cases", 200)
    assert [finding["kind"] for finding in cli(*run).new_findings] == ["state"]
    assert cli(*run, "--known", "known.toml").status == 0


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_leaves_no_process_and_keeps_what_it_found(tmp_path, how):
    (tmp_path / "kernel.py").write_text(
        "import numpy as np, reference_ops\n"
        f"LIMITS = {{'*': {SMALL_CASES}}}\n"
        "def broadcast_to(x, *, shape):\n"
        "    with open('calls', 'ab') as calls:\n"
        "        calls.write(b'.')\n"
        "    result = reference_ops.broadcast_to(x, shape=shape)\n"
        "    return result ^ np.int16(1) if x.dtype == np.int16 else result\n"
    )
    calls = tmp_path / "calls"
    calls.touch()
    arguments = ["run", "--impl", "kernel.py", "--time", "1h", "--jobs", "2"]
    command = psutil.Popen(
        [sys.executable, "-m", "conformance", *arguments],
        cwd=tmp_path,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
        # A shell's background job inherits SIG_IGN.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        wait_until(lambda: calls.stat().st_size > 2500)
        family = command.children(recursive=True)
        # A terminal sends Ctrl-C to the whole group.
        os.killpg(command.pid, how) if how == signal.SIGINT else command.send_signal(how)
        status = command.wait(120)
    finally:
        if is_running(command):
            command.kill()
    assert len(family) >= 3
    wait_until(lambda: not any(map(is_running, family)))
    if how != signal.SIGKILL:
        results = json.loads((tmp_path / "reports" / "results.json").read_text())
        assert (status, results["interrupted"]) == (1, True)
        assert results["findings"][0]["case"]["inputs"]["x"]["dtype"] == "int16"
