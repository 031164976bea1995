import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings
from op_families import list_one_op_per_family

from conformance.core.case import GRAPH

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")
# The tests start hundreds of processes, and each would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


# A test that uses one of these starts the command or a runtime in another process.
SLOW_FIXTURES = {"cli", "conformance_pair", "run_pytest"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES & set(item.fixturenames) or item.get_closest_marker("registry"):
            item.add_marker("slow")
    items[:] = filter(is_selected, items)


def is_selected(item):
    if not item.get_closest_marker("one_op_per_family"):
        return True
    return item.callspec.params["conformance_pair"].op in (GRAPH, *list_one_op_per_family())


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs_tool"):
        if not shutil.which(marker.args[0]):
            stop = pytest.fail if os.environ.get("CI") else pytest.skip
            stop(f"{marker.args[0]} is not on PATH")


@dataclass
class CommandResult:
    status: int
    stdout: str
    stderr: str
    out: Path

    @property
    def results(self):
        return json.loads((self.out / "results.json").read_text())

    @property
    def new_findings(self):
        return [finding for finding in self.results["findings"] if finding["status"] == "new"]

    def get_count(self, op, backend):
        return next(c for c in self.results["counts"] if (c["op"], c["backend"]) == (op, backend))


@pytest.fixture
def cli(tmp_path):
    """Runs the command as a user would, in an empty directory."""

    def run_command(*arguments, **options):
        argv = [str(argument) for argument in arguments]
        command = [sys.executable, "-m", "conformance", *argv]
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)
        default = "reports/replay" if argv[:1] == ["replay"] else "reports"
        out = argv[argv.index("--out") + 1] if "--out" in argv else default
        return CommandResult(process.returncode, process.stdout, process.stderr, tmp_path / out)

    return run_command
