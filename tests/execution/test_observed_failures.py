"""Every observed failure reaches the verdict, and a correct kernel's resource use is no failure."""

import json
import os
import subprocess
import sys

import pytest

TEMPLATE = """
import multiprocessing, os, pathlib, time
import numpy as np
import reference_ops

LIMITS = {{"broadcast_to": {{"dtype": ["int8", "int16", "float32"], "elements": {{"max": 1000}}}}}}
call_count = 0
state = {{}}

def count_calls_in_all_processes():
    with open("calls", "ab") as log:
        log.write(b".")
        return log.tell()

def broadcast_to(x, *, shape):
    global call_count
    call_count += 1
{before}
    result = reference_ops.broadcast_to(x, shape=shape)
{after}
    return result
"""


@pytest.fixture
def run_kernel(cli, tmp_path):
    def run_command(*options, before="", after="", cases=200, jobs=1, **keywords):
        before, after = ("    " + text.replace("\n", "\n    ") for text in (before, after))
        (tmp_path / "kernel.py").write_text(TEMPLATE.format(before=before, after=after))
        arguments = "--impl", "kernel.py", "--cases", cases, "--jobs", jobs
        return cli("run", *arguments, *options, **keywords)

    return run_command


def get_verdict(result):
    return result.status, sorted(finding["kind"] for finding in result.new_findings)


def write_known_crash(directory):
    x = {"dtype": "int16", "shape": [1], "data": [1]}
    witness = json.dumps({"op": "broadcast_to", "inputs": {"x": x}, "attrs": {"shape": [1]}})
    (directory / "known.toml").write_text(
        "format = 1\n[[finding]]\nid = 'abort'\nbackends = ['kernel.py']\nop = 'broadcast_to'\n"
        "kinds = ['crash']\nsignals = ['SIGABRT']\nwhen = {dtype = 'int16'}\n"
        f"explanation = 'It writes past the output.'\nwitness = '{witness}'\n"
    )


@pytest.mark.parametrize(
    ("condition", "kind"),
    [("call_count == 100", "state"), ("count_calls_in_all_processes() in (50, 150)", "flaky")],
    ids=["repeated by a replay", "twice at random"],
)
def test_repeated_hang_fails_the_run(run_kernel, condition, kind):
    result = run_kernel("--timeout", 1, before=f"if {condition}: time.sleep(1000)", cases=180)
    assert get_verdict(result) == (1, [kind])
    assert "gave no answer in 1 s" in result.new_findings[0]["detail"]


def test_single_stall_does_not_fail_the_run(run_kernel):
    stall = "if count_calls_in_all_processes() == 50: time.sleep(1000)"
    result = run_kernel("--timeout", 2, before=stall)
    assert get_verdict(result) == (0, [])
    assert result.get_count("broadcast_to", "kernel.py")["passed"] == 200


@pytest.mark.parametrize("fault", ["return result[None]", "os.abort()"])
@pytest.mark.parametrize("is_known", [True, False])
def test_unrelated_crash_does_not_hide_a_single_failure(run_kernel, tmp_path, fault, is_known):
    write_known_crash(tmp_path)
    result = run_kernel(
        *(["--known", "known.toml"] if is_known else []),
        after="if x.dtype == np.int16 and x.ndim == 1: os.abort()\n"
        f"if x.dtype == np.float32 and count_calls_in_all_processes() == 30: {fault}",
    )
    assert get_verdict(result) == (1, ["flaky"] if is_known else ["crash", "flaky"])


def test_unrelated_wrong_output_does_not_hide_a_single_failure(run_kernel):
    result = run_kernel(
        after="if x.dtype == np.int16: return result.astype(np.int32)\n"
        "if count_calls_in_all_processes() == 60: return result[None]"
    )
    assert get_verdict(result) == (1, ["dtype", "flaky"])


def test_user_kernel_keeps_its_process(run_kernel):
    result = run_kernel(after="if call_count > 900: return np.zeros_like(result)", cases=1000)
    assert get_verdict(result) == (1, ["state"])


@pytest.mark.parametrize("visible_devices", [None, "1"])
def test_user_kernel_sees_the_callers_devices(run_kernel, visible_devices):
    environment = {k: v for k, v in os.environ.items() if k != "CUDA_VISIBLE_DEVICES"}
    if visible_devices:
        environment["CUDA_VISIBLE_DEVICES"] = visible_devices
    check = f"assert os.environ.get('CUDA_VISIBLE_DEVICES') == {visible_devices!r}"
    assert get_verdict(run_kernel(before=check, cases=10, env=environment)) == (0, [])


@pytest.mark.parametrize("key", ["'op'", "x.dtype == np.int8"], ids=["once", "per dtype"])
def test_compilation_may_exceed_the_timeout(run_kernel, key):
    compile_once = f"if ({key}) not in state: state[{key}] = time.sleep(1.3)"
    assert get_verdict(run_kernel("--timeout", 1, after=compile_once, cases=50)) == (0, [])


def test_slow_first_call_that_stays_slow_is_a_hang(run_kernel):
    result = run_kernel("--timeout", 0.3, before="time.sleep(0.6)", cases=1)
    assert get_verdict(result) == (1, ["hang"])


def test_first_call_may_allocate_two_gigabytes(run_kernel):
    allocate = "if not state: state['arena'] = np.ones(1 << 28); time.sleep(0.2)"
    assert get_verdict(run_kernel(before=allocate, cases=20)) == (0, [])


def test_memory_limit_is_a_setting(run_kernel, tmp_path):
    allocate = "if not state: state['arena'] = np.ones(1 << 24); time.sleep(0.3)"
    (tmp_path / "pyproject.toml").write_text("[tool.conformance]\nmemory-limit = '64M'\n")
    result = run_kernel(before=allocate, cases=1)
    assert get_verdict(result) == (1, ["crash"])
    assert "over 64 MiB" in result.new_findings[0]["detail"]
    assert run_kernel("--memory-limit", "0.25G", before=allocate, cases=1).status == 0
    invalid = run_kernel("--memory-limit", "4")
    assert (invalid.status, "such as 4G, got '4'" in invalid.stderr) == (2, True)


def test_pages_shared_with_forked_children_count_once(run_kernel):
    fork = (
        "if not state:\n"
        "    state['arena'] = np.ones(1 << 24)\n"
        "    state['pool'] = multiprocessing.get_context('fork').Pool(4)\n"
        "    time.sleep(1)"
    )
    assert get_verdict(run_kernel("--memory-limit", "300M", before=fork, cases=20)) == (0, [])


def test_type_error_refuses_only_invalid_cases(run_kernel):
    convert = (
        "try: reference_ops.broadcast_to(x, shape=shape)\n"
        "except ValueError: count_calls_in_all_processes(); raise TypeError('invalid shape')"
    )
    result = run_kernel(before=convert)
    assert get_verdict(result) == (0, [])
    assert (result.out.parent / "calls").exists()
    assert get_verdict(run_kernel(before="raise TypeError('no')", cases=5)) == (1, ["error"])


def test_long_message_keeps_its_end(run_kernel):
    result = run_kernel(before="raise RuntimeError('context ' * 2000 + 'disk is full')", cases=1)
    detail = result.new_findings[0]["detail"]
    assert "RuntimeError: context" in detail
    assert "disk is full" in detail
    assert len(detail) < 500


@pytest.mark.slow
def test_huge_case_count_starts_at_once(tmp_path):
    interrupt = "if call_count == 5: os.kill(int(pathlib.Path('pid').read_text()), 15)"
    (tmp_path / "kernel.py").write_text(TEMPLATE.format(before=f"    {interrupt}", after=""))
    arguments = ["run", "--impl", "kernel.py", "--cases", str(10**12), "--jobs", "1"]
    with subprocess.Popen([sys.executable, "-m", "conformance", *arguments], cwd=tmp_path) as run:
        try:
            (tmp_path / "pid").write_text(str(run.pid))
            run.wait(60)
        finally:
            run.kill()
    assert json.loads((tmp_path / "reports" / "results.json").read_text())["interrupted"]


BATCHING_PROGRAM = """
import json, os, sys, time

def write(header, payload=b""):
    sys.stdout.buffer.write(json.dumps(header).encode() + b"\\n" + payload)
    sys.stdout.buffer.flush()

limits = {"limits": {"rank": 0, "dtype": "int8"}, "validates": False}
write({"protocol": 1, "batch": 4, "ops": {"broadcast_to": limits}})
for line in sys.stdin.buffer:
    header = json.loads(line)
    if "batch" in header:
        FAULT
        continue
    shape, payload = header["attrs"]["shape"], sys.stdin.buffer.read(header["bytes"])
    for size in shape:
        payload *= size
    write({"status": "ok", "dtype": "int8", "shape": shape, "bytes": len(payload)}, payload)
"""


@pytest.mark.parametrize(
    ("fault", "verdict"),
    [("pass", (0, [])), ("os.abort()", (1, ["state"])), ("time.sleep(1000)", (1, ["state"]))],
)
def test_loss_of_a_batch_that_no_single_case_repeats_is_reported(cli, tmp_path, fault, verdict):
    (tmp_path / "program.py").write_text(BATCHING_PROGRAM.replace("FAULT", fault))
    options = "--cases", 12, "--jobs", 1, "--timeout", 0.3
    assert (
        get_verdict(cli("run", "--impl", f"exec:{sys.executable} program.py", *options)) == verdict
    )
