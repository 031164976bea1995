"""Commands replace only the files that they wrote, and `--out` describes the latest run."""

import json
import os
import shlex
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest

CORRECT_KERNEL = "from reference_ops import tile\n"
FAULTY_KERNEL = """\
import reference_ops

def tile(x, *, multiples):
    return reference_ops.tile(x, multiples=multiples).ravel()
"""
RUN = ("run", "--impl", "kernel.py", "--cases", "10", "--jobs", "1")
EXPORT = ("golden", "export", "--format", "raw", "--out", "out", "--op")
REPORT_FILES = ("index.html", "summary.md", "results.json", "junit.xml")


@pytest.fixture
def kernel_path(tmp_path):
    path = tmp_path / "kernel.py"
    path.write_text(CORRECT_KERNEL)
    return path


def read_tree(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def assert_no_verdict(cli, directory, expected_error):
    assert expected_error in (directory / "summary.md").read_text()
    assert "No new finding" not in (directory / "index.html").read_text()
    assert ElementTree.parse(directory / "junit.xml").getroot().get("errors") == "1"
    rendered = cli("report", directory)
    assert rendered.status == 2 and expected_error in rendered.stderr


@pytest.mark.parametrize("name", REPORT_FILES)
def test_a_foreign_file_stops_the_run_before_it_starts(cli, tmp_path, kernel_path, name):
    kernel_path.write_text("open('started', 'w').close()\n" + CORRECT_KERNEL)
    write_file(tmp_path / "reports" / name, '{"format": 1}')
    result = cli(*RUN)
    assert result.status == 2 and f"{name} was not written by conformance" in result.stderr
    assert read_tree(result.out) == {name: b'{"format": 1}'}
    assert not (tmp_path / "started").exists()


@pytest.mark.parametrize(
    "command",
    [
        "replay case.json",
        "audit model.tflite",
        "report other",
        "golden check --impl kernel.py",
        "golden regenerate --impl kernel.py --dir snapshot",
    ],
)
def test_every_command_refuses_a_foreign_file(cli, tmp_path, kernel_path, command):
    write_file(tmp_path / "site" / "index.html", "mine")
    result = cli(*command.split(), "--out", "site")
    assert result.status == 2 and "index.html was not written" in result.stderr
    assert read_tree(result.out) == {"index.html": b"mine"}


@pytest.mark.parametrize("has_manifest", [True, False])
def test_a_run_deletes_only_its_own_repro_files(cli, kernel_path, has_manifest):
    kernel_path.write_text(FAULTY_KERNEL)
    repro_directory = cli(*RUN).out / "repro"
    script = next(repro_directory.glob("*.py"))
    write_file(script.with_suffix(".md"), "notes")
    write_file(repro_directory / "copy.py", script.read_text())
    if not has_manifest:
        (repro_directory.parent / ".conformance-report.json").unlink()
    kernel_path.write_text(CORRECT_KERNEL)
    assert cli(*RUN).status == 0
    assert set(read_tree(repro_directory)) == {f"{script.stem}.md", "copy.py"}


def test_an_edited_repro_script_is_kept(cli, kernel_path):
    kernel_path.write_text(FAULTY_KERNEL)
    script = next((cli(*RUN).out / "repro").glob("*.py"))
    script.write_text("edited")
    result = cli(*RUN)
    assert result.status == 2 and script.name in result.stderr
    assert script.read_text() == "edited"


@pytest.mark.parametrize("has_manifest", [True, False])
def test_an_export_deletes_only_its_own_files(cli, tmp_path, has_manifest):
    write_file(tmp_path / "out/pad/2026010812/log.txt", "mine")
    directory = cli(*EXPORT, "tile").out
    notes = write_file(next((directory / "tile").iterdir()) / "notes.txt", "mine")
    if not has_manifest:
        (directory / ".conformance-export.json").unlink()
    assert cli(*EXPORT, "reverse").status == 0
    assert (directory / "pad/2026010812/log.txt").read_text() == "mine"
    assert list((directory / "tile").glob("*/*")) == [notes]


def test_replay_keeps_the_report_of_the_run_and_its_input(cli, tmp_path, kernel_path):
    kernel_path.write_text(FAULTY_KERNEL)
    directory = cli(*RUN).out
    expected = read_tree(directory)
    case_path = next((directory / "repro").glob("*.json"))
    assert cli("replay", case_path, "--impl", "kernel.py").status == 1
    assert expected.items() < read_tree(directory).items()
    assert (directory / "replay/results.json").exists()
    assert cli("replay", case_path, "--out", "reports").status == 0
    assert list((directory / "repro").iterdir()) == [case_path]


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ((*RUN, "--op", "tiel"), "unknown op"),
        (("run", "--impl", "absent.py"), "there is no file"),
        (("golden", "check", "--op", "tiel", "--impl", "kernel.py"), "unknown op"),
        (("report", "absent"), "cannot read the file"),
    ],
)
def test_a_failed_command_leaves_no_passing_report(cli, kernel_path, arguments, expected_error):
    assert cli(*RUN).status == 0
    result = cli(*arguments)
    assert result.status == 2
    assert_no_verdict(cli, result.out, expected_error)


def test_a_usage_error_leaves_the_report_of_another_directory(cli, kernel_path):
    directory = cli(*RUN).out
    expected = read_tree(directory)
    for options in ("--seed x --out other", "--out kernel.py", "--otu other"):
        assert cli(*RUN, *options.split()).status == 2
    assert cli("replay", "case.json", "--op", "tiel").status == 2
    assert read_tree(directory) == expected


def test_a_killed_run_leaves_no_passing_report(cli, tmp_path, kernel_path):
    directory = cli(*RUN).out
    kernel_path.write_text("import time\nopen('started', 'w').close()\ntime.sleep(50)\n")
    with subprocess.Popen([sys.executable, "-m", "conformance", *RUN], cwd=tmp_path) as process:
        while process.poll() is None and not (tmp_path / "started").exists():
            time.sleep(0.02)
        process.kill()
    assert_no_verdict(cli, directory, "did not finish")


def test_a_snapshot_difference_is_in_the_report(cli, kernel_path):
    snapshot = ("--impl", "kernel.py", "--dir", "snapshot", "--jobs", 1)
    assert cli("golden", "regenerate", *snapshot).status == 0
    kernel_path.write_text(CORRECT_KERNEL + "LIMITS = {'tile': {'dtype': 'float32'}}\n")
    result = cli("golden", "check", *snapshot)
    assert result.status == 1
    assert "differ from the snapshot" in (result.out / "summary.md").read_text()
    assert cli("report", "reports").status == 1


@pytest.mark.slow
@pytest.mark.parametrize(("source", "expected_status"), [(CORRECT_KERNEL, 0), (FAULTY_KERNEL, 1)])
def test_a_closed_pipe_does_not_change_the_exit_status(
    tmp_path, kernel_path, source, expected_status
):
    kernel_path.write_text(source)
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [sys.executable, "-m", "conformance", *RUN]
    completed = subprocess.run(command, cwd=tmp_path, stdout=write_end, stderr=write_end)
    os.close(write_end)
    assert completed.returncode == expected_status


def test_a_file_name_outside_the_output_encoding_is_escaped(cli, tmp_path):
    write_file(tmp_path / "kérnel.py", FAULTY_KERNEL)
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    result = cli("run", "--impl", "kérnel.py", "--cases", 10, env=environment)
    assert (
        result.status == 1 and "k\\xe9rnel.py" in result.stdout and "Traceback" not in result.stderr
    )
    assert cli(*shlex.split(result.new_findings[0]["command"])[1:]).status == 1


def test_a_file_name_that_is_not_utf8_is_a_usage_error(cli):
    result = cli("run", "--impl", os.fsdecode(b"k\xff.py"))
    assert result.status == 2 and result.stderr.count("\n") == 1
    assert "k\\xff.py is not valid UTF-8" in result.stderr


def test_junit_totals_use_only_the_attributes_of_junit_10(cli, kernel_path):
    root = ElementTree.parse(cli(*RUN).out / "junit.xml").getroot()
    assert set(root.attrib) == {"name", "time", "tests", "failures", "errors"}
    assert set(root[0].attrib) == {"name", "tests", "failures", "errors", "skipped"}


def test_a_manifest_cannot_name_a_file_outside_its_directory(cli, tmp_path, kernel_path):
    manifest_path = cli(*RUN).out / ".conformance-report.json"
    manifest = json.loads(manifest_path.read_text())
    outside = write_file(tmp_path / "copy.md", (tmp_path / "reports/summary.md").read_text())
    manifest_path.write_text(json.dumps(manifest | {"../copy.md": manifest["summary.md"]}))
    cli(*RUN)
    assert outside.exists()
