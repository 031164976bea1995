"""Files that release 0.1.0 wrote open whole.

`released/0.1.0` holds its output for the two kernel files there; only the absolute path in the
reproducer script was replaced.
"""

import json
import shutil

import pytest
from paths import TESTS


@pytest.fixture(autouse=True)
def copy_released_files(tmp_path):
    shutil.copytree(TESTS / "released" / "0.1.0", tmp_path, dirs_exist_ok=True)


def read_stored_results(directory):
    return json.loads((directory / "results.json").read_text())


def is_subset(stored, current):
    """Whether `current` has every key and value of `stored`, at any depth."""
    if isinstance(stored, dict):
        return all(is_subset(value, current[key]) for key, value in stored.items())
    if isinstance(stored, list):
        return all(map(is_subset, stored, current, strict=True))
    return stored == current


def test_report_is_rendered_again_in_place(cli, tmp_path):
    stored = read_stored_results(tmp_path / "report")
    result = cli("report", "report", "--out", "report")
    assert result.status == 1, result.stderr
    assert is_subset(stored, result.results)
    assert stored["findings"][0]["diagnosis"] in (result.out / "index.html").read_text()


def test_shards_merge_into_the_whole_run(cli, tmp_path):
    stored = read_stored_results(tmp_path / "report")
    result = cli("report", "shard1", "shard2")
    assert result.status == 1, result.stderr
    assert is_subset(stored["counts"], result.results["counts"])
    fields = ("kind", "count", "case", "diagnosis")
    assert [[finding[name] for name in fields] for finding in result.new_findings] == [
        [finding[name] for name in fields] for finding in stored["findings"]
    ]


def test_report_is_a_baseline(cli):
    cli("run", "--impl", "correct_kernels.py", "--cases", 100, "--out", "now")
    result = cli("report", "now", "--baseline", "report")
    assert (result.status, "1 fixed" in result.stdout) == (0, True)


def test_known_findings_still_excuse_their_fault(cli):
    result = cli("run", "--impl", "kernels.py", "--known", "known.toml", "--cases", 300)
    assert result.status == 0, result.stdout
    assert result.get_count("tile", "kernels.py")["known"] > 1


def test_case_file_replays(cli, tmp_path):
    (path,) = (tmp_path / "report" / "repro").glob("*.json")
    assert cli("replay", path, "--impl", "kernels.py").status == 1
    assert cli("replay", path, "--impl", "correct_kernels.py").status == 0


def test_golden_set_matches(cli):
    result = cli("golden", "check", "--dir", "golden")
    assert (result.status, "154 golden cases" in result.stdout) == (0, True)


def test_snapshot_matches_its_kernel(cli):
    result = cli("golden", "check", "--dir", "snapshot", "--impl", "correct_kernels.py")
    assert result.status == 0, result.stdout + result.stderr
    assert result.get_count("tile", "correct_kernels.py")["passed"] == 150
