"""Regeneration, with LiteRT as the witness, and snapshots of a user's kernel."""

import json
import resource
import shutil
import signal
import subprocess
import sys

import pytest

from conformance.core.errors import ConformanceError
from conformance.workflows.golden.store import GoldenSet, get_default_directory

REGENERATE = "golden", "regenerate", "--op", "reverse", "--backend", "litert", "--jobs", "1"
CHECK = "golden", "check", "--dir", "set"
USER_CASE = {
    "op": "reverse",
    "inputs": {"x": {"dtype": "int32", "shape": [3], "data": [71, 72, 73]}},
    "attrs": {"axes": [0]},
    "source": "ticket 12",
}
# `bias` steps too high on int8.
KERNEL = """
import numpy as np, reference_ops
LIMITS = {{"resize_bilinear": {{"dtype": {dtypes}, "elements": {{"max": 150}}}}}}
def resize_bilinear(x, **attrs):
    y = reference_ops.resize_bilinear(x, **attrs)
    return y + (y < 100) * np.int8({bias}) if y.dtype == np.int8 else y
"""


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(get_default_directory(), tmp_path / "set")


def test_it_repeats_its_bytes_and_keeps_users_cases_and_other_ops(cli, directory):
    with (directory / "reverse.jsonl").open("a") as file:
        file.write(json.dumps(USER_CASE, indent=2))
    (directory / "notes.txt").write_text("mine")
    before = read_directory(directory)

    dry = cli(*REGENERATE, "--dir", "set", "--dry-run")
    assert dry.status == 0 and read_directory(directory) == before
    result = cli(*REGENERATE, "--dir", "set")
    assert result.status == 0, result.stderr
    assert result.stdout.splitlines()[:-1] == dry.stdout.splitlines()[:-1]
    after = read_directory(directory)
    assert {name for name in after if after[name] != before[name]} == {
        "reverse.jsonl",
        "manifest.json",
    }
    kept = json.loads(after["reverse.jsonl"].splitlines()[-1])
    assert kept["expected"]["data"] == [73, 72, 71]
    assert kept["source"] == "ticket 12; golden: confirmed by litert"
    version = json.loads(after["manifest.json"])["ops"]["reverse"]["versions"]["litert"]
    assert f"litert {version}".encode() not in after["reverse.jsonl"]
    assert cli(*CHECK, "--op", "reverse,tile").status == 0

    again = cli(*REGENERATE, "--dir", "set")
    assert "0 added, 0 removed, 0 changed" in again.stdout and read_directory(directory) == after


def test_a_new_disagreement_stops_it_and_is_reported(cli, directory):
    before = read_directory(directory)
    # LiteRT's DILATE has faults, which are new without the shipped list.
    result = cli(*REGENERATE[:3], "dilate", *REGENERATE[4:], "--dir", "set", "--no-known")
    assert result.status == 1 and read_directory(directory) == before
    assert [finding["backend"] for finding in result.new_findings] == ["litert"]


def test_our_own_word_alone_is_no_golden(cli, tmp_path):
    result = cli(*REGENERATE[:3], "transform", *REGENERATE[4:], "--dir", "set")
    assert result.status == 2 and "no transform case is confirmed" in result.stderr
    assert not (tmp_path / "set").exists()


def test_a_runtime_confirms_nothing_where_it_is_known_to_crash(cli, directory, tmp_path):
    (tmp_path / "known.toml").write_text(f"""format = 1
        [[finding]]
        id = "strays"
        backends = ["litert"]
        op = "reverse"
        kinds = ["crash"]
        signals = ["SIGSEGV"]
        when = {{ dtype = "int32" }}
        explanation = "Right on some runs only."
        witness = '{json.dumps(USER_CASE)}'
    """)
    assert cli(*REGENERATE, "--dir", "set", "--known", "known.toml").status == 0
    cases = map(json.loads, (directory / "reverse.jsonl").read_text().splitlines())
    confirmed = {case["inputs"]["x"]["dtype"] for case in cases if "by litert" in case["source"]}
    assert "int8" in confirmed and "int32" not in confirmed


def test_it_never_writes_into_an_installed_package(cli):
    result = cli(*REGENERATE, "--dir", f"{pytest.__path__[0]}/golden")
    assert result.status == 2 and "installed package" in result.stderr


def test_a_full_disk_leaves_the_old_set(cli, directory):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    before = read_directory(directory)
    result = cli(*REGENERATE, "--dir", "set", preexec_fn=limit_files)
    assert result.status == 2 and "cannot write" in result.stderr
    assert read_directory(directory) == before and len(list(directory.iterdir())) == len(before)


@pytest.mark.slow
def test_a_kill_at_any_step_leaves_one_whole_set(tmp_path):
    names = ["a.jsonl", "b.jsonl", "manifest.json"]
    # Each child of this script is killed at one more of the file operations that Python audits.
    script = f"""
import os, pathlib, signal, sys
from conformance.workflows.golden.store import GoldenSet
for step in range(1, 100):
    golden = GoldenSet(pathlib.Path(str(step)))
    golden.replace_files(dict.fromkeys({names}, "old"), dict.fromkeys({names}))
    if os.fork() == 0:
        steps = iter(range(step - 1))
        def kill_process(event, arguments):
            if event != "os.kill" and next(steps, None) is None:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(kill_process)
        golden.replace_files(dict.fromkeys({names}, "new"), dict.fromkeys({names}, "old"))
        os._exit(0)
    if os.wait()[1] != {signal.SIGKILL:d}:
        break
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    states = []
    for killed in sorted(tmp_path.iterdir(), key=lambda path: int(path.name)):
        golden = GoldenSet(killed)
        (state,) = set(golden.read_files(names).values())
        states.append(state)
        golden.replace_files(dict.fromkeys(names, "next"), golden.read_files(names))
        assert sorted(path.name for path in killed.iterdir()) == names
        assert set(read_directory(killed).values()) == {b"next"}
    assert states.count("old") > 3 and states.count("new") > 3
    assert states == sorted(states, reverse=True)


def test_an_edit_made_meanwhile_is_not_overwritten(tmp_path):
    golden = GoldenSet(tmp_path)
    old = golden.read_files(["pad.jsonl"])
    (tmp_path / "pad.jsonl").write_text("mine")
    with pytest.raises(ConformanceError, match="changed meanwhile"):
        golden.replace_files({"pad.jsonl": "new"}, old)
    assert read_directory(tmp_path) == {"pad.jsonl": b"mine"}


def test_a_snapshot_is_taken_once_it_passes_and_then_holds_bit_for_bit(cli, tmp_path):
    def write_kernel(bias, dtypes=("int8", "uint8")):
        (tmp_path / "k.py").write_text(KERNEL.format(bias=bias, dtypes=list(dtypes)))
        shutil.rmtree(tmp_path / "__pycache__", ignore_errors=True)

    snapshot = "golden", "regenerate", "--impl", "k.py", "--dir", "set", "--jobs", 1
    check = *CHECK, "--impl", "k.py", "--jobs", 1
    write_kernel(bias=1)
    assert cli(*snapshot).status == 1 and not (tmp_path / "set").exists()
    assert cli(*snapshot, "--tolerance", "resize_bilinear:int8=1").status == 0
    assert cli(*check).status == 0
    assert cli("replay", "set/resize_bilinear.jsonl").status == 0
    assert "snapshot of k.py" in cli(*CHECK).stderr

    for bias, dtypes, expected_text in [
        (0, ["int8", "uint8"], "changed, but still within bounds"),
        (3, ["int8", "uint8"], " wrong"),
        (1, ["int8"], "no longer supported"),
    ]:
        write_kernel(bias, dtypes)
        result = cli(*check)
        assert result.status == 1 and expected_text in result.stdout.splitlines()[-1]


def test_a_snapshot_never_replaces_the_suites_set(cli, directory):
    for where in ([], ["--dir", "set"]):
        result = cli("golden", "regenerate", "--impl", "k.py", *where)
        assert result.status == 2 and "--dir" in result.stderr


def test_a_budget_holds_for_the_suites_set(cli, tmp_path):
    (tmp_path / "k.py").write_text(KERNEL.format(bias=1, dtypes=["int8"]))
    check = "golden", "check", "--impl", "k.py", "--op", "resize_bilinear", "--jobs", 1
    assert cli(*check).status == 1
    assert cli(*check, "--tolerance", "resize_bilinear:int8=1").status == 0
