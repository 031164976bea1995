"""Kernels that keep state between calls are reported as `state`, with a sequence that replays."""

import subprocess
import sys

import pytest

PREAMBLE = """
import numpy as np
import reference_ops

cache = {}
"""

# Per name: the kernel, and a phrase that the finding must contain.
KERNELS = {
    "index table cached without align_corners": (
        """
LIMITS = {"resize_nearest": {"dtype": "float32", "elements": {"max": 3000}}}

def resize_nearest(x, *, size=None, align_corners=False):
    reference_ops.resize_nearest(x, size=size, align_corners=align_corners)
    if cache.get("key") != (x.shape, size):
        offsets = np.arange(x.size, dtype=np.int32).reshape(x.shape)
        table = reference_ops.resize_nearest(offsets, size=size, align_corners=align_corners)
        cache.update(key=(x.shape, size), table=table)
    return x.ravel()[cache["table"]]
""",
        "which differs in align_corners,",
    ),
    "byte strides cached without the element size": (
        """
def transpose(x, *, permutation):
    result = reference_ops.transpose(x, permutation=permutation)
    key = x.shape, tuple(permutation)
    if cache.get("key") != key:
        cache.update(key=key, itemsize=x.itemsize)
    return result if cache["itemsize"] == x.itemsize else np.zeros_like(result)
""",
        "which differs in the dtype of x,",
    ),
    "scratch buffer filled only when its shape changes": (
        """
def pad(x, padding_value, **attrs):
    result = reference_ops.pad(x, padding_value, **attrs)
    key = x.shape, x.dtype, repr(attrs)
    if cache.get("key") != key:
        cache.update(key=key, fill=padding_value)
    return reference_ops.pad(x, cache["fill"], **attrs)
""",
        "padding_value",
    ),
    "reused output buffer": (
        """
def reverse(x, *, axes):
    result = reference_ops.reverse(x, axes=axes)
    out = cache.setdefault((result.shape, result.dtype), np.empty_like(result))
    out[...] = result
    return out
""",
        "overwrites the output of an earlier call",
    ),
    "accumulator cleared only when it grows": (
        """
LIMITS = {"tile": {"dtype": "int32"}}

def tile(x, *, multiples):
    result = reference_ops.tile(x, multiples=multiples)
    if result.size > len(cache.get("scratch", ())):
        cache["scratch"] = np.zeros(result.size, np.int32)
    scratch = cache.get("scratch", np.zeros(0, np.int32))[: result.size]
    scratch += result.ravel()
    return scratch.reshape(result.shape).copy()
""",
        "elements wrong",
    ),
    "flag left set by a refused call": (
        """
def tile(x, *, multiples):
    was_busy, cache["busy"] = cache.get("busy"), True
    result = reference_ops.tile(x, multiples=multiples)
    cache["busy"] = False
    return np.zeros_like(result) if was_busy else result
""",
        "after the invalid call tile(",
    ),
}

FAILS_AFTER_450_CALLS = """
LIMITS = {"reverse": {"elements": {"max": 100}}}

def reverse(x, *, axes):
    cache["calls"] = cache.get("calls", 0) + 1
    result = reference_ops.reverse(x, axes=axes)
    return np.zeros_like(result) if cache["calls"] > 450 else result
"""


@pytest.fixture
def run_kernel(cli, tmp_path):
    def run_command(source, *options):
        (tmp_path / "kernel.py").write_text(PREAMBLE + source)
        return cli("run", "--impl", "kernel.py", *options)

    return run_command


def get_state_finding(result):
    assert result.status == 1, result.stdout + result.stderr
    assert [finding["kind"] for finding in result.new_findings] == ["state"]
    return result.new_findings[0]


def replay_finding(cli, result, finding):
    path = result.out / "repro" / f"{finding['id']}.json"
    return cli("replay", path, "--impl", "kernel.py", "--jobs", 2)


@pytest.mark.parametrize("name", KERNELS)
def test_stateful_kernel_is_shrunk_to_two_small_calls(cli, run_kernel, tmp_path, name):
    source, phrase = KERNELS[name]
    result = run_kernel(source, "--cases", 220, "--jobs", 1)
    finding = get_state_finding(result)
    assert phrase in finding["detail"]
    (earlier,) = finding["earlier_calls"]
    assert max(len(case["inputs"]["x"]["data"]) for case in (earlier, finding["case"])) <= 4
    get_state_finding(replay_finding(cli, result, finding))
    script = result.out / "repro" / f"{finding['id']}.py"
    failed = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert "AssertionError" in failed.stderr


def test_state_finding_is_the_same_at_any_job_count_and_in_merged_shards(cli, run_kernel):
    source, _ = KERNELS["byte strides cached without the element size"]
    source += 'LIMITS = {"transpose": {"elements": {"max": 100}}}'
    one, two = (run_kernel(source, "--cases", 1300, "--jobs", n, "--out", n) for n in (1, 2))
    assert one.results["counts"] == two.results["counts"]
    expected, actual = (get_state_finding(result) for result in (one, two))
    for field in ("id", "count", "case", "earlier_calls", "detail"):
        assert actual[field] == expected[field]
    for shard in (1, 2):
        run_kernel(source, "--cases", 1300, "--shard", f"{shard}/2", "--out", f"shard{shard}")
    merged = get_state_finding(cli("report", "shard1", "shard2", "--out", "merged"))
    assert (merged["id"], len(merged["earlier_calls"])) == (expected["id"], 1)


def test_failure_after_450_calls_is_found_by_parallel_jobs(cli, run_kernel):
    result = run_kernel(FAILS_AFTER_450_CALLS, "--cases", 800, "--jobs", 2)
    finding = get_state_finding(result)
    assert len(finding["earlier_calls"]) == 450
    get_state_finding(replay_finding(cli, result, finding))


def test_cache_with_a_complete_key_passes(run_kernel):
    source = """
def reverse(x, *, axes):
    key = x.shape, x.dtype, x.tobytes(), tuple(axes)
    if key not in cache:
        cache[key] = reference_ops.reverse(x, axes=axes)
    return cache[key]
"""
    assert run_kernel(source, "--cases", 220, "--jobs", 1).status == 0
