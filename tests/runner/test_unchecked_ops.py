"""An op that is defined or requested but gets no check makes every interface exit with status 2."""

import subprocess
import sys

import pytest
from tflite_files import ModelFile, build_int8_resize

CORRECT = "import reference_ops\nfrom reference_ops import reverse\n"
WRONG_KEYWORD = CORRECT + "def tile(x, reps): ...\n"
MISSPELT = CORRECT + "def tranpose(x, *, perm): ...\n"
HELPERS = CORRECT + (
    "def compute_tile(x): ...\n"
    "def do_transpose(x): ...\n"
    "def pad2d(x): return pads(x)\n"
    "def pads(x): ...\n"
    "def _tranpose(x): ...\n"
)
CHECK_TEST = "def test_op(conformance_pair):\n    conformance_pair.check()\n"
QUICK = ("--cases", 10, "--jobs", 1)


@pytest.fixture
def run_pytest(tmp_path):
    (tmp_path / "conftest.py").write_text("pytest_plugins = ['conformance.pytest_plugin']\n")
    (tmp_path / "test_kernel.py").write_text(CHECK_TEST)

    def run_command(*arguments):
        command = [sys.executable, "-m", "pytest", "--conformance-cases=10", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run_command


@pytest.fixture(params=["run", "golden check", "pytest"])
def check_kernel(request, cli, run_pytest, tmp_path):
    """Returns the exit status and the output of one interface, given a kernel's source."""

    def check_source(source, ops=None):
        (tmp_path / "kernel.py").write_text(source)
        options = {"impl": "kernel.py"} | ({"op": ops} if ops else {})
        if request.param == "pytest":
            completed = run_pytest(*(f"--conformance-{k}={v}" for k, v in options.items()))
            return completed.returncode, completed.stdout
        size = QUICK if request.param == "run" else ("--jobs", 1)
        result = cli(*request.param.split(), *size, *(f"--{k}={v}" for k, v in options.items()))
        return result.status, result.stdout + result.stderr

    return check_source


@pytest.mark.parametrize(
    ("source", "ops", "expected_message"),
    [
        (WRONG_KEYWORD, None, "tile got no check on kernel.py: it takes no keyword multiples"),
        (MISSPELT, None, "did you mean transpose for the function tranpose?"),
        (CORRECT, "reverse,tile", "kernel.py does not define tile"),
    ],
    ids=["wrong keyword", "misspelt", "undefined"],
)
def test_an_unchecked_op_exits_2(check_kernel, source, ops, expected_message):
    status, output = check_kernel(source, ops)
    assert status == 2 and expected_message in output


def test_helpers_pass_and_are_listed(check_kernel):
    status, output = check_kernel(HELPERS)
    assert status == 0
    assert "are not ops: compute_tile, do_transpose, pad2d, pads\n" in output


def test_an_op_that_is_not_selected_needs_no_check(cli, tmp_path):
    (tmp_path / "kernel.py").write_text(WRONG_KEYWORD + MISSPELT)
    assert cli("run", "--impl", "kernel.py", "--op", "reverse", *QUICK).status == 0


def test_a_requested_op_that_no_runtime_supports_exits_2(cli):
    result = cli("run", "--op", "tile,transform", "--backend", "litert", *QUICK)
    assert result.status == 2 and "transform got no check on litert" in result.stderr
    assert "Incomplete" in (result.out / "summary.md").read_text()
    assert cli("report", "reports").status == 2


@pytest.mark.parametrize("workers", ["0", "1"])
def test_a_session_of_skipped_tests_exits_2(run_pytest, tmp_path, workers):
    source = "import pytest\n@pytest.mark.skip\n" + CHECK_TEST
    (tmp_path / "test_kernel.py").write_text(source)
    completed = run_pytest("-n", workers)
    assert completed.returncode == 2 and "every test was skipped" in completed.stdout


def test_a_session_of_unsupported_ops_exits_2(run_pytest):
    completed = run_pytest("--conformance-backend=litert", "-k", "transform")
    assert completed.returncode == 2 and "1 skipped" in completed.stdout


def test_pytest_replaces_only_its_own_report_even_after_an_error(run_pytest, tmp_path):
    (tmp_path / "kernel.py").write_text(CORRECT)
    summary_path = tmp_path / "reports/summary.md"
    assert run_pytest("--conformance-impl=kernel.py").returncode == 0
    assert run_pytest("--conformance-impl=absent.py", "-n", "1").returncode == 2
    assert "there is no file absent.py" in summary_path.read_text()
    summary_path.write_text("mine")
    assert run_pytest("--conformance-impl=kernel.py").returncode == 2
    assert summary_path.read_text() == "mine"


def test_project_settings_do_not_exclude_litert_from_an_audit(cli, tmp_path):
    (tmp_path / "kernel.py").write_text("from reference_ops import resize_bilinear\n")
    (tmp_path / "pyproject.toml").write_text("[tool.conformance]\nimpl = 'kernel.py'\nop = 'pad'\n")
    result = cli("audit", build_int8_resize().save_model(tmp_path), "--jobs", 1)
    assert result.status == 1
    assert "backends: litert, litert-ref, litert-xnnpack, kernel.py" in result.stdout


def test_an_audit_below_the_minimum_coverage_exits_2(cli, tmp_path):
    model = ModelFile()
    x = model.add_input([2, 3])
    x = model.add_node("REVERSE_V2", [x, model.add_constant([1])], model.add_tensor([2, 3]))
    for _ in range(3):
        x = model.add_node("CUSTOM", [x], model.add_tensor([2, 3]))
    audit = ("audit", model.save_model(tmp_path), "--backend", "litert", "--jobs", 1)
    result = cli(*audit)
    assert result.status == 2 and "1 of 4 nodes (25.0%), below --min-coverage 0.5" in result.stderr
    assert cli("report", "reports").status == 2
    assert cli(*audit, "--min-coverage", 0.25).status == 0
    assert "from 0 to 1" in cli(*audit, "--min-coverage", "nan").stderr


def test_an_audit_with_nothing_checked_can_be_rendered_again(cli, tmp_path):
    cli("audit", build_int8_resize().save_model(tmp_path), "--op", "pad", "--backend", "litert")
    result = cli("report", "reports")
    assert result.status == 2 and result.stderr.startswith("error: nothing was checked")
